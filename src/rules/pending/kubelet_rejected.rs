//! A pod that its kubelet refuses is Failed, not Pending, and its controller makes another to the same end.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use crate::admission::Context;
use crate::check::{Check, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::facts::wanted_pods;
use crate::index::{NodeSet, PodRef};
use crate::model::{Kind, Phase};
use crate::policy::Action;
use crate::scheduler::AdmittedPod;
use crate::text::{count, listed, quoted};

pub(super) const RULE: Rule = Rule {
    id: "kubelet-rejected",
    summary: "an audit finds a workload that is short of pods, and kubelets have refused its pods",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::WholeObject, check)],
    page: include_str!("kubelet_rejected.md"),
};

/// Longer than a Job waits between two tries.
const QUIET_TIME: SignedDuration = SignedDuration::from_mins(10);

fn check(cx: &Context<'_>, template: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    if !cx.provenance.is_stored() || !cx.object.kind().is_workload() {
        return;
    }
    let pods = cx.facts.cluster.pods_of(cx.object, cx.facts.work);
    let (mut rejected, others): (Vec<PodRef<'_>>, Vec<_>) = pods.into_iter().partition(|pod| pod.rejection().is_some());
    if rejected.is_empty() {
        return;
    }
    let last_rejection = rejected.iter().filter_map(|pod| pod.created()).max();
    // A pod that is still starting may be the next to be refused, unless that last happened long before it.
    let is_long_after = |pod: &PodRef<'_>| {
        pod.created().zip(last_rejection).is_some_and(|(own, last)| own.duration_since(last) > QUIET_TIME)
    };
    let has_started = |pod: &PodRef<'_>| pod.is_running() && (pod.phase() != Phase::Pending || is_long_after(pod));
    let started: Vec<PodRef<'_>> = others.into_iter().filter(has_started).collect();
    // Failed pods stay for long, so by themselves they say nothing about today.
    if cx.object.kind() == Kind::DaemonSet {
        let served: NodeSet = started.iter().filter_map(|pod| pod.node()).collect();
        rejected.retain(|pod| pod.node().is_some_and(|node| !served.contains(node)));
    } else if wanted_pods(cx.object, cx.facts).is_none_or(|wanted| started.len() as i64 >= wanted) {
        return;
    }
    let Some(latest) = rejected.iter().max_by_key(|pod| (pod.created(), pod.name())) else { return };
    let reasons: BTreeSet<&str> = rejected.iter().filter_map(|pod| pod.rejection()).collect();
    let nodes: NodeSet = rejected.iter().filter_map(|pod| pod.node()).collect();
    let message = format!(
        "kubelets have refused {} with {}, on {}, so it is short of pods",
        count(rejected.len(), "pod"),
        listed(reasons.iter().map(quoted)),
        cx.facts.describe_nodes(&nodes),
    );
    let offending_values: Vec<OffendingValue> =
        reasons.into_iter().map(|reason| OffendingValue::Text(reason.into())).collect();
    report.violation(offending_values, template.spec_path(), message).hint(format!(
        "`kubectl describe pod {} -n {}` has the kubelet's words",
        latest.name(),
        latest.namespace()
    ));
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, in_cluster, owned_by, pod_in_state, ready_pod, workload};

    fn with_failed_pod(kind: &str, reason: &str) -> Scenario {
        let meta = format!("name: app-x, {}", owned_by(kind, "app"));
        let failed = pod_in_state(&meta, "nodeName: worker-1", &format!("phase: Failed, reason: {reason}"));
        in_cluster().with(&workload(kind, "", "")).with(&failed)
    }

    #[test]
    fn no_pod_has_been_let_in() {
        assert_snapshot!(with_failed_pod("ReplicaSet", "SysctlForbidden").audit_report("app"), @"
        warn[kubelet-rejected]: kubelets have refused 1 pod with `SysctlForbidden`, on worker-1, so it is
            short of pods
        at spec.template.spec
        help: `kubectl describe pod app-x -n shop` has the kubelet's words
        ");
    }

    #[rstest]
    #[case::another_pod_runs("ReplicaSet", "worker-2", false)]
    #[case::a_daemon_runs_there_now("DaemonSet", "worker-1", false)]
    #[case::a_daemon_runs_only_elsewhere("DaemonSet", "worker-2", true)]
    fn an_old_failure_counts_only_while_a_pod_is_missing(#[case] kind: &str, #[case] node: &str, #[case] fires: bool) {
        let running = ready_pod(&format!("name: app-y, {}", owned_by(kind, "app")), &format!("nodeName: {node}"));
        let report = with_failed_pod(kind, "OutOfcpu").with(&running).audit_report("app");
        assert_eq!(report.contains("[kubelet-rejected]"), fires, "{report}");
    }

    #[test]
    fn a_pod_that_starts_long_after_the_failure_has_been_let_in() {
        let made = |name: &str, month: u8, status: &str| {
            let meta = format!("name: {name}, creationTimestamp: '2027-0{month}-01T00:00:00Z'");
            pod_in_state(&[meta, owned_by("ReplicaSet", "app")].join(", "), "nodeName: worker-1", status)
        };
        let failed =
            in_cluster().with(&workload("ReplicaSet", "", "")).with(&made("a", 1, "phase: Failed, reason: OutOfcpu"));
        assert_ne!(failed.with(&made("b", 1, "phase: Pending")).audit_report("app"), "");
        assert_eq!(failed.with(&made("b", 2, "phase: Pending")).audit_report("app"), "");
    }

    #[test]
    fn an_evicted_pod_had_been_let_in_unless_its_kubelet_says_otherwise() {
        assert_ne!(with_failed_pod("ReplicaSet", "Evicted, message: 'Pod was rejected: x'").audit_report("app"), "");
        assert_eq!(with_failed_pod("ReplicaSet", "Evicted").audit_report("app"), "");
    }
}
