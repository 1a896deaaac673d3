//! One view of everything that is known while an object is judged: the cluster, its pools and the other manifests.

mod access;
pub mod budgets;
mod claims;
mod daemon_index;
mod devices;
mod drift;
mod free_volumes;
mod pins;
mod pools;
mod reader;
mod recall;
mod replicas;
mod shortfall;
mod siblings;
mod stock;
mod storage_capacity;
mod supply;
mod transient_taints;
mod volume;
pub mod workloads;

use std::borrow::Cow;
use std::path::Path;

pub use access::Access;
pub use claims::{Claim, ClaimState, ephemeral_claims, replica_claims, shared_claims, stored_claims};
pub use drift::{Drift, PoolChange};
pub use pins::{SHARED_MOUNT, all_pins, pinned_node};
pub use pools::{PoolSerials, PoolSource, Pools};
pub use reader::{Reader, Right, Rights};
pub use recall::NodeAnswers;
pub use replicas::Replicas;
pub use shortfall::{Shortfall, wanted_pods};
pub use siblings::Siblings;
pub use stock::Stock;
pub use supply::{Supply, Unbound};
pub use transient_taints::TransientTaints;
pub use volume::{VolumeRef, bound_volumes, reaching};

use crate::index::{Cluster, NodeSet, Nodes, PodRef, Tainted, owners_found_by};
use crate::model::{Body, Identity, Kind, Link, Object, Owner, Taint};
use crate::text::has_variable;
use crate::work::{Cost, Work};

/// The answer to whether an object exists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lookup<T> {
    Found(T),
    /// Its kind is known, and it is neither in the cluster nor among the manifests.
    Absent,
    Unknown,
}

impl<T> Lookup<T> {
    pub fn found(self) -> Option<T> {
        if let Self::Found(value) = self { Some(value) } else { None }
    }
}

/// What an admission review is about to do to an object of the cluster.
#[derive(Clone, Copy)]
pub enum Edit<'a> {
    Apply(&'a Object),
    Delete(&'a Object),
}

impl<'a> Edit<'a> {
    fn is_of(self, identity: Identity<'_>) -> bool {
        let (Self::Apply(object) | Self::Delete(object)) = self;
        object.identity() == identity
    }

    fn result(self) -> Option<&'a Object> {
        if let Self::Apply(object) = self { Some(object) } else { None }
    }
}

/// Everything known while an object is judged. Lookups return `None` for "unknown", never an empty list.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub cluster: &'a Cluster,
    pub pool_source: PoolSource<'a>,
    pub transient_taints: &'a TransientTaints,
    /// The other manifests of the run, and the file of the one being judged.
    pub siblings: Option<(&'a Siblings<'a>, &'a Path)>,
    /// Objects that were read from the API server just now. They win over the cache.
    pub fetched: &'a [Object],
    /// It is taken as done. It is of a kind other than a pod, a node or a pool.
    pub edit: Option<Edit<'a>>,
    /// Who gets the findings, and so how much of the facts they may show.
    pub reader: Reader<'a>,
    /// The review's work limit. Lookups are charged to it.
    pub work: Work<'a>,
}

impl<'a> Facts<'a> {
    /// A cluster and what a policy says of it, and nothing else.
    pub fn new(cluster: &'a Cluster, pool_source: PoolSource<'a>, transient_taints: &'a TransientTaints) -> Self {
        let reader = Reader::OF_A_COMMAND;
        let work = Work::UNLIMITED;
        Self { cluster, pool_source, transient_taints, siblings: None, fetched: &[], edit: None, reader, work }
    }

    /// Whether a taint keeps pods off a node, and is not transient.
    pub fn is_lasting(self, taint: &Taint) -> bool {
        taint.repels() && !self.transient_taints.has(&taint.key)
    }

