//! The kinds of object that Berth reads, and where each keeps its pod templates.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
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
    Pod,
    Eviction,
    Binding,
    Scale,
    HorizontalPodAutoscaler,
    /// One of the policy's `workloadKinds`.
    Custom,
    Other,
}

/// How the API server serves a kind.
#[derive(Debug)]
pub struct ApiResource {
    pub kind: Kind,
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    /// kubectl's abbreviation.
    pub short: &'static str,
}

const fn served(kind: Kind, api_version: &'static str, names: [&'static str; 3]) -> ApiResource {
    ApiResource { kind, api_version, name: names[0], plural: names[1], short: names[2] }
}

/// The kinds that make up the facts about a cluster.
pub const STORED_KINDS: &[ApiResource] = &[
    served(Kind::Pod, "v1", ["Pod", "pods", "po"]),
    served(Kind::Namespace, "v1", ["Namespace", "namespaces", "ns"]),
    served(Kind::Node, "v1", ["Node", "nodes", "no"]),
    served(Kind::RuntimeClass, "node.k8s.io/v1", ["RuntimeClass", "runtimeclasses", "runtimeclass"]),
    served(Kind::PersistentVolume, "v1", ["PersistentVolume", "persistentvolumes", "pv"]),
    served(Kind::PersistentVolumeClaim, "v1", ["PersistentVolumeClaim", "persistentvolumeclaims", "pvc"]),
    served(Kind::PodDisruptionBudget, "policy/v1", ["PodDisruptionBudget", "poddisruptionbudgets", "pdb"]),
    served(Kind::Deployment, "apps/v1", ["Deployment", "deployments", "deploy"]),
    served(Kind::ReplicaSet, "apps/v1", ["ReplicaSet", "replicasets", "rs"]),
    served(Kind::ReplicationController, "v1", ["ReplicationController", "replicationcontrollers", "rc"]),
    served(Kind::StatefulSet, "apps/v1", ["StatefulSet", "statefulsets", "sts"]),
    served(Kind::DaemonSet, "apps/v1", ["DaemonSet", "daemonsets", "ds"]),
    served(Kind::Job, "batch/v1", ["Job", "jobs", "job"]),
    served(Kind::CronJob, "batch/v1", ["CronJob", "cronjobs", "cj"]),
    served(Kind::PodTemplate, "v1", ["PodTemplate", "podtemplates", "podtemplate"]),
    served(Kind::DeploymentConfig, "apps.openshift.io/v1", ["DeploymentConfig", "deploymentconfigs", "dc"]),
    served(Kind::Rollout, "argoproj.io/v1alpha1", ["Rollout", "rollouts", "ro"]),
];

/// The group of an `apiVersion`; empty for the core group.
pub fn api_group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl Kind {
    /// Versions do not matter, so removed ones are read too. A namesake in another group is `Other`.
    pub fn of(group: &str, name: &str) -> Self {
        match (group, name) {
            ("extensions", "Deployment" | "ReplicaSet" | "DaemonSet") => Self::of("apps", name),
            ("", "DeploymentConfig") => Self::DeploymentConfig,
            ("policy", "Eviction") => Self::Eviction,
            ("", "Binding") => Self::Binding,
            ("autoscaling" | "extensions" | "apps", "Scale") => Self::Scale,
            ("autoscaling", "HorizontalPodAutoscaler") => Self::HorizontalPodAutoscaler,
            _ => STORED_KINDS
                .iter()
                .find(|served| served.name == name && api_group(served.api_version) == group)
                .map_or(Self::Other, |served| served.kind),
        }
    }

    /// Like `of`, with the kinds that a policy adds.
    pub fn among(group: &str, name: &str, custom: &[WorkloadKind]) -> Self {
        match Self::of(group, name) {
            Self::Other if custom.iter().any(|kind| kind.is(group, name)) => Self::Custom,
            kind => kind,
        }
    }

    pub fn served(self) -> Option<&'static ApiResource> {
        STORED_KINDS.iter().find(|served| served.kind == self)
    }

    pub fn is_workload(self) -> bool {
        (Self::Deployment..=Self::Rollout).contains(&self) || self == Self::Custom
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::Namespace | Self::Node | Self::RuntimeClass | Self::PersistentVolume)
    }

    /// Whether it keeps `spec.replicas` pods running.
    pub fn has_replicas(self) -> bool {
        (Self::Deployment..=Self::StatefulSet).contains(&self) || matches!(self, Self::DeploymentConfig | Self::Rollout)
    }

    /// The kind through which it owns its pods, if not directly.
    pub fn intermediary(self) -> Option<Self> {
        match self {
            Self::Deployment | Self::Rollout => Some(Self::ReplicaSet),
            Self::DeploymentConfig => Some(Self::ReplicationController),
            Self::CronJob => Some(Self::Job),
            _ => None,
        }
    }
}

/// A custom resource that holds pod templates.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WorkloadKind {
    /// The API group, without a version.
    pub group: String,
    pub kind: String,
    /// Dot-separated paths to pod templates. `[]` after a name goes into every element of that list or map.
    pub pod_templates: Vec<String>,
}

impl WorkloadKind {
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }
}
