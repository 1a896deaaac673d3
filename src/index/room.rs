//! Indexes nodes by their free resources, so that finding room for a pod need not check every node.

use super::node_set::ValueIndex;
use super::{NodeId, NodeRef, NodeSet, Nodes};
use crate::model::{Quantity, SortedMap};
use crate::text::Str;
use crate::work::{Cost, Work};

/// Free volume attachments are indexed like a resource, under a name that no real resource can have.
static ATTACHMENTS: Str = Str::const_new("(attachments)");

/// The bit length of an amount. Such coarse buckets are few, and adding a pod seldom changes a node's bucket.
type Magnitude = u32;

fn magnitude(amount: i64) -> Magnitude {
    amount.checked_ilog2().map_or(0, |log| log + 1)
}

#[derive(Default)]
pub(super) struct Room {
    nodes: ValueIndex<Magnitude>,
    /// The buckets that each node is in now, by `NodeId`.
    filed: Vec<SortedMap<Magnitude>>,
    /// Each node's free CPU and pods, side by side, so that all can be compared at once.
    emptiness: Vec<(Quantity, Quantity)>,
}

/// What one node has left. It is empty for a node that is gone.
#[derive(Default)]
pub(super) struct Leftover {
    magnitudes: SortedMap<Magnitude>,
    emptiness: (Quantity, Quantity),
}

impl Leftover {
    pub fn of(node: NodeRef<'_>, attach_limit: Option<i64>) -> Self {
        let resources = node.node.allocatable.iter().map(|(resource, _)| (resource, node.free(resource).0));
        let attachments = attach_limit.map(|limit| (&ATTACHMENTS, limit.saturating_sub(node.claim_count() as i64)));
        let magnitudes = attachments.into_iter().chain(resources).map(|(name, free)| (name.clone(), magnitude(free)));
        Self { magnitudes: magnitudes.collect(), emptiness: (node.free("cpu"), node.free("pods")) }
    }
}

impl Room {
    pub fn refile(&mut self, node: NodeId, left: Leftover) {
        if self.filed.len() <= node {
            self.filed.resize_with(node + 1, SortedMap::new);
            self.emptiness.resize_with(node + 1, Default::default);
        }
        if let Some(emptiness) = self.emptiness.get_mut(node) {
            *emptiness = left.emptiness;
        }
        let now = left.magnitudes;
        let Some(filed) = self.filed.get_mut(node).filter(|filed| **filed != now) else { return };
        for (name, magnitude) in filed.iter().filter(|(name, before)| now.get(name) != Some(before)) {
            self.nodes.remove(name, magnitude, node);
        }
        for (name, magnitude) in now.iter() {
            self.nodes.insert(name, magnitude, node);
        }
        *filed = now;
    }

    /// The nodes in a higher bucket than `amount`, which certainly have more than that free.
    fn with_plenty(&self, name: &str, amount: i64) -> NodeSet {
        let larger = self.nodes.values(name).rev().take_while(|(free, _)| **free > magnitude(amount));
        NodeSet::union(larger.map(|(_, nodes)| nodes))
    }
}

impl Nodes {
    /// The nodes of `among` that have less than `amount` free. `amount` must be above 0. Nodes of unknown size pass.
    pub fn short_of(&self, resource: &str, amount: Quantity, among: &NodeSet, work: Work<'_>) -> NodeSet {
        work.charge(self.set_cost() * 16);
        let mut short = among.clone().and(&self.sized).without(&self.room.with_plenty(resource, amount.0));
        let close = short.clone().and(self.room.nodes.with_value(resource, &magnitude(amount.0)));
        for node in work.each(self.iter(&close), Cost::LOOKUP).filter(|node| node.free(resource) >= amount) {
            short.remove(node.id);
        }
        short
    }

    /// The node of `among` that has the most CPU left, or else the most room for pods, or else the first name.
    pub fn emptiest(&self, among: &NodeSet) -> Option<NodeRef<'_>> {
        let mut most = None;
        let mut tied = Vec::new();
        for node in among.iter() {
            let emptiness = self.room.emptiness.get(node);
            if emptiness > most {
                most = emptiness;
                tied.clear();
            }
            if emptiness == most {
                tied.push(node);
            }
        }
        self.first(&tied.into_iter().collect(), 1).pop()
    }

    /// The nodes of `among` on which attaching `volumes` more volumes might exceed a CSI driver's limit.
    pub fn near_attach_limit(&self, volumes: usize, among: &NodeSet) -> NodeSet {
        let limited = among.clone().and(self.room.nodes.with_key(&ATTACHMENTS));
        limited.without(&self.room.with_plenty(&ATTACHMENTS, volumes as i64))
    }
}
