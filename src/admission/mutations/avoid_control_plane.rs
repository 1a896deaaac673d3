//! Keeps a new pod off the control plane by node affinity, which also holds where the control plane has no taint.

use super::steering::Steering;
use super::{Change, Mutation};
use crate::admission::context::Context;
use crate::admission::merge::merged;
use crate::model::{PodSource, PodSpec};
use crate::policy::{Action, EffectivePolicy};
use crate::scheduler::{AdmittedPod, fits_only};

pub(super) const MUTATION: Mutation = Mutation {
    id: "avoid-control-plane",
    summary: "adds \"not a control-plane node\" to every required term of a new Pod that is not allowed there",
    change: Change::Pod(change),
};

/// Any layer of the policy that lifts this rule allows the control plane.
const PERMISSION: &str = "control-plane-requested";
/// Lifting these for all only quietens them, so it takes an override to allow the control plane.
const PERMISSIONS_BY_OVERRIDE: [&str; 2] = ["control-plane-tolerated", "control-plane-reachable"];

fn change(cx: &Context<'_>, source: PodSource<'_>) -> Option<PodSpec> {
    if cx.role.is_daemon || !source.spec.node_name.is_empty() || is_allowed_there(cx.effective) {
        return None;
    }
    let pod = merged(cx, source);
    if needs_control_plane(cx, &pod) {
        return None;
    }
    let mut steering = Steering::of(&pod);
    for selector in &cx.policy().control_plane.selectors {
        steering.keep_off(selector);
    }
    (steering.spec != *source.spec).then_some(steering.spec)
}

fn is_allowed_there(effective: &EffectivePolicy<'_>) -> bool {
    effective.action(PERMISSION).is_some_and(Action::permits)
        || PERMISSIONS_BY_OVERRIDE.iter().any(|rule| effective.is_lifted_by_override(rule))
}

/// The patch would strand such a pod. `control-plane-requested` says why it may not go there, if it may not.
fn needs_control_plane(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> bool {
    let members = cx.control_plane_nodes();
    cx.facts.known_nodes().is_some_and(|nodes| nodes.all().is_within(members))
        || !cx.policy().control_plane.requests(pod, members).is_empty()
        || fits_only(members, pod)
}
