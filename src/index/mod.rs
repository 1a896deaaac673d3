//! What is known of a cluster, in memory. Watches and snapshots fill it through the same two calls.

mod amounts;
mod controllers;
mod coverage;
mod csi_nodes;
mod departed;
mod devices;
mod domains;
mod managed_groups;
mod memory;
mod node_labels;
mod node_ref;
mod node_set;
mod nodes;
mod objects;
mod packed_store;
mod pod_ref;
mod pods;
mod ports;
mod priorities;
mod repulsions;
mod room;
mod supposing;
mod tags;
mod taints;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::OnceLock;

pub use amounts::Amounts;
pub use coverage::Coverage;
pub use devices::{DevicePool, Devices, Holding};
pub use managed_groups::ManagedGroups;
pub use memory::{Answer, Basis, Edited, Memory, Serial};
pub use node_ref::NodeRef;
pub use node_set::{NodeId, NodeSet};
pub use nodes::Nodes;
pub use pod_ref::PodRef;
pub use pods::Pods;
pub use ports::Ports;
pub use repulsions::Repulsion;
pub use room::Room;
pub use taints::{Tainted, Taints};

use self::departed::Departed;
use self::objects::Objects;
use crate::model::{Body, Features, Kind, Object, Owner, PodSpec, STATUS_NAME, STATUS_NAMESPACE, TypeMeta};
use crate::text::Str;
use crate::work::{Cost, Work};

/// How far up a chain of controllers is followed, since ownerReferences can form a circle.
const MAX_OWNERS: usize = 4;

/// The index. Nodes and pods, which are many and much asked about, have structures of their own.
#[derive(Default)]
pub struct Cluster {
    pub nodes: Nodes,
    pub pods: Pods,
    pub ports: Ports,
    pub coverage: Coverage,
    pub departed: Departed,
    pub features: Features,
    /// The webhook's record of which node has each hostPath volume's data. `None` in the CLI.
    pub pins: Option<BTreeMap<Str, Str>>,
    /// Ask it through `Facts`.
    pub memory: Memory,
    objects: Objects,
    /// Worked out when first asked for, and again after a change to a node or to the autoscaler's groups.
    managed_groups: OnceLock<ManagedGroups>,
}

/// The controllers above `first`, itself included, from the nearest up, for as long as `find` knows them.
pub fn owners_found_by<'a, F: Fn(&Owner) -> Option<&'a Object>>(
    first: Option<&Owner>,
    find: F,
) -> impl Iterator<Item = &'a Object> + use<'a, F> {
    std::iter::successors(first.and_then(&find), move |object| find(object.meta.controller()?)).take(MAX_OWNERS)
}

impl Cluster {
    /// Adds an object, or replaces the one with the same name. Ignores kinds that the index does not store.
    pub fn apply(&mut self, mut object: Object) {
        self.memory.forget();
        self.features.see(&object);
        match object.kind() {
            Kind::Node => {
                if self.nodes.apply(object) {
                    self.managed_groups.take();
                }
                return;
            }
            Kind::AutoscalerStatus if self.autoscaler_status().is_some_and(|known| known.body == object.body) => return,
            Kind::AutoscalerStatus => drop(self.managed_groups.take()),
            Kind::Pod => return self.apply_pod(object),
            Kind::CsiNode => self.nodes.set_csi_node(&object.meta.name, Some(&object)),
            // Most webhook configurations have no webhook for evictions, and are not needed.
            _ if matches!(&object.body, Body::EvictionWebhooks(webhooks) if webhooks.is_empty()) => return,
            kind if !kind.is_cluster_fact() => return,
            _ => {}
        }
        self.slim_template(&mut object);
        self.objects.apply(object);
    }

    /// Saves memory: a ReplicaSet or Job keeps its template only if it is active and its owner's template differs.
    fn slim_template(&self, object: &mut Object) {
        let is_managed = object.is_managed();
        let Body::Workload(workload) = &mut object.body else { return };
        let Some(mut template) = workload.spec.template.take() else { return };
        template.spec.slim();
        if !is_managed {
            workload.spec.template = Some(template);
            return;
        }
        if workload.is_finished || workload.spec.replicas == Some(0) {
            return;
        }
        let owner = object.meta.controller().and_then(|owner| self.owner(&object.meta.namespace, owner));
        let is_the_owners = owner.is_some_and(|owner| owner.pods().any(|pod| *pod.spec == template.spec));
        if !is_the_owners {
            workload.revision = Some(template);
        }
    }

    /// Does nothing if there is no such object.
    pub fn remove(&mut self, type_meta: &TypeMeta, namespace: &str, name: &str) {
        self.memory.forget();
        match type_meta.kind {
            Kind::CsiNode => self.nodes.set_csi_node(name, None),
            Kind::Node | Kind::AutoscalerStatus => drop(self.managed_groups.take()),
            _ => {}
        }
        match type_meta.kind {
            Kind::Node => self.nodes.remove(name),
            Kind::Pod => self.remove_pod(namespace, name),
            _ => self.objects.remove(&type_meta.type_name(), namespace, name),
        }
    }

    pub fn devices(&self) -> &Devices {
        &self.objects.devices
    }

