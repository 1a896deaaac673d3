//! A pod whose volume is on one node can only wait for that node.

use crate::admission::{Context, Role};
use crate::check::{Check, Eviction, Missing, OffendingValue, Reporter, Rule, Topic};
use crate::policy::Action;
use crate::text::quoted;
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "eviction-pinned-volume",
    summary: "a node-local volume ties the evicted pod to its node",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Eviction(check)],
    page: include_str!("eviction_pinned_volume.md"),
};

fn check(cx: &Context<'_>, eviction: &Eviction<'_, '_>, report: &mut Reporter<'_>) {
    let pod = eviction.pod;
    let Some(node) = pod.nodes().find(&pod.spec.node_name) else { return report.skip(Missing::Nodes) };
    // A DaemonSet's pod would not move anyway.
    if cx.role == Role::Daemon {
        return;
    }
    for claim in cx.facts.work.each(pod.claims(), Cost::BUILD).filter(|claim| claim.is_tied_to(node.id, pod.nodes())) {
        let message = format!(
            "claim {} ties pod {} to node {}: it cannot move, only wait for that node",
            quoted(&claim.name),
            quoted(&pod.object.meta.name),
            node.name()
        );
        report.violation(OffendingValue::Name(claim.name.clone()), claim.path(pod.spec_path()), message).hint(
            "expect it to be down until the node takes pods again; to move it, move its data and delete the claim",
        );
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{eviction, expression, in_cluster};

    const CSI_VOLUME: &str = "{apiVersion: v1, kind: PersistentVolume, metadata: {name: ledger-disk},
        spec: {csi: {}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [EXPRESSION]}]}}}}";

    #[test]
    fn a_local_volume() {
        assert_snapshot!(in_cluster().report(&eviction("ledger-0")), @"
        warn[eviction-pinned-volume]: claim `ledger` ties pod `ledger-0` to node worker-1: it cannot move,
            only wait for that node
        at metadata.name
        help: expect it to be down until the node takes pods again; to move it, move its data and delete the
            claim
        ");
    }

    #[rstest]
    #[case::on_one_node("disk", "ssd", "warn:eviction-pinned-volume")]
    #[case::on_two_nodes("pool", "general", "")]
    fn a_csi_volume(#[case] key: &str, #[case] value: &str, #[case] expected: &str) {
        let volume = CSI_VOLUME.replace("EXPRESSION", &expression(key, "In", value));
        assert_eq!(in_cluster().with(&volume).verdicts(&eviction("ledger-0")), expected);
    }
}
