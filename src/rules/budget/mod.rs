//! Rules about PodDisruptionBudgets.

mod budget_blocks_drain;

use crate::check::Rule;

pub(super) const RULES: &[Rule] = &[budget_blocks_drain::RULE];
