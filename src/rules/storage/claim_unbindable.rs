//! A claim that gets no volume keeps its pod Pending, and says why only in its own events.

use std::slice;

use crate::admission::Context;
use crate::check::{Check, Extent, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::facts::{Claim, ClaimState, Lookup, Supply, reaching, replica_claims};
use crate::fit::NoVolume;
use crate::model::Kind;
use crate::policy::Action;
use crate::rules::NO_ROOM;
use crate::scheduler::{AdmittedPod, Unbindable};
use crate::text::{count, is_or_are, listed, quoted};
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "claim-unbindable",
    summary: "a claim matches no free volume, and none can be made for a node that the pod may use",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_ROOM,
    checks: &[Check::Pod(Needs::Scheduler, check)],
    page: include_str!("claim_unbindable.md"),
};

fn check(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    if (pod.all_claims().is_empty() && pod.object.claim_templates().is_empty()) || pod.is_idle() {
        return;
    }
    if check_pod(pod, pod.all_claims(), report) {
        return;
    }
    let replicas: Vec<Vec<Claim<'_>>> = replica_claims(pod.object, pod.facts).collect();
    let is_new = |own: &&Vec<Claim<'_>>| own.iter().all(|claim| claim.stored.is_none());
    // The replicas that have no claim yet are all alike.
    let distinct = replicas.iter().filter(|own| !is_new(own)).chain(replicas.iter().find(is_new));
    for own in pod.facts.work.each(distinct, Cost::COMPARE * pod.all_claims().len()) {
        if check_pod(pod, &[pod.all_claims(), own].concat(), report) {
            return;
        }
    }
    for template in 0..pod.object.claim_templates().len() {
        check_count(pod, replicas.iter().filter_map(|own| own.get(template)), report);
    }
}

/// Whether one pod gets all these claims bound. Says whether it has reported anything.
fn check_pod<'a>(pod: &AdmittedPod<'a>, claims: &[Claim<'a>], report: &mut Reporter<'_>) -> bool {
    let mut supplies = Vec::new();
    for claim in pod.facts.work.each(claims, Cost::COMPARE) {
        if let (ClaimState::VolumeMissing, Some(spec)) = (claim.state, claim.spec) {
            let cause = format!("it names the volume {}, which does not exist", quoted(&spec.volume_name));
            let fix = "create the volume, or correct `volumeName`".into();
            report_claim(pod, claim, NoVolume { cause, fix }, report);
            return true;
        }
        let Some(unbound) = claim.unbound() else { continue };
        match unbound.supply(&claim.name, pod.facts) {
            Some(supply) => supplies.push((claim, supply)),
            None if unbound.class == Lookup::Unknown => report.skip(Missing::of_kind(Kind::StorageClass, pod.facts)),
            None => report.skip(Missing::of_kind(Kind::PersistentVolume, pod.facts)),
        }
    }
    if supplies.is_empty() {
        return false;
    }
    let nodes = reaching(claims, pod.node_sets().after_size.clone(), pod.facts);
    let is_left_without_a_node = |claims: &[Claim<'a>]| {
        Unbindable::of(claims, pod.facts).taken_from(nodes.clone()).is_empty() && !pod.pools_ever(claims).can_grow()
    };
    // Then its bound volumes leave it no node, which `volume-node-conflict` reports.
    if nodes.is_empty() && !pod.node_sets().after_size.is_empty() {
        return false;
    }
    for (claim, supply) in &supplies {
        let obstacle = if is_never_asked_for(supply, pod) {
            NoVolume {
                cause: "its class waits for the scheduler to pick a node, which `nodeName` skips".into(),
                fix: "select the node by its `kubernetes.io/hostname` label instead".into(),
            }
        } else if is_left_without_a_node(slice::from_ref(claim)) {
            NoVolume::of(supply, &nodes, pod)
        } else {
            continue;
        };
        report_claim(pod, claim, obstacle, report);
        return true;
    }
    let [(first, _), _, ..] = supplies.as_slice() else { return false };
    if !is_left_without_a_node(claims) {
        return false;
    }
    let names = listed(supplies.iter().map(|(claim, _)| quoted(&claim.name)));
    let cause = format!("no one node that the pod may use can give a volume to each of {names}");
    let fix = "add volumes, or use classes that serve the same nodes".into();
    report_claim(pod, first, NoVolume { cause, fix }, report);
    true
}

fn is_never_asked_for(supply: &Supply<'_>, pod: &AdmittedPod<'_>) -> bool {
    let is_reserved = supply.is_reserved(pod.facts);
    pod.node_name.is_some() && !supply.claim.is_immediate() && supply.claim.selected_node.is_none() && !is_reserved
}

fn report_claim(pod: &AdmittedPod<'_>, claim: &Claim<'_>, obstacle: NoVolume, report: &mut Reporter<'_>) {
    let message =
        format!("claim {} gets no volume, so the pod will not start: {}", quoted(&claim.name), obstacle.cause);
    report
        .violation(OffendingValue::Name(claim.name.clone()), claim.class_path(pod.spec_path()), message)
        .hint(obstacle.fix);
}

