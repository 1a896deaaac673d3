//! What is known of a cluster, in memory. Watches and snapshots fill it through the same two calls.

mod coverage;
mod node_set;
mod nodes;
mod pods;
mod ports;
mod shapes;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use coverage::Coverage;
pub use node_set::{NodeId, NodeSet};
pub use nodes::{NodeRef, Nodes};
pub use pods::{PodRef, Pods};
pub use ports::Ports;

use crate::model::{Body, Kind, Link, Object, Owner, TypeMeta};
use crate::text::Str;

type ByName = BTreeMap<Str, Box<Object>>;
/// An object's type name, namespace and name.
type Key = (Str, Str, Str);

/// How far up a chain of controllers is followed, since ownerReferences can form a circle.
const MAX_OWNERS: usize = 4;

/// The index. Nodes and pods, which are many and much asked about, have structures of their own.
#[derive(Default)]
pub struct Cluster {
    pub nodes: Nodes,
    pub pods: Pods,
    pub ports: Ports,
    pub coverage: Coverage,
    /// Everything else, by type, namespace and name.
    objects: BTreeMap<Str, BTreeMap<Str, ByName>>,
    links: BTreeSet<(Link, Key)>,
}

impl Cluster {
    /// Adds an object or replaces its namesake. Kinds that are no facts are dropped.
    pub fn apply(&mut self, mut object: Object) {
        match object.kind() {
            Kind::Node => return self.nodes.apply(object),
            Kind::Pod => return self.apply_pod(object),
            kind if !kind.is_cluster_fact() => return,
            _ => {}
        }
        self.slim_template(&mut object);
        self.remove_other(&object.type_meta, &object.meta.namespace, &object.meta.name);
        for link in object.links() {
            self.links.insert((link, key_of(&object)));
        }
        let (type_name, namespace, name) = key_of(&object);
        self.objects.entry(type_name).or_default().entry(namespace).or_default().insert(name, Box::new(object));
    }

    /// Old ReplicaSets and Jobs outnumber everything else, and only their owner is judged, so most lose their template.
    fn slim_template(&self, object: &mut Object) {
        let is_managed = object.is_managed();
        let Body::Workload(workload) = &mut object.body else { return };
        let Some(mut template) = workload.spec.template.take() else { return };
        template.spec.slim();
        if !is_managed {
            workload.spec.template = Some(template);
            return;
        }
        let owner = object.meta.controller().and_then(|owner| self.owner(&object.meta.namespace, owner));
        let is_the_owners = owner.is_some_and(|owner| owner.pods().any(|pod| *pod.spec == template.spec));
        if !is_the_owners && !workload.is_finished && workload.spec.replicas != Some(0) {
            workload.revision = Some(template);
        }
    }

    /// Does nothing if there is no such object.
    pub fn remove(&mut self, type_meta: &TypeMeta, namespace: &str, name: &str) {
        match type_meta.kind {
            Kind::Node => self.nodes.remove(name),
            Kind::Pod => self.remove_pod(namespace, name),
            _ => self.remove_other(type_meta, namespace, name),
        }
    }

    fn remove_other(&mut self, type_meta: &TypeMeta, namespace: &str, name: &str) {
        let Some(of_type) = self.objects.get_mut(&*type_meta.type_name()) else { return };
        let Some(by_name) = of_type.get_mut(namespace) else { return };
        let Some(object) = by_name.remove(name) else { return };
        if by_name.is_empty() {
            of_type.remove(namespace);
        }
        for link in object.links() {
            self.links.remove(&(link, key_of(&object)));
        }
    }

    fn apply_pod(&mut self, pod: Object) {
        self.remove_pod(&pod.meta.namespace, &pod.meta.name);
        let Some(id) = self.pods.insert(pod, &mut self.nodes) else { return };
        if let Some(pod) = self.pods.get(id) {
            self.nodes.attach(pod);
            self.ports.take(pod);
        }
    }

    fn remove_pod(&mut self, namespace: &str, name: &str) {
        let Some(pod) = self.pods.find(namespace, name) else { return };
        self.ports.release(pod, &self.pods);
        self.nodes.detach(pod, &self.pods);
        self.pods.remove(pod.id);
    }

    /// An object of a kind other than Pod and Node.
    pub fn get(&self, type_name: &str, namespace: &str, name: &str) -> Option<&Object> {
        self.objects.get(type_name)?.get(namespace)?.get(name).map(|object| &**object)
    }

