//! What the pods that run already demand of a node that a pool has yet to add.

use super::Filters;
use super::topology_counts::DomainCounts;
use crate::model::Expression;
use crate::scheduler::Neighbours;
use crate::text::Str;

impl Filters<'_, '_> {
    /// `None` if the pod would be turned down on any node whatever.
    pub fn neighbours(&self) -> Option<Neighbours<'_>> {
        if self.refusal().is_some() || !self.claim_holders().is_empty() {
            return None;
        }
        let topology_counts = self.topology_counts(&|_| false);
        let mut avoided = Vec::new();
        let crowds = topology_counts.avoided.iter().map(|pods| (pods, 0));
        for (pods, most) in crowds.chain(topology_counts.spreads.iter().map(|skew| (&skew.pods, skew.most))) {
            let full = domains_above(pods, most);
            if !full.is_empty() {
                avoided.push(Expression::new(pods.key, "NotIn", full));
            }
        }
        let mut wanted = Vec::new();
        if !topology_counts.wants_its_own_kind || topology_counts.wanted.iter().any(|pods| pods.total > 0) {
            wanted.extend(
                topology_counts.wanted.iter().map(|pods| Expression::new(pods.key, "In", domains_above(pods, 0))),
            );
        }
        Some(Neighbours { avoided, wanted, peers: self.peers().terms })
    }
}

/// The domains that have more than so many pods, in order.
fn domains_above(pods: &DomainCounts<'_>, most: i64) -> Vec<Str> {
    let mut domains: Vec<Str> = pods.domains().filter(|domain| pods.in_domain(domain) > most).map(Str::from).collect();
    domains.sort();
    domains
}
