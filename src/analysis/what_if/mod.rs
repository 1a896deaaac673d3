//! What a change to some nodes does to each workload. The simulation does the work; this starts it and sums it up.

mod change;
mod impact;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use change::{Change, Edit, LabelChange};
pub use impact::{Impact, Outcome, Remark};
use serde::Serialize;

use super::Outset;
use super::control_plane::ControlPlaneLoss;
use super::simulation::{
    Activity, Departure, DisplacedPod, NotReplaced, Progress, Replacement, Simulation, is_at_stake, is_daemon, outlasts,
};
use crate::analysis::PoolUsage;
use crate::engine::RunContext;
use crate::index::{Cluster, NodeSet, Nodes};
use crate::model::{Expression, LabelSelector, NO_EXECUTE, Object, Reference, Taint, Toleration, UNREACHABLE, label};
use crate::text::{Str, quoted};

/// Something that happens to some nodes.
pub struct Event<'a> {
    /// The selector or the names, as the user would write them.
    pub name: String,
    /// It also tells which of the pools' future nodes are meant. Nodes that are chosen by name have none.
    pub selector: Option<LabelSelector>,
    pub nodes: Vec<Str>,
    pub change: &'a Change,
}

impl<'a> Event<'a> {
    /// One for the nodes with each value of a label.
    pub fn for_each_value(key: &str, change: &'a Change, nodes: &Nodes) -> Vec<Self> {
        // No pool adds a node with another's hostname, so none need be asked.
        let reaches_pools = key != label::HOSTNAME;
        let event = |(value, members): (&Str, &NodeSet)| Self {
            name: format!("{key}={value}"),
            selector: reaches_pools.then(|| LabelSelector::of(Expression::new(key, "In", vec![value.clone()]))),
            nodes: nodes.names(members).into_iter().map(Str::from).collect(),
            change,
        };
        nodes.label_values(key).map(event).collect()
    }
}

/// What follows from one event.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scenario {
    pub name: String,
    pub nodes: Vec<Str>,
    /// At least half of its nodes are lost.
    pub control_plane_lost: bool,
    /// Only those that are affected, the worst first.
    pub workloads: Vec<Impact>,
    pub notes: Vec<String>,
    /// The use of the pools that it has changed; `None` unless a pod has had to ask a pool.
    #[serde(skip)]
    pub changed_pools: Option<Vec<PoolUsage>>,
    /// All scenarios share it, since there may be thousands of them and hundreds of pools.
    #[serde(skip)]
    pub pools_at_outset: Arc<[PoolUsage]>,
}

impl Scenario {
    /// Whether everything is known to come back whole.
    pub fn is_harmless(&self) -> bool {
        !self.control_plane_lost && self.workloads.iter().all(|impact| impact.outcome == Outcome::Recovers)
    }
}

/// The pods of one workload that an event moves.
#[derive(Default)]
struct Moved {
    lost: Vec<DisplacedPod>,
    /// They keep running, and were restarted, or preempted by a restart, only to see what would follow.
    restarted: Vec<DisplacedPod>,
}

/// Plays an event through. The cluster is as it was afterwards.
pub fn play(
    event: Event<'_>,
    cluster: &mut Cluster,
    outset: &Outset,
    context: RunContext<'_>,
    progress: Progress<'_>,
) -> Scenario {
    let changed = cluster.nodes.all_named(&event.nodes);
    let is_a_loss = matches!(event.change, Change::Lose);
    let control_plane = if is_a_loss { ControlPlaneLoss::of(&changed, cluster, context) } else { None };
    let mut notes: Vec<String> = control_plane.iter().map(|loss| format!("this takes {}", loss.describe())).collect();
    let mut simulation = Simulation::from(outset, cluster, context);
    let mut pods = simulation.pods_on(&event.nodes);
    pods.retain(is_at_stake);
    let unsettled = match event.change {
        Change::Lose => {
            lose(&event, pods, &mut simulation);
            Vec::new()
        }
        Change::Edit(edit) => edit_nodes(&event, edit, pods, &mut simulation),
    };
    let mut moved: BTreeMap<Reference, Moved> = BTreeMap::new();
    let is_of_interest = |displaced: &DisplacedPod| !displaced.is_spent_placeholder();
    for mut displaced in simulation.run(progress).into_iter().filter(is_of_interest) {
        if control_plane.as_ref().is_some_and(ControlPlaneLoss::is_total) {
            // Without a scheduler nothing is preempted either.
            if matches!(displaced.departure, Departure::Preempted { .. }) {
                continue;
            }
            if matches!(displaced.replacement, Replacement::Placed(_)) {
                let remedy = "run the control plane on three nodes, in different zones";
                displaced.replacement =
                    Replacement::Stranded(NotReplaced::new("no control plane is left to replace it", remedy));
            }
        }
        moved.entry(displaced.workload.clone()).or_default().lost.push(displaced);
    }
    for displaced in restart(unsettled, &mut simulation, progress).into_iter().filter(is_of_interest) {
        moved.entry(displaced.workload.clone()).or_default().restarted.push(displaced);
    }
    let sum_up = |(workload, moved): (Reference, Moved)| {
        Impact::of(outset.pod_counts.pod_count(&workload), workload, &moved, event.change, control_plane.as_ref())
    };
    let mut workloads: Vec<Impact> = moved.into_iter().filter_map(sum_up).collect();
    for next in simulation.next_pods(&outset.dormant, &changed) {
        if next.activity == Activity::SwitchedOff {
            notes.push(format!("{} is switched off, and would have no node once it is switched on", next.workload));
        } else {
            workloads.push(Impact::of_dormant(next));
        }
    }
    workloads.sort_by(|left, right| left.rank().cmp(&right.rank()));
    let changed_pools = simulation.pool_usage(workloads.iter().any(|impact| impact.stranded > 0));
    Scenario {
        name: event.name,
        nodes: event.nodes,
        control_plane_lost: control_plane.is_some(),
        workloads,
        notes,
        changed_pools,
        pools_at_outset: outset.pool_usage.clone(),
    }
}

