//! Steers a new pod onto the node groups that require it, and off those that it may not use.

use super::steering::Steering;
use super::{Change, Mutation};
use crate::admission::context::Context;
use crate::admission::merge::merged;
use crate::model::{Kind, PodSource, PodSpec, User};
use crate::policy::{Applicant, GroupPolicy, Subject};
use crate::scheduler::{AdmittedPod, Landing, NodeGroup};
use crate::text::Str;

pub const MUTATION: Mutation = Mutation {
    id: "node-groups",
    summary: "gives a new Pod the selector and tolerations of a group that requires it, and keeps it off groups that \
        it may not use and did not ask for",
    change: Change::Pod(change),
};

/// A template's pods are sent by a controller, so the requester's name will not steer them.
static NOBODY: User = User { username: Str::const_new(""), groups: Vec::new() };

fn change(cx: &Context<'_>, source: PodSource<'_>) -> Option<PodSpec> {
    // A DaemonSet's pod is made for its node, and would only stay Pending.
    if cx.policy().groups.is_empty() || cx.role.is_daemon || !source.spec.node_name.is_empty() {
        return None;
    }
    let user = if cx.object.kind() == Kind::Pod { cx.user } else { &NOBODY };
    let applicant = Applicant::Pod(Subject { user, ..cx.subject() }, Some(source.spec));
    let requiring = groups_where(cx, "node-group-required", |group| group.requires(&applicant) == Some(true));
    let barring = groups_where(cx, "node-group-forbidden", |group| group.allows(&applicant) == Some(false));
    if requiring.is_empty() && barring.is_empty() {
        return None;
    }
    let as_written = merged(cx, source);
    let inside = steered_onto(&requiring, &as_written);
    // The tolerations that it has gained may open other groups.
    let spec = steered_off(&barring, &merged(cx, PodSource { spec: &inside, ..source }), &as_written);
    (spec != *source.spec).then_some(spec)
}

/// The groups that pass a test, but for those from which an override frees the object.
fn groups_where<'a>(cx: &Context<'a>, rule: &str, test: impl Fn(&GroupPolicy) -> bool) -> Vec<&'a NodeGroup> {
    if cx.effective.is_lifted_by_override(rule) {
        return Vec::new();
    }
    let passing = cx.policy().groups.iter().filter(|group| test(group)).map(|group| &group.nodes);
    passing.filter(|group| !cx.effective.accepted(rule).any(|accepted| accepted == group.name)).collect()
}

fn steered_onto(groups: &[&NodeGroup], pod: &AdmittedPod<'_>) -> PodSpec {
    let mut steering = Steering::of(pod);
    for group in groups {
        if group.selectors.iter().all(|selector| steering.keep_on(selector)) {
            let lacking = group.taints.iter().filter(|marker| marker.is_lasting(pod.facts));
            for toleration in lacking.map(|marker| marker.to_toleration()) {
                if !pod.facts.work.each(&steering.spec.tolerations, 2).any(|own| own.covers(&toleration)) {
                    steering.spec.tolerations.push(toleration);
                }
            }
        }
    }
    steering.spec
}

fn steered_off(groups: &[&NodeGroup], pod: &AdmittedPod<'_>, as_written: &AdmittedPod<'_>) -> PodSpec {
    let landing = Landing::of(pod);
    let mut steering = Steering::of(pod);
    for group in groups {
        let members = group.nodes(pod.nodes(), pod.facts.work);
        // Today's members may be out of its reach by chance, and the next one not.
        let is_open =
            landing.on_known(group, &members).is_some() || (group.lets_in(pod).is_some() && landing.may_select(group));
        // The patch would strand a pod that wants the group. `node-group-forbidden` says why it may not go there.
        if is_open && group.requests(as_written, &members).is_empty() && !group.is_all_left_to(as_written, &members) {
            for selector in &group.selectors {
                steering.keep_off(selector);
            }
        }
    }
    steering.spec
}
