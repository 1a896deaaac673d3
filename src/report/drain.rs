//! The output of `berth drain`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::{Paragraph, Screen, TableRow, Tone, short_names, write_json};
use crate::analysis::drain::{Harm, NodeNote, NodePlan, Plan, PodOutcome, PodPlan, Problem, Spares};
use crate::model::Kind;
use crate::text::{Str, count, listed};

/// Ends every plan in JSON, and in text with --verbose.
pub const CAVEAT: &str =
    "The placement is one possible outcome: the scheduler may choose other nodes. Nothing was changed.";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PodsJson<'a> {
    pods: &'a [PodPlan],
    preempted: &'a [PodPlan],
    workloads_without_pods: &'a [Problem],
    node_notes: &'a [NodeNote],
    note: &'a str,
}

#[derive(Serialize)]
struct NodesJson<'a> {
    nodes: &'a [NodePlan],
    pods: Vec<&'a PodPlan>,
    #[serde(flatten)]
    spares: Option<Spares>,
    note: &'a str,
}

pub fn write_pods_as_json(plan: &Plan, out: &mut dyn Write) -> io::Result<()> {
    let Plan { pods, preempted, dormant, node_notes, .. } = plan;
    write_json(&PodsJson { pods, preempted, workloads_without_pods: dormant, node_notes, note: CAVEAT }, out)
}

pub fn write_nodes_as_json(nodes: &[NodePlan], spares: Option<Spares>, out: &mut dyn Write) -> io::Result<()> {
    let pods = nodes.iter().flat_map(|node| &node.troubled).collect();
    write_json(&NodesJson { nodes, pods, spares, note: CAVEAT }, out)
}

fn count_with(pods: &[PodPlan], outcome: PodOutcome) -> usize {
    pods.iter().filter(|pod| pod.outcome == outcome).count()
}

/// The verdict, and one row for each pod, the worst first.
pub fn write_pods(plan: &Plan, nodes: &[Str], now: Timestamp, screen: &mut Screen<'_>) -> io::Result<()> {
    let (outcome, tone) = match count_with(&plan.pods, PodOutcome::Blocked) {
        1.. => ("is blocked.", Tone::Bad),
        _ if plan.is_blocked() => ("may hang.", Tone::Bad),
        _ if plan.does_harm() => ("would finish, but may harm workloads.", Tone::Warning),
        _ => ("would finish.", Tone::Good),
    };
    let place = if let [only] = nodes { only.to_string() } else { count(nodes.len(), "node") };
    screen.verdict(&format!("The drain of {place} {outcome}"), tone, &format!(" {}.", summary(plan)))?;

    let verbose = screen.look.verbose;
    let mut listed_pods: Vec<&PodPlan> =
        plan.pods.iter().chain(&plan.preempted).filter(|pod| verbose || !pod.is_daemon).collect();
    listed_pods.sort_by_key(|pod| Reverse((pod.outcome == PodOutcome::Blocked, tone_of(pod))));
    let mut rows = vec![TableRow::headings(&["POD", "AGE", "OUTCOME", "GOES TO"], "WHY")];
    let daemons = plan.pods.iter().filter(|pod| pod.is_daemon && pod.outcome == PodOutcome::Blocked).count();
    if daemons > 0 && !verbose {
        let cells = [count(daemons, "DaemonSet pod"), "-".into(), "blocked".into(), "-".into()];
        let why = Paragraph::plain("kubectl does not evict them (use --ignore-daemonsets)");
        rows.push(TableRow::new(cells.into_iter().zip([Tone::Plain, Tone::Plain, Tone::Bad, Tone::Plain]), vec![why]));
    }
    for pod in listed_pods {
        rows.push(pod_row(pod, nodes.len() > 1, now, screen));
    }
    screen.table(&rows)?;
    super::pools::write(plan.pools.iter(), screen)?;
    screen.closing(&closing_notes(plan, verbose))
}

/// "12 to evict (2 with nowhere to go), 1 blocked, 7 DaemonSet pods to skip".
fn summary(plan: &Plan) -> String {
    let Plan { pods, preempted, .. } = plan;
    let daemons = pods.iter().filter(|pod| pod.is_daemon && pod.outcome == PodOutcome::Skip).count();
    let others = count_with(pods, PodOutcome::Skip) - daemons;
    let blocked = count_with(pods, PodOutcome::Blocked);
    let mut parts =
        vec![format!("{} to evict{}", count(count_with(pods, PodOutcome::Evict), "pod"), describe_risks(pods))];
    for (number, words) in [
        (blocked, format!("{} blocked", count(blocked, "pod"))),
        (preempted.len(), format!("{} preempted", preempted.len())),
        (daemons, format!("{} to skip", count(daemons, "DaemonSet pod"))),
        (others, format!("{} to skip", count(others, "mirror pod"))),
    ] {
        parts.extend((number > 0).then_some(words));
    }
    parts.join(", ")
}

