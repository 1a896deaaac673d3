//! Rules that keep pods off the control plane.

mod control_plane_reachable;
mod control_plane_requested;
mod control_plane_tolerated;

use crate::admission::Context;
use crate::check::Rule;
use crate::constraints::Requirement;
use crate::model::label;
use crate::rules::shared::describe_residents;
use crate::scheduler::AdmittedPod;

pub(super) const RULES: &[Rule] =
    &[control_plane_requested::RULE, control_plane_tolerated::RULE, control_plane_reachable::RULE];

/// What an audit adds to a finding.
fn running_there(cx: &Context<'_>) -> String {
    describe_residents(cx, cx.control_plane_nodes()).map(|pods| format!("; {pods}")).unwrap_or_default()
}

/// With no nodes known, any selector beyond OS and architecture is taken to keep the pod off the control plane.
fn is_steered(pod: &AdmittedPod<'_>) -> bool {
    let steers = |requirement: &Requirement<'_>| !matches!(label::current(requirement.key), label::OS | label::ARCH);
    pod.node_name.is_some() || pod.constraints.always(steers)
}
