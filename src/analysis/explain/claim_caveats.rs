//! What a pod's claims may yet fail at, although the scheduler's filters pass them.

use crate::facts::{Access, Claim, ClaimState, Facts};
use crate::index::{NodeSet, PodRef};
use crate::model::{Body, Kind, Link, Object};
use crate::scheduler::AdmittedPod;
use crate::text::{listed, quoted};

/// `gone` are the pods that make way for it.
pub(super) fn of<'a>(pod: &AdmittedPod<'a>, claims: &[Claim<'a>], gone: &[PodRef<'_>]) -> Vec<String> {
    if claims.is_empty() {
        return Vec::new();
    }
    let facts = pod.facts;
    let mut caveats: Vec<String> = claims.iter().find_map(|claim| attachment(pod, claim, gone)).into_iter().collect();
    let mut add = |applies: &dyn Fn(&Claim<'a>) -> bool, caveat: &str| {
        let names = listed(claims.iter().filter(|claim| applies(claim)).map(|claim| quoted(&claim.name)));
        if !names.is_empty() {
            caveats.push(format!("claim {names} {caveat}"));
        }
    };
    add(&|claim| is_open(claim, facts), "is not known in full");
    add(&is_placed_by_chance, "gets its volume without regard to the pod");
    add(&|claim| selects_no_volume(claim, facts), "has a `selector`, which most provisioners refuse");
    if limits_storage(pod) {
        add(&is_new, "has yet to pass the namespace's limits on storage");
    }
    let mut of_drivers = [Kind::CsiDriver, Kind::CsiStorageCapacity].into_iter();
    if !facts.knows(Kind::CsiNode) || of_drivers.any(|kind| facts.cluster.coverage.withholds(kind)) {
        caveats.push("the storage drivers' limits are not known".into());
    }
    caveats
}

/// The scheduler does not heed where a ReadWriteOnce disk is attached.
fn attachment<'a>(pod: &AdmittedPod<'a>, claim: &Claim<'a>, gone: &[PodRef<'_>]) -> Option<String> {
    let Facts { cluster, work, .. } = pod.facts;
    if claim.access(pod.facts) != Access::Attached {
        return None;
    }
    let mut holders = cluster.pods.mounting(pod.namespace(), &claim.name, work);
    holders.retain(|holder| !gone.iter().any(|other| other.is(*holder)));
    let nodes: NodeSet = holders.into_iter().filter_map(PodRef::occupied_node).collect();
    if nodes.is_empty() || pod.nodes_after_volumes().is_within(&nodes) {
        return None;
    }
    let (name, place) = (quoted(&claim.name), cluster.nodes.list_names(&nodes));
    Some(format!("claim {name} is in use on {place}, and on another node the pod waits for it (Multi-Attach error)"))
}

fn is_open<'a>(claim: &Claim<'a>, facts: Facts<'a>) -> bool {
    let is_described = claim.spec.is_none_or(|spec| spec.is_described());
    match claim.state {
        ClaimState::Unknown | ClaimState::VolumeUnknown => true,
        ClaimState::Unbound(unbound) => !is_described || unbound.supply(&claim.name, facts).is_none(),
        ClaimState::Bound(_) => !is_described,
        ClaimState::Missing | ClaimState::VolumeMissing => false,
    }
}

fn is_new(claim: &Claim<'_>) -> bool {
    claim.stored.is_none() && claim.spec.is_some()
}

fn is_placed_by_chance(claim: &Claim<'_>) -> bool {
    is_new(claim) && claim.unbound().is_some_and(|unbound| unbound.is_immediate())
}

fn selects_no_volume<'a>(claim: &Claim<'a>, facts: Facts<'a>) -> bool {
    let selecting = claim.unbound().filter(|unbound| unbound.spec.selector.is_some());
    let supply = selecting.and_then(|unbound| unbound.supply(&claim.name, facts));
    supply.is_some_and(|supply| supply.volumes.is_empty() && supply.provisioner.is_some())
}

fn limits_storage(pod: &AdmittedPod<'_>) -> bool {
    let is_about_claims = |object: &Object| match &object.body {
        Body::Quota(quota) => {
            let mut resources = quota.spec.hard.amounts().map(|(resource, _)| resource);
            resources.any(|name| name.ends_with("requests.storage") || name.ends_with("persistentvolumeclaims"))
        }
        Body::LimitRange(range) => range.limits.iter().any(|limit| limit.subject == "PersistentVolumeClaim"),
        _ => false,
    };
    let links =
        [Link::Quotas { namespace: pod.namespace().into() }, Link::LimitRanges { namespace: pod.namespace().into() }];
    links.iter().filter_map(|link| pod.facts.linked(link)).flatten().any(is_about_claims)
}
