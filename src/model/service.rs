//! Services, which matter only where a load balancer takes their ports on the nodes.

use super::HostPort;
use crate::text::Str;

records! {
    /// The `spec` of a Service.
    pub struct Service {
        #[serde(rename = "type")]
        pub service_type: Str,
        pub load_balancer_class: Str,
        pub ports: Vec<ServicePort>,
    }

    pub struct ServicePort {
        pub port: i64,
        pub protocol: Str,
    }
}

impl Service {
    /// Whether the cluster's default load balancer serves it.
    pub fn has_default_load_balancer(&self) -> bool {
        self.service_type == "LoadBalancer" && self.load_balancer_class.is_empty()
    }

    /// Its ports, as k3s's ServiceLB takes them.
    pub fn host_ports(&self) -> impl Iterator<Item = HostPort<'_>> {
        self.ports.iter().map(|ServicePort { port, protocol }| HostPort {
            number: *port,
            protocol: if protocol.is_empty() { "TCP" } else { protocol },
            ip: "",
        })
    }
}
