//! Reports what `admission` finds when it checks a template against its classes, LimitRanges and quotas.

use crate::admission::quotas::{charges, used_up};
use crate::admission::{ClassReference, Context, Refusal, class_references, refusals};
use crate::check::{Check, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::facts::{Lookup, Shortfall};
use crate::fit::Capacity;
use crate::model::Kind;
use crate::policy::Action;
use crate::rules::NO_ROOM;
use crate::rules::shared::report_shortage;
use crate::scheduler::{AdmittedPod, Stage};
use crate::text::count;

pub(super) const RULE: Rule = Rule {
    id: "pod-refused",
    summary: "the API server would refuse the pod for its resources or its priority, or refuses it now",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_ROOM,
    checks: &[Check::Pod(Needs::WholeObject, check)],
    page: include_str!("pod_refused.md"),
};

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    // A pod at any later stage has been admitted already.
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
    let Some(refusals) = refusals(pod, cx.provenance) else { return report.skip(Missing::Unreadable) };
    if refusals.is_empty() {
        if !report_small_quota(pod, report) && cx.provenance.is_stored() {
            check_missing_pods(pod, report);
        }
        return;
    }
    if pod.is_idle() {
        return;
    }
    for Refusal { resource, path, cause, fix } in refusals {
        report
            .violation(OffendingValue::Key(resource), path, format!("{cause}, so the API server will refuse the pod"))
            .hint(fix);
    }
}

/// Says whether it has reported anything.
fn report_small_quota(pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) -> bool {
    let Some(charge) = charges(pod).into_iter().flatten().min_by_key(|charge| charge.room()) else { return false };
    let offending = OffendingValue::Key(charge.resource.into());
    report.replicas_of(pod).is_some()
        && report_shortage(pod, &Capacity::of_empty_quota(charge), offending, report).is_some()
}

