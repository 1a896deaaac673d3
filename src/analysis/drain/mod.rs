//! Plays a drain through: kubectl's checks on each pod, and then the simulation for those that pass.

mod checks;
mod each;
mod notes;
mod rolling;
#[cfg(test)]
mod tests;

pub use each::{Harm, NodePlan, Problem, plan_each};
pub use rolling::{Spares, plan_rolling};
use serde::Serialize;

use super::PodCounts;
use super::simulation::Dormant;
use super::simulation::{
    Activity, Departure, DisplacedPod, Host, NextPod, NotReplaced, Placement, Progress, Replacement, Simulation,
};
use crate::analysis::PoolUsage;
use crate::engine::RunContext;
use crate::index::{Cluster, Nodes};
use crate::model::{CORDON, LabelSelector, Object, Reference, Taint};
use crate::text::{Str, listed, quoted};

/// In the drain of a zone, thousands of pods each have thousands of nodes to go to.
const MAX_DESTINATIONS: usize = 20;

/// kubectl's flags, and Berth's own.
#[derive(Default)]
pub struct DrainOptions {
    pub pod_selector: LabelSelector,
    pub ignore_daemonsets: bool,
    pub delete_emptydir_data: bool,
    pub delete_local_data: bool,
    pub force: bool,
}

/// What a drain does with a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PodOutcome {
    #[default]
    Evict,
    Skip,
    Blocked,
    /// It is on another node, and a replacement takes its place.
    Preempted,
}

/// What a drain does.
#[derive(Debug, Default)]
pub struct Plan {
    /// Those on the drained nodes, in name order.
    pub pods: Vec<PodPlan>,
    pub preempted: Vec<PodPlan>,
    /// The workloads that have no pod now, and whose next one may have no node.
    pub dormant: Vec<Problem>,
    pub node_notes: Vec<NodeNote>,
    pub pools: Vec<PoolUsage>,
}

/// What to know about a node, though it does not stop kubectl.
#[derive(Debug, Serialize)]
pub struct NodeNote {
    pub node: Reference,
    pub note: String,
}

/// What becomes of one pod, and why.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodPlan {
    pub namespace: Str,
    pub name: Str,
    pub node: Str,
    pub workload: Reference,
    pub outcome: PodOutcome,
    pub reasons: Vec<String>,
    /// Its `hindrances`, and the scheduler's sentence if its replacement has no node.
    pub notes: Vec<String>,
    /// The first by name of the nodes that could take its replacement when its turn came.
    pub destinations: Vec<Str>,
    pub destination_count: usize,
    /// The one of them that the simulation chose.
    pub placed_on: Option<Str>,
    /// The pool that adds a node for it instead.
    pub pool: Option<Str>,
    /// It is replaced, but the replacement has nowhere to run.
    pub stranded: bool,
    /// It is stranded because it is meant to run on this one node.
    pub pinned: bool,
    /// Its replacement comes back without the node-local data behind a claim.
    pub loses_data: bool,
    /// Its replacement has a node only if something is true that no fact shows.
    pub unknown: bool,
    #[serde(skip)]
    pub created: Option<jiff::Timestamp>,
    /// What may hold its eviction up: another webhook, or an annotation that autoscalers heed.
    #[serde(skip)]
    pub hindrances: Vec<String>,
    /// Its DaemonSet manages it, so it is never evicted.
    #[serde(skip)]
    pub is_daemon: bool,
    /// Those of the reasons that block it.
    #[serde(skip)]
    blockers: Vec<String>,
    #[serde(skip)]
    pub not_replaced: Option<NotReplaced>,
    /// Why it does not come through whole, although it is not stranded.
    #[serde(skip)]
    risks: Vec<(Harm, String)>,
    /// It runs, and has no controller.
    #[serde(skip)]
    is_given_up: bool,
    #[serde(skip)]
    is_spent_placeholder: bool,
    #[serde(skip)]
    is_ready: bool,
}

impl Plan {
    /// Also if it hangs only in some of the orders in which pods can be evicted.
    pub fn is_blocked(&self) -> bool {
        self.pods.iter().any(|pod| !pod.blockers.is_empty())
    }

