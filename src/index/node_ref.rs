//! One node of the index, and the slot in which it is kept.

use super::node_labels::NodeLabels;
use super::pods::PodId;
use super::{NodeId, PodRef, Pods};
use crate::model::{Body, Labels, Node, Object, Quantity, Resources};
use crate::text::Str;

/// Pods can name a node before it is seen and after it is gone, so a slot outlives its Node.
#[derive(Default)]
pub(super) struct Slot {
    pub name: Str,
    /// The Node, with its labels moved to `labels`.
    pub object: Option<Box<Object>>,
    pub labels: NodeLabels,
    pub pods: Vec<PodId>,
    pub requested: Resources,
    pub claims: usize,
}

/// One node, with what runs on it.
#[derive(Clone, Copy)]
pub struct NodeRef<'a> {
    pub id: NodeId,
    object: &'a Object,
    pub node: &'a Node,
    slot: &'a Slot,
}

impl<'a> NodeRef<'a> {
    /// `None` while the slot has no Node.
    pub(super) fn new(id: NodeId, slot: &'a Slot) -> Option<Self> {
        let object = slot.object.as_deref()?;
        if let Body::Node(node) = &object.body { Some(Self { id, object, node, slot }) } else { None }
    }

    pub(super) fn is_same_as(self, unlabelled: &Object, labels: &Labels) -> bool {
        self.object == unlabelled && self.labels().eq(labels.iter())
    }

    pub fn name(self) -> &'a str {
        &self.slot.name
    }

    pub fn created(self) -> Option<jiff::Timestamp> {
        self.object.meta.creation_timestamp
    }

    pub fn label(self, key: &str) -> Option<&'a str> {
        self.slot.labels.get(key)
    }

    /// In key order.
    pub fn labels(self) -> impl ExactSizeIterator<Item = (&'a Str, &'a Str)> {
        self.slot.labels.iter()
    }

    pub fn to_object(self) -> Object {
        let mut object = self.object.clone();
        object.meta.labels = self.slot.labels.to_labels();
        object
    }

    /// The pods bound to it, finished ones too.
    pub fn pods(self, pods: &'a Pods) -> impl Iterator<Item = PodRef<'a>> {
        self.slot.pods.iter().filter_map(|id| pods.get(*id))
    }

    /// How many claims and cloud disks its pods mount: an upper bound on the volumes attached to it.
    pub fn claim_count(self) -> usize {
        self.slot.claims
    }

    /// What its pods leave of a resource; negative if they ask for more than it has.
    pub fn free(self, resource: &str) -> Quantity {
        Quantity(self.node.allocatable.amount(resource).0.saturating_sub(self.slot.requested.amount(resource).0))
    }
}

impl Slot {
    pub fn count(&mut self, pod: PodRef<'_>, combine: fn(i64, i64) -> i64) {
        if pod.occupied_node().is_some() {
            self.requested.combine(pod.requests().amounts(), combine);
        }
    }
}
