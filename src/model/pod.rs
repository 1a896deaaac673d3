//! Pods: their spec, their status and the resources that they ask for.

use super::affinity::{Affinity, Spread};
use super::storage::Volume;
use super::{Labels, NodeTerm, Present, Quantity, Resources, Toleration};
use crate::text::Str;

records! {
    pub struct PodSpec {
        pub node_name: Str,
        pub node_selector: Labels,
        pub affinity: Box<Affinity>,
        pub tolerations: Vec<Toleration>,
        pub topology_spread_constraints: Vec<Spread>,
        pub host_network: bool,
        pub init_containers: Vec<Container>,
        pub containers: Vec<Container>,
        pub ephemeral_containers: Vec<Container>,
        pub resources: ResourceRequirements,
        pub overhead: Resources,
        pub volumes: Vec<Volume>,
        pub runtime_class_name: Str,
        pub scheduler_name: Str,
        pub scheduling_gates: Vec<Present>,
        pub resource_claims: Vec<Present>,
        pub priority: i64,
        pub priority_class_name: Str,
    }

    pub struct Container {
        pub name: Str,
        pub ports: Vec<Port>,
        pub resources: ResourceRequirements,
        pub restart_policy: Str,
    }

    /// One of a container's `ports`, as written.
    pub struct Port {
        pub container_port: i64,
        pub host_port: i64,
        pub protocol: Str,
        #[serde(rename = "hostIP")]
        pub host_ip: Str,
    }

    pub struct ResourceRequirements {
        pub requests: Resources,
        pub limits: Resources,
    }

    pub struct PodStatus {
        pub phase: Str,
        pub conditions: Vec<Condition>,
    }

    pub struct Condition {
        #[serde(rename = "type")]
        pub name: Str,
        pub status: Str,
    }
}

/// A pod's `status.phase`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
pub enum Phase {
    /// It is left out, or none that Kubernetes defines.
    #[default]
    #[strum(serialize = "")]
    Unset,
    Pending,
    Running,
    Succeeded,
    Failed,
    Unknown,
}

impl Phase {
    /// Whether the pod has ended for good, and so holds no ports or resources.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

impl PodStatus {
    /// The status that gives these answers, and says nothing else.
    pub fn new(phase: Phase, is_ready: bool) -> Self {
        let mut status = Self { phase: Str::const_new(phase.into()), conditions: Vec::new() };
        if is_ready {
            status.conditions.push(Condition { name: "Ready".into(), status: "True".into() });
        }
        status
    }

    pub fn phase(&self) -> Phase {
        self.phase.parse().unwrap_or_default()
    }

    /// Whether the pod has ended for good.
    pub fn is_finished(&self) -> bool {
        self.phase().is_finished()
    }

    pub fn is_ready(&self) -> bool {
        self.conditions.iter().any(|condition| condition.name == "Ready" && condition.status == "True")
    }
}

impl Container {
    /// Whether it is an init container that keeps running.
    pub(super) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    /// The API server fills a missing request from the limit.
    fn requests(&self) -> impl Iterator<Item = (&str, Quantity)> {
        let ResourceRequirements { requests, limits } = &self.resources;
        requests.amounts().chain(limits.amounts().filter(|(resource, _)| !requests.contains(resource)))
    }
}

impl PodSpec {
    /// `None` if there is no required node affinity; empty if there is one without terms.
    pub fn required_terms(&self) -> Option<&[NodeTerm]> {
        self.affinity.node_affinity.required.as_ref().map(|required| required.terms.as_slice())
    }

    /// The spread constraints that filter nodes; the others only rank them.
    pub fn hard_spreads(&self) -> impl Iterator<Item = &Spread> + Clone {
        self.topology_spread_constraints.iter().filter(|spread| spread.is_hard())
    }

    /// About how many list elements and labels it has, which is what it costs to read or copy it once.
    pub fn size(&self) -> usize {
        let mut size = self.node_selector.iter().len() + self.tolerations.len() + self.volumes.len();
        size += self.affinity.size() + self.topology_spread_constraints.iter().map(Spread::size).sum::<usize>();
        for container in self.init_containers.iter().chain(&self.containers).chain(&self.ephemeral_containers) {
            let ResourceRequirements { requests, limits } = &container.resources;
            // Summing a resource takes a search among those that are known by then.
            size += 1 + container.ports.len() + 2 * (requests.iter().len() + limits.iter().len());
        }
        size
    }

    pub fn uses_default_scheduler(&self) -> bool {
        matches!(self.scheduler_name.as_str(), "" | "default-scheduler")
    }

    /// What the scheduler reserves for the pod: its busiest moment, plus `overhead`, and one of the node's `pods`.
    pub fn requests(&self, overhead: &Resources) -> Resources {
        let mut total = Resources::new();
        let mut startup_peak = Resources::new();
        for container in &self.init_containers {
            if container.is_sidecar() {
                total.combine(container.requests(), i64::saturating_add);
            } else {
                let beside_sidecars =
                    |(name, amount): (_, Quantity)| (name, Quantity(amount.0.saturating_add(total.amount(name).0)));
                startup_peak.combine(container.requests().map(beside_sidecars), i64::max);
            }
        }
        for container in &self.containers {
            total.combine(container.requests(), i64::saturating_add);
        }
        total.combine(startup_peak.amounts(), i64::max);
        // A pod-level request replaces the containers'; a pod-level limit stands in where nothing is requested.
        total.combine(self.resources.limits.amounts(), |asked, limit| if asked == 0 { limit } else { asked });
        total.combine(self.resources.requests.amounts(), |_, request| request);
        total.combine(overhead.amounts(), i64::saturating_add);
        total.insert("pods", Quantity::ONE);
        total
    }

    /// Drops what no rule reads once a pod exists, so that the pods of one workload have equal specs.
    pub fn slim(&mut self) {
        self.volumes.retain(Volume::holds_data);
        self.volumes.shrink_to_fit();
        self.ephemeral_containers = Vec::new();
        for containers in [&mut self.init_containers, &mut self.containers] {
            for container in containers.iter_mut() {
                container.ports.retain(|port| self.host_network || port.host_port != 0);
                container.ports.shrink_to_fit();
            }
            containers.shrink_to_fit();
        }
    }
}
