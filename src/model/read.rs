//! Reads an object whose kind is known, from JSON text or from a tree.

use std::sync::Arc;

use serde::de::{DeserializeOwned, DeserializeSeed, Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::budget::BudgetStatus;
use super::classes::{RuntimeOverhead, RuntimeScheduling};
use super::compute_class::ComputeClass;
use super::custom::{declared_slots, read_slots};
use super::eviction_webhook::WebhookConfiguration;
use super::job::JobStatus;
use super::karpenter::NodePool;
use super::machines::{Machines, MachinesMeta};
use super::node::{NodeSpec, NodeStatus};
use super::object::{PoolObject, WrittenPool};
use super::provisioning::TopologyTerm;
use super::workload::{Slot, Template, Workload, WorkloadSpec, WorkloadStatus};
use super::{
    AutoscalerStatus, Body, Budget, BudgetSpec, Kind, LabelSelector, Meta, Namespace, Node, Object, PersistentVolume,
    PersistentVolumeClaim, Pod, PriorityClass, Quantity, Quota, ResourceClaim, ResourceSlice, RuntimeClass,
    StorageCapacity, StorageClass, TypeMeta, WorkloadKind, label, null_as_empty,
};
use crate::syntax::{self, FieldPath, Mismatch, Position, SyntaxError, parse_json, read_lenient};
use crate::text::{Str, clip};

/// The usual shape of an object. What a kind does not need is `IgnoredAny`.
#[derive(Default, Deserialize)]
#[serde(
    default,
    expecting = "an object",
    bound = "Spec: DeserializeOwned + Default, Status: DeserializeOwned + Default"
)]
struct Standard<Spec, Status = IgnoredAny> {
    #[serde(deserialize_with = "null_as_empty")]
    metadata: Meta,
    #[serde(deserialize_with = "null_as_empty")]
    spec: Spec,
    #[serde(deserialize_with = "null_as_empty")]
    status: Status,
}

/// Types that exist only for deserializing. Their fields are then moved into the model's types.
mod wire {
    use super::{LabelSelector, Meta, Quantity, RuntimeOverhead, RuntimeScheduling, Str, Template, TopologyTerm};
    use crate::model::Labels;
    use crate::model::autoscaler_status::StatusData;

    whole_records! {
        pub struct ConfigMap {
            pub metadata: Meta,
            pub data: StatusData,
        }
    }

    records! {
        /// The kinds that keep their fields at the top, or need only a few.
        pub struct Flat {
            pub metadata: Meta,
            pub template: Option<Template>,
            pub scheduling: RuntimeScheduling,
            pub overhead: RuntimeOverhead,
            pub delete_options: DeleteOptions,
            pub provisioner: Str,
            pub volume_binding_mode: Str,
            pub allowed_topologies: Vec<TopologyTerm>,
            pub storage_class_name: Str,
            pub node_topology: Option<LabelSelector>,
            pub capacity: Option<Quantity>,
            pub maximum_volume_size: Option<Quantity>,
            pub value: i64,
            pub global_default: bool,
            pub preemption_policy: Str,
        }

        pub struct Binding {
            pub metadata: BindingMeta,
            pub target: ObjectReference,
        }

        /// Unlike `Meta`, this has `uid`, which only a Binding needs.
        pub struct BindingMeta {
            pub name: Str,
            pub namespace: Str,
            pub uid: Str,
            pub labels: Labels,
        }

        pub struct ObjectReference {
            pub name: Str,
        }

        pub struct DeleteOptions {
            pub dry_run: Vec<Str>,
        }

        pub struct Scaling {
            pub replicas: i64,
        }
    }
}

/// Somewhere that an object can be read from, once.
trait Source {
    type Error;

    fn read<T: DeserializeOwned>(self) -> Result<T, Self::Error>;
}

struct Stream<'de, D>(D, std::marker::PhantomData<&'de ()>);

impl<'de, D: Deserializer<'de>> Source for Stream<'de, D> {
    type Error = D::Error;

    fn read<T: DeserializeOwned>(self) -> Result<T, D::Error> {
        T::deserialize(self.0)
    }
}

impl Source for (&syntax::Tree, &mut Vec<Mismatch>) {
    type Error = SyntaxError;

    fn read<T: DeserializeOwned>(self) -> Result<T, SyntaxError> {
        read_lenient(self.0, &FieldPath::default(), self.1)
    }
}

