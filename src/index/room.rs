//! Indexes nodes by their free resources, so that finding room for a pod need not check every node.

use foldhash::HashMap;

use super::amounts::Amounts;
use super::{Answer, NodeId, NodeRef, NodeSet, Nodes};
use crate::model::Quantity;
use crate::text::Str;
use crate::work::Work;

/// How much of each resource the nodes have left.
#[derive(Clone, Default)]
pub struct Room(HashMap<Str, Amounts>);

/// How many more volumes the nodes can attach.
#[derive(Default)]
pub(super) struct Attachments {
    limited: NodeSet,
    left: Amounts,
}

impl Answer for Room {}

impl Room {
    /// Notes what a node has left of each resource that it lists.
    pub fn set(&mut self, node: NodeRef<'_>, left: impl Fn(&str) -> Quantity) {
        for (resource, _) in node.node.allocatable.iter() {
            self.0.entry(resource.clone()).or_default().set(node.id, left(resource).0);
        }
    }

    /// For a node that is gone, or that may list other resources now.
    pub fn clear(&mut self, node: NodeId) {
        self.0.retain(|_, amounts| {
            amounts.set(node, 0);
            !amounts.are_all_zero()
        });
    }

    /// The nodes that have this much left. It must be above 0.
    pub fn at_least(&self, resource: &str, amount: Quantity) -> NodeSet {
        self.0.get(resource).map(|amounts| amounts.at_least(amount.0)).unwrap_or_default()
    }

    fn with_most(&self, resource: &str, among: NodeSet) -> NodeSet {
        match self.0.get(resource) {
            Some(amounts) => amounts.highest(among),
            None => among,
        }
    }
}

impl Attachments {
    /// `None` for a node without a limit.
    pub fn set(&mut self, node: NodeId, left: Option<i64>) {
        match left {
            Some(_) => self.limited.insert(node),
            None => self.limited.remove(node),
        }
        self.left.set(node, left.unwrap_or(0));
    }
}

impl Nodes {
    /// The nodes of `among` that have less than `amount` free. `amount` must be above 0. Nodes of unknown size pass.
    pub fn short_of(&self, resource: &str, amount: Quantity, among: &NodeSet, work: Work<'_>) -> NodeSet {
        work.charge(self.set_cost() * 16);
        self.short_in(&self.room, resource, amount, among)
    }

    /// Like `short_of`, by another count of what is free.
    pub fn short_in(&self, room: &Room, resource: &str, amount: Quantity, among: &NodeSet) -> NodeSet {
        among.clone().and(&self.sized).without(&room.at_least(resource, amount))
    }

    /// The most that a node of `among` has free.
    pub fn most_free(&self, resource: &str, among: &NodeSet) -> Quantity {
        let roomiest = self.room.with_most(resource, among.clone());
        self.iter(&roomiest).next().map_or(Quantity(0), |node| node.free(resource).max(Quantity(0)))
    }

    /// The node of `among` that has the most CPU left, or else the most room for pods, or else the first name.
    pub fn emptiest(&self, among: &NodeSet) -> Option<NodeRef<'_>> {
        self.first(&self.room.with_most("pods", self.room.with_most("cpu", among.clone())), 1).pop()
    }

    /// The nodes of `among` on which attaching `volumes` more volumes might exceed a CSI driver's limit.
    pub fn near_attach_limit(&self, volumes: usize, among: &NodeSet) -> NodeSet {
        among.clone().and(&self.attachments.limited).without(&self.attachments.left.at_least(volumes as i64))
    }
}
