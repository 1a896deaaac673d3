//! How much of its limits a pool has used.

use crate::facts::Facts;
use crate::model::{Pool, Quantity};
use crate::text::Str;

/// One limit of a pool.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PoolUsage {
    pub pool: Str,
    pub resource: Str,
    pub used: Quantity,
    pub limit: Quantity,
}

impl PoolUsage {
    pub(super) fn of(pool: &Pool, facts: Facts<'_>) -> Vec<Self> {
        let room = facts.room_in(pool);
        let usage = |(resource, limit): (&str, Quantity)| {
            let used = Quantity(limit.0.saturating_sub(room.amount(resource).0));
            Self { pool: pool.name.clone(), resource: resource.into(), used, limit }
        };
        pool.limits.amounts().map(usage).collect()
    }
}
