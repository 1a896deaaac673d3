//! Whether a workload's next pod could be made, and would have any node at all. `plan` and the webhook both ask.

use super::{Cause, Diagnosis};
use crate::admission::{Context, Provenance, refusal_now};
use crate::facts::{Claim, reaching};
use crate::index::{NodeSet, PodRef};
use crate::scheduler::filters::Filters;
use crate::scheduler::{AdmittedPod, Unbindable};

/// What keeps a pod from running, however empty the nodes are.
pub enum Obstacle {
    /// Why the API server refuses it.
    Refused(String),
    NoNode,
}

impl Obstacle {
    /// `gone` are the pods that it replaces, and `leaving` the nodes that will not be there.
    pub fn of<'a>(pod: &AdmittedPod<'a>, claims: &[Claim<'a>], gone: &[PodRef<'_>], leaving: &NodeSet) -> Option<Self> {
        if let Some(refusal) = refusal_now(pod, gone, Provenance::STORED) {
            return Some(Self::Refused(refusal));
        }
        let has_a_node = || !lasting_nodes(pod, claims).is_within(leaving);
        // A pool at its limit has room again once one of its nodes goes.
        let has_a_pool = || {
            let is_on = |resource: &str, limit: i64| limit > 0 || pod.requests().amount(resource).0 == 0;
            let mut offers = pod.pools_ever(claims).suitable();
            offers.any(|offer| offer.pool.limits.amounts().all(|(resource, limit)| is_on(resource, limit.0)))
        };
        let is_turned_away = Filters::new(pod, claims).refusal().is_some();
        (is_turned_away || (!has_a_node() && !has_a_pool())).then_some(Self::NoNode)
    }

    /// Words `NoNode`.
    pub fn diagnose(cx: &Context<'_>, filters: &Filters<'_, '_>, leaving: &NodeSet) -> Diagnosis {
        Diagnosis::new(&Cause::of(cx, filters, leaving), filters, filters.pod.pools_ever(filters.claims))
    }
}

/// The nodes on which a pod with these claims could run for good, if nothing else ran on them.
pub fn lasting_nodes(pod: &AdmittedPod<'_>, claims: &[Claim<'_>]) -> NodeSet {
    let mut nodes = pod.nodes_after_volumes().clone().without(&pod.evicting_nodes());
    // The claims that its spec names have been heeded already.
    if claims.len() > pod.all_claims().len() {
        nodes = Unbindable::of(claims, pod.facts).taken_from(reaching(claims, nodes, pod.facts));
    }
    nodes
}
