//! Rules about how a pod's constraints and tolerations fit the nodes that there are.

mod daemonset_namespace_selector;
mod no_matching_node;
mod toleration_near_miss;

use crate::check::Rule;

pub(super) const RULES: &[Rule] =
    &[no_matching_node::RULE, daemonset_namespace_selector::RULE, toleration_near_miss::RULE];
