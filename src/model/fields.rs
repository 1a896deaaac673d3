//! The field names that Kubernetes knows at the levels of a pod spec that bear on placement.

use super::{PREFERRED, REQUIRED};
use crate::syntax::Step;
use crate::text::is_typo_of;

/// The placement fields of a pod spec that hold a map or a list.
pub const SELECTING_FIELDS: [&str; 4] = ["nodeSelector", "affinity", "tolerations", "topologySpreadConstraints"];
/// The fields of `affinity`.
pub const AFFINITIES: [&str; 3] = ["nodeAffinity", "podAffinity", "podAntiAffinity"];

/// One map inside a pod spec, such as a toleration.
#[derive(Clone, Copy)]
pub struct Level {
    pub fields: &'static [&'static str],
    /// Everything at this level is about placement, so any unknown key is a lost constraint.
    pub is_watched: bool,
}

const POD_SPEC: &[&str] = &[
    "activeDeadlineSeconds",
    "affinity",
    "automountServiceAccountToken",
    "containers",
    "dnsConfig",
    "dnsPolicy",
    "enableServiceLinks",
    "ephemeralContainers",
    "evictionResponders",
    "hostAliases",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostUsers",
    "hostname",
    "hostnameOverride",
    "imagePullSecrets",
    "initContainers",
    "nodeName",
    "nodeSelector",
    "os",
    "overhead",
    "preemptionPolicy",
    "priority",
    "priorityClassName",
    "readinessGates",
    "resourceClaims",
    "resources",
    "restartPolicy",
    "runtimeClassName",
    "schedulerName",
    "schedulingGates",
    "schedulingGroup",
    "securityContext",
    "serviceAccount",
    "serviceAccountName",
    "setHostnameAsFQDN",
    "shareProcessNamespace",
    "subdomain",
    "terminationGracePeriodSeconds",
    "tolerations",
    "topologySpreadConstraints",
    "volumes",
    "workloadRef",
];
const POD_TERM: &[&str] =
    &["labelSelector", "topologyKey", "namespaces", "namespaceSelector", "matchLabelKeys", "mismatchLabelKeys"];
const SPREAD: &[&str] = &[
    "maxSkew",
    "topologyKey",
    "whenUnsatisfiable",
    "labelSelector",
    "matchLabelKeys",
    "minDomains",
    "nodeAffinityPolicy",
    "nodeTaintsPolicy",
];

/// Whether a key is, or is a misspelling of, a field that holds affinity terms.
pub fn holds_terms(key: &str) -> bool {
    [REQUIRED, PREFERRED, "nodeSelectorTerms"].iter().any(|name| is_typo_of(key, name))
}

/// Whether a key in `affinity` is one of its fields, a misspelled one, or one that belongs a level deeper.
pub fn is_meant_for_affinity(key: &str) -> bool {
    holds_terms(key) || AFFINITIES.iter().any(|name| is_typo_of(key, name))
}

impl Level {
    /// The level that `steps` lead to from the pod spec.
    pub fn at(steps: &[Step]) -> Option<Self> {
        let mut route = [""; 10];
        for (name, step) in route.iter_mut().zip(steps) {
            *name = step.key().unwrap_or("[]");
        }
        let unwatched = |fields| Some(Self { fields, is_watched: false });
        let fields: &[&str] = match route.get(..steps.len())? {
            [] => return unwatched(POD_SPEC),
            ["containers" | "initContainers" | "ephemeralContainers", "[]", "ports", "[]"] => {
                return unwatched(&["containerPort", "hostIP", "hostPort", "name", "protocol"]);
            }
            ["tolerations", "[]"] => &["key", "operator", "value", "effect", "tolerationSeconds"],
            ["topologySpreadConstraints", "[]"] => SPREAD,
            ["topologySpreadConstraints", "[]", "labelSelector"] => &["matchLabels", "matchExpressions"],
            ["topologySpreadConstraints", .., "matchExpressions", "[]"] => &["key", "operator", "values"],
            ["affinity"] => &AFFINITIES,
            ["affinity", "nodeAffinity" | "podAffinity" | "podAntiAffinity"] => &[REQUIRED, PREFERRED],
            ["affinity", .., "matchExpressions" | "matchFields", "[]"] => &["key", "operator", "values"],
            ["affinity", "nodeAffinity", REQUIRED] => &["nodeSelectorTerms"],
            ["affinity", "nodeAffinity", PREFERRED, "[]"] => &["weight", "preference"],
            ["affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms", "[]"]
            | ["affinity", "nodeAffinity", PREFERRED, "[]", "preference"] => &["matchExpressions", "matchFields"],
            ["affinity", "podAffinity" | "podAntiAffinity", rest @ ..] => match rest {
                [REQUIRED, "[]"] | [PREFERRED, "[]", "podAffinityTerm"] => POD_TERM,
                [PREFERRED, "[]"] => &["weight", "podAffinityTerm"],
                [.., "labelSelector" | "namespaceSelector"] => &["matchLabels", "matchExpressions"],
                _ => return None,
            },
            _ => return None,
        };
        Some(Self { fields, is_watched: true })
    }
}
