//! The ports that a pod takes on its node.

use std::fmt;

use super::PodSpec;
use super::pod::{Container, Port};
use crate::syntax::FieldPath;

/// A port on the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HostPort<'a> {
    pub number: i64,
    pub protocol: &'a str,
    /// Empty for every address.
    pub ip: &'a str,
}

impl<'a> HostPort<'a> {
    fn new(number: i64, written: &'a Port) -> Self {
        let protocol = if written.protocol.is_empty() { "TCP" } else { &written.protocol };
        let ip = if written.host_ip == "0.0.0.0" { "" } else { &written.host_ip };
        Self { number, protocol, ip }
    }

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
    /// Where the number is written, below the pod spec at `spec`.
    pub fn path(&self, spec: FieldPath) -> FieldPath {
        spec.field(self.list).index(self.container_index).field("ports").index(self.port_index).field(self.field)
    }

    pub fn shares_container_with(&self, other: &Self) -> bool {
        self.list == other.list && self.container_index == other.container_index
    }
}

impl PodSpec {
    /// Every host port, in the order in which the containers start. With `hostNetwork`, every port is a host port.
    pub fn declared_ports(&self) -> Vec<DeclaredPort<'_>> {
        let lists = [
            ("initContainers", &self.init_containers),
            ("containers", &self.containers),
            ("ephemeralContainers", &self.ephemeral_containers),
        ];
        let mut declared = Vec::new();
        for (list, containers) in lists {
            for (container_index, container) in containers.iter().enumerate() {
                let is_lasting = list == "containers" || container.is_sidecar();
                for (port_index, written) in container.ports.iter().enumerate() {
                    let (number, field) = match written.host_port {
                        0 if self.host_network => (written.container_port, "containerPort"),
                        number => (number, "hostPort"),
                    };
                    if number <= 0 {
                        continue;
                    }
                    let port = HostPort::new(number, written);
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
        declared
    }

    /// The host ports that the scheduler reserves for the pod.
    pub fn held_ports(&self) -> impl Iterator<Item = HostPort<'_>> {
        self.declared_ports().into_iter().filter(|declared| declared.is_lasting).map(|declared| declared.port)
    }
}
