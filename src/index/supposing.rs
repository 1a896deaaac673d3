//! Edits that no API server has stored. They say nothing of the cluster's features or node groups, and end no more of
//! its memory than they must.

use super::{Cluster, NodeId};
use crate::model::{Body, Kind, Object, TypeMeta};

impl Cluster {
    /// Like `apply`.
    pub fn suppose(&mut self, object: Object) {
        let (type_meta, meta) = (object.type_meta.clone(), &object.meta);
        let (namespace, name) = (meta.namespace.clone(), meta.name.clone());
        self.supposing(&type_meta, &namespace, &name, |cluster| cluster.apply(object));
    }

    /// Like `remove`.
    pub fn suppose_gone(&mut self, type_meta: &TypeMeta, namespace: &str, name: &str) {
        self.supposing(type_meta, namespace, name, |cluster| cluster.remove(type_meta, namespace, name));
        self.memory.removed_nodes += usize::from(type_meta.kind == Kind::Node);
    }

    fn supposing(&mut self, type_meta: &TypeMeta, namespace: &str, name: &str, edit: impl FnOnce(&mut Self)) {
        let kind = type_meta.kind;
        let (features, groups, mut memory) =
            (self.features, std::mem::take(&mut self.managed_groups), std::mem::take(&mut self.memory));
        memory.log(kind, name, self.nodes_concerned_by(kind, namespace, name));
        edit(self);
        memory.log(kind, name, self.nodes_concerned_by(kind, namespace, name));
        (self.features, self.managed_groups, self.memory) = (features, groups, memory);
    }

    /// The nodes for which a stored object may change an answer; `None` for any. A volume that many nodes reach
    /// concerns none, since no answer for a single node rests on it.
    pub fn nodes_concerned_by(&self, kind: Kind, namespace: &str, name: &str) -> Option<Vec<NodeId>> {
        let named = |name: &str| self.nodes.find(name).map(|node| node.id);
        let stored = || self.get(kind.name(), namespace, name).map(|object| &object.body);
        match kind {
            Kind::Pod => Some(self.pods.find(namespace, name).and_then(|pod| pod.node()).into_iter().collect()),
            Kind::Node | Kind::CsiNode => Some(named(name).into_iter().collect()),
            Kind::PersistentVolume | Kind::ResourceSlice | Kind::ResourceClaim => match stored() {
                None => Some(Vec::new()),
                Some(Body::PersistentVolume(volume)) => {
                    let label = volume.spec.label_of_its_node();
                    Some(label.iter().flat_map(|(key, value)| self.nodes.with_label(key, value).iter()).collect())
                }
                Some(Body::ResourceSlice(slice)) => self.nodes_of_device_pools([slice.pool_id()]),
                Some(Body::ResourceClaim(claim)) => {
                    let results = claim.status.allocation.iter().flat_map(|allocation| &allocation.devices.results);
                    self.nodes_of_device_pools(results.map(|result| (result.driver.as_str(), result.pool.as_str())))
                }
                Some(_) => None,
            },
            _ => None,
        }
    }

    fn nodes_of_device_pools<'p>(&self, pools: impl IntoIterator<Item = (&'p str, &'p str)>) -> Option<Vec<NodeId>> {
        let mut nodes = Vec::new();
        for slice in pools.into_iter().filter_map(|id| self.devices().pool(id)).flat_map(|pool| pool.slices()) {
            if slice.node_name.is_empty() {
                return None;
            }
            nodes.extend(self.nodes.find(&slice.node_name).map(|node| node.id));
        }
        Some(nodes)
    }
}
