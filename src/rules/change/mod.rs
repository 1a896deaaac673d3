//! The rule about changes to what running workloads depend on.

mod change_strands_workloads;

pub use change_strands_workloads::RULE as CHANGE_RULE;

use crate::check::Rule;

pub(super) const RULES: &[Rule] = &[CHANGE_RULE];
