//! Plays the autoscalers: which nodes the pools add, and what that leaves of their limits.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::Doubt;
use super::new_node::NewNode;
use crate::facts::{Facts, PoolSerials, PoolSource};
use crate::model::{Growth, NODES, Pool, Quantity, Resources};
use crate::text::Str;

/// The pools of one simulation.
pub struct Autoscaler<'a> {
    /// A change to some of a pool's nodes splits it into several of these.
    pools: Vec<Cow<'a, Pool>>,
    /// The first node of a pool of machines may change its labels too.
    serials: PoolSerials,
    /// For each of `pools`, the one that it began as. Those of one origin share their limits.
    origins: Vec<usize>,
    added: HashMap<Str, Added>,
    is_split: bool,
}

/// A node that a pool has added.
pub(super) struct Added {
    pub pool: Str,
    pub doubt: Option<Doubt>,
    position: usize,
    /// What the pool's limits have been charged for it, and no pod on it uses yet.
    spare: Resources,
}

impl Autoscaler<'_> {
    pub(super) fn new(facts: Facts<'_>) -> Self {
        let mut pools: Vec<Pool> = facts.pools().iter().map(|pool| Pool::clone(pool)).collect();
        // Counted once, since the labels that tell a pool's nodes may be about to change.
        for pool in pools.iter_mut().filter(|pool| !pool.used.contains(NODES)) {
            pool.used.insert(NODES, Quantity::whole(facts.members_of(pool).len() as i64));
        }
        let (origins, pools) = ((0..pools.len()).collect(), pools.into_iter().map(Cow::Owned).collect());
        Self { origins, pools, serials: PoolSerials::default(), added: HashMap::default(), is_split: false }
    }

    /// For another simulation from the same start. It copies a pool only to change it.
    pub(super) fn lend(&self) -> Autoscaler<'_> {
        Autoscaler {
            pools: self.pools.iter().map(|pool| Cow::Borrowed(&**pool)).collect(),
            serials: PoolSerials { filling: Arc::default(), ..self.serials.clone() },
            origins: self.origins.clone(),
            added: HashMap::default(),
            is_split: self.is_split,
        }
    }

    pub(super) fn pools(&self) -> &[Cow<'_, Pool>] {
        &self.pools
    }

    pub(super) fn as_source(&self) -> PoolSource<'_> {
        PoolSource::Simulation(&self.pools, Some(&self.serials))
    }

    /// Replaces each pool by the kinds of node that it has from now on, or leaves it if that gives `None`.
    pub fn split(&mut self, variants_of: impl Fn(&Pool) -> Option<Vec<Pool>>) {
        let pools = std::mem::take(&mut self.pools);
        for (pool, origin) in pools.into_iter().zip(std::mem::take(&mut self.origins)) {
            match variants_of(&pool) {
                Some(variants) => {
                    (self.is_split, self.serials.labels) = (true, Arc::default());
                    self.pools.extend(variants.into_iter().map(Cow::Owned));
                }
                None => self.pools.push(pool),
            }
            self.origins.resize(self.pools.len(), origin);
        }
    }

    /// Whether any pool may offer less than it did at the start.
    pub(super) fn may_have_changed(&self) -> bool {
        self.is_split || !self.added.is_empty()
    }

    /// `None` for a node that the cluster really has.
    pub(super) fn added(&self, node: &str) -> Option<&Added> {
        self.added.get(node)
    }

    /// How many nodes each pool has added.
    pub fn added_by_pool(&self) -> BTreeMap<Str, usize> {
        let mut counts: BTreeMap<Str, usize> = BTreeMap::new();
        for added in self.added.values() {
            *counts.entry(added.pool.clone()).or_default() += 1;
        }
        counts
    }

    /// Has a pool of a fixed size add the nodes that it lacks, as pods need them. It has `members` now.
    pub fn let_refill(&mut self, name: &str, members: usize) {
        self.serials.labels = Arc::default();
        for pool in self.pools.iter_mut().filter(|pool| pool.name == name).map(Cow::to_mut) {
            if let Growth::Fixed(size) = pool.growth {
                pool.growth = Growth::OnDemand;
                pool.limits.insert(NODES, Quantity::whole(size));
            }
            pool.used.insert(NODES, Quantity::whole(members as i64));
        }
    }

    /// Takes what nodes that are gone have used off their pool's limits.
    pub fn give_back(&mut self, name: &str, amounts: &Resources) {
        (self.serials.usage, self.serials.filling) = (Arc::default(), Arc::default());
        for pool in self.pools.iter_mut().filter(|pool| pool.name == name).map(Cow::to_mut) {
            pool.used.combine(amounts.amounts(), |used, freed| used.saturating_sub(freed).max(0));
        }
    }

    /// A name that no real node can have.
    pub(super) fn next_name(&self, pool: &Pool) -> Str {
        compact_str::format_compact!("({} {})", pool.name, self.added.len() + 1)
    }

    pub(super) fn add(&mut self, new: &NewNode) {
        let Some(pool) = self.pools.get(new.position) else { return };
        let added = Added {
            pool: pool.name.clone(),
            doubt: new.doubt.clone(),
            position: new.position,
            spare: new.footprint.clone(),
        };
        if pool.used.amount(NODES).0 == 0 {
            self.serials.labels = Arc::default();
        }
        self.added.insert(new.node.meta.name.clone(), added);
        self.use_up(new.position, &new.footprint);
    }

    /// Whether a node could be large enough for these requests too, without its pool going past a limit.
    pub(super) fn can_afford(&self, node: &str, requests: &Resources) -> bool {
        let Some(added) = self.added.get(node) else { return true };
        let Some(pool) = self.pools.get(added.position) else { return true };
        added.beyond_spare(requests).amounts().all(|(resource, more)| {
            let total = pool.used.amount(resource).0.saturating_add(more.0);
            more.0 == 0 || pool.limits.get(resource).is_none_or(|limit| total <= limit.0)
        })
    }

    /// Counts a pod on a node, if a pool has added that.
    pub(super) fn charge(&mut self, node: &str, requests: &Resources) {
        let Some(added) = self.added.get_mut(node) else { return };
        let more = added.beyond_spare(requests);
        added.spare.combine(requests.amounts(), |spare, wanted| spare.saturating_sub(wanted).max(0));
        let position = added.position;
        self.use_up(position, &more);
    }

    fn use_up(&mut self, position: usize, amounts: &Resources) {
        self.serials.usage = Arc::default();
        let origin = self.origins.get(position);
        for (pool, _) in self.pools.iter_mut().zip(&self.origins).filter(|(_, other)| Some(*other) == origin) {
            pool.to_mut().used.combine(amounts.amounts(), i64::saturating_add);
        }
    }
}

