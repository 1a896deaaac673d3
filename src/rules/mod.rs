//! The rules, in families. Each rule is a Rust file with its checks and tests, and a page beside it.
//!
//! What rules of one family share stands in that family's `mod.rs`. No rule imports another.

mod budget;
mod bypass;
mod change;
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

pub use change::CHANGE_RULE;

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
    change::RULES,
];

/// The rules about constraints that are invalid or contradictory. After one of them, no prediction is useful.
const BROKEN_CONSTRAINTS: &[&str] = &["selector-invalid", "selector-conflict", "affinity-unsatisfiable"];
/// Those, and the rule that finds no node at all.
const NO_NODE: &[&str] = &["selector-invalid", "selector-conflict", "affinity-unsatisfiable", "no-matching-node"];
/// Those, and the rule that finds too few nodes for the host ports.
const NO_ROOM: &[&str] =
    &["selector-invalid", "selector-conflict", "affinity-unsatisfiable", "no-matching-node", "host-port-capacity"];
/// Those, and the rules that give a simpler reason for a stuck update.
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

/// Whether another rule lists this one in its `follows`.
pub fn is_followed(rule: &Rule) -> bool {
    all().any(|other| other.follows.contains(&rule.id))
}
