//! What a pod's volumes mean for where it can go.

use super::{AdmittedPod, Stage, WhichTaints, selected_by};
use crate::constraints::NODE_NAME;
use crate::facts::{Claim, ephemeral_claims, pinned_node, reaching, replica_claims, shared_claims};
use crate::index::NodeId;
use crate::model::Kind;
use crate::text::Str;
use crate::work::Cost;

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

    /// `all_claims`, with the first replica's own if it is a StatefulSet.
    pub fn claims_of_first_replica(&self) -> Vec<Claim<'a>> {
        let own = replica_claims(self.object, self.facts).next().unwrap_or_default();
        [own.as_slice(), self.all_claims()].concat()
    }

    /// The claims whose data is in a folder of a node, each with that folder.
    pub fn local_data(&self) -> Vec<(&Claim<'a>, &'a str)> {
        self.claims().iter().filter_map(|claim| Some((claim, claim.volume()?.spec.node_path()?))).collect()
    }

    /// Its `local_data`, if that stays on `node` while the pod's replacement may go elsewhere.
    pub fn data_left_behind(&self, node: NodeId) -> Vec<(&Claim<'a>, &'a str)> {
        let on_disk = self.local_data();
        if !on_disk.is_empty() && self.could_leave(node) { on_disk } else { Vec::new() }
    }

    /// The claims whose hostPath volumes are pinned, each with its node.
    pub fn data_nodes(&self) -> Vec<(&Claim<'a>, Str)> {
        let mut pinned = Vec::new();
        for claim in self.facts.work.each(self.claims(), Cost::GLANCE) {
            if let Some(pin) = claim.volume().and_then(|volume| volume.pin(self.facts))
                && pinned_node(&pin).is_some()
            {
                pinned.push((claim, pin));
            }
        }
        pinned
    }

    /// The node to which `pin-local-data` has pinned the pod, as opposed to one that the pod asks for.
    pub fn data_pin(&self) -> Option<&'a Str> {
        let node = self.spec.held_to_node()?;
        let may_be_pinned = self.object.kind() == Kind::Pod && self.facts.cluster.pins.is_some();
        (may_be_pinned && self.data_nodes().iter().any(|(_, pin)| pin == node)).then_some(node)
    }

    fn could_leave(&self, node: NodeId) -> bool {
        // Its replacement gets the pin only if Berth answers then.
        if self.data_pin().is_some() {
            let mut constraints = self.constraints.clone();
            constraints.forget(|requirement| requirement.key == NODE_NAME);
            let after_taints =
                selected_by(&constraints, self.facts).without(&self.repelling_nodes(WhichTaints::Lasting));
            return after_taints.iter().any(|other| other != node) || !self.pools().is_empty();
        }
        let reachable = reaching(self.claims(), self.node_sets().after_size.clone(), self.facts);
        // A pool at its limit counts too: it has room again as soon as one of its nodes goes.
        reachable.iter().any(|other| other != node)
            || self.pools_ever(self.all_claims()).suitable().any(|offer| !offer.pool.is_unknown())
    }
}
