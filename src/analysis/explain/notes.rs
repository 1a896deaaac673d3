//! Says what an explanation leaves out, so that "Fits" is never said bare about what was not judged.

use crate::admission::{class_references, resource_refusals};
use crate::facts::{Claim, ClaimState, Facts, Lookup};
use crate::model::Kind;
use crate::scheduler::{AdmittedPod, Stage};
use crate::text::{listed, quoted};

/// A pod with one of these waits for the rest of its gang, or for its turn in a queue.
const GANG_LABELS: [&str; 3] =
    ["scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io/name", "kueue.x-k8s.io/queue-name"];

/// What helps to read the answer.
pub(super) fn on(pod: &AdmittedPod<'_>) -> Vec<String> {
    let mut notes = Vec::new();
    if !pod.nodes().are_known() {
        notes.push("no nodes are known; pass --cluster or --live with some".into());
    }
    if pod.is_bound() {
        notes.push(format!("it is on {} already; this is where it could go if it were new", pod.spec.node_name));
    }
    if pod.node_name.is_some() {
        notes.push("`nodeName` skips the scheduler, so cordons and NoSchedule taints will not stop it".into());
    }
    notes
}

/// What may keep the pod off a node that passes every filter.
pub(super) fn caveats(pod: &AdmittedPod<'_>, claims: &[Claim<'_>]) -> Vec<String> {
    let mut caveats = unmodelled(pod);
    if pod.stage == Stage::Written {
        caveats.extend(unknown_to_admission(pod));
    }
    let unknown = listed(claims.iter().filter(|claim| is_open(claim, pod.facts)).map(|claim| quoted(&claim.name)));
    if !unknown.is_empty() {
        caveats.push(format!("too little is known of claim {unknown}"));
    }
    let is_placed_by_chance =
        |claim: &&Claim<'_>| claim.stored.is_none() && claim.unbound().is_some_and(|unbound| unbound.is_immediate());
    let by_chance = listed(claims.iter().filter(is_placed_by_chance).map(|claim| quoted(&claim.name)));
    if !by_chance.is_empty() {
        caveats.push(format!("claim {by_chance} gets its volume without regard to the pod"));
    }
    let mut of_drivers = [Kind::CsiDriver, Kind::CsiNode, Kind::CsiStorageCapacity].into_iter();
    if !claims.is_empty() && of_drivers.any(|kind| pod.facts.cluster.coverage.withholds(kind)) {
        caveats.push("the storage drivers' limits are not known".into());
    }
    caveats
}

fn unmodelled(pod: &AdmittedPod<'_>) -> Vec<String> {
    let spec = pod.spec;
    let mut caveats = Vec::new();
    if !spec.uses_default_scheduler() {
        caveats.push(format!("the scheduler {} is not modelled, only the default one", quoted(&spec.scheduler_name)));
    }
    if !spec.resource_claims.is_empty() {
        caveats.push("resource claims are not modelled".into());
    }
    for (resource, _) in pod.nonzero_requests().filter(|(resource, _)| pod.facts.is_served_by_devices(resource)) {
        caveats.push(format!("the devices that serve {} are not modelled", quoted(resource)));
    }
    let has_gang_label =
        GANG_LABELS.iter().any(|key| pod.labels().contains(key) || pod.object.meta.labels.contains(key));
    if spec.scheduling_group.is_some() || spec.workload_ref.is_some() || has_gang_label {
        caveats.push("its gang or queue is not modelled".into());
    }
    if !spec.scheduling_gates.is_empty() {
        caveats.push("it is not scheduled until its scheduling gates are removed".into());
    }
    caveats
}

fn unknown_to_admission(pod: &AdmittedPod<'_>) -> Vec<String> {
    let facts = pod.facts;
    let mut caveats = Vec::new();
    if facts.namespace(pod.namespace()).is_none() {
        caveats.push(format!("the namespace {} is not known, so its selector is left out", quoted(pod.namespace())));
    }
    for class in class_references(pod.spec) {
        if facts.find(class.kind, "", class.name) == Lookup::Unknown {
            caveats.push(format!("the {} {} is not known", class.kind.name(), quoted(class.name)));
        }
    }
    let is_withheld =
        [Kind::LimitRange, Kind::ResourceQuota].into_iter().any(|kind| facts.cluster.coverage.withholds(kind));
    if is_withheld || resource_refusals(pod).is_none() {
        caveats.push("the namespace's LimitRanges or quotas are not known".into());
    }
    caveats
}

fn is_open<'a>(claim: &Claim<'a>, facts: Facts<'a>) -> bool {
    match claim.state {
        ClaimState::Unknown | ClaimState::VolumeUnknown => true,
        ClaimState::Unbound(unbound) => unbound.supply(&claim.name, facts).is_none(),
        ClaimState::Missing | ClaimState::VolumeMissing | ClaimState::Bound(_) => false,
    }
}
