//! The filter for topology spread constraints.

use super::{Filters, Reason, Rejections};
use crate::index::NodeSet;
use crate::model::Spread;
use crate::scheduler::{SpreadCounts, SpreadDomains, WhichTaints};
use crate::work::Cost;

impl<'a> Filters<'_, 'a> {
    /// Each hard constraint, with the nodes that it counts and the pods on them.
    pub fn spreads(&self) -> Vec<(&'a Spread, NodeSet, SpreadCounts<'a>)> {
        let pod = self.pod;
        if pod.spec.hard_spreads().next().is_none() {
            return Vec::new();
        }
        let domains = SpreadDomains::of(pod);
        let mut spreads = Vec::new();
        // Each constraint keeps a set of nodes, and works out a few more.
        for spread in pod.facts.work.each(pod.spec.hard_spreads(), Cost::BUILD) {
            let counted = domains.counted(pod, spread, WhichTaints::All);
            let counts = SpreadCounts::of(pod, spread, &counted, self.absent.all());
            spreads.push((spread, counted, counts));
        }
        spreads
    }
}

/// Turns a node down for the first constraint whose key it lacks, or whose domain has enough pods.
pub(super) fn topology_spread(filters: &Filters<'_, '_>) -> Rejections {
    let nodes = filters.pod.nodes();
    let mut unlabelled = NodeSet::default();
    let mut crowded = NodeSet::default();
    for (spread, _, counts) in filters.spreads() {
        let key = spread.topology_key.as_str();
        unlabelled = unlabelled.or(&nodes.except(nodes.with_key(key)).without(&crowded));
        crowded = crowded.or(&counts.too_crowded(spread.max_skew()).without(&unlabelled));
    }
    vec![(Reason::SpreadLabel, unlabelled), (Reason::Spread, crowded)]
}
