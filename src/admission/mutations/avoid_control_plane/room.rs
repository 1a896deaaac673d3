//! Whether a pod still fits once it is kept off the control plane. Its affinity cannot be changed after creation.
//!
//! Controllers create pods faster than the scheduler binds them, so each pod would see the same free capacity. The
//! check therefore covers all the replicas that still need a node, and other workloads' upcoming pods.

use std::cell::LazyCell;

use super::rivals::{Rivals, rivals};
use crate::index::{NodeRef, NodeSet, PodRef};
use crate::model::{Object, Spread};
use crate::scheduler::AdmittedPod;
use crate::scheduler::filters::Filters;
use crate::work::Cost;

/// With room for this many more pods (one node's default limit), other workloads are not considered.
const PLENTY: i64 = 110;

pub(super) enum Room {
    Enough,
    /// Enough, unless other workloads get there first.
    Contested,
    TooLittle,
    Nothing,
}

impl Room {
    pub fn for_pod(pod: &AdmittedPod<'_>) -> Self {
        if pod.pools_ever(pod.all_claims()).can_grow() {
            return Self::Enough;
        }
        let meta = &pod.object.meta;
        let owner = meta.controller().and_then(|owner| pod.facts.cluster.owner(&meta.namespace, owner));
        let replicas = owner.and_then(Object::pods_at_once).unwrap_or(1);
        // First try with all replicas. Usually they fit, and the running ones need not be counted.
        let room = Self::for_replicas(pod, owner, replicas, &[]);
        if matches!(room, Self::Enough) {
            return room;
        }
        let Some(owner) = owner else { return room };
        let (leaving, staying): (Vec<PodRef<'_>>, Vec<PodRef<'_>>) =
            pod.facts.pods_of(owner).into_iter().partition(|other| other.is_terminating());
        let running = staying.iter().filter(|other| other.is_running()).count() as i64;
        Self::for_replicas(pod, Some(owner), replicas.saturating_sub(running), &leaving)
    }

    fn for_replicas(pod: &AdmittedPod<'_>, owner: Option<&Object>, replicas: i64, leaving: &[PodRef<'_>]) -> Self {
        let mut result = Filters::without(pod, pod.all_claims(), leaving).run();
        // A missing or unbound claim blocks the pod on every node alike, so try again without claims.
        if result.refusal.is_some() {
            result = Filters::without(pod, &[], leaving).run();
        }
        if result.feasible.is_empty() {
            return Self::Nothing;
        }
        if replicas > 1 && !has_places(pod, &result.feasible, replicas) {
            return Self::TooLittle;
        }
        if is_contested(pod, owner, &result.feasible, replicas.max(1)) { Self::Contested } else { Self::Enough }
    }
}

/// Whether `wanted` copies of the pod fit on the `feasible` nodes.
fn has_places(pod: &AdmittedPod<'_>, feasible: &NodeSet, wanted: i64) -> bool {
    let (nodes, work) = (pod.nodes(), pod.facts.work);
    let has_domains = |key: &str, least: i64| {
        !feasible.is_within(nodes.with_key(key)) || nodes.count_domains(key, feasible, least, work) >= least
    };
    // These spread constraints still expect the excluded nodes' domains, and block pods while those stay empty.
    let stalls = |spread: &Spread| {
        spread.node_affinity_policy.as_deref() == Some("Ignore")
            || spread.min_domains.is_some_and(|least| !has_domains(&spread.topology_key, least))
    };
    if pod.keys_apart_from_its_like().any(|key| !has_domains(key, wanted)) || pod.spec.hard_spreads().any(stalls) {
        return false;
    }
    if feasible.len() as i64 >= wanted {
        return true;
    }
    let places = work.each(nodes.iter(feasible), Cost::COPY).map(|node| places_on(node, pod));
    pod.ports.is_empty() && places.fold(0, i64::saturating_add) >= wanted
}

/// How many copies of the pod fit on the node. At least one, since the node is feasible.
fn places_on(node: NodeRef<'_>, pod: &AdmittedPod<'_>) -> i64 {
    let free = |resource: &str| node.node.allocatable.contains(resource).then(|| node.free(resource));
    pod.copies_within(free).map_or(i64::MAX, |(copies, _)| copies.max(1))
}

/// Whether other workloads' pods could leave room for fewer than `wanted` copies. True when in doubt.
fn is_contested(pod: &AdmittedPod<'_>, owner: Option<&Object>, feasible: &NodeSet, wanted: i64) -> bool {
    if feasible.len() as i64 >= wanted.saturating_add(PLENTY) {
        return false;
    }
    let (nodes, work) = (pod.nodes(), pod.facts.work);
    let found = LazyCell::new(|| rivals(pod.facts.cluster, owner));
    work.each(pod.node_requests(), Cost::COMPARE * feasible.len()).any(|(resource, each)| {
        let free = |node: NodeRef<'_>| {
            if node.node.allocatable.contains(resource) { node.free(resource).0 } else { i64::MAX }
        };
        let places = nodes.iter(feasible).map(|node| (free(node) / each.0).max(1)).fold(0, i64::saturating_add);
        let spare = places.saturating_sub(wanted);
        if spare >= PLENTY {
            return false;
        }
        let largest = nodes.iter(feasible).map(free).max().unwrap_or(0);
        let taken_by = |rivals: &Rivals| match rivals.requests.amount(resource).0 {
            asked if asked <= 0 || asked > largest => 0,
            asked => rivals.count.saturating_mul((asked - 1) / each.0 + 1),
        };
        found.as_ref().is_none_or(|all| all.iter().map(taken_by).fold(0, i64::saturating_add) > spare)
    })
}
