//! The output of `berth explain`.

use std::io;

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};

use super::text::{tone_of, write_findings};
use super::{Paragraph, Row, Screen, TableRow, Tone, short_names};
use crate::analysis::explain::{Constraint, Explanation, PendingPod, PoolSummary, ReachedGroup, Stored};
use crate::fit::Room;
use crate::index::{NodeRef, Nodes};
use crate::model::{Reference, Unscheduled};
use crate::policy::Action;
use crate::text::{count, is_or_are, listed, quoted};

const MAX_CONSTRAINTS: usize = 40;

/// The explanation of one pod or template, with the findings about it.
pub struct Explained {
    pub object: Reference,
    /// Set where another file has an object of the same name.
    pub file: Option<String>,
    /// How many of its pods wait for a node.
    waiting: usize,
    /// Its object has several pod templates.
    has_siblings: bool,
    pub explanation: Explanation,
    pub rows: Vec<Row>,
}

impl Explained {
    /// Gives each pod template's explanation the findings about that template. The first also gets those about the
    /// whole object.
    pub fn each(object: &Reference, explanations: Vec<Explanation>, rows: &[Row]) -> Vec<Self> {
        let is_alone = explanations.len() == 1;
        let mut explained = Vec::new();
        for (index, explanation) in explanations.into_iter().enumerate() {
            let rows = rows.iter().filter(|row| is_alone || row.pod.unwrap_or(0) == index).cloned().collect();
            let object = object.clone();
            explained.push(Self { object, file: None, waiting: 0, has_siblings: !is_alone, explanation, rows });
        }
        explained
    }

    /// Like `each`, for an object of the cluster.
    pub fn each_of_stored(stored: Stored) -> Vec<Self> {
        let Stored { object, waiting, explanations, findings } = stored;
        let rows: Vec<Row> = findings.into_iter().map(|finding| Row::new(finding, object.clone(), None)).collect();
        Self::each(&object, explanations, &rows).into_iter().map(|one| Self { waiting, ..one }).collect()
    }

    pub fn to_json(&self, nodes: &Nodes) -> Value {
        let explanation = &self.explanation;
        let each_node = nodes.in_order();
        let mut json = json!({
            "object": self.object,
            "field": explanation.field,
            "pendingPod": explanation.pending,
            "constraints": explanation.constraints,
            "refusal": explanation.refusal,
            "cause": explanation.diagnosis.as_ref().map(|diagnosis| &diagnosis.cause),
            "hint": explanation.diagnosis.as_ref().map(|diagnosis| &diagnosis.remedy),
            "feasibleNodes": nodes.names(&explanation.result.feasible),
            "schedulerMessage": explanation.scheduler_message,
            "preemptibleNodes": nodes.names(&explanation.preemptible),
            "pools": explanation.pools.offers.known,
            "unknownPools": explanation.pools.offers.unknown,
            "poolObstacle": explanation.pools.obstacle,
            "nodeGroups": explanation.groups,
            "caveats": explanation.caveats,
            "notes": explanation.notes.iter().chain(&explanation.caveats).collect::<Vec<_>>(),
            "findings": self.rows,
            "nodes": each_node.map(|node| node_json(node, explanation)).collect::<Value>(),
        });
        if let Some(room) = &explanation.room {
            json["room"] = json!(room);
        }
        if !explanation.devices.is_empty() {
            json["devices"] = json!(explanation.devices);
        }
        json
    }

