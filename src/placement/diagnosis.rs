//! Says what stands between a pod and the nodes that it nearly fits.

use super::filters::NodeSets;
use super::{AdmittedPod, Constraints, NODE_NAME, NodeSet, Nodes, Origin, Requirement};
use crate::model::{LabelTest, Toleration, label};
use crate::syntax::FieldPath;
use crate::text::{count, distance, is_typo_of, listed, nearest, quoted};

/// Only so many terms are searched for the nearest miss.
const MAX_TERMS: usize = 32;

pub struct Miss<'a> {
    pub culprit: Requirement<'a>,
    pub description: String,
}

/// The requirement at which the most promising term loses its last node; `None` if some node matches.
pub fn nearest_miss<'a>(constraints: &Constraints<'a>, nodes: &Nodes) -> Option<Miss<'a>> {
    let mut best: Option<(Vec<&Requirement<'a>>, NodeSet, &Requirement<'a>)> = None;
    for term in constraints.alternatives().take(MAX_TERMS) {
        let (mut met, mut left, mut failed) = (Vec::new(), nodes.all().clone(), Vec::new());
        for requirement in constraints.common().chain(term) {
            let narrowed = nodes.narrow(left.clone(), requirement);
            if narrowed.is_empty() {
                failed.push(requirement);
            } else {
                met.extend((narrowed.len() < left.len()).then_some(requirement));
                left = narrowed;
            }
        }
        // A requirement that no node meets at all is the plainer cause.
        let culprit = failed.iter().find(|r| nodes.matching([**r]).is_empty()).or(failed.first())?;
        if best.as_ref().is_none_or(|(most, ..)| met.len() > most.len()) {
            best = Some((met, left, culprit));
        }
    }
    let (met, left, culprit) = best?;
    let source = match culprit.origin {
        Origin::Annotation(_) | Origin::ClusterDefault | Origin::RuntimeClass => format!(" (from {})", culprit.origin),
        _ => String::new(),
    };
    let description = if nodes.matching([culprit]).is_empty() {
        unmet(culprit, &source, nodes)
    } else {
        let met = listed(met.iter().map(quoted));
        format!("{} {met} ({}), but not {}{source}", have(left.len()), nodes.describe(&left), quoted(culprit))
    };
    Some(Miss { culprit: *culprit, description })
}

/// "1 node has", "2 nodes have".
fn have(nodes: usize) -> String {
    format!("{} {}", count(nodes, "node"), if nodes == 1 { "has" } else { "have" })
}

/// Describes a requirement that no node meets, with the closest thing that nodes do have.
fn unmet(requirement: &Requirement<'_>, source: &str, nodes: &Nodes) -> String {
    let (key, wanted) = (requirement.key, requirement.wanted_values().first().map_or("", |value| value.as_str()));
    if key == NODE_NAME {
        return unknown_node(wanted, nodes);
    }
    if nodes.with_key(key).is_empty() {
        let renamed = if key == label::MASTER_ROLE { Some(label::CONTROL_PLANE_ROLE) } else { label::successor(key) };
        let name = |key: &str| key.rsplit('/').next().unwrap_or(key).to_owned();
        let is_similar = |other: &&str| Some(*other) == renamed || is_typo_of(key, other) || name(key) == name(other);
        let similar = nearest(key, nodes.label_keys().filter(is_similar));
        let instead =
            similar.map(|other| format!("; {} `{other}`", have(nodes.with_key(other).len()))).unwrap_or_default();
        return format!("no node has {}{source}{instead}", quoted(key));
    }
    let closest = nodes.label_values(key).min_by_key(|(value, _)| match requirement.test {
        LabelTest::Gt(bound) | LabelTest::Lt(bound) => {
            value.parse::<i64>().map_or(u64::MAX, |number| number.abs_diff(bound))
        }
        _ => distance(wanted, value) as u64,
    });
    let instead = closest.map(|(value, set)| format!("; {} `{key}={value}`", have(set.len()))).unwrap_or_default();
    format!("no node has {}{source}{instead}", quoted(requirement))
}

/// "there is no node `x`; did you mean `y`?"
pub fn unknown_node(name: &str, nodes: &Nodes) -> String {
    let nearest = nearest(name, nodes.iter(nodes.all()).map(|node| node.name()));
    format!(
        "there is no node {}{}",
        quoted(name),
        nearest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
    )
}

/// For a pod without an eligible node: the field to look at, and what is in the way.
pub fn why_ineligible(pod: &AdmittedPod<'_>, reach: &NodeSets, nodes: &Nodes) -> (FieldPath, String) {
    if let Some(name) = pod.node_name.filter(|_| reach.selected.is_empty()) {
        let mismatch =
            || "the node does not match the pod's own selector or affinity, so its kubelet will refuse the pod".into();
        return (pod.path("nodeName"), nodes.find(name).map_or_else(|| unknown_node(name, nodes), |_| mismatch()));
    }
    if reach.selected.is_empty() {
        return match nearest_miss(&pod.constraints, nodes) {
            Some(Miss { culprit, description }) => {
                (culprit.path(pod.path("")).unwrap_or_else(|| pod.path("")), description)
            }
            None => (pod.path("affinity"), "no term of the required node affinity can match".into()),
        };
    }
    let (among, is_transient) =
        if reach.permitted.is_empty() { (&reach.selected, false) } else { (&reach.suitable, true) };
    let in_the_way = nodes
        .taints()
        .filter(|(taint, set)| taint.is_transient() == is_transient && set.overlaps(among) && !pod.tolerates(taint));
    if let Some((taint, set)) = in_the_way.max_by_key(|(_, set)| (*set).clone().and(among).len()) {
        let advice = if is_transient {
            "that may pass".into()
        } else {
            format!("to run there, tolerate `{}`", Toleration::of(taint))
        };
        let tainted = nodes.describe(&set.clone().and(among));
        return (pod.path("tolerations"), format!("the taint `{taint}` keeps the pod off {tainted}; {advice}"));
    }
    if !reach.suitable.is_empty() {
        return (pod.path(""), format!("every node that suits it is cordoned: {}", nodes.describe(&reach.suitable)));
    }
    for (resource, wanted) in pod.requests().amounts().filter(|(_, amount)| amount.0 > 0) {
        if reach.permitted.is_within(&nodes.smaller_than(resource, wanted)) {
            let most =
                nodes.largest(resource, &reach.permitted).map_or("none".into(), |most| format!("at most {most}"));
            let path = pod.path("containers").index(0).field("resources");
            return (
                path,
                format!("it asks for {wanted} of {}, and the nodes that it may use have {most}", quoted(resource)),
            );
        }
    }
    match pod.topology_keys().find(|key| !reach.permitted.is_within(nodes.with_key(key))) {
        Some(key) => {
            let field = if pod.spec.hard_spreads().any(|spread| spread.topology_key == key) {
                "topologySpreadConstraints"
            } else {
                "affinity"
            };
            (pod.path(field), format!("no node that it may use has the topology key {}", quoted(key)))
        }
        None => (pod.path("containers"), "no single node has enough of all the resources that it asks for".into()),
    }
}
