//! Finds what keeps a pod off every node, and the field to look at.

use crate::admission::Context;
use crate::check::diagnosis::{nearest_miss, unseen_pools};
use crate::constraints::Requirement;
use crate::index::NodeSet;
use crate::model::{Quantity, ResourceRequirements, Spread, Taint, Toleration, label};
use crate::scheduler::{AdmittedPod, PoolMiss, PoolObstacle, selected_by};
use crate::syntax::FieldPath;
use crate::text::quoted;
use crate::work::Cost;

/// Of a pod's requirements, so many are searched for the one that leads it to tainted nodes.
const MAX_COMPARED: usize = 8;

/// What is in the way, and the field to look at.
pub(super) struct Obstacle {
    pub path: FieldPath,
    pub description: String,
}

/// Adds what stands in the way of a new node. Where only a pool has the pod's labels, that is all there is to say.
pub(super) fn with_nearest_pool(of_nodes: Obstacle, pod: &AdmittedPod<'_>) -> Obstacle {
    let Some(miss) = pod.nearest_pool() else {
        let unseen = unseen_pools(pod.facts).map(|remark| format!("; {remark}"));
        return Obstacle { description: of_nodes.description + &unseen.unwrap_or_default(), ..of_nodes };
    };
    let Some(of_pool) = of_pool(&miss, pod) else { return of_nodes };
    if pod.node_sets().selected.is_empty() && !matches!(miss.obstacle, PoolObstacle::Label { .. }) {
        return of_pool;
    }
    Obstacle { description: format!("{}; {}", of_nodes.description, of_pool.description), ..of_nodes }
}

pub(super) fn of_pool(miss: &PoolMiss<'_>, pod: &AdmittedPod<'_>) -> Option<Obstacle> {
    let path = match &miss.obstacle {
        PoolObstacle::Label { wanted, .. } | PoolObstacle::Ignored(wanted) => pod.requirement_path(wanted),
        PoolObstacle::TopologyKey(key) => topology_path(pod, key),
        PoolObstacle::Volume(_) => pod.path("volumes"),
        PoolObstacle::Size { .. } => resources_path(pod),
        PoolObstacle::Port { port, .. } => pod.port_path(Some(*port)),
        PoolObstacle::Taint(_) => pod.path("tolerations"),
        _ => pod.constraints.hard_requirements().next().map_or(pod.spec_path(), |first| pod.requirement_path(first)),
    };
    Some(Obstacle { path, description: miss.describe(pod.facts)? })
}

fn resources_path(pod: &AdmittedPod<'_>) -> FieldPath {
    pod.path("containers").index(0).field("resources")
}

fn topology_path(pod: &AdmittedPod<'_>, key: &str) -> FieldPath {
    let is_spread = pod.spec.hard_spreads().any(|spread| spread.topology_key == key);
    pod.path(if is_spread { "topologySpreadConstraints" } else { "affinity" })
}

/// Follows the node sets down to the first that is empty.
pub(super) fn obstacle(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> Obstacle {
    let sets = pod.node_sets();
    if sets.selected.is_empty() {
        return name_or_labels_in_the_way(pod);
    }
    // A taint is the obstacle only on a node that would do otherwise, and the control plane only if there is no other.
    let mut suitable = sets.selected.clone().without(&pod.too_small_nodes());
    if !sets.selected.is_within(cx.control_plane_nodes()) {
        suitable = suitable.without(cx.control_plane_nodes());
    }
    for key in pod.facts.work.each(pod.topology_keys(), pod.nodes().set_cost()) {
        suitable = suitable.and(pod.nodes().with_key(key));
    }
    if let Some(taint) = taint_in_the_way(cx, pod, &suitable) {
        return taint;
    }
    let of_any_node = size_in_the_way(pod).or_else(|| topology_key_in_the_way(pod));
    of_any_node.unwrap_or_else(|| Obstacle {
        path: pod.path("containers"),
        description: "no single node has enough of all the resources that it asks for".into(),
    })
}

/// Like `obstacle`, if nothing counted but the labels of nodes.
pub(super) fn label_in_the_way(pod: &AdmittedPod<'_>) -> Option<Obstacle> {
    let selected = selected_by(&pod.constraints, pod.facts);
    if selected.is_empty() {
        let miss = nearest_miss(&pod.constraints, pod.facts)?;
        return Some(Obstacle { path: pod.requirement_path(&miss.offending), description: miss.description });
    }
    // What is no label key is a variable, or another rule's.
    let mut keys = pod.topology_keys().filter(|key| label::is_key(key));
    Some(missing_topology_key(pod, keys.find(|key| !selected.overlaps(pod.nodes().with_key(key)))?))
}

fn name_or_labels_in_the_way(pod: &AdmittedPod<'_>) -> Obstacle {
    let nodes = pod.nodes();
    if let Some(name) = pod.node_name {
        let description = match nodes.find(name) {
            Some(_) => {
                "the node does not match the pod's own selector or affinity, so its kubelet will refuse the pod".into()
            }
            None => {
                pod.facts.work.charge(Cost::SUGGESTION);
                pod.facts.describe_unknown_node(name)
            }
        };
        return Obstacle { path: pod.path("nodeName"), description };
    }
    match nearest_miss(&pod.constraints, pod.facts) {
        Some(miss) => Obstacle { path: pod.requirement_path(&miss.offending), description: miss.description },
        None => Obstacle {
            path: pod.path("affinity"),
            description: "no term of the required node affinity can match".into(),
        },
    }
}

/// The lasting taint that keeps the pod off the most nodes of `suitable`.
fn taint_in_the_way(cx: &Context<'_>, pod: &AdmittedPod<'_>, suitable: &NodeSet) -> Option<Obstacle> {
    let in_the_way = pod.taints_in_the_way().into_iter().map(|(taint, nodes)| (taint, nodes.clone().and(suitable)));
    let (taint, tainted) = in_the_way.filter(|(_, nodes)| !nodes.is_empty()).max_by_key(|(_, nodes)| nodes.len())?;
    let remedy = if pod.facts.shows_cluster() { quoted(Toleration::of(taint)) } else { "it".into() };
    let mut description = format!(
        "{} keeps the pod off {}; to run there, tolerate {remedy}",
        pod.facts.describe_taint(taint),
        pod.facts.describe_nodes(&tainted),
    );
    if pod.is_daemon_set() && is_tolerated_too_late(cx, pod, taint) {
        description += " in the template, since the DaemonSet controller sees no toleration that the API server adds";
    }
    Some(Obstacle { path: pod.path("tolerations"), description })
}

fn is_tolerated_too_late(cx: &Context<'_>, pod: &AdmittedPod<'_>, taint: &Taint) -> bool {
    pod.is_named_after_a_resource(taint)
        || cx.imposed().tolerations.iter().any(|toleration| toleration.tolerates(taint))
}

/// The nodes that an obstacle other than a taint is described for.
fn within_reach<'p>(pod: &'p AdmittedPod<'_>) -> &'p NodeSet {
    let sets = pod.node_sets();
    if sets.after_taints.is_empty() { &sets.selected } else { &sets.after_taints }
}

/// The first resource of which no node within reach has enough, with the request and all the nodes that are too small.
fn lacking_resource<'p>(pod: &'p AdmittedPod<'_>) -> Option<(&'p str, Quantity, NodeSet)> {
    let mut too_small = pod
        .node_requests()
        .map(|(resource, wanted)| (resource, wanted, pod.nodes().smaller_than(resource, wanted, pod.facts.work)));
    too_small.find(|(.., too_small)| within_reach(pod).is_within(too_small))
}