    /// The verdict, and then all that it rests on.
    pub fn write_detail(&self, nodes: &Nodes, screen: &mut Screen<'_>) -> io::Result<()> {
        let Explanation { diagnosis, pending, notes, caveats, pools, scheduler_message, .. } = &self.explanation;
        let (verdict, tone) = self.verdict(nodes);
        let why = self.why(nodes).map(|why| format!(": {why}")).unwrap_or_default();
        screen.verdict(&format!("{} {verdict}", self.name(self.object.to_string())), tone, &why)?;

        let mut remarks: Vec<Paragraph> = self.explanation.room.iter().map(describe_room).collect();
        remarks.extend(self.ways_out(nodes, true).iter().map(|way| Paragraph::note(way)));
        if let Some(first) = self.explanation.devices.first() {
            let devices = listed(self.explanation.devices.iter().map(|chosen| quoted(&chosen.device)));
            remarks.push(Paragraph::note(&format!("on {} it would get {devices}", first.node)));
        }
        let own_words = pending.as_ref().and_then(|pod| Some(&pod.condition.as_ref()?.message));
        if let Some(message) =
            scheduler_message.as_ref().filter(|ours| own_words.is_none_or(|own| !own.contains(*ours)))
        {
            remarks.push(Paragraph::note(&format!("the scheduler says: {message}")));
        }
        remarks.extend(pending.iter().map(|pod| Paragraph::note(&describe_pending(pod))));
        // Where a node fits, the verdict has the caveats.
        let caveats = if self.fits() { &[] } else { caveats.as_slice() };
        remarks.extend(notes.iter().chain(caveats).map(|note| Paragraph::note(note)));
        remarks.extend(diagnosis.iter().map(|diagnosis| Paragraph::help(&diagnosis.remedy)));
        for remark in &remarks {
            screen.say(remark)?;
        }

        write_rejections(&self.explanation, nodes, screen)?;
        if !self.fits() {
            super::pools::write(PoolSummary::usage_of([pools]), screen)?;
        }
        write_constraints(&self.explanation.constraints, screen)?;
        write_groups(&self.explanation.groups, screen)?;
        write_findings(&self.findings_to_add(), screen)
    }

    /// A finding that repeats the verdict adds only its lines of the file.
    fn findings_to_add(&self) -> Vec<Row> {
        let mut rows = self.rows.clone();
        let Some(diagnosis) = &self.explanation.diagnosis else { return rows };
        rows.retain(|row| row.message != diagnosis.cause || row.location.is_some() || row.action == Action::Deny);
        for row in rows.iter_mut().filter(|row| row.message == diagnosis.cause) {
            row.notes.clear();
            row.hint.clear();
        }
        rows
    }

    /// Adds to its object's name what tells it from the others.
    fn name(&self, mut name: String) -> String {
        if self.has_siblings {
            name += &format!(" ({})", self.explanation.field);
        }
        if let Some(file) = &self.file {
            name += &format!(" in {file}");
        }
        name
    }

    fn fits(&self) -> bool {
        !self.explanation.result.feasible.is_empty()
    }

    /// Goes after the object's name.
    fn verdict(&self, nodes: &Nodes) -> (String, Tone) {
        let Explanation { refusal, result, .. } = &self.explanation;
        if refusal.is_some() {
            return ("is refused by the API server".into(), Tone::Bad);
        }
        if !nodes.are_known() {
            return ("may or may not fit".into(), Tone::Warning);
        }
        if let Some(node) = &self.explanation.bypassed_node {
            return (format!("is put on {node} by `nodeName`, which the scheduler would not pick"), Tone::Warning);
        }
        if !self.fits() {
            return ("does not fit".into(), Tone::Bad);
        }
        let tone = if self.doubts().is_empty() && !self.has_findings() { Tone::Good } else { Tone::Warning };
        (format!("fits {} of {}", result.feasible.len(), count(nodes.all().len(), "node")), tone)
    }

    fn has_findings(&self) -> bool {
        self.rows.iter().any(Row::is_shown)
    }

    /// What may keep it off the nodes that it fits.
    fn doubts(&self) -> Vec<&str> {
        let Explanation { caveats, pending, .. } = &self.explanation;
        if caveats.is_empty() && pending.as_ref().is_some_and(|pod| pod.condition.is_some()) {
            return vec!["the scheduler has yet to try again, or knows something that Berth does not"];
        }
        caveats.iter().map(String::as_str).collect()
    }

    /// A row that says why it does not fit leaves them out.
    fn shows_doubts(&self) -> bool {
        self.explanation.refusal.is_none() && self.explanation.diagnosis.is_none()
    }

