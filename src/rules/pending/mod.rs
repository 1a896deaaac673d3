//! The rule that speaks when no other has explained a Pending pod.

mod pod_pending;

use crate::check::Rule;

pub(super) const RULES: &[Rule] = &[pod_pending::RULE];