    /// The lasting taints that any node of `among` has, each with all its nodes.
    pub fn lasting_taints_on(self, among: &NodeSet) -> Vec<Tainted<'a>> {
        let mut taints = self.cluster.nodes.taints_on(among, self.work);
        taints.retain(|(taint, _)| self.is_lasting(taint));
        taints
    }

    /// The nodes of `among` that have no lasting taint.
    pub fn untainted(self, among: &NodeSet) -> NodeSet {
        let transient = self.transient_taints.among(self.cluster.nodes.taints());
        among.clone().without(&self.tainted_but_for(transient, |_| true))
    }

    /// The nodes that have any taint of a heeded effect but these.
    pub fn tainted_but_for(
        self,
        excepted: impl Iterator<Item = Tainted<'a>>,
        is_heeded: impl Fn(&str) -> bool,
    ) -> NodeSet {
        let nodes = &self.cluster.nodes;
        nodes.taints().nodes_with_others_than(self.work.each(excepted, Cost::COMPARE + nodes.set_cost() * 2), is_heeded)
    }

    /// `None` if the cluster's nodes are not known.
    pub fn known_nodes(self) -> Option<&'a Nodes> {
        let nodes = &self.cluster.nodes;
        nodes.are_known().then_some(nodes)
    }

    /// An object of a stored kind other than Pod and Node. A manifest wins over the cluster, as it will once applied.
    pub fn get(self, kind: Kind, namespace: &str, name: &str) -> Option<&'a Object> {
        let stored = || self.stored(kind, namespace, name);
        let sibling = self.siblings.and_then(|(siblings, file)| siblings.nearest((kind, namespace, name), file));
        match sibling.map(|sibling| &sibling.body) {
            None => stored(),
            // Applying a claim again does not unbind it.
            Some(Body::PersistentVolumeClaim(claim)) if claim.spec.volume_name.is_empty() => stored().or(sibling),
            Some(_) => sibling,
        }
    }

    /// Like `get`, whatever the manifests say.
    pub fn stored(self, kind: Kind, namespace: &str, name: &str) -> Option<&'a Object> {
        match self.edit {
            Some(edit) if edit.is_of((kind, namespace, name)) => edit.result(),
            _ => self.fetched(kind, namespace, name).or_else(|| self.cluster.get(kind.name(), namespace, name)),
        }
    }

    /// Like `get`, where it matters whether the object is absent or only unknown.
    pub fn find(self, kind: Kind, namespace: &str, name: &str) -> Lookup<&'a Object> {
        let is_a_manifest = || self.siblings.is_some_and(|(siblings, _)| siblings.may_contain((kind, namespace, name)));
        match self.get(kind, namespace, name) {
            Some(Object { body: Body::Unread, .. }) => Lookup::Unknown,
            Some(object) => Lookup::Found(object),
            None if self.knows(kind) && !is_a_manifest() && !has_variable(name) && !has_variable(namespace) => {
                Lookup::Absent
            }
            None => Lookup::Unknown,
        }
    }

    /// The names of the known objects of a kind in a namespace, which is empty for a cluster-wide kind.
    pub fn names(self, kind: Kind, namespace: &str) -> Vec<&'a str> {
        let stored = self.work.each(self.cluster.names_in(kind, namespace), Cost::LOOKUP);
        let manifests = self.siblings.into_iter().flat_map(|(siblings, file)| siblings.names(kind, namespace, file));
        stored.chain(manifests).collect()
    }

    /// Whether all the cluster's objects of a kind are known. Manifests alone never make a kind known.
    pub fn knows(self, kind: Kind) -> bool {
        self.cluster.coverage.knows(kind)
    }

    /// Whether the namespace's pods are known. Files with nodes and the Namespace, but no pods, mean "no pods yet".
    pub fn knows_pods(self, namespace: &str) -> bool {
        self.knows(Kind::Pod) || (self.known_nodes().is_some() && self.stored(Kind::Namespace, "", namespace).is_some())
    }

    /// The known objects that a link leads to; `None` if one that cannot be read might be among them.
    pub fn linked(self, link: &Link) -> Option<Vec<&'a Object>> {
        for kind in link.kinds() {
            if !self.follow(&Link::Unreadable { kind: *kind, namespace: link.namespace().into() })?.is_empty() {
                return None;
            }
        }
        self.follow(link)
    }

    fn follow(self, link: &Link) -> Option<Vec<&'a Object>> {
        let mut objects = match self.siblings {
            Some((siblings, file)) => siblings.linked(link, file)?,
            None => Vec::new(),
        };
        let stored = self.cluster.linked(link, self.work).into_iter();
        objects.extend(stored.filter(|object| !self.is_rewritten(object)));
        if let Some(edit) = self.edit {
            objects.retain(|object| !edit.is_of(object.identity()));
            objects.extend(edit.result().filter(|object| object.has_link(link)));
        }
        Some(objects)
    }

    /// Whether a manifest of the run will replace it.
    pub fn is_rewritten(self, stored: &Object) -> bool {
        self.siblings.is_some_and(|(siblings, _)| siblings.contains(stored.identity()))
    }

    pub fn namespace(self, name: &str) -> Option<&'a Object> {
        self.get(Kind::Namespace, "", name)
    }

    /// The known controllers above `first`, itself included, from the nearest up. One that was created a moment ago may
    /// only have been read live.
    pub fn owners(self, namespace: &'a str, first: Option<&Owner>) -> impl Iterator<Item = &'a Object> + use<'a> {
        owners_found_by(first, move |owner| {
            let fetched = || self.fetched(owner.known_kind(), namespace, &owner.name);
            self.cluster.owner(namespace, owner).or_else(|| fetched().filter(|it| it.as_workload().is_some()))
        })
    }

    /// Whether the manifest that is being judged comes from a chart or a kustomization with workloads in a namespace.
    pub fn builds_workloads_in(self, namespace: &str) -> bool {
        let Some((siblings, file)) = self.siblings else { return false };
        file.ancestors().take(2).any(|build| siblings.built_workloads.contains(&(build, namespace)))
    }

    /// The object itself if it is a Pod in the cluster, or else the workload's unfinished pods.
    pub fn pods_of(self, object: &'a Object) -> Vec<PodRef<'a>> {
        let (kind, namespace, name) = object.identity();
        if kind == Kind::Pod {
            return self.cluster.pods.find(namespace, name).into_iter().collect();
        }
        let mut pods = self.cluster.pods_of(object, self.work);
        pods.retain(|pod| !pod.is_finished());
        pods
    }

    /// A pod of the cluster. The index keeps no whole pods, so this is mostly a copy.
    pub fn pod(self, namespace: &str, name: &str) -> Option<Cow<'a, Object>> {
        if let Some(pod) = self.fetched(Kind::Pod, namespace, name) {
            return Some(Cow::Borrowed(pod));
        }
        let pod = self.cluster.pods.find(namespace, name)?;
        self.work.pay(Cost::COMPARE * pod.size()).then(|| Cow::Owned(pod.to_object(&self.cluster.nodes)))
    }

    fn fetched(self, kind: Kind, namespace: &str, name: &str) -> Option<&'a Object> {
        self.fetched.iter().find(|object| object.identity() == (kind, namespace, name))
    }
}
