//! OpenShift's MachineSet, and Cluster API's MachineDeployment and MachinePool, as the cluster autoscaler reads them.

use jiff::Timestamp;

use super::pool::{Growth, NODES, Pool, Provisioner, TemplateUse};
use super::workload::TemplateMeta;
use super::{Kind, Quantity, Resources, Taint, label};
use crate::text::Str;

const MEBIBYTE: i64 = 1 << 20;
const DEFAULT_MAX_PODS: i64 = 110;
const NVIDIA_GPU: &str = "nvidia.com/gpu";

/// The machine templates that are read from a live cluster, since a role cannot name resources by a pattern.
pub const MACHINE_TEMPLATES: [&str; 7] = [
    "awsmachinetemplates",
    "azuremachinetemplates",
    "dockermachinetemplates",
    "gcpmachinetemplates",
    "hcloudmachinetemplates",
    "openstackmachinetemplates",
    "vspheremachinetemplates",
];

whole_records! {
    /// The fields of all three kinds. They have their own metadata type, as no other kind needs their annotations.
    pub struct Machines {
        pub metadata: MachinesMeta,
        pub spec: MachinesSpec,
    }

    pub struct MachinesMeta {
        pub name: Str,
        pub namespace: Str,
        pub annotations: Box<ScalingAnnotations>,
        pub deletion_timestamp: Option<Timestamp>,
    }

    pub struct ScalingAnnotations {
        #[serde(rename = "cluster.x-k8s.io/paused")]
        pub paused: Option<Str>,
        #[serde(rename = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size")]
        pub max_size: Option<Quantity>,
        #[serde(rename = "capacity.cluster-autoscaler.kubernetes.io/cpu")]
        pub cpu: Option<Quantity>,
        #[serde(rename = "capacity.cluster-autoscaler.kubernetes.io/memory")]
        pub memory: Option<Quantity>,
        #[serde(rename = "capacity.cluster-autoscaler.kubernetes.io/ephemeral-disk")]
        pub disk: Option<Quantity>,
        #[serde(rename = "capacity.cluster-autoscaler.kubernetes.io/maxPods")]
        pub max_pods: Option<Quantity>,
        #[serde(rename = "capacity.cluster-autoscaler.kubernetes.io/gpu-count")]
        pub gpus: Option<Quantity>,
        #[serde(rename = "capacity.cluster-autoscaler.kubernetes.io/gpu-type")]
        pub gpu_type: Str,
        #[serde(rename = "capacity.cluster-autoscaler.kubernetes.io/labels")]
        pub labels: Str,
        #[serde(rename = "capacity.cluster-autoscaler.kubernetes.io/taints")]
        pub taints: Str,
        #[serde(rename = "machine.openshift.io/cluster-api-autoscaler-node-group-max-size")]
        pub openshift_max_size: Option<Quantity>,
        #[serde(rename = "machine.openshift.io/vCPU")]
        pub openshift_cpu: Option<Quantity>,
        #[serde(rename = "machine.openshift.io/memoryMb")]
        pub openshift_mebibytes: Option<Quantity>,
        #[serde(rename = "machine.openshift.io/maxPods")]
        pub openshift_max_pods: Option<Quantity>,
        #[serde(rename = "machine.openshift.io/GPU")]
        pub openshift_gpus: Option<Quantity>,
    }

    pub struct MachinesSpec {
        pub cluster_name: Str,
        pub replicas: Option<i64>,
        pub template: MachineTemplate,
    }

    pub struct MachineTemplate {
        pub spec: MachineSpec,
    }

    pub struct MachineSpec {
        pub metadata: TemplateMeta,
        pub taints: Vec<Taint>,
        pub infrastructure_ref: InfrastructureRef,
    }

    pub struct InfrastructureRef {
        pub name: Str,
    }

    /// The `status` of a machine template.
    pub struct MachineTemplateStatus {
        pub capacity: Resources,
        pub node_info: MachineInfo,
    }

    pub struct MachineInfo {
        pub architecture: Str,
        pub operating_system: Str,
    }
}

impl Machines {
    /// Keeps what a manifest leaves to controllers: the replicas, the autoscaler's limit and the size of a machine.
    pub(super) fn keep_from(&mut self, stored: &Self) {
        self.spec.replicas = self.spec.replicas.or(stored.spec.replicas);
        let (own, kept) = (&mut *self.metadata.annotations, &*stored.metadata.annotations);
        for (own, kept) in [
            (&mut own.cpu, kept.cpu),
            (&mut own.memory, kept.memory),
            (&mut own.gpus, kept.gpus),
            (&mut own.openshift_max_size, kept.openshift_max_size),
            (&mut own.openshift_cpu, kept.openshift_cpu),
            (&mut own.openshift_mebibytes, kept.openshift_mebibytes),
            (&mut own.openshift_gpus, kept.openshift_gpus),
        ] {
            *own = own.or(kept);
        }
    }

