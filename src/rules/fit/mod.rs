//! Rules about how a pod's constraints and tolerations fit the nodes that there are.

mod daemonset_namespace_selector;
mod daemonset_unfit_node;
mod no_matching_node;
mod os_unpinned;
mod toleration_near_miss;

use crate::check::Rule;

pub(super) const RULES: &[Rule] = &[
    no_matching_node::RULE,
    daemonset_namespace_selector::RULE,
    daemonset_unfit_node::RULE,
    os_unpinned::RULE,
    toleration_near_miss::RULE,
];