    /// Whether any workload is not known to come through it whole.
    pub fn does_harm(&self) -> bool {
        !self.dormant.is_empty() || self.leaving().any(|pod| pod.stranded || !pod.risks.is_empty())
    }

    /// The pods that go, but for placeholders that are preempted.
    pub fn leaving(&self) -> impl Iterator<Item = &PodPlan> {
        let evicted = self.pods.iter().filter(|pod| pod.outcome == PodOutcome::Evict);
        evicted.chain(self.preempted.iter().filter(|pod| !pod.is_spent_placeholder))
    }

    /// Those of them that do not come back.
    pub fn stranded(&self) -> impl Iterator<Item = &PodPlan> {
        self.leaving().filter(|pod| pod.stranded)
    }
}

/// Plans the drain of these nodes together. The cluster is as it was afterwards.
pub fn plan(
    cluster: &mut Cluster,
    nodes: &[Str],
    options: &DrainOptions,
    context: RunContext<'_>,
    progress: Progress<'_>,
) -> Plan {
    let dormant = Dormant::of(cluster, &PodCounts::of(cluster), context);
    let simulation = &mut Simulation::new(cluster, context);
    let plan = play(simulation, nodes, options, &dormant, progress);
    let is_any_stranded = plan.stranded().next().is_some();
    Plan { pools: simulation.pool_usage(is_any_stranded).unwrap_or_default(), ..plan }
}

fn play(
    simulation: &mut Simulation<'_>,
    nodes: &[Str],
    options: &DrainOptions,
    dormant: &Dormant,
    progress: Progress<'_>,
) -> Plan {
    let plan = start(simulation, nodes, options);
    let displaced = simulation.run(progress);
    finish(plan, displaced, simulation, nodes, dormant)
}

/// Cordons the nodes, and has the pods that pass kubectl's checks leave.
fn start(simulation: &mut Simulation<'_>, nodes: &[Str], options: &DrainOptions) -> Plan {
    let context = simulation.context;
    for name in nodes {
        simulation.cluster.edit_node(name, |_, spec| {
            spec.unschedulable = true;
            Taint::add_all([CORDON.clone()], &mut spec.taints);
        });
    }
    let drained = simulation.cluster.nodes.all_named(nodes);
    let mut plan = Plan { node_notes: notes::on_nodes(&drained, &simulation.cluster, context), ..Plan::default() };
    for pod in simulation.pods_on(nodes).into_iter().filter(|pod| options.pod_selector.matches(&pod.meta.labels)) {
        let mut of_pod = PodPlan::new(&pod, simulation.workload_of(&pod), PodOutcome::Evict);
        if checks::run(&pod, simulation.facts(), options, context, &mut of_pod) {
            of_pod.hindrances = notes::on_pod(&pod, simulation.facts());
            of_pod.notes.clone_from(&of_pod.hindrances);
            let is_blocked = of_pod.outcome == PodOutcome::Blocked;
            simulation.displace(pod, if is_blocked { Departure::Supposed } else { Departure::Evicted });
        }
        plan.pods.push(of_pod);
    }
    plan
}

/// Adds what the simulation has made of the pods.
fn finish(
    mut plan: Plan,
    displaced: Vec<DisplacedPod>,
    simulation: &Simulation<'_>,
    nodes: &[Str],
    dormant: &Dormant,
) -> Plan {
    for displaced in displaced {
        let (_, namespace, name) = displaced.pod.identity();
        let found = plan.pods.binary_search_by(|pod| (&*pod.namespace, &*pod.name).cmp(&(namespace, name)));
        match found.ok().and_then(|at| plan.pods.get_mut(at)) {
            Some(of_pod) => of_pod.complete(displaced, &simulation.cluster.nodes),
            None => {
                let mut of_pod = PodPlan::new(&displaced.pod, displaced.workload.clone(), PodOutcome::Preempted);
                of_pod.complete(displaced, &simulation.cluster.nodes);
                plan.preempted.push(of_pod);
            }
        }
    }
    let drained = simulation.cluster.nodes.all_named(nodes);
    plan.dormant = simulation.next_pods(dormant, &drained).into_iter().filter_map(problem_of).collect();
    plan
}

