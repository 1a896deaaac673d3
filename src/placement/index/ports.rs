//! Which host ports are taken, where and by whom, so that no admission walks the pods.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::node_set::remove_from;
use super::pods::PodId;
use super::{Cluster, NodeId, NodeSet, PodRef, Pods};
use crate::model::{HostPort, Kind, Object};
use crate::text::Str;

#[derive(Default)]
pub struct Ports {
    /// By number, then by protocol, address and the holder's namespace.
    taken: HashMap<i64, BTreeMap<[Str; 3], NodeSet>>,
    /// The pods of each node that hold any port.
    holders: HashMap<NodeId, Vec<PodId>>,
    /// The nodes on which one of those is terminating.
    pub clearing: NodeSet,
}

fn key(port: HostPort<'_>, pod: PodRef<'_>) -> [Str; 3] {
    [port.protocol.into(), port.ip.into(), pod.namespace().into()]
}

impl Ports {
    pub(super) fn take(&mut self, pod: PodRef<'_>) {
        let Some(node) = pod.occupied_node() else { return };
        let mut ports = pod.spec().held_ports().peekable();
        if ports.peek().is_some() {
            self.holders.entry(node).or_default().push(pod.id);
            if pod.is_terminating() {
                self.clearing.insert(node);
            }
        }
        ports.for_each(|port| {
            self.taken.entry(port.number).or_default().entry(key(port, pod)).or_default().insert(node)
        });
    }

    pub(super) fn release(&mut self, pod: PodRef<'_>, pods: &Pods) {
        let Some(node) = pod.occupied_node().filter(|_| pod.spec().held_ports().next().is_some()) else { return };
        for port in pod.spec().held_ports() {
            let Some(sets) = self.taken.get_mut(&port.number) else { continue };
            remove_from(sets, &key(port, pod), node);
            if sets.is_empty() {
                self.taken.remove(&port.number);
            }
        }
        self.clearing.remove(node);
        // `nodeName` can put two holders of one port on a node, so the others take theirs again.
        let others = self.holders.remove(&node).into_iter().flatten().filter(|id| *id != pod.id);
        others.filter_map(|id| pods.get(id)).for_each(|other| self.take(other));
    }

    /// The sets of nodes on which one of `wanted` is taken, each with the holders' namespace.
    fn clashing<'a>(&'a self, wanted: &'a [HostPort<'a>]) -> impl Iterator<Item = (&'a str, &'a NodeSet)> {
        wanted.iter().flat_map(|port| {
            let sets = self.taken.get(&port.number).into_iter().flatten();
            let clashing = sets.filter(|([protocol, ip, _], _)| port.clashes(HostPort { protocol, ip, ..*port }));
            clashing.map(|([_, _, namespace], nodes)| (namespace.as_str(), nodes))
        })
    }

    /// The nodes on which any pod holds one of `wanted`.
    pub fn taken(&self, wanted: &[HostPort<'_>]) -> NodeSet {
        NodeSet::union(self.clashing(wanted).map(|(_, nodes)| nodes))
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.taken.is_empty() && self.holders.is_empty()
    }
}

impl Cluster {
    /// The pods on `node` that hold one of `wanted`, which is sorted by number, each with such a port.
    pub fn port_holders<'a, 'w>(&'a self, node: NodeId, wanted: &[HostPort<'w>]) -> Vec<(PodRef<'a>, HostPort<'w>)> {
        let clash = |held: HostPort<'_>| {
            let same_number = wanted.iter().skip(wanted.partition_point(|port| port.number < held.number));
            same_number.take_while(|port| port.number == held.number).find(|port| port.clashes(held)).copied()
        };
        let pods = self.ports.holders.get(&node).into_iter().flatten().filter_map(|id| self.pods.get(*id));
        let mut holders: Vec<_> =
            pods.filter_map(|pod| Some((pod, pod.spec().held_ports().find_map(clash)?))).collect();
        holders.sort_by_key(|(pod, _)| (pod.namespace(), pod.name()));
        holders
    }

    /// The nodes of `among` on which a pod that does not belong to `object` holds one of `wanted`.
    pub fn ports_taken_by_others(&self, wanted: &[HostPort<'_>], object: &Object, among: &NodeSet) -> NodeSet {
        let (near, far): (Vec<_>, Vec<_>) =
            self.ports.clashing(wanted).partition(|(namespace, _)| *namespace == object.meta.namespace);
        let taken = |sets: Vec<(&str, &NodeSet)>| NodeSet::union(sets.into_iter().map(|(_, nodes)| nodes)).and(among);
        let (mut near, far) = (taken(near), taken(far));
        // Only a pod of the same namespace can be the object's own, and a Pod is on one node at most.
        let suspects: Vec<NodeId> = match object.kind() {
            Kind::Pod => {
                self.pods.find(&object.meta.namespace, &object.meta.name).and_then(PodRef::node).into_iter().collect()
            }
            _ => near.clone().without(&far).iter().collect(),
        };
        for node in suspects {
            if self.port_holders(node, wanted).iter().all(|(pod, _)| self.belongs_to(*pod, object)) {
                near.remove(node);
            }
        }
        near.or(&far)
    }
}