fn read<S: Source>(type_meta: TypeMeta, source: S) -> Result<Object, S::Error> {
    let (meta, body) = match type_meta.kind {
        Kind::Pod => standard(source, |spec, status| Body::Pod(Box::new(Pod { spec, status })))?,
        Kind::Namespace => namespace(source)?,
        Kind::Node => standard(source, node)?,
        Kind::RuntimeClass => flat(source, runtime_class)?,
        Kind::PersistentVolume => {
            standard(source, |spec, status| Body::PersistentVolume(Box::new(PersistentVolume { spec, status })))?
        }
        Kind::PersistentVolumeClaim => standard(source, |spec, status| {
            Body::PersistentVolumeClaim(Box::new(PersistentVolumeClaim { spec, status }))
        })?,
        Kind::PodDisruptionBudget => standard(source, |spec, status| budget(spec, status, &type_meta.api_version))?,
        Kind::Deployment | Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet | Kind::DaemonSet => {
            standard(source, |spec, status| workload(type_meta.kind, spec, status))?
        }
        Kind::CronJob | Kind::DeploymentConfig | Kind::Rollout => {
            standard(source, |spec, IgnoredAny| workload(type_meta.kind, spec, WorkloadStatus::default()))?
        }
        Kind::Job => standard(source, job)?,
        Kind::PodTemplate => flat(source, pod_template)?,
        Kind::HorizontalPodAutoscaler | Kind::ScaledObject => {
            standard(source, |spec, IgnoredAny| Body::Autoscaler(spec))?
        }
        Kind::StorageClass => flat(source, storage_class)?,
        Kind::CsiDriver => standard(source, |spec, IgnoredAny| Body::CsiDriver(spec))?,
        Kind::CsiNode => standard(source, |spec, IgnoredAny| Body::CsiNode(spec))?,
        Kind::CsiStorageCapacity => flat(source, storage_capacity)?,
        Kind::LimitRange => standard(source, |spec, IgnoredAny| Body::LimitRange(spec))?,
        Kind::ResourceQuota => standard(source, |spec, status| Body::Quota(Box::new(Quota { spec, status })))?,
        Kind::PriorityClass => flat(source, priority_class)?,
        Kind::DeviceClass => standard(source, |spec, IgnoredAny| Body::DeviceClass(spec))?,
        Kind::ResourceSlice => {
            standard(source, |spec: ResourceSlice, IgnoredAny| Body::ResourceSlice(Arc::new(spec.tidied())))?
        }
        Kind::ResourceClaim => {
            standard(source, |spec, status| Body::ResourceClaim(Box::new(ResourceClaim { spec, status })))?
        }
        Kind::ResourceClaimTemplate => standard(source, |spec, IgnoredAny| Body::ResourceClaimTemplate(spec))?,
        Kind::DeviceTaintRule => standard(source, |spec, IgnoredAny| Body::DeviceTaintRule(spec))?,
        Kind::NodePool => node_pool(source)?,
        Kind::Ec2NodeClass => standard(source, |IgnoredAny, status| Body::NodeClass(status))?,
        Kind::MachineSet | Kind::MachineDeployment | Kind::MachinePool => machines(source, type_meta.kind)?,
        Kind::MachineTemplate => standard(source, |IgnoredAny, status| Body::MachineTemplate(status))?,
        Kind::ComputeClass => compute_class(source)?,
        Kind::AutoscalerStatus => autoscaler_status(source)?,
        Kind::LocalQueue | Kind::ClusterQueue | Kind::ResourceFlavor => {
            standard(source, |spec, IgnoredAny| Body::Queueing(spec))?
        }
        Kind::ValidatingWebhookConfiguration | Kind::MutatingWebhookConfiguration => eviction_webhooks(source)?,
        Kind::Service => standard(source, |spec, IgnoredAny| Body::Service(spec))?,
        Kind::Eviction => flat(source, |flat| Body::Eviction { dry_run: !flat.delete_options.dry_run.is_empty() })?,
        Kind::Binding => binding(source)?,
        Kind::Scale => standard(source, |spec, IgnoredAny| scale(spec))?,
        Kind::Custom | Kind::Other => standard(source, |IgnoredAny, IgnoredAny| Body::Unread)?,
    };
    Ok(Object { type_meta, meta, body })
}