    pub fn managed_groups(&self) -> &ManagedGroups {
        self.managed_groups.get_or_init(|| match self.autoscaler_status().map(|object| &object.body) {
            Some(Body::AutoscalerStatus(status)) => ManagedGroups::of(&self.nodes, &status.node_groups),
            _ => ManagedGroups::of(&self.nodes, &[]),
        })
    }

    fn autoscaler_status(&self) -> Option<&Object> {
        self.get(Kind::AutoscalerStatus.name(), STATUS_NAMESPACE, STATUS_NAME)
    }

    /// Like `remove`, for what was really deleted. A pod is remembered for a while.
    pub fn note_deletion(&mut self, type_meta: &TypeMeta, namespace: &str, name: &str) {
        if type_meta.kind == Kind::Pod
            && let Some(pod) = self.pods.find(namespace, name)
        {
            self.departed.add(&pod.to_object(&self.nodes));
        }
        self.remove(type_meta, namespace, name);
    }

    /// Frees a batch of the values that reads and writes have unpacked. It is quick, and should be called often.
    pub fn repack(&mut self) {
        self.objects.store.repack();
        self.pods.groups.repack();
        self.pods.shapes.repack();
        self.pods.repulsions.terms.repack();
    }

    /// Whether `repack` would free much.
    pub fn needs_repacking(&self) -> bool {
        self.objects.store.needs_repacking()
            || self.pods.groups.needs_repacking()
            || self.pods.shapes.needs_repacking()
            || self.pods.repulsions.terms.needs_repacking()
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

    /// A copy of a stored object of any kind.
    pub fn copy_of(&self, type_meta: &TypeMeta, namespace: &str, name: &str) -> Option<Object> {
        match type_meta.kind {
            Kind::Pod => self.pods.find(namespace, name).map(|pod| pod.to_object(&self.nodes)),
            Kind::Node => self.nodes.find(name).map(NodeRef::to_object),
            _ => self.get(&type_meta.type_name(), namespace, name).cloned(),
        }
    }

    /// The namespace and name of every stored object of a type.
    pub fn names(&self, type_name: &str) -> Box<dyn Iterator<Item = (&str, &str)> + '_> {
        match Kind::of("", type_name) {
            Kind::Pod => Box::new(self.pods.iter().map(|pod| (pod.namespace(), pod.name()))),
            Kind::Node => Box::new(self.nodes.iter(self.nodes.all()).map(|node| ("", node.name()))),
            _ => Box::new(self.objects.names(type_name)),
        }
    }

    /// How many objects of a type are stored.
    pub fn count(&self, type_name: &str) -> usize {
        match Kind::of("", type_name) {
            Kind::Pod => self.pods.len(),
            Kind::Node => self.nodes.all().len(),
            _ => self.objects.count(type_name),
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
        owners_found_by(first, move |owner| self.owner(namespace, owner))
    }

    /// What a workload makes its next pod from. A ReplicaSet or a Job keeps a template only if it is not its owner's.
    pub fn next_pod_of<'a>(&'a self, workload: &'a Object) -> Option<&'a PodSpec> {
        let above = self.owners(&workload.meta.namespace, workload.meta.controller());
        [workload].into_iter().chain(above).find_map(|maker| maker.as_workload()?.next_pod()).map(|pod| pod.spec)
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
        // The ReplicaSet or Job is not in the index, but its name starts with its owner's name.
        object.kind().intermediary() == Some(owner.known_kind())
            && owner.name.rsplit_once('-').is_some_and(|(stem, _)| stem == name)
    }

    /// The pods that have this controller, whatever its kind.
    pub fn pods_controlled_by(&self, namespace: &str, owner: &Owner, work: Work<'_>) -> Vec<PodRef<'_>> {
        let mut pods = self.pods.under_controller(namespace, &owner.name, work);
        pods.retain(|pod| pod.namespace() == namespace && pod.owner().is_some_and(|other| other.is(owner)));
        pods
    }

    /// The ReplicaSets of a Deployment, the Jobs of a CronJob, and so on.
    pub fn children_of(&self, workload: &Object, work: Work<'_>) -> Vec<&Object> {
        let mut children = self.owned_by(&workload.meta.namespace, &[&workload.meta.name], work);
        let is_it = |owner: &Owner| owner.name == workload.meta.name && owner.kind == workload.type_meta.kind_name;
        children.retain(|child| {
            child.meta.namespace == workload.meta.namespace && child.meta.controller().is_some_and(is_it)
        });
        children
    }

    /// The pods that were made for a workload, finished ones too.
    pub fn pods_of(&self, workload: &Object, work: Work<'_>) -> Vec<PodRef<'_>> {
        let namespace = workload.meta.namespace.as_str();
        let mut generation = vec![workload.meta.name.as_str()];
        let mut controllers = generation.clone();
        for _ in 0..MAX_OWNERS {
            let owned = self.owned_by(namespace, &generation, work);
            generation = owned.into_iter().map(|object| object.meta.name.as_str()).collect();
            controllers.extend(&generation);
        }
        let candidates = work.each(self.pods.made_for(workload, &controllers, work), Cost::COPY);
        candidates.filter(|pod| self.belongs_to(*pod, workload)).collect()
    }
}