/// Reports too few free volumes for the replicas' claims of one template, if no further ones can be provisioned.
fn check_count<'c, 'a: 'c>(
    pod: &AdmittedPod<'a>,
    claims: impl Iterator<Item = &'c Claim<'a>>,
    report: &mut Reporter<'_>,
) {
    let takes_a_free_volume =
        |claim: &&Claim<'a>| claim.unbound().is_some_and(|unbound| !unbound.is_promised(&claim.name, pod.facts));
    let waiting: Vec<&Claim<'a>> = pod.facts.work.each(claims, Cost::GLANCE).filter(takes_a_free_volume).collect();
    let [.., _, last] = waiting.as_slice() else { return };
    let Some(supply) = last.unbound().and_then(|unbound| unbound.supply(&last.name, pod.facts)) else { return };
    let usable = pod.nodes_after_volumes();
    if supply.provisioned_for(pod.facts).overlaps(usable) || pod.pools_ever(slice::from_ref(last)).can_grow() {
        return;
    }
    let free = supply.volumes.count_within_reach(usable, waiting.len(), pod.facts);
    let Some(first_without) = waiting.get(free) else { return };
    let message = format!(
        "{} still need a volume of the class {}, and only {free} that the pod can reach {} free, so claim {} gets none",
        count(waiting.len(), "replica"),
        quoted(supply.claim.class_name),
        is_or_are(free),
        quoted(&first_without.name)
    );
    report
        .violation(OffendingValue::Name(supply.claim.class_name.into()), last.class_path(pod.spec_path()), message)
        .extent(Extent::Pods((waiting.len() - free) as i64))
        .hint("add volumes, or run fewer replicas");
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, alone, claim, in_cluster, mounting, node, pod, storage_class, workload};

    const ON_SSD: &str = "allowedTopologies: [{matchLabelExpressions: [{key: disk, values: [ssd]}]}]";
    const TRACKED: &str = "{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disk.example.com},
        spec: {storageCapacity: true}}";

    fn database(replicas: u32, class: &str, fields: &str) -> String {
        let spec = format!("{{storageClassName: {class}, resources: {{requests: {{storage: 5Gi}}}}}}");
        let templates = format!("volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {spec}}}]");
        workload("StatefulSet", &format!("replicas: {replicas}, {templates}"), fields)
    }

    /// Two disks of 10Gi on worker-1.
    fn with_local_disks() -> Scenario {
        let on_ssd =
            "{required: {nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: In, values: [ssd]}]}]}}";
        let disk = |name: &str| {
            format!(
                "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {name}}}, spec: {{storageClassName: local,
                capacity: {{storage: 10Gi}}, local: {{path: /mnt}}, nodeAffinity: {on_ssd}}}}}"
            )
        };
        in_cluster().with(&storage_class("local", "kubernetes.io/no-provisioner", "")).with(&disk("a")).with(&disk("b"))
    }

    fn with_ssd_class() -> Scenario {
        in_cluster().with(&storage_class("fast", "disk.example.com", ON_SSD))
    }

    #[test]
    fn a_class_that_does_not_exist() {
        assert_snapshot!(in_cluster().report(&database(2, "gp2", "")), @"
        warn[claim-unbindable]: claim `data-app-0` gets no volume, so the pod will not start: there is no
            StorageClass `gp2`, and no free volume of that class suits it
        at spec.volumeClaimTemplates[0].spec.storageClassName
        help: set `storageClassName` to one of the classes: `standard`
        ");
    }

    #[test]
    fn more_replicas_than_free_volumes() {
        assert_snapshot!(with_local_disks().report(&database(3, "local", "")), @"
        warn[claim-unbindable]: 3 replicas still need a volume of the class `local`, and only 2 that the pod
            can reach are free, so claim `data-app-2` gets none
        at spec.volumeClaimTemplates[0].spec.storageClassName
        help: add volumes, or run fewer replicas
        ");
    }

    #[rstest]
    #[case::no_default(
        in_cluster().with(&storage_class("standard", "a.b", "")),
        database(1, "null", ""),
        "no default class"
    )]
    #[case::no_class(in_cluster(), database(1, "''", ""), "nothing makes volumes of its class")]
    #[case::topology(
        with_ssd_class(),
        database(1, "fast", "nodeSelector: {disk: hdd}"),
        "`allowedTopologies` of the class `fast`"
    )]
    #[case::out_of_reach(
        with_local_disks(),
        database(1, "local", "nodeSelector: {disk: hdd}"),
        "cannot be reached from worker-2"
    )]
    #[case::no_capacity(in_cluster().with(TRACKED), database(1, "standard", ""), "has no room for 5Gi")]
    #[case::no_such_volume(
        in_cluster().with(&claim("c", "volumeName: gone")),
        pod(&mounting("c")),
        "the volume `gone`"
    )]
    #[case::past_the_scheduler(
        in_cluster().under("rules: {node-name-set: ignore}"),
        database(1, "standard", "nodeName: worker-1"),
        "which `nodeName` skips"
    )]
    #[case::an_ephemeral_volume(
        in_cluster(),
        pod("volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: gp2}}}}]"),
        "claim `tmp`"
    )]
    fn names_the_cause(#[case] scenario: Scenario, #[case] manifest: String, #[case] words: &str) {
        let finding = scenario.only_finding(&manifest);
        assert_eq!(finding.verdict, "warn:claim-unbindable");
        finding.assert_says(words);
    }

    #[rstest]
    #[case::the_default_class(in_cluster(), database(9, "null", ""), "")]
    #[case::enough_free_volumes(with_local_disks(), database(2, "local", ""), "")]
    #[case::a_pool_is_in_the_topology(
        with_ssd_class().under("nodePools: [{name: p, labels: {pool: edge, disk: ssd}}]"),
        database(1, "fast", "nodeSelector: {pool: edge}"),
        ""
    )]
    #[case::storage_is_unknown(alone().with(&node("n1", "", "")), database(1, "gp2", ""), "skipped:Kind(StorageClass)")]
    #[case::a_variable(in_cluster(), database(1, "'${CLASS}'", ""), "skipped:Unreadable")]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String, #[case] expected: &str) {
        assert_eq!(scenario.verdicts(&manifest), expected);
    }
}
