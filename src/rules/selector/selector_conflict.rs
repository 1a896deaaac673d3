//! The namespace's selector is added to a pod's own constraints, and may contradict them.

use super::{describe_clash, report_clashes};
use crate::admission::Context;
use crate::check::{Check, Missing, Needs, Reporter, Rule, Topic};
use crate::constraints::solver::Conjunction;
use crate::constraints::{Origin, Requirement, selector_requirements};
use crate::policy::Action;
use crate::scheduler::AdmittedPod;
use crate::text::quoted;

pub(super) const RULE: Rule = Rule {
    id: "selector-conflict",
    summary: "a pod's constraints contradict its namespace's selector or the cluster default",
    topic: Topic::Mistake,
    default: Action::Deny,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::Nothing, check)],
    page: include_str!("selector_conflict.md"),
};

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    if cx.namespace.is_none() {
        return report.skip(Missing::Namespace);
    }
    let Some((selector, origin)) = cx.imposed().selector else { return };
    let constraints = &pod.constraints;
    let imposed: Vec<Requirement<'_>> = selector_requirements(selector, origin).collect();
    let own = Conjunction::new(&constraints.own, cx.facts.work);
    let merged = Conjunction::new(constraints.own.iter().chain(&imposed), cx.facts.work);
    let mut clashes = Vec::new();
    // Other rules report the terms that can never match even without the selector.
    for term in constraints.alternatives().filter(|term| own.admits(*term)) {
        let Some(clash) = merged.clash_with(term) else { return };
        clashes.push(clash);
    }
    let Some(first) = clashes.first() else { return };
    let (whose, other_way) = match origin {
        Origin::ClusterDefault => ("the cluster default", "give the namespace a selector annotation of its own"),
        _ => ("its namespace's selector", "use a namespace whose selector allows these nodes"),
    };
    let message = format!("the pod contradicts {whose} {}: {}", quoted(selector), describe_clash(first));
    report_clashes(pod, &clashes, pod.spec_path(), message, report)
        .hint(format!("both apply to the pod: change its constraint, or {other_way}"));
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;

    use crate::model::OPENSHIFT_SELECTOR;
    use crate::testing::{Scenario, alone, expression, in_cluster, namespace, pod, terms};

    fn in_namespace_with_a_b() -> Scenario {
        alone().with(&namespace(&[(OPENSHIFT_SELECTOR, "a=b")]))
    }

    #[test]
    fn with_the_cluster_default() {
        let scenario = in_cluster().under("defaultNodeSelector: pool=general");
        assert_snapshot!(scenario.report(&pod("nodeSelector: {pool: edge}")), @"
        deny[selector-conflict]: the pod contradicts the cluster default `pool=general`: `pool=edge`
            (nodeSelector) and `pool=general` (the cluster default) contradict each other
        at spec.nodeSelector[pool] requires `pool=edge`
        help: both apply to the pod: change its constraint, or give the namespace a selector annotation of
            its own
        ");
    }

    #[test]
    fn a_merged_selector_is_still_the_namespaces() {
        let merged = pod(&["nodeSelector: {a: b}", &terms(&[&expression("a", "In", "c")])].join(", "));
        assert_snapshot!(in_namespace_with_a_b().at_webhook().report(&merged), @"
        deny[selector-conflict]: the pod contradicts its namespace's selector `a=b`: `a=b` (the namespace's
            openshift.io/node-selector) and `a=c` (nodeAffinity, required term 1) contradict each other
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[0].matchExpressions[0] requires `a=c`
        help: both apply to the pod: change its constraint, or use a namespace whose selector allows these
            nodes
        ");
    }

    #[test]
    fn one_term_that_agrees_is_enough() {
        let either = pod(&terms(&[&expression("a", "In", "c"), &expression("a", "In", "b")]));
        assert_eq!(in_namespace_with_a_b().verdicts(&either), "warn:affinity-dead-term");
    }
}
