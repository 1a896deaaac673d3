//! Finds a node for the pod that replaces an evicted one.

use super::{DrainOptions, PodPlan};
use crate::analysis::RunContext;
use crate::engine::as_admitted;
use crate::model::{Body, Object};
use crate::placement::filters::{Absent, Filters};
use crate::placement::volumes::shared_claims;
use crate::placement::{AdmittedPod, Cluster, Facts, NodeSet};
use crate::rules::Channel;
use crate::text::{Str, quoted};

/// The emptiest of this many fitting nodes is chosen. The real scheduler, too, scores only a sample.
const SAMPLE: usize = 50;

pub(super) struct Placer<'a> {
    options: &'a DrainOptions,
    context: RunContext<'a>,
    /// For each pool, the nodes that it may still add.
    headroom: Vec<usize>,
}

enum Spot {
    Node(Str),
    Pool(usize),
}

impl<'a> Placer<'a> {
    pub fn new(cluster: &Cluster, options: &'a DrainOptions, context: RunContext<'a>) -> Self {
        Self {
            options,
            context,
            headroom: context.policy.pools.iter().map(|pool| pool.headroom(&cluster.nodes)).collect(),
        }
    }

    /// Puts the replacement into the cluster, under the old pod's name, if it has somewhere to run.
    pub fn place(&mut self, pod: &Object, plan: &mut PodPlan, cluster: &mut Cluster) -> bool {
        match self.look(pod, cluster, |profile, filters| self.choose(profile, filters, plan, cluster)).flatten() {
            Some(Spot::Node(node)) => {
                if cluster.nodes.find(&node).is_some_and(|node| node.node.spec.unschedulable) {
                    plan.reasons.push(format!("its replacement can only go to {node}, although that node is cordoned"));
                }
                cluster.apply(on_node(pod, &node));
                plan.placed_on = Some(node);
            }
            Some(Spot::Pool(index)) => {
                self.headroom.get_mut(index).into_iter().for_each(|room| *room -= 1);
                let pools = self.context.policy.pools.get(index).into_iter();
                plan.reasons.extend(
                    pools.map(|pool| format!("its replacement needs a new node from the pool {}", quoted(&pool.name))),
                );
            }
            None => return false,
        }
        true
    }

    /// Says where the replacement could go, or why it can go nowhere, without placing it.
    pub fn describe(&self, pod: &Object, plan: &mut PodPlan, cluster: &Cluster) {
        self.look(pod, cluster, |profile, filters| {
            if self.choose(profile, filters, plan, cluster).is_none() {
                plan.stranded = true;
                plan.reasons.extend(
                    filters
                        .run()
                        .message(&cluster.nodes)
                        .map(|message| format!("its replacement has nowhere to go: {message}")),
                );
            }
        });
    }

    fn look<T>(
        &self,
        pod: &Object,
        cluster: &Cluster,
        mut look: impl FnMut(&AdmittedPod<'_>, &Filters<'_, '_>) -> T,
    ) -> Option<T> {
        let template = cluster.owners(&pod.meta.namespace, pod.meta.controller()).find_map(|owner| owner.pods().next());
        let (replacement, facts) =
            (on_node(pod, template.map_or("", |template| &template.spec.node_name)), Facts::of(cluster));
        let request = self.context.request(&replacement, Channel::Files);
        // A pod that is blocked is still in the index.
        let old = cluster.pods.find(&pod.meta.namespace, &pod.meta.name);
        let filtered = |profile: &AdmittedPod<'_>| {
            look(
                profile,
                &Filters::without(profile, &shared_claims(profile, facts), Absent::new(old.as_slice()), facts),
            )
        };
        as_admitted(&request, self.context.policy, facts, filtered).pop()
    }

    fn choose(
        &self,
        pod: &AdmittedPod<'_>,
        filters: &Filters<'_, '_>,
        plan: &mut PodPlan,
        cluster: &Cluster,
    ) -> Option<Spot> {
        let nodes = &cluster.nodes;
        // `nodeName` in the template brings the pod back past the cordon.
        let candidates = pod
            .node_name
            .map_or_else(|| filters.candidates(), |name| nodes.find(name).map(|node| node.id).into_iter().collect());
        let sample = if self.options.lists_destinations { usize::MAX } else { SAMPLE };
        let fitting: NodeSet =
            nodes.iter(&candidates).filter(|node| filters.has_room(*node)).map(|node| node.id).take(sample).collect();
        if self.options.lists_destinations {
            plan.destinations = nodes.names(&fitting).into_iter().map(Str::from).collect();
        }
        let emptiest = nodes
            .iter(&fitting)
            .min_by_key(|node| (node.node.spec.unschedulable, -node.free("cpu").0, -node.free("pods").0, node.name()));
        let is_free_to_move = || {
            shared_claims(pod, Facts::of(cluster))
                .iter()
                .filter_map(|claim| claim.volume())
                .all(|volume| volume.is_unpinned())
        };
        let mut pools = self.context.policy.pools.iter().zip(&self.headroom);
        let pool =
            || pools.position(|(pool, room)| *room > 0 && pool.could_take(pod) && is_free_to_move()).map(Spot::Pool);
        emptiest.map(|node| Spot::Node(node.name().into())).or_else(pool)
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
