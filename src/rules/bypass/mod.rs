//! Rules about ways past the scheduler, and past a cordon.

mod cordon_tolerated;
mod node_name_bypass;
mod node_name_set;

use crate::check::Rule;

pub(super) const RULES: &[Rule] = &[cordon_tolerated::RULE, node_name_set::RULE, node_name_bypass::RULE];
