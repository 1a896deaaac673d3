//! Plays a drain through: kubectl's checks, the eviction API's budgets, and the scheduler for each replacement.
//!
//! The simulation edits the index itself and puts it back afterwards, so replacements use up ports, resources and
//! domains through the same code as real pods do.

mod budgets;
mod checks;
mod replacement;
#[cfg(test)]
mod tests;

use serde::Serialize;

use self::budgets::{Budgets, Permit};
use self::replacement::Placer;
use super::RunContext;
use crate::model::{Body, LabelSelector, Object};
use crate::placement::Cluster;
use crate::text::Str;

#[derive(Default)]
pub struct DrainOptions {
    pub pod_selector: LabelSelector,
    pub ignore_daemonsets: bool,
    pub delete_emptydir_data: bool,
    pub delete_local_data: bool,
    pub force: bool,
    /// A DaemonSet that is not among the facts is gone, not just left out of a file.
    pub knows_daemonsets: bool,
    /// List every node that could take a replacement, not only the one chosen.
    pub lists_destinations: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PodOutcome {
    Evict,
    Skip,
    Blocked,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodPlan {
    pub namespace: Str,
    pub name: Str,
    pub node: Str,
    pub outcome: PodOutcome,
    pub reasons: Vec<String>,
    /// The nodes that could take its replacement when its turn came.
    pub destinations: Vec<Str>,
    /// The one of them that the simulation chose.
    pub placed_on: Option<Str>,
    /// It is replaced, but the replacement has nowhere to run.
    pub stranded: bool,
    #[serde(skip)]
    pub created: Option<jiff::Timestamp>,
}

/// A pod on its way through the simulation.
struct Evictee {
    pod: Object,
    plan: PodPlan,
    is_replaced: bool,
    stage: EvictionState,
}

#[derive(Clone, Copy, PartialEq)]
enum EvictionState {
    Waiting,
    Evicted,
    Done,
}

/// Plans the drain of these nodes together. The cluster is as it was afterwards.
pub fn plan(
    cluster: &mut Cluster,
    node_names: &[Str],
    options: &DrainOptions,
    context: RunContext<'_>,
) -> Vec<PodPlan> {
    let nodes: Vec<Object> =
        node_names.iter().filter_map(|name| Some(cluster.nodes.find(name)?.object.clone())).collect();
    for mut cordoned in nodes.iter().cloned() {
        if let Body::Node(node) = &mut cordoned.body {
            node.spec.unschedulable = true;
        }
        cluster.apply(cordoned);
    }
    let on_nodes =
        node_names.iter().filter_map(|name| cluster.nodes.find(name)).flat_map(|node| node.pods(&cluster.pods));
    let selected = on_nodes.filter(|pod| options.pod_selector.matches(pod.labels()));
    let mut pods: Vec<Evictee> =
        selected.map(|pod| checks::classify(pod.to_object(&cluster.nodes), cluster, options, context)).collect();
    pods.sort_by(|left, right| (&left.plan.namespace, &left.plan.name).cmp(&(&right.plan.namespace, &right.plan.name)));

    let mut budgets = Budgets::over(pods.iter().map(|evictee| &evictee.pod), cluster);
    let mut placer = Placer::new(cluster, options, context);
    // One pod's leaving can make room for another's replacement, so go round until nothing moves.
    while pods.iter_mut().fold(false, |moved, evictee| advance(evictee, cluster, &mut budgets, &mut placer) | moved) {}
    for evictee in pods.iter_mut().filter(|evictee| evictee.stage != EvictionState::Done) {
        settle(evictee, cluster, &budgets, &placer);
    }

    nodes.into_iter().for_each(|node| cluster.apply(node));
    let restore = |Evictee { pod, plan, .. }| {
        cluster.apply(pod);
        plan
    };
    pods.into_iter().map(restore).collect()
}

/// Takes a pod as far as it can go now, and says whether that changed anything.
fn advance(evictee: &mut Evictee, cluster: &mut Cluster, budgets: &mut Budgets, placer: &mut Placer<'_>) -> bool {
    let Evictee { pod, plan, is_replaced, stage } = evictee;
    let before = *stage;
    if *stage == EvictionState::Waiting && plan.outcome == PodOutcome::Evict {
        let Permit::Granted(wait) = budgets.ask(pod) else { return false };
        plan.reasons.extend(wait);
        budgets.spend(pod);
        cluster.remove(&pod.type_meta, &pod.meta.namespace, &pod.meta.name);
        *stage = if *is_replaced { EvictionState::Evicted } else { EvictionState::Done };
    }
    if *stage == EvictionState::Evicted && placer.place(pod, plan, cluster) {
        budgets.restore(pod);
        *stage = EvictionState::Done;
    }
    *stage != before
}

/// Says why a pod got no further.
fn settle(evictee: &mut Evictee, cluster: &Cluster, budgets: &Budgets, placer: &Placer<'_>) {
    let Evictee { pod, plan, is_replaced, stage } = evictee;
    if let (EvictionState::Waiting, Permit::Refused(reason)) = (*stage, budgets.ask(pod)) {
        plan.outcome = PodOutcome::Blocked;
        plan.reasons.push(reason);
    }
    if *is_replaced {
        placer.describe(pod, plan, cluster);
    }
}
