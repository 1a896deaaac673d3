//! Holds a new pod to the node that has the data of its claim. A hostPath volume without node affinity does not.

use super::{Change, Mutation};
use crate::admission::context::Context;
use crate::admission::merge::merged;
use crate::constraints::Requirement;
use crate::model::{PodSource, PodSpec};
use crate::scheduler::{AdmittedPod, Stage};
use crate::text::{Str, quoted};

pub const MUTATION: Mutation = Mutation {
    id: "pin-local-data",
    summary: "holds a new Pod to the node that has the data of its claim, where that is a hostPath volume without node \
        affinity",
    change: Change::Pin(change),
};

const MAX_WARNINGS: usize = 5;

/// What becomes of one pod.
#[derive(Default)]
struct Plan {
    node: Option<Str>,
    warnings: Vec<String>,
}

fn change(cx: &Context<'_>, source: PodSource<'_>) -> Option<PodSpec> {
    let node = plan(cx, source).node?;
    let mut spec = source.spec.clone();
    spec.hold_to_node(&node);
    (spec != *source.spec).then_some(spec)
}

/// Where a new pod will not find its data, or will wait for it in vain.
pub(in crate::admission) fn warnings(cx: &Context<'_>) -> Vec<String> {
    if cx.stage == Stage::Stored || cx.is_system_pod() || !MUTATION.is_made(cx) {
        return Vec::new();
    }
    let warnings = cx.object.pods().flat_map(|source| plan(cx, source).warnings);
    warnings.take(MAX_WARNINGS).map(|warning| format!("[{}] {warning}.", MUTATION.id)).collect()
}

fn plan(cx: &Context<'_>, source: PodSource<'_>) -> Plan {
    // Each pod of a DaemonSet stays with its node.
    if cx.role.is_daemon || source.spec.claim_names().next().is_none() {
        return Plan::default();
    }
    Plan::of(&merged(cx, source))
}

impl Plan {
    fn of(pod: &AdmittedPod<'_>) -> Self {
        let mut plan = Self::default();
        let names_its_node = pod.node_name.is_some() || pod.constraints.always(Requirement::names_one_node);
        for (claim, node) in pod.data_nodes() {
            let data = format!("the data of claim {} is on node {}", quoted(&claim.name), quoted(&node));
            let there = pod.nodes().named(&node);
            let is_selected = pod.node_sets().selected.overlaps(&there);
            if there.is_empty() {
                plan.warnings.push(format!("{data}, which was deleted, so the pod starts without it"));
            } else if (names_its_node && !is_selected) || plan.node.as_ref().is_some_and(|other| other != node) {
                plan.warnings.push(format!("{data}, but the pod goes to another node, and starts without it"));
            } else if !names_its_node {
                plan.node = Some(node);
                if !pod.node_sets().eligible.overlaps(&there) {
                    plan.warnings.push(format!(
                        "{data}, which the pod cannot use, so it will stay Pending. \
                         Help: let it run there, or have an administrator lift the pin"
                    ));
                }
            }
        }
        plan
    }
}
