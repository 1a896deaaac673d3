//! A host port allows one replica a node.

use crate::admission::Context;
use crate::check::{Check, Culprit, Extent, Needs, Reporter, Rule, Topic};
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
    let Some(replicas) = pod.object.replicas() else { return };
    if pod.ports.is_empty() {
        return;
    }
    let PortRoom { usable, slots, .. } = pod.port_room();
    let has_no_node_at_all = usable.is_empty() && *slots == 0;
    if replicas <= *slots || has_no_node_at_all {
        return;
    }
    let message = format!(
        "there {} {} for {}: each needs {} on a node of its own, so {} will stay Pending",
        is_or_are(*slots),
        count(*slots, "eligible node"),
        count(replicas, "replica"),
        pod.describe_ports(),
        replicas - slots
    );
    let hint = match slots {
        0 => "choose another port, or other nodes".into(),
        slots => format!("set `replicas: {slots}`, allow more nodes, or use a DaemonSet"),
    };
    report
        .violation(Culprit::ports(&pod.ports), FieldPath::of("spec.replicas"), message)
        .related(pod.port_path(None), "one pod a node")
        .extent(Extent::Pods(replicas))
        .hint(hint);
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{GENERAL, Scenario, in_cluster, ports, workload};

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
