//! A volume's node affinity adds to its pod's constraints, and may leave no node.

use std::iter;

use crate::admission::Context;
use crate::check::{Check, Extent, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::facts::{Claim, reaching, replica_claims};
use crate::fit::{Cause, Diagnosis, out_of_reach};
use crate::index::NodeSet;
use crate::model::Kind;
use crate::policy::Action;
use crate::rules::NO_NODE;
use crate::scheduler::AdmittedPod;
use crate::scheduler::filters::{Filters, TooManyVolumes};
use crate::syntax::FieldPath;
use crate::text::{listed, quoted};
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "volume-node-conflict",
    summary: "no node that the pod may use can reach its bound volumes, or attach so many",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_NODE,
    checks: &[Check::Pod(Needs::Scheduler, check), Check::Pod(Needs::Scheduler, check_attach_limits)],
    page: include_str!("volume_node_conflict.md"),
};

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    // First the claims that all replicas share, then those with each replica's own.
    let replicas = iter::once(Vec::new()).chain(replica_claims(pod.object, pod.facts));
    for own in pod.facts.work.each(replicas, Cost::COMPARE * pod.claims().len()) {
        if !own.is_empty() && own.iter().all(|claim| claim.volume().is_none()) {
            report.skip(Missing::Volume);
            continue;
        }
        let claims = [own.as_slice(), pod.claims()].concat();
        if claims.iter().any(|claim| claim.volume().is_none()) {
            report.skip(Missing::Volume);
        }
        let bound = out_of_reach(pod, &claims);
        let Some((first, _)) = bound.first() else { continue };
        let pinned: Vec<Claim<'_>> =
            bound.iter().filter(|(_, volume)| volume.terms().is_some()).map(|(claim, _)| (*claim).clone()).collect();
        if !pinned.is_empty() && pod.pools_ever(&pinned).can_grow() {
            continue;
        }
        let filters = Filters::new(pod, &claims);
        let diagnosis =
            Diagnosis::new(&Cause::of(cx, &filters, &NodeSet::default()), &filters, pod.pools_ever(&claims));
        let at_claim = Diagnosis { field: first.path(pod.spec_path()), related: None, ..diagnosis };
        let violation = report.no_node(OffendingValue::Name(first.name.clone()), at_claim);
        let pairs = bound.iter().map(|(claim, volume)| format!("{} to {}", quoted(&claim.name), quoted(volume.name())));
        violation.notes.insert(0, format!("its claims are bound to volumes with a node affinity: {}", listed(pairs)));
        // A shared claim would give the same finding for every replica.
        if !first.is_templated() {
            return;
        }
    }
}

/// The replicas of a StatefulSet all have as many volumes, so the first speaks for them.
fn check_attach_limits(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let has_templates = !pod.object.claim_templates().is_empty();
    if (pod.spec.volumes.is_empty() && !has_templates) || pod.facts.cluster.count(Kind::CsiNode.name()) == 0 {
        return;
    }
    let claims = pod.claims_of_first_replica();
    let reachable = reaching(&claims, pod.node_sets().after_size.clone(), pod.facts);
    let Some(TooManyVolumes { driver, volumes, most }) = Filters::new(pod, &claims).beyond_attach_limits(&reachable)
    else {
        return;
    };
    if pod.pools_ever(&claims).can_grow() {
        return;
    }
    let limit = if pod.facts.shows_cluster() { format!("at most {most}") } else { "fewer".into() };
    let message =
        format!("the pod has {volumes} volumes of {}, and the nodes that it may use attach {limit}", quoted(driver));
    let path = if has_templates { FieldPath::of("spec.volumeClaimTemplates") } else { pod.path("volumes") };
    report
        .violation(OffendingValue::Key(driver.into()), path, message)
        .extent(Extent::Pods(volumes))
        .hint("use fewer volumes, or nodes of a type that attaches more");
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, alone, in_cluster, node, pod, storage_class, workload};

    const LEDGER: &str = "volumes: [{name: data, persistentVolumeClaim: {claimName: ledger}}]";
    const SECOND_REPLICAS_CLAIM: &str =
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-app-1}, spec: {volumeName: ledger-disk}}";

    fn stateful_set(replicas: u32) -> String {
        let claims = "volumeClaimTemplates: [{metadata: {name: data}}]";
        workload("StatefulSet", &format!("replicas: {replicas}, {claims}"), "nodeSelector: {disk: hdd}")
    }

    #[test]
    fn a_claim_of_the_pod() {
        assert_snapshot!(in_cluster().report(&pod(&["nodeSelector: {disk: hdd}", LEDGER].join(", "))), @"
        warn[volume-node-conflict]: the volume of claim `ledger` is on worker-1, but the pod may only run on
            worker-2
        at spec.volumes[0].persistentVolumeClaim.claimName
        note: its claims are bound to volumes with a node affinity: `ledger` to `ledger-disk`
        note: the scheduler says: 0/5 nodes are available: 1 node(s) didn't match PersistentVolume's node
            affinity, 2 node(s) didn't match Pod's node affinity/selector, 2 node(s) had untolerated
            taint(s).
        help: let the pod run where its volumes are, or move the data
        ");
    }

    #[test]
    fn the_claim_of_one_replica() {
        assert_snapshot!(in_cluster().with(SECOND_REPLICAS_CLAIM).report(&stateful_set(2)), @"
        warn[volume-node-conflict]: the volume of claim `data-app-1` is on worker-1, but the pod may only
            run on worker-2
        at spec.volumeClaimTemplates[0].metadata.name
        note: its claims are bound to volumes with a node affinity: `data-app-1` to `ledger-disk`
        note: the scheduler says: 0/5 nodes are available: 1 node(s) didn't match PersistentVolume's node
            affinity, 2 node(s) didn't match Pod's node affinity/selector, 2 node(s) had untolerated
            taint(s).
        help: let the pod run where its volumes are, or move the data
        ");
    }

    #[rstest]
    #[case::free_to_follow_its_volume(in_cluster(), pod(LEDGER), "")]
    #[case::that_replica_is_not_wanted(in_cluster().with(SECOND_REPLICAS_CLAIM), stateful_set(1), "skipped:Volume")]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String, #[case] expected: &str) {
        assert_eq!(scenario.verdicts(&manifest), expected);
    }

    #[rstest]
    #[case::of_a_driver("ebs.csi.aws.com", 1, "warn:volume-node-conflict")]
    #[case::of_its_in_tree_plugin("kubernetes.io/aws-ebs", 1, "warn:volume-node-conflict")]
    #[case::one_node_attaches_enough("ebs.csi.aws.com", 2, "skipped:Volume")]
    #[case::of_another_driver("disk.example.com", 1, "skipped:Volume")]
    fn more_volumes_than_any_node_attaches(#[case] provisioner: &str, #[case] most: u32, #[case] expected: &str) {
        let limited = |name: &str, count: u32| {
            let spec = format!("spec: {{drivers: [{{name: ebs.csi.aws.com, allocatable: {{count: {count}}}}}]}}");
            node(name, "", "")
                + &format!(
                    "---\n{{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {{name: {name}}}, {spec}}}\n"
                )
        };
        let scenario =
            alone().with(&[limited("a", 1), limited("b", most), storage_class("c", provisioner, "")].concat());
        let template = |name: &str| format!("{{metadata: {{name: {name}}}, spec: {{storageClassName: c}}}}");
        let templates = format!("volumeClaimTemplates: [{}, {}]", template("data"), template("log"));
        assert_eq!(scenario.verdicts(&workload("StatefulSet", &templates, "")), expected);
    }
}
