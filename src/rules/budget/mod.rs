//! Rules about PodDisruptionBudgets.

mod budget_blocks_drain;
mod budget_no_effect;

use crate::check::Rule;

pub(super) const RULES: &[Rule] = &[budget_blocks_drain::RULE, budget_no_effect::RULE];