fn size_in_the_way(pod: &AdmittedPod<'_>) -> Option<Obstacle> {
    let nodes = pod.nodes();
    let (resource, wanted, too_small) = lacking_resource(pod)?;
    let most = pod.facts.describe_largest(resource, within_reach(pod));
    let mut description =
        format!("it asks for {wanted} of {}, and the nodes that it may use have {most}", quoted(resource));
    if pod.defaults.requests.contains(resource) {
        description += "; a LimitRange fills in what its containers leave out";
    }
    let unselected = nodes.except(&too_small).without(&pod.node_sets().selected);
    if !unselected.is_empty() {
        description +=
            &format!("; its selector or affinity rules out {}, with enough", pod.facts.describe_nodes(&unselected));
    }
    Some(Obstacle { path: resources_path(pod), description })
}

fn topology_key_in_the_way(pod: &AdmittedPod<'_>) -> Option<Obstacle> {
    let key = pod.topology_keys().find(|key| !within_reach(pod).is_within(pod.nodes().with_key(key)))?;
    Some(missing_topology_key(pod, key))
}

fn missing_topology_key(pod: &AdmittedPod<'_>, key: &str) -> Obstacle {
    let description = format!("no node that it may use has the topology key {}", quoted(key));
    Obstacle { path: topology_path(pod, key), description }
}

/// For an obstacle at a field that is missing or holds much else, the one value that leads to it.
pub(super) fn cause_behind(obstacle: &FieldPath, pod: &AdmittedPod<'_>) -> Option<(FieldPath, &'static str)> {
    if *obstacle == pod.path("tolerations") {
        let matching_nodes = |wanted: &&Requirement<'_>| pod.nodes().matching([*wanted], pod.facts.work).len();
        let narrowest = pod.constraints.hard_requirements().take(MAX_COMPARED).min_by_key(matching_nodes)?;
        return Some((narrowest.path(pod.spec_path())?, "this selects the tainted nodes"));
    }
    if *obstacle == pod.path("topologySpreadConstraints") {
        let is_on_no_node = |spread: &Spread| spread.is_hard() && pod.nodes().with_key(&spread.topology_key).is_empty();
        let index = pod.spec.topology_spread_constraints.iter().position(is_on_no_node)?;
        return Some((obstacle.clone().index(index).field("topologyKey"), "no node has this label"));
    }
    if *obstacle != resources_path(pod) {
        return None;
    }
    let (resource, ..) = lacking_resource(pod)?;
    let mut amounts = Vec::new();
    for (index, container) in pod.spec.containers.iter().enumerate() {
        let ResourceRequirements { requests, limits } = &container.resources;
        let (field, written) = if requests.contains(resource) { ("requests", requests) } else { ("limits", limits) };
        amounts.extend(written.get(resource).map(|amount| (amount.0, index, field)));
    }
    let (_, index, field) = amounts.into_iter().max()?;
    Some((pod.path("containers").index(index).field("resources").field(field).entry(resource), "the largest request"))
}
