//! The output of `berth plan`.

mod markdown;
mod text;

use std::io::{self, Write};
use std::rc::Rc;

use foldhash::HashSet;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Format, Look, Report, Row, Screen, Tone, write_json};
use crate::analysis::plan::{Harm, Operation, Outcome, PoolPlan, When};
use crate::manifest::Location;
use crate::model::Reference;
use crate::policy::Action;
use crate::text::{Str, count, listed};

/// The rules whose warning adds nothing for a workload that the plan lists.
const RESTATED: [&str; 4] = ["no-matching-node", "pod-refused", "reference-missing", "resource-rollout"];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum PlanFormat {
    Text,
    Json,
    Markdown,
    Github,
    Gitlab,
    Sarif,
}

/// All that a plan has to say, for every cluster.
#[derive(Default)]
pub struct PlanReport {
    pub changes: Vec<Of<(Edit, Operation)>>,
    pub workloads: Vec<Of<(Harm, Vec<Edit>)>>,
    pub pools: Vec<Of<PoolPlan>>,
    /// The objects that have changed and are not played, each with the reason.
    pub not_played: Vec<Of<(Reference, String)>>,
    pub notes: Vec<String>,
    /// Those that are new, and the errors.
    pub findings: Report,
}

/// Something in a cluster, which has a name if the project gives it one.
pub struct Of<T> {
    pub cluster: Option<Str>,
    pub item: T,
}

/// A changed object, and the place of one of its fields. Many harms may share one.
#[derive(Clone)]
pub struct Edit {
    pub object: Reference,
    pub field: String,
    pub location: Option<Rc<Location>>,
}

impl Edit {
    fn to_json(&self) -> Value {
        let at = self.location.as_deref();
        json!({"object": self.object, "file": at.map(|at| &at.file), "line": at.map(|at| at.span.start.line)})
    }

    /// "NodePool general (pools.yaml:21)".
    fn describe(&self) -> String {
        let place = self.location.as_ref().map(|at| format!(" ({}:{})", at.file, at.span.start.line));
        format!("{}{}", self.object, place.unwrap_or_default())
    }
}

impl<T> Of<T> {
    fn to_json(&self, mut json: Value) -> Value {
        if let Some(cluster) = &self.cluster {
            json["cluster"] = json!(cluster);
        }
        json
    }

    /// A name, with its cluster if that has one.
    fn named(&self, name: impl std::fmt::Display) -> String {
        self.cluster.as_ref().map_or_else(|| name.to_string(), |cluster| format!("{name} in {cluster}"))
    }
}

impl PlanReport {
    pub fn has_failed(&self) -> bool {
        !self.workloads.is_empty() || self.findings.count(Action::Deny) > 0
    }

    pub fn write(mut self, format: PlanFormat, look: Look, out: &mut dyn Write) -> io::Result<()> {
        if format != PlanFormat::Json {
            self.drop_restated_warnings();
        }
        let format = match format {
            PlanFormat::Text => return text::write(&self, &mut Screen::new(out, look)),
            PlanFormat::Json => return self.write_json(out),
            PlanFormat::Markdown => return out.write_all(markdown::comment(&self).as_bytes()),
            PlanFormat::Github => Format::Github,
            PlanFormat::Gitlab => Format::Gitlab,
            PlanFormat::Sarif => Format::Sarif,
        };
        self.findings.rows.splice(..0, self.workloads.iter().map(row_of));
        self.findings.write(format, Action::Deny, look, out)
    }

    fn drop_restated_warnings(&mut self) {
        let harmed_now = self.workloads.iter().filter(|of| of.item.0.when == When::Now);
        let harmed: HashSet<&Reference> = harmed_now.map(|of| &of.item.0.object).collect();
        self.findings.rows.retain(|row| {
            row.action == Action::Deny || !RESTATED.contains(&row.rule.as_str()) || !harmed.contains(&row.object)
        });
    }

    /// What was not played or not judged.
    pub fn all_notes(&self, verbose: bool) -> Vec<String> {
        let mut reasons: Vec<&String> = self.not_played.iter().map(|of| &of.item.1).collect();
        reasons.sort();
        reasons.dedup();
        let not_played = reasons.into_iter().map(|reason| {
            let objects = self.not_played.iter().filter(|of| of.item.1 == *reason).map(|of| of.named(&of.item.0));
            format!("not played, since {reason}: {}", listed(objects))
        });
        not_played.chain(self.notes.clone()).chain(super::text::notes(&self.findings, verbose)).collect()
    }

