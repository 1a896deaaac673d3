//! What the pods that run already demand of a node that a pool has yet to add.

use super::Filters;
use super::crowds::Crowd;
use super::inter_pod::Peers;
use crate::model::{Expression, label};
use crate::scheduler::{DomainCounts, Neighbours, PoolAnswers};
use crate::text::Str;

impl<'a> Filters<'_, 'a> {
    /// Would a pool add a node for the pod now, given where other pods run?
    pub fn pools_now(&self) -> PoolAnswers<'_, 'a> {
        let neighbours = self.neighbours.get_or_init(|| self.neighbours());
        PoolAnswers { pod: self.pod, claims: self.claims, neighbours: neighbours.as_ref() }
    }

    /// `None` if there is no pool, or the scheduler would refuse the pod on every node, even a new one.
    fn neighbours(&self) -> Option<Neighbours<'a>> {
        if self.pod.pools().is_empty() || self.refusal().is_some() || !self.claim_holders().is_empty() {
            return None;
        }
        let mut avoided = Vec::new();
        for Crowd { pods, most, .. } in self.crowds(None) {
            let full = self.domains_above(&pods, most);
            if !full.is_empty() {
                avoided.push(Expression::new(pods.key, "NotIn", full));
            }
        }
        let peers = Peers::of(self.pod);
        let near = self.wanted(&peers);
        let mut wanted = Vec::new();
        if !peers.include(self.pod) || near.iter().any(|pods| pods.total() > 0) {
            wanted.extend(near.iter().map(|pods| Expression::new(pods.key, "In", self.domains_above(pods, 0))));
        }
        let claims = self.pod.device_needs().into_iter().flat_map(|needs| &needs.claims);
        let allocated = claims.filter(|claim| self.with_load(|load| claim.allocation(load).is_some()));
        let allocations = allocated.filter_map(|claim| claim.terms()).collect();
        Some(Neighbours { avoided, wanted, peers: peers.0, allocations })
    }

    /// The domains that have more than so many pods, and that a new node could be in, in order.
    fn domains_above(&self, pods: &DomainCounts<'_>, most: i64) -> Vec<Str> {
        // It has a name of its own.
        if pods.key == label::HOSTNAME {
            return Vec::new();
        }
        let domains = self.pod.nodes().values_on(pods.key, &pods.nodes_above(most), i64::MAX, self.pod.facts.work);
        let mut domains: Vec<Str> = domains.into_iter().map(Str::from).collect();
        domains.sort();
        domains
    }
}
