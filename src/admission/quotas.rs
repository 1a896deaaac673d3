//! What a pod costs under the ResourceQuotas of its namespace.

use super::with_pods_of;
use crate::facts::{Edit, Facts};
use crate::index::PodRef;
use crate::model::{
    Body, Expression, Kind, LabelSelector, Link, NO_DEFAULTS, Object, Quantity, Quota, Resources, is_huge_pages,
};
use crate::policy::EffectivePolicy;
use crate::scheduler::AdmittedPod;
use crate::scheduler::Priority;
use crate::text::quoted;
use crate::work::Cost;

/// How much one pod uses of one resource of a quota.
#[derive(Clone, Copy)]
pub struct Charge<'a> {
    pub quota: &'a Object,
    /// As the quota calls it, such as `limits.cpu`.
    pub resource: &'a str,
    pub hard: Quantity,
    /// The namespace's usage; `None` if the quota has no status, or the workload's own share is not known.
    pub used: Option<Quantity>,
    pub each: Quantity,
}

/// The pod's charges under every quota that counts it; `None` if a quota cannot be read.
pub fn charges<'a>(pod: &AdmittedPod<'a>) -> Option<Vec<Charge<'a>>> {
    let work = pod.facts.work;
    let mut charges = Vec::new();
    let quotas = pod.facts.linked(&Link::Quotas { namespace: pod.namespace().into() })?;
    if quotas.is_empty() {
        return Some(charges);
    }
    let limits = pod.spec.limits(&pod.defaults, pod.overhead);
    let is_best_effort = pod.spec.is_best_effort(&pod.defaults);
    let (kind, namespace, name) = pod.object.identity();
    let knows_own_share = pod.facts.knows(Kind::Pod) || pod.facts.stored(kind, namespace, name).is_none();
    for object in quotas {
        let Body::Quota(quota) = &object.body else { continue };
        if !work.pay(Cost::LOOKUP * quota.spec.size()) || !counts(quota, pod, is_best_effort) {
            continue;
        }
        for (resource, hard) in quota.spec.hard.amounts() {
            if let Some(each) = usage(resource, pod.requests(), &limits) {
                let used = if knows_own_share { quota.status.used.get(resource).copied() } else { None };
                charges.push(Charge { quota: object, resource, hard, used, each });
            }
        }
    }
    Some(charges)
}

