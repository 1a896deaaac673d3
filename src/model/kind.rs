//! The kinds of object that Berth reads, and one table of what it knows about each.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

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
    Eviction,
    Binding,
    Scale,
    /// One of the policy's `workloadKinds`.
    Custom,
    /// Any kind that Berth does not read.
    Other,
}

/// One row of the table in [`Kind::info`].
#[derive(Clone, Copy, Debug)]
pub struct KindInfo {
    /// Empty for `Custom` and `Other`, which stand for many kinds.
    pub name: &'static str,
    pub api_version: &'static str,
    /// The groups that served it in earlier versions.
    former_groups: &'static [&'static str],
    scope: Scope,
    pods: MakesPods,
    /// Where a cluster serves it, if its objects are facts about a cluster.
    pub resource: Option<ApiResource>,
    pub among_manifests: SiblingFact,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Scope {
    Cluster,
    Namespaced,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum MakesPods {
    No,
    /// It keeps `spec.replicas` pods running, perhaps `through` objects of another kind.
    Replicas {
        through: Option<Kind>,
    },
    /// How many depends on the nodes, or on work to be done.
    AsNeeded {
        through: Option<Kind>,
    },
}

/// How the API server serves a kind.
#[derive(Clone, Copy, Debug)]
pub struct ApiResource {
    pub plural: &'static str,
    /// kubectl's abbreviation.
    pub short: &'static str,
    /// Only some clusters have it.
    pub is_optional: bool,
    /// The webhook keeps its objects in its cache.
    pub is_watched: bool,
}

/// When a manifest of a kind bears on the verdicts of the manifests beside it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SiblingFact {
    Always,
    /// Only where there is a PodDisruptionBudget.
    ForBudgets,
    Never,
}

const fn served(plural: &'static str, short: &'static str) -> ApiResource {
    ApiResource { plural, short, is_optional: false, is_watched: true }
}

