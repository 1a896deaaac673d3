//! One view of everything that is known while an object is judged.

use std::borrow::Cow;
use std::path::Path;

use super::{Cluster, Siblings};
use crate::model::{Body, Kind, Object, TypeMeta};

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub cluster: &'a Cluster,
    /// The other manifests of the run, and the file of the one being judged.
    pub siblings: Option<(&'a Siblings<'a>, &'a Path)>,
    /// Objects that the cache had not seen yet.
    pub fetched: &'a [Object],
}

impl<'a> Facts<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        Self { cluster, siblings: None, fetched: &[] }
    }

    /// An object of a stored kind other than Pod and Node. A manifest wins over the cluster, as it will once applied.
    pub fn get(self, kind: Kind, namespace: &str, name: &str) -> Option<&'a Object> {
        let stored =
            || self.fetched(kind, namespace, name).or_else(|| self.cluster.get(kind.served()?.name, namespace, name));
        match self.siblings.and_then(|(siblings, file)| siblings.nearest((kind, namespace, name), file)) {
            // Applying a claim again does not unbind it.
            Some(claim @ Object { body: Body::PersistentVolumeClaim(spec), .. }) if spec.volume_name.is_empty() => {
                stored().or(Some(claim))
            }
            Some(sibling) => Some(sibling),
            None => stored(),
        }
    }

    pub fn namespace(self, name: &str) -> Option<&'a Object> {
        self.get(Kind::Namespace, "", name)
    }

    pub fn pod(self, namespace: &str, name: &str) -> Option<Cow<'a, Object>> {
        let stored = || self.cluster.copy_of(&TypeMeta::stored(Kind::Pod), namespace, name).map(Cow::Owned);
        self.fetched(Kind::Pod, namespace, name).map(Cow::Borrowed).or_else(stored)
    }

    fn fetched(self, kind: Kind, namespace: &str, name: &str) -> Option<&'a Object> {
        let is_it =
            |object: &&Object| object.kind() == kind && object.meta.namespace == namespace && object.meta.name == name;
        self.fetched.iter().find(is_it)
    }
}
