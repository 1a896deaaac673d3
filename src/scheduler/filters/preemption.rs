//! Where a pod that fits nowhere would be placed all the same, once pods of lower priority have been deleted.

use super::{Filter, FilterResult, Filters};
use crate::index::{NodeSet, PodRef};

impl Filters<'_, '_> {
    /// The nodes on which a pod of this priority would fit by preempting. `result` is what `run` gave.
    ///
    /// The scheduler picks one of them, and on a large cluster it looks at a random part only.
    pub fn preemptible_nodes(&self, priority: i64, result: &FilterResult) -> NodeSet {
        if !result.feasible.is_empty() {
            return NodeSet::default();
        }
        let curable = result.rejected.iter().filter(|(reason, _)| reason.is_curable()).map(|(_, nodes)| nodes);
        let hopeful = self.run_some(NodeSet::union(curable), |filter| matches!(filter, Filter::Fixed(_))).feasible;
        let already_gone: Vec<PodRef<'_>> = self.absent.0.values().flatten().copied().collect();
        let mut preemptible = NodeSet::default();
        for node in self.pod.nodes().iter(&hopeful) {
            let is_victim = |other: &PodRef<'_>| other.spec().priority < priority && !self.absent.contains(*other);
            // Victims come from this one node, so a clash with a pod elsewhere in its zone stays.
            let mut gone: Vec<PodRef<'_>> = node.pods(&self.pod.facts.cluster.pods).filter(is_victim).collect();
            if gone.is_empty() {
                continue;
            }
            gone.extend(&already_gone);
            let without_victims = Filters::without(self.pod, self.claims, &gone);
            let left = without_victims.run_some(NodeSet::only(node.id), |filter| !matches!(filter, Filter::Fixed(_)));
            preemptible = preemptible.or(&left.feasible);
        }
        preemptible
    }
}