impl Kind {
    /// The table. It has no default row and no default column, so a new kind does not compile until it is described.
    pub const fn info(self) -> KindInfo {
        match self {
            Self::Pod => KindInfo {
                name: "Pod",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: Some(served("pods", "po")),
                among_manifests: SiblingFact::ForBudgets,
            },
            Self::Namespace => KindInfo {
                name: "Namespace",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Cluster,
                pods: MakesPods::No,
                resource: Some(served("namespaces", "ns")),
                among_manifests: SiblingFact::Always,
            },
            Self::Node => KindInfo {
                name: "Node",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Cluster,
                pods: MakesPods::No,
                resource: Some(served("nodes", "no")),
                among_manifests: SiblingFact::Never,
            },
            Self::RuntimeClass => KindInfo {
                name: "RuntimeClass",
                api_version: "node.k8s.io/v1",
                former_groups: &[],
                scope: Scope::Cluster,
                pods: MakesPods::No,
                resource: Some(served("runtimeclasses", "runtimeclass")),
                among_manifests: SiblingFact::Always,
            },
            Self::PersistentVolume => KindInfo {
                name: "PersistentVolume",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Cluster,
                pods: MakesPods::No,
                resource: Some(served("persistentvolumes", "pv")),
                among_manifests: SiblingFact::Always,
            },
            Self::PersistentVolumeClaim => KindInfo {
                name: "PersistentVolumeClaim",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: Some(served("persistentvolumeclaims", "pvc")),
                among_manifests: SiblingFact::Always,
            },
            Self::PodDisruptionBudget => KindInfo {
                name: "PodDisruptionBudget",
                api_version: "policy/v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: Some(served("poddisruptionbudgets", "pdb")),
                among_manifests: SiblingFact::ForBudgets,
            },
            Self::Deployment => KindInfo {
                name: "Deployment",
                api_version: "apps/v1",
                former_groups: &["extensions"],
                scope: Scope::Namespaced,
                pods: MakesPods::Replicas { through: Some(Kind::ReplicaSet) },
                resource: Some(served("deployments", "deploy")),
                among_manifests: SiblingFact::ForBudgets,
            },
            Self::ReplicaSet => KindInfo {
                name: "ReplicaSet",
                api_version: "apps/v1",
                former_groups: &["extensions"],
                scope: Scope::Namespaced,
                pods: MakesPods::Replicas { through: None },
                resource: Some(served("replicasets", "rs")),
                among_manifests: SiblingFact::ForBudgets,
            },
            Self::ReplicationController => KindInfo {
                name: "ReplicationController",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::Replicas { through: None },
                resource: Some(served("replicationcontrollers", "rc")),
                among_manifests: SiblingFact::ForBudgets,
            },
            Self::StatefulSet => KindInfo {
                name: "StatefulSet",
                api_version: "apps/v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::Replicas { through: None },
                resource: Some(served("statefulsets", "sts")),
                among_manifests: SiblingFact::ForBudgets,
            },
            Self::DaemonSet => KindInfo {
                name: "DaemonSet",
                api_version: "apps/v1",
                former_groups: &["extensions"],
                scope: Scope::Namespaced,
                pods: MakesPods::AsNeeded { through: None },
                resource: Some(served("daemonsets", "ds")),
                among_manifests: SiblingFact::Always,
            },
            Self::Job => KindInfo {
                name: "Job",
                api_version: "batch/v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::AsNeeded { through: None },
                resource: Some(served("jobs", "job")),
                among_manifests: SiblingFact::ForBudgets,
            },
            Self::CronJob => KindInfo {
                name: "CronJob",
                api_version: "batch/v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::AsNeeded { through: Some(Kind::Job) },
                resource: Some(served("cronjobs", "cj")),
                among_manifests: SiblingFact::ForBudgets,
            },
            Self::PodTemplate => KindInfo {
                name: "PodTemplate",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::AsNeeded { through: None },
                resource: Some(ApiResource { is_watched: false, ..served("podtemplates", "podtemplate") }),
                among_manifests: SiblingFact::ForBudgets,
            },
            Self::DeploymentConfig => KindInfo {
                name: "DeploymentConfig",
                api_version: "apps.openshift.io/v1",
                former_groups: &[""],
                scope: Scope::Namespaced,
                pods: MakesPods::Replicas { through: Some(Kind::ReplicationController) },
                resource: Some(ApiResource { is_optional: true, ..served("deploymentconfigs", "dc") }),
                among_manifests: SiblingFact::ForBudgets,
            },
            Self::Rollout => KindInfo {
                name: "Rollout",
                api_version: "argoproj.io/v1alpha1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::Replicas { through: Some(Kind::ReplicaSet) },
                resource: Some(ApiResource { is_optional: true, ..served("rollouts", "ro") }),
                among_manifests: SiblingFact::ForBudgets,
            },
            Self::HorizontalPodAutoscaler => KindInfo {
                name: "HorizontalPodAutoscaler",
                api_version: "autoscaling/v2",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: None,
                among_manifests: SiblingFact::ForBudgets,
            },
            Self::Eviction => KindInfo {
                name: "Eviction",
                api_version: "policy/v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: None,
                among_manifests: SiblingFact::Never,
            },
            Self::Binding => KindInfo {
                name: "Binding",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: None,
                among_manifests: SiblingFact::Never,
            },
            Self::Scale => KindInfo {
                name: "Scale",
                api_version: "autoscaling/v1",
                former_groups: &["extensions", "apps"],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: None,
                among_manifests: SiblingFact::Never,
            },
            Self::Custom => KindInfo {
                name: "",
                api_version: "",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::AsNeeded { through: None },
                resource: None,
                among_manifests: SiblingFact::ForBudgets,
            },
            Self::Other => KindInfo {
                name: "",
                api_version: "",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: None,
                among_manifests: SiblingFact::Never,
            },
        }
    }

    /// Versions do not matter, so removed ones are read too. A namesake in another group is `Other`.
    pub fn of(group: &str, name: &str) -> Self {
        for kind in Self::VARIANTS {
            let info = kind.info();
            let is_named = !name.is_empty() && info.name == name;
            if is_named && (api_group(info.api_version) == group || info.former_groups.contains(&group)) {
                return *kind;
            }
        }
        Self::Other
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

    /// Whether its objects are kept in the index and in snapshots.
    pub fn is_cluster_fact(self) -> bool {
        self.info().resource.is_some() || self == Self::Custom
    }

    /// Whether only some clusters have it, by a CustomResourceDefinition or an aggregated API.
    pub fn is_extension(self) -> bool {
        self == Self::Custom || self.info().resource.is_some_and(|resource| resource.is_optional)
    }

    /// As it stands in an object's `kind`.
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

    /// The kind through which it owns its pods, if not directly.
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
    /// Whether it declares this group and kind.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }
}
