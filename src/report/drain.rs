//! The output of `berth drain`.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::write_table;
use crate::analysis::drain::{PodOutcome, PodPlan};
use crate::text::{Str, count, listed};

pub const CAVEAT: &str =
    "The placement is one possible outcome: the scheduler may choose other nodes. Nothing was changed.";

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
    pub fn new(name: Str, mut pods: Vec<PodPlan>) -> Self {
        let (blocked, evicts) = (with(&pods, PodOutcome::Blocked) > 0, with(&pods, PodOutcome::Evict));
        pods.retain(|pod| pod.outcome == PodOutcome::Blocked || pod.stranded);
        pods.sort_by_key(|pod| pod.outcome != PodOutcome::Blocked);
        pods.shrink_to_fit();
        Self { name, blocked, evicts, troubled: pods }
    }
}

fn with(pods: &[PodPlan], outcome: PodOutcome) -> usize {
    pods.iter().filter(|pod| pod.outcome == outcome).count()
}

pub fn write_pods(pods: &[PodPlan], shows_node: bool, now: Timestamp, out: &mut dyn Write) -> io::Result<()> {
    let mut rows = vec![["NAMESPACE", "NAME", "AGE", "OUTCOME", "GOES TO", "REASONS"].map(String::from)];
    for pod in pods {
        let mut reasons = pod.reasons.iter().cloned();
        let destination = match (&pod.placed_on, pod.destinations.len()) {
            _ if pod.stranded => "nowhere".into(),
            (_, 0) => "-".into(),
            (Some(node), fitting @ 2..) => format!("{node} (or {} more)", fitting - 1),
            _ if pod.destinations.len() > 2 => count(pod.destinations.len(), "node"),
            _ => pod.destinations.join(" or "),
        };
        let outcome = format!("{:?}", pod.outcome).to_lowercase()
            + &if shows_node { format!(" on {}", pod.node) } else { String::new() };
        let age = pod.created.map_or("<unknown>".into(), |created| age(now.as_second() - created.as_second()));
        rows.push([
            pod.namespace.to_string(),
            pod.name.to_string(),
            age,
            outcome,
            destination,
            reasons.next().unwrap_or_default(),
        ]);
        rows.extend(reasons.map(|reason| ["", "", "", "", "", &reason].map(String::from)));
    }
    write_table("", &rows, out)?;
    let stranded = pods.iter().filter(|pod| pod.stranded && pod.outcome == PodOutcome::Evict).count();
    let pending = if stranded > 0 { format!(" ({stranded} with nowhere to go)") } else { String::new() };
    let (evict, skip, blocked) =
        (with(pods, PodOutcome::Evict), with(pods, PodOutcome::Skip), with(pods, PodOutcome::Blocked));
    writeln!(out, "\n{evict} to evict{pending}, {skip} to skip, {blocked} blocked.\n{CAVEAT}")
}

pub fn write_nodes(nodes: &[NodePlan], out: &mut dyn Write) -> io::Result<()> {
    let row = |node: &NodePlan| {
        let trouble = node
            .troubled
            .iter()
            .take(2)
            .map(|pod| format!("{}/{}: {}", pod.namespace, pod.name, pod.reasons.join(", ")));
        let more = (node.troubled.len() > 2).then(|| count(node.troubled.len() - 2, "more pod"));
        let result = if node.blocked { "blocked" } else { "drains" };
        [
            node.name.to_string(),
            result.into(),
            node.evicts.to_string(),
            trouble.chain(more).collect::<Vec<_>>().join("; "),
        ]
    };
    let heading = ["NODE", "RESULT", "EVICTS", "BLOCKED OR STRANDED PODS"].map(String::from);
    write_table("", &[heading].into_iter().chain(nodes.iter().map(row)).collect::<Vec<_>>(), out)?;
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
