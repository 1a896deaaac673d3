//! An audit must not be clean while a pod waits for a node.

use crate::admission::{Context, with_pods_of};
use crate::check::{Check, Missing, Needs, OffendingValue, Reporter, Rule, Topic, When};
use crate::fit::Diagnosis;
use crate::index::PodRef;
use crate::model::Unscheduled;
use crate::policy::Action;
use crate::scheduler::AdmittedPod;
use crate::scheduler::filters::Filters;
use crate::text::{clip, count, is_or_are, quoted};

pub(super) const RULE: Rule = Rule {
    id: "pod-pending",
    summary: "an audit finds a pod that waits for a node, and no other finding says why",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[
        "selector-invalid",
        "selector-conflict",
        "affinity-unsatisfiable",
        "no-matching-node",
        "reference-missing",
        "daemonset-namespace-selector",
        "daemonset-unfit-node",
        "host-port-conflict",
        "host-port-capacity",
        "host-port-rollout",
        "anti-affinity-rollout",
        "resource-rollout",
        "spread-capacity",
        "pod-affinity-unmatched",
        "claim-exclusive",
        "claim-unbindable",
        "volume-node-conflict",
    ],
    checks: &[Check::Pod(Needs::WholeObject, check)],
    page: include_str!("pod_pending.md"),
};

const MAX_MESSAGE_CHARS: usize = 400;

fn check(cx: &Context<'_>, template: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let waiting = cx.provenance.pods().waiting;
    // The Pending pods belong to the whole object, so only its first template reports them.
    let is_first = || template.object.pods().next().is_some_and(|first| first.site.spec_path() == template.spec_path());
    if waiting.is_empty() || !is_first() {
        return;
    }
    if cx.facts.known_nodes().is_none() {
        return report.skip(Missing::Nodes);
    }
    let mut overdue = cx.provenance.pods().overdue.iter().filter(|pod| pod.spec().scheduling_gates.is_empty());
    let found = without_a_node(cx, report).or_else(|| overdue.next().map(|pod| (*pod, why_overdue(*pod))));
    let Some((pod, mut diagnosis)) = found else { return };
    let pools = diagnosis.pools.take().map(|pools| format!("; {pools}")).unwrap_or_default();
    let cause =
        format!("{} ({} {} Pending){pools}", diagnosis.cause, count(waiting.len(), "pod"), is_or_are(waiting.len()));
    let violation = report
        .no_node(OffendingValue::Object, Diagnosis { cause, field: template.spec_path(), related: None, ..diagnosis });
    violation.notes.push(format!("`berth explain pod/{} -n {}` goes through the nodes", pod.name(), pod.namespace()));
    // If all its replicas have a node, the pod is the extra one of an update.
    let placed = cx.provenance.pods().bound.len() as i64;
    if template.replicas().is_some_and(|replicas| placed < replicas.least) {
        violation.when(When::Now);
    }
}

/// The first waiting pod that fits no node now.
fn without_a_node<'a>(cx: &Context<'a>, report: &mut Reporter<'_>) -> Option<(PodRef<'a>, Diagnosis)> {
    let diagnose = |pod: &AdmittedPod<'_>| {
        let filters = Filters::new(pod, pod.all_claims());
        filters.run().feasible.is_empty().then(|| Diagnosis::now(cx, &filters))
    };
    for alike in cx.provenance.pods().waiting.chunk_by(|one, next| one.has_spec_of(*next)) {
        let Some(pod) = alike.first().filter(|pod| pod.spec().scheduling_gates.is_empty()) else { continue };
        if !pod.spec().uses_default_scheduler() {
            report.skip(Missing::Scheduler);
            continue;
        }
        let object = pod.to_object(&cx.facts.cluster.nodes);
        if let Some(diagnosis) = with_pods_of(&object, cx.effective, cx.facts, diagnose).pop().flatten() {
            return Some((*pod, diagnosis));
        }
    }
    None
}

