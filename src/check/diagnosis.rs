//! Puts into words what rules of several families have to say about nodes.

use crate::admission::{Context, Resident};
use crate::constraints::{Constraints, NODE_NAME, Origin, Requirement};
use crate::facts::Facts;
use crate::index::{NodeSet, Tainted};
use crate::model::{Kind, LabelTest, NODE_POOL_LABEL, Toleration, label};
use crate::text::{Str, count, is_typo_of, listed, nearest, quoted};
use crate::work::Cost;

/// Only so many terms are searched for the nearest miss.
const MAX_TERMS: usize = 32;

/// The requirement that leaves a pod without a node, and what nodes have instead.
pub struct Miss<'a> {
    pub offending: Requirement<'a>,
    pub description: String,
}

/// How far one term gets.
struct Attempt<'a> {
    /// The requirements that narrowed the nodes down, and the nodes that meet them all.
    met: Vec<Requirement<'a>>,
    left: NodeSet,
    offending: Requirement<'a>,
}

/// The requirement at which the most promising term loses its last node; `None` if some node matches.
pub fn nearest_miss<'a>(constraints: &Constraints<'a>, facts: Facts<'_>) -> Option<Miss<'a>> {
    let nodes = &facts.cluster.nodes;
    let mut best: Option<Attempt<'a>> = None;
    for term in constraints.alternatives().take(MAX_TERMS) {
        let attempt = attempt(constraints.common().chain(term).copied(), facts)?;
        if best.as_ref().is_none_or(|best| attempt.met.len() > best.met.len()) {
            best = Some(attempt);
        }
    }
    let Attempt { met, left, offending } = best?;
    let source = match offending.origin {
        Origin::Annotation(_) | Origin::ClusterDefault | Origin::RuntimeClass => {
            format!(" (from {})", offending.origin)
        }
        _ => String::new(),
    };
    let description = if nodes.matching([&offending], facts.work).is_empty() {
        facts.work.charge(Cost::SUGGESTION);
        describe_unmet(&offending, &source, facts)
    } else {
        let met = listed(met.iter().map(quoted));
        format!("{} {met}{}, but not {}{source}", have(left.len()), facts.names_in_brackets(&left), quoted(offending))
    };
    Some(Miss { offending, description })
}

/// `None` if some node meets all the requirements.
fn attempt<'a>(requirements: impl Iterator<Item = Requirement<'a>>, facts: Facts<'_>) -> Option<Attempt<'a>> {
    let nodes = &facts.cluster.nodes;
    let mut met = Vec::new();
    let mut failed = Vec::new();
    let mut left = nodes.all().clone();
    for requirement in facts.work.each(requirements, nodes.set_cost() * 3) {
        let narrowed = nodes.narrow(left.clone(), &requirement, facts.work);
        if narrowed.is_empty() {
            failed.push(requirement);
        } else if narrowed.len() < left.len() {
            met.push(requirement);
            left = narrowed;
        }
    }
    // A requirement that no node meets at all is the plainer cause.
    let is_unmet = |requirement: &&Requirement<'a>| nodes.matching([*requirement], facts.work).is_empty();
    let offending = *failed.iter().find(is_unmet).or(failed.first())?;
    Some(Attempt { met, left, offending })
}

/// "1 node has", "2 nodes have".
fn have(nodes: usize) -> String {
    format!("{} {}", count(nodes, "node"), if nodes == 1 { "has" } else { "have" })
}

/// Describes a requirement that no node meets, with the closest thing that nodes do have.
fn describe_unmet(requirement: &Requirement<'_>, source: &str, facts: Facts<'_>) -> String {
    let nodes = &facts.cluster.nodes;
    let key = requirement.key;
    let wanted = requirement.wanted_values().first().map_or("", Str::as_str);
    if key == NODE_NAME {
        return facts.describe_unknown_node(wanted);
    }
    if nodes.with_key(key).is_empty() {
        let is_similar = |other: &&str| {
            label::replacement(key) == Some(*other)
                || is_typo_of(key, other)
                || label::without_prefix(key) == label::without_prefix(other)
        };
        let similar = nearest(key, nodes.label_keys().filter(is_similar));
        let similar =
            similar.filter(|other| label::replacement(key) == Some(*other) || facts.shows_near_miss(key, other));
        let instead = similar.map(|other| format!("; {} `{other}`", have(nodes.with_key(other).len())));
        return format!("no node has {}{source}{}", quoted(key), instead.unwrap_or_default());
    }
    let values = nodes.label_values(key).map(|(value, _)| value.as_str());
    let closest = match requirement.test {
        LabelTest::Gt(bound) | LabelTest::Lt(bound) => {
            values.min_by_key(|value| value.parse::<i64>().map_or(u64::MAX, |number| number.abs_diff(bound)))
        }
        _ => nearest(wanted, values),
    };
    let closest = closest.filter(|value| facts.shows_near_miss(wanted, value));
    let instead = closest.map(|value| format!("; {} `{key}={value}`", have(nodes.with_label(key, value).len())));
    format!("no node has {}{source}{}", quoted(requirement), instead.unwrap_or_default())
}

/// A remark for facts that have nodes of Karpenter's, but no pool.
pub fn unseen_pools(facts: Facts<'_>) -> Option<&'static str> {
    let runs_karpenter = !facts.cluster.nodes.with_key(NODE_POOL_LABEL).is_empty();
    let is_unseen = runs_karpenter && !facts.knows(Kind::NodePool) && facts.written_pools().is_empty();
    is_unseen.then_some("Karpenter may add a node, but its NodePools are not among the facts")
}

/// "2 pods run on m1 and m2 today (web-1 and web-2)", for those of an audited object that are on `nodes`.
pub fn describe_residents(cx: &Context<'_>, nodes: &NodeSet) -> Option<String> {
    let residents = cx.provenance.residents().iter();
    let there: Vec<&Resident<'_>> = residents.filter(|resident| nodes.contains(resident.node)).collect();
    if there.is_empty() {
        return None;
    }
    let verb = if there.len() == 1 { "runs" } else { "run" };
    let hosts = cx.facts.describe_nodes(&there.iter().map(|pod| pod.node).collect());
    let names = listed(there.iter().map(|pod| pod.name));
    Some(format!("{} {verb} on {hosts} today ({names})", count(there.len(), "pod")))
}

/// "the control-plane taint `key`", if a toleration opens one: of its nodes' `real` taints, or else of the policy's.
pub fn describe_opened_taint(cx: &Context<'_>, real: &[Tainted<'_>], toleration: &Toleration) -> Option<String> {
    let control_plane = &cx.policy().control_plane;
    let opened = real.iter().find(|(taint, _)| toleration.tolerates(taint));
    let key = opened.map(|(taint, _)| taint.key.as_str()).or_else(|| control_plane.taint_opened_by(toleration))?;
    let is_known_to_reader = key == toleration.key || control_plane.taints.iter().any(|marker| marker.key == key);
    if is_known_to_reader || cx.facts.shows_cluster() {
        return Some(format!("the control-plane taint `{key}`"));
    }
    Some("a taint of the control plane".into())
}
