//! What a request is about, which is not always the object that it carries.

use std::borrow::Cow;

use super::Request;
use super::trust::is_from_trusted_controller;
use crate::admission::{Provenance, class_references};
use crate::facts::{Facts, Lookup};
use crate::model::{Body, Identity, Kind, Meta, Object, PodResourceClaim};
use crate::scheduler::Stage;
use crate::work::Cost;

/// How many of an object's class and claim references are checked for a live read.
const MAX_REFERENCES: usize = 8;

/// What is being judged. `None` is an object that is not among the facts.
pub enum Target<'a> {
    Namespace(&'a Object),
    Budget(&'a Object),
    Pod(&'a Object),
    /// A workload, for the pods that its templates describe.
    Template(&'a Object),
    /// A workload, with the replicas that a Scale gives it.
    Scale(Option<Object>),
    Eviction {
        pod: Option<Cow<'a, Object>>,
        is_dry_run: bool,
    },
    Binding {
        pod: Option<Cow<'a, Object>>,
        node: &'a str,
    },
    /// An object that no rule looks at, such as a Node.
    Other(&'a Object),
}

impl<'a> Target<'a> {
    pub(super) fn of(object: &'a Object, provenance: Provenance<'_>, facts: Facts<'a>) -> Self {
        let Meta { namespace, name, .. } = &object.meta;
        match &object.body {
            Body::Namespace(_) => Self::Namespace(object),
            Body::Budget(_) => Self::Budget(object),
            Body::Pod(_) => Self::Pod(object),
            Body::Workload(_) => Self::Template(object),
            Body::Scale { replicas, of } => {
                Self::Scale(facts.get(*of, namespace, name).and_then(|workload| scaled(workload, *replicas, facts)))
            }
            Body::Eviction { dry_run } => {
                let is_dry_run = *dry_run || matches!(provenance, Provenance::Review { is_dry_run: true, .. });
                Self::Eviction { pod: facts.pod(namespace, name), is_dry_run }
            }
            Body::Binding { node, .. } => Self::Binding { pod: facts.pod(namespace, name), node },
            Body::Node(_)
            | Body::RuntimeClass(_)
            | Body::PersistentVolume(_)
            | Body::PersistentVolumeClaim(_)
            | Body::Autoscaler(_)
            | Body::StorageClass(_)
            | Body::CsiDriver(_)
            | Body::CsiNode(_)
            | Body::StorageCapacity(_)
            | Body::LimitRange(_)
            | Body::Quota(_)
            | Body::PriorityClass(_)
            | Body::DeviceClass(_)
            | Body::ResourceSlice(_)
            | Body::ResourceClaim(_)
            | Body::ResourceClaimTemplate(_)
            | Body::DeviceTaintRule(_)
            | Body::NodeClass(_)
            | Body::MachineTemplate(_)
            | Body::AutoscalerStatus(_)
            | Body::Queueing(_)
            | Body::Pool(_)
            | Body::EvictionWebhooks(_)
            | Body::Service(_)
            | Body::Unread => Self::Other(object),
        }
    }

    /// The object that is judged, if it is known.
    pub(super) fn object(&self) -> Option<&Object> {
        match self {
            Self::Namespace(object)
            | Self::Budget(object)
            | Self::Pod(object)
            | Self::Template(object)
            | Self::Other(object) => Some(object),
            Self::Scale(workload) => workload.as_ref(),
            Self::Eviction { pod, .. } | Self::Binding { pod, .. } => pod.as_deref(),
        }
    }

    /// How far the target has got through admission.
    pub(super) fn stage(&self, request: &Request<'_>) -> Stage {
        match self {
            Self::Template(_) | Self::Scale(_) | Self::Budget(_) | Self::Other(_) => Stage::Written,
            Self::Eviction { .. } | Self::Binding { .. } => Stage::Stored,
            Self::Pod(_) if request.old.is_some() => Stage::Stored,
            Self::Pod(_) | Self::Namespace(_) => match request.provenance {
                Provenance::Draft(_) => Stage::Written,
                Provenance::Review { .. } => Stage::AtWebhook,
                Provenance::Stored(_) => Stage::Stored,
            },
        }
    }

    /// The field that findings point at for a Scale, an Eviction or a Binding, which have no pod spec of their own.
    pub(super) fn only_field(&self) -> Option<&'static str> {
        match self {
            Self::Scale(_) => Some("spec.replicas"),
            Self::Eviction { .. } => Some("metadata.name"),
            Self::Binding { .. } => Some("target.name"),
            Self::Namespace(_) | Self::Budget(_) | Self::Pod(_) | Self::Template(_) | Self::Other(_) => None,
        }
    }
}

fn scaled(workload: &Object, replicas: i64, facts: Facts<'_>) -> Option<Object> {
    if !facts.work.pay(Cost::COMPARE * workload.pods().map(|pod| pod.spec.size()).sum()) {
        return None;
    }
    let mut scaled = workload.clone();
    if let Body::Workload(workload) = &mut scaled.body {
        workload.spec.replicas = Some(replicas);
    }
    Some(scaled)
}

/// The kind, namespace and name of each object that judging needs and the facts lack.
pub fn missing_facts<'a>(request: &Request<'a>, facts: Facts<'_>) -> Vec<Identity<'a>> {
    let Meta { namespace, name, .. } = &request.object.meta;
    let mut missing = Vec::new();
    // Every pod is bound by a scheduler, whose Binding is never denied and must not wait.
    if request.object.kind() == Kind::Binding && is_from_trusted_controller(request) {
        return missing;
    }
    if !namespace.is_empty() && facts.namespace(namespace).is_none() {
        missing.push((Kind::Namespace, "", namespace.as_str()));
    }
    match request.object.body {
        Body::Eviction { .. } if facts.cluster.pods.find(namespace, name).is_none() => {
            missing.push((Kind::Pod, namespace, name));
        }
        Body::Scale { of, .. } if of.is_cluster_fact() && facts.get(of, namespace, name).is_none() => {
            missing.push((of, namespace, name));
        }
        _ => {}
    }
    missing
}

/// What a new pod's `podDefaults` are made from, and the cache lacks. A controller makes its first pods within
/// milliseconds of its own creation.
pub fn absent_for_defaults<'a>(request: &Request<'a>, facts: Facts<'_>) -> Vec<Identity<'a>> {
    let Request { object, context, .. } = *request;
    if !context.policy.has_pod_defaults() || object.kind() != Kind::Pod {
        return Vec::new();
    }
    let namespace = object.meta.namespace.as_str();
    let mut wanted = Vec::new();
    if let Some(owner) = object.meta.controller().filter(|owner| owner.known_kind().is_workload()) {
        wanted.push((owner.known_kind(), namespace, owner.name.as_str()));
        // A ReplicaSet is named after its Deployment, which a `match` may be about.
        if let Some((name, hash)) = owner.name.rsplit_once('-')
            && object.meta.labels.get("pod-template-hash").is_some_and(|label| label == hash)
        {
            wanted.push((Kind::Deployment, namespace, name));
        }
    }
    wanted.retain(|(kind, namespace, name)| facts.find(*kind, namespace, name) == Lookup::Absent);
    wanted
}

/// The classes and claims that the object names and the cache lacks. They may have been created a moment ago. Empty for
/// a trusted controller's request.
pub fn absent_references<'a>(request: &Request<'a>, facts: Facts<'_>) -> Vec<Identity<'a>> {
    let Request { object, old, .. } = *request;
    let is_stored_pod = old.is_some() && object.kind() == Kind::Pod;
    if is_stored_pod || is_from_trusted_controller(request) {
        return Vec::new();
    }
    let named = object.pods().flat_map(|pod| {
        let classes = class_references(pod.spec).map(|class| (class.kind, "", class.name));
        let namespace = object.meta.namespace.as_str();
        let volumes = pod.spec.claim_names().map(move |claim| (Kind::PersistentVolumeClaim, namespace, claim.as_str()));
        let devices = pod.spec.resource_claims.iter().map(PodResourceClaim::source);
        classes.chain(volumes).chain(devices.map(move |(kind, name)| (kind, namespace, name)))
    });
    let is_absent = |(kind, namespace, name): &Identity<'_>| facts.find(*kind, namespace, name) == Lookup::Absent;
    named.take(MAX_REFERENCES).filter(is_absent).collect()
}
