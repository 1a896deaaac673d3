//! The one answer to "could a pool take this pod?".

use super::AdmittedPod;
use crate::facts::Pool;
use crate::model::LabelTest;

/// A pool whose nodes would take a pod.
#[derive(Clone, Copy)]
pub struct PoolOffer<'a> {
    pub pool: &'a Pool,
    /// Its position in `Facts::pools`, since names may repeat.
    pub position: usize,
    /// How many more nodes it may add; 0 if it is at its limit.
    pub headroom: i64,
}

impl PoolOffer<'_> {
    /// Whether it could add a node now.
    pub fn has_room(&self) -> bool {
        self.headroom > 0
    }
}

impl<'a> AdmittedPod<'a> {
    /// The pools of which an empty node would take the pod.
    pub fn pool_offers(&self) -> impl Iterator<Item = PoolOffer<'a>> {
        let taking = self.facts.pools.iter().enumerate().filter(|(_, pool)| self.fits_a_node_of(pool));
        taking.map(|(position, pool)| PoolOffer { pool, position, headroom: pool.headroom(self.nodes()) })
    }

    /// The pools that would grow for one more replica. No autoscaler adds a node for a DaemonSet.
    pub fn growing_pools(&self) -> Vec<PoolOffer<'a>> {
        if self.is_daemon_set() {
            return Vec::new();
        }
        self.pool_offers().filter(PoolOffer::has_room).collect()
    }

    /// The domains of a key that its usable nodes have, or its pools could add. Above `plenty` the number is not exact.
    pub fn count_domains(&self, key: &str, plenty: i64) -> i64 {
        let mut seen = self.nodes().values_on(key, self.usable_nodes(), plenty, self.facts.work);
        let mut domains = seen.len() as i64;
        for offer in self.growing_pools() {
            // Where a pool does not list the values, each new node may be a domain of its own.
            let new_domains = match offer.pool.labels.get(key) {
                Some(values) => values.iter().filter(|value| seen.insert(value)).count() as i64,
                None => i64::MAX,
            };
            domains = domains.saturating_add(new_domains.min(offer.headroom));
        }
        domains
    }

    fn fits_a_node_of(&self, pool: &Pool) -> bool {
        let is_enough = |(resource, amount)| pool.allocatable.get(resource).is_none_or(|size| *size >= amount);
        self.node_name.is_none()
            && pool.taints.iter().all(|taint| !self.facts.is_lasting(taint) || self.tolerates(taint))
            && self.node_requests().all(is_enough)
            && self.topology_keys().all(|key| pool.label(key) != LabelTest::DoesNotExist)
            && pool.could_match(&self.constraints, self.facts.work)
    }
}
