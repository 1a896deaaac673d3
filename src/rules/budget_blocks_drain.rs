use super::prelude::*;
use foldhash::HashSet;

use super::Channel;
use crate::model::{Budget, BudgetSpec, IntOrPercent, Kind, Object};
use crate::placement::{
    Facts, bare_pods, budgets_over, budgets_selecting, covered_by, identity, stored_budgets, wanted_replicas,
};

pub(super) const RULE: Rule = Rule {
    id: "budget-blocks-drain",
    summary: "a PodDisruptionBudget can never allow an eviction, or two cover one pod",
    explanation: "Every drain of a node with such a pod hangs, and with it the next upgrade. The budget may forbid all \
        evictions by itself, or given its workload's replicas; a HorizontalPodAutoscaler among the manifests \
        counts with its `minReplicas`. A workload that runs into a budget already in the cluster is warned, \
        never denied.",
    examples: Examples::new(
        Example::Manifest(
            "
            apiVersion: policy/v1
            kind: PodDisruptionBudget
            metadata: {name: app, namespace: shop}
            spec:
              maxUnavailable: 0
              selector: {matchLabels: {app: app}}",
        ),
        Example::Manifest(
            "
            apiVersion: policy/v1
            kind: PodDisruptionBudget
            metadata: {name: app, namespace: shop}
            spec:
              maxUnavailable: 1
              selector: {matchLabels: {app: app}}",
        ),
    ),
    checks: &[Check::Budget(check), Check::Budget(check_overlap), Check::WholePod(check_workload)],
    ..Rule::WARNING
};

fn forbids_all(budget: &BudgetSpec) -> bool {
    budget.max_unavailable.map_or(budget.min_available == Some(IntOrPercent::Percent(100)), IntOrPercent::is_zero)
}

/// Why the budget allows no eviction of these workloads' pods even when all are healthy.
fn starves(budget: &BudgetSpec, covered: &[&Object], facts: Facts<'_>) -> Option<String> {
    let (field, share) = budget.limit()?;
    let replicas =
        covered.iter().try_fold(0_i64, |sum, object| Some(sum.saturating_add(wanted_replicas(object, facts)?)))?;
    let names = listed(covered.iter().map(|object| object.reference()));
    if budget.needs_scale() && !covered.is_empty() && covered.iter().all(|object| object.kind() == Kind::Pod) {
        return Some(format!("`{field}: {share}` counts replicas, and {names} has no controller to ask"));
    }
    (replicas > 0 && budget.desired_healthy(replicas)? >= replicas)
        .then(|| format!("`{field}: {share}` leaves no pod to evict: {names} has {}", count(replicas, "replica")))
}

fn check(cx: &Context<'_>, budget: &Budget, report: &mut Report) {
    let (Some((field, share)), Some(_)) = (budget.spec.limit(), &budget.spec.selector) else { return };
    let cause = if forbids_all(&budget.spec) {
        Some(format!("`{field}: {share}` allows no eviction"))
    } else {
        let bare = bare_pods(&cx.object.meta.namespace, &budget.spec, cx.facts);
        let mut covered = covered_by(&cx.object.meta.namespace, &budget.spec, cx.facts);
        covered.extend(&bare);
        if covered.is_empty() {
            report.skip(Missing::Workload);
        }
        starves(&budget.spec, &covered, cx.facts)
    };
    if let Some(cause) = cause {
        let hint = if cause.contains("no controller") {
            "use a whole number in `minAvailable`"
        } else {
            "set `maxUnavailable: 1`, or run more replicas than the budget needs"
        };
        let least = if let IntOrPercent::Count(number) | IntOrPercent::Percent(number) = share { number } else { 0 };
        let violation =
            report.add(field, FieldPath::of("spec").field(field), format!("{cause}, so a drain would hang for ever"));
        violation.hint(hint).magnitude(if field == "minAvailable" { least } else { 0 });
    }
}

fn check_overlap(cx: &Context<'_>, budget: &Budget, report: &mut Report) {
    let (namespace, facts) = (&cx.object.meta.namespace, cx.facts);
    let bare = bare_pods(namespace, &budget.spec, facts);
    let covered = covered_by(namespace, &budget.spec, facts).into_iter().chain(&bare);
    let shared = covered.flat_map(|object| {
        budgets_over(object, facts).into_iter().map(move |other| (other, object.reference().to_string()))
    });
    // Equal selectors overlap whether or not any pod is known.
    let twins = budgets_selecting(cx.object, facts).into_iter().map(|other| (other, "the same selector".to_owned()));
    let mut seen = HashSet::default();
    for (other, what) in shared
        .chain(twins)
        .filter(|(other, _)| other.meta.name != cx.object.meta.name && seen.insert(&other.meta.name))
        .take(3)
    {
        let message = format!(
            "the budget {} also covers the pods of {what}, and a pod under two budgets can never be evicted",
            quoted(&other.meta.name)
        );
        report.add(&other.meta.name, FieldPath::of("spec.selector"), message).hint("keep one budget for each pod");
    }
}

/// Helm installs a budget before its workload, and scaling down never touches the budget, so look from this side too.
fn check_workload(pod: &PodView<'_>, report: &mut Report) {
    let Some(replicas) = pod.object.replicas().filter(|_| pod.cx.channel != Channel::Audit && !pod.object.is_managed())
    else {
        return;
    };
    for (stored, budget) in
        stored_budgets(pod.namespace(), pod.cx.facts).filter_map(|stored| Some((stored, &stored.as_budget()?.spec)))
    {
        if forbids_all(budget) || !budget.covers(pod.labels) {
            continue;
        }
        let mut covered = covered_by(pod.namespace(), budget, pod.cx.facts);
        covered.retain(|other| identity(other) != identity(pod.object));
        covered.push(pod.object);
        if let Some(cause) = starves(budget, &covered, pod.cx.facts).filter(|_| replicas > 0) {
            let message =
                format!("in the budget {}, {cause}, so a drain would hang for ever", quoted(&stored.meta.name));
            let violation = report.add(&stored.meta.name, FieldPath::of("spec.replicas"), message);
            violation.hint("run more replicas, or set `maxUnavailable: 1` in the budget").only_warns = true;
        }
    }
}
