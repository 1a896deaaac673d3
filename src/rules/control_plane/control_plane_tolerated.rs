//! A toleration can open the control plane to a pod that never asked for it.

use super::{is_steered, running_there};
use crate::admission::Context;
use crate::check::{Check, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::policy::Action;
use crate::rules::shared::describe_opened_taint;
use crate::scheduler::{AdmittedPod, TolerationOrigin};
use crate::text::quoted;
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "control-plane-tolerated",
    summary: "a pod tolerates a control-plane taint and nothing keeps it off those nodes",
    topic: Topic::Permission,
    default: Action::Warn,
    for_daemonsets: Some(Action::Audit),
    follows: &["control-plane-requested"],
    checks: &[Check::Pod(Needs::WholeObject, check)],
    page: include_str!("control_plane_tolerated.md"),
};

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let transient = cx.facts.transient_taints;
    let mut tolerations = pod.tolerations().filter(|(toleration, _)| !transient.has(&toleration.key)).peekable();
    if tolerations.peek().is_none() || cx.has_only_control_plane() {
        return;
    }
    // A cordon or a full node keeps the pod off only for now, so neither counts.
    let open = pod.node_sets().after_taints.clone().and(cx.control_plane_nodes());
    let are_nodes_known = cx.facts.known_nodes().is_some();
    let is_kept_off = if are_nodes_known { open.is_empty() } else { is_steered(pod) };
    if is_kept_off {
        return;
    }
    let taints = cx.facts.lasting_taints_on(&open);
    for (toleration, origin) in cx.facts.work.each(tolerations, Cost::LOOKUP + Cost::GLANCE * taints.len()) {
        let Some(taint) = describe_opened_taint(cx, &taints, toleration) else { continue };
        if cx.may_get_default_selector() {
            return report.skip(Missing::Namespace);
        }
        let nodes = if are_nodes_known { pod.facts.describe_nodes(&open) } else { "those nodes".into() };
        let from_policy = if origin == TolerationOrigin::Policy { format!(" ({origin})") } else { String::new() };
        let message = format!(
            "{}{from_policy} tolerates {taint}, and nothing keeps the pod off {nodes}{}",
            quoted(toleration),
            running_there(cx)
        );
        report
            .violation(OffendingValue::toleration(toleration), pod.toleration_path(origin), message)
            .hint("tolerate only the taints that the pod needs, or select worker nodes");
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{BLANKET, GENERAL, Scenario, alone, in_cluster, pod};

    #[test]
    fn names_the_nodes() {
        assert_snapshot!(in_cluster().report(&pod(BLANKET)), @"
        warn[control-plane-tolerated]: `{operator: Exists}` tolerates the control-plane taint
            `node-role.kubernetes.io/control-plane`, and nothing keeps the pod off control-1
        at spec.tolerations[0]
        help: tolerate only the taints that the pod needs, or select worker nodes
        ");
    }

    #[test]
    fn without_nodes_the_os_label_keeps_no_pod_off() {
        assert_snapshot!(alone().report(&pod(&[BLANKET, "nodeSelector: {kubernetes.io/os: linux}"].join(", "))), @"
        warn[control-plane-tolerated]: `{operator: Exists}` tolerates the control-plane taint
            `node-role.kubernetes.io/control-plane`, and nothing keeps the pod off those nodes
        at spec.tolerations[0]
        help: tolerate only the taints that the pod needs, or select worker nodes
        ");
    }

    #[rstest]
    #[case::steered_without_nodes(alone(), pod(&format!("{BLANKET}, {GENERAL}")), "")]
    #[case::steered_with_nodes(in_cluster(), pod(&format!("{BLANKET}, {GENERAL}")), "")]
    #[case::only_no_execute(alone(), pod("tolerations: [{operator: Exists, effect: NoExecute}]"), "")]
    #[case::the_default_selector_may_apply(
        alone().under("defaultNodeSelector: a=b"), pod(BLANKET),
        "skipped:Namespace"
    )]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String, #[case] expected: &str) {
        assert_eq!(scenario.verdicts(&manifest), expected);
    }
}
