//! What is worked out once for a cluster, however many simulations then start from it.

use super::Dormant;
use super::autoscaler::Autoscaler;
use super::budgets::BudgetStates;
use crate::analysis::PodCounts;
use crate::engine::RunContext;
use crate::index::Cluster;

/// A cluster before anything has happened to it.
pub struct Outset {
    pub pod_counts: PodCounts,
    pub dormant: Dormant,
    pub(super) autoscaler: Autoscaler<'static>,
    pub(super) budgets: BudgetStates,
}

impl Outset {
    pub fn of(cluster: &Cluster, context: RunContext<'_>) -> Self {
        let pod_counts = PodCounts::of(cluster);
        Self {
            dormant: Dormant::of(cluster, &pod_counts, context),
            autoscaler: Autoscaler::new(context.facts(cluster)),
            budgets: BudgetStates::of(cluster),
            pod_counts,
        }
    }
}
