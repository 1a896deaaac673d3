//! An update that lets no replica go first needs room for one pod more.

use std::borrow::Cow;

use crate::admission::Context;
use crate::admission::quotas::charges;
use crate::check::{Check, Deadlock, Extent, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::model::{Kind, Quantity, Resources};
use crate::policy::Action;
use crate::rules::NO_ROOM_TO_UPDATE;
use crate::scheduler::AdmittedPod;
use crate::text::{count, quoted};
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "resource-rollout",
    summary: "the nodes or the quota hold the replicas, but not the extra pod that an update waits for",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_ROOM_TO_UPDATE,
    checks: &[Check::Pod(Needs::Scheduler, check_nodes), Check::Pod(Needs::WholeObject, check_quotas)],
    page: include_str!("resource_rollout.md"),
};

/// The replicas of a workload whose old pods all stay until a new one is ready, and how many pods it needs at once.
fn demand(pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) -> Option<(i64, i64)> {
    let rolling = pod.object.rolling()?;
    let replicas = report.replicas_of(pod)?.most;
    let at_once = rolling.room_needed(replicas)?;
    (at_once > replicas).then_some((replicas, at_once))
}

fn check_nodes(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let Some((replicas, at_once)) = demand(pod, report) else { return };
    let mut slots = 0_i64;
    let mut scarce = None;
    let after_size = pod.facts.work.each(pod.nodes().iter(&pod.node_sets().after_size), Cost::LOOKUP);
    let nodes = after_size.map(|node| (Cow::Borrowed(&node.node.allocatable), 1));
    let pools = pod.growing_pools().map(|offer| (Cow::Owned(offer.free()), offer.headroom));
    for (allocatable, how_many) in nodes.chain(pools) {
        let Some((each, resource)) = pods_on_empty_node(pod, &allocatable) else { return };
        slots = slots.saturating_add(each.saturating_mul(how_many));
        scarce = Some(resource);
        if slots >= at_once {
            return;
        }
    }
    if slots >= replicas
        && let (Some(deadlock), Some(resource)) = (Deadlock::of(pod, slots), scarce)
    {
        let cause = format!(
            "even when empty, the eligible nodes hold only {} requesting {} of {}",
            count(slots, "pod"),
            pod.requests().amount(resource),
            quoted(resource)
        );
        deadlock.report(OffendingValue::Key(resource.into()), &cause, report).extent(Extent::Pods(replicas));
    }
}

/// How many such pods a node holds, and which resource it runs out of; `None` if its size is not known.
fn pods_on_empty_node<'p>(pod: &'p AdmittedPod<'_>, allocatable: &Resources) -> Option<(i64, &'p str)> {
    let fitting = |(resource, each): (&'p str, Quantity)| Some((allocatable.get(resource)?.0 / each.0, resource));
    pod.facts.work.each(pod.node_requests(), Cost::COMPARE).filter_map(fitting).min()
}

fn check_quotas(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let Some((replicas, at_once)) = demand(pod, report) else { return };
    if !pod.facts.knows(Kind::ResourceQuota) {
        report.skip(Missing::Kind(Kind::ResourceQuota));
    }
    let Some(charges) = charges(pod) else { return report.skip(Missing::Unreadable) };
    let is_too_few = |slots: &i64| (replicas..at_once).contains(slots);
    for charge in charges {
        let mut cause = charge.describe();
        let mut slots = Some(charge.room()).filter(is_too_few);
        // Its own pods are looked up only where there is too little room.
        if slots.is_none() && charge.room_without(&[]).is_some_and(|room| room < at_once) {
            slots = charge.room_without(&pod.facts.pods_of(pod.object)).filter(is_too_few);
            cause += ", beside what other pods use";
        }
        if let Some(deadlock) = slots.and_then(|slots| Deadlock::of(pod, slots)) {
            deadlock
                .report(OffendingValue::Name(charge.quota.meta.name.clone()), &cause, report)
                .extent(Extent::Pods(replicas));
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{GENERAL, Scenario, alone, in_cluster, limit_range, quota, resources, workload};

    /// On the two general workers, which have four CPUs each.
    fn large(spec: &str) -> String {
        workload("Deployment", spec, &[GENERAL, &resources("requests: {cpu: 3}")].join(", "))
    }

    #[test]
    fn the_nodes_hold_the_replicas_and_no_more() {
        assert_snapshot!(in_cluster().report(&large("replicas: 2")), @"
        warn[resource-rollout]: a rolling update will never finish: even when empty, the eligible nodes hold
            only 2 pods requesting 3 of `cpu`, and `maxUnavailable: 25%` lets 0 of 2 replicas go first
        at spec.strategy.rollingUpdate.maxUnavailable
        help: set `maxUnavailable: 1` in `spec.strategy.rollingUpdate`, or `spec.strategy: {type: Recreate}`
        ");
    }

    #[test]
    fn a_quota_needs_no_nodes() {
        assert_snapshot!(alone().beside(&quota("hard: {requests.cpu: 7}")).report(&large("replicas: 2")), @"
        warn[resource-rollout]: a rolling update will never finish: the ResourceQuota `share` allows 7 of
            `requests.cpu`, and each pod takes 3, and `maxUnavailable: 25%` lets 0 of 2 replicas go first
        at spec.strategy.rollingUpdate.maxUnavailable
        help: set `maxUnavailable: 1` in `spec.strategy.rollingUpdate`, or `spec.strategy: {type: Recreate}`
        ");
    }

    #[test]
    fn other_pods_use_the_rest_of_the_quota() {
        let scenario = alone().with(&quota("hard: {cpu: 10}}, status: {used: {cpu: 3}"));
        scenario.only_finding(&large("replicas: 2")).assert_says("beside what other pods use");
        // They may be its own.
        assert_eq!(scenario.with(&large("replicas: 2")).verdicts(&large("replicas: 2")), "");
    }

    #[test]
    fn a_default_request_counts() {
        let scenario = in_cluster().with(&limit_range("type: Container, defaultRequest: {cpu: 3}"));
        let manifest = workload("Deployment", "replicas: 2", &[GENERAL, &resources("")].join(", "));
        assert_eq!(scenario.verdicts(&manifest), "warn:resource-rollout");
    }

    #[rstest]
    #[case::room_for_one_more(in_cluster(), large("replicas: 1"))]
    #[case::one_may_go_first(in_cluster(), large("replicas: 2, strategy: {rollingUpdate: {maxUnavailable: 1}}"))]
    #[case::recreated(in_cluster(), large("replicas: 2, strategy: {type: Recreate}"))]
    #[case::a_pool_adds_a_node(
        in_cluster().under("nodePools: [{name: p, labels: {pool: general}}]"),
        large("replicas: 2")
    )]
    #[case::a_larger_quota(alone().with(&quota("hard: {cpu: 9}")), large("replicas: 2"))]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }
}