/// A quota resource that has no room for one more such pod, even after the `gone` pods are deleted.
pub fn used_up<'a>(pod: &AdmittedPod<'a>, gone: &[PodRef<'_>]) -> Option<Charge<'a>> {
    charges(pod)?.into_iter().find(|charge| charge.room_without(gone) == Some(0))
}

/// A quota with its use counted from the pods, as its controller will, for each resource of which it states none.
pub fn with_use(mut object: Object, beside: &EffectivePolicy<'_>, facts: Facts<'_>) -> Object {
    let Body::Quota(quota) = &object.body else { return object };
    let (stated, namespace) = (&quota.status.used, &object.meta.namespace);
    let uncounted = quota.spec.hard.amounts().filter(|(resource, _)| !stated.contains(resource));
    let mut counted: Resources = uncounted.map(|(resource, _)| (resource.into(), Quantity(0))).collect();
    if counted.is_empty() || !facts.knows_pods(namespace) {
        return object;
    }
    let facts = Facts { edit: Some(Edit::Apply(&object)), ..facts };
    let every_pod = LabelSelector::default();
    let pods = facts.work.each(facts.cluster.pods.matching(namespace, &every_pod, facts.work), Cost::LOOKUP);
    for alike in PodRef::by_spec(pods.filter(|pod| !pod.is_finished()).collect()) {
        let Some(first) = alike.first().map(|pod| pod.to_object(&facts.cluster.nodes)) else { continue };
        with_pods_of(&first, beside, facts, |pod| {
            let all = charges(pod).unwrap_or_default().into_iter();
            let own = all.filter(|charge| charge.quota.meta.name == object.meta.name);
            let new = own.filter(|charge| !stated.contains(charge.resource));
            let sums = new.map(|charge| (charge.resource, Quantity(charge.each.0.saturating_mul(alike.len() as i64))));
            counted.combine(sums, i64::saturating_add);
        });
    }
    if let Body::Quota(quota) = &mut object.body {
        quota.status.used.add_missing(counted.amounts());
    }
    object
}

fn counts(quota: &Quota, pod: &AdmittedPod<'_>, is_best_effort: bool) -> bool {
    let is_paid = |scope: &Expression| {
        pod.facts.work.pay(Cost::GLANCE * scope.values.len() + Cost::GLANCE * pod.spec.affinity.size())
    };
    quota.spec.all_scopes().all(|scope| is_paid(&scope) && is_in_scope(&scope, pod, is_best_effort))
}

fn is_in_scope(scope: &Expression, pod: &AdmittedPod<'_>, is_best_effort: bool) -> bool {
    match scope.key.as_str() {
        "Terminating" => pod.spec.active_deadline_seconds.is_some(),
        "NotTerminating" => pod.spec.active_deadline_seconds.is_none(),
        "BestEffort" => is_best_effort,
        "NotBestEffort" => !is_best_effort,
        "PriorityClass" => {
            let class =
                Priority::from_class(pod).map_or(pod.spec.priority_class_name.as_str(), |priority| priority.class);
            scope.test().passes((!class.is_empty()).then_some(class))
        }
        "CrossNamespacePodAffinity" => {
            let terms = pod.spec.affinity.pod_terms();
            terms.iter().any(|(_, term)| !term.namespaces.is_empty() || term.namespace_selector.is_some())
        }
        _ => false,
    }
}

/// One pod's usage of a quota resource; `None` for resources that pods do not use, such as `requests.storage`.
fn usage(resource: &str, requests: &Resources, limits: &Resources) -> Option<Quantity> {
    match resource {
        "pods" | "count/pods" => Some(Quantity::ONE),
        "cpu" | "memory" | "ephemeral-storage" => Some(requests.amount(resource)),
        "limits.cpu" | "limits.memory" | "limits.ephemeral-storage" => {
            Some(limits.amount(resource.strip_prefix("limits.")?))
        }
        "requests.storage" => None,
        _ if is_huge_pages(resource) => Some(requests.amount(resource)),
        _ => Some(requests.amount(resource.strip_prefix("requests.")?)),
    }
}

impl Charge<'_> {
    /// How many such pods the quota holds if it holds nothing else.
    pub fn room(&self) -> i64 {
        self.room_beside(Quantity(0))
    }

    /// How many such pods it holds once these pods are gone; `None` if its usage is not known.
    pub fn room_without(&self, gone: &[PodRef<'_>]) -> Option<i64> {
        let mut used = self.used?.0;
        for pod in gone {
            let limits = pod.spec().limits(&NO_DEFAULTS, &pod.spec().overhead);
            used = used.saturating_sub(usage(self.resource, pod.requests(), &limits).unwrap_or_default().0);
        }
        Some(self.room_beside(Quantity(used.max(0))))
    }

    fn room_beside(&self, used: Quantity) -> i64 {
        if self.each.0 <= 0 { i64::MAX } else { self.hard.0.saturating_sub(used.0).max(0) / self.each.0 }
    }

    /// Like `describe`, with how much is used.
    pub fn describe_use(&self) -> String {
        format!("{}, but {} is used already", self.describe(), self.used.unwrap_or_default().shown_as(self.resource))
    }

    /// "the ResourceQuota `team` allows 2 of `limits.cpu`, and each pod takes 1".
    pub fn describe(&self) -> String {
        let Self { quota, resource, hard, each, .. } = self;
        let name = quoted(&quota.meta.name);
        format!("the ResourceQuota {name} allows {}, and each pod takes {}", hard.of(resource), each.shown_as(resource))
    }
}
