//! The slim view of Kubernetes objects: only the fields that placement depends on, in Kubernetes' words.
//!
//! The same types read admission reviews, watch events and files, and write snapshots. A field that is not declared
//! here, such as `env`, is skipped while reading and so can never reach a log or a snapshot.

/// Declares structs that read like Go's do: unknown fields are skipped, and an absent or null field is empty.
/// Empty fields are left out when writing.
macro_rules! whole_records {
    ($($(#[$meta:meta])* pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Deserialize, serde::Serialize)]
        #[serde(default, rename_all = "camelCase", expecting = "a map")]
        pub struct $name {$(
            $(#[$field_meta])*
            #[serde(deserialize_with = "crate::model::null_as_empty", skip_serializing_if = "crate::model::is_empty")]
            pub $field: $type,
        )*}
    )*};
}

/// Like `whole_records`, for structs that can also be packed.
macro_rules! records {
    ($($(#[$meta:meta])* pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)* })*) => {$(
        whole_records! { $(#[$meta])* pub struct $name { $($(#[$field_meta])* pub $field: $type,)* } }
        crate::model::pack_fields!($name { $($field),* });
    )*};
}

mod accepted;
mod affinity;
mod applied;
mod autoscaler;
mod autoscaler_status;
mod budget;
mod classes;
mod compute_class;
mod controller_labels;
mod custom;
mod device;
mod device_claim;
mod eviction_webhook;
mod features;
pub mod fields;
mod in_tree;
mod int_or_percent;
mod job;
mod karpenter;
mod kind;
mod kind_table;
pub mod label;
mod limits;
mod link;
mod list;
mod machines;
mod meta;
mod namespace;
mod node;
mod node_term;
mod object;
mod pack;
mod parse_issues;
mod pod;
mod pod_status;
mod pool;
mod port;
mod provisioning;
mod quantity;
mod queue;
mod read;
mod resources;
mod selector;
mod service;
mod sorted_map;
mod storage;
mod stray;
mod taint;
#[cfg(test)]
mod tests;
pub mod validation;
mod variables;
mod version;
mod volume;
mod workload;
mod write;

pub use accepted::Accepted;
pub use affinity::{NodeSelector, PREFERRED, PodTerm, PreferredNodeTerm, REQUIRED, Spread};
pub use autoscaler::Autoscaler;
pub use autoscaler_status::{AutoscalerStatus, ListedGroup, STATUS_NAME, STATUS_NAMESPACE};
pub use budget::{Budget, BudgetField, BudgetSpec};
pub use classes::{PriorityClass, RuntimeClass, built_in_priority};
pub use compute_class::{COMPUTE_CLASS_LABEL, DEFAULT_COMPUTE_CLASS_LABEL, NON_DAEMON_COMPUTE_CLASS_LABEL};
pub use controller_labels::{UNCHOSEN, is_controller_label, is_revision_label};
pub use custom::{MAX_TEMPLATES, read_slots};
pub use device::{Attribute, CLASS_RESOURCE_PREFIX, Device, DeviceClass, DeviceTaintRule, ResourceSlice};
pub use device_claim::{
    AllocatedDevice, Allocation, Consumer, DeviceClaim, DeviceConstraint, DeviceRequest, DeviceSelector,
    PodResourceClaim, ResourceClaim, ResourceClaimTemplate,
};
pub use eviction_webhook::Webhook;
pub use features::{Feature, Features};
pub use in_tree::driver_of;
pub use int_or_percent::IntOrPercent;
pub use job::Retries;
pub use karpenter::{CAPACITY_TYPE, DEFAULT_EXPIRY, NODE_POOL_LABEL, NodeClassStatus, Provider, is_restricted_label};
pub use kind::{Kind, WorkloadKind, api_group, is_custom_group};
pub use kind_table::ApiResource;
pub use limits::{Limit, LimitRange, Quota};
pub use link::Link;
pub use list::{StatedType, list_items, objects_in, template_objects};
pub use machines::{MACHINE_TEMPLATES, MachineTemplateStatus};
pub use meta::{Annotations, BoxedAnnotations, Meta, Owner, User};
#[cfg(test)]
pub use namespace::SCHEDULER_SELECTOR;
pub use namespace::{
    DEFAULT_TOLERATIONS, Namespace, OPENSHIFT_SELECTOR, SelectorAnnotation, TOLERATIONS_WHITELIST, parse_selector,
    parse_tolerations,
};
pub use node::{Node, NodeSpec};
pub use node_term::NodeTerm;
pub use object::{Body, Identity, Object, Pod, PodSource, Reference, TypeMeta};
pub(crate) use pack::pack_fields;
pub use pack::{FieldReader, FieldWriter, Pack, Packer, Unpacker};
pub use parse_issues::{ParseIssues, RepeatedKey, UnusedValue};
pub use pod::{Container, DEFAULT_SCHEDULER, PodSpec, ResourceRequirements};
pub use pod_status::{Phase, PodStatus, Unscheduled};
pub use pool::{Growth, NODES, Pool, PoolRequirement, Provisioner};
pub use port::{DeclaredPort, HostPort};
pub use provisioning::{CsiDriver, CsiNode, StorageCapacity, StorageClass};
pub use quantity::{NumberOrText, Quantity, Resources};
pub use queue::{OWNERS_QUEUE_LABEL, QUEUE_LABEL, Queueing};
pub use read::{JsonObject, error_in, name_from_tree, object_from_tree, well_typed_object};
pub use resources::{NO_DEFAULTS, is_extended_resource, is_huge_pages};
pub use selector::{Expression, LabelSelector, LabelTest, Widened};
pub use service::Service;
pub use sorted_map::{Labels, SortedMap};
pub use storage::{
    ClaimReference, ClaimSpec, ClaimTemplate, PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec,
    VolumeAffinity,
};
pub use stray::{Slip, StrayKey, resembled};
pub use taint::{
    CORDON, EFFECTS, NO_EXECUTE, NO_SCHEDULE, NOT_READY, PREFER_NO_SCHEDULE, Taint, Toleration, UNREACHABLE,
};
pub use variables::{IsVariable, Variables, read_draft};
pub use version::Version;
pub use volume::{InlineDisk, Volume};
pub use workload::{Rolling, Site, Slot, ordinal};

fn null_as_empty<'de, D: serde::Deserializer<'de>, T: serde::Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    <Option<T> as serde::Deserialize>::deserialize(input).map(Option::unwrap_or_default)
}

fn is_empty<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

records! {
    /// A field whose content is ignored: only its presence matters.
    pub struct Present {}
}
