//! Node affinity, pod affinity and topology spread, as written.

use super::{LabelSelector, NodeTerm};
use crate::syntax::FieldPath;
use crate::text::Str;

/// The name of the field that holds required terms.
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
/// The name of the field that holds preferred terms.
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

    /// Terms of which a node must match one.
    pub struct NodeSelector {
        #[serde(rename = "nodeSelectorTerms")]
        pub terms: Vec<NodeTerm>,
    }

    pub struct PreferredNodeTerm {
        pub weight: i64,
        pub preference: NodeTerm,
    }

    /// `podAffinity` or `podAntiAffinity`, which have one shape.
    pub struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Vec<PodTerm>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Vec<PreferredPodTerm>,
    }

    /// Which pods to be near, or away from, and in what kind of domain.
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

    /// One of `topologySpreadConstraints`.
    pub struct Spread {
        pub max_skew: Option<i64>,
        pub topology_key: Str,
        pub when_unsatisfiable: Str,
        pub label_selector: Option<LabelSelector>,
        pub min_domains: Option<i64>,
        pub node_affinity_policy: Option<Str>,
        pub node_taints_policy: Option<Str>,
        pub match_label_keys: Vec<Str>,
    }
}

impl PodTerm {
    /// How many list elements and labels it has.
    pub fn size(&self) -> usize {
        let selectors = self.label_selector.iter().chain(&self.namespace_selector);
        let names = self.namespaces.len() + self.match_label_keys.len() + self.mismatch_label_keys.len();
        1 + names + selectors.map(LabelSelector::size).sum::<usize>()
    }
}

impl Spread {
    /// How many list elements and labels it has.
    pub fn size(&self) -> usize {
        1 + self.match_label_keys.len() + self.label_selector.as_ref().map_or(0, LabelSelector::size)
    }

    /// `maxSkew`, or 1 if it is absent or below 1. The API server refuses both cases.
    pub fn max_skew(&self) -> i64 {
        self.max_skew.unwrap_or(1).max(1)
    }

    /// Whether it filters nodes; the others only rank them.
    pub fn is_hard(&self) -> bool {
        self.when_unsatisfiable == "DoNotSchedule"
    }

    /// Whether only the nodes that the pod selects count as domains, which is the default.
    pub fn honors_node_affinity(&self) -> bool {
        self.node_affinity_policy.as_deref() != Some("Ignore")
    }

    /// Whether only the nodes whose taints the pod tolerates count as domains, which is not the default.
    pub fn honors_taints(&self) -> bool {
        self.node_taints_policy.as_deref() == Some("Honor")
    }
}

/// Where a pod affinity term is in the pod spec.
#[derive(Clone, Copy)]
pub struct PodTermSite {
    field: &'static str,
    index: usize,
    /// `None` for a required term.
    pub weight: Option<i64>,
}

impl PodTermSite {
    pub fn is_anti_affinity(self) -> bool {
        self.field == "podAntiAffinity"
    }

    /// The path of a preferred term's weight, from the pod spec down.
    pub fn weight_path(self) -> FieldPath {
        FieldPath::of("affinity").field(self.field).field(PREFERRED).index(self.index).field("weight")
    }

    /// The path of the term, below the pod spec at `spec`.
    pub fn path(self, spec: FieldPath) -> FieldPath {
        let list = spec.field("affinity").field(self.field);
        match self.weight {
            Some(_) => list.field(PREFERRED).index(self.index).field("podAffinityTerm"),
            None => list.field(REQUIRED).index(self.index),
        }
    }
}

impl Affinity {
    /// How many list elements and labels it has.
    pub fn size(&self) -> usize {
        let NodeAffinity { required, preferred } = &self.node_affinity;
        let required = required.iter().flat_map(|required| &required.terms);
        let mut size = 0;
        for term in required.chain(preferred.iter().map(|term| &term.preference)) {
            size += 1 + term.size();
        }
        size + self.pod_terms().iter().map(|(_, term)| term.size()).sum::<usize>()
    }

    /// Every term about other pods: for and against, required and preferred.
    pub fn pod_terms(&self) -> Vec<(PodTermSite, &PodTerm)> {
        let mut found = Vec::new();
        for (field, terms) in [("podAffinity", &self.pod_affinity), ("podAntiAffinity", &self.pod_anti_affinity)] {
            for (index, term) in terms.required.iter().enumerate() {
                found.push((PodTermSite { field, index, weight: None }, term));
            }
            for (index, term) in terms.preferred.iter().enumerate() {
                found.push((PodTermSite { field, index, weight: Some(term.weight) }, &term.pod_affinity_term));
            }
        }
        found
    }
}
