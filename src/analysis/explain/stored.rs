//! Explains what is in a cluster already. If a workload has a Pending pod, that pod is explained, not the template.

use foldhash::HashSet;

use super::{Explanation, explain};
use crate::admission::Provenance;
use crate::analysis::owners::{by_owner, is_topmost_workload};
use crate::engine::{Finding, RunContext, judge};
use crate::facts::Shortfall;
use crate::index::{Cluster, PodRef};
use crate::model::{Object, Reference, TypeMeta};

/// The rules that show why a workload lacks pods which do get made.
const HOLDING_UP: [&str; 2] = ["kubelet-rejected", "update-stalled"];

/// All that is said of one stored object.
pub struct Stored {
    pub object: Reference,
    /// How many of its pods wait for a node.
    pub waiting: usize,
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
    Stored {
        object: object.reference(),
        waiting: waiting.len(),
        explanations,
        findings: judge(&request, facts).findings,
    }
}

/// Explains every workload that is short of pods, and every pod without a workload that waits for a node.
pub fn explain_pending(cluster: &Cluster, namespace: Option<&str>, context: RunContext<'_>) -> Vec<Stored> {
    let is_wanted = |scope: &str| namespace.is_none_or(|wanted| wanted == scope);
    let mut explained = Vec::new();
    for (owner, waiting) in by_owner(cluster, |pod| pod.is_waiting() && is_wanted(pod.namespace())) {
        let Some((pod, explanation)) = stuck_pod(&waiting, cluster, context) else { continue };
        let type_meta = TypeMeta::new(&owner.api_version, &owner.kind, &[]);
        let object = cluster.get(&type_meta.type_name(), &owner.namespace, &owner.name).unwrap_or(&pod);
        let findings = judge(&context.request(object, Provenance::STORED), context.facts(cluster)).findings;
        explained.push(Stored {
            object: owner,
            waiting: waiting.len(),
            explanations: vec![for_template_of(object, explanation)],
            findings,
        });
    }
    let with_a_waiting_pod: HashSet<Reference> = explained.iter().map(|stored| stored.object.clone()).collect();
    for object in cluster.objects().filter(|object| is_wanted(object.scope()) && is_topmost_workload(object, cluster)) {
        if !with_a_waiting_pod.contains(&object.reference()) {
            explained.extend(explain_if_short(object, cluster, context));
        }
    }
    explained.sort_by(|one, other| one.object.namespace.cmp(&other.object.namespace));
    explained
}

/// For a workload that lacks pods although none waits for a node: they are not made, or not let in, or not replaced.
fn explain_if_short(object: &Object, cluster: &Cluster, context: RunContext<'_>) -> Option<Stored> {
    let facts = context.facts(cluster);
    let shortfall = Shortfall::of(object, facts);
    let is_ailing = |pod: &PodRef<'_>| pod.rejection().is_some() || (!pod.is_finished() && pod.is_unready());
    if shortfall.is_none() && !cluster.pods_of(object, facts.work).iter().any(is_ailing) {
        return None;
    }
    let stored = explain_stored(object, cluster, context);
    let is_refused = stored.explanations.iter().any(|explanation| explanation.refusal.is_some());
    let is_held_up = stored.findings.iter().any(|finding| HOLDING_UP.contains(&finding.rule.id.as_str()));
    (is_held_up || shortfall.is_some_and(|shortfall| shortfall.is_reported || is_refused)).then_some(stored)
}

/// The first of these pods that is not simply about to be scheduled.
fn stuck_pod(waiting: &[PodRef<'_>], cluster: &Cluster, context: RunContext<'_>) -> Option<(Object, Explanation)> {
    let alike = waiting.chunk_by(|one, next| one.has_spec_of(*next) && one.unscheduled() == next.unscheduled());
    alike.filter_map(<[_]>::first).find_map(|pod| {
        let object = pod.to_object(&cluster.nodes);
        let mut explanation = explain(&context.request(&object, Provenance::STORED), context.facts(cluster)).pop()?;
        if pod.is_overdue(context.now) && pod.unscheduled().is_none() {
            explanation.caveats.push("no scheduler has looked at it, so its scheduler may be down".into());
        }
        let is_held_back = !pod.spec().scheduling_gates.is_empty() || !pod.spec().uses_default_scheduler();
        let is_stuck = explanation.result.feasible.is_empty()
            || pod.unscheduled().is_some()
            || is_held_back
            || pod.is_overdue(context.now);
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
