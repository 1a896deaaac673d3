//! Groups a cluster's pods by their topmost controller.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::index::{Cluster, PodRef};
use crate::model::{Kind, Object, Owner, Reference};

/// The wanted pods under their topmost controllers, each list in name order.
pub fn by_owner(cluster: &Cluster, is_wanted: impl Fn(PodRef<'_>) -> bool) -> BTreeMap<Reference, Vec<PodRef<'_>>> {
    let mut pods_by_owner: BTreeMap<Reference, Vec<PodRef<'_>>> = BTreeMap::new();
    for pod in cluster.pods.iter().filter(|pod| is_wanted(*pod)) {
        pods_by_owner.entry(answerable(pod, cluster)).or_default().push(pod);
    }
    for pods in pods_by_owner.values_mut() {
        pods.sort_by_key(|pod| pod.name());
    }
    pods_by_owner
}

/// Whether the object has a pod template, and no known controller above it.
pub(super) fn is_topmost_workload(object: &Object, cluster: &Cluster) -> bool {
    let known_owner = || cluster.owner(&object.meta.namespace, object.meta.controller()?);
    object.kind().is_workload() && object.pods().next().is_some() && known_owner().is_none()
}

/// How many pods each workload has running.
pub struct PodCounts(HashMap<Reference, PodCount>);

/// The running pods of one workload.
#[derive(Clone, Copy, Default)]
pub struct PodCount {
    pub running: usize,
    ready: usize,
}

impl PodCounts {
    pub fn of(cluster: &Cluster) -> Self {
        let mut counts: HashMap<Reference, PodCount> = HashMap::default();
        for pod in cluster.pods.iter().filter(|pod| pod.is_running()) {
            let pod_count = counts.entry(answerable(pod, cluster)).or_default();
            pod_count.running += 1;
            pod_count.ready += usize::from(pod.is_ready());
        }
        Self(counts)
    }

    pub fn pod_count(&self, workload: &Reference) -> PodCount {
        self.0.get(workload).copied().unwrap_or_default()
    }
}

impl PodCount {
    /// How many pods serve once some are gone, each given by whether it was ready.
    pub fn left_without(self, gone: impl Iterator<Item = bool>) -> usize {
        // If no pod is ready, the file may simply have no status, so every running pod counts.
        if self.ready == 0 {
            return self.running.saturating_sub(gone.count());
        }
        self.ready.saturating_sub(gone.filter(|was_ready| *was_ready).count())
    }
}

/// The topmost controller of a pod that can be named, or the pod itself.
pub(super) fn answerable(pod: PodRef<'_>, cluster: &Cluster) -> Reference {
    let namespace = pod.namespace();
    let reference = |api_version: &str, kind: &str, name: &str| Reference {
        api_version: api_version.into(),
        kind: kind.into(),
        namespace: namespace.into(),
        name: name.into(),
    };
    // The owner of a mirror pod is its Node.
    let Some(owner) = pod.owner().filter(|owner| owner.known_kind() != Kind::Node) else {
        return reference("v1", Kind::Pod.name(), pod.name());
    };
    if let Some(top) = cluster.owners(namespace, Some(&owner)).last() {
        return match top.meta.controller() {
            Some(above) if top.is_managed() => reference(&above.api_version, &above.kind, &above.name),
            _ => top.reference(),
        };
    }
    match deployment_behind(&owner, pod, cluster) {
        Some(name) => reference(&owner.api_version, Kind::Deployment.name(), name),
        None => reference(&owner.api_version, &owner.kind, &owner.name),
    }
}

/// Without the ReplicaSet among the facts, its name still tells whose it is.
fn deployment_behind<'o>(owner: &'o Owner, pod: PodRef<'_>, cluster: &Cluster) -> Option<&'o str> {
    if owner.known_kind() != Kind::ReplicaSet {
        return None;
    }
    let (name, hash) = owner.name.rsplit_once('-')?;
    let is_revision = pod.labels().get("pod-template-hash").is_some_and(|label| label == hash)
        || cluster.get(Kind::Deployment.name(), pod.namespace(), name).is_some();
    is_revision.then_some(name)
}
