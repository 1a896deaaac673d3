//! The new pod waits for the port, and the old pod for the new one.

use super::Surge;
use crate::admission::Context;
use crate::check::{Check, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::fit::Capacity;
use crate::policy::Action;
use crate::rules::NO_ROOM;
use crate::rules::shared::report_stuck_update;
use crate::scheduler::AdmittedPod;

pub(super) const RULE: Rule = Rule {
    id: "host-port-rollout",
    summary: "a rolling update can never free a host port for its next pod",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_ROOM,
    checks: &[Check::Pod(Needs::Scheduler, check_replicas), Check::Pod(Needs::WholeObject, check_daemon_set)],
    page: include_str!("host_port_rollout.md"),
};

fn check_replicas(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    if pod.ports.is_empty() || report.replicas_of(pod).is_none() {
        return;
    }
    let offending = OffendingValue::ports(&pod.ports);
    if let Some(violation) = report_stuck_update(pod, &Capacity::of_host_ports(pod), offending, report) {
        violation.related(pod.port_path(None), "one pod per node");
    }
}

fn check_daemon_set(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    if !pod.ports.is_empty()
        && let Some(surge) = Surge::of(pod.object)
    {
        surge.report(OffendingValue::ports(&pod.ports), &format!("which holds {}", pod.describe_ports()), report);
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{GENERAL, alone, in_cluster, node, ports, workload};

    fn on_two_nodes(kind: &str, spec: &str) -> String {
        workload(kind, spec, &format!("{GENERAL}, {}", ports(&[80])))
    }

    #[test]
    fn a_deployment_on_every_node() {
        assert_snapshot!(in_cluster().report(&on_two_nodes("Deployment", "replicas: 2")), @"
        warn[host-port-rollout]: each pod needs host port 80/TCP on a node of its own, and it may use only 2
            nodes, so an update will never finish: with 2 replicas and `maxUnavailable: 25%`, no old pod
            stops before a new one runs
        at spec.strategy.rollingUpdate.maxUnavailable
        at spec.template.spec.containers[0].ports[0].hostPort one pod per node
        help: set `maxUnavailable: 1` in `spec.strategy.rollingUpdate`, or `spec.strategy: {type: Recreate}`
        ");
    }

    #[test]
    fn a_deployment_config() {
        let manifest = on_two_nodes("DeploymentConfig", "replicas: 2, strategy: {rollingParams: {maxSurge: 1}}");
        assert_snapshot!(in_cluster().report(&manifest), @"
        warn[host-port-rollout]: each pod needs host port 80/TCP on a node of its own, and it may use only 2
            nodes, so an update will never finish: with 2 replicas and `maxUnavailable: 0`, no old pod stops
            before a new one runs
        at spec.strategy.rollingParams.maxUnavailable
        at spec.template.spec.containers[0].ports[0].hostPort one pod per node
        help: set `maxUnavailable: 1` in `spec.strategy.rollingParams`, or `spec.strategy: {type: Recreate}`
        ");
    }

    #[test]
    fn a_daemonset_that_surges_needs_no_cluster() {
        let manifest = on_two_nodes("DaemonSet", "updateStrategy: {rollingUpdate: {maxSurge: 1}}");
        assert_snapshot!(alone().report(&manifest), @"
        warn[host-port-rollout]: `maxSurge: 1` starts each new pod beside the old one, which holds host port
            80/TCP, so an update will never finish
        at spec.updateStrategy.rollingUpdate.maxSurge
        help: set `maxSurge: 0` and `maxUnavailable: 1` in `spec.updateStrategy.rollingUpdate`
        ");
    }

    #[rstest]
    #[case::a_quarter_of_three_is_none(3, 3, "{}", true)]
    #[case::a_spare_node(3, 4, "{}", false)]
    #[case::a_quarter_of_four_is_one(4, 4, "{}", false)]
    #[case::one_may_go_but_one_is_pending(4, 3, "{}", true)]
    #[case::both_limits_zero_means_one(3, 3, "{maxSurge: 0, maxUnavailable: 25%}", false)]
    #[case::surge_does_not_help(3, 3, "{maxSurge: 100%, maxUnavailable: 0}", true)]
    #[case::one_node_short(3, 2, "{maxSurge: 0, maxUnavailable: 1}", true)]
    #[case::two_may_go(3, 2, "{maxUnavailable: 2}", false)]
    #[case::no_replicas(0, 1, "{}", false)]
    fn is_stuck_when_nodes_and_unavailable_do_not_exceed_replicas(
        #[case] replicas: u32,
        #[case] nodes: u32,
        #[case] limits: &str,
        #[case] is_stuck: bool,
    ) {
        let cluster: String = (0..nodes).map(|number| node(&format!("n{number}"), "", "")).collect();
        let scenario = alone().with(&cluster).under("rules: {host-port-capacity: ignore}");
        let spec = format!("replicas: {replicas}, strategy: {{rollingUpdate: {limits}}}");
        let expected = if is_stuck { "warn:host-port-rollout" } else { "" };
        assert_eq!(scenario.verdicts(&workload("Deployment", &spec, &ports(&[80]))), expected);
    }

    #[test]
    fn a_blue_green_rollout_needs_every_port_twice() {
        assert_snapshot!(in_cluster().report(&on_two_nodes("Rollout", "replicas: 2, strategy: {blueGreen: {}}")), @"
        warn[host-port-rollout]: each pod needs host port 80/TCP on a node of its own, and it may use only 2
            nodes, so an update will never finish: `spec.strategy.blueGreen` runs two sets of 2 replicas at
            once
        at spec.strategy.blueGreen
        at spec.template.spec.containers[0].ports[0].hostPort one pod per node
        help: use a canary without `trafficRouting` and with `maxUnavailable: 1`, or make room for both sets
        ");
    }

    #[rstest]
    #[case::a_routed_canary("{canary: {maxUnavailable: 1, trafficRouting: {}}}", 2, "warn:host-port-rollout")]
    #[case::a_plain_canary("{canary: {maxUnavailable: 1}}", 2, "")]
    #[case::a_stable_set_that_shrinks(
        "{canary: {maxUnavailable: 1, trafficRouting: {}, dynamicStableScale: true}}",
        2,
        ""
    )]
    #[case::room_for_both_sets("{blueGreen: {}}", 1, "")]
    fn a_rollout_that_switches_traffic_keeps_its_old_set(
        #[case] strategy: &str,
        #[case] replicas: u32,
        #[case] expected: &str,
    ) {
        let manifest = on_two_nodes("Rollout", &format!("replicas: {replicas}, strategy: {strategy}"));
        assert_eq!(in_cluster().verdicts(&manifest), expected);
    }

    #[test]
    fn a_pool_with_room_ends_the_deadlock() {
        let scenario = in_cluster().under("nodePools: [{name: p, labels: {pool: general}, maxNodes: 3}]");
        assert_eq!(scenario.verdicts(&on_two_nodes("Deployment", "replicas: 2")), "");
    }
}
