//! One object of any kind.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::compute_class::ComputeClass;
use super::karpenter::NodePool;
use super::machines::Machines;
use super::workload::{Rolling, Site, Workload};
use super::{
    Annotations, Autoscaler, AutoscalerStatus, Budget, ClaimTemplate, CsiDriver, CsiNode, DeviceClass, DeviceTaintRule,
    Kind, Labels, LimitRange, MachineTemplateStatus, Meta, Namespace, Node, NodeClassStatus, PersistentVolume,
    PersistentVolumeClaim, PodSpec, PodStatus, Pool, PriorityClass, Queueing, Quota, ResourceClaim,
    ResourceClaimTemplate, ResourceSlice, RuntimeClass, Service, StorageCapacity, StorageClass, Webhook, api_group,
};
use crate::text::Str;

/// A Kubernetes object, cut down to what bears on placement.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub type_meta: TypeMeta,
    pub meta: Meta,
    pub body: Body,
}

/// An object's `apiVersion` and `kind`, as written and as understood.
#[derive(Clone, Debug, PartialEq)]
pub struct TypeMeta {
    pub kind: Kind,
    pub api_version: Str,
    pub kind_name: Str,
}

/// The fields of an object that depend on its kind.
#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Pod(Box<Pod>),
    Workload(Box<Workload>),
    Namespace(Namespace),
    Node(Box<Node>),
    RuntimeClass(Box<RuntimeClass>),
    PersistentVolume(Box<PersistentVolume>),
    PersistentVolumeClaim(Box<PersistentVolumeClaim>),
    Budget(Box<Budget>),
    Autoscaler(Box<Autoscaler>),
    StorageClass(Box<StorageClass>),
    CsiDriver(CsiDriver),
    CsiNode(CsiNode),
    StorageCapacity(Box<StorageCapacity>),
    LimitRange(LimitRange),
    Quota(Box<Quota>),
    PriorityClass(PriorityClass),
    DeviceClass(DeviceClass),
    /// The index of devices shares it.
    ResourceSlice(Arc<ResourceSlice>),
    ResourceClaim(Box<ResourceClaim>),
    ResourceClaimTemplate(ResourceClaimTemplate),
    DeviceTaintRule(Box<DeviceTaintRule>),
    NodeClass(NodeClassStatus),
    MachineTemplate(Box<MachineTemplateStatus>),
    AutoscalerStatus(AutoscalerStatus),
    Queueing(Box<Queueing>),
    Pool(Box<PoolObject>),
    /// The webhooks of a validating or mutating configuration that are called for evictions.
    EvictionWebhooks(Vec<Webhook>),
    Service(Box<Service>),
    Eviction {
        dry_run: bool,
    },
    Binding {
        node: Str,
        /// The API server binds the pod only if it has this uid. If it is empty, any pod of the name will do.
        uid: Str,
    },
    /// `of` is the kind that is scaled, which only the request tells.
    Scale {
        replicas: i64,
        of: Kind,
    },
    /// Nothing but the metadata is known.
    Unread,
}

/// What a Pod holds beside its metadata.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub spec: PodSpec,
    pub status: PodStatus,
}

/// An object that describes a pool.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolObject {
    pub pool: Pool,
    /// What the pool was worked out from, for snapshots.
    pub(super) written: WrittenPool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(super) enum WrittenPool {
    Karpenter(Box<NodePool>),
    Machines(Box<Machines>),
    ComputeClass(Box<ComputeClass>),
}

/// A pod, or the pod that a template describes.
#[derive(Clone, Copy, Debug)]
pub struct PodSource<'a> {
    pub site: Site<'a>,
    pub labels: &'a Labels,
    pub annotations: &'a Annotations,
    pub spec: &'a PodSpec,
}

/// An object's identity, as reports show it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    pub api_version: Str,
    pub kind: Str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub namespace: Str,
    pub name: Str,
}

/// An object's kind, namespace and name.
pub type Identity<'a> = (Kind, &'a str, &'a str);

impl TypeMeta {
    /// `custom` is the policy's `workloadKinds`.
    pub fn new(api_version: &str, kind_name: &str, custom: &[super::WorkloadKind]) -> Self {
        let kind = Kind::among(api_group(api_version), kind_name, custom);
        Self { kind, api_version: api_version.into(), kind_name: kind_name.into() }
    }

    /// A built-in kind in its current version.
    pub fn of(kind: Kind) -> Self {
        let info = kind.info();
        Self { kind, api_version: Str::const_new(info.api_version), kind_name: Str::const_new(info.name) }
    }

    /// The kind's name, with the API group added for kinds that are not built in, so that it is unique.
    pub fn type_name(&self) -> Cow<'_, str> {
        match self.kind {
            Kind::Custom | Kind::Other => format!("{}.{}", self.kind_name, api_group(&self.api_version)).into(),
            Kind::MachineTemplate => self.kind.name().into(),
            _ => self.kind_name.as_str().into(),
        }
    }
}

impl Object {
    /// An object of which only the name is known.
    pub fn named(kind: Kind, namespace: &str, name: &str) -> Self {
        let meta = Meta { namespace: namespace.into(), name: name.into(), ..Meta::default() };
        Self { type_meta: TypeMeta::of(kind), meta, body: Body::Unread }
    }

    pub fn kind(&self) -> Kind {
        self.type_meta.kind
    }

    pub fn reference(&self) -> Reference {
        Reference {
            api_version: self.type_meta.api_version.clone(),
            kind: self.type_meta.kind_name.clone(),
            namespace: self.meta.namespace.clone(),
            name: self.meta.display_name().into(),
        }
    }

