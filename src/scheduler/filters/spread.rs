//! The filter for topology spread constraints.

use foldhash::HashMap;

use super::inter_pod::with_label_keys;
use super::{Filters, Reason, Rejections};
use crate::index::NodeSet;
use crate::model::Spread;
use crate::scheduler::selected_by;

/// For each hard constraint, turns down the nodes without its key and those whose domain has enough pods.
pub(super) fn topology_spread(filters: &Filters<'_, '_>) -> Rejections {
    let pod = filters.pod;
    let nodes = pod.nodes();
    if pod.spec.hard_spreads().next().is_none() {
        return Vec::new();
    }
    // A node counts only if it has the keys of all constraints.
    let mut labelled = nodes.all().clone();
    for spread in pod.spec.hard_spreads() {
        labelled = labelled.and(nodes.with_key(&spread.topology_key));
    }
    let selected = selected_by(&pod.constraints, pod.facts);
    let mut rejections = Vec::new();
    // Each constraint keeps two sets of nodes.
    for spread in pod.facts.work.each(pod.spec.hard_spreads(), 200) {
        let mut counted = labelled.clone();
        if spread.honors_node_affinity() {
            counted = counted.and(&selected);
        }
        if spread.honors_taints() {
            counted = counted.without(&pod.repelling_nodes(|_| true));
        }
        rejections.push((Reason::SpreadLabel, nodes.except(nodes.with_key(&spread.topology_key))));
        rejections.push((Reason::Spread, too_crowded(filters, spread, &counted)));
    }
    rejections
}

/// The nodes in domains where one more pod would exceed `maxSkew`.
fn too_crowded(filters: &Filters<'_, '_>, spread: &Spread, counted: &NodeSet) -> NodeSet {
    let pod = filters.pod;
    let nodes = pod.nodes();
    let key = spread.topology_key.as_str();
    let Some(selector) = &spread.label_selector else { return NodeSet::default() };
    let selector = with_label_keys(selector, &spread.match_label_keys, &[], pod.labels);
    // The scheduler counts no pod for an empty selector.
    if selector.is_empty() {
        return NodeSet::default();
    }
    let mut pods_in: HashMap<&str, i64> = HashMap::default();
    for other in pod.facts.cluster.pods.matching(pod.namespace(), &selector, pod.facts.work) {
        if other.is_terminating() || filters.absent.contains(other) {
            continue;
        }
        let node = other.occupied_node().filter(|node| counted.contains(*node));
        if let Some(domain) = node.and_then(|node| nodes.get(node)?.label(key)) {
            *pods_in.entry(domain).or_default() += 1;
        }
    }
    let occupied = NodeSet::union(pods_in.keys().map(|domain| nodes.with_label(key, domain)));
    let has_empty_domain = !counted.is_within(&occupied) || (pods_in.len() as i64) < spread.min_domains;
    let fewest = if has_empty_domain { 0 } else { pods_in.values().copied().min().unwrap_or(0) };
    let newcomer = i64::from(selector.matches(pod.labels));
    let crowded = pods_in.iter().filter(|(_, pods)| **pods + newcomer - fewest > spread.max_skew);
    NodeSet::union(crowded.map(|(domain, _)| nodes.with_label(key, domain)))
}
