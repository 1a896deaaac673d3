//! Where each of a pod's constraints came from, and node by node why it fits or not.

mod causes;
mod claim_caveats;
mod constraints;
mod groups;
mod notes;
mod pools;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use constraints::Constraint;
pub use groups::ReachedGroup;
pub use pools::PoolSummary;
use serde::Serialize;
pub use stored::{Stored, explain_pending, explain_stored};

use self::causes::Rejection;
use crate::admission::{Provenance, lasting_refusal, refusal_now};
use crate::engine::{Request, RunContext, with_admitted_pods, with_pods_in_context};
use crate::facts::{Claim, Facts, Replicas, Shortfall, replica_claims};
use crate::fit::{Diagnosis, Room};
use crate::index::{NodeSet, PodRef};
use crate::model::{AllocatedDevice, Body, Kind, Object, Unscheduled};
use crate::scheduler::Priority;
use crate::scheduler::filters::{FilterResult, Filters, Reason};
use crate::scheduler::{AdmittedPod, Allocated, Stage};
use crate::text::Str;

/// All that `berth explain` says of one pod or template.
pub struct Explanation {
    /// The field that holds the pod spec.
    pub field: String,
    /// The stored pod without a node that it is about.
    pub pending: Option<PendingPod>,
    pub constraints: Vec<Constraint>,
    /// Why the API server would refuse the pod. The scheduler is then not asked.
    pub refusal: Option<String>,
    pub result: FilterResult,
    /// `None` if a node fits.
    pub scheduler_message: Option<String>,
    /// The one cause; `None` if a node fits, or the scheduler is not asked.
    pub diagnosis: Option<Diagnosis>,
    /// The node that `nodeName` puts the pod on, past a cordon or a taint that the scheduler would heed.
    pub bypassed_node: Option<Str>,
    /// For each of the scheduler's reasons, its nodes by the exact cause.
    pub causes: BTreeMap<Reason, Vec<Rejection>>,
    /// The nodes where it would fit by preempting. Empty if it fits some node anyway.
    pub preemptible: NodeSet,
    pub pools: PoolSummary,
    pub groups: Vec<ReachedGroup>,
    pub devices: Vec<ChosenDevice>,
    /// What may keep it off the nodes that it fits.
    pub caveats: Vec<String>,
    pub notes: Vec<String>,
    /// Only if it was asked for.
    pub room: Option<Room>,
}

/// A device that the pod would get on the first node that it fits.
#[derive(Serialize)]
pub struct ChosenDevice {
    pub node: Str,
    /// The ResourceClaim or its template; empty for an extended resource.
    pub claim: Str,
    pub request: Str,
    pub driver: Str,
    pub pool: Str,
    pub device: Str,
}

/// A pod of the cluster that waits for a node.
#[derive(Serialize)]
pub struct PendingPod {
    pub name: Str,
    /// `None` if the scheduler has said nothing.
    pub condition: Option<Unscheduled>,
}

/// Explains the next pod of each template of the request's object, or the pod that it is.
pub fn explain(request: &Request<'_>, facts: Facts<'_>) -> Vec<Explanation> {
    let gone = replaced_pods(request, facts);
    with_pods_in_context(request, facts, |cx, pod| {
        let claims = claims_to_explain(pod, &gone);
        let filters = Filters::without(pod, &claims, &gone);
        let refusal = refusal_now(pod, &gone, request.provenance);
        let result = if refusal.is_some() { FilterResult::default() } else { filters.run() };
        let mut causes = BTreeMap::new();
        for (reason, rejected) in &result.rejected {
            causes.insert(reason.clone(), causes::of(reason, rejected, &filters));
        }
        let pools = if refusal.is_some() { PoolSummary::default() } else { PoolSummary::of(&filters) };
        let is_unplaced = refusal.is_none() && pod.nodes().are_known() && result.feasible.is_empty();
        let bypassed_node = bypassed_node(&filters, &result);
        Explanation {
            diagnosis: (is_unplaced && bypassed_node.is_none()).then(|| Diagnosis::now(cx, &filters)),
            bypassed_node,
            field: pod.spec_path().to_string(),
            pending: pending(pod),
            constraints: constraints::of(pod, &claims),
            scheduler_message: if refusal.is_some() { None } else { result.message(pod.nodes()) },
            causes,
            preemptible: Priority::for_preempting(pod)
                .map(|priority| filters.preemptible_nodes(priority, &result).map(|node| node.id).collect())
                .unwrap_or_default(),
            pools,
            devices: chosen_devices(&filters, &result.feasible),
            groups: groups::reached_by(cx, pod),
            caveats: [notes::caveats(cx, pod, &claims, &gone), notes::caveats_on(&result.feasible, &filters)].concat(),
            notes: notes::on(cx, pod),
            room: None,
            refusal,
            result,
        }
    })
}

