//! A pod asks for the control plane outright, or in effect.

use super::running_there;
use crate::admission::Context;
use crate::check::{Binding, Check, Extent, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::policy::Action;
use crate::scheduler::{AdmittedPod, GroupRequest, fits_only};
use crate::syntax::FieldPath;
use crate::text::quoted;
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "control-plane-requested",
    summary: "a pod selects or names a control-plane node, or fits no other",
    topic: Topic::Permission,
    default: Action::Deny,
    for_daemonsets: Some(Action::Warn),
    follows: &[],
    checks: &[
        Check::Pod(Needs::Nothing, check),
        Check::Pod(Needs::WholeObject, check_fit),
        Check::Binding(check_binding),
    ],
    page: include_str!("control_plane_requested.md"),
};

const HINT: &str = "run it on worker nodes";

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    if cx.has_only_control_plane() {
        return;
    }
    let requests = cx.policy().control_plane.requests(pod, cx.control_plane_nodes());
    let is_effective = !requests.is_empty() && can_land_there(cx, pod);
    for request in cx.facts.work.each(requests, Cost::GLANCE) {
        let violation = match request {
            GroupRequest::Names(node) => {
                let message = format!("{}{}", describe_naming(node), running_there(cx));
                report.violation(OffendingValue::Name(node.into()), pod.path("nodeName"), message)
            }
            GroupRequest::Selects(wanted) => {
                let message =
                    format!("the pod selects the control plane with {}{}", wanted.with_origin(), running_there(cx));
                report.violation(OffendingValue::parts_of(wanted, cx.facts.work), pod.requirement_path(wanted), message)
            }
        };
        violation.hint(HINT);
        // An update that removes the last obstacle is new, although the request is old.
        if is_effective {
            violation.extent(Extent::Effective);
        }
    }
}

