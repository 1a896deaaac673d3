//! The DaemonSet controller picks nodes from the template alone, before the namespace's selector is merged in.

use crate::admission::Context;
use crate::check::{Check, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::constraints::solver::Conjunction;
use crate::constraints::{Constraints, Requirement};
use crate::model::LabelTest;
use crate::policy::Action;
use crate::scheduler::{AdmittedPod, WhichTaints, selected_by};
use crate::text::quoted;
use crate::work::{Cost, Work};

pub(super) const RULE: Rule = Rule {
    id: "daemonset-namespace-selector",
    summary: "a DaemonSet will get pods for nodes that its namespace's selector rules out",
    topic: Topic::Mistake,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::WholeObject, check)],
    page: include_str!("daemonset_namespace_selector.md"),
};

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    if !pod.is_daemon_set() {
        return;
    }
    if cx.namespace.is_none() {
        return report.skip(Missing::Namespace);
    }
    let Some((selector, origin)) = cx.imposed().selector else { return };
    let template = pod.constraints.without_imposed();
    let mut missing = pod.constraints.imposed.clone();
    missing.retain(|pair| !implies(&template, pair, cx.facts.work));
    if missing.is_empty() {
        return;
    }
    let mut which = String::from("nodes");
    if let Some(nodes) = cx.facts.known_nodes() {
        let picked = selected_by(&template, cx.facts).without(&pod.repelling_nodes(WhichTaints::Lasting));
        let stranded = picked.without(&nodes.matching(&missing, cx.facts.work));
        if stranded.is_empty() {
            return;
        }
        which = cx.facts.count_nodes(&stranded);
    }
    let message = format!(
        "{} ({origin}) rules out {which} for which the DaemonSet will make pods, so those will stay Pending",
        quoted(selector)
    );
    let as_yaml = |pair: &Requirement<'_>| format!("{}: \"{}\"", pair.key, pair.wanted_values().concat());
    let copied: Vec<String> = missing.iter().map(as_yaml).collect();
    report
        .violation(OffendingValue::Selector(selector.clone()), pod.path("nodeSelector"), message)
        .hint(format!("copy it into the template: `nodeSelector: {{{}}}`", copied.join(", ")));
}

/// Whether every node that meets the constraints has the pair.
fn implies(constraints: &Constraints<'_>, pair: &Requirement<'_>, work: Work<'_>) -> bool {
    let opposite = Requirement { test: LabelTest::NotIn(pair.wanted_values()), ..*pair };
    let with_opposite = Conjunction::new(constraints.own.iter().chain([&opposite]), work);
    !work.each(constraints.alternatives(), Cost::GLANCE).any(|term| with_opposite.admits(term))
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::model::OPENSHIFT_SELECTOR;
    use crate::testing::{GENERAL, Scenario, alone, expression, in_cluster, namespace, terms, workload};

    fn with_default() -> Scenario {
        in_cluster().under("defaultNodeSelector: pool=general")
    }

    #[test]
    fn names_the_nodes_whose_pods_will_be_stuck() {
        assert_snapshot!(with_default().report(&workload("DaemonSet", "", "")), @r#"
        warn[daemonset-namespace-selector]: `pool=general` (the cluster default) rules out 1 node (edge-1)
            for which the DaemonSet will make pods, so those will stay Pending
        at spec.template.spec.nodeSelector
        help: copy it into the template: `nodeSelector: {pool: "general"}`
        "#);
    }

    #[test]
    fn needs_no_nodes() {
        let scenario = alone().with(&namespace(&[(OPENSHIFT_SELECTOR, "a=b")]));
        assert_snapshot!(scenario.report(&workload("DaemonSet", "", "")), @r#"
        warn[daemonset-namespace-selector]: `a=b` (the namespace's openshift.io/node-selector) rules out
            nodes for which the DaemonSet will make pods, so those will stay Pending
        at spec.template.spec.nodeSelector
        help: copy it into the template: `nodeSelector: {a: "b"}`
        "#);
    }

    #[rstest]
    #[case::the_template_has_it("DaemonSet", GENERAL)]
    #[case::an_affinity_implies_it("DaemonSet", &terms(&[&expression("pool", "In", "general")]))]
    #[case::its_nodes_all_have_it("DaemonSet", "nodeSelector: {disk: ssd}")]
    #[case::a_deployment("Deployment", "")]
    fn is_silent(#[case] kind: &str, #[case] fields: &str) {
        assert_eq!(with_default().verdicts(&workload(kind, "", fields)), "");
    }
}
