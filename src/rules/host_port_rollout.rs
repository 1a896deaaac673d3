use super::Violation;
use super::prelude::*;
use crate::model::{Kind, Rolling};

pub(super) const RULE: Rule = Rule {
    id: "host-port-rollout",
    topic: Topic::Prediction,
    summary: "a rolling update can never free a host port for its next pod",
    explanation: "The new pod waits for the port, and the old pod waits for the new one. A Deployment is stuck when \
        eligible nodes plus `maxUnavailable` do not exceed its replicas; the default of 25% rounds down to 0 \
        below four replicas. A DaemonSet with `maxSurge` is always stuck, which needs no cluster to tell.",
    examples: Examples::in_cluster(
        Example::Workload(
            "Deployment",
            "replicas: 2",
            "
            nodeSelector: {pool: general}
            containers:
              - name: app
                image: example.com/app:1
                ports: [{containerPort: 8080, hostPort: 8080}]",
        ),
        Example::Workload(
            "Deployment",
            "
            replicas: 2
            strategy: {rollingUpdate: {maxUnavailable: 1}}",
            "
            nodeSelector: {pool: general}
            containers:
              - name: app
                image: example.com/app:1
                ports: [{containerPort: 8080, hostPort: 8080}]",
        ),
    ),
    checks: &[Check::Scheduling(check), Check::WholePod(check_daemon)],
    follows: &[
        "selector-invalid",
        "selector-conflict",
        "affinity-unsatisfiable",
        "no-matching-node",
        "host-port-capacity",
    ],
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    if pod.ports.is_empty() || pod.object.replicas().is_none() {
        return;
    }
    let (slots, ports) = (pod.port_room().slots, pod.describe_ports());
    let cause = format!("its pods hold {ports} on every eligible node ({slots})");
    if let Some(violation) = report_deadlock(pod, slots, &ports, &cause, report) {
        violation.also(pod.port_path(None), "one pod a node");
    }
}

fn check_daemon(pod: &PodView<'_>, report: &mut Report) {
    if !pod.ports.is_empty() {
        let ports = pod.describe_ports();
        report_surge(pod, &ports, &format!("which holds {ports}"), report);
    }
}

/// Reports an update that cannot go on when only `slots` pods, old and new, can run at once.
pub(super) fn report_deadlock<'r>(
    pod: &PodView<'_>,
    slots: i64,
    value: &str,
    cause: &str,
    report: &'r mut Report,
) -> Option<&'r mut Violation> {
    let (replicas, rolling) = (pod.object.replicas()?, pod.object.as_workload()?.rolling(pod.object.kind())?);
    if slots == 0 || !rolling.deadlocks(replicas, slots) {
        return None;
    }
    let message = format!(
        "a rolling update will never finish: {cause}, and `maxUnavailable: {}` lets {} of {} go first",
        rolling.max_unavailable,
        rolling.unavailable(replicas)?,
        count(replicas, "replica")
    );
    let recreate = if pod.object.kind() == Kind::Rollout { "" } else { ", or `spec.strategy: {type: Recreate}`" };
    let hint = format!("set `maxUnavailable: {}` in `{}`{recreate}", replicas - slots + 1, rolling.field);
    Some(report.add(value, FieldPath::of(rolling.field).field("maxUnavailable"), message).hint(hint))
}

/// Reports a DaemonSet that starts each new pod beside an old one that leaves no room for it.
pub(super) fn report_surge(pod: &PodView<'_>, value: &str, obstacle: &str, report: &mut Report) {
    let rolling =
        pod.object.as_workload().filter(|_| pod.is_daemon()).and_then(|daemon| daemon.rolling(Kind::DaemonSet));
    if let Some(Rolling { max_surge, field, .. }) = rolling.filter(|rolling| rolling.max_surge.rounded_up(1) > Some(0))
    {
        let message = format!(
            "an update will never finish: `maxSurge: {max_surge}` starts each new pod beside the old one, {obstacle}"
        );
        report
            .add(value, FieldPath::of(field).field("maxSurge"), message)
            .hint(format!("set `maxSurge: 0` and `maxUnavailable: 1` in `{field}`"));
    }
}