impl Added {
    fn beyond_spare(&self, requests: &Resources) -> Resources {
        let beyond = |(resource, wanted): (&str, Quantity)| {
            (resource.into(), Quantity(wanted.0.saturating_sub(self.spare.amount(resource).0).max(0)))
        };
        requests.amounts().map(beyond).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Autoscaler;
    use crate::admission::Provenance;
    use crate::engine::with_admitted_pods;
    use crate::facts::Facts;
    use crate::model::{Quantity, Resources};
    use crate::scheduler::filters::Filters;
    use crate::testing::{leaves_as_it_was, node_pool, workload};

    #[test]
    fn a_pool_that_was_full_is_asked_again_once_it_has_room_back_and_in_the_next_simulation() {
        let pools = ["a", "b", "c"].map(|name| node_pool(name, "", "limits: {cpu: 8}")).concat();
        let job = workload("Job", "", "containers: [{name: app, resources: {requests: {cpu: 1}}}]");
        let all_cpus = Resources::from_iter([("cpu".into(), Quantity::whole(8))]);
        leaves_as_it_was(&(pools + &job), "", |cluster, context| {
            let request = context.request(cluster.get("Job", "shop", "app").unwrap(), Provenance::STORED);
            let growing = |autoscaler: &Autoscaler<'_>| {
                let facts = Facts { pool_source: autoscaler.as_source(), ..context.facts(cluster) };
                let names = with_admitted_pods(&request, facts, |pod| {
                    String::from_iter(Filters::new(pod, &[]).pools_now().growing().map(|it| it.pool.name.as_str()))
                });
                names.concat()
            };
            let outset = Autoscaler::new(context.facts(cluster));
            let filled = || {
                let mut autoscaler = outset.lend();
                autoscaler.use_up(0, &all_cpus);
                autoscaler.use_up(1, &all_cpus);
                assert_eq!(growing(&autoscaler), "c");
                autoscaler
            };
            let mut autoscaler = filled();
            autoscaler.give_back("b", &all_cpus);
            assert_eq!(growing(&autoscaler), "bc");
            filled();
            let mut next = outset.lend();
            next.use_up(0, &all_cpus);
            assert_eq!(growing(&next), "bc");
        });
    }
}
