//! What is worked out once for a cluster, however many simulations then start from it.

use std::sync::Arc;

use super::Dormant;
use super::autoscaler::Autoscaler;
use super::budgets::BudgetStates;
use crate::analysis::{PodCounts, PoolUsage};
use crate::engine::RunContext;
use crate::index::Cluster;

/// A cluster before anything has happened to it.
pub struct Outset {
    pub pod_counts: PodCounts,
    pub dormant: Dormant,
    pub pool_usage: Arc<[PoolUsage]>,
    pub(super) autoscaler: Autoscaler<'static>,
    pub(super) budgets: BudgetStates,
}

impl Outset {
    pub fn of(cluster: &Cluster, context: RunContext<'_>) -> Self {
        let pod_counts = PodCounts::of(cluster);
        let facts = context.facts(cluster);
        let autoscaler = Autoscaler::new(facts);
        Self {
            dormant: Dormant::of(cluster, &pod_counts, context),
            pool_usage: autoscaler.pools().iter().flat_map(|pool| PoolUsage::of(pool, facts)).collect(),
            autoscaler,
            budgets: BudgetStates::of(cluster),
            pod_counts,
        }
    }
}
