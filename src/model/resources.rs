//! Adds up what a pod's containers ask for.

use super::pod::Container;
use super::{PodSpec, Quantity, ResourceRequirements, Resources};

/// For a pod that has been through admission, or has no LimitRange.
pub static NO_DEFAULTS: ResourceRequirements =
    ResourceRequirements { requests: Resources::new(), limits: Resources::new() };

/// Whether a resource is one that a device plugin or an administrator has defined.
pub fn is_extended_resource(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/") && !name.starts_with("requests.")
}

impl ResourceRequirements {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.limits.is_empty()
    }

    /// How many amounts it has.
    pub fn size(&self) -> usize {
        self.requests.iter().len() + self.limits.iter().len()
    }
}

impl Container {
    /// The API server fills a missing request from the container's own limit, and only then from `defaults`.
    pub fn requests<'a>(&'a self, defaults: &'a ResourceRequirements) -> impl Iterator<Item = (&'a str, Quantity)> {
        let ResourceRequirements { requests, limits } = &self.resources;
        let defaulted = defaults.requests.amounts().filter(|(resource, _)| !limits.contains(resource));
        requests.amounts().chain(limits.amounts().chain(defaulted).filter(|(resource, _)| !requests.contains(resource)))
    }

    /// Its own, and those of `defaults` for the other resources.
    pub fn limits<'a>(&'a self, defaults: &'a ResourceRequirements) -> impl Iterator<Item = (&'a str, Quantity)> {
        let limits = &self.resources.limits;
        limits.amounts().chain(defaults.limits.amounts().filter(|(resource, _)| !limits.contains(resource)))
    }
}

impl PodSpec {
    /// What the scheduler reserves for the pod: its busiest moment, plus `overhead`, and one of the node's `pods`.
    pub fn requests(&self, defaults: &ResourceRequirements, overhead: &Resources) -> Resources {
        let mut total = self.peak(|container| container.requests(defaults));
        // A pod-level limit stands in where no container asks for anything, which is settled before any default.
        if !self.resources.limits.is_empty() {
            let written = self.peak(|container| container.requests(&NO_DEFAULTS));
            for (resource, limit) in self.resources.limits.amounts() {
                let asked = written.amount(resource);
                total.combine([(resource, if asked.0 == 0 { limit } else { asked })].into_iter(), |_, own| own);
            }
        }
        total.combine(self.resources.requests.amounts(), |_, own| own);
        total.combine(overhead.amounts(), i64::saturating_add);
        total.insert("pods", Quantity::ONE);
        total
    }

    /// The limits of its busiest moment. `overhead` adds to those that there are.
    pub fn limits(&self, defaults: &ResourceRequirements, overhead: &Resources) -> Resources {
        let mut total = self.peak(|container| container.limits(defaults));
        total.combine(self.resources.limits.amounts(), |_, own| own);
        total.combine(overhead.amounts(), |limit, more| if limit == 0 { 0 } else { limit.saturating_add(more) });
        total
    }

    /// The most of each resource that the containers which run together add up to.
    fn peak<'a, I: Iterator<Item = (&'a str, Quantity)>>(&'a self, amounts: impl Fn(&'a Container) -> I) -> Resources {
        let mut total = Resources::new();
        let mut startup_peak = Resources::new();
        for container in &self.init_containers {
            if container.is_sidecar() {
                total.combine(amounts(container), i64::saturating_add);
            } else {
                let beside_sidecars =
                    |(name, amount): (_, Quantity)| (name, Quantity(amount.0.saturating_add(total.amount(name).0)));
                startup_peak.combine(amounts(container).map(beside_sidecars), i64::max);
            }
        }
        for container in &self.containers {
            total.combine(amounts(container), i64::saturating_add);
        }
        total.combine(startup_peak.amounts(), i64::max);
        total
    }
}