    /// What follows the verdict.
    fn why(&self, nodes: &Nodes) -> Option<String> {
        let Explanation { refusal, diagnosis, result, .. } = &self.explanation;
        if !self.fits() {
            return refusal.clone().or(diagnosis.as_ref().map(|diagnosis| diagnosis.cause.clone()));
        }
        let mut doubts = self.doubts();
        doubts.extend(self.has_findings().then_some("see the findings below"));
        let but = if doubts.is_empty() { String::new() } else { format!("; but {}", doubts.join("; and ")) };
        Some(format!("{}{but}", nodes.list_names(&result.feasible)))
    }

    /// How a pod that fits nowhere may get a node all the same, or why no pool helps.
    fn ways_out(&self, nodes: &Nodes, with_far_pool: bool) -> Vec<String> {
        let Explanation { preemptible, pools, diagnosis, .. } = &self.explanation;
        let mut ways = Vec::new();
        if !preemptible.is_empty() {
            let choice = if preemptible.len() > 1 { "one of " } else { "" };
            ways.push(format!("it can preempt pods of lower priority on {choice}{}", nodes.list_names(preemptible)));
        }
        match diagnosis {
            Some(diagnosis) if with_far_pool || !pools.is_far => ways.extend(diagnosis.pools.clone()),
            None if !nodes.are_known() && !pools.offers.known.is_empty() => {
                ways.push(format!("the pool {} may add a node", listed(pools.offers.known.iter().map(quoted))));
            }
            None if !nodes.are_known() => ways.extend(pools.obstacle.clone()),
            _ => {}
        }
        ways
    }

    /// Its text in a table of several.
    fn summary(&self, nodes: &Nodes, shared: &SharedDoubts<'_>, screen: &mut Screen<'_>) -> Vec<Paragraph> {
        let Explanation { refusal, diagnosis, .. } = &self.explanation;
        if let Some(refusal) = refusal {
            return vec![Paragraph::plain(format!("the API server refuses its pod: {refusal}"))];
        }
        if let Some(diagnosis) = diagnosis {
            let text = [vec![diagnosis.cause.clone()], self.ways_out(nodes, false)].concat().join("; ");
            return [Paragraph::plain(text)].into_iter().chain(screen.help_once(&diagnosis.remedy)).collect();
        }
        let mut text = Vec::new();
        for row in self.rows.iter().filter(|row| row.is_shown()) {
            text.push(Paragraph::new(
                format!("{}[{}]", row.action.name(), row.rule),
                tone_of(row.action),
                format!(" {}", row.message),
            ));
            text.extend(screen.help_once(&row.hint));
        }
        if !self.doubts().is_empty() {
            text.push(Paragraph::plain(format!("it fits, but {}", shared.shorten(&self.doubts()))));
        }
        text
    }
}

fn describe_room(Room { on_nodes, with_pools, limited_by }: &Room) -> Paragraph {
    let (Some(on_nodes), Some(limit)) = (on_nodes, limited_by) else {
        return Paragraph::new("room:", Tone::Strong, " the nodes state no size, so nothing known limits it");
    };
    let of_pools = match with_pools {
        None => "; an autoscaler may add nodes without a known limit".into(),
        Some(all) if all > on_nodes => format!("; {all} in all once the pools have grown"),
        Some(_) => String::new(),
    };
    let pods = count(*on_nodes, "more pod");
    Paragraph::new(
        "room:",
        Tone::Strong,
        format!(" for {pods} on today's nodes, limited by {}{of_pools}", quoted(limit)),
    )
}

/// The doubts that several rows have. Each is said once, as a numbered note below the table.
struct SharedDoubts<'e> {
    numbers: HashMap<&'e str, usize>,
    notes: Vec<Paragraph>,
}

