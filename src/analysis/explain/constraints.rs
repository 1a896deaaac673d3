//! Lists all that narrows or widens where a pod may go.

use std::fmt;

use serde::Serialize;

use crate::facts::Claim;
use crate::model::NO_DEFAULTS;
use crate::scheduler::Priority;
use crate::scheduler::{AdmittedPod, TolerationOrigin};
use crate::text::{listed, quoted};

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
    for (taint, _) in pod
        .nodes()
        .taints()
        .iter()
        .filter(|(taint, _)| pod.tolerates_its_resources && pod.is_named_after_a_resource(taint))
    {
        add(format!("tolerates {taint}"), &"added by the API server for that resource");
    }
    let written = pod.spec.requests(&NO_DEFAULTS, pod.overhead);
    for (resource, amount) in pod.nonzero_requests().filter(|(resource, _)| *resource != "pods") {
        let from = if written.amount(resource) == amount {
            "resource requests"
        } else {
            "resource requests, with a LimitRange's defaults"
        };
        add(format!("{} of {resource}", amount.shown_as(resource)), &from);
    }
    if let Some(Priority { class, value, .. }) = Priority::of(pod).filter(|priority| !priority.class.is_empty()) {
        add(format!("priority {value}"), &format!("PriorityClass {class}"));
    }
    for claim in claims {
        if let Some(volume) = claim.volume().filter(|volume| !volume.is_unpinned()) {
            let affinity = volume.describe_affinity(|requirement| requirement.to_string());
            add(affinity, &format!("volume {} of claim {}", volume.name(), claim.name));
        }
        if let Some(unbound) = claim.unbound().filter(|unbound| unbound.spec.is_described()) {
            let class = match unbound.class_name {
                "" if unbound.wants_default => "the default class".into(),
                "" => "no class".into(),
                name => format!("the class {name}"),
            };
            add(
                format!("a volume of {}, of {class}", unbound.spec.size().notation()),
                &format!("claim {}", claim.name),
            );
        }
    }
    for spread in pod.spec.hard_spreads() {
        let pods = pod.spread_selector(spread).map_or("no pods".into(), quoted);
        add(
            format!("a skew of at most {} over {}, for {pods}", spread.max_skew(), spread.topology_key),
            &"topologySpreadConstraints",
        );
    }
    for term in &pod.spec.affinity.pod_affinity.required {
        add(format!("with {}, by {}", pod.matcher(term).describe(), term.topology_key), &"podAffinity");
    }
    for term in &pod.spec.affinity.pod_anti_affinity.required {
        add(format!("away from {}, by {}", pod.matcher(term).describe(), term.topology_key), &"podAntiAffinity");
    }
    list
}
