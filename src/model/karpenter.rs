//! Karpenter's NodePool, and Karpenter's well-known labels.

use foldhash::HashSet;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::pool::{Growth, Pool, PoolRequirement, Provisioner};
use super::workload::TemplateMeta;
use super::{Expression, Meta, Resources, Taint, api_group, label};
use crate::text::Str;

/// On every node that Karpenter makes, with the name of its pool.
pub const NODE_POOL_LABEL: &str = "karpenter.sh/nodepool";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub(super) static CAPACITY_TYPES: [Str; 3] =
    [Str::const_new("on-demand"), Str::const_new("spot"), Str::const_new("reserved")];
/// What the API server fills in for `expireAfter`.
pub const DEFAULT_EXPIRY: &str = "720h";
const CORE_LABELS: [&str; 7] = [
    CAPACITY_TYPE,
    label::ZONE,
    label::REGION,
    label::INSTANCE_TYPE,
    label::ARCH,
    label::OS,
    "node.kubernetes.io/windows-build",
];

whole_records! {
    /// What a NodePool holds beside its metadata.
    pub struct NodePool {
        pub spec: NodePoolSpec,
        pub status: NodePoolStatus,
    }

    pub struct NodePoolSpec {
        pub template: ClaimTemplate,
        pub limits: Resources,
        pub weight: i64,
        /// Set only on a static NodePool.
        pub replicas: Option<i64>,
    }

    pub struct ClaimTemplate {
        pub metadata: TemplateMeta,
        pub spec: TemplateSpec,
    }

    pub struct TemplateSpec {
        pub requirements: Vec<ValidRequirement>,
        pub taints: Vec<Taint>,
        pub startup_taints: Vec<Taint>,
        pub expire_after: Str,
        pub termination_grace_period: Str,
        pub node_class_ref: NodeClassRef,
    }

    pub struct NodeClassRef {
        pub group: Str,
        /// In `v1beta1`, in place of `group`.
        pub api_version: Str,
        pub kind: Str,
        pub name: Str,
    }

    /// The `status` of an EC2NodeClass. A list that is empty has not been worked out yet, and bounds nothing.
    pub struct NodeClassStatus {
        pub subnets: Vec<Subnet>,
        pub amis: Vec<Image>,
    }

    pub struct Subnet {
        pub zone: Str,
        #[serde(rename = "zoneID")]
        pub zone_id: Str,
    }

    pub struct Image {
        /// The instance types that it runs on.
        pub requirements: Vec<Expression>,
    }

    pub struct NodePoolStatus {
        pub resources: Resources,
        pub conditions: Vec<PoolCondition>,
    }

    pub struct PoolCondition {
        #[serde(rename = "type")]
        pub name: Str,
        pub status: Str,
    }
}

/// A requirement that is validated while it is deserialized, so that an error has the requirement's line.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(try_from = "PoolRequirement")]
pub struct ValidRequirement(PoolRequirement);

impl TryFrom<PoolRequirement> for ValidRequirement {
    type Error = String;

    fn try_from(requirement: PoolRequirement) -> Result<Self, String> {
        requirement.expression()?;
        Ok(Self(requirement))
    }
}

/// The cloud that Karpenter runs on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provider {
    Aws,
    EksAutoMode,
    Azure,
    Other,
}

impl Provider {
    /// Whether the instance types give this label, so that a pod may ask for it although the pool does not list it.
    ///
    /// The lists grow with each release, so every key of a provider's domain counts.
    pub fn knows(self, key: &str) -> bool {
        let Some((domain, _)) = key.split_once('/') else { return false };
        let is_its_own = match self {
            Self::Aws => matches!(domain, "karpenter.k8s.aws" | "topology.k8s.aws"),
            Self::EksAutoMode => matches!(domain, "eks.amazonaws.com" | "topology.k8s.aws"),
            Self::Azure => matches!(domain, "karpenter.azure.com" | "kubernetes.azure.com"),
            Self::Other => !domain.ends_with("kubernetes.io") && domain != "karpenter.sh",
        };
        is_its_own || CORE_LABELS.contains(&key)
    }
}

