//! The rules, in families. Each rule is a Rust file with its checks and tests, and a page beside it.
//!
//! What rules of one family share stands in that family's `mod.rs`. No rule imports another.

mod budget;
mod bypass;
mod control_plane;
mod fields;
mod fit;
mod groups;
mod namespace;
mod pending;
mod ports;
mod refusal;
mod rollout;
mod selector;
mod separation;
mod shared;
mod storage;
#[cfg(test)]
mod tests;

use crate::check::Rule;

static FAMILIES: &[&[Rule]] = &[
    namespace::RULES,
    fields::RULES,
    selector::RULES,
    refusal::RULES,
    fit::RULES,
    control_plane::RULES,
    groups::RULES,
    bypass::RULES,
    ports::RULES,
    rollout::RULES,
    separation::RULES,
    storage::RULES,
    budget::RULES,
    pending::RULES,
];

/// Constraints that are broken in themselves, after which nothing is worth predicting.
const BROKEN_CONSTRAINTS: &[&str] = &["selector-invalid", "selector-conflict", "affinity-unsatisfiable"];
/// The same, or no node to predict anything about.
const NO_NODE: &[&str] = &["selector-invalid", "selector-conflict", "affinity-unsatisfiable", "no-matching-node"];
/// The same, or no room for its replicas whatever else holds.
const NO_ROOM: &[&str] =
    &["selector-invalid", "selector-conflict", "affinity-unsatisfiable", "no-matching-node", "host-port-capacity"];
/// The same, or an update that is stuck for a plainer reason.
const NO_ROOM_TO_UPDATE: &[&str] = &[
    "selector-invalid",
    "selector-conflict",
    "affinity-unsatisfiable",
    "no-matching-node",
    "host-port-capacity",
    "host-port-rollout",
    "anti-affinity-rollout",
    "pod-refused",
];

/// Every rule, in the order of the documentation and of an object's findings.
pub fn all() -> impl Iterator<Item = &'static Rule> {
    FAMILIES.iter().copied().flatten()
}

/// The rule with this id.
pub fn find(id: &str) -> Option<&'static Rule> {
    all().find(|rule| rule.id == id)
}

/// Whether the findings of any rule are follow-ons of this one's.
pub fn is_followed(rule: &Rule) -> bool {
    all().any(|other| other.follows.contains(&rule.id))
}
