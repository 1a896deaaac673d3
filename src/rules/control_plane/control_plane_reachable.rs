//! Where the control plane has no taint, any pod without a selector may land on it.

use super::{is_steered, running_there};
use crate::admission::Context;
use crate::check::{Check, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::index::{NodeId, NodeSet};
use crate::model::{Namespace, Object};
use crate::policy::Action;
use crate::scheduler::AdmittedPod;
use crate::text::quoted;

pub(super) const RULE: Rule = Rule {
    id: "control-plane-reachable",
    summary: "the control plane is schedulable and nothing keeps the pod off it",
    topic: Topic::Permission,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &["control-plane-requested"],
    checks: &[Check::Pod(Needs::WholeObject, check)],
    page: include_str!("control_plane_reachable.md"),
};

/// How a pod gets to the control plane.
enum Way {
    /// The scheduler may put it on these nodes. The set is empty if no nodes are known.
    Open(NodeSet),
    /// Its spec would not put it there, but an audit finds it there.
    Arrived,
}

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let empty = cx.namespace.and_then(Object::as_namespace).and_then(Namespace::empty_selector);
    let state = match way(cx, pod) {
        None => return,
        Some(Way::Open(_)) if cx.may_get_default_selector() => return report.skip(Missing::Namespace),
        Some(Way::Open(nodes)) => {
            let names =
                if nodes.is_empty() { String::new() } else { format!(" ({})", pod.facts.describe_nodes(&nodes)) };
            format!("the control plane{names} is schedulable and nothing keeps the pod off it")
        }
        Some(Way::Arrived) => "its pods are on the control plane".into(),
    };
    let cause = match (empty, cx.policy().default_selector()) {
        (Some(empty), Some(default)) => {
            format!(": its namespace's empty `{}` switches off the cluster default {}", empty.key, quoted(default))
        }
        (Some(empty), None) => format!(": its namespace's `{}` is empty", empty.key),
        (None, _) => String::new(),
    };
    let hint = match empty {
        Some(_) => "remove the empty annotation from the namespace, or select worker nodes",
        None => "select worker nodes, or taint the control plane",
    };
    report
        .violation(OffendingValue::Object, pod.spec_path(), format!("{state}{cause}{}", running_there(cx)))
        .hint(hint);
}

fn way(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> Option<Way> {
    if cx.facts.known_nodes().is_none() {
        let is_open = cx.policy().assumes_schedulable_control_plane() && !is_steered(pod) && !pod.is_bound();
        return is_open.then(|| Way::Open(NodeSet::default()));
    }
    let members = cx.control_plane_nodes();
    if members.is_empty() || cx.has_only_control_plane() {
        return None;
    }
    let unguarded = cx.facts.untainted(members);
    if !pod.is_bound() {
        let open = unguarded.clone().and(&pod.node_sets().after_topology);
        if !open.is_empty() {
            return Some(Way::Open(open));
        }
    }
    // Pods that got past a taint with a toleration are `control-plane-tolerated`.
    let is_tolerated = |node: NodeId| !unguarded.contains(node) && pod.node_sets().after_taints.contains(node);
    let mut residents = cx.provenance.pods().bound.iter();
    residents.any(|resident| members.contains(resident.node) && !is_tolerated(resident.node)).then_some(Way::Arrived)
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::model::OPENSHIFT_SELECTOR;
    use crate::testing::{GENERAL, MASTER, Scenario, alone, in_cluster, namespace, node, pod, workload};

    fn with_an_open_master() -> Scenario {
        alone().with(&node("m", MASTER, "")).with(&node("w", "pool: general", ""))
    }

    #[test]
    fn names_the_open_nodes() {
        assert_snapshot!(with_an_open_master().report(&pod("")), @"
        warn[control-plane-reachable]: the control plane (m) is schedulable and nothing keeps the pod off it
        at spec
        help: select worker nodes, or taint the control plane
        ");
    }

    #[test]
    fn without_nodes_it_follows_the_policy() {
        assert_snapshot!(alone().under("controlPlane: {schedulable: true}").report(&pod("")), @"
        warn[control-plane-reachable]: the control plane is schedulable and nothing keeps the pod off it
        at spec
        help: select worker nodes, or taint the control plane
        ");
    }

    #[test]
    fn blames_an_empty_annotation_that_switches_off_the_default() {
        let scenario = with_an_open_master().with(&namespace(&[(OPENSHIFT_SELECTOR, "''")]));
        assert_snapshot!(scenario.under("defaultNodeSelector: pool=general").report(&pod("")), @"
        warn[control-plane-reachable]: the control plane (m) is schedulable and nothing keeps the pod off
            it: its namespace's empty `openshift.io/node-selector` switches off the cluster default
            `pool=general`
        at spec
        help: remove the empty annotation from the namespace, or select worker nodes
        ");
    }

    #[test]
    fn a_worker_that_is_only_cordoned_still_counts_as_another_node() {
        let scenario = with_an_open_master().with(&node("w", "", "unschedulable: true"));
        assert_eq!(scenario.verdicts(&pod("")), "warn:control-plane-reachable");
    }

    #[rstest]
    #[case::steered(with_an_open_master(), pod(GENERAL))]
    #[case::tainted(in_cluster(), pod(""))]
    #[case::no_other_node(alone().with(&node("m", MASTER, "")), pod(""))]
    #[case::the_mutation_will_keep_it_off(
        with_an_open_master().under("mutations: {avoid-control-plane: true}"),
        workload("Deployment", "", "")
    )]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }

    #[rstest]
    #[case::a_cordon("unschedulable: true")]
    #[case::not_ready("taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]")]
    #[case::starting("taints: [{key: node.cilium.io/agent-not-ready, effect: NoExecute}]")]
    fn what_passes_is_no_barrier(#[case] spec: &str) {
        let scenario = with_an_open_master().with(&node("m", MASTER, spec));
        assert_eq!(scenario.verdicts(&pod("")), "warn:control-plane-reachable");
    }

    #[test]
    fn size_is_no_barrier_since_pods_are_resized() {
        let small = node("m", MASTER, "").replace("spec: {}", "status: {allocatable: {cpu: 1, pods: 9}}");
        let large = pod("containers: [{resources: {requests: {cpu: 100}}}]");
        assert_eq!(with_an_open_master().with(&small).verdicts(&large), "warn:control-plane-reachable");
    }

    #[rstest]
    #[case::a_worker("{name: p}", "warn:control-plane-reachable")]
    #[case::nothing_more("{name: p, maxNodes: 0}", "")]
    #[case::only_its_like("{name: p, labels: {node-role.kubernetes.io/control-plane: ''}}", "")]
    fn a_cluster_of_only_masters_whose_pool_could_add(#[case] pool: &str, #[case] expected: &str) {
        let scenario = alone().with(&node("m", MASTER, "")).under(&format!("nodePools: [{pool}]"));
        assert_eq!(scenario.verdicts(&pod("")), expected);
    }
}