/// Whether Karpenter ignores every pod that selects on this label, with any operator.
pub fn is_restricted_label(key: &str) -> bool {
    let is_its_own = key.split_once('/').is_some_and(|(domain, _)| domain == "karpenter.sh");
    key == label::HOSTNAME || (is_its_own && key != NODE_POOL_LABEL && key != CAPACITY_TYPE)
}

impl NodeClassRef {
    fn group(&self) -> &str {
        if self.group.is_empty() { api_group(&self.api_version) } else { &self.group }
    }

    fn provider(&self) -> Provider {
        match (self.group(), self.kind.as_str()) {
            ("karpenter.k8s.aws", _) | ("", "EC2NodeClass") => Provider::Aws,
            ("eks.amazonaws.com", _) => Provider::EksAutoMode,
            ("karpenter.azure.com", _) | ("", "AKSNodeClass") => Provider::Azure,
            _ => Provider::Other,
        }
    }
}

impl ClaimTemplate {
    /// Whether Karpenter gives both the same hash, which covers all but the requirements, in any order.
    pub(super) fn has_hash_of(&self, other: &Self) -> bool {
        let (own, others) = (&self.spec, &other.spec);
        let are_same = |left: &[Taint], right: &[Taint]| HashSet::from_iter(left) == HashSet::from_iter(right);
        // The API server may write `720h` back as `720h0m0s`. `Never` is no duration.
        let times = |spec: &TemplateSpec| {
            let expiry = if spec.expire_after.is_empty() { DEFAULT_EXPIRY } else { &spec.expire_after };
            [expiry, &spec.termination_grace_period].map(|time| time.parse::<SignedDuration>().ok())
        };
        let (class, other_class) = (&own.node_class_ref, &others.node_class_ref);
        self.metadata == other.metadata
            && are_same(&own.taints, &others.taints)
            && are_same(&own.startup_taints, &others.startup_taints)
            && (class.group(), &class.kind, &class.name) == (other_class.group(), &other_class.kind, &other_class.name)
            && times(own) == times(others)
    }
}

impl NodePool {
    pub(super) fn to_pool(&self, meta: &Meta) -> Pool {
        let ClaimTemplate { metadata, spec } = &self.spec.template;
        let class = &spec.node_class_ref;
        let mut pool = Pool::new(&meta.name, Provisioner::Karpenter(class.provider()));
        if class.provider() == Provider::EksAutoMode {
            pool.set_label(label::OS, Some("linux"));
            pool.set_label("eks.amazonaws.com/compute-type", Some("auto"));
        }
        pool.set_labels(&metadata.labels);
        pool.set_label(NODE_POOL_LABEL, Some(&meta.name));
        pool.set_label("karpenter.sh/registered", Some("true"));
        pool.set_label("karpenter.sh/initialized", Some("true"));
        if !class.group().is_empty() && !class.kind.is_empty() {
            pool.set_label(&format!("{}/{}", class.group(), class.kind.to_lowercase()), Some(&class.name));
        }
        pool.require_all(spec.requirements.iter().map(|valid| &valid.0));
        Pool {
            taints: spec.taints.clone(),
            limits: self.spec.limits.clone(),
            used: self.status.resources.clone(),
            growth: self.growth(meta),
            weight: self.spec.weight,
            node_class: if class.provider() == Provider::Aws { class.name.clone() } else { Str::default() },
            ..pool
        }
    }

    fn growth(&self, meta: &Meta) -> Growth {
        // A manifest has no status conditions, so the pool is assumed to become ready.
        let is_unready = self.status.conditions.iter().any(|ready| ready.name == "Ready" && ready.status != "True");
        match self.spec.replicas {
            _ if meta.deletion_timestamp.is_some() => Growth::Stopped("is being deleted"),
            _ if is_unready => Growth::Stopped("is not ready"),
            Some(replicas) => Growth::Fixed(replicas),
            None => Growth::OnDemand,
        }
    }
}
