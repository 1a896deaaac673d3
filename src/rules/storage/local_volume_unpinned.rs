//! A claim can hide a hostPath volume, whose data does not follow the pod to another node.

use crate::admission::mutations::pin_local_data;
use crate::admission::{Context, Role};
use crate::check::{Check, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::facts::{Claim, VolumeRef, bound_volumes, reaching, replica_claims};
use crate::policy::Action;
use crate::scheduler::AdmittedPod;
use crate::text::quoted;
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "local-volume-unpinned",
    summary: "a claim is bound to a hostPath volume with no node affinity, and the pod can move",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::WholeObject, check)],
    page: include_str!("local_volume_unpinned.md"),
};

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    // Each pod of a DaemonSet stays with its node.
    if cx.role == Role::Daemon {
        return;
    }
    let stalls = pod.spec.claim_names().next().is_some() && needs_a_second_node(cx, pod);
    for claim in cx.facts.work.each(pod.claims(), Cost::GLANCE) {
        check_claim(pod, claim, &[], stalls, report);
    }
    for own in replica_claims(pod.object, pod.facts) {
        for claim in cx.facts.work.each(&own, Cost::GLANCE) {
            check_claim(pod, claim, &own, false, report);
        }
    }
}

/// Whether an update cannot finish once the webhook holds the old pod and the new one to the same node.
fn needs_a_second_node(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> bool {
    let at_once = pod.object.rolling().zip(pod.object.replicas()).and_then(|(rolling, all)| rolling.room_needed(all));
    at_once.is_some_and(|pods| pods > 1)
        && cx.effective.mutates(pin_local_data::MUTATION.id)
        && (!pod.ports.is_empty() || pod.keys_apart_from_its_like().next().is_some())
}

/// `own` are the claims of one replica, which may hold it in place.
fn check_claim(pod: &AdmittedPod<'_>, claim: &Claim<'_>, own: &[Claim<'_>], stalls: bool, report: &mut Reporter<'_>) {
    let Some(volume) = claim.volume() else { return report.skip(Missing::Volume) };
    let Some(folder) = volume.spec.node_path() else { return };
    if !volume.is_unpinned() || !can_move(pod, own) {
        return;
    }
    let message = format!(
        "claim {} is bound to the hostPath volume {}, which has no node affinity: \
         on another node the pod finds {} empty",
        quoted(&claim.name),
        quoted(volume.name()),
        if pod.facts.shows_cluster() { quoted(folder) } else { "its folder".into() }
    );
    let violation = report
        .violation(OffendingValue::Name(claim.name.clone()), claim.path(pod.spec_path()), message)
        .hint("give the volume a `nodeAffinity` for the node that holds the data");
    if stalls && volume.spec.needs_a_pin() {
        violation.message +=
            ". Berth keeps a new pod on that node, where it cannot start beside the old one, so an update stalls";
        violation.hint += ", and use the strategy `Recreate`";
    }
}

fn can_move(pod: &AdmittedPod<'_>, own: &[Claim<'_>]) -> bool {
    if pod.facts.known_nodes().is_some() {
        let reaching_shared = reaching(pod.claims(), pod.node_sets().after_size.clone(), pod.facts);
        return reaching(own, reaching_shared, pod.facts).len() > 1;
    }
    let mut volumes = bound_volumes(own, pod.facts).chain(bound_volumes(pod.claims(), pod.facts));
    pod.pinned_to().is_none() && !volumes.any(VolumeRef::is_on_one_node)
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, UPLOADS, alone, in_cluster, pod, workload};

    fn without_nodes() -> Scenario {
        alone()
            .with("{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {hostPath: {path: /srv}}}")
            .with("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: uploads}, spec: {volumeName: disk}}")
    }

    fn pinned() -> String {
        pod(&["nodeSelector: {kubernetes.io/hostname: worker-1}", UPLOADS].join(", "))
    }

    #[test]
    fn names_the_folder() {
        assert_snapshot!(in_cluster().report(&pod(UPLOADS)), @"
        warn[local-volume-unpinned]: claim `uploads` is bound to the hostPath volume `uploads-disk`, which
            has no node affinity: on another node the pod finds `/srv/uploads` empty
        at spec.volumes[0].persistentVolumeClaim.claimName
        help: give the volume a `nodeAffinity` for the node that holds the data
        ");
    }

    #[test]
    fn needs_no_nodes() {
        assert_eq!(without_nodes().verdicts(&pod(UPLOADS)), "warn:local-volume-unpinned");
    }

    #[rstest]
    #[case::pinned_to_a_known_node(in_cluster(), pinned())]
    #[case::pinned_by_its_selector_alone(without_nodes(), pinned())]
    #[case::a_daemonset(in_cluster(), workload("DaemonSet", "", UPLOADS))]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }
}
