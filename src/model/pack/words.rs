//! Words that Kubernetes and Helm put into most objects. One that is missing here only takes more room.

use std::sync::LazyLock;

use foldhash::HashMap;

const WORDS: &[&str] = &[
    "apps/v1",
    "batch/v1",
    "policy/v1",
    "v1",
    "autoscaling/v2",
    "storage.k8s.io/v1",
    "CronJob",
    "DaemonSet",
    "Deployment",
    "Job",
    "ReplicaSet",
    "StatefulSet",
    "CSINode",
    "HorizontalPodAutoscaler",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "PodDisruptionBudget",
    "app",
    "app.kubernetes.io/component",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "app.kubernetes.io/name",
    "app.kubernetes.io/part-of",
    "app.kubernetes.io/version",
    "helm.sh/chart",
    "Helm",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
    "controller-revision-hash",
    "controller-uid",
    "job-name",
    "pod-template-generation",
    "pod-template-hash",
    "statefulset.kubernetes.io/pod-name",
    "cpu",
    "memory",
    "ephemeral-storage",
    "default-scheduler",
    "PreemptLowerPriority",
    "RollingUpdate",
    "OrderedReady",
    "DoNotSchedule",
    "ScheduleAnyway",
    "Exists",
    "Equal",
    "In",
    "NoExecute",
    "NoSchedule",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "TCP",
    "Bound",
    "Filesystem",
    "ReadWriteOnce",
    "ReadWriteMany",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "linux",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "node.kubernetes.io/instance-type",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
    "beta.kubernetes.io/instance-type",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/unschedulable",
];

static NUMBERS: LazyLock<HashMap<&str, usize>> = LazyLock::new(|| WORDS.iter().copied().zip(0..).collect());

pub(super) fn number_of(word: &str) -> Option<usize> {
    NUMBERS.get(word).copied()
}

pub(super) fn word(number: usize) -> &'static str {
    WORDS.get(number).copied().unwrap_or_default()
}
