//! Refusals by the plugins that fill a pod in from its PriorityClass and its RuntimeClass.

use super::Refusal;
use crate::admission::Provenance;
use crate::facts::Lookup;
use crate::model::{Body, Expression, Kind, Link, Object, built_in_priority, label};
use crate::scheduler::{AdmittedPod, Priority};
use crate::text::quoted;
use crate::work::Cost;

const GKE_QUOTA: &str = "gcp-critical-pods";

pub(super) fn of(pod: &AdmittedPod<'_>, provenance: Provenance<'_>) -> Option<Refusal> {
    // A pod from the cluster has these fields because the plugins filled them in.
    let is_a_copy = provenance.is_stored() && pod.object.kind() == Kind::Pod;
    let for_its_fields = if is_a_copy { None } else { of_priority(pod, provenance).or_else(|| of_runtime_class(pod)) };
    for_its_fields.or_else(|| lacking_quota_on_gke(pod))
}

fn refusal(pod: &AdmittedPod<'_>, field: &str, cause: String, fix: &str) -> Option<Refusal> {
    Some(Refusal { resource: field.into(), path: pod.path(field), cause, fix: fix.into() })
}

fn of_priority(pod: &AdmittedPod<'_>, provenance: Provenance<'_>) -> Option<Refusal> {
    let spec = pod.spec;
    if spec.priority.is_none() && spec.preemption_policy.is_empty() {
        return None;
    }
    // If the PriorityClasses are unknown, a stored workload may match a default class that Berth cannot see.
    if provenance.is_stored() && !pod.facts.knows(Kind::PriorityClass) {
        return None;
    }
    let given = Priority::from_class(pod)?;
    let source = match given.class {
        "" => "a pod without a PriorityClass has".into(),
        class => format!("its PriorityClass {} has", quoted(class)),
    };
    if let Some(written) = spec.priority.filter(|written| *written != given.value) {
        let cause = format!("it sets `priority: {written}`, and {source} {}", given.value);
        return refusal(pod, "priority", cause, "remove `priority`, and name a class in `priorityClassName`");
    }
    let policy = given.preemption_policy();
    if spec.preemption_policy.is_empty() || spec.preemption_policy == policy {
        return None;
    }
    let cause = format!("its `preemptionPolicy` is {}, and {source} `{policy}`", quoted(&spec.preemption_policy));
    refusal(pod, "preemptionPolicy", cause, "remove it, and name a PriorityClass that has this policy")
}

fn of_runtime_class(pod: &AdmittedPod<'_>) -> Option<Refusal> {
    let spec = pod.spec;
    let class = match spec.runtime_class_name.as_str() {
        "" => None,
        name => match pod.facts.find(Kind::RuntimeClass, "", name) {
            Lookup::Found(class) => class.as_runtime_class(),
            Lookup::Absent | Lookup::Unknown => return None,
        },
    };
    if !spec.overhead.is_empty() && class.is_none_or(|class| class.overhead.pod_fixed != spec.overhead) {
        let cause = "it sets an `overhead` that no RuntimeClass of its own has".into();
        return refusal(pod, "overhead", cause, "remove `overhead`, which the API server fills in");
    }
    let mut of_class = pod.facts.work.each(class?.scheduling.node_selector.iter(), Cost::COMPARE);
    let (key, value) = of_class.find(|(key, value)| spec.node_selector.get(key).is_some_and(|own| own != *value))?;
    let cause = format!("its RuntimeClass selects {}, and the pod another value", quoted(format!("{key}={value}")));
    refusal(pod, "nodeSelector", cause, "remove that key from the pod's selector")
}

/// GKE lets a pod have one of the two system classes only under a quota that names the class.
fn lacking_quota_on_gke(pod: &AdmittedPod<'_>) -> Option<Refusal> {
    let (facts, class) = (pod.facts, pod.spec.priority_class_name.as_str());
    built_in_priority(class)?;
    let is_gke = !pod.nodes().with_key(label::GKE_NODE_POOL).is_empty()
        || facts.stored(Kind::ResourceQuota, "kube-system", GKE_QUOTA).is_some();
    // GKE has put the quota into its own namespaces.
    let is_gkes_own = pod.namespace() == "kube-system" || pod.namespace().starts_with("gke-");
    if !is_gke || is_gkes_own || !facts.knows(Kind::ResourceQuota) {
        return None;
    }
    let names_the_class = |object: &&Object| {
        let Body::Quota(quota) = &object.body else { return false };
        let is_of_class = |scope: Expression| scope.key == "PriorityClass" && scope.test().passes(Some(class));
        facts.work.pay(Cost::LOOKUP * quota.spec.size()) && quota.spec.all_scopes().any(is_of_class)
    };
    if facts.linked(&Link::Quotas { namespace: pod.namespace().into() })?.iter().any(names_the_class) {
        return None;
    }
    let cause = format!("GKE allows the class {} only in a namespace with a ResourceQuota for it", quoted(class));
    let fix = "add a ResourceQuota whose `scopeSelector` has this PriorityClass, or use a class of your own";
    refusal(pod, "priorityClassName", cause, fix)
}
