//! Why the API server would refuse a pod for its resources, classes or ports, whatever else runs in its namespace.

mod amounts;
mod classes;
mod now;

pub use now::{lasting_refusal, refusal_now};

use super::Provenance;
use super::limit_ranges::{self, Breach};
use super::quotas::{self, Charge};
use crate::model::{Container, Kind, Limit, Object, ResourceRequirements, Resources};
use crate::scheduler::{AdmittedPod, Stage};
use crate::syntax::FieldPath;
use crate::text::{Str, listed, quoted};
use crate::work::Cost;

/// One reason for which a pod is not created.
pub struct Refusal {
    /// The resource, or else the field, that it is about.
    pub resource: Str,
    pub path: FieldPath,
    pub cause: String,
    pub fix: String,
}

/// A pod, with the LimitRanges and quotas that apply to it.
struct Bounds<'p, 'a> {
    pod: &'p AdmittedPod<'a>,
    limits: Vec<(&'a Object, &'a Limit)>,
    charges: Vec<Charge<'a>>,
    /// The pod has requests or limits as a whole.
    has_pod_level: bool,
}

/// At most one refusal each for the pod's classes, its ports and every container; if none, one for the whole pod.
///
/// `None` if a LimitRange or a quota cannot be read.
pub fn refusals(pod: &AdmittedPod<'_>, provenance: Provenance<'_>) -> Option<Vec<Refusal>> {
    // A pod at any later stage has already reached the webhook or the cluster.
    if pod.stage != Stage::Written {
        return Some(Vec::new());
    }
    let limits = limit_ranges::limits(pod.namespace(), pod.spec, pod.facts)?;
    let bounds =
        Bounds { pod, limits, charges: quotas::charges(pod)?, has_pod_level: !pod.spec.pod_level().is_empty() };
    let mut refusals: Vec<Refusal> = classes::of(pod, provenance).into_iter().chain(remapped_port(pod)).collect();
    for (list, containers) in [("initContainers", &pod.spec.init_containers), ("containers", &pod.spec.containers)] {
        let cost = Cost::LOOKUP + Cost::COMPARE * bounds.charges.len();
        for (at, container) in pod.facts.work.each(containers, cost).enumerate() {
            refusals.extend(bounds.of_container(container, &|| pod.path(list).index(at).field("resources")));
        }
    }
    if refusals.is_empty() {
        let of_pod = amounts::of_pod(pod).or_else(|| bounds.of_pod());
        refusals.extend(of_pod.or_else(|| bounds.of_claim_templates()).or_else(|| bounds.above_quota()));
    }
    Some(refusals)
}

/// With `hostNetwork`, `hostPort` must equal `containerPort`.
fn remapped_port(pod: &AdmittedPod<'_>) -> Option<Refusal> {
    if !pod.spec.host_network {
        return None;
    }
    for (at, container) in pod.spec.containers.iter().enumerate() {
        let mut ports = container.ports.iter().enumerate();
        if let Some((index, port)) =
            ports.find(|(_, port)| port.host_port != 0 && port.host_port != port.container_port)
        {
            return Some(Refusal {
                resource: "hostPort".into(),
                path: pod.path("containers").index(at).field("ports").index(index).field("hostPort"),
                cause: format!(
                    "it has `hostNetwork`, and `hostPort: {}` for the port {}",
                    port.host_port, port.container_port
                ),
                fix: "make the two equal, or remove `hostPort`".into(),
            });
        }
    }
    None
}

impl Bounds<'_, '_> {
    /// `path` leads to its `resources`.
    fn of_container(&self, container: &Container, path: &dyn Fn() -> FieldPath) -> Option<Refusal> {
        if let Some(refusal) = amounts::of_container(self.pod, container, path) {
            return Some(refusal);
        }
        if self.limits.is_empty() && self.charges.is_empty() {
            return None;
        }
        let defaults = &self.pod.defaults;
        let amounts = ResourceRequirements {
            requests: container.requests(defaults).map(|(name, amount)| (name.into(), amount)).collect(),
            limits: container.limits(defaults).map(|(name, amount)| (name.into(), amount)).collect(),
        };
        let subject = format!("container {}", quoted(&container.name));
        match self.breach("Container", &amounts.requests, &amounts.limits) {
            Some((range, breach)) => {
                let path = path().field(breach.list).entry(breach.resource);
                Some(outside_range(&subject, range, &breach, path))
            }
            None => self.uncounted(&subject, &amounts, path),
        }
    }

