//! A PodDisruptionBudget that never allows an eviction hangs every drain.

use crate::admission::Context;
use crate::check::{Check, Culprit, Extent, Missing, Needs, Reporter, Rule, Topic};
use crate::facts::Facts;
use crate::facts::budgets::{bare_pods, budgets_like, budgets_over, covered_by, stored_budgets, wanted_replicas};
use crate::model::{Budget, BudgetField, BudgetSpec, IntOrPercent, Kind, Meta, Object};
use crate::policy::Action;
use crate::scheduler::AdmittedPod;
use crate::syntax::FieldPath;
use crate::text::{Str, count, listed, quoted};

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
    /// It needs all the replicas of these workloads.
    NoPodToSpare { workloads: String, replicas: i64 },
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
        let mut replicas = 0_i64;
        for object in covered {
            replicas = replicas.saturating_add(wanted_replicas(object, facts)?);
        }
        let names = listed(covered.iter().map(|object| object.reference()));
        if budget.needs_scale() && !covered.is_empty() && covered.iter().all(|object| object.kind() == Kind::Pod) {
            return Some(Self::NoController { pods: names });
        }
        let needs_all = replicas > 0 && budget.desired_healthy(replicas)? >= replicas;
        needs_all.then_some(Self::NoPodToSpare { workloads: names, replicas })
    }

    fn describe(&self, field: BudgetField, limit: IntOrPercent) -> String {
        let cause = match self {
            Self::ByItself => "allows no eviction".into(),
            Self::NoController { pods } => format!("counts replicas, and {pods} has no controller to ask"),
            Self::NoPodToSpare { workloads, replicas } => {
                format!("leaves no pod to evict: {workloads} has {}", count(*replicas, "replica"))
            }
        };
        format!("`{}: {limit}` {cause}, so a drain would hang for ever", field.name())
    }
}

fn check_limit(cx: &Context<'_>, budget: &BudgetSpec, report: &mut Reporter<'_>) {
    let Some((field, limit)) = budget.limit() else { return };
    if budget.selector.is_none() {
        return;
    }
    let mut block = Block::by_itself(budget);
    if block.is_none() {
        let namespace = &cx.object.meta.namespace;
        let bare = bare_pods(namespace, budget, cx.facts);
        let mut covered = covered_by(namespace, budget, cx.facts);
        covered.extend(&bare);
        if covered.is_empty() {
            return report.skip(Missing::Workload);
        }
        block = Block::given(budget, &covered, cx.facts);
    }
    let Some(block) = block else { return };
    let hint = match block {
        Block::NoController { .. } => "use a whole number in `minAvailable`",
        Block::ByItself | Block::NoPodToSpare { .. } => {
            "set `maxUnavailable: 1`, or run more replicas than the budget needs"
        }
    };
    let path = FieldPath::of("spec").field(field.name());
    let violation = report.violation(Culprit::Key(field.name().into()), path, block.describe(field, limit));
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
    for (other, what) in cx.facts.work.each(over_the_same_pods.chain(twins), 20) {
        let other = &other.meta.name;
        if other == name || reported.contains(&other) {
            continue;
        }
        let message = format!(
            "the budget {} also covers the pods of {what}, and a pod under two budgets can never be evicted",
            quoted(other)
        );
        report
            .violation(Culprit::Name(other.clone()), FieldPath::of("spec.selector"), message)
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
    if cx.provenance.is_stored() || pod.object.is_managed() || pod.object.replicas().unwrap_or(0) <= 0 {
        return;
    }
    for stored in stored_budgets(pod.namespace(), cx.facts) {
        let Some(Budget { spec: budget, .. }) = stored.as_budget() else { continue };
        let Some((field, limit)) = budget.limit() else { continue };
        if Block::by_itself(budget).is_some() || !budget.covers(pod.labels) {
            continue;
        }
        let mut covered = covered_by(pod.namespace(), budget, cx.facts);
        covered.retain(|other| other.identity() != pod.object.identity());
        covered.push(pod.object);
        let Some(block) = Block::given(budget, &covered, cx.facts) else { continue };
        let name = &stored.meta.name;
        let message = format!("in the budget {}, {}", quoted(name), block.describe(field, limit));
        report
            .violation(Culprit::Name(name.clone()), FieldPath::of("spec.replicas"), message)
            .hint("run more replicas, or set `maxUnavailable: 1` in the budget")
            .never_deny();
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, alone, budget, pod_with, workload};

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
        warn[budget-blocks-drain]: `maxUnavailable: 1` counts replicas, and Pod shop/p has no controller to
            ask, so a drain would hang for ever
        at spec.maxUnavailable
        help: use a whole number in `minAvailable`
        ");
    }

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
    #[case::the_workload_is_unknown(alone(), budget("a", "minAvailable: 3"))]
    #[case::it_replaces_its_namesake(guarded(), budget("a", "minAvailable: 1"))]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }
}