    pub fn identity(&self) -> Identity<'_> {
        (self.kind(), &self.meta.namespace, &self.meta.name)
    }

    /// NVIDIA's controller makes a ResourceClaimTemplate for each ComputeDomain.
    pub fn brings_a_claim_template(&self) -> bool {
        self.type_meta.kind_name == "ComputeDomain"
    }

    /// The namespace whose policy applies to the object. For a Namespace, that is its own name.
    pub fn scope(&self) -> &str {
        if self.kind() == Kind::Namespace { self.meta.display_name() } else { &self.meta.namespace }
    }

    /// Puts the object in `namespace` unless it names one, and out of any if its kind is cluster-wide.
    pub fn default_to_namespace(&mut self, namespace: &str) {
        if !self.kind().is_namespaced() {
            self.meta.namespace = Str::default();
        } else if self.meta.namespace.is_empty() {
            self.meta.namespace = namespace.into();
            if let Body::Pool(object) = &mut self.body
                && let Some(template) = &mut object.pool.template
            {
                template.namespace = namespace.into();
            }
        }
    }

    /// The object itself if it is a Pod, or else the pods that its templates describe.
    pub fn pods(&self) -> impl Iterator<Item = PodSource<'_>> {
        let Meta { labels, annotations, .. } = &self.meta;
        let own = self.as_pod().map(|pod| PodSource { site: Site::Fixed(""), labels, annotations, spec: &pod.spec });
        own.into_iter().chain(self.as_workload().into_iter().flat_map(Workload::pods))
    }

    /// The specs of `pods`, in the same order.
    pub fn pod_specs_mut(&mut self) -> Vec<&mut PodSpec> {
        match &mut self.body {
            Body::Pod(pod) => vec![&mut pod.spec],
            Body::Workload(workload) => workload.pod_specs_mut().collect(),
            _ => Vec::new(),
        }
    }

    /// `spec.replicas`, defaulted; `None` for a kind that has none.
    pub fn replicas(&self) -> Option<i64> {
        self.as_workload()?.replicas(self.kind())
    }

    /// How many pods it runs side by side: its replicas, or a Job's parallelism.
    pub fn pods_at_once(&self) -> Option<i64> {
        if self.kind() != Kind::Job {
            return self.replicas();
        }
        let Workload { spec, is_finished, .. } = self.as_workload()?;
        Some(if *is_finished || spec.suspend { 0 } else { spec.parallelism.unwrap_or(1) })
    }

    /// The fewest pods that a workload or an autoscaler asks for.
    pub fn least_pods(&self) -> i64 {
        match &self.body {
            Body::Autoscaler(autoscaler) => autoscaler.range(self.kind()).0,
            _ => self.replicas().unwrap_or(0),
        }
    }

    /// Whether its manifest has a variable for its replicas.
    pub fn has_unknown_replicas(&self) -> bool {
        self.as_workload().is_some_and(|workload| workload.has_unknown_replicas)
    }

    /// The limits of its rolling update; `None` if old pods are always deleted before new ones are created.
    pub fn rolling(&self) -> Option<Rolling> {
        self.as_workload()?.rolling(self.kind())
    }

    /// A StatefulSet's `volumeClaimTemplates`; empty for other kinds.
    pub fn claim_templates(&self) -> &[ClaimTemplate] {
        self.as_workload().map_or(&[], |workload| &workload.spec.volume_claim_templates)
    }

    /// Whether its controller is a built-in workload, which is then judged in its place.
    pub fn is_managed(&self) -> bool {
        self.meta.controller().is_some_and(|owner| owner.known_kind().is_workload())
    }

    /// Whether it has been deleted, or is a pod that has finished.
    pub fn is_ending(&self) -> bool {
        self.meta.deletion_timestamp.is_some() || self.as_pod().is_some_and(|pod| pod.status.is_finished())
    }

    pub fn is_ready_pod(&self) -> bool {
        self.as_pod().is_some_and(|pod| pod.status.is_ready())
    }

    pub fn as_pod(&self) -> Option<&Pod> {
        if let Body::Pod(pod) = &self.body { Some(pod) } else { None }
    }

    pub fn is_suspended(&self) -> bool {
        self.as_workload().is_some_and(|workload| workload.spec.suspend)
    }

    pub fn as_workload(&self) -> Option<&Workload> {
        if let Body::Workload(workload) = &self.body { Some(workload) } else { None }
    }

    pub fn as_namespace(&self) -> Option<&Namespace> {
        if let Body::Namespace(namespace) = &self.body { Some(namespace) } else { None }
    }

    pub fn as_runtime_class(&self) -> Option<&RuntimeClass> {
        if let Body::RuntimeClass(class) = &self.body { Some(class) } else { None }
    }

    pub fn as_storage_class(&self) -> Option<&StorageClass> {
        if let Body::StorageClass(class) = &self.body { Some(class) } else { None }
    }

    pub fn as_priority_class(&self) -> Option<&PriorityClass> {
        if let Body::PriorityClass(class) = &self.body { Some(class) } else { None }
    }

    pub fn as_pool(&self) -> Option<&Pool> {
        if let Body::Pool(object) = &self.body { Some(&object.pool) } else { None }
    }

    pub fn as_device_class(&self) -> Option<&DeviceClass> {
        if let Body::DeviceClass(class) = &self.body { Some(class) } else { None }
    }

    pub fn as_resource_claim(&self) -> Option<&ResourceClaim> {
        if let Body::ResourceClaim(claim) = &self.body { Some(claim) } else { None }
    }

    pub fn as_queueing(&self) -> Option<&Queueing> {
        if let Body::Queueing(spec) = &self.body { Some(spec) } else { None }
    }

    pub fn as_budget(&self) -> Option<&Budget> {
        if let Body::Budget(budget) = &self.body { Some(budget) } else { None }
    }
}

/// `Deployment shop/web`.
impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(out, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}
