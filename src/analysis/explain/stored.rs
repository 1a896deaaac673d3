//! Explains what is in a cluster already. Where a workload has a pod that waits for a node, that pod speaks for it.

use super::{Explanation, explain};
use crate::admission::Provenance;
use crate::analysis::owners::by_owner;
use crate::engine::{Finding, RunContext, judge};
use crate::index::{Cluster, PodRef};
use crate::model::{Object, Reference, TypeMeta};

/// All that is said of one stored object.
pub struct Stored {
    pub object: Reference,
    pub explanations: Vec<Explanation>,
    pub findings: Vec<Finding>,
}

/// Explains a workload or a pod of the cluster.
pub fn explain_stored(object: &Object, cluster: &Cluster, context: RunContext<'_>) -> Stored {
    let facts = context.facts(cluster);
    let request = context.request(object, Provenance::STORED);
    let mut waiting = facts.pods_of(object);
    waiting.retain(|pod| pod.is_waiting());
    waiting.sort_by_key(|pod| pod.name());
    let explanations = match stuck_pod(&waiting, cluster, context) {
        Some((_, explanation)) => vec![for_template_of(object, explanation)],
        None => explain(&request, facts),
    };
    Stored { object: object.reference(), explanations, findings: judge(&request, facts).findings }
}

/// Explains every workload, or pod without one, that has a pod which no node takes.
pub fn explain_pending(cluster: &Cluster, namespace: Option<&str>, context: RunContext<'_>) -> Vec<Stored> {
    let is_wanted = |pod: PodRef<'_>| pod.is_waiting() && namespace.is_none_or(|wanted| wanted == pod.namespace());
    let mut explained = Vec::new();
    for (owner, waiting) in by_owner(cluster, is_wanted) {
        let Some((pod, explanation)) = stuck_pod(&waiting, cluster, context) else { continue };
        let type_meta = TypeMeta::new(&owner.api_version, &owner.kind, &[]);
        let object = cluster.get(&type_meta.type_name(), &owner.namespace, &owner.name).unwrap_or(&pod);
        let findings = judge(&context.request(object, Provenance::STORED), context.facts(cluster)).findings;
        explained.push(Stored { object: owner, explanations: vec![for_template_of(object, explanation)], findings });
    }
    explained.sort_by(|one, other| one.object.namespace.cmp(&other.object.namespace));
    explained
}

/// The first of these pods that is not simply about to be scheduled.
fn stuck_pod(waiting: &[PodRef<'_>], cluster: &Cluster, context: RunContext<'_>) -> Option<(Object, Explanation)> {
    let alike = waiting.chunk_by(|one, next| one.has_spec_of(*next) && one.unscheduled() == next.unscheduled());
    alike.filter_map(<[_]>::first).find_map(|pod| {
        let object = pod.to_object(&cluster.nodes);
        let explanation = explain(&context.request(&object, Provenance::STORED), context.facts(cluster)).pop()?;
        let is_held_back = !pod.spec().scheduling_gates.is_empty() || !pod.spec().uses_default_scheduler();
        let is_stuck = explanation.result.feasible.is_empty() || pod.unscheduled().is_some() || is_held_back;
        is_stuck.then_some((object, explanation))
    })
}

/// Names the field of the workload, which is what its reader would edit.
fn for_template_of(object: &Object, explanation: Explanation) -> Explanation {
    match object.pods().next() {
        Some(template) => Explanation { field: template.site.spec_path().to_string(), ..explanation },
        None => explanation,
    }
}
