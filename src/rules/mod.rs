//! The rules, in families. Each rule is a Rust file with its checks and tests, and a page beside it.
//!
//! What rules of one family share stands in that family's `mod.rs`. No rule imports another.

mod budget;
mod bypass;
mod change;
mod control_plane;
pub mod custom;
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

use std::sync::LazyLock;

pub use change::CHANGE_RULE;
pub use groups::add_group_message;

use crate::check::{Check, Rule};
use crate::policy::{Definition, Registry, RuleEntry};
use crate::text::Str;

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

/// In the order of the documentation and of an object's findings.
static BUILT_IN: LazyLock<Vec<&Rule>> = LazyLock::new(|| FAMILIES.iter().copied().flatten().collect());

/// The registry that every policy starts from.
pub fn built_in() -> Registry {
    let mut registry = Registry::default();
    registry.extend(BUILT_IN.iter().enumerate().map(|(position, rule)| RuleEntry {
        id: Str::const_new(rule.id),
        position,
        summary: rule.summary.into(),
        topic: rule.topic,
        default: rule.default,
        for_daemonsets: rule.for_daemonsets,
        follows: rule.follows,
        is_followed: BUILT_IN.iter().any(|other| other.follows.contains(&rule.id)),
        definition: Definition::BuiltIn { page: rule.page },
    }));
    registry
}

/// The checks of a built-in rule. A custom one has none, and goes to [`custom`].
pub fn checks_of(rule: &RuleEntry) -> &'static [Check] {
    BUILT_IN.get(rule.position).map_or(&[], |rule| rule.checks)
}

/// The built-in rules as they are declared.
#[cfg(any(test, feature = "internals"))]
pub fn all() -> impl Iterator<Item = &'static Rule> {
    BUILT_IN.iter().copied()
}
