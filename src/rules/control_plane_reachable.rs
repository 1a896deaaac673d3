use super::control_plane_requested::running_there;
use super::control_plane_tolerated::guarded;
use super::prelude::*;
use crate::model::{Namespace, Object};

pub(super) const RULE: Rule = Rule {
    id: "control-plane-reachable",
    topic: Topic::Permission,
    summary: "the control plane is schedulable and nothing keeps the pod off it",
    explanation: "Small distributions do not taint their servers, and an upgrade can make masters schedulable. The \
        rule is silent where the cluster has no other node. With no nodes known it follows \
        `controlPlane.schedulable`. In `berth audit` it also reports pods that run on the control plane \
        although their spec would not put them there.",
    examples: Examples::new(Example::Pod(""), Example::Pod(r#"nodeSelector: {node-role.kubernetes.io/worker: ""}"#))
        .under("controlPlane: {schedulable: true}"),
    checks: &[Check::WholePod(check)],
    follows: &["control-plane-requested"],
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    let Some((nodes, is_predicted)) = reachable(pod) else { return };
    if is_predicted && pod.may_get_default_selector() {
        return report.skip(Missing::Namespace);
    }
    let empty = pod
        .cx
        .namespace
        .and_then(Object::as_namespace)
        .and_then(Namespace::selector)
        .filter(|selector| selector.is_empty());
    let cause = match (empty, pod.cx.policy().default_selector()) {
        (Some(empty), Some(default)) => {
            format!(": its namespace's empty `{}` switches off the cluster default {}", empty.key, quoted(default))
        }
        (Some(empty), None) => format!(": its namespace's `{}` is empty", empty.key),
        (None, _) => String::new(),
    };
    let message = if is_predicted {
        format!("the control plane{nodes} is schedulable and nothing keeps the pod off it{cause}{}", running_there(pod))
    } else {
        format!("it has reached the control plane{cause}{}", running_there(pod))
    };
    let hint = match empty {
        Some(_) => "remove the empty annotation from the namespace, or select worker nodes",
        None => "select worker nodes, taint the control plane, or switch on the `avoid-control-plane` mutation",
    };
    report.add("", pod.path(""), message).hint(hint);
}

/// The nodes, for the message, and whether the pod may land there rather than only being there already.
fn reachable(pod: &PodView<'_>) -> Option<(String, bool)> {
    let Some(nodes) = pod.cx.nodes() else {
        return (pod.cx.policy().control_plane.schedulable && !pod.is_steered() && !pod.is_bound())
            .then(|| (String::new(), true));
    };
    let ours = pod.control_plane();
    if ours.is_empty() || nodes.all().is_within(ours) {
        return None;
    }
    let guarded = guarded(pod);
    let open = ours.clone().without(&guarded).without(nodes.cordoned());
    if !pod.is_bound() && open.overlaps(&pod.reach().suitable) {
        return Some((format!(" ({})", nodes.describe(&open.and(&pod.reach().suitable))), true));
    }
    // Pods that got past a taint with a toleration are `control-plane-tolerated`.
    let is_unexplained =
        |node| ours.contains(node) && !(guarded.contains(node) && pod.reach().permitted.contains(node));
    pod.cx.residents.iter().any(|resident| is_unexplained(resident.node)).then(|| (String::new(), false))
}
