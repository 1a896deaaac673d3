//! A host port allows one replica a node.

use crate::admission::Context;
use crate::check::{Check, Extent, Needs, OffendingValue, Reporter, Rule, Topic, When};
use crate::policy::Action;
use crate::rules::NO_NODE;
use crate::scheduler::{AdmittedPod, PortRoom};
use crate::syntax::FieldPath;
use crate::text::{count, is_or_are};

pub(super) const RULE: Rule = Rule {
    id: "host-port-capacity",
    summary: "there are more replicas than eligible nodes with the host ports free",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_NODE,
    checks: &[Check::Pod(Needs::Scheduler, check)],
    page: include_str!("host_port_capacity.md"),
};

fn check(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    if pod.ports.is_empty() {
        return;
    }
    let Some(replicas) = report.replicas_of(pod) else { return };
    let PortRoom { usable, taken, slots } = pod.port_room();
    let has_no_node_at_all = usable.is_empty() && *slots == 0;
    if replicas.most <= *slots || has_no_node_at_all {
        return;
    }
    let ports = pod.describe_ports();
    let wanted = replicas.describe_most();
    let cause = if taken.is_empty() {
        let nodes = count(*slots, "eligible node");
        format!("there {} {nodes} for {wanted}: each needs {ports} on a node of its own", is_or_are(*slots))
    } else {
        let nodes = count(usable.len(), "eligible node");
        format!("other pods hold {ports} on {} of {nodes}, which leaves {slots} for {wanted}", taken.len())
    };
    let hint = match slots {
        0 => "choose another port, or other nodes".into(),
        slots => format!("{}, allow more nodes, or use a DaemonSet", replicas.advise_at_most(*slots)),
    };
    let message = format!("{cause}, so {} will stay Pending", replicas.most - slots);
    let violation = report.violation(OffendingValue::ports(&pod.ports), FieldPath::of("spec.replicas"), message);
    violation.related(pod.port_path(None), "one pod a node").extent(Extent::Pods(replicas.most)).hint(hint);
    violation.when(When::short_of(Some(replicas), *slots));
    violation.restates = Some("host-port-conflict");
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
        warn[host-port-capacity]: there are 2 eligible nodes for 3 replicas: each needs host port 80/TCP on
            a node of its own, so 1 will stay Pending
        at spec.replicas
        at spec.template.spec.containers[0].ports[0].hostPort one pod a node
        help: set `replicas: 2`, allow more nodes, or use a DaemonSet
        ");
    }

    #[test]
    fn leads_with_the_pods_that_hold_the_port() {
        assert_snapshot!(in_cluster().report(&workload("StatefulSet", "replicas: 3", &ports(&[443]))), @"
        warn[host-port-capacity]: other pods hold host port 443/TCP on 1 of 3 eligible nodes, which leaves 2
            for 3 replicas, so 1 will stay Pending
        at spec.replicas
        at spec.template.spec.containers[0].ports[0].hostPort one pod a node
        help: set `replicas: 2`, allow more nodes, or use a DaemonSet
        ");
    }

    #[test]
    fn counts_the_maximum_of_an_autoscaler() {
        assert_snapshot!(in_cluster().with(&autoscaler(1, 3)).report(&on_two_nodes("Deployment", 1)), @"
        warn[host-port-capacity]: there are 2 eligible nodes for 3 replicas (`maxReplicas` of
            HorizontalPodAutoscaler shop/app): each needs host port 80/TCP on a node of its own, so 1 will
            stay Pending
        at spec.replicas
        at spec.template.spec.containers[0].ports[0].hostPort one pod a node
        help: set `maxReplicas: 2` in HorizontalPodAutoscaler shop/app, allow more nodes, or use a DaemonSet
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
