//! Rules about claims, and about data that lives on one node.

mod claim_exclusive;
mod claim_unbindable;
mod eviction_local_storage;
mod eviction_pinned_volume;
mod local_volume_unpinned;
mod volume_node_conflict;

use crate::check::Rule;

pub(super) const RULES: &[Rule] = &[
    claim_exclusive::RULE,
    claim_unbindable::RULE,
    volume_node_conflict::RULE,
    local_volume_unpinned::RULE,
    eviction_local_storage::RULE,
    eviction_pinned_volume::RULE,
];