/// " (2 with nowhere to go and 1 unknown)", or nothing.
fn describe_risks(pods: &[PodPlan]) -> String {
    let tally = |has_it: fn(&PodPlan) -> bool, words: &str| {
        let number = pods.iter().filter(|pod| pod.outcome == PodOutcome::Evict && has_it(pod)).count();
        (number > 0).then(|| format!("{number} {words}"))
    };
    let risks = [
        tally(|pod| pod.stranded, "with nowhere to go"),
        tally(|pod| pod.loses_data, "losing data"),
        tally(|pod| pod.unknown, "unknown"),
    ];
    let risks = listed(risks.into_iter().flatten());
    if risks.is_empty() { risks } else { format!(" ({risks})") }
}

fn tone_of(pod: &PodPlan) -> Tone {
    match pod.outcome {
        _ if pod.stranded || pod.loses_data => Tone::Bad,
        PodOutcome::Blocked => Tone::Bad,
        _ if pod.unknown => Tone::Warning,
        PodOutcome::Preempted => Tone::Warning,
        PodOutcome::Evict => Tone::Good,
        PodOutcome::Skip => Tone::Plain,
    }
}

fn pod_row(pod: &PodPlan, shows_node: bool, now: Timestamp, screen: &mut Screen<'_>) -> TableRow {
    let age = pod.created.map_or("-".into(), |created| age(now.as_second() - created.as_second()));
    let shows_node = shows_node || pod.outcome == PodOutcome::Preempted;
    let outcome = if shows_node { format!("{} on {}", pod.outcome, pod.node) } else { pod.outcome.to_string() };
    let mut text: Vec<Paragraph> = pod.reasons.iter().map(Paragraph::plain).collect();
    if screen.look.verbose {
        text.extend(pod.notes.iter().map(|note| Paragraph::note(note)));
    }
    text.extend(pod.not_replaced.as_ref().and_then(|why| screen.help_once(&why.remedy)));
    let cells = [format!("{}/{}", pod.namespace, pod.name), age, outcome, destination(pod)];
    let where_to = if pod.stranded { Tone::Bad } else { Tone::Plain };
    TableRow::new(cells.into_iter().zip([Tone::Plain, Tone::Plain, tone_of(pod), where_to]), text)
}

fn destination(pod: &PodPlan) -> String {
    match (&pod.placed_on, pod.destination_count) {
        _ if pod.stranded => "nowhere".into(),
        _ if pod.unknown => "unknown".into(),
        _ if pod.pool.is_some() => "a new node".into(),
        (Some(node), _) => node.to_string(),
        (None, 0) => "-".into(),
        (None, 1) => pod.destinations.concat(),
        (None, fitting) => format!("one of {fitting}"),
    }
}

/// What is about no single pod, or the same for many.
fn closing_notes(plan: &Plan, verbose: bool) -> Vec<Paragraph> {
    let mut notes = Vec::new();
    for Problem { workload, reason, .. } in &plan.dormant {
        notes.push(Paragraph::new(format!("{workload}:"), Tone::Warning, format!(" {reason}")));
    }
    let mut hindered: BTreeMap<&str, Vec<&Str>> = BTreeMap::new();
    for pod in &plan.pods {
        for hindrance in &pod.hindrances {
            hindered.entry(hindrance).or_default().push(&pod.name);
        }
    }
    notes.extend(hindered.into_iter().map(|(note, pods)| Paragraph::note(&format!("{}: {note}", some_of(&pods)))));
    notes.extend(plan.node_notes.iter().map(|NodeNote { node, note }| Paragraph::note(&format!("{node}: {note}"))));
    notes.extend(verbose.then(|| Paragraph::note(CAVEAT)));
    notes
}

/// "a and b", or "a and 12 more".
fn some_of(names: &[&Str]) -> String {
    match names {
        [first, _, _, _, ..] => format!("{first} and {} more", names.len() - 1),
        few => listed(few),
    }
}

