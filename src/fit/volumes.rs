//! Why a pod's claims leave it no node.

use std::slice;

use crate::facts::{Claim, Lookup, Supply, VolumeRef, reaching};
use crate::index::NodeSet;
use crate::model::Kind;
use crate::scheduler::AdmittedPod;
use crate::text::{listed, quoted};
use crate::work::Cost;

/// If the claims together rule out every node of `after_size`, those of them that rule out any.
pub fn out_of_reach<'c, 'a>(pod: &AdmittedPod<'_>, claims: &'c [Claim<'a>]) -> Vec<(&'c Claim<'a>, VolumeRef<'a>)> {
    let mut bound: Vec<_> = claims.iter().filter_map(|claim| Some((claim, claim.volume()?))).collect();
    let nodes = &pod.node_sets().after_size;
    let left_by = |claims: &[Claim<'_>]| reaching(claims, nodes.clone(), pod.facts);
    if bound.is_empty() || nodes.is_empty() || !left_by(claims).is_empty() {
        return Vec::new();
    }
    bound.retain(|(claim, _)| !nodes.is_within(&left_by(slice::from_ref(claim))));
    bound
}

/// Says where the volumes of `out_of_reach` are.
pub(super) fn describe_conflict(bound: &[(&Claim<'_>, VolumeRef<'_>)], pod: &AdmittedPod<'_>) -> String {
    let facts = pod.facts;
    let mut places = Vec::new();
    let mut common = pod.nodes().all().clone();
    for (claim, volume) in facts.work.each(bound, Cost::BUILD) {
        let reach = reaching(slice::from_ref(*claim), pod.nodes().all().clone(), facts);
        if reach.is_empty() {
            let affinity = format!(", which needs {}", volume.describe_affinity(|wanted| quoted(wanted)));
            let affinity = if facts.shows_cluster() { &affinity } else { "" };
            return format!("no node can reach the volume of claim {}{affinity}", quoted(&claim.name));
        }
        places.push(format!("{} {}", quoted(&claim.name), facts.describe_place(&reach)));
        common = common.and(&reach);
    }
    if common.is_empty() {
        return format!("its volumes are in different places: {}", listed(places));
    }
    let claims = listed(bound.iter().map(|(claim, _)| quoted(&claim.name)));
    let (there, here) = (facts.describe_place(&common), facts.describe_place(&pod.node_sets().after_size));
    format!("the volume of claim {claims} is {there}, but the pod may only run {here}")
}

/// Why a claim gets no volume.
pub struct NoVolume {
    pub cause: String,
    pub fix: String,
}

impl NoVolume {
    /// `nodes` are those that the pod may use.
    pub fn of(supply: &Supply<'_>, nodes: &NodeSet, pod: &AdmittedPod<'_>) -> Self {
        let claim = supply.claim;
        let class = quoted(claim.class_name);
        let usable = pod.facts.describe_nodes(nodes);
        let name_a_class = || {
            let mut classes = pod.facts.names(Kind::StorageClass, "");
            classes.retain(|class| pod.facts.shows_near_miss(claim.class_name, class));
            if classes.is_empty() {
                return "set `storageClassName` to a class that exists".to_owned();
            }
            format!("set `storageClassName` to one of the classes: {}", listed(classes.iter().map(quoted)))
        };
        let (cause, fix) = match (claim.selected_node, claim.class, supply.provisioner) {
            (Some(node), ..) if !pod.nodes().named(node).overlaps(nodes) => (
                format!("it is being provisioned for the node {}, which the pod may not use", quoted(node)),
                "remove the claim's annotation `volume.kubernetes.io/selected-node`".into(),
            ),
            (_, _, Some(_)) if supply.provisioned_for(pod.facts).overlaps(nodes) => (
                format!("the driver of the class {class} has no room for {} on {usable}", claim.spec.size().notation()),
                "ask for less, or add capacity".into(),
            ),
            (_, _, Some(_)) => (
                format!(
                    "the `allowedTopologies` of the class {class} rule out the nodes that the pod may use ({usable})"
                ),
                "let the pod run where the class makes volumes, or name another class".into(),
            ),
            _ if !supply.volumes.is_empty() => (
                format!("the free volumes that suit it cannot be reached from {usable}"),
                "let the pod run where they are, or add a volume".into(),
            ),
            (_, Lookup::Absent, _) if claim.wants_default => (
                "it has no `storageClassName`, there is no default class, and no free volume suits it".into(),
                name_a_class(),
            ),
            (_, Lookup::Absent, _) if !claim.class_name.is_empty() => {
                (format!("there is no StorageClass {class}, and no free volume of that class suits it"), name_a_class())
            }
            _ => (
                format!(
                    "nothing makes volumes of its class, and no free one suits it ({})",
                    claim.spec.size().notation()
                ),
                "add a volume of that class, size and access mode, or name a class that has a provisioner".into(),
            ),
        };
        Self { cause, fix }
    }
}
