//! A PodDisruptionBudget that selects no pod protects nothing.

use crate::admission::Context;
use crate::check::{Check, Missing, OffendingValue, Reporter, Rule, Topic};
use crate::facts::workloads;
use crate::model::{BudgetSpec, Kind, LabelSelector, LabelTest, Labels, Meta, Object};
use crate::policy::Action;
use crate::syntax::FieldPath;
use crate::text::{Str, distance, has_variable, quoted};

pub(super) const RULE: Rule = Rule {
    id: "budget-no-effect",
    summary: "a PodDisruptionBudget selects no pod",
    topic: Topic::Mistake,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Budget(check)],
    page: include_str!("budget_no_effect.md"),
};

/// Only so many of a namespace's workloads are searched for the one that was meant.
const MAX_COMPARED: usize = 100;
/// A label that is so many edits from the wanted one is a typo.
const MAX_SLIPS: usize = 2;

fn check(cx: &Context<'_>, budget: &BudgetSpec, report: &mut Reporter<'_>) {
    // Its workload may come next.
    if cx.provenance.is_review() {
        return;
    }
    let Some(selector) = &budget.selector else {
        report
            .violation(
                OffendingValue::Object,
                FieldPath::of("spec"),
                "the budget has no `selector`, so it protects no pod",
            )
            .hint("select the labels of its workload's pods");
        return;
    };
    let Meta { namespace, name, .. } = &cx.object.meta;
    if selects_a_pod(cx, selector) {
        return;
    }
    let mut all = workloads::known(namespace, &LabelSelector::default(), cx.facts);
    all.sort_by_key(|workload| workload.meta.name != name);
    all.truncate(MAX_COMPARED);
    let is_unknown = |(key, test): (&str, LabelTest<'_>)| {
        has_variable(key) || values_of(test).iter().any(|value| has_variable(value))
    };
    if has_variable(namespace) || selector.tests().any(is_unknown) {
        return report.skip(Missing::Variable);
    }
    let has_a_namesake = all.first().is_some_and(|workload| workload.meta.name == name);
    let miss = nearest_miss(selector, if has_a_namesake { &all[..1] } else { &all });
    if !sees_all_pods(cx, has_a_namesake && miss.as_ref().is_some_and(|miss| miss.slips <= MAX_SLIPS)) {
        return report.skip(Missing::Workload);
    }

    let message = format!("no pod in {} has {}, so the budget protects nothing", quoted(namespace), quoted(selector));
    let (path, hint) = match miss {
        Some(Miss { workload, key, instead, .. }) => {
            let have =
                instead.map_or(format!("have no label {}", quoted(key)), |label| format!("have {}", quoted(label)));
            let is_a_label = selector.match_labels.contains(key);
            let path = is_a_label.then(|| FieldPath::of("spec.selector.matchLabels").entry(key));
            (path, format!("the pods of {} {have}", workload.reference()))
        }
        None => (None, "select the labels of its workload's pods, or delete the budget".into()),
    };
    report.violation(OffendingValue::Object, path.unwrap_or(FieldPath::of("spec.selector")), message).hint(hint);
}

/// A label that a controller or a variable has yet to set may have any value.
fn selects_a_pod(cx: &Context<'_>, selector: &LabelSelector) -> bool {
    let namespace = &cx.object.meta.namespace;
    let may_match = |workload: &&Object| {
        workload.pods().any(|pod| selector.may_match(&workload.next_pod_labels(pod.labels), cx.facts.cluster.features))
    };
    let may_come_to_match = |workload: &&Object| {
        workload.pods().any(|pod| {
            selector.tests().all(|(key, test)| match pod.labels.get(key) {
                Some(value) => has_variable(value) || test.passes(Some(value)),
                None => test.passes(None),
            })
        })
    };
    let has_unknown_labels = cx.facts.siblings.is_some_and(|(siblings, _)| siblings.has_unknown_labels);
    workloads::known(namespace, selector, cx.facts).iter().any(may_match)
        || cx.facts.cluster.pods.matching(namespace, selector, cx.facts.work).next().is_some()
        || (has_unknown_labels
            && workloads::known(namespace, &LabelSelector::default(), cx.facts).iter().any(may_come_to_match))
}

/// `is_a_typo` if a workload of the budget's own name just misses it. That holds even where others make pods too.
fn sees_all_pods(cx: &Context<'_>, is_a_typo: bool) -> bool {
    let namespace = cx.object.meta.namespace.as_str();
    let is_in_the_cluster = cx.facts.knows_pods(namespace);
    let Some((siblings, _)) = cx.facts.siblings else { return cx.facts.knows(Kind::Pod) };
    // The platform runs pods there that no repository has, such as CoreDNS.
    let is_the_platforms = namespace == "kube-system" || namespace.starts_with("openshift-");
    let is_in_its_build = cx.facts.builds_workloads_in(namespace) && (is_a_typo || !is_the_platforms);
    let is_as_written = !cx.provenance.document().gains_labels && !siblings.patched.contains(namespace);
    is_as_written && (is_in_its_build || is_in_the_cluster) && (is_a_typo || !siblings.operated.contains(namespace))
}

