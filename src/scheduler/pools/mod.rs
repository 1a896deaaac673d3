//! Whether a pool would add a node for a pod. There are two questions: [`AdmittedPod::pools_ever`] leaves other pods
//! out, and `Filters::pools_now` heeds them.
//!
//! A node that does not exist yet has no labels, only a space of them. Each filter narrows that space or leaves
//! nothing of it, and says why. So "no" is a proof, and "yes" is a "may": no object lists a cloud's instance types.

mod daemons;
mod instance_types;
mod karpenter;
mod obstacle;
mod offer;
#[cfg(test)]
mod tests;
mod volumes;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

pub(super) use daemons::Daemons;
pub use obstacle::{PoolMiss, PoolObstacle};
pub use offer::{Neighbours, PoolOffer};

use self::obstacle::Gap;
use super::AdmittedPod;
use crate::constraints::{NODE_NAME, Requirement};
use crate::facts::{Claim, Pools};
use crate::index::{Answer, Basis};
use crate::model::{NODE_POOL_LABEL, NODES, Pool, Provisioner, Quantity, Taint};
use crate::text::Str;
use crate::work::{Cost, Work};

/// With fewer pools, it is quicker to look at them all than to ask the memory.
const MANY_POOLS: usize = if cfg!(test) { 2 } else { 16 };

static NOBODY: Neighbours<'static> = Neighbours::NONE;

/// The positions of the pools that are not ruled out for a pod.
#[derive(Default)]
struct OpenPools(Vec<usize>);

impl Answer for OpenPools {}

/// Whether a requirement asks for NodePools by name, and only for some of `pools`.
pub fn names_only(pools: &[Cow<'_, Pool>], wanted: &Requirement<'_>, work: Work<'_>) -> bool {
    let is_among_them = |name: &Str| pools.iter().any(|pool| pool.name == *name);
    let names = wanted.wanted_values();
    wanted.key == NODE_POOL_LABEL && !names.is_empty() && work.each(names, Cost::LOOKUP).all(is_among_them)
}

impl<'a> AdmittedPod<'a> {
    /// Every pool. Those that cannot be read come last.
    pub fn pools(&self) -> &Pools<'a> {
        self.memo.pools.get_or_init(|| self.facts.pools())
    }

    /// The lasting taints of a pool's nodes that the pod does not tolerate.
    pub(super) fn taints_against<'p>(&self, pool: &'p Pool) -> impl Iterator<Item = &'p Taint> {
        let taints = self.facts.work.each(&pool.taints, Cost::LOOKUP);
        taints.filter(|taint| self.facts.is_lasting(taint) && !self.tolerates(taint))
    }

    /// Like `taints_against`, for the autoscaler. Karpenter waives only the taints that it lists under `startupTaints`.
    fn taint_against_a_new_node<'p>(&self, pool: &'p Pool) -> Option<&'p Taint> {
        if !matches!(pool.provisioner, Provisioner::Karpenter(_)) || self.is_daemon_set() {
            return self.taints_against(pool).next();
        }
        self.facts.work.each(&pool.taints, Cost::LOOKUP).find(|taint| taint.repels() && !self.tolerates(taint))
    }

    /// The pools that a glance at their taints and labels leaves. A cluster may have hundreds, each for one team.
    pub fn pools_not_ruled_out(&self) -> impl Iterator<Item = &Pool> {
        let (facts, pools) = (self.facts, self.pools());
        let is_open = move |pool: &Pool| {
            let mut common = facts.work.each(self.constraints.common(), Cost::LOOKUP);
            self.taints_against(pool).next().is_none()
                && !common.any(|it| it.key != NODE_NAME && pool.rules_out(it.key, it.test))
        };
        let serial = if pools.len() >= MANY_POOLS && facts.remembers() { pools.serial() } else { None };
        let open = serial.map(|serial| {
            let common: Vec<_> = self.constraints.common().map(|it| (it.key, it.test)).collect();
            let tolerations: Vec<_> = self.tolerations().map(|(toleration, _)| toleration).collect();
            let resources =
                self.tolerates_its_resources.then(|| self.requests().amounts().map(|it| it.0).collect::<Vec<_>>());
            facts.revise((serial, common, tolerations, resources), Basis::Kinds(&[]), |open, edited| {
                if edited.is_none() {
                    *open = Arc::new(OpenPools((0..pools.len()).filter(|at| is_open(&pools[*at])).collect()));
                }
            })
        });
        let (count, is_recalled) = (open.as_ref().map_or(pools.len(), |open| open.0.len()), open.is_some());
        let positions = (0..count).map(move |at| open.as_ref().map_or(at, |open| open.0[at]));
        let candidates = facts.work.each(positions, Cost::COMPARE).map(|at| &*pools[at]);
        candidates.filter(move |pool| is_recalled || is_open(pool))
    }

    /// Whether a pool has not even the pod's own requests left, or no node. Such a pool need not be asked further.
    fn is_beyond_a_limit_of(&self, pool: &Pool) -> bool {
        pool.limits.amounts().any(|(resource, limit)| {
            let least = if resource == NODES { Quantity::ONE } else { self.requests().amount(resource) };
            least.0 > 0 && pool.used.get(resource).is_some_and(|used| limit.0.saturating_sub(used.0) < least.0)
        })
    }

    /// Would a pool add a node for such a pod with these claims, wherever other pods run?
    pub fn pools_ever<'p>(&'p self, claims: &'p [Claim<'a>]) -> PoolAnswers<'p, 'a> {
        PoolAnswers { pod: self, claims, neighbours: Some(&NOBODY) }
    }

    /// Whether a pool that cannot be read, or of which only the name is known, has been taken to offer a node since
    /// this was last asked.
    pub fn counted_on_unknown_pool(&self) -> Option<Provisioner> {
        self.memo.counted_on.take()
    }
}

