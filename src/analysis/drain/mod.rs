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
use crate::engine::RunContext;
use crate::index::Cluster;
use crate::model::{Body, LabelSelector, Object};
use crate::text::Str;

/// kubectl's flags, and Berth's own.
#[derive(Default)]
pub struct DrainOptions {
    pub pod_selector: LabelSelector,
    pub ignore_daemonsets: bool,
    pub delete_emptydir_data: bool,
    pub delete_local_data: bool,
    pub force: bool,
    /// List every node that could take a replacement, not only the one chosen.
    pub lists_destinations: bool,
}

/// What a drain does with a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PodOutcome {
    Evict,
    Skip,
    Blocked,
}

/// What becomes of one pod, and why.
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
    state: EvictionState,
}

#[derive(Clone, Copy, PartialEq)]
enum EvictionState {
    Waiting,
    /// Its replacement has found no node yet.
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
    let mut placer = Placer::new(options, context);
    // One pod's leaving can make room for another's replacement, so go round until nothing moves.
    let mut has_moved = true;
    while has_moved {
        has_moved = false;
        for evictee in &mut pods {
            has_moved |= advance(evictee, cluster, &mut budgets, &mut placer);
        }
    }
    for evictee in pods.iter_mut().filter(|evictee| evictee.state != EvictionState::Done) {
        settle(evictee, cluster, &budgets, &placer);
    }

    for node in nodes {
        cluster.apply(node);
    }
    let mut plans = Vec::new();
    for Evictee { pod, plan, .. } in pods {
        cluster.apply(pod);
        plans.push(plan);
    }
    plans
}

/// Takes a pod as far as it can go now, and says whether that changed anything.
fn advance(evictee: &mut Evictee, cluster: &mut Cluster, budgets: &mut Budgets, placer: &mut Placer<'_>) -> bool {
    let Evictee { pod, plan, is_replaced, state } = evictee;
    let before = *state;
    if *state == EvictionState::Waiting && plan.outcome == PodOutcome::Evict {
        let Permit::Granted(wait) = budgets.ask(pod) else { return false };
        plan.reasons.extend(wait);
        budgets.spend(pod);
        cluster.remove(&pod.type_meta, &pod.meta.namespace, &pod.meta.name);
        *state = if *is_replaced { EvictionState::Evicted } else { EvictionState::Done };
    }
    if *state == EvictionState::Evicted && placer.place(pod, plan, cluster) {
        budgets.restore(pod);
        *state = EvictionState::Done;
    }
    *state != before
}

/// Says why a pod got no further.
fn settle(evictee: &mut Evictee, cluster: &Cluster, budgets: &Budgets, placer: &Placer<'_>) {
    let Evictee { pod, plan, is_replaced, state } = evictee;
    if *state == EvictionState::Waiting
        && let Permit::Refused(reason) = budgets.ask(pod)
    {
        plan.outcome = PodOutcome::Blocked;
        plan.reasons.push(reason);
    }
    if *is_replaced {
        placer.describe(pod, plan, cluster);
    }
}
