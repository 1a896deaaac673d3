//! Tells Helm what the cluster serves. Without a cluster it knows the API groups, but none of their kinds.

/// The kinds that every supported cluster serves, and that charts ask for.
const SERVED: [(&str, &str); 16] = [
    ("v1", "ConfigMap LimitRange Namespace PersistentVolume PersistentVolumeClaim Pod ResourceQuota Secret Service"),
    ("v1", "Endpoints Node PodTemplate ReplicationController ServiceAccount"),
    ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration ValidatingWebhookConfiguration"),
    ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ("apiregistration.k8s.io/v1", "APIService"),
    ("apps/v1", "DaemonSet Deployment ReplicaSet StatefulSet"),
    ("autoscaling/v1", "HorizontalPodAutoscaler"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("batch/v1", "CronJob Job"),
    ("networking.k8s.io/v1", "Ingress IngressClass NetworkPolicy"),
    ("node.k8s.io/v1", "RuntimeClass"),
    ("policy/v1", "PodDisruptionBudget"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    ("scheduling.k8s.io/v1", "PriorityClass"),
    ("storage.k8s.io/v1", "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment"),
];

/// The built-in kinds and `others`, as Helm's flag takes them.
pub fn api_versions(others: &[String]) -> String {
    let mut served: Vec<String> = Vec::new();
    for (version, kinds) in SERVED {
        served.extend(kinds.split(' ').map(|kind| format!("{version}/{kind}")));
    }
    [served.as_slice(), others].concat().join(",")
}
