//! What the pools would do for a pod.

use std::sync::Arc;

use crate::analysis::PoolUsage;
use crate::index::Answer;
use crate::scheduler::PoolObstacle;
use crate::scheduler::filters::Filters;
use crate::text::Str;

/// The pools' answers to one pod.
#[derive(Clone, Default)]
pub struct PoolSummary {
    /// Those that may add a node for it.
    pub offering: Vec<Str>,
    /// Those that cannot be read, and are not ruled out by the pod itself.
    pub unknown: Vec<Str>,
    /// If none offers, why not.
    pub obstacle: Option<String>,
    /// The nearest pool does not even have the pod's labels, so it says little.
    pub is_far: bool,
    /// The limits of those that offer, or of the one whose limit is in the way.
    pub usage: Vec<PoolUsage>,
}

impl Answer for PoolSummary {
    fn rough_bytes(&self) -> usize {
        size_of_val(self.offering.as_slice()) + size_of_val(self.usage.as_slice())
    }
}

impl PoolSummary {
    pub(super) fn of(filters: &Filters<'_, '_>) -> Self {
        let (pod, pools) = (filters.pod, filters.pools_now());
        let list_offers = || {
            let mut summary = Self::default();
            for offer in pools.growing() {
                let names = if offer.pool.is_unknown() { &mut summary.unknown } else { &mut summary.offering };
                names.push(offer.pool.name.clone());
                summary.usage.extend(PoolUsage::of(offer.pool, pod.facts));
            }
            summary
        };
        let offers = pools.recall_by_usage(list_offers).map_or_else(list_offers, Arc::unwrap_or_clone);
        let mut summary = Self { obstacle: pod.facts.describe_unseen_pools(), ..offers };
        if !pod.is_daemon_set()
            && summary.obstacle.is_none()
            && let Some(miss) = pools.nearest()
        {
            summary.obstacle = miss.describe(pod.facts).map(|obstacle| format!("No pool can add a node: {obstacle}"));
            summary.is_far = !miss.has_the_labels();
            if let PoolObstacle::Limit(_) = miss.obstacle {
                summary.usage.extend(PoolUsage::of(miss.pool, pod.facts));
            }
        }
        summary
    }
}
