//! Node affinity, pod affinity and topology spread, as written.

use super::{Expression, LabelSelector};
use crate::syntax::FieldPath;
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

/// Where a pod affinity term stands.
#[derive(Clone, Copy)]
pub struct PodTermSite {
    field: &'static str,
    index: usize,
    /// Only a preferred term has one.
    pub weight: Option<i64>,
}

impl PodTermSite {
    pub fn path(self, spec: FieldPath) -> FieldPath {
        let list = spec.field("affinity").field(self.field);
        match self.weight {
            Some(_) => list.field(PREFERRED).index(self.index).field("podAffinityTerm"),
            None => list.field(REQUIRED).index(self.index),
        }
    }
}

impl Affinity {
    /// Every term about other pods: for and against, required and preferred.
    pub fn pod_terms(&self) -> impl Iterator<Item = (PodTermSite, &PodTerm)> {
        [("podAffinity", &self.pod_affinity), ("podAntiAffinity", &self.pod_anti_affinity)].into_iter().flat_map(
            |(field, terms)| {
                let required = terms.required.iter().map(|term| (None, term)).enumerate();
                let preferred =
                    terms.preferred.iter().map(|term| (Some(term.weight), &term.pod_affinity_term)).enumerate();
                required
                    .chain(preferred)
                    .map(move |(index, (weight, term))| (PodTermSite { field, index, weight }, term))
            },
        )
    }
}
