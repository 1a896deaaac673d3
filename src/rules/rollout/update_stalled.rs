//! A StatefulSet or a DaemonSet replaces no further pod while it waits for one that will never be ready.

use crate::admission::Context;
use crate::check::{Check, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::facts::Facts;
use crate::index::{NodeSet, PodRef};
use crate::model::{Kind, Object, Rolling, UNREACHABLE, ordinal};
use crate::policy::Action;
use crate::scheduler::{AdmittedPod, WhichTaints};
use crate::syntax::FieldPath;
use crate::text::count;

pub(super) const RULE: Rule = Rule {
    id: "update-stalled",
    summary: "a StatefulSet's or DaemonSet's update waits for an old pod that is not ready, or for a dead node",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::WholeObject, check)],
    page: include_str!("update_stalled.md"),
};

const REVISION_LABEL: &str = "controller-revision-hash";

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    match pod.object.kind() {
        Kind::StatefulSet => check_stateful_set(cx, pod.object, report),
        Kind::DaemonSet => check_daemon_set(cx, pod, report),
        _ => {}
    }
}

fn dead_nodes(facts: Facts<'_>) -> NodeSet {
    NodeSet::union(facts.cluster.nodes.taints().with_key(UNREACHABLE).map(|(_, nodes)| nodes))
}

fn check_stateful_set(cx: &Context<'_>, set: &Object, report: &mut Reporter<'_>) {
    let Some(workload) = set.as_workload() else { return };
    let is_rolling =
        workload.spec.update_strategy.as_ref().is_none_or(|own| matches!(&*own.name, "" | "RollingUpdate"));
    // A manifest does not show whether it changes the template, so it counts only while an update is under way.
    let stored = cx.facts.stored(Kind::StatefulSet, &set.meta.namespace, &set.meta.name).and_then(Object::as_workload);
    let Some(newest) = stored.map(|stored| &stored.status.update_revision).filter(|newest| !newest.is_empty()) else {
        return;
    };
    if !is_rolling {
        return;
    }
    let mut pods = cx.facts.pods_of(set);
    pods.sort_by_key(|pod| ordinal(pod.name()));
    let is_old = |pod: &PodRef<'_>| pod.labels().get(REVISION_LABEL).is_some_and(|revision| revision != newest);
    let Some(next) = pods.iter().rfind(|pod| is_old(pod) && ordinal(pod.name()) >= Some(workload.partition())) else {
        return;
    };
    let dead = dead_nodes(cx.facts);
    let is_on_a_dead_node = |pod: &PodRef<'_>| pod.node().is_some_and(|node| dead.contains(node));
    let holds_it_up = |pod: &&PodRef<'_>| {
        let is_waited_for = workload.is_ordered() || ordinal(pod.name()) >= ordinal(next.name());
        let is_broken = workload.is_ordered() && is_old(pod) && pod.is_unready() && !pod.is_terminating();
        is_broken || (is_waited_for && is_on_a_dead_node(pod))
    };
    let Some(stuck) = pods.iter().find(holds_it_up) else { return };
    let name = stuck.name();
    let (cause, hint) = if is_on_a_dead_node(stuck) {
        ("is on a dead node", "delete that Node, or taint it `node.kubernetes.io/out-of-service`".into())
    } else {
        ("is of an older revision and is not ready", format!("delete the pod {name}, which then gets the new template"))
    };
    let message = format!("the pod {name} {cause}, so the StatefulSet's update cannot go on");
    report.violation(OffendingValue::Name(name.into()), FieldPath::of("spec.template"), message).hint(hint);
}

