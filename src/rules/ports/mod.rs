//! Rules about host ports.

mod host_network_used;
mod host_port_capacity;
mod host_port_conflict;
mod host_port_duplicate;
mod host_port_forbidden;

use crate::check::Rule;

pub(super) const RULES: &[Rule] = &[
    host_network_used::RULE,
    host_port_forbidden::RULE,
    host_port_duplicate::RULE,
    host_port_conflict::RULE,
    host_port_capacity::RULE,
];