    /// Snapshots of earlier releases lack the name of the machine template.
    pub(super) fn has_template_of(&self, stored: &Self) -> bool {
        let mut own = self.spec.template.clone();
        if stored.spec.template.spec.infrastructure_ref.name.is_empty() {
            own.spec.infrastructure_ref = InfrastructureRef::default();
        }
        own == stored.spec.template
    }

    pub(super) fn to_pool(&self, kind: Kind) -> Pool {
        let annotations = &self.metadata.annotations;
        let template = &self.spec.template.spec;
        let replicas = self.spec.replicas.unwrap_or(0);
        let mut pool = Pool::new(&self.metadata.name, Provisioner::Machines);
        pool.cluster = self.spec.cluster_name.clone();
        let size = annotations.size();
        pool.set_size(size.clone());
        if kind != Kind::MachineSet {
            let (namespace, name) = (self.metadata.namespace.clone(), template.infrastructure_ref.name.clone());
            pool.template = Some(TemplateUse { namespace, name, overrides: size });
        } else if replicas == 0 {
            pool.assume_platform(&MachineInfo::default());
        }
        if kind == Kind::MachineSet {
            pool.set_labels(&template.metadata.labels);
        }
        for (key, value) in annotations.labels.split(',').filter_map(|pair| pair.split_once('=')) {
            pool.set_label(key, Some(value));
        }
        pool.taints = template.taints.clone();
        // The autoscaler ignores an entry that is not a valid taint.
        Taint::add_all(annotations.taints.split(',').flat_map(str::parse::<Taint>), &mut pool.taints);
        pool.used.insert(NODES, Quantity::whole(replicas));
        match annotations.openshift_max_size.or(annotations.max_size) {
            _ if self.metadata.deletion_timestamp.is_some() => pool.growth = Growth::Stopped("is being deleted"),
            _ if annotations.paused.is_some() => pool.growth = Growth::Stopped("is paused"),
            Some(most) if most.0 > 0 => pool.limits.insert(NODES, most),
            _ => pool.growth = Growth::Fixed(replicas),
        }
        pool
    }
}

impl ScalingAnnotations {
    fn size(&self) -> Resources {
        let in_bytes = |mebibytes: Quantity| Quantity(mebibytes.0.saturating_mul(MEBIBYTE));
        let amounts = [
            ("cpu", self.cpu.or(self.openshift_cpu)),
            ("memory", self.memory.or(self.openshift_mebibytes.map(in_bytes))),
            ("pods", self.max_pods.or(self.openshift_max_pods)),
            ("ephemeral-storage", self.disk),
            (if self.gpu_type.is_empty() { NVIDIA_GPU } else { &self.gpu_type }, self.gpus.or(self.openshift_gpus)),
        ];
        amounts.into_iter().filter_map(|(resource, amount)| Some((resource.into(), amount?))).collect()
    }
}

impl Pool {
    /// Does what the autoscaler does for a pool without nodes.
    pub fn complete_from(&mut self, template: &MachineTemplateStatus) {
        let Some(TemplateUse { overrides: mut size, .. }) = self.template.take() else { return };
        size.add_missing(template.capacity.amounts());
        self.set_size(size);
        self.assume_platform(&template.node_info);
    }

    /// Without both CPU and memory, the autoscaler takes the size from elsewhere.
    fn set_size(&mut self, mut size: Resources) {
        if size.contains("cpu") && size.contains("memory") {
            size.add_missing([("pods", Quantity::whole(DEFAULT_MAX_PODS))].into_iter());
            self.allocatable = size;
        }
    }

    /// The autoscaler has defaults for these labels. No size means that a controller has yet to describe the machines.
    fn assume_platform(&mut self, info: &MachineInfo) {
        for (key, stated, usual) in
            [(label::OS, &info.operating_system, "linux"), (label::ARCH, &info.architecture, "amd64")]
        {
            if !self.labels.contains(key) && (!stated.is_empty() || !self.allocatable.is_empty()) {
                self.set_label(key, Some(if stated.is_empty() { usual } else { stated }));
            }
        }
    }
}
