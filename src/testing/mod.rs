//! What the unit tests share: builders of manifests, and a scenario to judge them in.

mod manifests;
mod scenario;

pub use manifests::{
    BLANKET, GENERAL, KATA_CLASS, MASTER, ON_MASTER, UPLOADS, anti_affinity, binding, budget, eviction, expression,
    namespace, node, owned_by, pod, pod_with, ports, preferred, raw_terms, scale, terms, workload,
};
pub use scenario::{Scenario, alone, cluster_with, in_cluster, policy_of};
