//! Rules about placement fields that are written so that Kubernetes refuses them, or drops them.

mod chart_value_unused;
mod duplicate_key;
mod misplaced_field;
mod selector_invalid;

use crate::check::Rule;

pub(super) const RULES: &[Rule] =
    &[selector_invalid::RULE, misplaced_field::RULE, duplicate_key::RULE, chart_value_unused::RULE];
