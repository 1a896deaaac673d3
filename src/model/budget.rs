//! PodDisruptionBudgets.

use super::int_or_percent::IntOrPercent;
use super::{LabelSelector, Labels};
use crate::text::Str;

records! {
    pub struct BudgetSpec {
        pub selector: Option<LabelSelector>,
        pub min_available: Option<IntOrPercent>,
        pub max_unavailable: Option<IntOrPercent>,
        pub unhealthy_pod_eviction_policy: Str,
    }

    pub struct BudgetStatus {
        pub expected_pods: i64,
    }

    pub struct Budget {
        pub spec: BudgetSpec,
        pub status: BudgetStatus,
    }
}

/// The field of a budget that sets its limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
pub enum BudgetField {
    MinAvailable,
    MaxUnavailable,
}

impl BudgetField {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl BudgetSpec {
    /// An empty selector covers every pod of the namespace, and an absent one none.
    pub fn covers(&self, labels: &Labels) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }

    /// How many of `expected` pods must stay healthy. Percentages round up on both sides.
    pub fn desired_healthy(&self, expected: i64) -> Option<i64> {
        match (self.max_unavailable, self.min_available) {
            (Some(unavailable), _) => Some(expected.saturating_sub(unavailable.rounded_up(expected)?).max(0)),
            (None, available) => available?.rounded_up(expected),
        }
    }

    /// Whether the disruption controller must ask the pods' controllers how many replicas they want.
    pub fn needs_scale(&self) -> bool {
        self.max_unavailable.is_some() || matches!(self.min_available, Some(IntOrPercent::Percent(_)))
    }

    /// The field that sets the limit, and its value.
    pub fn limit(&self) -> Option<(BudgetField, IntOrPercent)> {
        match self.max_unavailable {
            Some(limit) => Some((BudgetField::MaxUnavailable, limit)),
            None => Some((BudgetField::MinAvailable, self.min_available?)),
        }
    }

    /// Whether a pod that is not ready may be evicted whatever the budget's state.
    pub fn always_allows_unready(&self) -> bool {
        self.unhealthy_pod_eviction_policy == "AlwaysAllow"
    }
}
