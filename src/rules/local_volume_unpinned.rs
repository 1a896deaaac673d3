use super::prelude::*;
use crate::model::label::HOSTNAME;
use crate::placement::Requirement;
use crate::placement::volumes::{Claim, reaching, replica_claims};

pub(super) const RULE: Rule = Rule {
    id: "local-volume-unpinned",
    topic: Topic::Prediction,
    summary: "a claim is bound to a hostPath volume with no node affinity, and the pod can move",
    explanation: "The data is on one node's disk, but nothing brings the pod back there. On any other node it finds an \
        empty folder.",
    examples: Examples::in_cluster(
        Example::Pod("volumes: [{name: data, persistentVolumeClaim: {claimName: uploads}}]"),
        Example::Pod(
            "
            nodeSelector: {kubernetes.io/hostname: worker-1}
            volumes: [{name: data, persistentVolumeClaim: {claimName: uploads}}]",
        ),
    ),
    checks: &[Check::WholePod(check)],
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    // Each pod of a DaemonSet stays with its node.
    if pod.cx.is_daemon {
        return;
    }
    for own in [Vec::new()].into_iter().chain(replica_claims(pod.object, pod.cx.facts)) {
        for claim in if own.is_empty() { pod.claims() } else { &own } {
            let Some(volume) = claim.volume() else {
                report.skip(Missing::Volume);
                continue;
            };
            if let Some(folder) = volume.spec.node_path().filter(|_| volume.is_unpinned() && can_move(pod, &own)) {
                let message = format!(
                    "claim {} is bound to the hostPath volume {}, which has no node affinity: on another node the pod finds {} empty",
                    quoted(&claim.name),
                    quoted(volume.name()),
                    quoted(folder)
                );
                report
                    .add(&claim.name, claim.path(pod), message)
                    .hint("give the volume a `nodeAffinity` for the node that holds the data");
            }
        }
    }
}

fn can_move(pod: &PodView<'_>, own: &[Claim<'_>]) -> bool {
    match pod.cx.nodes() {
        Some(nodes) => reaching(own, reaching(pod.claims(), pod.reach().suitable.clone(), nodes), nodes).len() > 1,
        None => {
            let pins =
                |term: &Vec<Requirement<'_>>| term.iter().any(|r| r.key == HOSTNAME && r.wanted_values().len() == 1);
            let mut affinities = own.iter().chain(pod.claims()).filter_map(|claim| claim.volume()?.terms());
            !pod.is_pinned() && !affinities.any(|terms| matches!(&terms[..], [only] if pins(only)))
        }
    }
}
