//! Keeps a new pod off the control plane by node affinity, which also holds where the control plane has no taint.

use super::{Change, Mutation};
use crate::admission::context::Context;
use crate::admission::merge::merged;
use crate::model::{Expression, NodeSelector, NodeTerm, PodSource, PodSpec};
use crate::policy::{Action, EffectivePolicy};
use crate::scheduler::{AdmittedPod, Marker, fits_only};

pub(super) const MUTATION: Mutation = Mutation {
    id: "avoid-control-plane",
    summary: "adds \"not a control-plane node\" to every required term of a new Pod that is not allowed there",
    change: Change::Pod(change),
};

/// Any layer of the policy that lifts this rule allows the control plane.
const PERMISSION: &str = "control-plane-requested";
/// Lifting these for all only quietens them, so it takes an override to allow the control plane.
const PERMISSIONS_BY_OVERRIDE: [&str; 2] = ["control-plane-tolerated", "control-plane-reachable"];

fn change(cx: &Context<'_>, pod: PodSource<'_>) -> Option<PodSpec> {
    let avoiding: Vec<Expression> = cx.policy().control_plane.labels.iter().map(avoid).collect();
    if avoiding.is_empty() || cx.role.is_daemon || !pod.spec.node_name.is_empty() {
        return None;
    }
    if is_allowed_there(cx.effective) || needs_control_plane(cx, &merged(cx, pod)) {
        return None;
    }
    let mut spec = pod.spec.clone();
    let required = &mut spec.affinity.node_affinity.required;
    let Some(NodeSelector { terms }) = required else {
        *required = Some(NodeSelector { terms: vec![NodeTerm { match_expressions: avoiding, ..NodeTerm::default() }] });
        return Some(spec);
    };
    // An empty term matches no node, and would match most if anything were added to it.
    for term in cx.facts.work.each(terms.iter_mut().filter(|term| !term.is_empty()), 20 * avoiding.len()) {
        let mut missing = avoiding.clone();
        missing.retain(|wanted| !term.match_expressions.contains(wanted));
        term.match_expressions.extend(missing);
    }
    (spec != *pod.spec).then_some(spec)
}

fn avoid(label: &Marker) -> Expression {
    match &label.value {
        Some(value) => Expression::new(&label.key, "NotIn", vec![value.clone()]),
        None => Expression::new(&label.key, "DoesNotExist", Vec::new()),
    }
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
