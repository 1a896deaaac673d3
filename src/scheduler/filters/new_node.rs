//! Whether the pods that run already would let a pod onto a node that a pool has yet to add.

use super::Filters;
use super::census::Tally;
use crate::facts::Pool;
use crate::model::LabelTest;

impl Filters<'_, '_> {
    /// Where a pool does not say which values of a label its nodes have, they may have any.
    pub fn other_pods_allow(&self, pool: &Pool) -> bool {
        let has_a_domain = |pods: &Tally<'_>, will_do: &dyn Fn(i64) -> bool| match pool.label(pods.key) {
            LabelTest::In(domains) => domains.iter().any(|domain| will_do(pods.in_domain(domain))),
            _ => will_do(0) || will_do(pods.total),
        };
        let census = self.census(&|_| false);
        let is_first = census.wants_its_own_kind && census.wanted.iter().all(|pods| pods.total == 0);
        self.claim_holders().is_empty()
            && (is_first || census.wanted.iter().all(|pods| has_a_domain(pods, &|count| count > 0)))
            && census.avoided.iter().all(|pods| has_a_domain(pods, &|count| count == 0))
            && census.spreads.iter().all(|skew| has_a_domain(&skew.pods, &|count| count <= skew.most))
    }
}
