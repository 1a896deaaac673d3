//! A pod's host ports.

use super::AdmittedPod;
use crate::facts::Facts;
use crate::index::NodeSet;
use crate::model::HostPort;
use crate::syntax::FieldPath;
use crate::text::listed;

impl AdmittedPod<'_> {
    /// Those of `nodes_after_volumes` on which a pod of another workload holds one of its ports.
    pub fn nodes_with_ports_taken(&self) -> &NodeSet {
        let Facts { cluster, work, .. } = self.facts;
        let find = || cluster.ports_taken_by_others(&self.ports, self.object, self.nodes_after_volumes(), work);
        self.memo.ports_taken.get_or_init(find)
    }

    /// "2 of the 3 nodes that it may use".
    pub fn describe_ports_taken(&self) -> String {
        match (self.nodes_with_ports_taken().len(), self.nodes_after_volumes().len()) {
            (1, 1) => "the only node that it may use".into(),
            (taken, all) if taken == all => format!("all {all} nodes that it may use"),
            (taken, all) => format!("{taken} of the {all} nodes that it may use"),
        }
    }

    /// "host ports 80/TCP and 443/TCP".
    pub fn describe_ports(&self) -> String {
        let noun = if self.ports.len() == 1 { "host port" } else { "host ports" };
        format!("{noun} {}", listed(&self.ports))
    }

    /// "host port 80/TCP", or "one of the host ports 80/TCP and 443/TCP".
    pub fn describe_any_port(&self) -> String {
        if self.ports.len() == 1 { self.describe_ports() } else { format!("one of the {}", self.describe_ports()) }
    }

    /// Where one of its `ports` is declared, or else the first.
    pub fn port_path(&self, port: Option<HostPort<'_>>) -> FieldPath {
        for declared in self.spec.declared_ports() {
            if declared.is_lasting && port.is_none_or(|port| port == declared.port) {
                return declared.path(self.spec_path());
            }
        }
        self.spec_path()
    }
}
