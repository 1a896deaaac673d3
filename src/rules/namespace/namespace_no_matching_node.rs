//! A namespace's selector can leave all its pods without a node.

use super::annotation_path;
use crate::admission::Context;
use crate::check::{Check, Missing, OffendingValue, Reporter, Rule, Topic};
use crate::constraints::{Constraints, LabelSpace, Origin, selector_requirements};
use crate::model::{Growth, Namespace, SelectorAnnotation};
use crate::policy::Action;
use crate::scheduler::nearest_miss;

pub(super) const RULE: Rule = Rule {
    id: "namespace-no-matching-node",
    summary: "a namespace's selector matches no node and no pool",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Namespace(check)],
    page: include_str!("namespace_no_matching_node.md"),
};

fn check(cx: &Context<'_>, namespace: &Namespace, report: &mut Reporter<'_>) {
    if cx.facts.known_nodes().is_none() {
        return report.skip(Missing::Nodes);
    }
    let Some(SelectorAnnotation { key, parsed: Ok(labels), .. }) = namespace.selector() else { return };
    let own = selector_requirements(labels, Origin::Annotation(key)).collect();
    let constraints = Constraints { own, ..Constraints::default() };
    let Some(miss) = nearest_miss(&constraints, cx.facts) else { return };
    let pools = cx.facts.pools();
    let mut growing = pools.iter().filter(|pool| pool.growth == Growth::OnDemand);
    match growing.find(|pool| LabelSpace::of(pool).could_match(&constraints, cx.facts.work)) {
        Some(pool) if pool.is_unknown() => return report.skip(Missing::Pool),
        Some(_) => return,
        None => {}
    }
    report
        .violation(OffendingValue::Selector(labels.clone()), annotation_path(key), miss.description)
        .hint("correct the selector, or label a node: until then, no pod of this namespace gets one");
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::model::OPENSHIFT_SELECTOR;
    use crate::testing::{Scenario, alone, in_cluster, namespace};

    #[test]
    fn gives_the_nearest_value() {
        assert_snapshot!(in_cluster().report(&namespace(&[(OPENSHIFT_SELECTOR, "pool=generl")])), @"
        warn[namespace-no-matching-node]: no node has the label `pool=generl` (from the namespace's
            openshift.io/node-selector); did you mean `general`?
        at metadata.annotations[openshift.io/node-selector]
        help: correct the selector, or label a node: until then, no pod of this namespace gets one
        ");
    }

    #[rstest]
    #[case::a_pool_could_add_one(in_cluster().under("nodePools: [{name: p, labels: {pool: [x, z]}}]"), "")]
    #[case::no_nodes_are_known(alone(), "skipped:Nodes")]
    fn is_silent(#[case] scenario: Scenario, #[case] expected: &str) {
        assert_eq!(scenario.verdicts(&namespace(&[(OPENSHIFT_SELECTOR, "pool=z")])), expected);
    }
}
