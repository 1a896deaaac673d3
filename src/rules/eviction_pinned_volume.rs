use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: "eviction-pinned-volume",
    topic: Topic::Prediction,
    summary: "a node-local volume ties the evicted pod to its node",
    explanation: "No data is lost, but the pod cannot move: its replacement waits until the node takes pods again. \
        This covers local and hostPath volumes with a node affinity, and CSI volumes whose affinity fits one \
        node.",
    examples: Examples::in_cluster(
        Example::Manifest(
            "
            apiVersion: policy/v1
            kind: Eviction
            metadata: {name: ledger-0, namespace: shop}",
        ),
        Example::Manifest(
            "
            apiVersion: policy/v1
            kind: Eviction
            metadata: {name: web-0, namespace: shop}",
        ),
    ),
    checks: &[Check::Eviction(check)],
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    let Some(node) = pod.nodes().find(&pod.spec.node_name) else { return report.skip(Missing::Nodes) };
    for claim in pod.claims().iter().filter(|claim| !pod.cx.is_daemon && claim.is_tied_to(node.id, pod.nodes())) {
        let message = format!(
            "claim {} ties pod {} to node {}: it cannot move, only wait for that node",
            quoted(&claim.name),
            quoted(&pod.object.meta.name),
            node.name()
        );
        report.add(&claim.name, claim.path(pod), message).hint(
            "expect it to be down until the node takes pods again; to move it, move its data and delete the claim",
        );
    }
}
