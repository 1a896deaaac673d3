//! The output of `berth drain`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::{write_json, write_table, write_wrapped};
use crate::analysis::drain::{Harm, NodeNote, NodePlan, Plan, PodOutcome, PodPlan, Problem};
use crate::model::Kind;
use crate::text::{Str, count, listed};

/// Ends every plan.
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
    note: &'a str,
}

pub fn write_pods_as_json(plan: &Plan, out: &mut dyn Write) -> io::Result<()> {
    let Plan { pods, preempted, dormant, node_notes } = plan;
    write_json(&PodsJson { pods, preempted, workloads_without_pods: dormant, node_notes, note: CAVEAT }, out)
}

pub fn write_nodes_as_json(nodes: &[NodePlan], out: &mut dyn Write) -> io::Result<()> {
    let pods = nodes.iter().flat_map(|node| &node.troubled).collect();
    write_json(&NodesJson { nodes, pods, note: CAVEAT }, out)
}

fn count_with(pods: &[PodPlan], outcome: PodOutcome) -> usize {
    pods.iter().filter(|pod| pod.outcome == outcome).count()
}

/// One row for each pod, and one more for each further reason. `shows_node` is for a drain of several nodes.
pub fn write_pods(plan: &Plan, shows_node: bool, now: Timestamp, out: &mut dyn Write) -> io::Result<()> {
    let Plan { pods, preempted, dormant, node_notes } = plan;
    let mut rows = vec![["NAMESPACE", "NAME", "AGE", "OUTCOME", "GOES TO", "REASONS"].map(String::from)];
    for pod in pods.iter().chain(preempted) {
        let age = pod.created.map_or("<unknown>".into(), |created| age(now.as_second() - created.as_second()));
        let shows_node = shows_node || pod.outcome == PodOutcome::Preempted;
        let outcome = if shows_node { format!("{} on {}", pod.outcome, pod.node) } else { pod.outcome.to_string() };
        let mut reasons = pod.reasons.iter().cloned().chain(pod.notes.iter().map(|note| format!("note: {note}")));
        let first_reason = reasons.next().unwrap_or_default();
        rows.push([pod.namespace.to_string(), pod.name.to_string(), age, outcome, destination(pod), first_reason]);
        for reason in reasons {
            rows.push(["", "", "", "", "", &reason].map(String::from));
        }
    }
    write_table("", &rows, out)?;
    for Problem { workload, reason, .. } in dormant {
        write_wrapped("", &format!("{workload}: {reason}"), out)?;
    }
    for NodeNote { node, note } in node_notes {
        write_wrapped("", &format!("note: {node}: {note}"), out)?;
    }
    let pending = describe_risks(pods);
    let [evict, skip, blocked] =
        [PodOutcome::Evict, PodOutcome::Skip, PodOutcome::Blocked].map(|outcome| count_with(pods, outcome));
    let victims = if preempted.is_empty() { String::new() } else { format!(", {} preempted", preempted.len()) };
    let hangs = if blocked == 0 && plan.is_blocked() { " The drain may hang." } else { "" };
    writeln!(out, "\n{evict} to evict{pending}, {skip} to skip, {blocked} blocked{victims}.{hangs}\n{CAVEAT}")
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

fn destination(pod: &PodPlan) -> String {
    if pod.stranded {
        return "nowhere".into();
    }
    match (&pod.placed_on, pod.destinations.len()) {
        _ if pod.unknown => "unknown".into(),
        _ if pod.pool.is_some() => "a new node".into(),
        (Some(node), 0 | 1) => node.to_string(),
        (None, 0) => "-".into(),
        (Some(node), fitting) => format!("{node} (or {} more)", fitting - 1),
        (None, fitting @ 3..) => count(fitting, "node"),
        _ => pod.destinations.names().collect::<Vec<_>>().join(" or "),
    }
}

/// One row for each node of `--each`, and then each problem once, with the nodes that have it.
pub fn write_nodes(nodes: &[NodePlan], out: &mut dyn Write) -> io::Result<()> {
    let mut rows = vec![["NODE", "RESULT", "EVICTS", "STRANDED", "PINNED"].map(String::from)];
    let mut problems: BTreeMap<&Problem, Vec<&Str>> = BTreeMap::new();
    for node in nodes {
        let result = if node.blocked { "blocked" } else { "drains" };
        let [evicts, stranded, pinned] = [node.evicts, node.stranded, node.pinned].map(|pods| pods.to_string());
        rows.push([node.name.to_string(), result.into(), evicts, stranded, pinned]);
        for problem in &node.problems {
            problems.entry(problem).or_default().push(&node.name);
        }
    }
    write_table("", &rows, out)?;
    let mut section = None;
    for (Problem { harm, workload, reason }, nodes) in problems {
        if section.replace(harm) != Some(harm) {
            writeln!(out, "\n{}", heading(*harm))?;
        }
        let hosts = match nodes.as_slice() {
            _ if workload.kind == Kind::Node.name() => String::new(),
            [first, _, _, _, ..] => format!(", on {first} and {} more", nodes.len() - 1),
            few => format!(", on {}", listed(few)),
        };
        write_wrapped("  ", &format!("{workload}{hosts}: {reason}"), out)?;
    }
    let blocked = nodes.iter().filter(|node| node.blocked).count();
    let summary = format!(
        "{blocked} of {} blocked, each drained alone from the cluster as it is now.",
        count(nodes.len(), "node")
    );
    writeln!(out, "\n{summary}")?;
    write_wrapped("", CAVEAT, out)
}

fn heading(harm: Harm) -> &'static str {
    match harm {
        Harm::Blocked => "Blocks the drain:",
        Harm::Down => "Would go down:",
        Harm::Degraded => "Would lose pods:",
        Harm::LosesData => "Would lose data:",
        Harm::CannotRestart => "Could not start:",
        Harm::Unknown => "Unknown:",
        Harm::Pinned => "Pinned by design, and back when the node is:",
        Harm::Note => "Notes:",
    }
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
