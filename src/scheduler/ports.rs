//! How much room a pod's host ports leave for its replicas.

use super::AdmittedPod;
use crate::index::NodeSet;
use crate::model::HostPort;
use crate::syntax::FieldPath;
use crate::text::listed;

/// Where a pod's host ports are free, its own pods aside.
pub struct PortRoom {
    pub usable: NodeSet,
    /// The usable nodes on which another pod holds one of the ports.
    pub taken: NodeSet,
    /// The usable nodes with the ports free, and those that pools could add.
    pub slots: i64,
}

impl AdmittedPod<'_> {
    /// Where its host ports are free.
    pub fn port_room(&self) -> &PortRoom {
        self.memo.port_room.get_or_init(|| {
            let usable = self.nodes_after_volumes().clone();
            let taken = self.facts.cluster.ports_taken_by_others(&self.ports, self.object, &usable, self.facts.work);
            let mut slots = (usable.len() - taken.len()) as i64;
            for offer in self.growing_pools() {
                slots = slots.saturating_add(offer.headroom);
            }
            PortRoom { usable, taken, slots }
        })
    }

    /// "host ports 80/TCP and 443/TCP".
    pub fn describe_ports(&self) -> String {
        let noun = if self.ports.len() == 1 { "host port" } else { "host ports" };
        format!("{noun} {}", listed(&self.ports))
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
