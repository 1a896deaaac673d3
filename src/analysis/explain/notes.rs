//! Says what an explanation leaves out, so that "Fits" is never said bare about what was not judged.

use super::claim_caveats;
use crate::admission::{Context, Portion, class_references, resource_refusals};
use crate::facts::{Claim, Lookup};
use crate::index::PodRef;
use crate::model::Kind;
use crate::scheduler::{AdmittedPod, Stage};
use crate::text::{listed, quoted};

/// A pod with one of these waits for the rest of its gang, or for its turn in a queue.
const GANG_LABELS: [&str; 3] =
    ["scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io/name", "kueue.x-k8s.io/queue-name"];

/// What helps to read the answer.
pub(super) fn on(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> Vec<String> {
    let mut notes = Vec::new();
    if !pod.nodes().are_known() {
        notes.push("no nodes are known; pass --cluster or --live with some".into());
    }
    if !cx.object.pods().any(|written| written.spec == pod.spec) {
        notes.push("some of its constraints come from the policy's mutations, and are not in the manifest".into());
    }
    if pod.is_bound() {
        notes.push(format!("it is on {} already; this is where it could go if it were new", pod.spec.node_name));
    }
    if pod.node_name.is_some() {
        notes.push("`nodeName` skips the scheduler, so cordons and NoSchedule taints will not stop it".into());
    }
    notes
}

/// What may keep the pod from running on a node that passes every filter. `gone` are the pods that make way for it.
pub(super) fn caveats<'a>(
    cx: &Context<'_>,
    pod: &AdmittedPod<'a>,
    claims: &[Claim<'a>],
    gone: &[PodRef<'_>],
) -> Vec<String> {
    let mut caveats = unmodelled(pod);
    if cx.provenance.portion() == Portion::AllButVariables || cx.provenance.has_unknown_amounts() {
        caveats.push("what its variables stand for is not known".into());
    }
    if pod.stage == Stage::Written {
        caveats.extend(unknown_to_admission(pod));
    }
    caveats.extend(claim_caveats::of(pod, claims, gone));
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
    if pod.object.is_suspended() {
        caveats.push("it makes no pod while it is suspended".into());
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
    let unknown = [Kind::LimitRange, Kind::ResourceQuota].into_iter().filter(|kind| !facts.knows(*kind));
    let unknown = listed(unknown.map(Kind::plural_name));
    if !unknown.is_empty() {
        caveats.push(format!("{unknown} are not known"));
    } else if resource_refusals(pod).is_none() {
        caveats.push("a LimitRange or quota of its namespace cannot be read".into());
    }
    caveats
}
