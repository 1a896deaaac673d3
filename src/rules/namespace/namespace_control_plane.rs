//! A namespace can send all its pods to the control plane, or let them onto it.

use super::annotation_path;
use crate::admission::Context;
use crate::check::{Check, Missing, OffendingValue, Reporter, Rule, Topic};
use crate::constraints::{Origin, Requirement, selector_requirements};
use crate::index::NodeSet;
use crate::model::{DEFAULT_TOLERATIONS, Namespace, SelectorAnnotation, Taint};
use crate::policy::Action;
use crate::rules::shared::{NamespaceWidening, describe_opened_taint};
use crate::text::quoted;
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "namespace-control-plane",
    summary: "a namespace's selector or default tolerations open the control plane",
    topic: Topic::Permission,
    default: Action::Deny,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Namespace(check_selector), Check::Namespace(check_change), Check::Namespace(check_tolerations)],
    page: include_str!("namespace_control_plane.md"),
};

const HINT: &str = "select worker nodes instead";

fn check_selector(cx: &Context<'_>, namespace: &Namespace, report: &mut Reporter<'_>) {
    let Some(SelectorAnnotation { key, parsed: Ok(labels), .. }) = namespace.selector() else { return };
    if labels.is_empty() || cx.has_only_control_plane() {
        return;
    }
    let selector: Vec<Requirement<'_>> = selector_requirements(labels, Origin::Annotation(key)).collect();
    let selects =
        |pair: &&Requirement<'_>| cx.policy().control_plane.is_selected_by(pair, selector.iter(), cx.facts.work);
    if let Some(pair) = selector.iter().find(selects) {
        let message = format!("`{key}` sends every pod to the control plane with `{pair}`");
        report.violation(OffendingValue::parts_of(pair, cx.facts.work), annotation_path(key), message).hint(HINT);
        return;
    }
    let Some(nodes) = cx.facts.known_nodes() else { return report.skip(Missing::Nodes) };
    let members = cx.control_plane_nodes();
    let matching = nodes.matching(&selector, cx.facts.work);
    if !matching.is_empty() && matching.is_within(members) && !nodes.all().is_within(members) {
        let message = format!(
            "`{key}` ({}) matches only control-plane nodes: {}",
            quoted(labels),
            cx.facts.describe_nodes(&matching)
        );
        report.violation(OffendingValue::Selector(labels.clone()), annotation_path(key), message).hint(HINT);
        return;
    }
    let Some(default) = cx.policy().default_selector() else { return };
    let by_default: Vec<Requirement<'_>> = selector_requirements(default, Origin::ClusterDefault).collect();
    let opened = matching.and(&cx.facts.untainted(members)).without(&nodes.matching(&by_default, cx.facts.work));
    if !opened.is_empty() {
        let message = format!(
            "`{key}` ({}) lets pods onto the control plane ({}), which the cluster default {} keeps out",
            quoted(labels),
            cx.facts.describe_nodes(&opened),
            quoted(default)
        );
        report
            .violation(OffendingValue::Selector(labels.clone()), annotation_path(key), message)
            .hint(format!("the annotation replaces the default, so add {} to it", quoted(default)));
    }
}

fn check_change(cx: &Context<'_>, namespace: &Namespace, report: &mut Reporter<'_>) {
    let Some(widening) = NamespaceWidening::by_selector(cx, namespace) else { return };
    let opened = cx.guarded_control_plane_nodes().and(&widening.nodes);
    if !opened.is_empty() && !cx.has_only_control_plane() {
        let place = format!("the control plane ({})", cx.facts.describe_nodes(&opened));
        widening.report(widening.offending(), &place, report);
    }
}