impl<'e> SharedDoubts<'e> {
    fn of(explained: &'e [Explained]) -> Self {
        let mut shared = Self { numbers: HashMap::default(), notes: Vec::new() };
        let mut seen: HashSet<&str> = HashSet::default();
        for doubt in explained.iter().filter(|one| one.shows_doubts()).flat_map(Explained::doubts) {
            if !seen.insert(doubt) && !shared.numbers.contains_key(doubt) {
                let number = shared.notes.len() + 1;
                shared.numbers.insert(doubt, number);
                shared.notes.push(Paragraph::new(format!("note {number}:"), Tone::Strong, format!(" {doubt}")));
            }
        }
        shared
    }

    fn shorten(&self, doubts: &[&str]) -> String {
        let (mut parts, mut numbers): (Vec<String>, Vec<String>) = (Vec::new(), Vec::new());
        for doubt in doubts {
            match self.numbers.get(doubt) {
                Some(number) => numbers.push(number.to_string()),
                None => parts.push((*doubt).to_owned()),
            }
        }
        match numbers.as_slice() {
            [] => {}
            [only] => parts.push(format!("see note {only}")),
            several => parts.push(format!("see notes {}", several.join(", "))),
        }
        parts.join("; and ")
    }
}

/// What `explain` was asked.
#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    WhereTheseFit,
    WhatIsPending,
}

/// One object gets all its detail. Of several, each gets a row, or with --verbose its detail.
pub fn write_text(
    explained: &[Explained],
    question: Question,
    nodes: &Nodes,
    screen: &mut Screen<'_>,
) -> io::Result<()> {
    match (explained, question) {
        ([], Question::WhereTheseFit) => return Ok(()),
        ([], _) => {
            return screen.verdict("No pod is stuck without a node, and no workload lacks pods.", Tone::Good, "");
        }
        ([only], Question::WhereTheseFit) => return only.write_detail(nodes, screen),
        _ => write_verdict(explained, question, nodes, screen)?,
    }
    // Without nodes, a row would have nothing to say.
    if screen.look.verbose || !nodes.are_known() {
        for one in explained {
            screen.blank()?;
            one.write_detail(nodes, screen)?;
        }
        return Ok(());
    }
    let name_of = short_names(explained.iter().map(|one| &one.object).collect());
    let shared = SharedDoubts::of(explained);
    let is_pending = question == Question::WhatIsPending;
    let mut rows = vec![TableRow::headings(&["WORKLOAD", if is_pending { "PENDING" } else { "FITS" }], "WHY")];
    for one in explained {
        let number =
            if is_pending { one.waiting.to_string() } else { count(one.explanation.result.feasible.len(), "node") };
        let cells = [(one.name(name_of(&one.object)), Tone::Plain), (number, one.verdict(nodes).1)];
        let room = one.explanation.room.iter().map(describe_room);
        rows.push(TableRow::new(cells, room.chain(one.summary(nodes, &shared, screen)).collect()));
    }
    screen.table(&rows)?;
    screen.closing(&shared.notes)?;
    let unplaced = explained.iter().filter(|one| !one.fits());
    super::pools::write(PoolSummary::usage_of(unplaced.map(|one| &one.explanation.pools)), screen)
}

fn write_verdict(
    explained: &[Explained],
    question: Question,
    nodes: &Nodes,
    screen: &mut Screen<'_>,
) -> io::Result<()> {
    let all = count(explained.len(), "workload");
    let tone = explained.iter().map(|one| one.verdict(nodes).1).max().unwrap_or(Tone::Good);
    let fitting = explained.iter().filter(|one| one.fits() || one.explanation.bypassed_node.is_some()).count();
    let pods: usize = explained.iter().map(|one| one.waiting).sum();
    let (verdict, rest) = match question {
        Question::WhatIsPending => {
            let pending = format!(" {} {} Pending.", count(pods, "pod"), is_or_are(pods));
            (format!("{all} {} short of pods.", is_or_are(explained.len())), pending)
        }
        _ if !nodes.are_known() => (format!("Where these {all} fit is not known."), String::new()),
        _ if fitting < explained.len() => {
            (format!("No node takes {} of {all}.", explained.len() - fitting), String::new())
        }
        _ if tone == Tone::Good => (format!("All {all} fit."), String::new()),
        _ => (format!("All {all} fit,"), " but see the findings and caveats.".into()),
    };
    let more = if screen.look.verbose || !nodes.are_known() { "" } else { " --verbose has the detail." };
    screen.verdict(&verdict, if question == Question::WhatIsPending { Tone::Bad } else { tone }, &(rest + more))
}

