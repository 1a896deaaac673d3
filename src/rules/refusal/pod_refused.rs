//! Words what `admission` finds when it holds a template against the LimitRanges and quotas of its namespace.

use crate::admission::quotas::charges;
use crate::admission::{Context, Refusal, resource_refusals};
use crate::check::{Check, Culprit, Extent, Missing, Needs, Reporter, Rule, Topic};
use crate::model::Kind;
use crate::policy::Action;
use crate::rules::NO_ROOM;
use crate::scheduler::{AdmittedPod, Stage};
use crate::syntax::FieldPath;

pub(super) const RULE: Rule = Rule {
    id: "pod-refused",
    summary: "a LimitRange or a ResourceQuota would make the API server refuse the pod",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_ROOM,
    checks: &[Check::Pod(Needs::WholeObject, check)],
    page: include_str!("pod_refused.md"),
};

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    // Any other pod has been let in.
    if pod.stage != Stage::Written {
        return;
    }
    if cx.provenance.has_unknown_amounts() {
        return report.skip(Missing::Variable);
    }
    for kind in [Kind::LimitRange, Kind::ResourceQuota] {
        if !pod.facts.knows(kind) {
            report.skip(Missing::Kind(kind));
        }
    }
    let Some(refusals) = resource_refusals(pod) else { return report.skip(Missing::Unreadable) };
    if refusals.is_empty() {
        return check_replicas(pod, report);
    }
    if pod.is_idle() {
        return;
    }
    for Refusal { resource, path, cause, fix } in refusals {
        report
            .violation(Culprit::Key(resource), path, format!("the API server will refuse the pod: {cause}"))
            .hint(fix);
    }
}

