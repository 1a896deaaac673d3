//! Why the API server would not create a pod now.

use super::refusals;
use crate::admission::{ClassReference, Provenance, class_references, quotas};
use crate::facts::Lookup;
use crate::index::PodRef;
use crate::model::Kind;
use crate::model::validation::Fault;
use crate::scheduler::{AdmittedPod, Stage};
use crate::text::quoted;

/// `gone` are the pods that make way for it.
pub fn refusal_now(pod: &AdmittedPod<'_>, gone: &[PodRef<'_>], provenance: Provenance<'_>) -> Option<String> {
    let lasting = lasting_refusal(pod, provenance);
    if pod.stage != Stage::Written || !provenance.is_whole() || provenance.has_unknown_amounts() {
        return lasting;
    }
    lasting.or_else(|| Some(quotas::used_up(pod, gone)?.describe_use()))
}

/// Like `refusal_now`, whatever other pods use of its quotas.
pub fn lasting_refusal(pod: &AdmittedPod<'_>, provenance: Provenance<'_>) -> Option<String> {
    if pod.stage != Stage::Written || !provenance.is_whole() {
        return None;
    }
    let for_its_fields =
        ending_namespace(pod).or_else(|| missing_class(pod)).or_else(|| invalid_field(pod, provenance));
    if provenance.has_unknown_amounts() {
        return for_its_fields;
    }
    for_its_fields.or_else(|| Some(refusals(pod, provenance)?.into_iter().next()?.cause))
}

fn ending_namespace(pod: &AdmittedPod<'_>) -> Option<String> {
    let namespace = pod.facts.stored(Kind::Namespace, "", pod.namespace())?;
    namespace.is_ending().then(|| format!("the namespace {} is being deleted", quoted(pod.namespace())))
}

fn missing_class(pod: &AdmittedPod<'_>) -> Option<String> {
    let is_absent = |class: &ClassReference<'_>| pod.facts.find(class.kind, "", class.name) == Lookup::Absent;
    let class = class_references(pod.spec).find(is_absent)?;
    Some(format!("there is no {} {}", class.kind.name(), quoted(class.name)))
}

fn invalid_field(pod: &AdmittedPod<'_>, provenance: Provenance<'_>) -> Option<String> {
    if let Some(mismatch) = provenance.document().issues.and_then(|issues| issues.mistyped_selectors.first()) {
        return Some(mismatch.message());
    }
    let faults = pod.faults();
    Some(faults.into_iter().find(Fault::is_refused)?.flaw.problem())
}
