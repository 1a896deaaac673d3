//! Keeps a new pod off the control plane by node affinity, which also holds where the control plane has no taint.

mod rivals;
mod room;
#[cfg(test)]
mod tests;

use self::room::Room;
use super::steering::Steering;
use super::{Change, Mutation};
use crate::admission::context::{Context, View};
use crate::admission::merge::merged;
use crate::admission::{Author, Role};
use crate::constraints::requirements_of;
use crate::index::NodeSet;
use crate::model::{Expression, Kind, LabelSelector, NodeTerm, PodSource, PodSpec, PreferredNodeTerm};
use crate::policy::{Action, EffectivePolicy};
use crate::scheduler::{AdmittedPod, fits_only};
use crate::work::Cost;

pub(super) const MUTATION: Mutation = Mutation {
    id: "avoid-control-plane",
    summary: "keeps a new Pod off the control plane, if it could land there and the other nodes have room for it",
    change: Change::Steer { change, prevents: &GUARDS },
};

/// Setting this rule to `audit` or `ignore`, anywhere in the policy, allows pods on the control plane.
const PERMISSION: &str = "control-plane-requested";
/// These allow the control plane only if an override relaxes them. Relaxing them for everyone only silences them.
const GUARDS: [&str; 2] = ["control-plane-tolerated", "control-plane-reachable"];
const HEAVIEST_WEIGHT: i64 = 100;

fn change(cx: &Context<'_>, source: PodSource<'_>) -> Option<PodSpec> {
    let has_no_control_plane = cx.facts.known_nodes().is_some() && cx.control_plane_nodes().is_empty();
    if has_no_control_plane
        || cx.role == Role::Daemon
        || !source.spec.node_name.is_empty()
        || is_allowed_there(cx.effective)
    {
        return None;
    }
    let pod = merged(cx, source);
    let selectors = selectors_to_avoid(cx, &pod);
    if selectors.is_empty() || needs_control_plane(cx, &pod) || is_left_to_be_denied(cx, &pod) {
        return None;
    }
    let mut steering = Steering::of(&pod);
    for selector in &selectors {
        steering.keep_off(selector);
    }
    // Ignore free capacity for a template, whose verdict must not vary with load, and if the alternative is a denial.
    let heeds_room = cx.object.kind() == Kind::Pod && cx.view != View::Inherited && !MUTATION.is_forced(cx);
    let room = if heeds_room {
        Room::for_pod(&merged(cx, PodSource { spec: &steering.spec, ..source }))
    } else {
        Room::Enough
    };
    let changed = match room {
        Room::Enough => steering.spec,
        // With only a preferred affinity, the pod would be denied.
        Room::Contested if cx.guards_control_plane() => steering.spec,
        Room::Contested | Room::TooLittle => preferring_other_nodes(source.spec, &selectors),
        Room::Nothing => return None,
    };
    (changed != *source.spec).then_some(changed)
}

fn is_allowed_there(effective: &EffectivePolicy<'_>) -> bool {
    effective.action(PERMISSION).is_some_and(Action::permits)
        || GUARDS.iter().any(|rule| effective.is_lifted_by_override(rule))
}

fn reachable_members(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> NodeSet {
    pod.node_sets().after_taints.clone().and(cx.control_plane_nodes())
}

/// The control-plane labels to exclude: as few as possible, since the API server warns about deprecated ones. Empty if
/// the pod cannot reach the control plane.
fn selectors_to_avoid<'a>(cx: &Context<'a>, pod: &AdmittedPod<'_>) -> Vec<&'a LabelSelector> {
    let control_plane = &cx.policy().control_plane;
    let Some(nodes) = cx.facts.known_nodes() else {
        let opens_it = |(toleration, _)| control_plane.taint_opened_by(toleration).is_some();
        let is_open = cx.policy().assumes_schedulable_control_plane()
            || cx.facts.work.each(pod.tolerations(), Cost::LOOKUP).any(opens_it);
        return if is_open { control_plane.selectors.iter().collect() } else { Vec::new() };
    };
    let mut open = reachable_members(cx, pod);
    let mut needed = Vec::new();
    for (index, selector) in control_plane.selectors.iter().enumerate() {
        if open.is_empty() {
            break;
        }
        let labelled = nodes.matching(&requirements_of(selector).collect::<Vec<_>>(), cx.facts.work);
        // Always exclude the first label, which control-plane nodes that join later will have.
        if index == 0 || open.overlaps(&labelled) {
            needed.push(selector);
            open = open.without(&labelled);
        }
    }
    needed
}

/// Whether steering would leave the pod without a node. If it may not go there, `control-plane-requested` reports it.
fn needs_control_plane(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> bool {
    let members = cx.control_plane_nodes();
    cx.facts.known_nodes().is_some_and(|nodes| nodes.all().is_within(members))
        || !cx.policy().control_plane.requests(pod, members).is_empty()
        || fits_only(members, pod)
}

/// Whether to leave a user's pod unchanged, so that it is denied. A mutation that is on by default must not rescue it.
fn is_left_to_be_denied(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> bool {
    cx.author == Author::Requester
        && !MUTATION.is_counted_on(cx)
        && !MUTATION.is_forced(cx)
        && reachable_members(cx, pod).overlaps(&cx.guarded_control_plane_nodes())
}

/// Adds a preferred affinity for the other nodes. They fill up first, and replicas that do not fit there still run.
fn preferring_other_nodes(spec: &PodSpec, selectors: &[&LabelSelector]) -> PodSpec {
    let marks = selectors.iter().filter_map(|selector| requirements_of(selector).next());
    let opposites = marks.filter_map(|mark| mark.opposites().next());
    let match_expressions = opposites.map(|opposite| Expression::of(opposite.key, opposite.test)).collect();
    let preference = NodeTerm { match_expressions, ..NodeTerm::default() };
    let term = PreferredNodeTerm { weight: HEAVIEST_WEIGHT, preference };
    let mut spec = spec.clone();
    let preferred = &mut spec.affinity.node_affinity.preferred;
    if !preferred.contains(&term) {
        preferred.push(term);
    }
    spec
}
