//! The syntax of labels, and the node labels that Kubernetes itself defines.

use crate::text::quoted;

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const EKS_NODE_GROUP: &str = "eks.amazonaws.com/nodegroup";
pub const EKSCTL_NODE_GROUP: &str = "alpha.eksctl.io/nodegroup-name";
pub const AKS_AGENT_POOL: &str = "kubernetes.azure.com/agentpool";
pub const GKE_NODE_POOL: &str = "cloud.google.com/gke-nodepool";
/// The labels by which EKS, eksctl, GKE and AKS name a node's group. The group's limits are kept outside the cluster.
pub const NODE_GROUPS: [&str; 4] = [EKS_NODE_GROUP, EKSCTL_NODE_GROUP, GKE_NODE_POOL, AKS_AGENT_POOL];
pub const OS: &str = "kubernetes.io/os";
pub const ARCH: &str = "kubernetes.io/arch";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
/// From Kubernetes 1.35 on, a pod gets these labels of its node when it is bound.
pub const OF_BOUND_PODS: [&str; 2] = [ZONE, REGION];
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const WORKER_ROLE: &str = "node-role.kubernetes.io/worker";
pub const MASTER_ROLE: &str = "node-role.kubernetes.io/master";
pub const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// The label that took over from a beta label, with the same values.
pub fn successor(key: &str) -> Option<&'static str> {
    match key {
        "beta.kubernetes.io/os" => Some(OS),
        "beta.kubernetes.io/arch" => Some(ARCH),
        "beta.kubernetes.io/instance-type" => Some(INSTANCE_TYPE),
        BETA_ZONE => Some(ZONE),
        "failure-domain.beta.kubernetes.io/region" => Some(REGION),
        _ => None,
    }
}

/// The label to use instead of a deprecated one. Unlike a successor, it may have other values.
pub fn replacement(key: &str) -> Option<&'static str> {
    if key == MASTER_ROLE { Some(CONTROL_PLANE_ROLE) } else { successor(key) }
}

/// The part of a label or taint key after its prefix.
pub fn without_prefix(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}

/// The successor of a beta label key; any other key unchanged.
pub fn current(key: &str) -> &str {
    successor(key).unwrap_or(key)
}

/// One key for all the keys that have the same value on a node. Storage drivers repeat the zone under their own keys,
/// such as `topology.ebs.csi.aws.com/zone`.
pub fn canonical(key: &str) -> &str {
    if key.starts_with("topology.") && key.ends_with("/zone") { ZONE } else { current(key) }
}

/// Whether a label is one that clouds derive from a node's instance type, such as its family or its number of GPUs.
pub fn describes_instance_type(key: &str) -> bool {
    let name = without_prefix(key);
    name.starts_with("instance-") || name.starts_with("sku-")
}

pub const KEY_SYNTAX: &str = "a label key is an optional lower-case DNS prefix and `/`, then 1-63 letters, digits, \
    `-`, `_` or `.`, starting and ending with a letter or digit";
pub const VALUE_SYNTAX: &str =
    "a label value is at most 63 letters, digits, `-`, `_` or `.`, starting and ending with a letter or digit";

/// Whether the API server takes this as a label key.
pub fn is_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    !name.is_empty() && is_value(name) && prefix.is_none_or(is_dns_subdomain)
}

/// Whether the API server takes this as a label value.
pub fn is_value(value: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.');
    value.is_empty() || (value.len() <= 63 && value.bytes().all(allowed) && has_alphanumeric_ends(value.as_bytes()))
}

pub fn check_key(key: &str) -> Result<(), String> {
    if is_key(key) { Ok(()) } else { Err(format!("{} is not a label key", quoted(key))) }
}

pub fn check_value(value: &str) -> Result<(), String> {
    if is_value(value) { Ok(()) } else { Err(format!("{} is not a label value", quoted(value))) }
}

pub fn is_dns_subdomain(name: &str) -> bool {
    let allowed = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || *byte == b'-';
    let is_a_label = |part: &[u8]| part.iter().all(allowed) && has_alphanumeric_ends(part);
    name.len() <= 253 && name.as_bytes().split(|byte| *byte == b'.').all(is_a_label)
}

fn has_alphanumeric_ends(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_alphanumeric) && text.last().is_some_and(u8::is_ascii_alphanumeric)
}

/// What a message calls one domain of a topology key: "node", "zone", or else the key itself.
pub fn domain_noun(key: &str) -> String {
    match key {
        HOSTNAME => "node".into(),
        ZONE => "zone".into(),
        _ => quoted(key),
    }
}

/// The same, and always with the key, which the reader may want to search for.
pub fn describe_domain(key: &str) -> String {
    if matches!(key, HOSTNAME | ZONE) { format!("{} (`{key}`)", domain_noun(key)) } else { quoted(key) }
}
