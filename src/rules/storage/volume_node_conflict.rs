//! A volume's node affinity adds to its pod's constraints, and may leave no node.

use std::{iter, slice};

use crate::admission::Context;
use crate::check::{Check, Extent, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::facts::{Claim, Facts, VolumeRef, reaching, replica_claims};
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

fn check(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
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
        let offending_values = claims_out_of_reach(pod, &claims);
        let Some((first, _)) = offending_values.first() else { continue };
        let pinned: Vec<Claim<'_>> = offending_values
            .iter()
            .filter(|(_, volume)| volume.terms().is_some())
            .map(|(claim, _)| (*claim).clone())
            .collect();
        if !pinned.is_empty() && pod.can_get_a_new_node_for(&pinned) {
            continue;
        }
        let nodes = pod.nodes();
        let message = format!(
            "{}, but the pod may only use {}: {}",
            listed(
                pod.facts
                    .work
                    .each(&offending_values, Cost::BUILD)
                    .map(|(claim, volume)| describe(claim, *volume, pod.facts))
            ),
            pod.facts.describe_nodes(&pod.node_sets().after_size),
            Filters::new(pod, &claims).run().message(nodes).unwrap_or_default(),
        );
        report
            .violation(OffendingValue::Name(first.name.clone()), first.path(pod.spec_path()), message)
            .hint("let the pod run where its volumes are, or move the data");
        // A shared claim is the same trouble for every replica.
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
    let own = replica_claims(pod.object, pod.facts).next().unwrap_or_default();
    let claims = [own.as_slice(), pod.all_claims()].concat();
    let reachable = reaching(&claims, pod.node_sets().after_size.clone(), pod.facts);
    let Some(TooManyVolumes { driver, volumes, most }) = Filters::new(pod, &claims).beyond_attach_limits(&reachable)
    else {
        return;
    };
    if pod.can_get_a_new_node_for(&claims) {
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

/// If the claims together rule out every eligible node, those of them that rule out any.
fn claims_out_of_reach<'c, 'a>(pod: &AdmittedPod<'_>, claims: &'c [Claim<'a>]) -> Vec<(&'c Claim<'a>, VolumeRef<'a>)> {
    let mut bound: Vec<_> = claims.iter().filter_map(|claim| Some((claim, claim.volume()?))).collect();
    let after_size = &pod.node_sets().after_size;
    let left_by = |claims: &[Claim<'_>]| reaching(claims, after_size.clone(), pod.facts);
    if bound.is_empty() || after_size.is_empty() || !left_by(claims).is_empty() {
        return Vec::new();
    }
    bound.retain(|(claim, _)| !after_size.is_within(&left_by(slice::from_ref(claim))));
    bound
}

fn describe(claim: &Claim<'_>, volume: VolumeRef<'_>, facts: Facts<'_>) -> String {
    let nodes = &facts.cluster.nodes;
    let reach = reaching(slice::from_ref(claim), nodes.all().clone(), facts);
    let place = if reach.is_empty() && facts.shows_cluster() {
        format!("no node ({})", volume.describe_affinity(|requirement| quoted(requirement)))
    } else {
        facts.describe_nodes(&reach)
    };
    format!("claim {} (volume {}) is tied to {place}", quoted(&claim.name), quoted(volume.name()))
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
        warn[volume-node-conflict]: claim `ledger` (volume `ledger-disk`) is tied to worker-1, but the pod
            may only use worker-2: 0/5 nodes are available: 1 node(s) didn't match PersistentVolume's node
            affinity, 2 node(s) didn't match Pod's node affinity/selector, 2 node(s) had untolerated
            taint(s).
        at spec.volumes[0].persistentVolumeClaim.claimName
        help: let the pod run where its volumes are, or move the data
        ");
    }

    #[test]
    fn the_claim_of_one_replica() {
        assert_snapshot!(in_cluster().with(SECOND_REPLICAS_CLAIM).report(&stateful_set(2)), @"
        warn[volume-node-conflict]: claim `data-app-1` (volume `ledger-disk`) is tied to worker-1, but the
            pod may only use worker-2: 0/5 nodes are available: 1 node(s) didn't match PersistentVolume's
            node affinity, 2 node(s) didn't match Pod's node affinity/selector, 2 node(s) had untolerated
            taint(s).
        at spec.volumeClaimTemplates[0].metadata.name
        help: let the pod run where its volumes are, or move the data
        ");
    }

    #[rstest]
    #[case::free_to_follow_its_volume(in_cluster(), pod(LEDGER))]
    #[case::that_replica_is_not_wanted(in_cluster().with(SECOND_REPLICAS_CLAIM), stateful_set(1))]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }

    #[rstest]
    #[case::of_a_driver("ebs.csi.aws.com", 1, "warn:volume-node-conflict")]
    #[case::of_its_in_tree_plugin("kubernetes.io/aws-ebs", 1, "warn:volume-node-conflict")]
    #[case::one_node_attaches_enough("ebs.csi.aws.com", 2, "")]
    #[case::of_another_driver("disk.example.com", 1, "")]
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
