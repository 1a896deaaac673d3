//! The taints that go away by themselves, or with their node. No rule counts them as keeping a pod off a node.

use crate::index::{Tainted, Taints};
use crate::text::Str;

/// Every taint whose key starts with one of these.
const PREFIXES: &[&str] = &[
    // Kubernetes: the conditions of a node, and the cordon.
    "node.kubernetes.io/",
    "readiness.k8s.io/",
    // Cloud providers.
    "node.cloudprovider.kubernetes.io/",
    "aws-node-termination-handler/",
    // Autoscalers.
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
];

const KEYS: &[&str] = &[
    // Cloud providers and their storage drivers.
    "node.cluster.x-k8s.io/uninitialized",
    "cloud.google.com/impending-node-termination",
    "ebs.csi.aws.com/agent-not-ready",
    "efs.csi.aws.com/agent-not-ready",
    "fsx.csi.aws.com/agent-not-ready",
    "s3.csi.aws.com/agent-not-ready",
    "disk.csi.azure.com/agent-not-ready",
    "file.csi.azure.com/agent-not-ready",
    // Autoscalers.
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "karpenter.sh/unregistered",
    // Network plugins.
    "node.cilium.io/agent-not-ready",
    "cni.istio.io/not-ready",
];

/// The keys of the well-known transient taints, and of those that a policy adds.
#[derive(Debug, Default)]
pub struct TransientTaints {
    /// Keys, of which a `*` at the end stands for any text.
    pub added: Vec<Str>,
    /// The keys of the taints that define a node group. These are never transient, even if they match a pattern.
    pub lasting: Vec<Str>,
}

impl TransientTaints {
    /// Whether taints with this key are transient.
    pub fn has(&self, key: &str) -> bool {
        let passes = KEYS.contains(&key)
            || PREFIXES.iter().any(|prefix| key.starts_with(prefix))
            || self.added.iter().any(|pattern| matches(pattern, key));
        passes && !self.lasting.iter().any(|lasting| lasting == key)
    }

    /// The transient taints among a cluster's taints. Some may be returned twice.
    pub fn among<'a>(&self, taints: &'a Taints) -> impl Iterator<Item = Tainted<'a>> {
        let added = self.added.iter().map(|pattern| pattern.strip_suffix('*').unwrap_or(pattern));
        let starts = PREFIXES.iter().chain(KEYS).copied().chain(added);
        starts.flat_map(|start| taints.with_prefix(start)).filter(|(taint, _)| self.has(&taint.key))
    }
}

fn matches(pattern: &str, key: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => key.starts_with(prefix),
        None => key == pattern,
    }
}
