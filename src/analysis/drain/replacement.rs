//! Finds a node for the pod that replaces an evicted one.

use foldhash::HashMap;

use super::{DrainOptions, PodPlan};
use crate::admission::Provenance;
use crate::engine::{RunContext, with_admitted_pods};
use crate::index::{Cluster, NodeSet};
use crate::model::{Body, Meta, Object};
use crate::scheduler::filters::Filters;
use crate::scheduler::{AdmittedPod, PoolOffer};
use crate::text::{Str, quoted};

/// The emptiest of this many fitting nodes is chosen. The real scheduler, too, scores only a sample.
const SAMPLE: usize = 50;

/// Plays the scheduler and the autoscaler for one drain.
pub(super) struct Placer<'a> {
    options: &'a DrainOptions,
    context: RunContext<'a>,
    /// How many nodes each pool has added, by its position.
    added: HashMap<usize, i64>,
}

enum Destination {
    Node(Str),
    NewNode { pool_position: usize, pool_name: String },
}

impl<'a> Placer<'a> {
    pub fn new(options: &'a DrainOptions, context: RunContext<'a>) -> Self {
        Self { options, context, added: HashMap::default() }
    }

    /// Puts the replacement into the cluster, under the old pod's name, if it has somewhere to run.
    pub fn place(&mut self, pod: &Object, plan: &mut PodPlan, cluster: &mut Cluster) -> bool {
        let destination = self.with_replacement(pod, cluster, |filters| self.choose(filters, plan));
        match destination.flatten() {
            Some(Destination::Node(node)) => {
                if cluster.nodes.find(&node).is_some_and(|node| node.node.spec.unschedulable) {
                    plan.reasons.push(format!("its replacement can only go to {node}, although that node is cordoned"));
                }
                cluster.apply(on_node(pod, &node));
                plan.placed_on = Some(node);
            }
            Some(Destination::NewNode { pool_position, pool_name }) => {
                *self.added.entry(pool_position).or_default() += 1;
                plan.reasons.push(format!("its replacement needs a new node from the pool {}", quoted(pool_name)));
            }
            None => return false,
        }
        true
    }

    /// Says where the replacement could go, or why it can go nowhere, without placing it.
    pub fn describe(&self, pod: &Object, plan: &mut PodPlan, cluster: &Cluster) {
        self.with_replacement(pod, cluster, |filters| {
            if self.choose(filters, plan).is_some() {
                return;
            }
            plan.stranded = true;
            if let Some(message) = filters.run().message(&cluster.nodes) {
                plan.reasons.push(format!("its replacement has nowhere to go: {message}"));
            }
        });
    }

    /// Calls `look` on the filters of the pod that would replace `old`, once admitted.
    fn with_replacement<T>(
        &self,
        old: &Object,
        cluster: &Cluster,
        mut look: impl FnMut(&Filters<'_, '_>) -> T,
    ) -> Option<T> {
        let Meta { namespace, name, .. } = &old.meta;
        let template = cluster.owners(namespace, old.meta.controller()).find_map(|owner| owner.pods().next());
        let replacement = on_node(old, template.map_or("", |template| &template.spec.node_name));
        let request = self.context.request(&replacement, Provenance::DRAFT);
        // A pod that is blocked is still in the index.
        let still_there = cluster.pods.find(namespace, name);
        let filtered = |pod: &AdmittedPod<'_>| look(&Filters::without(pod, pod.all_claims(), still_there.as_slice()));
        with_admitted_pods(&request, self.context.facts(cluster), filtered).pop()
    }

    /// Also notes in the plan which nodes there were to choose from.
    fn choose(&self, filters: &Filters<'_, '_>, plan: &mut PodPlan) -> Option<Destination> {
        let pod = filters.pod;
        let nodes = pod.nodes();
        let candidates = match pod.node_name {
            // `nodeName` in the template brings the pod back past the cordon.
            Some(name) => nodes.named(name),
            None => filters.candidates(),
        };
        let sample = if self.options.lists_destinations { usize::MAX } else { SAMPLE };
        let with_room = nodes.iter(&candidates).filter(|node| filters.has_room(*node));
        let fitting: NodeSet = with_room.map(|node| node.id).take(sample).collect();
        if self.options.lists_destinations {
            plan.destinations = nodes.names(&fitting).into_iter().map(Str::from).collect();
        }
        let emptiest = nodes
            .iter(&fitting)
            .min_by_key(|node| (node.node.spec.unschedulable, -node.free("cpu").0, -node.free("pods").0, node.name()));
        match emptiest {
            Some(node) => Some(Destination::Node(node.name().into())),
            None => self.new_node_for(pod),
        }
    }

    fn new_node_for(&self, pod: &AdmittedPod<'_>) -> Option<Destination> {
        if !pod.has_only_unpinned_volumes() {
            return None;
        }
        let added_by = |offer: &PoolOffer<'_>| self.added.get(&offer.position).copied().unwrap_or(0);
        let offer = pod.pool_offers().find(|offer| offer.headroom > added_by(offer))?;
        Some(Destination::NewNode { pool_position: offer.position, pool_name: offer.pool.name.clone() })
    }
}

fn on_node(pod: &Object, node: &str) -> Object {
    let mut moved = pod.clone();
    moved.meta.deletion_timestamp = None;
    if let Body::Pod(pod) = &mut moved.body {
        pod.spec.node_name = node.into();
    }
    moved
}
