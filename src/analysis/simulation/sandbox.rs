//! Edits of the index that are undone afterwards.

use std::ops::Deref;

use foldhash::HashSet;

use crate::index::Cluster;
use crate::model::{Body, Labels, NodeSpec, Object, TypeMeta};
use crate::text::Str;

/// A cluster that is as it was once this is dropped.
pub struct Sandbox<'a> {
    cluster: &'a mut Cluster,
    undo: Vec<Undo>,
    /// The kind, namespace and name of each object in `undo`. Only its first state is needed.
    edited: HashSet<[Str; 3]>,
}

enum Undo {
    Apply(Box<Object>),
    Remove { type_meta: TypeMeta, namespace: Str, name: Str },
}

impl<'a> Sandbox<'a> {
    pub fn new(cluster: &'a mut Cluster) -> Self {
        // They are worked out before any edit, and kept through all.
        cluster.managed_groups();
        Self { cluster, undo: Vec::new(), edited: HashSet::default() }
    }

    pub fn apply(&mut self, object: Object) {
        self.remember(&object);
        self.cluster.suppose(object);
    }

    pub fn remove(&mut self, object: &Object) {
        self.remember(object);
        self.cluster.suppose_gone(&object.type_meta, &object.meta.namespace, &object.meta.name);
    }

    /// Does nothing if there is no such node.
    pub fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Labels, &mut NodeSpec)) {
        let Some(mut object) = self.nodes.find(name).map(|node| node.to_object()) else { return };
        if let Body::Node(node) = &mut object.body {
            edit(&mut object.meta.labels, &mut node.spec);
        }
        self.apply(object);
    }

    fn remember(&mut self, object: &Object) {
        let Object { type_meta, meta, .. } = object;
        if !self.edited.insert([type_meta.type_name().into(), meta.namespace.clone(), meta.name.clone()]) {
            return;
        }
        self.undo.push(match self.cluster.copy_of(type_meta, &meta.namespace, &meta.name) {
            Some(before) => Undo::Apply(Box::new(before)),
            None => Undo::Remove {
                type_meta: type_meta.clone(),
                namespace: meta.namespace.clone(),
                name: meta.name.clone(),
            },
        });
    }
}

impl Deref for Sandbox<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster
    }
}

impl Drop for Sandbox<'_> {
    fn drop(&mut self) {
        while let Some(step) = self.undo.pop() {
            match step {
                Undo::Apply(object) => self.cluster.suppose(*object),
                Undo::Remove { type_meta, namespace, name } => self.cluster.suppose_gone(&type_meta, &namespace, &name),
            }
        }
    }
}
