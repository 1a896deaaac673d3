//! Pods that have preempted others, and wait for them to go. The scheduler keeps their place on that one node.

use super::Filters;
use crate::index::{NodeId, NodeSet, PodRef};
use crate::model::Kind;
use crate::scheduler::{AdmittedPod, PodMatcher, Priority};
use crate::work::Cost;

/// A pod that counts as if it were on a node already.
#[derive(Clone, Copy)]
pub struct Nominee<'a> {
    pub pod: PodRef<'a>,
    pub node: NodeId,
}

/// The nominated pods that this pod must leave room for: those of the same or a higher priority.
fn before<'a>(pod: &AdmittedPod<'a>) -> Vec<Nominee<'a>> {
    let cluster = pod.facts.cluster;
    let mut nominees = Vec::new();
    let mut priority = None;
    for (other, node) in cluster.pods.nominated() {
        if !pod.facts.work.pay(Cost::COPY + other.reading_cost() + Cost::GLANCE * other.size()) {
            break;
        }
        let own = *priority.get_or_insert_with(|| Priority::of(pod).map_or(i64::MIN, |priority| priority.value));
        let is_itself = pod.object.identity() == (Kind::Pod, other.namespace(), other.name());
        if let Some(node) = cluster.nodes.find(node)
            && !is_itself
            && other.spec().priority() >= own
        {
            nominees.push(Nominee { pod: other, node: node.id });
        }
    }
    nominees
}

impl<'a> Filters<'_, 'a> {
    /// The nominated pods that this one has to leave room for.
    pub fn nominees(&self) -> &[Nominee<'a>] {
        self.nominees.get_or_init(|| before(self.pod))
    }

    /// The nodes of the nominees that pass a test.
    pub(super) fn nominated_by(&self, test: impl Fn(PodRef<'a>) -> bool) -> NodeSet {
        self.nominees().iter().filter(|nominee| test(nominee.pod)).map(|nominee| nominee.node).collect()
    }

    /// The nodes whose nominee has a term of required anti-affinity to this pod.
    pub(super) fn closed_by_nominees(&self) -> NodeSet {
        let pod = self.pod;
        let mut closed = NodeSet::default();
        for Nominee { pod: other, node } in self.nominees() {
            for term in &other.spec().affinity.pod_anti_affinity.required {
                let matcher = PodMatcher::new(term, other.namespace(), other.labels(), pod.facts);
                let has_key = pod.nodes().with_key(&term.topology_key).contains(*node);
                if has_key && matcher.matches(pod.namespace(), pod.labels()) {
                    closed.insert(*node);
                }
            }
        }
        closed
    }
}