/// No pod is Pending, since none is made.
fn check_missing_pods(pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let Some(Shortfall { wanted, made, is_reported }) = Shortfall::of(pod.object, pod.facts) else { return };
    let lead = format!("it has {made} of {}", count(wanted, "pod"));
    if let Some(charge) = used_up(pod, &[]) {
        let message = format!("{}, so the API server refuses the next pod; {lead}", charge.describe_use());
        report
            .violation(OffendingValue::Key(charge.resource.into()), pod.spec_path(), message)
            .hint("raise the quota, or run fewer or smaller pods in the namespace");
        return;
    }
    let is_absent = |class: ClassReference<'_>| pod.facts.find(class.kind, "", class.name) == Lookup::Absent;
    let has_failed_pods =
        || pod.facts.cluster.pods_of(pod.object, pod.facts.work).iter().any(|own| own.rejection().is_some());
    // Those are for `reference-missing` and `kubelet-rejected`.
    if is_reported && !class_references(pod.spec).any(is_absent) && !has_failed_pods() {
        let message = format!("{lead}: the API server refuses the next, or its controller is not running");
        let namespace = pod.namespace();
        report
            .violation(OffendingValue::Object, pod.spec_path(), message)
            .hint(format!("`kubectl get events -n {namespace} --field-selector reason=FailedCreate` shows why"));
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{
        Scenario, alone, in_cluster, limit_range, node, owned_by, pod, quota, ready_pod, resources, with_status,
        workload,
    };

    fn with_limit(limit: &str) -> Scenario {
        alone().with(&limit_range(limit))
    }

    #[test]
    fn a_request_above_the_default_limit() {
        let scenario = with_limit("type: Container, default: {memory: 512Mi}");
        assert_snapshot!(scenario.report(&pod(&resources("requests: {memory: 2Gi}"))), @"
        warn[pod-refused]: container `app` requests 2Gi of `memory`, which is above the namespace's default
            limit of 512Mi, so the API server will refuse the pod
        at spec.containers[0].resources.requests[memory]
        help: give it a limit of at least 2Gi, or request less
        ");
    }

    #[test]
    fn an_init_container_without_what_a_quota_counts() {
        let fields = ["initContainers: [{name: setup}]", &resources("limits: {cpu: 1, memory: 1Gi}")].join(", ");
        let scenario = alone().with(&quota("hard: {limits.cpu: 8, memory: 8Gi}"));
        assert_snapshot!(scenario.report(&pod(&fields)), @"
        warn[pod-refused]: container `setup` does not set `limits.cpu` and `memory`, which the ResourceQuota
            `share` counts, so the API server will refuse the pod
        at spec.initContainers[0].resources
        help: set that in every container, init containers too, or give the namespace a LimitRange with
            defaults
        ");
    }

    #[test]
    fn more_replicas_than_the_quota_holds() {
        let manifest = workload("StatefulSet", "replicas: 3", &resources("requests: {cpu: 1}"));
        assert_snapshot!(alone().with(&quota("hard: {requests.cpu: 2500m}")).report(&manifest), @"
        warn[pod-refused]: the ResourceQuota `share` allows 2500m of `requests.cpu`, and each pod takes 1,
            so the API server will refuse 1 of 3 replicas
        at spec.replicas
        help: request less, or raise the quota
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
        let scenario = in_cluster().with(&quota(&format!("hard: {{pods: 0}}, {scope}")));
        assert_eq!(scenario.verdicts(&pod(fields)), if counts { "warn:pod-refused" } else { "" });
    }

    const OF_CLASS_HIGH: &str =
        "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}";

    fn counting_cpu() -> Scenario {
        in_cluster().with(&quota("hard: {cpu: 8}"))
    }

    #[rstest]
    #[case::a_limit_stands_for_the_request(counting_cpu(), pod(&resources("limits: {cpu: 1}")), "")]
    #[case::a_default_fills_it_in(
        counting_cpu().with(&limit_range("type: Container, min: {cpu: 1}")),
        pod(&resources("")),
        ""
    )]
    #[case::the_pod_asks_as_a_whole(counting_cpu(), pod("resources: {requests: {cpu: 1}}, containers: [{}]"), "")]
    #[case::a_limit_range_is_unknown(
        counting_cpu().beside(&limit_range("type: Container, default: {cpu: '${CPU}'}")),
        pod(&resources("")),
        "skipped:Unreadable"
    )]
    #[case::the_api_server_has_let_it_in(counting_cpu().at_webhook(), pod(&resources("")), "")]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String, #[case] expected: &str) {
        assert_eq!(scenario.verdicts(&manifest), expected);
    }

    #[rstest]
    #[case::a_device_without_a_limit(resources("requests: {example.com/gpu: 1}"), "and has no limit for it")]
    #[case::part_of_a_device(resources("limits: {example.com/gpu: 500m}"), "not a whole number")]
    #[case::no_resource(resources("limits: {memroy: 1Gi}"), "did you mean `memory`?")]
    #[case::huge_pages_alone(resources("limits: {hugepages-2Mi: 4Mi}"), "without any CPU or memory")]
    #[case::the_pod_asks_for_less(
        format!("resources: {{requests: {{cpu: 1}}}}, {}", resources("requests: {cpu: 2}")),
        "requests 1 of `cpu`, and its containers together 2"
    )]
    #[case::the_pod_allows_less(
        format!("resources: {{limits: {{cpu: 1}}}}, {}", resources("requests: {cpu: 1}, limits: {cpu: 2}")),
        "has a limit of 1 of `cpu`, and a container's limit is 2"
    )]
    #[case::a_priority("priority: 1000".into(), "a pod without a PriorityClass has 0")]
    #[case::a_priority_of_zero("priority: 0, priorityClassName: system-node-critical".into(), "`priority: 0`")]
    #[case::a_preemption_policy("preemptionPolicy: Never".into(), "has `PreemptLowerPriority`")]
    #[case::another_port_on_the_host_network(
        "hostNetwork: true, containers: [{ports: [{containerPort: 80, hostPort: 81}]}]".into(),
        "`hostPort: 81` for the port 80"
    )]
    #[case::an_overhead("overhead: {cpu: 1}".into(), "`overhead`")]
    fn what_is_refused_in_any_namespace(#[case] fields: String, #[case] words: &str) {
        let finding = alone().only_finding(&workload("Deployment", "", &fields));
        assert_eq!(finding.verdict, "warn:pod-refused");
        finding.assert_says(words);
    }

    #[rstest]
    #[case::on_gke("cloud.google.com/gke-nodepool: a", "", "warn:pod-refused")]
    #[case::with_a_quota_for_it("cloud.google.com/gke-nodepool: a", "system-cluster-critical", "")]
    #[case::elsewhere("", "", "")]
    fn a_system_class_needs_a_quota(#[case] labels: &str, #[case] covered: &str, #[case] expected: &str) {
        let scope = OF_CLASS_HIGH.replace("high", &format!("high, '{covered}'"));
        let scenario = alone().with(&node("a", labels, "")).with(&quota(&scope)).with(&limit_range("type: Pod"));
        assert_eq!(scenario.verdicts(&workload("Job", "", "priorityClassName: system-cluster-critical")), expected);
    }

    /// A ReplicaSet that has one of its three pods.
    fn short_of_pods(status: &str) -> Scenario {
        let pod = ready_pod(&format!("name: app-x, {}", owned_by("ReplicaSet", "app")), "nodeName: worker-1");
        in_cluster().with(&with_status(&workload("ReplicaSet", "replicas: 3", ""), status)).with(&pod)
    }

    #[test]
    fn an_audit_finds_a_quota_that_others_have_used_up() {
        let used_up = with_status(&quota("hard: {pods: 4}"), "used: {pods: 4}");
        assert_snapshot!(short_of_pods("").with(&used_up).audit_report("app"), @"
        warn[pod-refused]: the ResourceQuota `share` allows 4 of `pods`, and each pod takes 1, but 4 is used
            already, so the API server refuses the next pod; it has 1 of 3 pods
        at spec.template.spec
        help: raise the quota, or run fewer or smaller pods in the namespace
        ");
    }

    #[rstest]
    #[case::its_controller_says_so("conditions: [{type: ReplicaFailure, status: 'True'}]", true)]
    #[case::it_was_just_scaled("replicas: 1", false)]
    #[case::there_is_no_status("", false)]
    fn an_audit_finds_pods_that_are_not_made(#[case] status: &str, #[case] is_reported: bool) {
        assert_eq!(short_of_pods(status).audit_report("app").contains("reason=FailedCreate"), is_reported);
    }

    #[rstest]
    #[case::its_status_says_so("", "replicas: 1", true)]
    #[case::the_facts_lack_a_pod("", "replicas: 2", false)]
    #[case::it_waits_after_each_pod("minReadySeconds: 300", "replicas: 1", false)]
    fn a_stateful_set_has_only_its_counts(#[case] fields: &str, #[case] status: &str, #[case] is_reported: bool) {
        let set = with_status(&workload("StatefulSet", &format!("replicas: 2, {fields}"), ""), status);
        let pod = ready_pod(&format!("name: app-0, {}", owned_by("StatefulSet", "app")), "nodeName: worker-1");
        assert_eq!(in_cluster().with(&set).with(&pod).audit_report("app").contains("[pod-refused]"), is_reported);
    }
}
