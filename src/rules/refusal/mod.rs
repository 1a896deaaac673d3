//! Rules about workloads that the API server accepts, and whose pods it then refuses or leaves waiting.

mod pod_refused;
mod reference_missing;

use crate::check::Rule;

pub(super) const RULES: &[Rule] = &[reference_missing::RULE, pod_refused::RULE];
