//! What a change does to nodes: at once, and when their pools replace them.

use std::collections::BTreeMap;

use compact_str::format_compact;

use super::PoolPlan;
use super::play::Edit;
use crate::analysis::simulation::{Departure, Simulation, is_at_stake, is_daemon, name_of, outlasts};
use crate::facts::{Drift, PoolChange};
use crate::index::{NodeRef, NodeSet};
use crate::model::{
    Body, Growth, Kind, NO_EXECUTE, NODES, Object, Pool, Provisioner, Quantity, Resources, Taint, label,
};
use crate::text::Str;

pub(super) fn plan_of<'p>(name: &Str, pools: &'p mut BTreeMap<Str, PoolPlan>) -> &'p mut PoolPlan {
    pools.entry(name.clone()).or_insert_with(|| PoolPlan { name: name.clone(), ..PoolPlan::default() })
}

fn taints_of(node: Option<&Object>) -> &[Taint] {
    if let Some(Object { body: Body::Node(node), .. }) = node { &node.spec.taints } else { &[] }
}

/// Has pods leave the nodes that go or evict them. Gives the nodes that are new or edited.
pub(super) fn change_now(
    edits: &[Edit<'_>],
    pools: &mut BTreeMap<Str, PoolPlan>,
    simulation: &mut Simulation<'_>,
) -> NodeSet {
    let mut edited: Vec<Str> = Vec::new();
    for Edit { change, old, new } in edits.iter().filter(|edit| edit.kind() == Kind::Node && edit.old != edit.new) {
        let name = std::slice::from_ref(&change.object.meta.name);
        if new.is_none() {
            take_away(name, simulation);
            continue;
        }
        edited.extend_from_slice(name);
        let added = taints_of(new.as_ref()).iter().filter(|taint| !taints_of(old.as_ref()).contains(taint));
        let evicting: Vec<&Taint> = added.filter(|taint| taint.effect == NO_EXECUTE).collect();
        for pod in simulation.pods_on(name).into_iter().filter(|pod| is_at_stake(pod) && !is_daemon(pod)) {
            if evicting.iter().any(|taint| !outlasts(&pod, taint)) {
                simulation.displace(pod, Departure::Deleted);
            }
        }
    }
    // The nodes of a ComputeClass belong to node pools, which outlast it.
    let owns_its_nodes = |kind: Kind| kind.is_pool() && kind != Kind::ComputeClass;
    for edit in edits.iter().filter(|edit| owns_its_nodes(edit.kind()) && edit.old != edit.new) {
        resize_pool(edit, plan_of(&edit.change.object.meta.name, pools), simulation);
    }
    simulation.cluster.nodes.all_named(&edited)
}

/// A pool that is deleted takes its nodes with it, and one that has replicas goes to their number.
fn resize_pool(edit: &Edit<'_>, plan: &mut PoolPlan, simulation: &mut Simulation<'_>) {
    let (old, new) = (edit.old.as_ref().and_then(Object::as_pool), edit.new.as_ref().and_then(Object::as_pool));
    let Some(pool) = new.or(old) else { return };
    let size = |pool: Option<&Pool>| match pool {
        Some(Pool { growth: Growth::Fixed(size), .. }) => usize::try_from(*size).ok(),
        _ => None,
    };
    let mut members = members_of(pool, simulation);
    let today = size(old).unwrap_or(members.len());
    let surplus = if new.is_none() { members.len() } else { today.saturating_sub(size(new).unwrap_or(today)) };
    let leaving = members.split_off(members.len().saturating_sub(surplus));
    plan.removes_nodes = leaving.len();
    take_away(&leaving, simulation);
    if size(new).is_some() {
        simulation.autoscaler.let_refill(&pool.name, today - surplus);
    }
}

/// Those that were there before the simulation. The last are the first to go.
fn members_of(pool: &Pool, simulation: &Simulation<'_>) -> Vec<Str> {
    let members = simulation.facts().members_of(pool).without(simulation.added_nodes());
    let mut names: Vec<Str> = simulation.cluster.nodes.iter(&members).map(|node| node.name().into()).collect();
    names.sort_by_cached_key(|name| (simulation.luck.of(name), name.clone()));
    names
}

fn take_away(nodes: &[Str], simulation: &mut Simulation<'_>) {
    for pod in simulation.pods_on(nodes).into_iter().filter(is_at_stake) {
        if is_daemon(&pod) {
            simulation.remove_pod(&name_of(&pod));
        } else {
            simulation.displace(pod, Departure::Deleted);
        }
    }
    remove(nodes, simulation);
}

fn remove(nodes: &[Str], simulation: &mut Simulation<'_>) {
    for name in nodes {
        simulation.cluster.remove(&Object::named(Kind::Node, "", name));
    }
}

/// Puts in the place of each node that has drifted what its pool would make, and gives those places.
///
/// Where the pool makes a like node, that stands under the old name with the pods still on it, so that only those
/// which it would not take have to be played. Any other node is removed.
pub(super) fn replace_drifted(
    edits: &[Edit<'_>],
    plans: &mut BTreeMap<Str, PoolPlan>,
    simulation: &mut Simulation<'_>,
) -> NodeSet {
    let mut replaced = NodeSet::default();
    let pools = [Kind::NodePool, Kind::MachineSet, Kind::MachineDeployment, Kind::MachinePool]
        .map(|it| simulation.cluster.all_of_kind(it));
    for object in pools.into_iter().flatten().cloned().collect::<Vec<Object>>() {
        let edit = edits.iter().find(|edit| edit.change.object.identity() == object.identity());
        let before = edit.and_then(|edit| edit.old.as_ref());
        let Some(new) = object.as_pool() else { continue };
        let is_karpenters = matches!(new.provisioner, Provisioner::Karpenter(_));
        let replaces_all = before.is_some_and(|old| object.replaces_nodes_of(old))
            || (is_karpenters && edit.is_some_and(|edit| edit.change.rolls));
        let old = before.and_then(Object::as_pool).unwrap_or(new);
        // Only Karpenter compares a node with its pool. Of any other, just an edit shows that it has changed.
        if !is_karpenters && (&old.labels, &old.taints) == (&new.labels, &new.taints) && !replaces_all {
            continue;
        }
        let change = PoolChange::new(old, new, replaces_all);
        let drifted = replace_nodes_of(change, &mut replaced, simulation);
        if drifted > 0 && (is_karpenters || replaces_all) {
            plan_of(&new.name, plans).replaces_nodes = drifted;
        }
    }
    replaced
}

/// Gives the number of nodes that the change itself makes drift.
fn replace_nodes_of(change: PoolChange<'_>, replaced: &mut NodeSet, simulation: &mut Simulation<'_>) -> usize {
    let PoolChange { old, new, replaces_all, .. } = change;
    let unchanged = PoolChange::new(old, old, false);
    let members = members_of(new, simulation);
    let mut usage = Usage::of(new, &members, simulation);
    let (mut newly_drifted, mut leaving, mut staying) = (0, Vec::new(), Vec::new());
    for name in members {
        let Some(node) = simulation.cluster.nodes.find(&name) else { continue };
        let drift = change.drift_of(node);
        if drift.is_some() {
            replaced.insert(node.id);
            newly_drifted += usize::from(replaces_all || !unchanged.makes_drift(node));
        }
        match drift {
            Some(Drift::Unlike) => {
                usage.free(node);
                leaving.push(name);
                continue;
            }
            Some(Drift::Alike { mut labels, taints }) => {
                labels.insert(label::HOSTNAME, format_compact!("(in place of {name})"));
                simulation.cluster.edit_node(&name, |own, spec| (*own, spec.taints) = (labels, taints));
            }
            None => {}
        }
        staying.push(name);
    }
    // Every node expires, and one beyond a limit that has been cut is not replaced then.
    while usage.is_beyond_cut_limit(old, new)
        && let Some(name) = staying.pop()
        && let Some(node) = simulation.cluster.nodes.find(&name)
    {
        usage.free(node);
        replaced.insert(node.id);
        leaving.push(name);
    }
    if !leaving.is_empty() {
        remove(&leaving, simulation);
        simulation.autoscaler.give_back(&new.name, &usage.freed);
        let members = simulation.facts().members_of(new).len();
        simulation.autoscaler.let_refill(&new.name, members);
    }
    newly_drifted
}

/// What a pool's nodes use of its limits. The pool states only the sum, which is split by the nodes' sizes.
struct Usage {
    used: Resources,
    allocatable: Resources,
    freed: Resources,
}

impl Usage {
    fn of(pool: &Pool, members: &[Str], simulation: &Simulation<'_>) -> Self {
        let mut usage = Self { used: pool.used.clone(), allocatable: Resources::new(), freed: Resources::new() };
        usage.used.insert(NODES, Quantity::whole(members.len() as i64));
        for node in members.iter().filter_map(|name| simulation.cluster.nodes.find(name)) {
            usage.allocatable.combine(node.node.allocatable.amounts(), i64::saturating_add);
        }
        usage
    }

    fn free(&mut self, node: NodeRef<'_>) {
        let share = |(resource, used): (&'_ str, Quantity)| -> Quantity {
            let part = i128::from(used.0) * i128::from(node.node.allocatable.amount(resource).0);
            let share = part.checked_div(self.allocatable.amount(resource).0.into()).unwrap_or(0);
            if resource == NODES { Quantity::ONE } else { Quantity(share.try_into().unwrap_or(i64::MAX)) }
        };
        self.freed.combine(self.used.amounts().map(|amount| (amount.0, share(amount))), i64::saturating_add);
    }

    fn is_beyond_cut_limit(&self, old: &Pool, new: &Pool) -> bool {
        new.limits.amounts().any(|(resource, limit)| {
            let left = self.used.amount(resource).0.saturating_sub(self.freed.amount(resource).0);
            old.limits.get(resource).is_none_or(|before| limit < *before) && left > limit.0
        })
    }
}
