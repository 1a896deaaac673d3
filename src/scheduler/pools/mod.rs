//! The one answer to "could a pool take this pod?".
//!
//! A node that does not exist yet has no labels, only a space of them. Each filter narrows that space or leaves
//! nothing of it, and says why. So "no" is a proof, and "yes" is a "may": no object lists a cloud's instance types.

mod daemons;
mod karpenter;
mod obstacle;
mod offer;
#[cfg(test)]
mod tests;
mod volumes;

use std::borrow::Cow;

pub(super) use daemons::Daemon;
pub use obstacle::{PoolMiss, PoolObstacle};
pub use offer::{Neighbours, PoolOffer};

use super::AdmittedPod;
use crate::constraints::Requirement;
use crate::facts::Claim;
use crate::model::{Growth, NODE_POOL_LABEL, Pool};
use crate::text::Str;
use crate::work::{Cost, Work};

static NOBODY: Neighbours<'static> = Neighbours::NONE;

/// Whether a requirement asks for NodePools by name, and only for some of `pools`.
pub fn names_only(pools: &[Cow<'_, Pool>], wanted: &Requirement<'_>, work: Work<'_>) -> bool {
    let is_among_them = |name: &Str| pools.iter().any(|pool| pool.name == *name);
    let names = wanted.wanted_values();
    wanted.key == NODE_POOL_LABEL && !names.is_empty() && work.each(names, Cost::LOOKUP).all(is_among_them)
}

impl<'a> AdmittedPod<'a> {
    /// Every pool. Those that cannot be read come last.
    pub fn pools(&self) -> &[Cow<'a, Pool>] {
        self.memo.pools.get_or_init(|| self.facts.pools())
    }

    /// The pools of which a new node would take the pod, whatever their limits and whatever else runs.
    pub fn pool_offers(&self) -> impl Iterator<Item = PoolOffer<'_>> {
        let open = self.pools().iter().filter(|pool| pool.growth == Growth::OnDemand);
        open.filter_map(|pool| PoolOffer::of(pool, self, self.all_claims(), &NOBODY).ok())
    }

    /// The pools that would grow for one more replica. No autoscaler adds a node for a DaemonSet.
    pub fn growing_pools(&self) -> impl Iterator<Item = PoolOffer<'_>> {
        let offers = (!self.is_daemon_set()).then(|| self.pool_offers());
        offers.into_iter().flatten().filter(PoolOffer::has_room)
    }

    /// Whether any pool would.
    pub fn can_get_a_new_node(&self) -> bool {
        self.growing_pools().next().is_some()
    }

    /// Like `can_get_a_new_node`, if it mounted just these claims.
    pub fn can_get_a_new_node_for(&self, claims: &[Claim<'a>]) -> bool {
        !self.is_daemon_set() && self.offer_or_miss(claims, &NOBODY).is_ok()
    }

    /// The pool that comes nearest to adding a node for it; `None` if there is no pool, or one would.
    pub fn nearest_pool(&self) -> Option<PoolMiss<'_>> {
        self.offer_or_miss(self.all_claims(), &NOBODY).err()?
    }

    /// What each pool would add now, or why it would not.
    pub fn ask_pools<'p>(
        &'p self,
        claims: &'p [Claim<'a>],
        neighbours: &'p Neighbours<'_>,
    ) -> impl Iterator<Item = Result<PoolOffer<'p>, PoolMiss<'p>>> {
        self.pools().iter().map(move |pool| {
            let offer = PoolOffer::of(pool, self, claims, neighbours).and_then(PoolOffer::if_it_grows);
            offer.map_err(|obstacle| PoolMiss { pool, obstacle })
        })
    }

    /// The first pool that would add a node now, or else the one that comes nearest, if there is any.
    pub fn offer_or_miss<'p>(
        &'p self,
        claims: &'p [Claim<'a>],
        neighbours: &'p Neighbours<'_>,
    ) -> Result<PoolOffer<'p>, Option<PoolMiss<'p>>> {
        let mut nearest: Option<PoolMiss<'p>> = None;
        for answer in self.ask_pools(claims, neighbours) {
            let miss = match answer {
                Ok(offer) => return Ok(offer),
                Err(miss) => miss,
            };
            if nearest.as_ref().is_none_or(|nearest| miss.obstacle.nearness() > nearest.obstacle.nearness()) {
                nearest = Some(miss);
            }
        }
        Err(nearest)
    }

    /// Whether a pool that cannot be read has been taken to offer a node since this was last asked.
    pub fn has_counted_on_unknown_pool(&self) -> bool {
        self.memo.counted_on_unknown_pool.take()
    }

    /// The domains of a key that its usable nodes have, or its pools could add. Above `plenty` the number is not exact.
    pub fn count_domains(&self, key: &str, plenty: i64) -> i64 {
        let mut seen = self.nodes().values_on(key, self.nodes_after_volumes(), plenty, self.facts.work);
        let mut domains = seen.len() as i64;
        let mut offers = self.growing_pools();
        while domains <= plenty
            && let Some(offer) = offers.next()
        {
            // Where a pool does not list the values, each new node may be a domain of its own.
            let new_domains = match offer.domains(key) {
                Some(values) => values.into_iter().filter(|value| seen.insert(value)).count() as i64,
                None => i64::MAX,
            };
            domains = domains.saturating_add(new_domains.min(offer.headroom));
        }
        domains
    }
}
