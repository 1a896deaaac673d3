//! What the pools would do for a pod.

use std::sync::Arc;

use foldhash::HashSet;

use crate::analysis::PoolUsage;
use crate::index::Answer;
use crate::scheduler::PoolObstacle;
use crate::scheduler::filters::Filters;
use crate::text::Str;

/// The pools' answers to one pod.
#[derive(Default)]
pub struct PoolSummary {
    /// Shared between pods with the same demands, since it may name hundreds of pools.
    pub offers: Arc<PoolOffers>,
    /// If none offers, why not.
    pub obstacle: Option<String>,
    /// The nearest pool does not even have the pod's labels, so it says little.
    pub is_far: bool,
    /// The limits of the nearest pool, if one of them is the obstacle.
    limits_in_the_way: Vec<PoolUsage>,
}

/// The pools that may add a node for a pod.
#[derive(Default)]
pub struct PoolOffers {
    pub known: Vec<Str>,
    /// Those that cannot be read, and are not ruled out by the pod itself.
    pub unknown: Vec<Str>,
    usage: Vec<PoolUsage>,
}

impl Answer for PoolOffers {
    fn rough_bytes(&self) -> usize {
        size_of_val(self.known.as_slice()) + size_of_val(self.usage.as_slice())
    }
}

impl PoolSummary {
    pub(super) fn of(filters: &Filters<'_, '_>) -> Self {
        let (pod, pools) = (filters.pod, filters.pools_now());
        let list_offers = || {
            let mut offers = PoolOffers::default();
            for offer in pools.growing() {
                let names = if offer.pool.is_unknown() { &mut offers.unknown } else { &mut offers.known };
                names.push(offer.pool.name.clone());
                offers.usage.extend(PoolUsage::of(offer.pool, pod.facts));
            }
            offers
        };
        let offers = pools.recall_by_usage(list_offers).unwrap_or_else(|| Arc::new(list_offers()));
        let mut summary = Self { offers, obstacle: pod.facts.describe_unseen_pools(), ..Self::default() };
        if !pod.is_daemon_set()
            && summary.obstacle.is_none()
            && let Some(miss) = pools.nearest()
        {
            summary.obstacle = miss.describe(pod.facts).map(|obstacle| format!("No pool can add a node: {obstacle}"));
            summary.is_far = !miss.has_the_labels();
            if let PoolObstacle::Limit(_) = miss.obstacle {
                summary.limits_in_the_way = PoolUsage::of(miss.pool, pod.facts);
            }
        }
        summary
    }

    /// The limits of the pools that offer any of these pods a node, or whose limit is in the way. Some may come twice.
    pub fn usage_of<'s>(summaries: impl IntoIterator<Item = &'s Self>) -> impl Iterator<Item = &'s PoolUsage> {
        let mut seen: HashSet<*const PoolOffers> = HashSet::default();
        summaries.into_iter().flat_map(move |summary| {
            let is_new = seen.insert(Arc::as_ptr(&summary.offers));
            let offering = if is_new { summary.offers.usage.as_slice() } else { &[] };
            offering.iter().chain(&summary.limits_in_the_way)
        })
    }
}
