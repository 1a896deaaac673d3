//! Judges everything that is in a cluster already, once for each workload.

use std::collections::{BTreeMap, BTreeSet};

use super::owners::{by_owner, is_topmost_workload};
use crate::admission::{BoundPod, PodsToday, Provenance};
use crate::check::Skipped;
use crate::engine::{Finding, RunContext, Verdict, judge};
use crate::index::{Cluster, PodRef};
use crate::model::{Kind, Object, Reference};
use crate::policy::{Pattern, Registry};
use crate::text::Str;

/// The findings of a whole cluster.
#[derive(Default)]
pub struct Audit {
    /// Every object that was judged, under its namespace, in a stable order.
    pub objects: BTreeMap<(Str, Reference), Vec<Finding>>,
    pub skipped: Skipped,
    pub rules: Registry,
}

/// Judges a cluster. `namespace` narrows what is judged; all facts still count.
pub fn audit(cluster: &Cluster, namespace: Option<&str>, context: RunContext<'_>) -> Audit {
    let is_wanted = |scope: &str| namespace.is_none_or(|wanted| wanted == scope);
    let mut pods_by_owner = by_owner(cluster, |pod| is_wanted(pod.namespace()) && !pod.is_finished());
    let mut audit = Audit { rules: context.policy.rules.clone(), ..Audit::default() };
    for object in cluster.objects().filter(|object| is_wanted(object.scope()) && is_judged(object, cluster)) {
        let pods = pods_by_owner.remove(&object.reference()).unwrap_or_default();
        audit.add(object.scope(), object.reference(), judge_stored(object, &pods, cluster, context));
    }
    // The remaining owners have no known template, so one of their pods is judged for each distinct spec.
    for (owner, pods) in pods_by_owner {
        let names = name_patterns(&owner, &pods);
        for alike in PodRef::by_spec(pods) {
            let Some(first) = alike.first() else { continue };
            let mut verdict = judge_stored(&first.to_object(&cluster.nodes), &alike, cluster, context);
            for suggested in verdict.findings.iter_mut().filter_map(|finding| finding.suggested_override.as_mut()) {
                suggested.names.clone_from(&names);
            }
            audit.add(first.namespace(), owner.clone(), verdict);
        }
    }
    audit
}

fn is_judged(object: &Object, cluster: &Cluster) -> bool {
    matches!(object.kind(), Kind::Namespace | Kind::PodDisruptionBudget) || is_topmost_workload(object, cluster)
}

fn judge_stored(object: &Object, pods: &[PodRef<'_>], cluster: &Cluster, context: RunContext<'_>) -> Verdict {
    let bound: Vec<BoundPod<'_>> =
        pods.iter().filter_map(|pod| Some(BoundPod { name: pod.name(), node: pod.node()? })).collect();
    let waiting: Vec<PodRef<'_>> = pods.iter().copied().filter(|pod| pod.is_waiting()).collect();
    let overdue: Vec<PodRef<'_>> = waiting.iter().copied().filter(|pod| pod.is_overdue(context.now)).collect();
    let provenance = Provenance::Stored(PodsToday { bound: &bound, waiting: &waiting, overdue: &overdue });
    judge(&context.request(object, provenance), context.facts(cluster))
}

impl Audit {
    fn add(&mut self, scope: &str, object: Reference, verdict: Verdict) {
        self.skipped.merge(&verdict.skipped);
        let findings = self.objects.entry((scope.into(), object)).or_default();
        let known = findings.len();
        for finding in verdict.findings {
            let offending_values = &finding.violation.fingerprint.offending_values;
            let is_same = |other: &Finding| {
                other.rule.id == finding.rule.id && other.violation.fingerprint.offending_values == *offending_values
            };
            if !findings.iter().take(known).any(is_same) {
                findings.push(finding);
            }
        }
    }
}

/// Name patterns for an override. `owner-*` also covers future pods, where the pods are named that way.
fn name_patterns(owner: &Reference, pods: &[PodRef<'_>]) -> BTreeSet<Str> {
    let prefix = format!("{}-", owner.name);
    let pattern = |pod: &PodRef<'_>| {
        if pod.name().starts_with(&prefix) { Pattern::for_prefix(&prefix) } else { Pattern::for_name(pod.name()) }
    };
    pods.iter().map(pattern).collect()
}

/// One override for each object that is denied.
pub fn suggested_overrides(audit: &Audit) -> Vec<serde_json::Value> {
    let mut overrides = Vec::new();
    for ((_, object), findings) in &audit.objects {
        let mut suggestions = findings.iter().filter_map(|finding| finding.suggested_override.as_ref());
        let Some(mut merged) = suggestions.next().cloned() else { continue };
        for other in suggestions {
            merged.merge(other);
        }
        overrides.push(merged.to_json(&format!("{object} was like this before Berth.")));
    }
    overrides
}
