//! A PodDisruptionBudget that never allows an eviction hangs every drain.

use crate::admission::Context;
use crate::check::{Check, Extent, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::facts::budgets::{bare_pods, budgets_like, budgets_over, covered_by, stored_budgets_over, wanted_replicas};
use crate::facts::{Facts, Replicas};
use crate::model::{Budget, BudgetField, BudgetSpec, IntOrPercent, Kind, Meta, Object};
use crate::policy::Action;
use crate::scheduler::AdmittedPod;
use crate::syntax::FieldPath;
use crate::text::{Str, count, listed, quoted};
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "budget-blocks-drain",
    summary: "a PodDisruptionBudget can never allow an eviction, or two cover one pod",
    topic: Topic::Mistake,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Budget(check_limit), Check::Budget(check_overlap), Check::Pod(Needs::WholeObject, check_workload)],
    page: include_str!("budget_blocks_drain.md"),
};

const MAX_OVERLAPS: usize = 3;

/// Why a budget allows no eviction even when all its pods are healthy.
enum Block {
    /// Whatever it covers.
    ByItself,
    /// It counts replicas, and these pods have no controller.
    NoController { pods: String },
    /// It counts replicas, and this workload has no such number.
    NoScale { workload: String },
    /// It needs all the replicas of these workloads.
    NoPodToSpare { workloads: String, replicas: String },
}

impl Block {
    fn by_itself(budget: &BudgetSpec) -> Option<Self> {
        let allows_none = match budget.max_unavailable {
            Some(limit) => limit.is_zero(),
            None => budget.min_available == Some(IntOrPercent::Percent(100)),
        };
        allows_none.then_some(Self::ByItself)
    }

    fn given(budget: &BudgetSpec, covered: &[&Object], facts: Facts<'_>) -> Option<Self> {
        if let Some(workload) = covered.iter().find(|object| budget.needs_scale() && has_no_scale(object)) {
            return Some(Self::NoScale { workload: workload.reference().to_string() });
        }
        let mut replicas = 0_i64;
        for object in covered {
            replicas = replicas.saturating_add(wanted_replicas(object, facts)?);
        }
        let names = listed(covered.iter().map(|object| object.reference()));
        if budget.needs_scale() && !covered.is_empty() && covered.iter().all(|object| object.kind() == Kind::Pod) {
            return Some(Self::NoController { pods: names });
        }
        let needs_all = replicas > 0 && budget.desired_healthy(replicas)? >= replicas;
        let only = if let [only] = covered { Replicas::of(only, facts) } else { None };
        let replicas = only.map_or(count(replicas, "replica"), Replicas::describe_least);
        needs_all.then_some(Self::NoPodToSpare { workloads: names, replicas })
    }

    fn describe(&self, field: BudgetField, limit: IntOrPercent) -> String {
        let cause = match self {
            Self::ByItself => "allows no eviction".into(),
            Self::NoController { pods } => {
                format!("needs a number of replicas, and {pods} has no controller that gives one")
            }
            Self::NoScale { workload } => {
                format!("needs a number of replicas, and {workload}, whose pods it also covers, has none")
            }
            Self::NoPodToSpare { workloads, replicas } => format!("leaves no pod to evict: {workloads} has {replicas}"),
        };
        format!("`{}: {limit}` {cause}, so a drain would hang for ever", field.name())
    }
}

/// One pod of such a workload is enough for the disruption controller to give up on the whole budget.
fn has_no_scale(object: &Object) -> bool {
    matches!(object.kind(), Kind::DaemonSet | Kind::Job | Kind::CronJob)
}

fn check_limit(cx: &Context<'_>, budget: &BudgetSpec, report: &mut Reporter<'_>) {
    if budget.selector.is_none() {
        return;
    }
    let Some((field, limit)) = budget.limit() else {
        let message =
            "with neither `minAvailable` nor `maxUnavailable` it allows no eviction, so a drain would hang for ever";
        report.violation(OffendingValue::Object, FieldPath::of("spec"), message).hint("set `maxUnavailable: 1`");
        return;
    };
    let mut block = Block::by_itself(budget);
    if block.is_none() {
        let namespace = &cx.object.meta.namespace;
        let bare = bare_pods(namespace, budget, cx.facts);
        let mut covered = covered_by(namespace, budget, cx.facts);
        covered.extend(&bare);
        if covered.is_empty() {
            return report.skip(Missing::Workload);
        }
        if covered.iter().any(|object| object.replicas().is_some() && Replicas::of(object, cx.facts).is_none()) {
            report.skip(Missing::Unreadable);
        }
        block = Block::given(budget, &covered, cx.facts);
    }
    let Some(block) = block else { return };
    let hint = match block {
        Block::NoController { .. } => "use a whole number in `minAvailable`",
        Block::NoScale { .. } => "narrow the selector to the other pods, or use a whole number in `minAvailable`",
        Block::ByItself | Block::NoPodToSpare { .. } => {
            "set `maxUnavailable: 1`, or run more replicas than the budget needs"
        }
    };
    let path = FieldPath::of("spec").field(field.name());
    let violation = report.violation(OffendingValue::Key(field.name().into()), path, block.describe(field, limit));
    violation.hint(hint);
    if let (BudgetField::MinAvailable, IntOrPercent::Count(least) | IntOrPercent::Percent(least)) = (field, limit) {
        violation.extent(Extent::Pods(least));
    }
}