    /// Under a CPU or memory quota every container must set that resource, unless the pod has pod-level `resources`.
    fn uncounted(
        &self,
        subject: &str,
        amounts: &ResourceRequirements,
        path: &dyn Fn() -> FieldPath,
    ) -> Option<Refusal> {
        let may_have_defaults = self.pod.facts.cluster.coverage.withholds(Kind::LimitRange);
        if may_have_defaults || self.has_pod_level {
            return None;
        }
        let is_lacking = |charge: &&Charge<'_>| {
            let (list, resource) = charge.resource.split_once('.').unwrap_or(("requests", charge.resource));
            let given = if list == "limits" { &amounts.limits } else { &amounts.requests };
            matches!(resource, "cpu" | "memory") && !given.contains(resource)
        };
        let first = self.charges.iter().find(is_lacking)?;
        let of_same_quota =
            self.charges.iter().filter(is_lacking).filter(|other| std::ptr::eq(other.quota, first.quota));
        Some(Refusal {
            resource: first.resource.into(),
            path: path(),
            cause: format!(
                "{subject} does not set {}, which the ResourceQuota {} counts",
                listed(of_same_quota.map(|charge| quoted(charge.resource))),
                quoted(&first.quota.meta.name)
            ),
            fix: "set that in every container, init containers too, or give the namespace a LimitRange with defaults"
                .into(),
        })
    }

    fn of_pod(&self) -> Option<Refusal> {
        if self.limits.is_empty() {
            return None;
        }
        let AdmittedPod { spec, defaults, .. } = self.pod;
        let no_overhead = Resources::new();
        let (range, breach) =
            self.breach("Pod", &spec.requests(defaults, &no_overhead), &spec.limits(defaults, &no_overhead))?;
        Some(outside_range("the pod as a whole", range, &breach, self.pod.path("containers")))
    }

    /// A StatefulSet makes no pod until its claims have been created.
    fn of_claim_templates(&self) -> Option<Refusal> {
        let cost = Cost::LOOKUP * self.limits.iter().map(|(_, limit)| limit.size()).sum();
        self.pod.facts.work.each(self.pod.object.claim_templates(), cost).enumerate().find_map(|(at, template)| {
            let size: Resources =
                [("storage".into(), template.spec.resources.requests.storage.0?)].into_iter().collect();
            let (range, breach) = self.breach("PersistentVolumeClaim", &size, &size)?;
            let path = FieldPath::of("spec.volumeClaimTemplates").index(at).field("spec.resources.requests.storage");
            Some(outside_range(
                &format!("the claim template {}", quoted(&template.metadata.name)),
                range,
                &breach,
                path,
            ))
        })
    }

    fn above_quota(&self) -> Option<Refusal> {
        let charge = self.charges.iter().find(|charge| charge.room() == 0)?;
        Some(Refusal {
            resource: charge.resource.into(),
            path: self.pod.path("containers"),
            cause: charge.describe(),
            fix: "ask for less, or raise the quota".into(),
        })
    }

    fn breach(&self, subject: &str, requests: &Resources, limits: &Resources) -> Option<(&Object, Breach<'_>)> {
        let mut applying = self.limits.iter().filter(|(_, limit)| limit.subject == subject);
        applying.find_map(|(range, limit)| Some((*range, limit_ranges::breach(limit, requests, limits)?)))
    }
}

fn outside_range(subject: &str, range: &Object, breach: &Breach<'_>, path: FieldPath) -> Refusal {
    let Breach { resource, found, allowed, .. } = breach;
    Refusal {
        resource: (*resource).into(),
        path,
        cause: format!("{subject} has {found}, and the LimitRange {} sets {allowed}", quoted(&range.meta.name)),
        fix: "keep within the range, or have the LimitRange changed".into(),
    }
}