/// A quota may well be meant to hold an autoscaler back, so it is the least replicas that must fit.
fn check_replicas(pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let Some(charge) = charges(pod).into_iter().flatten().min_by_key(|charge| charge.room()) else { return };
    let Some(replicas) = report.replicas_of(pod).filter(|replicas| replicas.least > charge.room()) else { return };
    let message = format!(
        "the API server will refuse {} of {}: {}",
        replicas.least - charge.room(),
        replicas.describe_least(),
        charge.describe()
    );
    report
        .violation(Culprit::Key(charge.resource.into()), FieldPath::of("spec.replicas"), message)
        .extent(Extent::Pods(replicas.least))
        .hint("run fewer or smaller pods, or raise the quota");
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, alone, limit_range, pod, quota, resources, workload};

    fn with_limit(limit: &str) -> Scenario {
        alone().with(&limit_range(limit))
    }

    #[test]
    fn a_request_above_the_default_limit() {
        let scenario = with_limit("type: Container, default: {memory: 512Mi}");
        assert_snapshot!(scenario.report(&pod(&resources("requests: {memory: 2Gi}"))), @"
        warn[pod-refused]: the API server will refuse the pod: container `app` requests 2Gi of `memory`,
            which is above the namespace's default limit of 512Mi
        at spec.containers[0].resources.requests[memory]
        help: give it a limit of at least 2Gi, or request less
        ");
    }

    #[test]
    fn an_init_container_without_what_a_quota_counts() {
        let fields = ["initContainers: [{name: setup}]", &resources("limits: {cpu: 1, memory: 1Gi}")].join(", ");
        let scenario = alone().with(&quota("hard: {limits.cpu: 8, memory: 8Gi}"));
        assert_snapshot!(scenario.report(&pod(&fields)), @"
        warn[pod-refused]: the API server will refuse the pod: container `setup` does not set `limits.cpu`
            and `memory`, which the ResourceQuota `share` counts
        at spec.initContainers[0].resources
        help: set that in every container, init containers too, or give the namespace a LimitRange with
            defaults
        ");
    }

    #[test]
    fn more_replicas_than_the_quota_holds() {
        let manifest = workload("StatefulSet", "replicas: 3", &resources("requests: {cpu: 1}"));
        assert_snapshot!(alone().with(&quota("hard: {requests.cpu: 2500m}")).report(&manifest), @"
        warn[pod-refused]: the API server will refuse 1 of 3 replicas: the ResourceQuota `share` allows
            2500m of `requests.cpu`, and each pod takes 1
        at spec.replicas
        help: run fewer or smaller pods, or raise the quota
        ");
    }

    #[rstest]
    #[case::its_own_limit("type: Container", "requests: {cpu: 2}, limits: {cpu: 1}", "above its limit of 1")]
    #[case::the_maximum_is_the_default("type: Container, max: {cpu: 1}", "requests: {cpu: 2}", "default limit of 1")]
    #[case::above_the_maximum("type: Container, max: {cpu: 1}", "limits: {cpu: 2}", "a maximum of 1")]
    #[case::below_the_minimum("type: Container, min: {cpu: 1}", "requests: {cpu: 100m}", "a request of 100m for `cpu`")]
    #[case::the_ratio(
        "type: Container, maxLimitRequestRatio: {cpu: 1.5}",
        "requests: {cpu: 1}, limits: {cpu: 2}",
        "at most 1.5 times the request"
    )]
    #[case::the_whole_pod("type: Pod, max: {memory: 1Gi}", "", "the pod as a whole has no limit for `memory`")]
    fn a_value_outside_the_range(#[case] limit: &str, #[case] amounts: &str, #[case] words: &str) {
        let finding = with_limit(limit).only_finding(&pod(&resources(amounts)));
        assert_eq!(finding.verdict, "warn:pod-refused");
        finding.assert_says(words);
    }

    #[test]
    fn a_claim_template_outside_the_range() {
        let templates = "volumeClaimTemplates: [{metadata: {name: d}, spec: {resources: {requests: {storage: 1Ti}}}}]";
        let scenario = with_limit("type: PersistentVolumeClaim, max: {storage: 10Gi}");
        scenario.only_finding(&workload("StatefulSet", templates, "")).assert_says("the claim template `d`");
    }

    #[rstest]
    #[case::no_scope("", "", true)]
    #[case::best_effort("scopes: [BestEffort]", "", true)]
    #[case::not_best_effort("scopes: [NotBestEffort]", "", false)]
    #[case::without_a_deadline("scopes: [Terminating]", "", false)]
    #[case::with_a_deadline("scopes: [Terminating]", "activeDeadlineSeconds: 60", true)]
    #[case::of_its_class(OF_CLASS_HIGH, "priorityClassName: high", true)]
    #[case::of_another_class(OF_CLASS_HIGH, "", false)]
    fn a_quota_counts_only_the_pods_of_its_scopes(#[case] scope: &str, #[case] fields: &str, #[case] counts: bool) {
        let scenario = alone().with(&quota(&format!("hard: {{pods: 0}}, {scope}")));
        assert_eq!(scenario.verdicts(&pod(fields)), if counts { "warn:pod-refused" } else { "" });
    }

    const OF_CLASS_HIGH: &str =
        "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}";

    fn counting_cpu() -> Scenario {
        alone().with(&quota("hard: {cpu: 8}"))
    }

    #[rstest]
    #[case::a_limit_stands_for_the_request(counting_cpu(), pod(&resources("limits: {cpu: 1}")))]
    #[case::a_default_fills_it_in(
        counting_cpu().with(&limit_range("type: Container, min: {cpu: 1}")),
        pod(&resources(""))
    )]
    #[case::the_pod_asks_as_a_whole(counting_cpu(), pod("resources: {requests: {cpu: 1}}, containers: [{}]"))]
    #[case::a_limit_range_is_unknown(
        counting_cpu().beside(&limit_range("type: Container, default: {cpu: '${CPU}'}")),
        pod(&resources(""))
    )]
    #[case::the_api_server_has_let_it_in(counting_cpu().at_webhook(), pod(&resources("")))]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }
}