/// For `--each`: the verdict, each problem once with the nodes that have it, and one row for each node.
pub fn write_nodes(nodes: &[NodePlan], spares: Option<Spares>, screen: &mut Screen<'_>) -> io::Result<()> {
    let blocked = nodes.iter().filter(|node| node.blocked).count();
    let harmful = nodes.iter().filter(|node| !node.blocked && node.does_harm).count();
    let all = count(nodes.len(), "node");
    let (verdict, tone) = match (blocked, harmful) {
        (0, 0) if spares.is_some() => (format!("The upgrade of {all} would finish."), Tone::Good),
        (0, _) if spares.is_some() => {
            (format!("The upgrade would finish, but {harmful} of {all} may harm workloads."), Tone::Warning)
        }
        _ if spares.is_some() => (format!("The upgrade would hang at {blocked} of {all}."), Tone::Bad),
        (0, 0) => (format!("{0} of {all} can be drained.", nodes.len()), Tone::Good),
        (0, _) => (format!("No drain is blocked, but draining {harmful} of {all} may harm workloads."), Tone::Warning),
        (_, 0) => (format!("{blocked} of {all} cannot be drained."), Tone::Bad),
        _ => (
            format!("{blocked} of {all} cannot be drained, and draining {harmful} more may harm workloads."),
            Tone::Bad,
        ),
    };
    let method = match spares {
        None => " Each is drained alone, from the cluster as it is now.".into(),
        Some(Spares { surge, spare_nodes_needed: needed }) if needed > surge => {
            format!(" It needs {}: try `--surge {needed}`.", count(needed, "spare node"))
        }
        Some(Spares { spare_nodes_needed: 0, .. }) if blocked + harmful > 0 => " A spare node would not help.".into(),
        Some(Spares { spare_nodes_needed: 0, .. }) => " It needs no spare node.".into(),
        Some(Spares { spare_nodes_needed: needed, .. }) => {
            format!(" It needs {}, and no more would help.", count(needed, "spare node"))
        }
    };
    screen.verdict(&verdict, tone, &method)?;

    let mut problems: BTreeMap<&Problem, Vec<&Str>> = BTreeMap::new();
    let mut node_rows = vec![TableRow::headings(&["NODE", "RESULT", "EVICTS", "STRANDED", "PINNED"], "")];
    for node in nodes {
        let result = match (node.blocked, node.does_harm) {
            (true, _) => ("blocked".into(), Tone::Bad),
            (false, true) => ("drains".into(), Tone::Warning),
            (false, false) => ("drains".into(), Tone::Good),
        };
        let numbers = [node.evicts, node.stranded, node.pinned].map(|pods| (pods.to_string(), Tone::Plain));
        node_rows
            .push(TableRow::new([(node.name.to_string(), Tone::Plain), result].into_iter().chain(numbers), Vec::new()));
        for problem in &node.problems {
            problems.entry(problem).or_default().push(&node.name);
        }
    }
    write_problems(problems, screen)?;
    screen.table(&node_rows)?;
    screen.closing(screen.look.verbose.then(|| Paragraph::note(CAVEAT)).as_slice())
}

fn write_problems(mut problems: BTreeMap<&Problem, Vec<&Str>>, screen: &mut Screen<'_>) -> io::Result<()> {
    let name_of = short_names(problems.keys().copied().map(|problem| &problem.workload).collect());
    let mut rows = vec![TableRow::headings(&["WORKLOAD", "RESULT"], "WHY")];
    let daemons = problems.keys().filter(|problem| problem.is_daemon).count();
    if daemons > 0 && !screen.look.verbose {
        problems.retain(|problem, _| !problem.is_daemon);
        let cells = [(count(daemons, "DaemonSet"), Tone::Plain), result_of(Harm::Blocked)];
        rows.push(TableRow::new(
            cells,
            vec![Paragraph::plain("kubectl does not evict DaemonSet pods (use --ignore-daemonsets)")],
        ));
    }
    for (Problem { harm, workload, reason, remedy, .. }, nodes) in problems {
        let hosts =
            if workload.kind == Kind::Node.name() { String::new() } else { format!("on {}: ", some_of(&nodes)) };
        let text = [Paragraph::plain(format!("{hosts}{reason}"))].into_iter().chain(screen.help_once(remedy)).collect();
        rows.push(TableRow::new([(name_of(workload), Tone::Plain), result_of(*harm)], text));
    }
    screen.table(&rows)
}

fn result_of(harm: Harm) -> (String, Tone) {
    let (words, tone) = match harm {
        Harm::Blocked => ("blocks", Tone::Bad),
        Harm::Down => ("down", Tone::Bad),
        Harm::Degraded => ("degraded", Tone::Warning),
        Harm::LosesData => ("loses data", Tone::Bad),
        Harm::CannotRestart => ("cannot restart", Tone::Warning),
        Harm::Unknown => ("unknown", Tone::Warning),
        Harm::Pinned => ("waits for node", Tone::Plain),
        Harm::Note => ("note", Tone::Plain),
    };
    (words.into(), tone)
}

/// For a drain that lists nothing.
pub fn nothing_matched(selector: Option<&str>, nodes: &[Str]) -> String {
    match selector {
        Some(selector) => format!("no pod on {} matches --pod-selector {selector}", listed(nodes)),
        None => format!("no pods on {}", listed(nodes)),
    }
}

/// The largest unit of which there are at least two.
fn age(seconds: i64) -> String {
    let units = [(365 * 86_400, 'y'), (86_400, 'd'), (3_600, 'h'), (60, 'm')];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, 's'));
    format!("{}{unit}", seconds.max(0) / length)
}