/// Says in the explanation of each of the object's templates how many more such pods fit. Its own pods stay.
pub fn add_room(explanations: &mut [Explanation], object: &Object, context: RunContext<'_>, facts: Facts<'_>) {
    // A further pod like one that runs is not bound to its node.
    let mut further = object.clone();
    if let Body::Pod(pod) = &mut further.body
        && !facts.pods_of(object).is_empty()
    {
        pod.spec.node_name = Str::default();
    }
    let rooms = with_admitted_pods(&context.request(&further, Provenance::DRAFT), facts, |pod| {
        let is_refused = lasting_refusal(pod, Provenance::DRAFT).is_some();
        if is_refused { Room::none() } else { Room::of(&Filters::new(pod, pod.all_claims())) }
    });
    for (explanation, room) in explanations.iter_mut().zip(rooms) {
        explanation.room = Some(room);
    }
}

fn chosen_devices(filters: &Filters<'_, '_>, feasible: &NodeSet) -> Vec<ChosenDevice> {
    let pod = filters.pod;
    let (Some(needs), Some(node)) = (pod.device_needs(), pod.nodes().first(feasible, 1).pop()) else {
        return Vec::new();
    };
    let chosen = |Allocated { claim, result, .. }: Allocated<'_>| {
        let AllocatedDevice { request, driver, pool, device, .. } = result;
        let claim = claim.map_or("", |claim| claim.entry.source().1).into();
        ChosenDevice { node: node.name().into(), claim, request, driver, pool, device }
    };
    filters.with_load(|load| needs.allocate(node, load)).into_iter().map(chosen).collect()
}

fn pending(pod: &AdmittedPod<'_>) -> Option<PendingPod> {
    let status = &pod.object.as_pod()?.status;
    let is_waiting = pod.stage == Stage::Stored && !pod.is_bound() && !status.is_finished();
    is_waiting.then(|| PendingPod { name: pod.object.meta.name.clone(), condition: status.unscheduled() })
}

/// The pods that will be gone by the time that the next pod of the request's object is scheduled.
fn replaced_pods<'a>(request: &Request<'a>, facts: Facts<'a>) -> Vec<PodRef<'a>> {
    let object = request.object;
    if object.kind() == Kind::Pod {
        return facts.pods_of(object);
    }
    let replicas = Replicas::of(object, facts);
    let old_pods_stay = match (object.rolling(), replicas) {
        (Some(rolling), Some(replicas)) => rolling.unavailable(replicas.least.max(1)) == Some(0),
        (Some(rolling), None) => !rolling.max_surge.is_zero(),
        (None, Some(_)) => false,
        (None, None) => object.kind() != Kind::DaemonSet,
    };
    if old_pods_stay {
        return Vec::new();
    }
    let own = facts.pods_of(object);
    // A workload that is stuck now is explained as the cluster sees it now.
    let lacks_replicas = replicas.is_some_and(|wanted| (own.len() as i64) < wanted.least);
    let is_short = request.provenance.is_stored() && (lacks_replicas || Shortfall::of(object, facts).is_some());
    if is_short || own.iter().any(|pod| pod.is_waiting()) { Vec::new() } else { own }
}

fn bypassed_node(filters: &Filters<'_, '_>, result: &FilterResult) -> Option<Str> {
    let name = filters.pod.node_name?;
    let admitted = filters.admitted_by_kubelet();
    let is_kept_off = |reason: &Reason| result.rejected.get(reason).is_some_and(|nodes| nodes.overlaps(&admitted));
    (is_kept_off(&Reason::Cordoned) || is_kept_off(&Reason::Taint)).then(|| Str::from(name))
}

/// The pod's claims. For a StatefulSet, with those of the first replica that fits nowhere, or else of the first.
fn claims_to_explain<'a>(pod: &AdmittedPod<'a>, gone: &[PodRef<'_>]) -> Vec<Claim<'a>> {
    let mut first = None;
    let mut has_tried_a_new_one = false;
    let mut shared = None;
    for own in replica_claims(pod.object, pod.facts) {
        // The replicas that have no claim yet are all alike.
        if own.iter().all(|claim| claim.stored.is_none()) && std::mem::replace(&mut has_tried_a_new_one, true) {
            continue;
        }
        let claims = [pod.all_claims(), &own].concat();
        let shared = shared.get_or_insert_with(|| {
            let filters = Filters::without(pod, pod.all_claims(), gone);
            filters.run_with_room_everywhere();
            filters
        });
        if shared.with_claims(&claims).run_with_room_everywhere().feasible.is_empty() {
            return claims;
        }
        first.get_or_insert(claims);
    }
    first.unwrap_or_else(|| pod.all_claims().to_vec())
}
