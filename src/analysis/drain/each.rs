//! `drain --each`: drains each node alone, and sums that up workload by workload.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{DrainOptions, NodeNote, Plan, PodOutcome, PodPlan, play};
use crate::analysis::simulation::{Progress, SharedCause, Simulation};
use crate::analysis::{Outset, PodCount, PodCounts};
use crate::engine::RunContext;
use crate::index::Cluster;
use crate::model::Reference;
use crate::text::Str;

/// One node of `--each`.
#[derive(Serialize)]
pub struct NodePlan {
    pub name: Str,
    pub blocked: bool,
    pub evicts: usize,
    /// How many pods do not come back, the pinned ones aside.
    pub stranded: usize,
    pub pinned: usize,
    pub problems: BTreeSet<Problem>,
    /// See [`Plan::does_harm`].
    #[serde(skip)]
    pub does_harm: bool,
    /// Its pods that are blocked, or not known to come back whole.
    #[serde(skip)]
    pub troubled: Vec<PodPlan>,
}

/// Something that the drain of a node means for one workload.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Problem {
    pub harm: Harm,
    pub workload: Reference,
    pub reason: String,
    /// Empty if the reason says it.
    #[serde(skip)]
    pub remedy: String,
    /// All that blocks the drain is that a DaemonSet manages the pod.
    #[serde(skip)]
    pub is_daemon: bool,
}

impl Problem {
    pub(super) fn new(harm: Harm, workload: &Reference, reason: impl Into<String>) -> Self {
        Self { harm, workload: workload.clone(), reason: reason.into(), remedy: String::new(), is_daemon: false }
    }
}

/// The sorts of problem, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Harm {
    /// It holds the drain up.
    Blocked,
    /// It is left without a pod.
    Down,
    Degraded,
    /// A pod comes back without the node-local data behind a claim.
    LosesData,
    /// It has no pod now, and its next one would have no node.
    CannotRestart,
    /// It comes through only if something is true that no fact shows.
    Unknown,
    /// Its pod is meant for this node, and comes back with it.
    Pinned,
    Note,
}

/// Plans the drain of each of these nodes, from the cluster as it is. `progress` hears of nodes, not of pods.
pub fn plan_each(
    cluster: &mut Cluster,
    nodes: &[Str],
    options: &DrainOptions,
    context: RunContext<'_>,
    progress: Progress<'_>,
) -> Vec<NodePlan> {
    let outset = Outset::of(cluster, context);
    let mut plans = Vec::new();
    for node in nodes {
        progress(plans.len(), nodes.len());
        let simulation = &mut Simulation::from(&outset, cluster, context);
        let plan = play(simulation, std::slice::from_ref(node), options, &outset.dormant, &mut |_, _| {});
        plans.push(NodePlan::new(node.clone(), plan, &outset.pod_counts));
    }
    plans
}

impl NodePlan {
    pub(super) fn new(name: Str, plan: Plan, pod_counts: &PodCounts) -> Self {
        let mut problems: BTreeSet<Problem> = plan.dormant.iter().cloned().collect();
        for pod in &plan.pods {
            let blocking = |blocker: &String| Problem {
                is_daemon: pod.is_daemon,
                ..Problem::new(Harm::Blocked, &pod.workload, blocker)
            };
            problems.extend(pod.blockers.iter().map(blocking));
            problems.extend(pod.hindrances.iter().map(|note| Problem::new(Harm::Note, &pod.workload, note)));
        }
        for pod in plan.leaving() {
            if pod.is_given_up && !pod.stranded {
                let note = "it has no controller, so with --force it is gone for good";
                problems.insert(Problem::new(Harm::Note, &pod.workload, note));
            }
            problems.extend(pod.risks.iter().map(|(harm, reason)| Problem::new(*harm, &pod.workload, reason)));
        }
        problems.extend(plan.node_notes.iter().map(|NodeNote { node, note }| Problem::new(Harm::Note, node, note)));
        let mut stranded: BTreeMap<&Reference, Vec<&PodPlan>> = BTreeMap::new();
        for pod in plan.stranded() {
            stranded.entry(&pod.workload).or_default().push(pod);
        }
        for (workload, pods) in stranded {
            problems.extend(of_stranded(&pods, pod_counts.pod_count(workload)));
        }

        let pinned = plan.stranded().filter(|pod| pod.pinned).count();
        let stranded = plan.stranded().count() - pinned;
        let blocked = plan.is_blocked();
        let evicts = plan.pods.iter().filter(|pod| pod.outcome == PodOutcome::Evict).count();
        let does_harm = plan.does_harm();
        let mut troubled = plan.pods;
        troubled.retain(|pod| pod.outcome == PodOutcome::Blocked || pod.stranded || !pod.risks.is_empty());
        troubled.sort_by_key(|pod| pod.outcome != PodOutcome::Blocked);
        troubled.shrink_to_fit();
        Self { name, blocked, evicts, stranded, pinned, problems, does_harm, troubled }
    }
}

/// One problem for each cause, among the stranded pods of one workload.
fn of_stranded(pods: &[&PodPlan], pod_count: PodCount) -> Vec<Problem> {
    let running = pod_count.running;
    let is_ended =
        pods.iter().any(|pod| pod.not_replaced.as_ref().is_some_and(|not_replaced| not_replaced.ends_workload));
    let left = if is_ended { 0 } else { pod_count.left_without(pods.iter().map(|pod| pod.is_ready)) };
    let tally = format!("{left} of {running} left");
    let mut alike: BTreeMap<&SharedCause, Vec<&PodPlan>> = BTreeMap::new();
    for pod in pods {
        if let Some(not_replaced) = &pod.not_replaced {
            alike.entry(&not_replaced.cause).or_default().push(pod);
        }
    }
    let describe = |pods: Vec<&PodPlan>| {
        let (pod, why) = pods.first().and_then(|pod| Some((pod, pod.not_replaced.as_ref()?)))?;
        let preempted = if pod.outcome == PodOutcome::Preempted { "it is preempted, and " } else { "" };
        let harm = if left == 0 { Harm::Down } else { Harm::Degraded };
        let cause = format!("{tally}, {preempted}{}", why.describe(pods.len(), running));
        // Without the node's name, the rows of all its nodes become one.
        let (harm, reason) = if pod.pinned { (Harm::Pinned, tally.clone()) } else { (harm, cause) };
        Some(Problem { remedy: why.remedy.clone(), ..Problem::new(harm, &pod.workload, reason) })
    };
    alike.into_values().filter_map(describe).collect()
}