fn lose(event: &Event<'_>, pods: Vec<Object>, simulation: &mut Simulation<'_>) {
    simulation.kill(&event.nodes);
    for selector in event.selector.iter().chain(&lost_zones(event, &simulation.cluster.nodes)) {
        simulation.autoscaler.split(|pool| event.change.variants_of(pool, selector));
    }
    let unreachable = Taint { key: UNREACHABLE.into(), value: Str::default(), effect: NO_EXECUTE.into() };
    for pod in pods.into_iter().filter(|pod| !is_daemon(pod)) {
        if outlasts(&pod, &unreachable) {
            let cause = format!("it tolerates `{UNREACHABLE}` for ever, so it stays on its dead node");
            simulation.strand(pod, NotReplaced::new(cause, "give that toleration `tolerationSeconds`, or narrow it"));
        } else {
            simulation.displace(pod, Departure::Deleted);
        }
    }
}

/// The zones of the lost nodes, if they were chosen by another label of their place, which a pool may not list.
fn lost_zones(event: &Event<'_>, nodes: &Nodes) -> Option<LabelSelector> {
    let is_a_place = |key: &str| label::canonical(key) == label::REGION || key.ends_with("/zone-id");
    if !event.selector.as_ref()?.tests().all(|(key, _)| is_a_place(key)) {
        return None;
    }
    let zones: BTreeSet<&str> = event.nodes.iter().filter_map(|name| nodes.find(name)?.label(label::ZONE)).collect();
    let in_them = Expression::new(label::ZONE, "In", zones.into_iter().map(Str::from).collect());
    (!in_them.values.is_empty()).then(|| LabelSelector::of(in_them))
}

/// Gives the pods that keep running on a node that would no longer take them.
fn edit_nodes(event: &Event<'_>, edit: &Edit, pods: Vec<Object>, simulation: &mut Simulation<'_>) -> Vec<Object> {
    // A node that would not have taken the pod before the change is not held against the change.
    let before: Vec<Welcome> = pods.iter().map(|pod| welcome(pod, &[], simulation)).collect();
    for name in &event.nodes {
        simulation.cluster.edit_node(name, |labels, spec| edit.apply(labels, &mut spec.taints));
    }
    if let Some(selector) = &event.selector {
        simulation.autoscaler.split(|pool| event.change.variants_of(pool, selector));
    }
    let mut unsettled = Vec::new();
    for (pod, before) in pods.into_iter().zip(before) {
        let evicting = edit.taints.iter().find(|taint| taint.effect == NO_EXECUTE && !outlasts(&pod, taint));
        let now = welcome(&pod, &edit.taints, simulation);
        let is_turned_away = before == Welcome::Yes && now != Welcome::Yes;
        match evicting {
            Some(taint) if is_daemon(&pod) => simulation.strand(pod, untolerated(taint)),
            Some(_) => simulation.displace(pod, Departure::Deleted),
            None if is_turned_away && now == Welcome::NotSelected && is_daemon(&pod) => {
                let cause = "its DaemonSet no longer selects those nodes, and deletes its pods there";
                simulation.strand(pod, NotReplaced::new(cause, "change its selector first"));
            }
            None if is_turned_away && pod.meta.controller().is_some() => unsettled.push(pod),
            None => {}
        }
    }
    unsettled
}

fn untolerated(taint: &Taint) -> NotReplaced {
    let cause = format!("its DaemonSet does not tolerate {}", quoted(taint));
    NotReplaced::new(cause, format!("tolerate {}", quoted(Toleration::of(taint))))
}

/// Whether a pod's node would take its successor, whatever else runs there.
#[derive(Clone, Copy, PartialEq)]
enum Welcome {
    Yes,
    NotSelected,
    /// For a taint, a topology key or a volume.
    Unusable,
}

/// `added` are the new taints, which count even if they are transient.
fn welcome(pod: &Object, added: &[Taint], simulation: &Simulation<'_>) -> Welcome {
    let node = pod.as_pod().map(|pod| simulation.cluster.nodes.named(&pod.spec.node_name)).unwrap_or_default();
    let answer = simulation.with_successor(pod, |successor| {
        let is_repelled = added.iter().any(|taint| taint.repels() && !successor.tolerates(taint));
        if !node.is_within(&successor.node_sets().selected) {
            Welcome::NotSelected
        } else if is_repelled || !node.is_within(successor.nodes_after_volumes()) {
            Welcome::Unusable
        } else {
            Welcome::Yes
        }
    });
    answer.unwrap_or(Welcome::Yes)
}

/// All together, since sooner or later each of them is restarted, and they then share what room there is.
fn restart(pods: Vec<Object>, simulation: &mut Simulation<'_>, progress: Progress<'_>) -> Vec<DisplacedPod> {
    for pod in pods {
        if is_daemon(&pod) {
            let cause = "its DaemonSet would make no new pod on those nodes";
            simulation
                .strand(pod, NotReplaced::new(cause, "let it tolerate the taint, or leave their labels as they are"));
        } else {
            simulation.displace(pod, Departure::Restarted);
        }
    }
    simulation.run(progress)
}
