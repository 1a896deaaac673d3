//! Only the scheduler enforces `NoSchedule` taints, and a Binding is checked against no selector.

use crate::admission::{Context, Role};
use crate::check::{Binding, Check, Missing, Needs, OffendingValue, Reporter, Rule, Topic, Violation};
use crate::constraints::selector_requirements;
use crate::index::NodeRef;
use crate::policy::Action;
use crate::rules::BROKEN_CONSTRAINTS;
use crate::rules::shared::describe_residents;
use crate::scheduler::AdmittedPod;
use crate::syntax::FieldPath;
use crate::text::quoted;

pub(super) const RULE: Rule = Rule {
    id: "node-name-bypass",
    summary: "`nodeName` or a Binding puts a pod on a node that its namespace's selector or a taint rules out",
    topic: Topic::Permission,
    default: Action::Deny,
    for_daemonsets: None,
    follows: BROKEN_CONSTRAINTS,
    checks: &[
        Check::Pod(Needs::WholeObject, check_pod),
        Check::Pod(Needs::WholeObject, check_residents),
        Check::Binding(check_binding),
    ],
    page: include_str!("node_name_bypass.md"),
};

/// Any pod of that name may have been created by the time that the Binding is carried out.
const UNKNOWN_POD_HINT: &str = "if the pod tolerates that, give the Binding the pod's `metadata.uid`";

fn check_pod(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    if cx.facts.known_nodes().is_none() {
        return report.skip(Missing::Nodes);
    }
    if let Some(node) = pod.node_name {
        check(cx, &Binding { node, pod: Some(pod) }, pod.path("nodeName"), report);
    }
}

fn check_binding(cx: &Context<'_>, binding: &Binding<'_, '_>, report: &mut Reporter<'_>) {
    if cx.facts.known_nodes().is_none() {
        return report.skip(Missing::Nodes);
    }
    if !binding.is_ordinary_scheduling() {
        check(cx, binding, FieldPath::of("target.name"), report);
    }
}

fn check(cx: &Context<'_>, binding: &Binding<'_, '_>, path: FieldPath, report: &mut Reporter<'_>) {
    let Some(node) = cx.facts.cluster.nodes.find(binding.node) else { return };
    if cx.role == Role::Mirror {
        return;
    }
    if let Some((selector, origin)) = cx.imposed().selector
        && selector.iter().any(|(key, value)| node.label(key) != Some(value))
    {
        let obstacle = format!("{} ({origin}) rules that node out", quoted(selector));
        report_bypass(node, OffendingValue::Selector(selector.clone()), &obstacle, path.clone(), report);
    }
    if binding.pod.is_none() && !cx.provenance.is_review() {
        return report.skip(Missing::Pod);
    }
    for taint in node.node.spec.taints.iter().filter(|taint| cx.facts.is_lasting(taint)) {
        let obstacle = match binding.pod {
            Some(pod) if pod.tolerates(taint) => continue,
            Some(_) => format!("it does not tolerate {}", cx.facts.describe_taint(taint)),
            None => format!("that node has {}", cx.facts.describe_taint(taint)),
        };
        let violation = report_bypass(node, OffendingValue::Taint(taint.clone()), &obstacle, path.clone(), report);
        if binding.pod.is_none() {
            violation.hint(UNKNOWN_POD_HINT);
        }
    }
}

fn report_bypass<'r>(
    node: NodeRef<'_>,
    bypassed: OffendingValue,
    obstacle: &str,
    path: FieldPath,
    report: &'r mut Reporter<'_>,
) -> &'r mut Violation {
    let message = format!("the pod skips the scheduler and is put on {}, although {obstacle}", quoted(node.name()));
    report
        .violation(OffendingValue::Together(vec![OffendingValue::Name(node.name().into()), bypassed]), path, message)
        .hint("leave the choice of node to the scheduler")
}

fn check_residents(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    if cx.provenance.pods().bound.is_empty() {
        return;
    }
    let Some((selector, origin)) = cx.imposed().selector else { return };
    let inside = pod.nodes().matching(&selector_requirements(selector, origin).collect::<Vec<_>>(), cx.facts.work);
    if let Some(pods) = describe_residents(cx, &pod.nodes().except(&inside)) {
        let message = format!("{pods}, outside {} ({origin})", quoted(selector));
        report
            .violation(OffendingValue::Selector(selector.clone()), pod.spec_path(), message)
            .hint("replace the pods, so that the selector is merged into the new ones");
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, binding, in_cluster, node, pod};

    fn scenario() -> Scenario {
        in_cluster().under("rules: {node-name-set: ignore}")
    }

    #[test]
    fn past_a_taint() {
        assert_snapshot!(scenario().report(&pod("nodeName: gpu-1")), @r#"
        deny[node-name-bypass]: the pod skips the scheduler and is put on `gpu-1`, although it does not
            tolerate the taint `dedicated=gpu:NoSchedule`
        at spec.nodeName
        help: leave the choice of node to the scheduler. If it is deliberate, add to the policy's overrides:
            {reason: "...", expires: 2027-09-28, match: {namespaces: [shop], kinds: [Pod], names: [app]},
            accept: {node-name-bypass: ["gpu-1 with taint dedicated=gpu:NoSchedule"]}}
        "#);
    }

    #[test]
    fn a_binding_past_the_namespaces_selector() {
        assert_snapshot!(scenario().report(&binding("ingress", "worker-1")), @r#"
        deny[node-name-bypass]: the pod skips the scheduler and is put on `worker-1`, although `pool=edge`
            (the namespace's scheduler.alpha.kubernetes.io/node-selector) rules that node out
        at target.name
        help: leave the choice of node to the scheduler. If it is deliberate, add to the policy's overrides:
            {reason: "...", expires: 2027-09-28, match: {namespaces: [ingress], kinds: [Pod], names: [app]},
            accept: {node-name-bypass: ["worker-1 with selector pool=edge"]}}
        "#);
    }

    #[rstest]
    #[case::a_binding_inside_the_selector(scenario(), binding("ingress", "edge-1"), "skipped:Pod")]
    #[case::the_taint_is_tolerated(scenario(), pod("nodeName: gpu-1, tolerations: [{key: dedicated, value: gpu}]"), "")]
    #[case::the_taint_is_transient(
        scenario().with(&node("n1", "", "taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]")),
        pod("nodeName: n1"),
        ""
    )]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String, #[case] expected: &str) {
        assert_eq!(scenario.verdicts(&manifest), expected);
    }
}
