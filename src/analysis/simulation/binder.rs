//! Plays the volume binder, so that two new pods do not count on the same free volume.

use crate::facts::Claim;
use crate::model::{Body, ClaimReference, Kind, Object, PersistentVolumeClaim};
use crate::scheduler::filters::Filters;

/// The claims that get a volume which exists already if the pod goes to this node, and those volumes, once bound.
pub(super) fn bind(filters: &Filters<'_, '_>, node: &str) -> Vec<Object> {
    let mut bound: Vec<Object> = Vec::new();
    // The claim of an ephemeral volume has no name before its pod has.
    let is_named = |claim: &&Claim<'_>| filters.pod.spec.claim_names().any(|name| *name == claim.name);
    for claim in filters.claims.iter().filter(is_named) {
        let (nodes, namespace) = (filters.pod.nodes(), filters.pod.namespace());
        let Some(unbound) = claim.unbound() else { continue };
        let stock = unbound.free_volumes(&claim.name, filters.pod.facts).unwrap_or_default();
        let mut free = stock.near(&nodes.named(node), filters.claims.len(), filters.pod.facts);
        free.retain(|volume| bound.iter().all(|taken| taken.identity() != volume.object.identity()));
        let Some(volume) = free.iter().find(|volume| volume.nodes(nodes).overlaps(&nodes.named(node))) else {
            continue;
        };

        let mut of_claim = PersistentVolumeClaim { spec: unbound.spec.clone(), ..PersistentVolumeClaim::default() };
        of_claim.spec.volume_name = volume.name().into();
        let body = Body::PersistentVolumeClaim(Box::new(of_claim));
        bound.push(Object { body, ..Object::named(Kind::PersistentVolumeClaim, namespace, &claim.name) });
        let mut taken = volume.object.clone();
        if let Body::PersistentVolume(volume) = &mut taken.body {
            volume.spec.claim_ref =
                Some(Box::new(ClaimReference { namespace: namespace.into(), name: claim.name.clone() }));
        }
        bound.push(taken);
    }
    bound
}
