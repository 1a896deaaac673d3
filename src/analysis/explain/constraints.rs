//! Lists all that narrows or widens where a pod may go.

use std::fmt;

use serde::Serialize;

use crate::facts::Claim;
use crate::scheduler::{AdmittedPod, TolerationOrigin};
use crate::text::listed;

/// One line of the list.
#[derive(Serialize)]
pub struct Constraint {
    pub requires: String,
    /// Where it comes from.
    pub from: String,
}

pub(super) fn of(pod: &AdmittedPod<'_>, claims: &[Claim<'_>]) -> Vec<Constraint> {
    let mut list = Vec::new();
    let mut add =
        |requires: String, from: &dyn fmt::Display| list.push(Constraint { requires, from: from.to_string() });
    for requirement in pod.constraints.hard_requirements() {
        add(requirement.to_string(), &requirement.origin);
    }
    if let Some(name) = pod.node_name {
        add(format!("node name={name}"), &"nodeName");
    }
    for (toleration, origin) in pod.tolerations() {
        // Every pod has the automatic ones, and the API server writes them into a Pod with a time limit.
        if origin != TolerationOrigin::Automatic && toleration.toleration_seconds.is_none() {
            add(format!("tolerates {toleration}"), &origin);
        }
    }
    if !pod.ports.is_empty() {
        let field = if pod.spec.host_network { "hostNetwork" } else { "hostPort" };
        add(format!("host ports {}", listed(&pod.ports)), &field);
    }
    for (resource, amount) in pod.nonzero_requests().filter(|(resource, _)| *resource != "pods") {
        add(format!("{amount} of {resource}"), &"resource requests");
    }
    for claim in claims {
        if let Some(volume) = claim.volume().filter(|volume| !volume.is_unpinned()) {
            let affinity = volume.describe_affinity(|requirement| requirement.to_string());
            add(affinity, &format!("volume {} of claim {}", volume.name(), claim.name));
        }
    }
    for spread in pod.spec.hard_spreads() {
        add(
            format!("a skew of at most {} over {}", spread.max_skew, spread.topology_key),
            &"topologySpreadConstraints",
        );
    }
    for term in &pod.spec.affinity.pod_affinity.required {
        add(format!("with matching pods, by {}", term.topology_key), &"podAffinity");
    }
    for term in &pod.spec.affinity.pod_anti_affinity.required {
        add(format!("away from matching pods, by {}", term.topology_key), &"podAntiAffinity");
    }
    list
}
