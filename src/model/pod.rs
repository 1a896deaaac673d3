//! Pods: their spec, the host ports that they take and the resources that they ask for.

use std::fmt;

use super::{Affinity, Labels, NodeTerm, Present, Quantity, Resources, Spread, Toleration, Volume};
use crate::syntax::FieldPath;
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

impl PodStatus {
    pub fn is_finished(&self) -> bool {
        matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn is_ready(&self) -> bool {
        self.conditions.iter().any(|condition| condition.name == "Ready" && condition.status == "True")
    }
}

/// A port on the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HostPort<'a> {
    pub number: i64,
    pub protocol: &'a str,
    /// Empty for every address.
    pub ip: &'a str,
}

impl HostPort<'_> {
    /// The scheduler compares addresses as strings, and only `0.0.0.0` is a wildcard.
    pub fn clashes(self, other: HostPort<'_>) -> bool {
        self.number == other.number
            && self.protocol == other.protocol
            && (self.ip.is_empty() || other.ip.is_empty() || self.ip == other.ip)
    }
}

impl fmt::Display for HostPort<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.number, self.protocol)
    }
}

/// A host port, and the container that declares it.
#[derive(Clone, Copy, Debug)]
pub struct DeclaredPort<'a> {
    pub port: HostPort<'a>,
    pub container: &'a Container,
    /// Whether the container runs for the pod's whole life, so that the scheduler counts the port.
    pub is_lasting: bool,
    list: &'static str,
    container_index: usize,
    port_index: usize,
    field: &'static str,
}

impl DeclaredPort<'_> {
    pub fn path(&self, spec: FieldPath) -> FieldPath {
        spec.field(self.list).index(self.container_index).field("ports").index(self.port_index).field(self.field)
    }
}

impl Container {
    fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    /// The API server fills a missing request from the limit.
    fn requests(&self) -> impl Iterator<Item = (&str, Quantity)> {
        let ResourceRequirements { requests, limits } = &self.resources;
        requests.amounts().chain(limits.amounts().filter(|(resource, _)| !requests.contains(resource)))
    }
}

impl PodSpec {
    pub fn required_terms(&self) -> Option<&[NodeTerm]> {
        self.affinity.node_affinity.required.as_ref().map(|required| required.terms.as_slice())
    }

    /// The spread constraints that filter nodes; the others only rank them.
    pub fn hard_spreads(&self) -> impl Iterator<Item = &Spread> + Clone {
        self.topology_spread_constraints.iter().filter(|spread| spread.when_unsatisfiable == "DoNotSchedule")
    }

    pub fn uses_default_scheduler(&self) -> bool {
        matches!(self.scheduler_name.as_str(), "" | "default-scheduler")
    }

    /// Every host port, in the order in which the containers start. With `hostNetwork` every port is one.
    pub fn declared_ports(&self) -> Vec<DeclaredPort<'_>> {
        let lists = [
            ("initContainers", &self.init_containers),
            ("containers", &self.containers),
            ("ephemeralContainers", &self.ephemeral_containers),
        ];
        let mut declared = Vec::new();
        for (list, containers) in lists {
            for (container_index, container) in containers.iter().enumerate() {
                for (port_index, written) in container.ports.iter().enumerate() {
                    let (number, field) = match written.host_port {
                        0 if self.host_network => (written.container_port, "containerPort"),
                        number => (number, "hostPort"),
                    };
                    if number > 0 {
                        let protocol = if written.protocol.is_empty() { "TCP" } else { &written.protocol };
                        let ip = if written.host_ip == "0.0.0.0" { "" } else { &written.host_ip };
                        let is_lasting = list == "containers" || container.is_sidecar();
                        let port = HostPort { number, protocol, ip };
                        declared.push(DeclaredPort {
                            port,
                            container,
                            is_lasting,
                            list,
                            container_index,
                            port_index,
                            field,
                        });
                    }
                }
            }
        }
        declared
    }

    /// The host ports that the scheduler reserves for the pod.
    pub fn held_ports(&self) -> impl Iterator<Item = HostPort<'_>> {
        self.declared_ports().into_iter().filter(|declared| declared.is_lasting).map(|declared| declared.port)
    }

    /// What the scheduler reserves for the pod: its busiest moment, plus `overhead`, and one of the node's `pods`.
    pub fn requests(&self, overhead: &Resources) -> Resources {
        let (mut total, mut startup_peak) = (Resources::new(), Resources::new());
        for container in &self.init_containers {
            if container.is_sidecar() {
                total.combine(container.requests(), i64::saturating_add);
            } else {
                let beside_sidecars =
                    |(name, amount): (_, Quantity)| (name, Quantity(amount.0.saturating_add(total.amount(name).0)));
                startup_peak.combine(container.requests().map(beside_sidecars), i64::max);
            }
        }
        self.containers.iter().for_each(|container| total.combine(container.requests(), i64::saturating_add));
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
