//! A host port allows one replica a node.

use crate::admission::Context;
use crate::check::{Check, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::fit::Capacity;
use crate::policy::Action;
use crate::rules::NO_NODE;
use crate::rules::shared::report_shortage;
use crate::scheduler::AdmittedPod;

pub(super) const RULE: Rule = Rule {
    id: "host-port-capacity",
    summary: "there are more replicas than nodes that it may use with the host ports free",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_NODE,
    checks: &[Check::Pod(Needs::Scheduler, check)],
    page: include_str!("host_port_capacity.md"),
};

fn check(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    if pod.ports.is_empty() || report.replicas_of(pod).is_none() {
        return;
    }
    let capacity = Capacity::of_host_ports(pod);
    let has_any_node = capacity.pods > 0 || !pod.nodes_after_volumes().is_empty();
    if has_any_node && let Some(violation) = report_shortage(pod, &capacity, OffendingValue::ports(&pod.ports), report)
    {
        violation.related(pod.port_path(None), "one pod per node").restates = Some("host-port-conflict");
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{GENERAL, Scenario, autoscaler, in_cluster, ports, workload};

    fn on_two_nodes(kind: &str, replicas: u32) -> String {
        workload(kind, &format!("replicas: {replicas}"), &format!("{GENERAL}, {}", ports(&[80])))
    }

    #[test]
    fn silences_the_rollout_rule() {
        assert_snapshot!(in_cluster().report(&on_two_nodes("Deployment", 3)), @"
        warn[host-port-capacity]: each pod needs host port 80/TCP on a node of its own, and it may use only
            2 nodes, so 1 of 3 replicas will stay Pending
        at spec.replicas
        at spec.template.spec.containers[0].ports[0].hostPort one pod per node
        help: let it use more nodes, or use a DaemonSet; or set `replicas: 2`
        ");
    }

    #[test]
    fn leads_with_the_pods_that_hold_the_port() {
        assert_snapshot!(in_cluster().report(&workload("StatefulSet", "replicas: 3", &ports(&[443]))), @"
        warn[host-port-capacity]: other pods hold host port 443/TCP on 1 of the 3 nodes that it may use, so
            1 of 3 replicas will stay Pending
        at spec.replicas
        at spec.template.spec.containers[0].ports[0].hostPort one pod per node
        help: let it use more nodes, or use a DaemonSet; or set `replicas: 2`
        ");
    }

    #[test]
    fn counts_the_maximum_of_an_autoscaler() {
        assert_snapshot!(in_cluster().with(&autoscaler(1, 3)).report(&on_two_nodes("Deployment", 1)), @"
        warn[host-port-capacity]: each pod needs host port 80/TCP on a node of its own, and it may use only
            2 nodes, so at full scale 1 of 3 replicas (`maxReplicas` of HorizontalPodAutoscaler shop/app)
            will stay Pending
        at spec.replicas
        at spec.template.spec.containers[0].ports[0].hostPort one pod per node
        help: let it use more nodes, or use a DaemonSet; or set `maxReplicas: 2` in HorizontalPodAutoscaler
            shop/app
        ");
    }

    #[rstest]
    #[case::one_replica_a_node(in_cluster(), on_two_nodes("StatefulSet", 2))]
    #[case::a_pool_can_add_the_rest(
        in_cluster().under("nodePools: [{name: p, labels: {pool: general}, maxNodes: 3}]"),
        on_two_nodes("StatefulSet", 3)
    )]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }
}