fn check_overlap(cx: &Context<'_>, budget: &BudgetSpec, report: &mut Reporter<'_>) {
    let Meta { namespace, name, .. } = &cx.object.meta;
    let bare = bare_pods(namespace, budget, cx.facts);
    let covered = covered_by(namespace, budget, cx.facts).into_iter().chain(&bare);
    let over_the_same_pods = covered.flat_map(|object| {
        budgets_over(object, cx.facts).into_iter().map(|other| (other, object.reference().to_string()))
    });
    // Equal selectors overlap whether or not any pod is known.
    let twins = budgets_like(namespace, budget, cx.facts).into_iter().map(|other| (other, "the same selector".into()));
    let mut reported: Vec<&Str> = Vec::new();
    for (other, what) in cx.facts.work.each(over_the_same_pods.chain(twins), Cost::LOOKUP) {
        let other = &other.meta.name;
        if other == name || reported.contains(&other) {
            continue;
        }
        let message = format!(
            "the budget {} also covers the pods of {what}, and a pod under two budgets can never be evicted",
            quoted(other)
        );
        report
            .violation(OffendingValue::Name(other.clone()), FieldPath::of("spec.selector"), message)
            .hint("keep one budget for each pod");
        reported.push(other);
        if reported.len() == MAX_OVERLAPS {
            return;
        }
    }
}