/// What the pools say to one pod. Each is asked only when its answer is read.
#[derive(Clone, Copy)]
pub struct PoolAnswers<'p, 'a> {
    pub(super) pod: &'p AdmittedPod<'a>,
    pub(super) claims: &'p [Claim<'a>],
    /// `None` if the pod would be turned down on any node whatever, so that no pool is asked.
    pub(super) neighbours: Option<&'p Neighbours<'p>>,
}

impl<'p, 'a: 'p> PoolAnswers<'p, 'a> {
    fn of(self, pool: &'p Pool) -> Option<Result<PoolOffer<'p>, PoolMiss<'p>>> {
        let offer = PoolOffer::of(pool, self.pod, self.claims, self.neighbours?);
        Some(offer.map_err(|obstacle| PoolMiss { pool, obstacle }))
    }

    /// The autoscaled pools whose nodes would take the pod, also those that are at a limit.
    pub fn suitable(self) -> impl Iterator<Item = PoolOffer<'p>> {
        self.pod.pools_not_ruled_out().filter_map(move |pool| self.of(pool)?.ok())
    }

    /// Those of them that would add a node. No autoscaler adds one for a DaemonSet.
    pub fn growing(self) -> impl Iterator<Item = PoolOffer<'p>> {
        let asked = if self.pod.is_daemon_set() { Self { neighbours: None, ..self } } else { self };
        asked.with_room()
    }

    fn with_room(self) -> impl Iterator<Item = PoolOffer<'p>> {
        let open = self.pod.pools_not_ruled_out().filter(move |pool| !self.pod.is_beyond_a_limit_of(pool));
        open.filter_map(move |pool| self.of(pool)?.ok()).filter(PoolOffer::has_room)
    }

    pub fn can_grow(self) -> bool {
        self.growing().next().is_some()
    }

    /// The pool that comes nearest to adding a node; `None` if there is no pool, or a suitable one has room.
    pub fn nearest(self) -> Option<PoolMiss<'p>> {
        if self.neighbours.is_none() || self.with_room().next().is_some() {
            return None;
        }
        // A pool that is ruled out is farther than one that has all the pod's labels.
        let with_gap = |pool: &'p Pool| (Gap::between(self.pod, pool), pool);
        let mut pools: Vec<(Gap, &Pool)> = self.pod.pools_not_ruled_out().map(with_gap).collect();
        if !pools.iter().any(|(gap, _)| gap.is_none()) {
            pools = self.pod.pools().iter().map(|pool| with_gap(pool)).collect();
        }
        let least = pools.iter().map(|(gap, _)| *gap).min()?;
        pools.retain(|(gap, _)| *gap == least);
        // Of two that are equally near, the pod more likely belongs in the one with more nodes.
        pools.sort_by_cached_key(|(_, pool)| Reverse(self.pod.facts.count_members_of(pool)));
        let mut nearest: Option<PoolMiss<'p>> = None;
        for (_, pool) in pools {
            let miss = match self.of(pool)? {
                Ok(offer) => return Some(PoolMiss { pool, obstacle: PoolObstacle::Limit(offer.tightest) }),
                Err(miss) => miss,
            };
            if nearest.as_ref().is_none_or(|so_far| miss.obstacle.progress() > so_far.obstacle.progress()) {
                nearest = Some(miss);
            }
        }
        nearest
    }
}
