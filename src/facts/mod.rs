//! One view of everything that is known while an object is judged: the cluster, its pools and the other manifests.

pub mod budgets;
mod claims;
mod daemon_index;
mod passing_taints;
mod pools;
mod siblings;

use std::borrow::Cow;
use std::path::Path;

pub use claims::{BoundVolume, Claim, ClaimState, bound_volumes, reaching, replica_claims, shared_claims};
pub use passing_taints::PassingTaints;
pub use pools::Pool;
pub use siblings::Siblings;

use crate::index::{Cluster, NodeSet, Nodes};
use crate::model::{Body, Kind, Object, Taint};
use crate::work::Work;

/// For copying one element of a pod spec. No stored object has so many that a review could not pay for it.
pub const COPY_STEPS: usize = 4;

/// What is known. What is not is `None`, never empty.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub cluster: &'a Cluster,
    /// What autoscalers can add to the cluster.
    pub pools: &'a [Pool],
    pub passing_taints: &'a PassingTaints,
    /// The other manifests of the run, and the file of the one being judged.
    pub siblings: Option<(&'a Siblings<'a>, &'a Path)>,
    /// Objects that were read from the API server just now. They win over the cache.
    pub fetched: &'a [Object],
    /// Pays for what is worked out from them.
    pub work: Work<'a>,
}

impl<'a> Facts<'a> {
    /// A cluster and what a policy says of it, and nothing else.
    pub fn new(cluster: &'a Cluster, pools: &'a [Pool], passing_taints: &'a PassingTaints) -> Self {
        Self { cluster, pools, passing_taints, siblings: None, fetched: &[], work: Work::UNLIMITED }
    }

    /// Whether a taint keeps pods off for good.
    pub fn is_lasting(self, taint: &Taint) -> bool {
        taint.repels() && !self.passing_taints.has(&taint.key)
    }

    /// The lasting taints that any node of `among` has, each with all its nodes.
    pub fn lasting_taints_on(self, among: &NodeSet) -> Vec<(&'a Taint, &'a NodeSet)> {
        let taints = self.work.each(self.cluster.nodes.taints(), 5);
        taints.filter(|(taint, nodes)| nodes.overlaps(among) && self.is_lasting(taint)).collect()
    }

    /// The nodes of `among` that have no lasting taint.
    pub fn untainted(self, among: &NodeSet) -> NodeSet {
        among.clone().without(&NodeSet::union(self.lasting_taints_on(among).into_iter().map(|(_, nodes)| nodes)))
    }

    /// `None` if they are not known.
    pub fn known_nodes(self) -> Option<&'a Nodes> {
        let nodes = &self.cluster.nodes;
        nodes.are_known().then_some(nodes)
    }

    /// An object of a stored kind other than Pod and Node. A manifest wins over the cluster, as it will once applied.
    pub fn get(self, kind: Kind, namespace: &str, name: &str) -> Option<&'a Object> {
        let stored = || self.fetched(kind, namespace, name).or_else(|| self.cluster.get(kind.name(), namespace, name));
        let sibling = self.siblings.and_then(|(siblings, file)| siblings.nearest((kind, namespace, name), file));
        match sibling.map(|sibling| &sibling.body) {
            None => stored(),
            // Applying a claim again does not unbind it.
            Some(Body::PersistentVolumeClaim(claim)) if claim.volume_name.is_empty() => stored().or(sibling),
            Some(_) => sibling,
        }
    }

    /// The Namespace of this name.
    pub fn namespace(self, name: &str) -> Option<&'a Object> {
        self.get(Kind::Namespace, "", name)
    }

    /// A pod of the cluster. The index keeps no whole pods, so this is mostly a copy.
    pub fn pod(self, namespace: &str, name: &str) -> Option<Cow<'a, Object>> {
        if let Some(pod) = self.fetched(Kind::Pod, namespace, name) {
            return Some(Cow::Borrowed(pod));
        }
        let pod = self.cluster.pods.find(namespace, name)?;
        self.work.pay(COPY_STEPS * pod.size()).then(|| Cow::Owned(pod.to_object(&self.cluster.nodes)))
    }

    fn fetched(self, kind: Kind, namespace: &str, name: &str) -> Option<&'a Object> {
        self.fetched.iter().find(|object| object.identity() == (kind, namespace, name))
    }
}