fn standard<S: Source, Spec: DeserializeOwned + Default, Status: DeserializeOwned + Default>(
    source: S,
    body: impl FnOnce(Spec, Status) -> Body,
) -> Result<(Meta, Body), S::Error> {
    let Standard { metadata, spec, status } = source.read()?;
    Ok((metadata, body(spec, status)))
}

fn node(spec: NodeSpec, status: NodeStatus) -> Body {
    let allocatable = if status.allocatable.is_empty() { status.capacity } else { status.allocatable };
    let version = status.node_info.kubelet_version.parse().ok();
    Body::Node(Box::new(Node { spec, allocatable, version, declared_features: status.declared_features }))
}

fn flat<S: Source>(source: S, body: impl FnOnce(wire::Flat) -> Body) -> Result<(Meta, Body), S::Error> {
    let mut fields: wire::Flat = source.read()?;
    let metadata = std::mem::take(&mut fields.metadata);
    Ok((metadata, body(fields)))
}

fn namespace<S: Source>(source: S) -> Result<(Meta, Body), S::Error> {
    let Standard::<IgnoredAny> { mut metadata, .. } = source.read()?;
    // The API server gives every Namespace this label.
    metadata.labels.insert(label::NAMESPACE_NAME, metadata.name.clone());
    let body = Body::Namespace(Namespace::new(&metadata.annotations));
    Ok((metadata, body))
}

fn binding<S: Source>(source: S) -> Result<(Meta, Body), S::Error> {
    let wire::Binding { metadata: wire::BindingMeta { name, namespace, uid, labels }, target } = source.read()?;
    Ok((Meta { name, namespace, labels, ..Meta::default() }, Body::Binding { node: target.name, uid }))
}

fn eviction_webhooks<S: Source>(source: S) -> Result<(Meta, Body), S::Error> {
    let (meta, webhooks) = source.read::<WebhookConfiguration>()?.for_evictions();
    Ok((meta, Body::EvictionWebhooks(webhooks)))
}

fn node_pool<S: Source>(source: S) -> Result<(Meta, Body), S::Error> {
    let Standard { metadata, spec, status } = source.read()?;
    let written = NodePool { spec, status };
    let object = PoolObject { pool: written.to_pool(&metadata), written: WrittenPool::Karpenter(Box::new(written)) };
    Ok((metadata, Body::Pool(Box::new(object))))
}

fn machines<S: Source>(source: S, kind: Kind) -> Result<(Meta, Body), S::Error> {
    let written: Machines = source.read()?;
    let MachinesMeta { name, namespace, .. } = written.metadata.clone();
    let object = PoolObject { pool: written.to_pool(kind), written: WrittenPool::Machines(Box::new(written)) };
    Ok((Meta { name, namespace, ..Meta::default() }, Body::Pool(Box::new(object))))
}

fn compute_class<S: Source>(source: S) -> Result<(Meta, Body), S::Error> {
    let Standard::<_> { metadata, spec, .. } = source.read()?;
    let written = ComputeClass { spec };
    let pool = written.to_pool(&metadata);
    Ok((metadata, Body::Pool(Box::new(PoolObject { pool, written: WrittenPool::ComputeClass(Box::new(written)) }))))
}

fn autoscaler_status<S: Source>(source: S) -> Result<(Meta, Body), S::Error> {
    let wire::ConfigMap { metadata, data } = source.read()?;
    Ok((metadata, Body::AutoscalerStatus(AutoscalerStatus::parse(&data.status))))
}

fn runtime_class(fields: wire::Flat) -> Body {
    Body::RuntimeClass(Box::new(RuntimeClass { scheduling: fields.scheduling, overhead: fields.overhead }))
}

fn storage_class(fields: wire::Flat) -> Body {
    let wire::Flat { provisioner, volume_binding_mode, allowed_topologies, .. } = fields;
    Body::StorageClass(Box::new(StorageClass { provisioner, volume_binding_mode, allowed_topologies }))
}

fn storage_capacity(fields: wire::Flat) -> Body {
    let wire::Flat { storage_class_name, node_topology, capacity, maximum_volume_size, .. } = fields;
    Body::StorageCapacity(Box::new(StorageCapacity {
        storage_class_name,
        node_topology,
        capacity,
        maximum_volume_size,
    }))
}