    /// The first words, their tone, and the rest of the first line.
    fn verdict(&self) -> (String, Tone, String) {
        let harms = || self.workloads.iter().map(|of| &of.item.0);
        let harmed = harms().filter(|harm| harm.outcome != Outcome::Unknown).count();
        let denials = self.findings.count(Action::Deny);
        let (words, tone) = match (harmed, self.workloads.len()) {
            _ if !self.findings.all_errors().is_empty() => ("Incomplete.".into(), Tone::Bad),
            (1.., _) => (format!("This change harms {}.", count(harmed, "workload")), Tone::Bad),
            (0, unknown @ 1..) => (format!("This change may harm {}.", count(unknown, "workload")), Tone::Warning),
            _ if denials > 0 => ("This change would be denied.".into(), Tone::Bad),
            _ if !self.not_played.is_empty() => ("No harm found in what was played.".into(), Tone::Warning),
            _ if self.changes.is_empty() => ("Nothing changes that bears on placement.".into(), Tone::Good),
            _ => ("No workload comes to harm.".into(), Tone::Good),
        };
        let operations =
            [(Operation::Create, "created"), (Operation::Update, "updated"), (Operation::Delete, "deleted")];
        let of_changes =
            operations.map(|(wanted, verb)| (self.changes.iter().filter(|of| of.item.1 == wanted).count(), verb));
        let objects = of_changes.into_iter().chain([(self.not_played.len(), "not played")]).filter(|(all, _)| *all > 0);
        let objects: Vec<String> = objects.map(|(number, verb)| format!("{number} {verb}")).collect();
        let found = [
            (denials, "new denial"),
            (self.findings.count(Action::Warn), "new warning"),
            (self.findings.all_errors().len(), "error"),
        ];
        let mut parts: Vec<String> =
            found.into_iter().filter(|it| it.0 > 0).map(|(all, noun)| count(all, noun)).collect();
        if !objects.is_empty() {
            let all = count(self.changes.len() + self.not_played.len(), "object");
            parts.insert(0, format!("{all}: {}", objects.join(", ")));
        }
        (words, tone, if parts.is_empty() { String::new() } else { format!(" {}.", parts.join("; ")) })
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Json<'a> {
            changes: Vec<Value>,
            workloads: &'a [Of<(Harm, Vec<Edit>)>],
            pools: Vec<Value>,
            findings: &'a [Row],
            not_played: Vec<Value>,
            notes: Vec<String>,
            errors: Value,
        }
        let change = |of: &Of<(Edit, Operation)>| {
            let mut json = of.item.0.to_json();
            json["change"] = json!(of.item.1);
            of.to_json(json)
        };
        let not_played = |of: &Of<(Reference, String)>| of.to_json(json!({"object": of.item.0, "reason": of.item.1}));
        let json = Json {
            changes: self.changes.iter().map(change).collect(),
            workloads: &self.workloads,
            pools: self.pools.iter().map(|of| of.to_json(json!(of.item))).collect(),
            findings: &self.findings.rows,
            not_played: self.not_played.iter().map(not_played).collect(),
            notes: self.all_notes(false),
            errors: json!(self.findings.all_errors()),
        };
        write_json(&json, out)
    }
}

impl Serialize for Of<(Harm, Vec<Edit>)> {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let (Harm { object, outcome, pods, when, uncertain, reasons, .. }, edits) = &self.item;
        let cause = |edit: &Edit| {
            let mut json = edit.to_json();
            json["field"] = json!(edit.field);
            json
        };
        let caused_by: Value = edits.iter().map(cause).collect();
        let json = json!({
            "object": object,
            "outcome": outcome,
            "pods": pods,
            "when": when,
            "uncertain": uncertain,
            "causedBy": caused_by,
            "reasons": reasons,
        });
        self.to_json(json).serialize(out)
    }
}

fn describe_outcome(outcome: Outcome) -> String {
    outcome.to_string().replace('-', " ")
}

fn describe_when(when: When) -> &'static str {
    match when {
        When::Now => "now",
        When::NextRestart => "at the next restart",
        When::NodeReplacement => "when the node is replaced",
    }
}

/// A harm as a finding at the line of its first cause, for the formats that annotate lines.
fn row_of(of: &Of<(Harm, Vec<Edit>)>) -> Row {
    let (Harm { object, outcome, pods, when, reasons, .. }, edits) = &of.item;
    let causes: Vec<&str> = reasons.iter().map(|reason| reason.cause.as_str()).collect();
    let (pods, when) = (count(*pods, "pod"), describe_when(*when));
    let message = format!("{} ({pods}, {when}): {}", describe_outcome(*outcome), causes.join("; "));
    let hint = reasons.iter().map(|reason| reason.remedy.clone()).find(|remedy| !remedy.is_empty());
    let mut row = Row::of_plan(object.clone(), *outcome == Outcome::Unknown, message, hint.unwrap_or_default());
    row.location = edits.first().and_then(|edit| edit.location.as_deref().cloned()).map(Box::new);
    row.notes.extend(edits.iter().map(|edit| format!("caused by {}", edit.describe())));
    row.cluster.clone_from(&of.cluster);
    row.environments.extend(of.cluster.clone());
    row
}
