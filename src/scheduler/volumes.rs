//! What a pod's volumes mean for where it can go.

use super::{AdmittedPod, Stage};
use crate::constraints::{Constraints, Term};
use crate::facts::{Claim, Pool, VolumeRef, ephemeral_claims, reaching, shared_claims};
use crate::index::NodeId;

impl<'a> AdmittedPod<'a> {
    /// The claims that its spec names. A StatefulSet's replicas have more, each its own.
    pub fn claims(&self) -> &[Claim<'a>] {
        self.memo.claims.get_or_init(|| shared_claims(self.object, self.spec, self.facts))
    }

    /// The same with those of its ephemeral volumes, which a pod that is placed anew gets anew.
    pub fn all_claims(&self) -> &[Claim<'a>] {
        self.memo.all_claims.get_or_init(|| {
            let is_waiting = self.stage == Stage::Stored && !self.is_bound();
            let stored_pod = is_waiting.then_some(self.object.meta.name.as_str());
            [self.claims(), &ephemeral_claims(self.namespace(), stored_pod, self.spec, self.facts)].concat()
        })
    }

    /// Whether none of its volumes has a node affinity, so that a node which does not exist yet would do.
    pub fn has_only_unpinned_volumes(&self) -> bool {
        self.claims().iter().filter_map(Claim::volume).all(VolumeRef::is_unpinned)
    }

    /// Whether a new node of a pool could reach the volume of each of these claims, or get one for it.
    pub fn gets_its_volumes_in(&self, pool: &Pool, claims: &[Claim<'a>]) -> bool {
        let work = self.facts.work;
        let is_in = |terms: Option<Vec<Term<'_>>>| {
            pool.could_match(&Constraints { required: terms.unwrap_or_default(), ..Constraints::default() }, work)
        };
        work.each(claims, 50).all(|claim| {
            if let Some(volume) = claim.volume() {
                return is_in(volume.terms());
            }
            let Some(supply) = claim.unbound().and_then(|unbound| unbound.supply(&claim.name, self.facts)) else {
                return true;
            };
            (supply.provisioner.is_some() && is_in(supply.topology()))
                || work.each(&supply.volumes, 50).any(|volume| is_in(volume.terms()))
        })
    }

    /// Whether a pool would add a node that does for these claims.
    pub fn gets_its_volumes_on_a_new_node(&self, claims: &[Claim<'a>]) -> bool {
        self.growing_pools().iter().any(|offer| self.gets_its_volumes_in(offer.pool, claims))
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