fn priority_class(fields: wire::Flat) -> Body {
    let wire::Flat { value, global_default, preemption_policy, .. } = fields;
    Body::PriorityClass(PriorityClass { value, global_default, preemption_policy })
}

fn budget(mut spec: BudgetSpec, status: BudgetStatus, api_version: &str) -> Body {
    // In this version an empty selector covers no pod.
    if api_version == "policy/v1beta1" && spec.selector.as_ref().is_some_and(LabelSelector::is_empty) {
        spec.selector = None;
    }
    Body::Budget(Box::new(Budget { spec, status }))
}

fn workload(kind: Kind, spec: WorkloadSpec, status: WorkloadStatus) -> Body {
    Body::Workload(Box::new(Workload::new(kind, spec, status)))
}

fn job(spec: WorkloadSpec, status: JobStatus) -> Body {
    let is_finished = status.is_finished();
    let status = WorkloadStatus { failed: if is_finished { 0 } else { status.failed }, ..WorkloadStatus::default() };
    Body::Workload(Box::new(Workload { spec, status, is_finished, ..Workload::default() }))
}

fn pod_template(fields: wire::Flat) -> Body {
    let mut workload = Workload::default();
    if let Some(template) = fields.template {
        workload.other_templates.push((Slot::Template(FieldPath::of("template")), template));
    }
    Body::Workload(Box::new(workload))
}

fn scale(spec: wire::Scaling) -> Body {
    Body::Scale { replicas: spec.replicas, of: Kind::Other }
}

/// Reads an object from a tree. Values of the wrong type are added to `mismatches` and read as empty.
pub fn object_from_tree(
    type_meta: TypeMeta,
    tree: &syntax::Tree,
    custom: &[WorkloadKind],
    mismatches: &mut Vec<Mismatch>,
) -> Result<Object, SyntaxError> {
    let mut object = read(type_meta, (tree, &mut *mismatches))?;
    if object.kind() == Kind::Custom {
        object.body = read_slots(declared_slots(&object.type_meta, tree, custom), mismatches)?;
    }
    Ok(object)
}

/// Like `object_from_tree`, where a value of the wrong type is an error.
pub fn well_typed_object(
    type_meta: TypeMeta,
    tree: &syntax::Tree,
    custom: &[WorkloadKind],
) -> Result<Object, SyntaxError> {
    let mut mismatches = Vec::new();
    let object = object_from_tree(type_meta, tree, custom, &mut mismatches)?;
    match mismatches.first() {
        Some(first) => Err(first.to_error()),
        None => Ok(object),
    }
}

/// A placeholder with only the name of an unreadable object, so that lookups find it unknown rather than absent.
pub fn name_from_tree(type_meta: TypeMeta, tree: &syntax::Tree) -> Object {
    let text = |key: &str| tree.get("metadata").and_then(|meta| meta.text_at(key)).unwrap_or_default().into();
    let meta = Meta { name: text("name"), namespace: text("namespace"), ..Meta::default() };
    Object { type_meta, meta, body: Body::Unread }
}

/// Makes an error say which object it is in.
pub fn error_in(object: &Object, error: SyntaxError) -> SyntaxError {
    SyntaxError::new(error.at, format!("{}, in {}", error.message, clip(&object.reference().to_string(), 400)))
}

/// Reads an object from JSON in one pass, without building a tree.
#[derive(Clone, Copy)]
pub struct JsonObject<'a> {
    pub type_meta: &'a TypeMeta,
    pub custom: &'a [WorkloadKind],
}

impl JsonObject<'_> {
    /// Reads the one object that `json` holds.
    pub fn read(self, json: &str) -> serde_json::Result<Object> {
        self.deserialize(&mut serde_json::Deserializer::from_str(json))
    }
}

impl<'de> DeserializeSeed<'de> for JsonObject<'_> {
    type Value = Object;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Object, D::Error> {
        if self.type_meta.kind != Kind::Custom {
            return read(self.type_meta.clone(), Stream(input, std::marker::PhantomData));
        }
        // A custom kind may have pod templates at any path, so it is parsed into a tree first.
        parse_json(<&RawValue>::deserialize(input)?.get(), Position::START)
            .and_then(|(tree, _)| well_typed_object(self.type_meta.clone(), &tree, self.custom))
            .map_err(|error| D::Error::custom(error.message))
    }
}