fn problem_of(next: NextPod) -> Option<Problem> {
    if next.activity == Activity::SwitchedOff {
        return None;
    }
    let harm = if next.is_uncertain { Harm::Unknown } else { Harm::CannotRestart };
    let reason = format!("it has no pod now, and its next one {}", next.outlook);
    Some(Problem { remedy: next.remedy, ..Problem::new(harm, &next.workload, reason) })
}

impl PodPlan {
    fn new(pod: &Object, workload: Reference, outcome: PodOutcome) -> Self {
        Self {
            namespace: pod.meta.namespace.clone(),
            name: pod.meta.name.clone(),
            node: pod.as_pod().map(|pod| pod.spec.node_name.clone()).unwrap_or_default(),
            workload,
            outcome,
            created: pod.meta.creation_timestamp,
            is_given_up: !pod.is_ending() && pod.meta.controller().is_none(),
            is_ready: pod.is_ready_pod(),
            ..Self::default()
        }
    }

    fn block(&mut self, reason: String) {
        self.outcome = PodOutcome::Blocked;
        self.blockers.push(reason.clone());
        self.reasons.push(reason);
    }

    /// Adds what the simulation found.
    fn complete(&mut self, displaced: DisplacedPod, nodes: &Nodes) {
        self.is_spent_placeholder = displaced.is_spent_placeholder();
        if let Departure::Preempted { by } = &displaced.departure {
            self.reasons.push(format!("the replacement of {by} takes its place"));
        }
        let doubts: Vec<String> =
            displaced.doubts().map(|doubt| format!("it is replaced only {}", doubt.condition)).collect();
        let lost_claims = listed(displaced.lost_claims().iter().map(quoted));
        if let Some(reason) = displaced.held_back {
            self.block(reason);
        }
        self.reasons.extend(displaced.budget_remarks);
        self.reasons.extend(displaced.may_hang.clone());
        self.blockers.extend(displaced.may_hang);
        match displaced.replacement {
            Replacement::None if self.outcome == PodOutcome::Preempted && !displaced.pod.is_ending() => {
                self.strand(NotReplaced::new("nothing makes it again on another node", "raise its priority"));
            }
            Replacement::None => {}
            Replacement::Placed(placement) => self.place(placement, nodes),
            Replacement::Stranded(not_replaced) => self.strand(not_replaced),
        }
        self.unknown = !doubts.is_empty();
        self.reasons.extend(doubts.iter().cloned());
        self.risks.extend(doubts.into_iter().map(|doubt| (Harm::Unknown, doubt)));
        if !lost_claims.is_empty() {
            let risk = format!("it comes back without the data of claim {lost_claims}");
            // For a pod of a drained node, the checks have said so already.
            if self.outcome == PodOutcome::Preempted {
                self.reasons.push(risk.clone());
            }
            self.loses_data = true;
            self.risks.push((Harm::LosesData, risk));
        }
    }

    fn place(&mut self, placement: Placement, nodes: &Nodes) {
        let Placement { host, destinations, victims } = placement;
        self.destinations =
            nodes.first(&destinations, MAX_DESTINATIONS).iter().map(|node| node.name().into()).collect();
        self.destination_count = destinations.len();
        // A pod that is blocked stays, so its replacement only could go somewhere.
        let is_moved = self.outcome != PodOutcome::Blocked;
        match host {
            Host::Node { name, is_cordoned } => {
                if is_cordoned {
                    self.reasons.push(format!("its replacement can only go to {name}, although that node is cordoned"));
                    self.risks.push((Harm::Pinned, "its replacement can only go to a cordoned node".into()));
                }
                if !victims.is_empty() {
                    self.reasons.push(format!("its replacement preempts {} on {name}", listed(victims)));
                }
                self.placed_on = is_moved.then_some(name);
            }
            Host::NewNode { pool, .. } => {
                self.reasons.push(format!("its replacement needs a new node from the pool {}", quoted(&pool)));
                self.pool = is_moved.then_some(pool);
            }
        }
    }

    fn strand(&mut self, not_replaced: NotReplaced) {
        self.stranded = true;
        self.pinned = not_replaced.is_pinned;
        self.reasons.push(not_replaced.cause.describe(1, 1));
        self.notes.extend(not_replaced.scheduler_message.clone());
        self.reasons.extend(not_replaced.pools.clone());
        self.not_replaced = Some(not_replaced);
    }
}
