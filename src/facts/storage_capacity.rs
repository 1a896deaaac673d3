//! The nodes for which a CSI driver has room for a volume. A driver of local disks reports that node by node.

use foldhash::HashMap;

use super::Facts;
use crate::constraints::{Term, requirements_of};
use crate::index::{Answer, NodeId, NodeSet};
use crate::model::{Body, LabelSelector, Link, Quantity};
use crate::text::Str;

#[derive(Clone, Default)]
pub(super) struct PlacesWithRoom {
    /// False if a CSIStorageCapacity cannot be read.
    pub is_known: bool,
    pub nodes: NodeSet,
    /// Each under one of the labels that it asks for, so that one node need not be held against all.
    topologies: HashMap<Option<(Str, Str)>, Vec<LabelSelector>>,
}

impl Answer for PlacesWithRoom {
    fn rough_bytes(&self) -> usize {
        self.topologies.len() * 400
    }
}

impl PlacesWithRoom {
    pub fn of(class: &str, size: Quantity, facts: Facts<'_>) -> Self {
        let Some(objects) = facts.linked(&Link::Capacities { class: class.into() }) else { return Self::default() };
        let mut places = Self { is_known: true, ..Self::default() };
        let mut terms: Vec<Term<'_>> = Vec::new();
        for object in objects {
            if let Body::StorageCapacity(capacity) = &object.body
                && capacity.holds(size)
                && let Some(topology) = &capacity.node_topology
            {
                terms.push(requirements_of(topology).collect());
                let labels = topology.match_labels.iter().map(|(key, value)| (key.clone(), value.clone()));
                let rarest = labels.min_by_key(|(key, value)| facts.cluster.nodes.with_label(key, value).len());
                places.topologies.entry(rarest).or_default().push(LabelSelector::clone(topology));
            }
        }
        Self { nodes: facts.cluster.nodes.matching_any(&terms, facts.work), ..places }
    }

    /// For a node that may have come, gone or changed.
    pub fn look_again(&mut self, id: NodeId, facts: Facts<'_>) {
        self.nodes.remove(id);
        let Some(node) = facts.cluster.nodes.get(id) else { return };
        let labels = node.labels().map(|(key, value)| Some((key.clone(), value.clone()))).chain([None]);
        let mut near = labels.filter_map(|label| self.topologies.get(&label)).flatten();
        if near.any(|topology| topology.tests().all(|(key, test)| test.passes(node.label(key)))) {
            self.nodes.insert(id);
        }
    }
}
