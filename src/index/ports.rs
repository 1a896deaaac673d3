//! Which host ports are taken, where and by whom, so that finding out does not take a walk over the pods.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::node_set::remove_from;
use super::nodes::FEW_NODES;
use super::pods::PodId;
use super::{Cluster, NodeId, NodeSet, PodRef, Pods};
use crate::model::{HostPort, Kind, Object};
use crate::text::Str;
use crate::work::{Cost, Work};

/// The most host ports indexed for one pod. Each costs over a kilobyte, and slows updates that block reviews.
const MAX_INDEXED_PORTS: usize = 2_048;

/// The host ports that are taken in a cluster.
#[derive(Default)]
pub struct Ports {
    /// By port number, then by protocol, address and namespace.
    taken: HashMap<i64, BTreeMap<Holding, NodeSet>>,
    /// The pods of each node that hold any port.
    holders: HashMap<NodeId, Vec<PodId>>,
    /// The nodes on which a pod that holds a host port is terminating.
    pub clearing: NodeSet,
}

/// How a port number is held, and from which namespace.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Holding {
    protocol: Str,
    ip: Str,
    namespace: Str,
}

impl Holding {
    fn of(port: HostPort<'_>, pod: PodRef<'_>) -> Self {
        Self { protocol: port.protocol.into(), ip: port.ip.into(), namespace: pod.namespace().into() }
    }

    fn blocks(&self, wanted: HostPort<'_>) -> bool {
        wanted.clashes(HostPort { number: wanted.number, protocol: &self.protocol, ip: &self.ip })
    }
}

/// The node on which the pod holds any port.
fn node_with_ports(pod: PodRef<'_>) -> Option<NodeId> {
    let node = pod.occupied_node()?;
    pod.spec().held_ports().next().is_some().then_some(node)
}

fn indexed_ports(pod: PodRef<'_>) -> impl Iterator<Item = HostPort<'_>> {
    pod.spec().held_ports().take(MAX_INDEXED_PORTS)
}

impl Ports {
    pub(super) fn take(&mut self, pod: PodRef<'_>) {
        let Some(node) = node_with_ports(pod) else { return };
        self.holders.entry(node).or_default().push(pod.id);
        if pod.is_terminating() {
            self.clearing.insert(node);
        }
        for port in indexed_ports(pod) {
            self.taken.entry(port.number).or_default().entry(Holding::of(port, pod)).or_default().insert(node);
        }
    }

    pub(super) fn release(&mut self, pod: PodRef<'_>, pods: &Pods) {
        let Some(node) = node_with_ports(pod) else { return };
        for port in indexed_ports(pod) {
            let Some(sets) = self.taken.get_mut(&port.number) else { continue };
            remove_from(sets, &Holding::of(port, pod), node);
            if sets.is_empty() {
                self.taken.remove(&port.number);
            }
        }
        self.clearing.remove(node);
        // With `nodeName`, two pods on a node can hold the same port, so add the remaining pods' ports again.
        let others = self.holders.remove(&node).into_iter().flatten().filter(|id| *id != pod.id);
        for other in others.filter_map(|id| pods.get(id)) {
            self.take(other);
        }
    }

    /// The sets of nodes on which one of `wanted` is taken, each with the holders' namespace.
    fn clashing<'a>(
        &'a self,
        wanted: &'a [HostPort<'a>],
        work: Work<'a>,
    ) -> impl Iterator<Item = (&'a str, &'a NodeSet)> {
        wanted.iter().flat_map(move |port| {
            let sets = work.each(self.taken.get(&port.number).into_iter().flatten(), Cost::LOOKUP);
            let clashing = sets.filter(|(holding, _)| holding.blocks(*port));
            clashing.map(|(holding, nodes)| (holding.namespace.as_str(), nodes))
        })
    }

    /// The nodes on which any pod holds one of `wanted`.
    pub fn taken(&self, wanted: &[HostPort<'_>], work: Work<'_>) -> NodeSet {
        NodeSet::union(self.clashing(wanted, work).map(|(_, nodes)| nodes))
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.taken.is_empty() && self.holders.is_empty()
    }
}

impl Cluster {
    /// The pods on `node` that hold one of `wanted`, which is sorted by number, each with such a port.
    pub fn port_holders<'a, 'w>(
        &'a self,
        node: NodeId,
        wanted: &[HostPort<'w>],
        work: Work<'_>,
    ) -> Vec<(PodRef<'a>, HostPort<'w>)> {
        let clash = |held: HostPort<'_>| {
            let same_number = wanted.iter().skip(wanted.partition_point(|port| port.number < held.number));
            same_number.take_while(|port| port.number == held.number).find(|port| port.clashes(held)).copied()
        };
        let pods = self.ports.holders.get(&node).into_iter().flatten().filter_map(|id| self.pods.get(*id));
        let pods = pods.take_while(|pod| work.pay(Cost::LOOKUP * pod.size()));
        let mut holders: Vec<_> =
            pods.filter_map(|pod| Some((pod, pod.spec().held_ports().find_map(clash)?))).collect();
        holders.sort_by_key(|(pod, _)| (pod.namespace(), pod.name()));
        holders
    }

    /// The nodes of `among` on which a pod that does not belong to `object` holds one of `wanted`.
    pub fn ports_taken_by_others(
        &self,
        wanted: &[HostPort<'_>],
        object: &Object,
        among: &NodeSet,
        work: Work<'_>,
    ) -> NodeSet {
        let mut by_neighbours = NodeSet::default();
        let mut by_strangers = NodeSet::default();
        for (namespace, nodes) in self.ports.clashing(wanted, work) {
            if namespace == object.meta.namespace {
                by_neighbours = by_neighbours.or(nodes);
            } else {
                by_strangers = by_strangers.or(nodes);
            }
        }
        // Only a pod of the same namespace can be the object's own, and a Pod is on one node at most.
        let maybe_own = if object.kind() == Kind::Pod {
            let stored = self.pods.find(&object.meta.namespace, &object.meta.name);
            stored.and_then(PodRef::node).map(NodeSet::only).unwrap_or_default()
        } else {
            let shared = by_neighbours.clone().and(among).without(&by_strangers);
            let own = || self.pods_of(object, work).into_iter().filter_map(PodRef::node).collect();
            // Its own pods are found by name, where its neighbours may hold the port on thousands of nodes.
            if shared.len() > FEW_NODES { shared.and(&own()) } else { shared }
        };
        for node in maybe_own.iter() {
            if self.port_holders(node, wanted, work).iter().all(|(pod, _)| self.belongs_to(*pod, object)) {
                by_neighbours.remove(node);
            }
        }
        by_neighbours.or(&by_strangers).and(among)
    }
}
