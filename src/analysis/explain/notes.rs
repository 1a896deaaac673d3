//! Says what an explanation leaves out, so that "Fits" is never said bare about what was not judged.

use crate::facts::Claim;
use crate::model::{Kind, PodSpec};
use crate::scheduler::filters::FilterResult;
use crate::scheduler::{AdmittedPod, PoolOffer};
use crate::text::{Str, listed, quoted};

pub(super) fn on(pod: &AdmittedPod<'_>, claims: &[Claim<'_>], result: &FilterResult) -> Vec<String> {
    let spec = pod.spec;
    let mut notes = Vec::new();
    if !pod.nodes().are_known() {
        notes.push("no nodes are known; pass --cluster or --live with some".into());
    }
    if pod.is_bound() {
        notes.push(format!("it is on {} already; this is where it could go if it were new", spec.node_name));
    }
    if pod.node_name.is_some() {
        notes.push("`nodeName` skips the scheduler, so cordons and NoSchedule taints will not stop it".into());
    }
    if pod.facts.namespace(pod.namespace()).is_none() {
        notes.push(format!("the namespace {} is not known, so its selector is left out", quoted(pod.namespace())));
    }
    if !spec.uses_default_scheduler() {
        let name = quoted(&spec.scheduler_name);
        notes.push(format!("the scheduler {name} is not modelled; this is the default scheduler's answer"));
    }
    if !spec.resource_claims.is_empty() {
        notes.push("resource claims are not modelled, and may rule out more nodes".into());
    }
    let open_claims = listed(open_claims(spec, claims).map(quoted));
    if !open_claims.is_empty() {
        notes.push(format!("unbound or unknown claims ({open_claims}) are not modelled, and may rule out more nodes"));
    }
    let class = &spec.runtime_class_name;
    if !class.is_empty() && pod.facts.get(Kind::RuntimeClass, "", class).is_none() {
        notes.push(format!("the RuntimeClass {} is not known", quoted(class)));
    }
    if !spec.scheduling_gates.is_empty() {
        notes.push("it is not scheduled until its scheduling gates are removed".into());
    }
    if result.feasible.is_empty() && (spec.priority > 0 || !spec.priority_class_name.is_empty()) {
        notes.push("preemption is not modelled: with its priority it may evict other pods to make room".into());
    }
    let pools = listed(pod.pool_offers().filter(PoolOffer::has_room).map(|offer| quoted(&offer.pool.name)));
    if !pools.is_empty() {
        notes.push(format!("an autoscaler could add a node from the pool {pools}"));
    }
    notes
}

/// The names of the claims without a known volume, and of the ephemeral volumes, which get theirs later.
fn open_claims<'a>(spec: &'a PodSpec, claims: &'a [Claim<'_>]) -> impl Iterator<Item = &'a Str> {
    let unbound = claims.iter().filter(|claim| claim.volume().is_none()).map(|claim| &claim.name);
    let ephemeral = spec.volumes.iter().filter(|volume| volume.ephemeral.is_some()).map(|volume| &volume.name);
    unbound.chain(ephemeral)
}