fn describe_pending(pod: &PendingPod) -> String {
    let lead = format!("pod {} is Pending", pod.name);
    let Some(Unscheduled { reason, message, nominated_node }) = &pod.condition else {
        return format!("{lead}, and the scheduler has said nothing of it");
    };
    let nominated =
        if nominated_node.is_empty() { String::new() } else { format!(" and nominated for {nominated_node}") };
    format!("{lead}{nominated}. Its own condition is {reason}: {message}")
}

fn node_json(node: NodeRef<'_>, explanation: &Explanation) -> Value {
    let Explanation { result, refusal, causes, .. } = explanation;
    let rejecting = result.rejected.iter().filter(|(_, rejected)| rejected.contains(node.id));
    let of_every_node = refusal.iter().cloned().chain(result.refusal.iter().map(ToString::to_string));
    let reasons: Vec<String> = rejecting.map(|(reason, _)| reason.to_string()).chain(of_every_node).collect();
    let applying =
        causes.values().flatten().filter(|cause| cause.nodes.contains(node.id) && !cause.description.is_empty());
    let causes: Vec<&str> = applying.map(|cause| cause.description.as_str()).collect();
    json!({"name": node.name(), "feasible": result.feasible.contains(node.id), "reasons": reasons, "causes": causes})
}

/// The nodes that come nearest, first.
fn write_rejections(explanation: &Explanation, nodes: &Nodes, screen: &mut Screen<'_>) -> io::Result<()> {
    let mut rows = vec![TableRow::headings(&["NODES", "SUCH AS"], "WHY NOT")];
    for (reason, rejections) in explanation.causes.iter().rev() {
        for rejection in rejections {
            let why = if rejection.description.is_empty() { reason.to_string() } else { rejection.description.clone() };
            let first = nodes.first(&rejection.nodes, 1).pop().map_or("", NodeRef::name);
            rows.push(TableRow::plain([rejection.nodes.len().to_string(), first.into()], &why));
        }
    }
    screen.table(&rows)
}

fn write_groups(groups: &[ReachedGroup], screen: &mut Screen<'_>) -> io::Result<()> {
    let mut rows = vec![TableRow::headings(&["NODE GROUP", "CAN REACH", "POLICY"], "")];
    for ReachedGroup { name, allowed, required, certain, nodes, pool } in groups {
        let place = match (nodes, pool) {
            (0, Some(pool)) => format!("the pool {}", quoted(pool)),
            (0, None) => "its nodes, none known".into(),
            (nodes, _) => count(*nodes, "node"),
        };
        let (standing, tone) = match allowed {
            Some(false) => ("not allowed", Tone::Bad),
            _ if *required => ("required", Tone::Plain),
            Some(true) => ("allowed", Tone::Plain),
            None => ("", Tone::Plain),
        };
        let place = if *certain { place } else { format!("perhaps {place}") };
        rows.push(TableRow::new(
            [(name.to_string(), Tone::Plain), (place, Tone::Plain), (standing.into(), tone)],
            Vec::new(),
        ));
    }
    screen.table(&rows)
}

fn write_constraints(constraints: &[Constraint], screen: &mut Screen<'_>) -> io::Result<()> {
    if constraints.is_empty() {
        return screen.closing(&[Paragraph::plain("No constraints: any node without a taint will do.")]);
    }
    let mut rows = vec![TableRow::headings(&["CONSTRAINT"], "FROM")];
    for Constraint { requires, from } in constraints.iter().take(MAX_CONSTRAINTS) {
        rows.push(TableRow::plain([requires.clone()], from));
    }
    if constraints.len() > MAX_CONSTRAINTS {
        rows.push(TableRow::plain([format!("and {} more", constraints.len() - MAX_CONSTRAINTS)], ""));
    }
    screen.table(&rows)
}
