//! Node affinity, pod affinity and topology spread, as written.

use super::{Expression, LabelSelector};
use crate::text::Str;

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

records! {
    pub struct Affinity {
        pub node_affinity: NodeAffinity,
        pub pod_affinity: PodAffinity,
        pub pod_anti_affinity: PodAffinity,
    }

    pub struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Option<NodeSelector>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Vec<PreferredNodeTerm>,
    }

    pub struct NodeSelector {
        #[serde(rename = "nodeSelectorTerms")]
        pub terms: Vec<NodeTerm>,
    }

    pub struct NodeTerm {
        pub match_expressions: Vec<Expression>,
        pub match_fields: Vec<Expression>,
    }

    pub struct PreferredNodeTerm {
        pub weight: i64,
        pub preference: NodeTerm,
    }

    pub struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Vec<PodTerm>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Vec<PreferredPodTerm>,
    }

    pub struct PodTerm {
        pub label_selector: Option<LabelSelector>,
        pub namespaces: Vec<Str>,
        pub namespace_selector: Option<LabelSelector>,
        pub topology_key: Str,
        pub match_label_keys: Vec<Str>,
        pub mismatch_label_keys: Vec<Str>,
    }

    pub struct PreferredPodTerm {
        pub weight: i64,
        pub pod_affinity_term: PodTerm,
    }

    pub struct Spread {
        pub max_skew: i64,
        pub topology_key: Str,
        pub when_unsatisfiable: Str,
        pub label_selector: Option<LabelSelector>,
        pub min_domains: i64,
        pub node_affinity_policy: Str,
        pub node_taints_policy: Str,
        pub match_label_keys: Vec<Str>,
    }
}

impl NodeTerm {
    /// An empty term matches no node.
    pub fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty()
    }
}