fn check_tolerations(cx: &Context<'_>, namespace: &Namespace, report: &mut Reporter<'_>) {
    if namespace.default_tolerations.is_empty() || cx.has_only_control_plane() {
        return;
    }
    let members = cx.control_plane_nodes();
    let mut taints = cx.facts.lasting_taints_on(members);
    // Tolerating one of a node's taints does not open it while another is left. But where the policy denies
    // `control-plane-tolerated`, every taint counts, since a pod may already tolerate the other one.
    if !cx.denies_tolerating_control_plane() {
        let is_tolerated = |taint: &Taint| {
            cx.facts
                .work
                .each(&namespace.default_tolerations, Cost::COMPARE)
                .any(|toleration| toleration.tolerates(taint))
        };
        let closed = NodeSet::union(taints.iter().filter(|(taint, _)| !is_tolerated(taint)).map(|(_, nodes)| *nodes));
        taints = cx.facts.lasting_taints_on(&members.clone().without(&closed));
    }
    for toleration in cx.facts.work.each(&namespace.default_tolerations, Cost::LOOKUP + Cost::GLANCE * taints.len()) {
        let Some(taint) = describe_opened_taint(cx, &taints, toleration) else { continue };
        let message = format!("the default toleration {} lets every pod past {taint}", quoted(toleration));
        report
            .violation(OffendingValue::toleration(toleration), annotation_path(DEFAULT_TOLERATIONS), message)
            .hint("give the toleration only to the workloads that need it");
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::model::{DEFAULT_TOLERATIONS, OPENSHIFT_SELECTOR};
    use crate::testing::{MASTER, Scenario, alone, in_cluster, namespace, node};

    fn with_an_open_master() -> Scenario {
        in_cluster().with(&node("open", &format!("{MASTER}, disk: ssd"), ""))
    }

    fn selecting(selector: &str) -> String {
        namespace(&[(OPENSHIFT_SELECTOR, selector)])
    }

    #[test]
    fn selects_it_by_its_label() {
        assert_snapshot!(alone().report(&selecting("node-role.kubernetes.io/master=")), @r#"
        deny[namespace-control-plane]: `openshift.io/node-selector` sends every pod to the control plane
            with `node-role.kubernetes.io/master=`
        at metadata.annotations[openshift.io/node-selector]
        help: select worker nodes instead. If it is deliberate, add to the policy's overrides: {reason:
            "...", expires: 2027-09-28, match: {namespaces: [shop], kinds: [Namespace]}, accept:
            {namespace-control-plane: ["node-role.kubernetes.io/master="]}}
        "#);
    }

    #[test]
    fn selects_it_by_another_label() {
        assert_snapshot!(in_cluster().report(&selecting("kubernetes.io/hostname=control-1")), @r#"
        deny[namespace-control-plane]: `openshift.io/node-selector` (`kubernetes.io/hostname=control-1`)
            matches only control-plane nodes: control-1
        at metadata.annotations[openshift.io/node-selector]
        help: select worker nodes instead. If it is deliberate, add to the policy's overrides: {reason:
            "...", expires: 2027-09-28, match: {namespaces: [shop], kinds: [Namespace]}, accept:
            {namespace-control-plane: ["selector kubernetes.io/hostname=control-1"]}}
        "#);
    }

    #[test]
    fn replaces_the_default_that_kept_pods_off_it() {
        let scenario = with_an_open_master().under("defaultNodeSelector: pool=general");
        assert_snapshot!(scenario.report(&selecting("disk=ssd")), @r#"
        deny[namespace-control-plane]: `openshift.io/node-selector` (`disk=ssd`) lets pods onto the control
            plane (open), which the cluster default `pool=general` keeps out
        at metadata.annotations[openshift.io/node-selector]
        help: the annotation replaces the default, so add `pool=general` to it. If it is deliberate, add to
            the policy's overrides: {reason: "...", expires: 2027-09-28, match: {namespaces: [shop], kinds:
            [Namespace]}, accept: {namespace-control-plane: ["selector disk=ssd"]}}
        "#);
    }

    #[test]
    fn tolerates_its_taint() {
        assert_snapshot!(alone().report(&namespace(&[(DEFAULT_TOLERATIONS, r#"'[{"operator": "Exists"}]'"#)])), @r#"
        deny[namespace-control-plane]: the default toleration `{operator: Exists}` lets every pod past the
            control-plane taint `node-role.kubernetes.io/control-plane`
        at metadata.annotations[scheduler.alpha.kubernetes.io/defaultTolerations]
        help: give the toleration only to the workloads that need it. If it is deliberate, add to the
            policy's overrides: {reason: "...", expires: 2027-09-28, match: {namespaces: [shop], kinds:
            [Namespace]}, accept: {namespace-control-plane: ["toleration *"]}}
        "#);
    }

    #[test]
    fn without_a_default_it_opens_nothing() {
        assert_eq!(with_an_open_master().verdicts(&selecting("disk=ssd")), "");
    }

    const GUARDED: &str = "rules: {control-plane-tolerated: deny, control-plane-reachable: deny}";

    #[test]
    fn drops_the_selector_that_its_workloads_were_admitted_under() {
        let scenario = in_cluster().under(GUARDED).updating(&selecting("pool=general"));
        assert_snapshot!(scenario.report(&namespace(&[])), @r#"
        deny[namespace-control-plane]: this change opens the control plane (control-1) to the namespace's
            pods, which `pool=general` keeps off
        at metadata.annotations[openshift.io/node-selector]
        help: keep a selector that rules those nodes out. An administrator, who may patch nodes, can make
            this change if no workload would gain access by it. If it is deliberate, add to the policy's
            overrides: {reason: "...", expires: 2027-09-28, match: {namespaces: [shop], kinds: [Namespace]},
            accept: {namespace-control-plane: ["from pool=general to no selector"]}}
        "#);
    }

    #[rstest]
    #[case::to_one_that_masters_meet(GUARDED, "kubernetes.io/os=linux", "deny:namespace-control-plane")]
    #[case::to_other_workers(GUARDED, "pool=gpu", "")]
    #[case::where_nothing_rests_on_it("", "kubernetes.io/os=linux", "")]
    fn changes_its_selector(#[case] policy: &str, #[case] selector: &str, #[case] expected: &str) {
        let scenario = in_cluster().under(policy).updating(&selecting("pool=general"));
        assert_eq!(scenario.verdicts(&selecting(selector)), expected);
    }

    #[test]
    fn an_old_selector_that_was_at_fault_itself_excuses_no_wider_one() {
        let scenario = in_cluster().with(&node("control-2", MASTER, "")).under(GUARDED);
        let on_one_master = selecting("kubernetes.io/hostname=control-1");
        assert_eq!(scenario.updating(&on_one_master).verdicts(&namespace(&[])), "deny:namespace-control-plane");
    }

    #[test]
    fn may_fall_back_on_a_default_that_keeps_pods_off_it() {
        let scenario = in_cluster().under(&format!("{GUARDED}, defaultNodeSelector: pool=general"));
        assert_eq!(scenario.updating(&selecting("pool=gpu")).verdicts(&namespace(&[])), "");
    }

    #[rstest]
    #[case::its_only_taint("", "", "deny:namespace-control-plane")]
    #[case::one_of_two("", ", {key: other, effect: NoSchedule}", "")]
    #[case::one_of_two_where_a_pod_could_add_the_other(
        GUARDED,
        ", {key: other, effect: NoSchedule}",
        "deny:namespace-control-plane"
    )]
    fn tolerates_a_taint_that_a_master_really_has(#[case] policy: &str, #[case] more: &str, #[case] expected: &str) {
        let master = node("k3s", MASTER, &format!("taints: [{{key: CriticalAddonsOnly, effect: NoExecute}}{more}]"));
        let tolerating =
            namespace(&[(DEFAULT_TOLERATIONS, r#"'[{"key": "CriticalAddonsOnly", "operator": "Exists"}]'"#)]);
        assert_eq!(in_cluster().with(&master).under(policy).verdicts(&tolerating), expected);
    }
}
