//! The output of `berth drain`.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::write_table;
use crate::analysis::drain::{PodOutcome, PodPlan};
use crate::text::{Str, count, listed};

/// Ends every plan.
pub const CAVEAT: &str =
    "The placement is one possible outcome: the scheduler may choose other nodes. Nothing was changed.";

/// A row of `--each` names so many of its node's troubled pods.
const NAMED_PODS: usize = 2;

/// One node of `--each`.
#[derive(Serialize)]
pub struct NodePlan {
    pub name: Str,
    pub blocked: bool,
    pub evicts: usize,
    /// Its pods that are blocked, or have nowhere to go.
    #[serde(skip)]
    pub troubled: Vec<PodPlan>,
}

impl NodePlan {
    /// Sums up the plans of one node's pods.
    pub fn new(name: Str, mut pods: Vec<PodPlan>) -> Self {
        let blocked = count_with(&pods, PodOutcome::Blocked) > 0;
        let evicts = count_with(&pods, PodOutcome::Evict);
        pods.retain(|pod| pod.outcome == PodOutcome::Blocked || pod.stranded);
        pods.sort_by_key(|pod| pod.outcome != PodOutcome::Blocked);
        pods.shrink_to_fit();
        Self { name, blocked, evicts, troubled: pods }
    }
}

fn count_with(pods: &[PodPlan], outcome: PodOutcome) -> usize {
    pods.iter().filter(|pod| pod.outcome == outcome).count()
}

/// One row for each pod, and one more for each further reason. `shows_node` is for a drain of several nodes.
pub fn write_pods(pods: &[PodPlan], shows_node: bool, now: Timestamp, out: &mut dyn Write) -> io::Result<()> {
    let mut rows = vec![["NAMESPACE", "NAME", "AGE", "OUTCOME", "GOES TO", "REASONS"].map(String::from)];
    for pod in pods {
        let age = pod.created.map_or("<unknown>".into(), |created| age(now.as_second() - created.as_second()));
        let outcome = if shows_node { format!("{} on {}", pod.outcome, pod.node) } else { pod.outcome.to_string() };
        let first_reason = pod.reasons.first().cloned().unwrap_or_default();
        rows.push([pod.namespace.to_string(), pod.name.to_string(), age, outcome, destination(pod), first_reason]);
        for reason in pod.reasons.iter().skip(1) {
            rows.push(["", "", "", "", "", reason].map(String::from));
        }
    }
    write_table("", &rows, out)?;
    let stranded = pods.iter().filter(|pod| pod.stranded && pod.outcome == PodOutcome::Evict).count();
    let pending = if stranded > 0 { format!(" ({stranded} with nowhere to go)") } else { String::new() };
    let [evict, skip, blocked] =
        [PodOutcome::Evict, PodOutcome::Skip, PodOutcome::Blocked].map(|outcome| count_with(pods, outcome));
    writeln!(out, "\n{evict} to evict{pending}, {skip} to skip, {blocked} blocked.\n{CAVEAT}")
}

fn destination(pod: &PodPlan) -> String {
    if pod.stranded {
        return "nowhere".into();
    }
    match (&pod.placed_on, pod.destinations.len()) {
        (_, 0) => "-".into(),
        (Some(node), fitting @ 2..) => format!("{node} (or {} more)", fitting - 1),
        (None, fitting @ 3..) => count(fitting, "node"),
        _ => pod.destinations.join(" or "),
    }
}

/// One row for each node of `--each`.
pub fn write_nodes(nodes: &[NodePlan], out: &mut dyn Write) -> io::Result<()> {
    let mut rows = vec![["NODE", "RESULT", "EVICTS", "BLOCKED OR STRANDED PODS"].map(String::from)];
    for node in nodes {
        let describe = |pod: &PodPlan| format!("{}/{}: {}", pod.namespace, pod.name, pod.reasons.join(", "));
        let mut trouble: Vec<String> = node.troubled.iter().take(NAMED_PODS).map(describe).collect();
        if node.troubled.len() > NAMED_PODS {
            trouble.push(count(node.troubled.len() - NAMED_PODS, "more pod"));
        }
        let result = if node.blocked { "blocked" } else { "drains" };
        rows.push([node.name.to_string(), result.into(), node.evicts.to_string(), trouble.join("; ")]);
    }
    write_table("", &rows, out)?;
    let blocked = nodes.iter().filter(|node| node.blocked).count();
    writeln!(
        out,
        "\n{blocked} of {} blocked, each drained alone from the cluster as it is now.\n{CAVEAT}",
        count(nodes.len(), "node")
    )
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