/// The pod of a dead node is deleted first, never goes, and counts as unavailable from then on.
fn check_daemon_set(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let dead = dead_nodes(cx.facts);
    let Some(Rolling { max_surge, max_unavailable, field, .. }) = pod.object.rolling() else { return };
    if dead.is_empty() || !max_surge.is_zero() {
        return;
    }
    let is_on_a_dead_node = |own: &PodRef<'_>| own.node().is_some_and(|node| dead.contains(node));
    let (lost, living): (Vec<PodRef<'_>>, Vec<_>) =
        cx.facts.pods_of(pod.object).into_iter().partition(is_on_a_dead_node);
    // The controller takes a percentage of the nodes that should get a pod, which a dead one does only if tolerated.
    let repelling = pod.repelling_nodes(WhichTaints::All);
    let tolerated = lost.iter().filter_map(|own| own.node()).filter(|node| !repelling.contains(*node)).count();
    let Some(allowed) = max_unavailable.rounded_up((living.len() + tolerated) as i64) else { return };
    if living.is_empty() || (lost.len() as i64) < allowed.max(1) {
        return;
    }
    let is_under_way = lost.iter().any(|own| own.is_terminating());
    if cx.provenance.is_stored() && !is_under_way {
        return;
    }
    let nodes: NodeSet = lost.iter().filter_map(|own| own.node()).collect();
    let message = format!(
        "it has {} on dead nodes{}, which uses up `maxUnavailable: {max_unavailable}`, so {}",
        count(lost.len(), "pod"),
        cx.facts.names_in_brackets(&nodes),
        if is_under_way { "its update cannot go on" } else { "an update will replace no running pod" },
    );
    report
        .violation(OffendingValue::Object, FieldPath::of(field).field("maxUnavailable"), message)
        .hint(format!("delete the dead Nodes, or set `maxUnavailable: {}`", lost.len() + 1));
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, in_cluster, node, owned_by, pod_in_state, ready_pod, with_status, workload};

    const DEAD: &str = "taints: [{key: node.kubernetes.io/unreachable, effect: NoSchedule}]";
    const DELETED: &str = "deletionTimestamp: '2027-01-01T00:00:00Z'";

    fn meta(kind: &str, name: &str, revision: &str) -> String {
        format!("name: {name}, labels: {{controller-revision-hash: {revision}}}, {}", owned_by(kind, "app"))
    }

    /// Revision `c` is the newest. The pod app-1 has this revision, and is not ready.
    fn with_unready_pod(fields: &str, revision: &str) -> Scenario {
        in_cluster()
            .with(&with_status(&workload("StatefulSet", &format!("replicas: 2, {fields}"), ""), "updateRevision: c"))
            .with(&ready_pod(&meta("StatefulSet", "app-0", "a"), "nodeName: worker-1"))
            .with(&pod_in_state(&meta("StatefulSet", "app-1", revision), "nodeName: worker-2", "phase: Running"))
    }

    #[test]
    fn the_broken_pod_of_an_earlier_release() {
        assert_snapshot!(with_unready_pod("", "b").audit_report("app"), @"
        warn[update-stalled]: the pod app-1 is of an older revision and is not ready, so the StatefulSet's
            update cannot go on
        at spec.template
        help: delete the pod app-1, which then gets the new template
        ");
    }

    #[rstest]
    #[case::the_new_pod_is_starting("", "c")]
    #[case::in_parallel("podManagementPolicy: Parallel", "b")]
    #[case::by_hand("updateStrategy: {type: OnDelete}", "b")]
    #[case::held_by_the_partition("updateStrategy: {rollingUpdate: {partition: 2}}", "b")]
    fn an_unready_pod_stalls_nothing(#[case] fields: &str, #[case] revision: &str) {
        assert_eq!(with_unready_pod(fields, revision).audit_report("app"), "");
    }

    #[test]
    fn a_dead_node_stalls_even_a_parallel_set() {
        let report = with_unready_pod("podManagementPolicy: Parallel", "b").with(&node("worker-2", "", DEAD));
        assert!(report.audit_report("app").contains("the pod app-1 is on a dead node"));
    }

    fn with_dead_daemon(deleted: &str) -> Scenario {
        let lost = format!("{}, {deleted}", meta("DaemonSet", "app-b", "a"));
        in_cluster()
            .with(&[node("worker-2", "", DEAD), workload("DaemonSet", "", "")].concat())
            .with(&ready_pod(&meta("DaemonSet", "app-a", "a"), "nodeName: worker-1"))
            .with(&pod_in_state(&lost, "nodeName: worker-2", "phase: Running"))
    }

    #[test]
    fn a_dead_node_uses_up_what_may_be_unavailable() {
        assert_snapshot!(with_dead_daemon("").report(&workload("DaemonSet", "", "")), @"
        warn[update-stalled]: it has 1 pod on dead nodes (worker-2), which uses up `maxUnavailable: 1`, so
            an update will replace no running pod
        at spec.updateStrategy.rollingUpdate.maxUnavailable
        help: delete the dead Nodes, or set `maxUnavailable: 2`
        ");
        let roomy = workload("DaemonSet", "updateStrategy: {rollingUpdate: {maxUnavailable: 2}}", "");
        assert_eq!(with_dead_daemon("").verdicts(&roomy), "");
    }

    #[test]
    fn an_audit_reports_a_daemonset_only_once_its_update_has_begun() {
        assert_eq!(with_dead_daemon("").audit_report("app"), "");
        assert!(with_dead_daemon(DELETED).audit_report("app").contains("its update cannot go on"));
    }
}