    /// The objects that a link leads to, but for pods, in name order.
    pub fn linked<'a>(&'a self, link: &Link) -> impl Iterator<Item = &'a Object> + use<'a> {
        let first = (link.clone(), Key::default());
        let entries = self.links.range(&first..).take_while(move |(other, _)| *other == first.0);
        entries.filter_map(|(_, (type_name, namespace, name))| self.get(type_name, namespace, name))
    }

    /// A copy of a stored object of any kind.
    pub fn copy_of(&self, type_meta: &TypeMeta, namespace: &str, name: &str) -> Option<Object> {
        match type_meta.kind {
            Kind::Pod => self.pods.find(namespace, name).map(|pod| pod.to_object(&self.nodes)),
            Kind::Node => self.nodes.find(name).map(|node| node.object.clone()),
            _ => self.get(&type_meta.type_name(), namespace, name).cloned(),
        }
    }

    /// The workloads of one namespace, those that others manage too.
    pub fn workloads<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Object> {
        let of_each_type = self.objects.values().filter_map(move |of_type| of_type.get(namespace));
        let holds_workloads = |by_name: &&ByName| by_name.values().next().is_some_and(|any| any.kind().is_workload());
        of_each_type.filter(holds_workloads).flat_map(BTreeMap::values).map(|object| &**object)
    }

    /// The objects of one namespace and of a built-in kind other than Pod and Node.
    pub fn of_kind<'a>(&'a self, kind: Kind, namespace: &str) -> impl Iterator<Item = &'a Object> + use<'a> {
        let by_name = self.objects.get(kind.name()).and_then(|of_type| of_type.get(namespace));
        by_name.into_iter().flat_map(BTreeMap::values).map(|object| &**object)
    }

    /// Like `of_kind`, in every namespace.
    pub fn all_of_kind(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        let by_namespace = self.objects.get(kind.name()).into_iter().flat_map(BTreeMap::values);
        by_namespace.flat_map(BTreeMap::values).map(|object| &**object)
    }

    /// Every object but pods and nodes, in a stable order.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values().flat_map(BTreeMap::values).flat_map(BTreeMap::values).map(|object| &**object)
    }

    /// The namespace and name of every stored object of a type.
    pub fn names(&self, type_name: &str) -> Box<dyn Iterator<Item = (&str, &str)> + '_> {
        match Kind::of("", type_name) {
            Kind::Pod => Box::new(self.pods.iter().map(|pod| (pod.namespace(), pod.name()))),
            Kind::Node => Box::new(self.nodes.iter(self.nodes.all()).map(|node| ("", node.name()))),
            _ => {
                let objects =
                    self.objects.get(type_name).into_iter().flat_map(BTreeMap::values).flat_map(BTreeMap::values);
                Box::new(objects.map(|object| (&*object.meta.namespace, &*object.meta.name)))
            }
        }
    }

    /// How many objects of a type are stored.
    pub fn count(&self, type_name: &str) -> usize {
        match Kind::of("", type_name) {
            Kind::Pod => self.pods.len(),
            Kind::Node => self.nodes.all().len(),
            _ => self.objects.get(type_name).map_or(0, |of_type| of_type.values().map(BTreeMap::len).sum()),
        }
    }

    /// The object that an ownerReference points at, also where it is of a custom kind.
    pub fn owner(&self, namespace: &str, owner: &Owner) -> Option<&Object> {
        self.get(&TypeMeta::new(&owner.api_version, &owner.kind, &[]).type_name(), namespace, &owner.name)
    }

    /// The known controllers above `first`, itself included, from the nearest up.
    pub fn owners<'a>(
        &'a self,
        namespace: &'a str,
        first: Option<&Owner>,
    ) -> impl Iterator<Item = &'a Object> + use<'a> {
        let nearest = first.and_then(|owner| self.owner(namespace, owner));
        std::iter::successors(nearest, move |object| self.owner(namespace, object.meta.controller()?)).take(MAX_OWNERS)
    }

    /// Whether the pod is `object`, or was made for it.
    pub fn belongs_to(&self, pod: PodRef<'_>, object: &Object) -> bool {
        let namespace = pod.namespace();
        let name = object.meta.name.as_str();
        if namespace != object.meta.namespace {
            return false;
        }
        if object.kind() == Kind::Pod {
            return pod.name() == name;
        }
        let is_object = |owner: &Owner| owner.name == name && owner.kind == object.type_meta.kind_name;
        let Some(owner) = pod.owner() else { return false };
        if is_object(&owner) {
            return true;
        }
        if self.owner(namespace, &owner).is_some() {
            return self.owners(namespace, Some(&owner)).filter_map(|above| above.meta.controller()).any(is_object);
        }
        // Without the ReplicaSet among the facts, its name still tells whose it is.
        object.kind().intermediary() == Some(owner.known_kind())
            && owner.name.rsplit_once('-').is_some_and(|(parent, _)| parent == name)
    }
}

fn key_of(object: &Object) -> Key {
    (object.type_meta.type_name().into(), object.meta.namespace.clone(), object.meta.name.clone())
}