fn values_of<'t>(test: LabelTest<'t>) -> &'t [Str] {
    if let LabelTest::In(values) = test { values } else { &[] }
}

/// A workload whose pods fail just one test of the selector.
struct Miss<'a> {
    workload: &'a Object,
    key: &'a str,
    /// The label that comes nearest to passing the test.
    instead: Option<String>,
    /// How many edits that is from the wanted one.
    slips: usize,
}

/// The workload that was meant: the only one, one that passes the other tests, or one whose label is a typo away.
fn nearest_miss<'a>(selector: &'a LabelSelector, workloads: &[&'a Object]) -> Option<Miss<'a>> {
    let pods = workloads.iter().flat_map(|workload| workload.pods().map(move |pod| (*workload, pod.labels)));
    let nearest =
        pods.filter_map(|(workload, labels)| miss_of(selector, workload, labels)).min_by_key(|miss| miss.slips)?;
    (workloads.len() == 1 || selector.tests().count() > 1 || nearest.slips <= MAX_SLIPS).then_some(nearest)
}

fn miss_of<'a>(selector: &'a LabelSelector, workload: &'a Object, labels: &Labels) -> Option<Miss<'a>> {
    let mut failed = selector.tests().filter(|(key, test)| !test.passes(labels.get(key).map(Str::as_str)));
    let (key, test) = failed.next()?;
    let wanted = values_of(test).first().filter(|_| failed.next().is_none())?;
    let related = labels.iter().filter(|(own_key, value)| *own_key == key || *value == wanted);
    let slips_of = |own_key: &str, value: &str| distance(own_key, key).saturating_add(distance(value, wanted));
    let nearest = related.map(|(own_key, value)| (slips_of(own_key, value), format!("{own_key}={value}"))).min();
    let (slips, instead) = nearest.unzip();
    Some(Miss { workload, key, instead, slips: slips.unwrap_or(usize::MAX) })
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, alone, in_cluster, pod_with, workload};

    const OPERATED: &str = "{apiVersion: example.com/v1, kind: Database, metadata: {name: db, namespace: shop}}";

    fn budget(name: &str, selector: &str) -> String {
        format!(
            "{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: {name}, namespace: shop}},
            spec: {{minAvailable: 1, selector: {selector}}}}}"
        )
    }

    fn with_pods() -> Scenario {
        in_cluster()
            .with(&pod_with("name: p, labels: {role: db}", ""))
            .with(&pod_with("name: q, labels: {role: db}", ""))
    }

    fn with_app() -> Scenario {
        with_pods().beside(&workload("Deployment", "replicas: 2", ""))
    }

    fn with_an_operator() -> Scenario {
        with_pods().beside(&format!("{}\n---\n{OPERATED}", workload("Deployment", "replicas: 2", "")))
    }

    #[test]
    fn names_the_label_that_was_meant() {
        assert_snapshot!(with_app().report(&budget("a", "{matchLabels: {apps: app}}")), @"
        warn[budget-no-effect]: no pod in `shop` has `apps=app`, so the budget protects nothing
        at spec.selector.matchLabels[apps]
        help: the pods of Deployment shop/app have `app=app`
        ");
    }

    #[test]
    fn without_a_selector() {
        assert_snapshot!(alone().report(&budget("a", "null")), @"
        warn[budget-no-effect]: the budget has no `selector`, so it protects no pod
        at spec
        help: select the labels of its workload's pods
        ");
    }

    #[test]
    fn beside_an_operator_only_for_a_typo() {
        let scenario = with_an_operator();
        assert_eq!(scenario.verdicts(&budget("app", "{matchLabels: {app: ap}}")), "warn:budget-no-effect");
        assert_eq!(scenario.verdicts(&budget("app", "{matchLabels: {app: redis}}")), "skipped:Workload");
    }

    #[rstest]
    #[case::it_selects_a_template(with_app(), "{matchLabels: {app: app}}", "")]
    #[case::it_selects_a_running_pod(with_app(), "{matchLabels: {role: db}}", "")]
    #[case::a_label_that_a_controller_adds(with_app(), "{matchLabels: {pod-template-hash: abc}}", "")]
    #[case::at_admission(with_pods().at_webhook(), "{matchLabels: {app: other}}", "")]
    #[case::a_variable(with_app(), "{matchLabels: {app: '${APP}'}}", "skipped:Variable")]
    #[case::an_operator_may_make_the_pods(with_an_operator(), "{matchLabels: {app: db}}", "skipped:Workload")]
    #[case::plain_files_may_not_be_all(
        alone().beside(&workload("Deployment", "", "")), "{matchLabels: {app: other}}", "skipped:Workload"
    )]
    fn is_silent(#[case] scenario: Scenario, #[case] selector: &str, #[case] expected: &str) {
        assert_eq!(scenario.verdicts(&budget("a", selector)), expected);
    }
}
