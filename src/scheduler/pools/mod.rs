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
mod trials;
mod volumes;

use std::borrow::Cow;
use std::cmp::Reverse;

pub(super) use daemons::Daemons;
pub use obstacle::{PoolMiss, PoolObstacle};
pub use offer::{Neighbours, PoolOffer};

use self::obstacle::Gap;
use self::trials::Trials;
use super::AdmittedPod;
use crate::constraints::{NODE_NAME, Requirement};
use crate::facts::{Claim, PoolSerials, Pools};
use crate::index::{Answer, Basis};
use crate::model::{NODE_POOL_LABEL, Pool, Provisioner, Taint};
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
        self.open_pools().map(|position| &*self.pools()[position])
    }

    /// `None` where the memory is not to be asked.
    fn serials_of_many_pools(&self) -> Option<&PoolSerials> {
        self.pools().serials().filter(|_| self.pools().len() >= MANY_POOLS && self.facts.remembers())
    }

    /// False if no pool adds a node with a value of this label that `is_wanted`. Hundreds may list the same zones.
    pub fn pools_may_give(&self, key: &str, is_wanted: impl Fn(&str) -> bool) -> bool {
        let listed = self.serials_of_many_pools().map(|_| self.pools().values(key, self.facts));
        listed.is_none_or(|listed| listed.are_open || listed.values.iter().any(|value| is_wanted(value)))
    }

    /// The positions of `pools_not_ruled_out`.
    fn open_pools(&self) -> impl Iterator<Item = usize> {
        let (facts, pools) = (self.facts, self.pools());
        let is_open = move |pool: &Pool| {
            let mut common = facts.work.each(self.constraints.common(), Cost::LOOKUP);
            self.taints_against(pool).next().is_none()
                && !common.any(|it| it.key != NODE_NAME && pool.rules_out(it.key, it.test))
        };
        let open = self.serials_of_many_pools().map(|serials| {
            let common: Vec<_> = self.constraints.common().map(|it| (it.key, it.test)).collect();
            let tolerations: Vec<_> = self.tolerations().map(|(toleration, _)| toleration).collect();
            let resources =
                self.tolerates_its_resources.then(|| self.requests().amounts().map(|it| it.0).collect::<Vec<_>>());
            facts.recall((&serials.labels, common, tolerations, resources), Basis::Kinds(&[]), || {
                OpenPools((0..pools.len()).filter(|at| is_open(&pools[*at])).collect())
            })
        });
        let (count, is_recalled) = (open.as_ref().map_or(pools.len(), |open| open.0.len()), open.is_some());
        let positions = (0..count).map(move |at| open.as_ref().map_or(at, |open| open.0[at]));
        facts.work.each(positions, Cost::COMPARE).filter(move |at| is_recalled || is_open(&pools[*at]))
    }

    /// The positions of the pools of which the least would have to change.
    fn pools_with_least_gap(&self) -> Vec<usize> {
        let with_gap = |position: usize| (Gap::between(self, &self.pools()[position]), position);
        let mut gaps: Vec<(Gap, usize)> = self.open_pools().map(with_gap).collect();
        // A pool that is ruled out is farther than one that has all the pod's labels.
        if !gaps.iter().any(|(gap, _)| gap.is_none()) {
            gaps = (0..self.pools().len()).map(with_gap).collect();
        }
        let least = gaps.iter().map(|(gap, _)| *gap).min();
        gaps.into_iter().filter(|(gap, _)| Some(*gap) == least).map(|(_, position)| position).collect()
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
    fn of(self, position: usize) -> Option<Result<PoolOffer<'p>, PoolMiss<'p>>> {
        let pool: &'p Pool = self.pod.pools().get(position)?;
        let offer = PoolOffer::of(pool, self.pod, self.claims, self.neighbours?);
        Some(offer.map_err(|obstacle| PoolMiss { pool, obstacle }))
    }

    /// The autoscaled pools whose nodes would take the pod, also those that are at a limit.
    pub fn suitable(self) -> impl Iterator<Item = PoolOffer<'p>> {
        let mut trials = Trials::new(self);
        self.pod.open_pools().filter_map(move |position| trials.offer_of(position).ok())
    }

    /// Those of them that would add a node. No autoscaler adds one for a DaemonSet.
    pub fn growing(self) -> impl Iterator<Item = PoolOffer<'p>> {
        self.growing_among(|_| true)
    }

    /// Like `growing`, but it asks only the pools that are of interest, which spares most of the work for the others.
    pub fn growing_among(self, is_of_interest: impl FnMut(&'p Pool) -> bool) -> impl Iterator<Item = PoolOffer<'p>> {
        let asked = if self.pod.is_daemon_set() { Self { neighbours: None, ..self } } else { self };
        asked.with_room(is_of_interest)
    }

    fn with_room(self, mut is_of_interest: impl FnMut(&'p Pool) -> bool) -> impl Iterator<Item = PoolOffer<'p>> {
        let (pod, mut trials) = (self.pod, Trials::new(self));
        let has_hope = self.recall_nearest(|| None).is_none();
        let open = pod.open_pools().take_while(move |_| has_hope);
        let open = open.filter(move |at| is_of_interest(&pod.pools()[*at]));
        open.filter_map(move |position| trials.offer_with_room(position))
    }

    pub fn can_grow(self) -> bool {
        self.growing().next().is_some()
    }

    /// The pool that comes nearest to adding a node; `None` if there is no pool, or a suitable one has room.
    pub fn nearest(self) -> Option<PoolMiss<'p>> {
        Some(match self.of(self.recall_nearest(|| self.find_nearest())?)? {
            Ok(offer) => PoolMiss { pool: offer.pool, obstacle: PoolObstacle::Limit(offer.tightest.0) },
            Err(miss) => miss,
        })
    }

    fn find_nearest(self) -> Option<usize> {
        if self.neighbours.is_none() || self.with_room(|_| true).next().is_some() {
            return None;
        }
        // Of two that are equally near, the pod more likely belongs in the one with more nodes.
        let (pools, mut trials) = (self.pod.pools(), Trials::new(self));
        let mut tied = self.pod.pools_with_least_gap();
        tied.sort_by_cached_key(|position| Reverse(self.pod.facts.count_members_of(&pools[*position])));
        let mut nearest = None;
        for position in tied {
            let Err(progress) = trials.offer_of(position) else { return Some(position) };
            if nearest.is_none_or(|(most, _)| progress > most) {
                nearest = Some((progress, position));
            }
        }
        nearest.map(|(_, position)| position)
    }
}
