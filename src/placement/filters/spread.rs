//! The filter for topology spread constraints.

use foldhash::HashMap;

use super::inter_pod::with_label_keys;
use super::{Absent, Reason, repelling};
use crate::model::Spread;
use crate::placement::{AdmittedPod, Cluster, NodeSet};

pub(super) fn refusals(
    pod: &AdmittedPod<'_>,
    selected: &NodeSet,
    absent: &Absent<'_>,
    cluster: &Cluster,
) -> Vec<(Reason, NodeSet)> {
    let nodes = &cluster.nodes;
    if pod.spec.hard_spreads().next().is_none() {
        return Vec::new();
    }
    // A node counts only if it has the keys of all constraints.
    let labelled =
        pod.spec.hard_spreads().fold(nodes.all().clone(), |set, spread| set.and(nodes.with_key(&spread.topology_key)));
    let refusals = pod.spec.hard_spreads().flat_map(|spread| {
        let mut counted = labelled.clone();
        if spread.node_affinity_policy != "Ignore" {
            counted = counted.and(selected);
        }
        if spread.node_taints_policy == "Honor" {
            counted = counted.without(&repelling(pod, nodes, |_| true));
        }
        let unlabelled = nodes.all().clone().without(nodes.with_key(&spread.topology_key));
        [(Reason::SpreadLabel, unlabelled), (Reason::Spread, too_crowded(pod, spread, &counted, absent, cluster))]
    });
    refusals.collect()
}

/// The nodes in domains where one more pod would exceed `maxSkew`.
fn too_crowded(
    pod: &AdmittedPod<'_>,
    spread: &Spread,
    counted: &NodeSet,
    absent: &Absent<'_>,
    cluster: &Cluster,
) -> NodeSet {
    let (nodes, key) = (&cluster.nodes, spread.topology_key.as_str());
    let Some(selector) = &spread.label_selector else { return NodeSet::default() };
    let selector = with_label_keys(selector, &spread.match_label_keys, &[], pod.labels);
    // The scheduler counts no pod for an empty selector.
    if selector.is_empty() {
        return NodeSet::default();
    }
    let mut pods_in: HashMap<&str, i64> = HashMap::default();
    for other in cluster
        .pods
        .matching(pod.namespace(), &selector)
        .filter(|other| !other.is_terminating() && !absent.contains(*other))
    {
        let node = other.occupied_node().filter(|node| counted.contains(*node));
        if let Some(domain) = node.and_then(|node| nodes.get(node)?.label(key)) {
            *pods_in.entry(domain).or_default() += 1;
        }
    }
    let occupied = NodeSet::union(pods_in.keys().map(|domain| nodes.with_label(key, domain)));
    let has_no_empty_domain = counted.is_within(&occupied) && pods_in.len() as i64 >= spread.min_domains;
    let fewest = pods_in.values().copied().min().filter(|_| has_no_empty_domain).unwrap_or(0);
    let newcomer = i64::from(selector.matches(pod.labels));
    let crowded = pods_in.iter().filter(|(_, pods)| **pods + newcomer - fewest > spread.max_skew);
    NodeSet::union(crowded.map(|(domain, _)| nodes.with_label(key, domain)))
}
