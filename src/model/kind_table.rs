//! One table of what Berth knows about each kind.

use super::Kind;

/// One row of the table in [`Kind::info`].
#[derive(Clone, Copy, Debug)]
pub struct KindInfo {
    /// Empty for `Custom` and `Other`, which stand for many kinds.
    pub name: &'static str,
    pub api_version: &'static str,
    /// The groups that served it in earlier versions.
    pub(super) former_groups: &'static [&'static str],
    pub(super) scope: Scope,
    pub(super) pods: MakesPods,
    /// Where a cluster serves it, if its objects are facts about a cluster.
    pub resource: Option<ApiResource>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scope {
    Cluster,
    Namespaced,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum MakesPods {
    No,
    /// It keeps `spec.replicas` pods running, perhaps `through` objects of another kind.
    Replicas {
        through: Option<Kind>,
    },
    /// The number of pods depends on the nodes (DaemonSet), or on work to be done (Job).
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
    /// Only some clusters have the kind, so Berth checks API discovery first.
    pub is_optional: bool,
    /// Berth goes on without it: an older Kubernetes may not serve it, and a user of `--live` may not list it.
    pub is_nonessential: bool,
    /// The webhook keeps its objects in its cache.
    pub is_watched: bool,
}

const fn served(plural: &'static str, short: &'static str) -> ApiResource {
    ApiResource { plural, short, is_optional: false, is_nonessential: false, is_watched: true }
}

const fn nonessential(plural: &'static str, short: &'static str) -> ApiResource {
    ApiResource { is_nonessential: true, ..served(plural, short) }
}

const fn for_commands(plural: &'static str) -> ApiResource {
    ApiResource { is_watched: false, ..nonessential(plural, plural) }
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
            },
            Self::Namespace => KindInfo {
                name: "Namespace",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Cluster,
                pods: MakesPods::No,
                resource: Some(served("namespaces", "ns")),
            },
            Self::Node => KindInfo {
                name: "Node",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Cluster,
                pods: MakesPods::No,
                resource: Some(served("nodes", "no")),
            },
            Self::RuntimeClass => KindInfo {
                name: "RuntimeClass",
                api_version: "node.k8s.io/v1",
                former_groups: &[],
                scope: Scope::Cluster,
                pods: MakesPods::No,
                resource: Some(served("runtimeclasses", "runtimeclass")),
            },
            Self::PersistentVolume => KindInfo {
                name: "PersistentVolume",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Cluster,
                pods: MakesPods::No,
                resource: Some(served("persistentvolumes", "pv")),
            },
            Self::PersistentVolumeClaim => KindInfo {
                name: "PersistentVolumeClaim",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: Some(served("persistentvolumeclaims", "pvc")),
            },
            Self::PodDisruptionBudget => KindInfo {
                name: "PodDisruptionBudget",
                api_version: "policy/v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: Some(served("poddisruptionbudgets", "pdb")),
            },
            Self::Deployment => KindInfo {
                name: "Deployment",
                api_version: "apps/v1",
                former_groups: &["extensions"],
                scope: Scope::Namespaced,
                pods: MakesPods::Replicas { through: Some(Kind::ReplicaSet) },
                resource: Some(served("deployments", "deploy")),
            },
            Self::ReplicaSet => KindInfo {
                name: "ReplicaSet",
                api_version: "apps/v1",
                former_groups: &["extensions"],
                scope: Scope::Namespaced,
                pods: MakesPods::Replicas { through: None },
                resource: Some(served("replicasets", "rs")),
            },
            Self::ReplicationController => KindInfo {
                name: "ReplicationController",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::Replicas { through: None },
                resource: Some(served("replicationcontrollers", "rc")),
            },
            Self::StatefulSet => KindInfo {
                name: "StatefulSet",
                api_version: "apps/v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::Replicas { through: None },
                resource: Some(served("statefulsets", "sts")),
            },
            Self::DaemonSet => KindInfo {
                name: "DaemonSet",
                api_version: "apps/v1",
                former_groups: &["extensions"],
                scope: Scope::Namespaced,
                pods: MakesPods::AsNeeded { through: None },
                resource: Some(served("daemonsets", "ds")),
            },
            Self::Job => KindInfo {
                name: "Job",
                api_version: "batch/v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::AsNeeded { through: None },
                resource: Some(served("jobs", "job")),
            },
            Self::CronJob => KindInfo {
                name: "CronJob",
                api_version: "batch/v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::AsNeeded { through: Some(Kind::Job) },
                resource: Some(served("cronjobs", "cj")),
            },
            Self::PodTemplate => KindInfo {
                name: "PodTemplate",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::AsNeeded { through: None },
                resource: Some(ApiResource { is_watched: false, ..served("podtemplates", "podtemplate") }),
            },
            Self::DeploymentConfig => KindInfo {
                name: "DeploymentConfig",
                api_version: "apps.openshift.io/v1",
                former_groups: &[""],
                scope: Scope::Namespaced,
                pods: MakesPods::Replicas { through: Some(Kind::ReplicationController) },
                resource: Some(ApiResource { is_optional: true, ..served("deploymentconfigs", "dc") }),
            },
            Self::Rollout => KindInfo {
                name: "Rollout",
                api_version: "argoproj.io/v1alpha1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::Replicas { through: Some(Kind::ReplicaSet) },
                resource: Some(ApiResource { is_optional: true, ..served("rollouts", "ro") }),
            },
            Self::HorizontalPodAutoscaler => KindInfo {
                name: "HorizontalPodAutoscaler",
                api_version: "autoscaling/v2",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: Some(nonessential("horizontalpodautoscalers", "hpa")),
            },
            Self::ScaledObject => KindInfo {
                name: "ScaledObject",
                api_version: "keda.sh/v1alpha1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: Some(ApiResource { is_optional: true, ..nonessential("scaledobjects", "so") }),
            },
            Self::StorageClass => KindInfo {
                name: "StorageClass",
                api_version: "storage.k8s.io/v1",
                former_groups: &[],
                scope: Scope::Cluster,
                pods: MakesPods::No,
                resource: Some(nonessential("storageclasses", "sc")),
            },
            Self::CsiDriver => KindInfo {
                name: "CSIDriver",
                api_version: "storage.k8s.io/v1",
                former_groups: &[],
                scope: Scope::Cluster,
                pods: MakesPods::No,
                resource: Some(nonessential("csidrivers", "csidriver")),
            },
            Self::CsiNode => KindInfo {
                name: "CSINode",
                api_version: "storage.k8s.io/v1",
                former_groups: &[],
                scope: Scope::Cluster,
                pods: MakesPods::No,
                resource: Some(nonessential("csinodes", "csinode")),
            },
            Self::CsiStorageCapacity => KindInfo {
                name: "CSIStorageCapacity",
                api_version: "storage.k8s.io/v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: Some(nonessential("csistoragecapacities", "csistoragecapacity")),
            },
            Self::LimitRange => KindInfo {
                name: "LimitRange",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: Some(nonessential("limitranges", "limits")),
            },
            Self::ResourceQuota => KindInfo {
                name: "ResourceQuota",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: Some(nonessential("resourcequotas", "quota")),
            },
            Self::PriorityClass => KindInfo {
                name: "PriorityClass",
                api_version: "scheduling.k8s.io/v1",
                former_groups: &[],
                scope: Scope::Cluster,
                pods: MakesPods::No,
                resource: Some(nonessential("priorityclasses", "pc")),
            },
            Self::DeviceClass => KindInfo {
                name: "DeviceClass",
                api_version: "resource.k8s.io/v1",
                former_groups: &[],
                scope: Scope::Cluster,
                pods: MakesPods::No,
                resource: Some(ApiResource { is_optional: true, ..nonessential("deviceclasses", "deviceclass") }),
            },
            Self::NodePool => KindInfo {
                name: "NodePool",
                api_version: "karpenter.sh/v1",
                former_groups: &[],
                scope: Scope::Cluster,
                pods: MakesPods::No,
                resource: Some(ApiResource { is_optional: true, ..nonessential("nodepools", "nodepool") }),
            },
            Self::MachineSet => KindInfo {
                name: "MachineSet",
                api_version: "machine.openshift.io/v1beta1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: Some(ApiResource { is_optional: true, ..nonessential("machinesets", "machineset") }),
            },
            Self::MachineDeployment => KindInfo {
                name: "MachineDeployment",
                api_version: "cluster.x-k8s.io/v1beta1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: Some(ApiResource { is_optional: true, ..nonessential("machinedeployments", "md") }),
            },
            Self::ValidatingWebhookConfiguration => KindInfo {
                name: "ValidatingWebhookConfiguration",
                api_version: "admissionregistration.k8s.io/v1",
                former_groups: &[],
                scope: Scope::Cluster,
                pods: MakesPods::No,
                resource: Some(for_commands("validatingwebhookconfigurations")),
            },
            Self::MutatingWebhookConfiguration => KindInfo {
                name: "MutatingWebhookConfiguration",
                api_version: "admissionregistration.k8s.io/v1",
                former_groups: &[],
                scope: Scope::Cluster,
                pods: MakesPods::No,
                resource: Some(for_commands("mutatingwebhookconfigurations")),
            },
            Self::Service => KindInfo {
                name: "Service",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: None,
            },
            Self::Eviction => KindInfo {
                name: "Eviction",
                api_version: "policy/v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: None,
            },
            Self::Binding => KindInfo {
                name: "Binding",
                api_version: "v1",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: None,
            },
            Self::Scale => KindInfo {
                name: "Scale",
                api_version: "autoscaling/v1",
                former_groups: &["extensions", "apps"],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: None,
            },
            Self::Custom => KindInfo {
                name: "",
                api_version: "",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::AsNeeded { through: None },
                resource: None,
            },
            Self::Other => KindInfo {
                name: "",
                api_version: "",
                former_groups: &[],
                scope: Scope::Namespaced,
                pods: MakesPods::No,
                resource: None,
            },
        }
    }
}
