//! What the pods that run already demand of a node that a pool has yet to add.

use super::Filters;
use super::census::Tally;
use crate::model::Expression;
use crate::scheduler::Neighbours;
use crate::text::Str;

impl Filters<'_, '_> {
    /// `None` if the pod would be turned down on any node whatever.
    pub fn neighbours(&self) -> Option<Neighbours<'_>> {
        if self.refusal().is_some() || !self.claim_holders().is_empty() {
            return None;
        }
        let census = self.census(&|_| false);
        let mut avoided = Vec::new();
        let crowds = census.avoided.iter().map(|pods| (pods, 0));
        for (pods, most) in crowds.chain(census.spreads.iter().map(|skew| (&skew.pods, skew.most))) {
            let full = domains_above(pods, most);
            if !full.is_empty() {
                avoided.push(Expression::new(pods.key, "NotIn", full));
            }
        }
        let mut wanted = Vec::new();
        if !census.wants_its_own_kind || census.wanted.iter().any(|pods| pods.total > 0) {
            wanted.extend(census.wanted.iter().map(|pods| Expression::new(pods.key, "In", domains_above(pods, 0))));
        }
        Some(Neighbours { avoided, wanted, company: self.company().terms })
    }
}

/// The domains that have more than so many pods, in order.
fn domains_above(pods: &Tally<'_>, most: i64) -> Vec<Str> {
    let mut domains: Vec<Str> = pods.domains().filter(|domain| pods.in_domain(domain) > most).map(Str::from).collect();
    domains.sort();
    domains
}
