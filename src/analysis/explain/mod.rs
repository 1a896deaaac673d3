//! Where each of a pod's constraints came from, and node by node why it fits or not.

mod causes;
mod constraints;
mod notes;

use std::collections::BTreeMap;

pub use constraints::Constraint;

use self::causes::Cause;
use crate::engine::{Request, with_admitted_pods};
use crate::facts::{Claim, ClaimState, Facts, replica_claims};
use crate::index::{Cluster, PodRef};
use crate::model::{Kind, LabelSelector, Labels, Meta, Object};
use crate::scheduler::AdmittedPod;
use crate::scheduler::filters::{FilterResult, Filters, Reason};
use crate::work::Work;

/// All that `berth explain` says of one pod or template.
pub struct Explanation {
    /// The field that holds the pod spec.
    pub field: String,
    pub constraints: Vec<Constraint>,
    /// What the answer leaves out.
    pub notes: Vec<String>,
    pub result: FilterResult,
    /// `None` if a node fits.
    pub scheduler_message: Option<String>,
    /// For each of the scheduler's reasons, its nodes by the exact cause.
    pub causes: BTreeMap<Reason, Vec<Cause>>,
}

/// Explains each pod of the request's object. `knows_claims` says that a claim which is not among the facts does not
/// exist.
pub fn explain(request: &Request<'_>, knows_claims: bool, facts: Facts<'_>) -> Vec<Explanation> {
    let gone = replaced_pods(request.object, facts.cluster);
    with_admitted_pods(request, facts, |pod| {
        let claims = [pod.claims(), &replica_to_explain(pod)].concat();
        let mut result = Filters::without(pod, &claims, &gone).run();
        let missing_claim =
            claims.iter().find(|claim| !claim.is_templated() && matches!(claim.state, ClaimState::Unknown));
        if let Some(claim) = missing_claim
            && knows_claims
            && result.refusal.is_none()
        {
            result = FilterResult::refused(format!("persistentvolumeclaim \"{}\" not found", claim.name));
        }
        let mut causes = BTreeMap::new();
        for (reason, rejected) in &result.rejected {
            causes.insert(reason.clone(), causes::of(reason, rejected, pod, &claims));
        }
        Explanation {
            field: pod.spec_path().to_string(),
            constraints: constraints::of(pod, &claims),
            notes: notes::on(pod, &claims, &result),
            scheduler_message: result.message(pod.nodes()),
            causes,
            result,
        }
    })
}

/// The pods that will be gone by the time that the next pod of `object` is scheduled.
fn replaced_pods<'a>(object: &'a Object, cluster: &'a Cluster) -> Vec<PodRef<'a>> {
    static EVERY_POD: LabelSelector = LabelSelector { match_labels: Labels::new(), match_expressions: Vec::new() };
    let Meta { namespace, name, .. } = &object.meta;
    if object.kind() == Kind::Pod {
        return cluster.pods.find(namespace, name).into_iter().collect();
    }
    let old_pods_stay = match (object.rolling(), object.replicas()) {
        (Some(rolling), Some(replicas)) => rolling.unavailable(replicas) == Some(0),
        (Some(rolling), None) => !rolling.max_surge.is_zero(),
        (None, Some(_)) => false,
        (None, None) => object.kind() != Kind::DaemonSet,
    };
    if old_pods_stay {
        return Vec::new();
    }
    let own: Vec<PodRef<'a>> = cluster
        .pods
        .matching(namespace, &EVERY_POD, Work::UNLIMITED)
        .filter(|pod| cluster.belongs_to(*pod, object))
        .collect();
    // A workload that is stuck now is explained as the scheduler sees it now.
    let is_stuck = own.iter().any(|pod| pod.node().is_none() && !pod.is_finished());
    if is_stuck { Vec::new() } else { own }
}

/// The claims of the first replica of a StatefulSet that has no node, or else of the first.
fn replica_to_explain<'a>(pod: &AdmittedPod<'a>) -> Vec<Claim<'a>> {
    let replicas = || replica_claims(pod.object, pod.facts);
    let is_stuck = |claims: &Vec<Claim<'a>>| Filters::new(pod, claims).candidates().is_empty();
    replicas().find(is_stuck).or_else(|| replicas().next()).unwrap_or_default()
}
