//! The kinds of object that Berth reads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::kind_table::{ApiResource, MakesPods, Scope};
use super::{STATUS_NAME, STATUS_NAMESPACE};

/// A kind of object, whatever its API version. A cluster's kinds are listed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, VariantArray)]
pub enum Kind {
    Pod,
    Namespace,
    Node,
    RuntimeClass,
    PersistentVolume,
    PersistentVolumeClaim,
    PodDisruptionBudget,
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
    PodTemplate,
    DeploymentConfig,
    Rollout,
    HorizontalPodAutoscaler,
    ScaledObject,
    StorageClass,
    CsiDriver,
    CsiNode,
    CsiStorageCapacity,
    LimitRange,
    ResourceQuota,
    PriorityClass,
    DeviceClass,
    ResourceSlice,
    ResourceClaim,
    ResourceClaimTemplate,
    DeviceTaintRule,
    NodePool,
    Ec2NodeClass,
    MachineSet,
    MachineDeployment,
    MachinePool,
    /// Stands for the kind of each infrastructure provider of Cluster API, such as AWSMachineTemplate.
    MachineTemplate,
    ComputeClass,
    /// The ConfigMap `kube-system/cluster-autoscaler-status`. Any other ConfigMap is `Other`.
    AutoscalerStatus,
    LocalQueue,
    ClusterQueue,
    ResourceFlavor,
    ValidatingWebhookConfiguration,
    MutatingWebhookConfiguration,
    /// Services are read only from manifests. In a cluster, the load balancer's pods already show the host ports.
    Service,
    Eviction,
    Binding,
    Scale,
    /// One of the policy's `workloadKinds`.
    Custom,
    /// Any kind that Berth does not read.
    Other,
}

impl Kind {
    /// In name order.
    pub const POOLS: [Self; 5] =
        [Self::ComputeClass, Self::MachineDeployment, Self::MachinePool, Self::MachineSet, Self::NodePool];

    /// Ignores the version, so removed API versions are read too. A kind of this name in another group is `Other`.
    pub fn of(group: &str, name: &str) -> Self {
        for kind in Self::VARIANTS {
            let info = kind.info();
            let is_named = !name.is_empty() && info.name == name;
            if is_named && (api_group(info.api_version) == group || info.former_groups.contains(&group)) {
                return *kind;
            }
        }
        let is_infrastructure = name.ends_with("MachineTemplate") && group == Self::MachineTemplate.group();
        if is_infrastructure { Self::MachineTemplate } else { Self::Other }
    }

    /// Like `of`, with the kinds that a policy adds.
    pub fn among(group: &str, name: &str, custom: &[WorkloadKind]) -> Self {
        match Self::of(group, name) {
            Self::Other if custom.iter().any(|kind| kind.is(group, name)) => Self::Custom,
            kind => kind,
        }
    }

    /// The built-in kinds that make up the facts about a cluster.
    pub fn stored() -> impl Iterator<Item = (Self, ApiResource)> {
        Self::VARIANTS.iter().filter_map(|kind| Some((*kind, kind.info().resource?)))
    }

    /// Those of the stored kinds that the webhook watches. No rule needs the others, such as PodTemplates.
    pub fn watched() -> impl Iterator<Item = (Self, ApiResource)> {
        Self::stored().filter(|(_, resource)| resource.is_watched)
    }

    /// Whether its objects are kept in the index and in snapshots.
    pub fn is_cluster_fact(self) -> bool {
        self.info().resource.is_some() || self == Self::Custom
    }

    /// Whether only some clusters have it, by a CustomResourceDefinition or an aggregated API.
    pub fn is_extension(self) -> bool {
        self == Self::Custom || self.info().resource.is_some_and(|resource| resource.is_optional)
    }

    /// Whether Berth carries on, and treats the kind as unknown, if it cannot list the kind.
    pub fn is_nonessential(self) -> bool {
        self.info().resource.is_some_and(|resource| resource.is_nonessential)
    }

    /// Whether no verdict can be trusted without it, so that the webhook is not ready until it has been listed.
    pub fn is_essential(self) -> bool {
        !self.is_extension() && !self.is_nonessential()
    }

    /// Whether no rule judges its objects. An unreadable object of such a kind is unknown, not an error.
    pub fn is_fact_only(self) -> bool {
        self.is_nonessential()
            || matches!(self, Self::RuntimeClass | Self::PersistentVolume | Self::PersistentVolumeClaim | Self::Service)
    }

    /// Whether it has so little to do with placement that a mistake in it is not Berth's to report.
    pub fn is_incidental(self) -> bool {
        matches!(self, Self::Service | Self::ValidatingWebhookConfiguration | Self::MutatingWebhookConfiguration)
    }

    /// Whether its objects describe nodes that an autoscaler can add.
    pub fn is_pool(self) -> bool {
        Self::POOLS.contains(&self)
    }

    /// Whether the webhook asks of a change to such an object what it does to running workloads.
    pub fn is_depended_on(self) -> bool {
        let is_a_class = matches!(self, Self::PriorityClass | Self::RuntimeClass | Self::StorageClass);
        is_a_class || matches!(self, Self::Namespace | Self::NodePool | Self::LimitRange | Self::ResourceQuota)
    }

    /// "StorageClasses".
    pub fn plural_name(self) -> String {
        if self == Self::AutoscalerStatus {
            return format!("the ConfigMap {STATUS_NAMESPACE}/{STATUS_NAME}");
        }
        let name = self.name();
        match name.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None if name.ends_with('s') => format!("{name}es"),
            None => format!("{name}s"),
        }
    }

    /// The value of an object's `kind` field.
    pub fn name(self) -> &'static str {
        self.info().name
    }

    /// Empty for the core group.
    pub fn group(self) -> &'static str {
        api_group(self.info().api_version)
    }

    /// Whether it holds a pod template.
    pub fn is_workload(self) -> bool {
        self.info().pods != MakesPods::No
    }

    pub fn is_namespaced(self) -> bool {
        self.info().scope == Scope::Namespaced
    }

    /// Whether it keeps `spec.replicas` pods running.
    pub fn has_replicas(self) -> bool {
        matches!(self.info().pods, MakesPods::Replicas { .. })
    }

    /// The kind between a workload and its pods, such as ReplicaSet for a Deployment.
    pub fn intermediary(self) -> Option<Self> {
        match self.info().pods {
            MakesPods::Replicas { through } | MakesPods::AsNeeded { through } => through,
            MakesPods::No => None,
        }
    }
}

/// The group of an `apiVersion`; empty for the core group.
pub fn api_group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Beside the core group and the few without a dot, the API groups that Kubernetes itself serves.
const BUILT_IN_GROUPS: [&str; 17] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
    "storagemigration",
];

/// Whether an API group comes from a CustomResourceDefinition or an aggregated API.
pub fn is_custom_group(group: &str) -> bool {
    group.contains('.') && !group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN_GROUPS.contains(&name))
}

/// A custom resource that describes pods.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WorkloadKind {
    /// The API group, without a version.
    pub group: String,
    pub kind: String,
    /// Dot-separated paths to pod templates. `[]` after a name goes into every element of that list or map.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pod_templates: Vec<String>,
    /// Like `podTemplates`, for places where fields of a pod spec, such as `nodeSelector`, stand among others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pod_specs: Vec<String>,
}

impl WorkloadKind {
    /// Whether it declares this group and kind.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    /// The paths of both lists.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.pod_templates.iter().chain(&self.pod_specs)
    }
}