fn can_land_there(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> bool {
    if cx.facts.known_nodes().is_some() {
        return pod.node_sets().after_taints.overlaps(cx.control_plane_nodes());
    }
    pod.tolerations().any(|(toleration, _)| cx.policy().control_plane.taint_opened_by(toleration).is_some())
}

fn check_fit(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let members = cx.control_plane_nodes();
    if members.is_empty() || pod.is_bound() || !fits_only(members, pod) {
        return;
    }
    // `check` has reported a pod that says so itself.
    if !cx.policy().control_plane.requests(pod, members).is_empty() {
        return;
    }
    // A pod that Berth holds to its data is left to the rules about reaching the control plane.
    if pod.data_pin().is_some() {
        return;
    }
    let path = match pod.constraints.hard_requirements().next() {
        Some(first) => pod.requirement_path(first),
        None => pod.spec_path(),
    };
    let fitting = pod.facts.describe_nodes(&pod.node_sets().after_size);
    let message = format!("the pod fits only control-plane nodes ({fitting}){}", running_there(cx));
    report
        .violation(OffendingValue::Object, path, message)
        .hint(format!("{HINT}; `berth explain` shows what keeps it off them"));
}

fn check_binding(cx: &Context<'_>, binding: &Binding<'_, '_>, report: &mut Reporter<'_>) {
    let node = binding.node;
    let is_control_plane = cx.facts.cluster.nodes.named(node).overlaps(cx.control_plane_nodes());
    if is_control_plane && !cx.has_only_control_plane() && !binding.is_ordinary_scheduling() {
        report
            .violation(OffendingValue::Name(node.into()), FieldPath::of("target.name"), describe_naming(node))
            .hint(HINT);
    }
}

fn describe_naming(node: &str) -> String {
    format!("the pod is put on the control-plane node {}", quoted(node))
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;

    use crate::testing::{MASTER, ON_MASTER, Scenario, alone, binding, in_cluster, node, pod, workload};

    fn one_node_cluster() -> Scenario {
        alone().with(&node("m", &format!("{MASTER}, big: x"), ""))
    }

    #[test]
    fn by_its_label() {
        assert_snapshot!(alone().report(&pod(ON_MASTER)), @r#"
        deny[control-plane-requested]: the pod selects the control plane with
            `node-role.kubernetes.io/control-plane=` (nodeSelector)
        at spec.nodeSelector[node-role.kubernetes.io/control-plane]
        help: run it on worker nodes. If it is deliberate, add to the policy's overrides: {reason: "...",
            expires: 2027-09-28, match: {namespaces: [shop], kinds: [Pod], names: [app]}, accept:
            {control-plane-requested: ["node-role.kubernetes.io/control-plane="]}}
        "#);
    }

    #[test]
    fn by_a_host_name() {
        let manifest = pod("tolerations: [{operator: Exists}], nodeSelector: {kubernetes.io/hostname: control-1}");
        assert_snapshot!(in_cluster().report(&manifest), @r#"
        deny[control-plane-requested]: the pod selects the control plane with
            `kubernetes.io/hostname=control-1` (nodeSelector)
        at spec.nodeSelector[kubernetes.io/hostname]
        help: run it on worker nodes. If it is deliberate, add to the policy's overrides: {reason: "...",
            expires: 2027-09-28, match: {namespaces: [shop], kinds: [Pod], names: [app]}, accept:
            {control-plane-requested: ["kubernetes.io/hostname=control-1"]}}
        "#);
    }

    #[test]
    fn by_a_binding() {
        assert_snapshot!(one_node_cluster().with(&node("w", "", "")).report(&binding("shop", "m")), @r#"
        deny[control-plane-requested]: the pod is put on the control-plane node `m`
        at target.name
        help: run it on worker nodes. If it is deliberate, add to the policy's overrides: {reason: "...",
            expires: 2027-09-28, match: {namespaces: [shop], kinds: [Pod], names: [app]}, accept:
            {control-plane-requested: [m]}}
        "#);
    }

    #[test]
    fn by_fitting_nowhere_else_though_the_worker_is_only_cordoned() {
        let scenario = one_node_cluster().with(&node("w", "", "unschedulable: true"));
        assert_snapshot!(scenario.report(&pod("nodeSelector: {big: x}")), @r#"
        deny[control-plane-requested]: the pod fits only control-plane nodes (m)
        at spec.nodeSelector[big]
        help: run it on worker nodes; `berth explain` shows what keeps it off them. If it is deliberate, add
            to the policy's overrides: {reason: "...", expires: 2027-09-28, match: {namespaces: [shop],
            kinds: [Pod], names: [app]}, accept: {control-plane-requested: ["(as a whole)"]}}
        "#);
    }

    #[test]
    fn a_daemonset_is_only_warned() {
        assert_eq!(alone().verdicts(&workload("DaemonSet", "", ON_MASTER)), "warn:control-plane-requested");
    }

    #[test]
    fn where_there_is_no_other_node_fitting_only_there_is_fine() {
        assert_eq!(one_node_cluster().verdicts(&pod("nodeSelector: {big: x}")), "");
    }

    #[test]
    fn where_there_is_no_other_node_a_provisioners_helper_may_name_it() {
        let helper = pod("nodeName: m, tolerations: [{operator: Exists}]");
        assert_eq!(one_node_cluster().verdicts(&helper), "warn:node-name-set");
        assert_eq!(one_node_cluster().verdicts(&pod(ON_MASTER)), "");
        assert_eq!(one_node_cluster().verdicts(&binding("shop", "m")), "");
    }

    #[test]
    fn a_second_scheduler_may_bind_a_pod_only_where_the_first_could() {
        let verdicts =
            |fields: &str| in_cluster().with(&pod(fields)).by("volcano").verdicts(&binding("shop", "control-1"));
        assert_eq!(verdicts("schedulerName: volcano, tolerations: [{operator: Exists}]"), "");
        assert_eq!(verdicts("schedulerName: volcano"), "deny:control-plane-requested deny:node-name-bypass");
        assert_eq!(verdicts("tolerations: [{operator: Exists}]"), "deny:control-plane-requested");
    }
}
