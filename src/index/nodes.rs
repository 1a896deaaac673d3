//! Nodes, indexed by label, taint and size.

use std::collections::{BTreeMap, BTreeSet};

use slab::Slab;

use super::csi_nodes::CsiNodes;
use super::node_labels::LabelStock;
use super::node_ref::Slot;
use super::node_set::{ValueIndex, remove_from};
use super::priorities::Priorities;
use super::room::{Attachments, Room};
use super::{NodeId, NodeRef, NodeSet, PodRef, Pods, Tainted, Taints};
use crate::constraints::{NODE_NAME, Requirement, Term};
use crate::model::{Body, LabelTest, Object, Quantity, Resources, Taint};
use crate::text::{Str, did_you_mean, listed, probably_meant, quoted};
use crate::work::{Cost, Work};

pub(super) const FEW_NODES: usize = 32;

/// All nodes of a cluster.
#[derive(Default)]
pub struct Nodes {
    slots: Slab<Slot>,
    /// Every slot, in name order. Each pod that a simulation places scans it, which a tree would make slow.
    by_name: Vec<NodeId>,
    all: NodeSet,
    cordoned: NodeSet,
    /// The nodes whose allocatable resources are known.
    pub(super) sized: NodeSet,
    pub(super) labels: ValueIndex<Str>,
    label_stock: LabelStock,
    sizes: ValueIndex<Quantity>,
    pub(super) room: Room,
    pub(super) attachments: Attachments,
    pub csi_nodes: CsiNodes,
    taints: Taints,
    pub priorities: Priorities,
    /// By the name of their MachineSet, MachineDeployment or MachinePool.
    machine_pools: BTreeMap<Str, NodeSet>,
    /// By the name that Cluster API has for their cluster.
    clusters: BTreeMap<Str, NodeSet>,
}

impl Nodes {
    pub fn all(&self) -> &NodeSet {
        &self.all
    }

    /// An index without nodes is treated as "nodes unknown", since every real cluster has some.
    pub fn are_known(&self) -> bool {
        !self.all.is_empty()
    }

