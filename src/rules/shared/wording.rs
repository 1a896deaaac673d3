//! Phrases that rules of several families use.

use crate::admission::{BoundPod, Context};
use crate::index::{NodeSet, Tainted};
use crate::model::Toleration;
use crate::text::{count, listed};

/// "2 pods run on m1 and m2 today (web-1 and web-2)", for those of an audited object that are on `nodes`.
pub fn describe_residents(cx: &Context<'_>, nodes: &NodeSet) -> Option<String> {
    let residents = cx.provenance.pods().bound.iter();
    let there: Vec<&BoundPod<'_>> = residents.filter(|resident| nodes.contains(resident.node)).collect();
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
