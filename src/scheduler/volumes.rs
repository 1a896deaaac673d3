//! What a pod's volumes mean for where it can go.

use super::AdmittedPod;
use crate::facts::{BoundVolume, Claim, reaching, shared_claims};
use crate::index::NodeId;

impl<'a> AdmittedPod<'a> {
    /// The claims that its spec names. A StatefulSet's replicas have more, each its own.
    pub fn claims(&self) -> &[Claim<'a>] {
        self.memo.claims.get_or_init(|| shared_claims(self.object, self.spec, self.facts))
    }

    /// Whether none of its volumes has a node affinity, so that a node which does not exist yet would do.
    pub fn has_only_unpinned_volumes(&self) -> bool {
        self.claims().iter().filter_map(Claim::volume).all(BoundVolume::is_unpinned)
    }

    /// The claims, each with its folder, whose data stays on `node` while the pod's replacement may go elsewhere.
    pub fn data_left_behind(&self, node: NodeId) -> Vec<(&Claim<'a>, &'a str)> {
        let mut on_disk = Vec::new();
        for claim in self.claims() {
            if let Some(folder) = claim.volume().and_then(|volume| volume.spec.node_path()) {
                on_disk.push((claim, folder));
            }
        }
        if !on_disk.is_empty() && self.could_leave(node) { on_disk } else { Vec::new() }
    }

    fn could_leave(&self, node: NodeId) -> bool {
        let reachable = reaching(self.claims(), self.node_sets().eligible.clone(), self.facts);
        // A pool at its limit counts too: it has room again as soon as one of its nodes goes.
        reachable.iter().any(|other| other != node)
            || (self.has_only_unpinned_volumes() && self.pool_offers().next().is_some())
    }
}