/// Helm installs a budget before its workload, and scaling down never touches the budget, so look from this side too.
fn check_workload(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    // An audit judges the budget itself.
    let lacks_scale = has_no_scale(pod.object);
    if cx.provenance.is_stored() || pod.object.is_managed() || !(lacks_scale || pod.object.kind().has_replicas()) {
        return;
    }
    for stored in stored_budgets_over(pod.namespace(), pod.written_labels, cx.facts) {
        let Some(Budget { spec: budget, .. }) = stored.as_budget() else { continue };
        let Some((field, limit)) = budget.limit() else { continue };
        if Block::by_itself(budget).is_some() || pod.is_idle() {
            continue;
        }
        if !lacks_scale && report.replicas_of(pod).is_none() {
            return;
        }
        // It always has a pod to spare, and the budget's other workloads may be thousands.
        if !lacks_scale && budget.max_unavailable.is_some() {
            continue;
        }
        let mut covered = covered_by(pod.namespace(), budget, cx.facts);
        covered.retain(|other| other.identity() != pod.object.identity());
        covered.insert(0, pod.object);
        let Some(block) = Block::given(budget, &covered, cx.facts) else { continue };
        let name = &stored.meta.name;
        let message = format!("in the budget {}, {}", quoted(name), block.describe(field, limit));
        let (path, hint) = match block {
            Block::NoScale { .. } if lacks_scale => {
                (pod.spec_path(), "give its pods labels that the budget does not select")
            }
            // That is not this workload's doing.
            Block::NoScale { .. } => continue,
            _ => (FieldPath::of("spec.replicas"), "run more replicas, or set `maxUnavailable: 1` in the budget"),
        };
        report.violation(OffendingValue::Name(name.clone()), path, message).hint(hint).never_deny();
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, alone, autoscaler, budget, named, pod_with, workload};

    fn three_replicas() -> Scenario {
        alone().with(&workload("Deployment", "replicas: 3", ""))
    }

    fn guarded() -> Scenario {
        three_replicas().with(&budget("a", "minAvailable: 2"))
    }

    #[test]
    fn by_itself() {
        assert_snapshot!(alone().report(&budget("a", "minAvailable: 100%")), @"
        warn[budget-blocks-drain]: `minAvailable: 100%` allows no eviction, so a drain would hang for ever
        at spec.minAvailable
        help: set `maxUnavailable: 1`, or run more replicas than the budget needs
        ");
    }

    #[test]
    fn given_its_workload() {
        assert_snapshot!(three_replicas().report(&budget("a", "minAvailable: 3")), @"
        warn[budget-blocks-drain]: `minAvailable: 3` leaves no pod to evict: Deployment shop/app has 3
            replicas, so a drain would hang for ever
        at spec.minAvailable
        help: set `maxUnavailable: 1`, or run more replicas than the budget needs
        ");
    }

    #[test]
    fn over_a_pod_without_a_controller() {
        let scenario = alone().with(&pod_with("name: p, labels: {app: app}", ""));
        assert_snapshot!(scenario.report(&budget("a", "maxUnavailable: 1")), @"
        warn[budget-blocks-drain]: `maxUnavailable: 1` needs a number of replicas, and Pod shop/p has no
            controller that gives one, so a drain would hang for ever
        at spec.maxUnavailable
        help: use a whole number in `minAvailable`
        ");
    }

    #[test]
    fn with_neither_limit() {
        assert_snapshot!(alone().report(&budget("a", "")), @"
        warn[budget-blocks-drain]: with neither `minAvailable` nor `maxUnavailable` it allows no eviction,
            so a drain would hang for ever
        at spec
        help: set `maxUnavailable: 1`
        ");
    }

    #[test]
    fn over_pods_that_have_no_scale() {
        let job = named("nightly", &workload("Job", "", ""));
        assert_snapshot!(three_replicas().beside(&job).report(&budget("a", "maxUnavailable: 1")), @"
        warn[budget-blocks-drain]: `maxUnavailable: 1` needs a number of replicas, and Job shop/nightly,
            whose pods it also covers, has none, so a drain would hang for ever
        at spec.maxUnavailable
        help: narrow the selector to the other pods, or use a whole number in `minAvailable`
        ");
        assert_eq!(three_replicas().beside(&job).verdicts(&budget("a", "minAvailable: 1")), "");
        assert_eq!(three_replicas().with(&budget("a", "maxUnavailable: 1")).verdicts(&job), "warn:budget-blocks-drain");
    }

    #[test]
    fn against_the_minimum_of_an_autoscaler() {
        assert_snapshot!(three_replicas().with(&autoscaler(2, 9)).report(&budget("a", "minAvailable: 2")), @"
        warn[budget-blocks-drain]: `minAvailable: 2` leaves no pod to evict: Deployment shop/app has 2
            replicas (`minReplicas` of HorizontalPodAutoscaler shop/app), so a drain would hang for ever
        at spec.minAvailable
        help: set `maxUnavailable: 1`, or run more replicas than the budget needs
        ");
    }

    #[rstest]
    #[case::in_the_cluster(three_replicas().with(&autoscaler(4, 9)), "")]
    #[case::among_the_manifests(three_replicas().beside(&autoscaler(4, 9)), "")]
    #[case::keda_before_its_own_autoscaler(three_replicas().with(&autoscaler(1, 9)).with(SCALED_OBJECT), "")]
    #[case::unknown(three_replicas().beside(&SCALED_OBJECT.replace('4', "'${LEAST}'")), "skipped:Unreadable")]
    fn an_autoscaler_sets_the_count(#[case] scenario: Scenario, #[case] expected: &str) {
        assert_eq!(scenario.verdicts(&budget("a", "minAvailable: 3")), expected);
    }

    const SCALED_OBJECT: &str = "{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: app},
        spec: {scaleTargetRef: {name: app}, minReplicaCount: 4}}";

    #[test]
    fn beside_another_budget() {
        assert_snapshot!(guarded().report(&budget("b", "minAvailable: 1")), @"
        warn[budget-blocks-drain]: the budget `a` also covers the pods of Deployment shop/app, and a pod
            under two budgets can never be evicted
        at spec.selector
        help: keep one budget for each pod
        ");
    }

    #[test]
    fn a_workload_that_shrinks_is_never_denied() {
        let scenario = guarded().under("rules: {budget-blocks-drain: deny}");
        assert_snapshot!(scenario.report(&workload("Deployment", "replicas: 2", "")), @"
        warn[budget-blocks-drain]: in the budget `a`, `minAvailable: 2` leaves no pod to evict: Deployment
            shop/app has 2 replicas, so a drain would hang for ever
        at spec.replicas
        help: run more replicas, or set `maxUnavailable: 1` in the budget
        ");
    }

    #[rstest]
    #[case::one_to_spare("minAvailable: 2", "")]
    #[case::rounds_up_to_all("minAvailable: 67%", "warn:budget-blocks-drain")]
    #[case::rounds_up_to_two("minAvailable: 66%", "")]
    #[case::rounds_up_to_one("maxUnavailable: 1%", "")]
    #[case::none("maxUnavailable: 0%", "warn:budget-blocks-drain")]
    fn counts_as_the_controller_does(#[case] limit: &str, #[case] expected: &str) {
        assert_eq!(three_replicas().verdicts(&budget("a", limit)), expected);
    }

    #[rstest]
    #[case::the_workload_is_unknown(alone(), budget("a", "minAvailable: 3"), "skipped:Workload")]
    #[case::it_replaces_its_namesake(guarded(), budget("a", "minAvailable: 1"), "")]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String, #[case] expected: &str) {
        assert_eq!(scenario.verdicts(&manifest), expected);
    }
}
