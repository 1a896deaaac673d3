//! Whether to believe what an object says about its owner, and about being a mirror pod.
//!
//! Anyone can write an ownerReference or a mirror annotation. They count only where the requester could not have made
//! them up.

use super::Request;
use super::target::Target;
use crate::admission::{Author, Role};
use crate::model::{Kind, Object, Owner, api_group};
use crate::policy::Policy;

/// What is believed about a request's target.
pub(super) struct Trust<'a> {
    /// The workload that owns the target. An override for it reaches the target too.
    pub owner: Option<&'a Owner>,
    pub role: Role,
    pub author: Author,
}

impl<'a> Trust<'a> {
    pub fn of(request: &Request<'_>, target: &'a Target<'_>) -> Self {
        let object = target.object();
        let claimed_owner = object.and_then(|object| judged_owner(object, request.context.policy));

        // A verdict is inherited when a controller binds a pod, or creates an object for a workload that was judged.
        let passes_on_a_verdict = match target {
            Target::Binding { .. } => true,
            Target::Scale(_) | Target::Eviction { .. } => false,
            _ => claimed_owner.is_some(),
        };
        let inherits_verdict = passes_on_a_verdict && is_from_trusted_controller(request);

        // In an audit or an eviction the object comes from the cluster, so the requester did not write its metadata.
        let is_read_from_cluster = request.provenance.is_stored() || matches!(target, Target::Eviction { .. });

        let owner = if inherits_verdict || is_read_from_cluster { claimed_owner } else { None };
        let is_mirror_pod = object.is_some_and(|object| {
            claims_to_be_mirror(object) && (is_read_from_cluster || is_from_its_own_node(request, object))
        });
        let is_daemon = object.is_some_and(|object| object.kind() == Kind::DaemonSet)
            || owner.is_some_and(|owner| owner.known_kind() == Kind::DaemonSet);
        let role = match (is_mirror_pod, is_daemon) {
            (true, _) => Role::Mirror,
            (false, true) => Role::Daemon,
            (false, false) => Role::Ordinary,
        };
        Self { owner, role, author: if inherits_verdict { Author::Controller } else { Author::Requester } }
    }
}

/// Whether the requester is one of the policy's `trustedControllers`.
pub fn is_from_trusted_controller(request: &Request<'_>) -> bool {
    request.context.policy.trusts(&request.context.user.username)
}

/// The object's controller, or else its first owner, if that is of a kind whose templates Berth judges.
pub(super) fn judged_owner<'a>(object: &'a Object, policy: &Policy) -> Option<&'a Owner> {
    let owner = object.meta.controller().or(object.meta.owner_references.first())?;
    let kind = Kind::among(api_group(&owner.api_version), &owner.kind, policy.workload_kinds());
    kind.is_workload().then_some(owner)
}

fn claims_to_be_mirror(object: &Object) -> bool {
    object.kind() == Kind::Pod && object.meta.annotations.mirror.is_some()
}

/// Whether the requester is the kubelet of the node that the pod is on.
fn is_from_its_own_node(request: &Request<'_>, object: &Object) -> bool {
    let Some(node) = request.context.user.username.strip_prefix("system:node:") else { return false };
    object.as_pod().is_some_and(|pod| pod.spec.node_name == node)
}
