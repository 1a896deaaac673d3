//! What bounds the pods of a namespace: LimitRanges and ResourceQuotas.

use super::{Expression, Resources};
use crate::text::Str;

records! {
    /// The `spec` of a LimitRange.
    pub struct LimitRange {
        pub limits: Vec<Limit>,
    }

    /// One of a LimitRange's `limits`.
    pub struct Limit {
        /// `Container`, `Pod` or `PersistentVolumeClaim`.
        #[serde(rename = "type")]
        pub subject: Str,
        pub min: Resources,
        pub max: Resources,
        #[serde(rename = "default")]
        pub default_limit: Resources,
        pub default_request: Resources,
        pub max_limit_request_ratio: Resources,
    }

    /// What a ResourceQuota holds beside its metadata.
    pub struct Quota {
        pub spec: QuotaSpec,
        pub status: QuotaStatus,
    }

    pub struct QuotaSpec {
        pub hard: Resources,
        pub scopes: Vec<Str>,
        pub scope_selector: ScopeSelector,
    }

    pub struct ScopeSelector {
        pub match_expressions: Vec<ScopeExpression>,
    }

    pub struct ScopeExpression {
        pub scope_name: Str,
        pub operator: Str,
        pub values: Vec<Str>,
    }

    pub struct QuotaStatus {
        pub used: Resources,
    }
}

impl Limit {
    /// How many amounts it has.
    pub fn size(&self) -> usize {
        let lists = [&self.min, &self.max, &self.default_limit, &self.default_request, &self.max_limit_request_ratio];
        1 + lists.iter().map(|list| list.iter().len()).sum::<usize>()
    }
}

impl QuotaSpec {
    /// The entries of `scopes` and `scopeSelector`, keyed by scope name. The quota counts a pod that matches all.
    pub fn all_scopes(&self) -> impl Iterator<Item = Expression> {
        let named = self.scopes.iter().map(|scope| Expression::new(scope, "Exists", Vec::new()));
        let selected = self.scope_selector.match_expressions.iter();
        named.chain(selected.map(|scope| Expression::new(&scope.scope_name, &scope.operator, scope.values.clone())))
    }

    /// How many amounts, scopes and values it has.
    pub fn size(&self) -> usize {
        let selected = self.scope_selector.match_expressions.iter().map(|scope| 1 + scope.values.len());
        1 + self.hard.iter().len() + self.scopes.len() + selected.sum::<usize>()
    }
}
