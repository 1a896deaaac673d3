//! The nodes for which a CSI driver has room for a volume. A driver of local disks reports that node by node.

use foldhash::HashMap;

use super::Facts;
use crate::constraints::{Term, requirements_of};
use crate::index::{Amounts, Answer, NodeId, NodeSet};
use crate::model::{Body, LabelSelector, Link, Quantity};
use crate::text::Str;
use crate::work::Cost;

#[derive(Clone, Default)]
pub(super) struct PlacesWithRoom {
    /// False if a CSIStorageCapacity cannot be read.
    is_known: bool,
    /// For each node, the `rank` of the largest volume that could be made for it.
    largest: Amounts,
    /// Each under one of the labels that it asks for, so that one node need not be held against all.
    reports: HashMap<Option<(Str, Str)>, Vec<Report>>,
}

/// What one CSIStorageCapacity says.
#[derive(Clone)]
struct Report {
    topology: LabelSelector,
    rank: i64,
}

impl Answer for PlacesWithRoom {
    fn rough_bytes(&self) -> usize {
        self.reports.len() * 400
    }
}

/// Above 0, which is for a node that nothing is reported for.
fn rank(size: Quantity) -> i64 {
    size.0.max(0).saturating_add(1)
}

impl PlacesWithRoom {
    pub fn of(class: &str, facts: Facts<'_>) -> Self {
        let Some(objects) = facts.linked(&Link::Capacities { class: class.into() }) else { return Self::default() };
        let (nodes, mut places) = (&facts.cluster.nodes, Self { is_known: true, ..Self::default() });
        for object in facts.work.each(objects, nodes.set_cost() * 2) {
            if let Body::StorageCapacity(capacity) = &object.body
                && let Some(size) = capacity.largest_volume()
                && let Some(topology) = &capacity.node_topology
            {
                let term: Term<'_> = requirements_of(topology).collect();
                for node in facts.work.each(nodes.matching(&term, facts.work), Cost::COMPARE) {
                    places.largest.raise(node, rank(size));
                }
                let labels = topology.match_labels.iter().map(|(key, value)| (key.clone(), value.clone()));
                let rarest = labels.min_by_key(|(key, value)| nodes.with_label(key, value).len());
                let report = Report { topology: LabelSelector::clone(topology), rank: rank(size) };
                places.reports.entry(rarest).or_default().push(report);
            }
        }
        places
    }

    /// `None` if that is not known.
    pub fn holding(&self, size: Quantity) -> Option<NodeSet> {
        self.is_known.then(|| self.largest.at_least(rank(size)))
    }

    /// For a node that may have come, gone or changed.
    pub fn look_again(&mut self, id: NodeId, facts: Facts<'_>) {
        let largest = facts.cluster.nodes.get(id).and_then(|node| {
            let labels = node.labels().map(|(key, value)| Some((key.clone(), value.clone()))).chain([None]);
            let near = labels.filter_map(|label| self.reports.get(&label)).flatten();
            let own = near.filter(|report| report.topology.tests().all(|(key, test)| test.passes(node.label(key))));
            own.map(|report| report.rank).max()
        });
        self.largest.set(id, largest.unwrap_or(0));
    }
}