    pub fn get(&self, id: NodeId) -> Option<NodeRef<'_>> {
        NodeRef::new(id, self.slots.get(id)?)
    }

    pub fn find(&self, name: &str) -> Option<NodeRef<'_>> {
        self.get(self.slot_of(name)?)
    }

    fn slot_of(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(self.rank_of(name).ok()?).copied()
    }

    /// Where a name is in `by_name`, or where it belongs.
    fn rank_of(&self, name: &str) -> Result<usize, usize> {
        self.by_name.binary_search_by(|id| self.name(*id).cmp(name))
    }

    /// The node of this name as a set, which is empty if there is none.
    pub fn named(&self, name: &str) -> NodeSet {
        self.find(name).map(|node| NodeSet::only(node.id)).unwrap_or_default()
    }

    /// The nodes that have any of these names.
    pub fn all_named(&self, names: &[Str]) -> NodeSet {
        names.iter().filter_map(|name| Some(self.find(name)?.id)).collect()
    }

    /// Every node that is not in `set`.
    pub fn except(&self, set: &NodeSet) -> NodeSet {
        self.all.clone().without(set)
    }

    /// The nodes of a set, in slot order.
    pub fn iter<'a, 's>(&'a self, set: &'s NodeSet) -> impl Iterator<Item = NodeRef<'a>> + use<'a, 's> {
        set.iter().filter_map(|id| self.get(id))
    }

    /// The name in a slot, whether or not its Node is known.
    pub fn name(&self, id: NodeId) -> &str {
        self.slots.get(id).map_or("", |slot| &slot.name)
    }

    /// In name order, which unlike slot order is the same live and from a snapshot.
    pub fn names(&self, set: &NodeSet) -> Vec<&str> {
        let mut names: Vec<&str> = set.iter().map(|id| self.name(id)).collect();
        names.sort_unstable();
        names
    }

    /// All of them, in name order.
    pub fn in_order(&self) -> impl Iterator<Item = NodeRef<'_>> {
        self.by_name.iter().filter_map(|id| self.get(*id))
    }

    /// The first `count` in name order.
    pub fn first(&self, set: &NodeSet, count: usize) -> Vec<NodeRef<'_>> {
        // A few nodes are quicker sorted than found among thousands of names.
        if set.len() <= FEW_NODES {
            let mut nodes: Vec<NodeRef<'_>> = self.iter(set).collect();
            nodes.sort_unstable_by_key(|node| node.name());
            nodes.truncate(count);
            return nodes;
        }
        self.by_name.iter().filter(|id| set.contains(**id)).filter_map(|id| self.get(*id)).take(count).collect()
    }

    /// "a, b, c and 12 more". Findings must use `Facts::describe_nodes`, which checks who may see node names.
    pub fn list_names(&self, set: &NodeSet) -> String {
        let first = self.first(set, 3);
        let names = first.iter().map(|node| node.name().to_owned());
        let more = set.len().saturating_sub(first.len());
        listed(names.chain((more > 0).then(|| format!("{more} more"))))
    }

    /// "there is no node `x`; did you mean `y`?", if `y` may be shown.
    pub fn describe_unknown(&self, name: &str, may_show: impl Fn(&str) -> bool) -> String {
        let meant = probably_meant(name, self.iter(&self.all).map(NodeRef::name)).filter(|meant| may_show(meant));
        format!("there is no node {}{}", quoted(name), did_you_mean(name, meant))
    }

    pub fn cordoned(&self) -> &NodeSet {
        &self.cordoned
    }

    /// Only `NoSchedule` and `NoExecute` taints.
    pub fn taints(&self) -> &Taints {
        &self.taints
    }

    /// The taints that keep pods off any node of `among`, in order.
    pub fn taints_on(&self, among: &NodeSet, work: Work<'_>) -> Vec<Tainted<'_>> {
        let tainted = self.taints.nodes_with_others_than([], |_| true).and(among);
        if tainted.len() >= self.taints.iter().len() {
            return work.each(self.taints.iter(), Cost::COMPARE).filter(|(_, nodes)| nodes.overlaps(among)).collect();
        }
        let own = self.iter(&tainted).flat_map(|node| &node.node.spec.taints);
        let distinct: BTreeSet<&Taint> = work.each(own, Cost::LOOKUP).collect();
        distinct.into_iter().filter_map(|taint| self.taints.get(taint)).collect()
    }

    /// The nodes that a MachineSet, a MachineDeployment or a MachinePool has made.
    pub fn of_machine_pool(&self, name: &str) -> NodeSet {
        self.machine_pools.get(name).cloned().unwrap_or_default()
    }

    /// Whether the nodes have Cluster API's cluster-name annotation, and none has this name in it.
    pub fn are_of_another_cluster_than(&self, name: &str) -> bool {
        !self.clusters.is_empty() && !self.clusters.contains_key(name)
    }

    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        self.labels.keys()
    }

    /// Each value of a label, with its nodes.
    pub fn label_values(&self, key: &str) -> impl DoubleEndedIterator<Item = (&Str, &NodeSet)> + use<'_> {
        self.labels.values(key)
    }

    /// The nodes that have this label, with any value.
    pub fn with_key(&self, key: &str) -> &NodeSet {
        self.labels.with_key(key)
    }

    pub fn with_label(&self, key: &str, value: &str) -> &NodeSet {
        self.labels.with_value(key, value)
    }

    /// The cost of one operation on a `NodeSet`.
    pub fn set_cost(&self) -> Cost {
        Cost::COMPARE + Cost::GLANCE * (self.slots.capacity() / 1_000)
    }

    /// The nodes of `among` that meet a requirement.
    pub fn narrow(&self, among: NodeSet, requirement: &Requirement<'_>, work: Work<'_>) -> NodeSet {
        let key = requirement.key;
        if !work.pay(self.set_cost() * 2 * requirement.test.size()) {
            return NodeSet::default();
        }
        let with_any = |values: &[Str]| match key {
            NODE_NAME => self.all_named(values),
            _ => NodeSet::union(values.iter().map(|value| self.with_label(key, value))),
        };
        match requirement.test {
            LabelTest::In([value]) if key != NODE_NAME => among.and(self.with_label(key, value)),
            LabelTest::In(values) => among.and(&with_any(values)),
            LabelTest::NotIn(values) => among.without(&with_any(values)),
            LabelTest::Exists => among.and(self.with_key(key)),
            LabelTest::DoesNotExist => among.without(self.with_key(key)),
            test => {
                let passing =
                    work.each(self.label_values(key), Cost::COMPARE).filter(|(value, _)| test.passes(Some(value)));
                among.and(&NodeSet::union(work.each(passing, self.set_cost()).map(|(_, nodes)| nodes)))
            }
        }
    }

    /// The nodes that meet every requirement.
    pub fn matching<'r, 'a: 'r>(
        &self,
        requirements: impl IntoIterator<Item = &'r Requirement<'a>>,
        work: Work<'_>,
    ) -> NodeSet {
        requirements.into_iter().fold(self.all.clone(), |nodes, requirement| self.narrow(nodes, requirement, work))
    }

    /// The nodes that match any of these terms. A term without requirements matches every node.
    pub fn matching_any(&self, terms: &[Term<'_>], work: Work<'_>) -> NodeSet {
        let terms = work.each(terms, self.set_cost() * 2);
        terms.fold(NodeSet::default(), |all, term| all.or(&self.matching(term, work)))
    }

    /// The nodes that would have less than `amount` even if they were empty.
    pub fn smaller_than(&self, resource: &str, amount: Quantity, work: Work<'_>) -> NodeSet {
        let smaller = work.each(self.sizes.values(resource).take_while(|(size, _)| **size < amount), Cost::COMPARE);
        smaller.fold(self.sized.clone().without(self.sizes.with_key(resource)), |set, (_, nodes)| set.or(nodes))
    }

    /// The most of a resource that one of these nodes has.
    pub fn largest(&self, resource: &str, among: &NodeSet) -> Option<Quantity> {
        self.sizes.values(resource).rev().find(|(_, nodes)| nodes.overlaps(among)).map(|(size, _)| *size)
    }

    pub(super) fn slot_for(&mut self, name: &Str) -> NodeId {
        let rank = self.rank_of(name).unwrap_or_else(|rank| {
            self.by_name.insert(rank, self.slots.insert(Slot { name: name.clone(), ..Slot::default() }));
            rank
        });
        self.by_name[rank]
    }

    /// Says whether anything has changed.
    pub(super) fn apply(&mut self, mut object: Object) -> bool {
        let id = self.slot_for(&object.meta.name);
        let labels = std::mem::take(&mut object.meta.labels);
        // Most updates are heartbeats, which change nothing that is kept.
        if self.get(id).is_some_and(|known| known.is_same_as(&object, &labels)) {
            return false;
        }
        self.unindex(id);
        let (Body::Node(node), Some(slot)) = (&object.body, self.slots.get_mut(id)) else { return true };
        self.all.insert(id);
        if node.spec.unschedulable {
            self.cordoned.insert(id);
        }
        if !node.allocatable.is_empty() {
            self.sized.insert(id);
        }
        for (key, value) in labels.iter() {
            self.labels.insert(key, value, id);
        }
        for (resource, size) in node.allocatable.iter() {
            self.sizes.insert(resource, size, id);
        }
        self.taints.insert(id, &node.spec.taints);
        self.csi_nodes.file(&object.meta.name, id);
        if let Some(pool) = object.meta.annotations.machine_pool() {
            self.machine_pools.entry(pool.into()).or_default().insert(id);
        }
        if let Some(cluster) = &object.meta.annotations.cluster_name {
            self.clusters.entry(cluster.clone()).or_default().insert(id);
        }
        slot.labels = self.label_stock.acquire(&labels);
        // Cloning drops the spare capacity that deserializing left in the vectors.
        slot.object = Some(Box::new(object.clone()));
        self.refile_room(id);
        true
    }

    pub(super) fn set_csi_node(&mut self, name: &str, object: Option<&Object>) {
        let Some(id) = self.find(name).map(|node| node.id) else { return self.csi_nodes.set(name, object) };
        self.csi_nodes.unfile(name, id);
        self.csi_nodes.set(name, object);
        self.csi_nodes.file(name, id);
        self.refile_room(id);
    }

    fn refile_room(&mut self, id: NodeId) {
        let Some(node) = self.slots.get(id).and_then(|slot| NodeRef::new(id, slot)) else { return };
        self.room.set(node, |resource| node.free(resource));
        let limit = self.csi_nodes.attach_limit(node.name());
        self.attachments.set(id, limit.map(|limit| limit.saturating_sub(node.claim_count() as i64)));
    }

    pub(super) fn remove(&mut self, name: &str) {
        if let Some(id) = self.slot_of(name) {
            self.unindex(id);
            self.free_if_unused(id);
        }
    }

    fn unindex(&mut self, id: NodeId) {
        let Some(slot) = self.slots.get_mut(id) else { return };
        let Some(object) = slot.object.take() else { return };
        let labels = std::mem::take(&mut slot.labels);
        let Body::Node(node) = &object.body else { return };
        self.all.remove(id);
        self.cordoned.remove(id);
        self.sized.remove(id);
        self.room.clear(id);
        self.attachments.set(id, None);
        for (key, value) in labels.iter() {
            self.labels.remove(key, value, id);
        }
        self.label_stock.release(labels);
        for (resource, size) in node.allocatable.iter() {
            self.sizes.remove(resource, size, id);
        }
        self.taints.remove(id, &node.spec.taints);
        self.csi_nodes.unfile(&object.meta.name, id);
        if let Some(pool) = object.meta.annotations.machine_pool() {
            remove_from(&mut self.machine_pools, &Str::from(pool), id);
        }
        if let Some(cluster) = &object.meta.annotations.cluster_name {
            remove_from(&mut self.clusters, cluster, id);
        }
    }

    fn free_if_unused(&mut self, id: NodeId) {
        if self.slots.get(id).is_some_and(|slot| slot.object.is_none() && slot.pods.is_empty())
            && let Ok(rank) = self.rank_of(self.name(id))
        {
            self.by_name.remove(rank);
            self.slots.remove(id);
        }
    }

    pub(super) fn attach(&mut self, pod: PodRef<'_>) {
        let Some(id) = pod.node() else { return };
        let Some(slot) = self.slots.get_mut(id) else { return };
        slot.pods.push(pod.id);
        slot.claims += claim_count(pod);
        slot.count(pod, i64::saturating_add);
        self.priorities.add(id, pod.spec().priority());
        self.refile_room(id);
    }

    pub(super) fn detach(&mut self, pod: PodRef<'_>, pods: &Pods) {
        let Some(id) = pod.node() else { return };
        let Some(slot) = self.slots.get_mut(id) else { return };
        slot.pods.retain(|other| *other != pod.id);
        slot.claims = slot.claims.saturating_sub(claim_count(pod));
        if slot.requested.amounts().all(|(_, total)| total.0 < i64::MAX) {
            slot.count(pod, i64::saturating_sub);
        } else {
            // A sum that saturated cannot be undone by subtracting.
            slot.requested = Resources::new();
            for other in slot.pods.clone().into_iter().filter_map(|id| pods.get(id)) {
                slot.count(other, i64::saturating_add);
            }
        }
        self.priorities.remove(id, pod.spec().priority());
        self.refile_room(id);
        self.free_if_unused(id);
    }
}

fn claim_count(pod: PodRef<'_>) -> usize {
    pod.spec().volumes.iter().filter(|volume| volume.has_claim() || volume.attached_disk().is_some()).count()
}
