//! OpenShift's MachineSet and Cluster API's MachineDeployment, as the cluster autoscaler reads them.

use jiff::Timestamp;

use super::pool::{Growth, NODES, Pool, Provisioner};
use super::workload::TemplateMeta;
use super::{Kind, Quantity, Taint, label};
use crate::text::Str;

const MEBIBYTE: i64 = 1 << 20;
const DEFAULT_MAX_PODS: i64 = 110;
const NVIDIA_GPU: &str = "nvidia.com/gpu";

whole_records! {
    /// The fields of both kinds. They have their own metadata type, because no other kind needs their many annotations.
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

    pub(super) fn to_pool(&self, kind: Kind) -> Pool {
        let annotations = &self.metadata.annotations;
        let template = &self.spec.template.spec;
        let replicas = self.spec.replicas.unwrap_or(0);
        let mut pool = Pool::new(&self.metadata.name, Provisioner::Machines);
        pool.cluster = self.spec.cluster_name.clone();
        annotations.add_size_to(&mut pool);
        // The autoscaler assumes these labels when it scales from zero. No size means the annotations are not set yet.
        if replicas == 0 && !pool.allocatable.is_empty() {
            pool.set_label(label::OS, Some("linux"));
            pool.set_label(label::ARCH, Some("amd64"));
        }
        if kind == Kind::MachineSet {
            pool.set_labels(&template.metadata.labels);
        }
        for (key, value) in annotations.labels.split(',').filter_map(|pair| pair.split_once('=')) {
            pool.set_label(key, Some(value));
        }
        pool.taints = template.taints.clone();
        // The autoscaler ignores an entry that is not a valid taint.
        for taint in annotations.taints.split(',').flat_map(str::parse::<Taint>) {
            taint.add_to(&mut pool.taints);
        }
        pool.used.insert(NODES, Quantity::whole(replicas));
        match annotations.openshift_max_size.or(annotations.max_size) {
            _ if self.metadata.deletion_timestamp.is_some() => pool.growth = Growth::Stopped("is being deleted"),
            Some(most) if most.0 > 0 => pool.limits.insert(NODES, most),
            _ => pool.growth = Growth::Fixed(replicas),
        }
        pool
    }
}

impl ScalingAnnotations {
    /// Needs both the CPU and the memory annotation. Otherwise the autoscaler takes the size from elsewhere.
    fn add_size_to(&self, pool: &mut Pool) {
        let in_bytes = |mebibytes: Quantity| Quantity(mebibytes.0.saturating_mul(MEBIBYTE));
        let Some(cpu) = self.cpu.or(self.openshift_cpu) else { return };
        let Some(memory) = self.memory.or(self.openshift_mebibytes.map(in_bytes)) else { return };
        let size = &mut pool.allocatable;
        size.insert("cpu", cpu);
        size.insert("memory", memory);
        size.insert("pods", self.max_pods.or(self.openshift_max_pods).unwrap_or(Quantity::whole(DEFAULT_MAX_PODS)));
        if let Some(disk) = self.disk {
            size.insert("ephemeral-storage", disk);
        }
        if let Some(gpus) = self.gpus.or(self.openshift_gpus) {
            size.insert(if self.gpu_type.is_empty() { NVIDIA_GPU } else { &self.gpu_type }, gpus);
        }
    }
}
