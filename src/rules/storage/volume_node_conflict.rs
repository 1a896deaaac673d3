//! A volume's node affinity adds to its pod's constraints, and may leave no node.

use std::{iter, slice};

use crate::admission::Context;
use crate::check::{Check, Culprit, Missing, Needs, Reporter, Rule, Topic};
use crate::facts::{Claim, Facts, VolumeRef, reaching, replica_claims};
use crate::policy::Action;
use crate::rules::NO_NODE;
use crate::scheduler::AdmittedPod;
use crate::scheduler::filters::Filters;
use crate::text::{listed, quoted};

pub(super) const RULE: Rule = Rule {
    id: "volume-node-conflict",
    summary: "the pod's bound volumes cannot be reached from any node that it may use",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_NODE,
    checks: &[Check::Pod(Needs::Scheduler, check)],
    page: include_str!("volume_node_conflict.md"),
};

fn check(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    // First the claims that all replicas share, then those with each replica's own.
    let replicas = iter::once(Vec::new()).chain(replica_claims(pod.object, pod.facts));
    for own in pod.facts.work.each(replicas, 5 * pod.claims().len()) {
        if !own.is_empty() && own.iter().all(|claim| claim.volume().is_none()) {
            report.skip(Missing::Volume);
            continue;
        }
        let claims = [own.as_slice(), pod.claims()].concat();
        if claims.iter().any(|claim| claim.volume().is_none()) {
            report.skip(Missing::Volume);
        }
        let culprits = claims_out_of_reach(pod, &claims);
        let Some((first, _)) = culprits.first() else { continue };
        let pinned: Vec<Claim<'_>> =
            culprits.iter().filter(|(_, volume)| volume.terms().is_some()).map(|(claim, _)| (*claim).clone()).collect();
        if !pinned.is_empty() && pod.can_get_a_new_node_for(&pinned) {
            continue;
        }
        let nodes = pod.nodes();
        let message = format!(
            "{}, but the pod may only use {}: {}",
            listed(pod.facts.work.each(&culprits, 200).map(|(claim, volume)| describe(claim, *volume, pod.facts))),
            pod.facts.describe_nodes(&pod.node_sets().eligible),
            Filters::new(pod, &claims).run().message(nodes).unwrap_or_default(),
        );
        report
            .violation(Culprit::Name(first.name.clone()), first.path(pod.spec_path()), message)
            .hint("let the pod run where its volumes are, or move the data");
        // A shared claim is the same trouble for every replica.
        if !first.is_templated() {
            return;
        }
    }
}

/// If the claims together rule out every eligible node, those of them that rule out any.
fn claims_out_of_reach<'c, 'a>(pod: &AdmittedPod<'_>, claims: &'c [Claim<'a>]) -> Vec<(&'c Claim<'a>, VolumeRef<'a>)> {
    let mut bound: Vec<_> = claims.iter().filter_map(|claim| Some((claim, claim.volume()?))).collect();
    let eligible = &pod.node_sets().eligible;
    let left_by = |claims: &[Claim<'_>]| reaching(claims, eligible.clone(), pod.facts);
    if bound.is_empty() || eligible.is_empty() || !left_by(claims).is_empty() {
        return Vec::new();
    }
    bound.retain(|(claim, _)| !eligible.is_within(&left_by(slice::from_ref(claim))));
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

    use crate::testing::{Scenario, in_cluster, pod, workload};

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
}