/// For a pod that has waited long, although Berth knows of nothing in its way.
fn why_overdue(pod: PodRef<'_>) -> Diagnosis {
    let (name, spec) = (pod.name(), pod.spec());
    let cause = match pod.unscheduled() {
        Some(Unscheduled { message, .. }) => {
            format!("the scheduler says of {name}: {}", clip(&message, MAX_MESSAGE_CHARS))
        }
        None if spec.uses_default_scheduler() => {
            format!("no scheduler has looked at {name}; kube-scheduler may be down")
        }
        None => {
            format!("no scheduler has looked at {name}; {} may be down, or misspelled", quoted(&spec.scheduler_name))
        }
    };
    Diagnosis { cause, remedy: "look at the pod's events, and at the scheduler's log".into(), ..Diagnosis::default() }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, autoscaler, in_cluster, owned_by, pod_in_state, pod_with, resources, workload};

    /// A StatefulSet of one pod that has no node, and a pod that takes three of edge-1's four CPUs.
    fn waiting(fields: &str) -> Scenario {
        let fields = ["nodeSelector: {pool: edge}", fields].join(", ");
        in_cluster()
            .with(&pod_with("name: hog", &format!("nodeName: edge-1, {}", resources("requests: {cpu: 3}"))))
            .with(&workload("StatefulSet", "", &fields))
            .with(&pod_with(&format!("name: app-0, {}", owned_by("StatefulSet", "app")), &fields))
    }

    #[test]
    fn the_cluster_is_full() {
        assert_snapshot!(waiting(&resources("requests: {cpu: 2}")).audit_report("app"), @"
        warn[pod-pending]: no node that it may use has 2 of `cpu` free (1 pod is Pending)
        at spec.template.spec
        note: the scheduler says: 0/5 nodes are available: 1 Insufficient cpu, 2 node(s) didn't match Pod's
            node affinity/selector, 2 node(s) had untolerated taint(s).
        note: `berth explain pod/app-0 -n shop` goes through the nodes
        help: add a node, or lower its requests
        ");
    }

    #[test]
    fn a_template_that_a_mutation_changes_is_still_reported() {
        let scenario = waiting(&resources("requests: {cpu: 2}")).under("podDefaults: [{tolerations: [{key: a}]}]");
        assert!(scenario.audit_report("app").starts_with("warn[pod-pending]"));
    }

    #[test]
    fn another_finding_says_why() {
        let report = waiting(&resources("requests: {cpu: 9}")).audit_report("app");
        assert!(report.starts_with("warn[no-matching-node]") && !report.contains("pod-pending"), "{report}");
    }

    #[rstest]
    #[case::no_replica_runs("", true)]
    #[case::the_update_is_under_way("nodeName: edge-1", false)]
    fn a_stuck_update_explains_only_its_extra_pod(#[case] old_pod: &str, #[case] is_reported: bool) {
        let fields = ["nodeSelector: {pool: edge}", &resources("requests: {cpu: 3}")].join(", ");
        let own = |name: &str, more: &str| {
            pod_with(&format!("name: {name}, {}", owned_by("ReplicaSet", "app-1")), &[&fields, more].join(", "))
        };
        let scenario = in_cluster()
            .with(&pod_with("name: hog", &format!("nodeName: edge-1, {}", resources("requests: {cpu: 3}"))))
            .with(&[workload("Deployment", "", &fields), own("old", old_pod), own("new", "")].concat());
        let report = scenario.audit_report("app");
        assert!(report.starts_with("warn[resource-rollout]"), "{report}");
        assert_eq!(report.contains("pod-pending"), is_reported, "{report}");
    }

    #[test]
    fn a_shortage_at_the_autoscalers_most_does_not_explain_the_first_replica() {
        let fields =
            "nodeSelector: {pool: edge}, containers: [{ports: [{hostPort: 81}], resources: {requests: {cpu: 2}}}]";
        let scenario = in_cluster()
            .with(&pod_with("name: hog", &format!("nodeName: edge-1, {}", resources("requests: {cpu: 3}"))))
            .with(&[workload("Deployment", "", fields), autoscaler(1, 9)].concat())
            .with(&pod_with(&format!("name: new, {}", owned_by("ReplicaSet", "app-1")), fields));
        let report = scenario.audit_report("app");
        assert!(report.contains("[host-port-capacity]") && report.contains("[pod-pending]"), "{report}");
    }

    #[rstest]
    #[case::about_to_be_scheduled(resources("requests: {cpu: 1}"))]
    #[case::gated(format!("schedulingGates: [{{name: a}}], {}", resources("requests: {cpu: 2}")))]
    #[case::another_scheduler(format!("schedulerName: other, {}", resources("requests: {cpu: 2}")))]
    fn is_silent(#[case] fields: String) {
        assert_eq!(waiting(&fields).audit_report("app"), "");
    }

    #[rstest]
    #[case::just_made("11:59:30", "", "", "")]
    #[case::no_scheduler("11:50:00", "", "", "no scheduler has looked at app; kube-scheduler may be down")]
    #[case::no_such_scheduler("11:50:00", "schedulerName: vulcano", "", "`vulcano` may be down, or misspelled")]
    #[case::it_knows_better("11:50:00", "", UNSCHEDULABLE, "the scheduler says of app: cannot allocate")]
    #[case::gated("11:50:00", "schedulingGates: [{name: a}]", "", "")]
    fn a_pod_that_would_fit(#[case] made: &str, #[case] fields: &str, #[case] status: &str, #[case] words: &str) {
        let pod = pod_in_state(&format!("name: app, creationTimestamp: '2027-06-30T{made}Z'"), fields, status);
        let report = in_cluster().with(&pod).audit_report("app").replace("\n    ", " ");
        assert!(report.contains(words) && report.is_empty() == words.is_empty(), "{report}");
    }

    const UNSCHEDULABLE: &str = "conditions: [{type: PodScheduled, status: 'False', message: cannot allocate}]";
}
