//! Rules about workloads that are short of pods now.

mod kubelet_rejected;
mod pod_pending;

use crate::check::Rule;

pub(super) const RULES: &[Rule] = &[kubelet_rejected::RULE, pod_pending::RULE];
