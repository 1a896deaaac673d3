//! Breaks one of the scheduler's reasons down: which taint, which label, whose port.

use crate::facts::Claim;
use crate::index::{NodeSet, PodRef};
use crate::model::Quantity;
use crate::scheduler::AdmittedPod;
use crate::scheduler::filters::Reason;

const MAX_CAUSES: usize = 8;
/// So many of a pod's requirements are tried as the cause.
const MAX_REQUIREMENTS: usize = 200;

/// Some nodes, and what exactly keeps the pod off them.
pub struct Cause {
    /// Empty if there is no more to say than the scheduler does.
    pub description: String,
    pub nodes: NodeSet,
}

/// Each node of `rejected` stands once, under the first cause that applies to it.
pub(super) fn of(reason: &Reason, rejected: &NodeSet, pod: &AdmittedPod<'_>, claims: &[Claim<'_>]) -> Vec<Cause> {
    let mut left = rejected.clone();
    let mut causes = Vec::new();
    for Cause { description, nodes } in possible_causes(reason, rejected, pod, claims) {
        let nodes = nodes.and(&left);
        if !nodes.is_empty() && causes.len() < MAX_CAUSES {
            left = left.without(&nodes);
            causes.push(Cause { description, nodes });
        }
    }
    if !left.is_empty() {
        causes.push(Cause { description: String::new(), nodes: left });
    }
    causes
}

fn possible_causes(reason: &Reason, rejected: &NodeSet, pod: &AdmittedPod<'_>, claims: &[Claim<'_>]) -> Vec<Cause> {
    let nodes = pod.nodes();
    let mut causes = Vec::new();
    let mut add = |description: String, nodes: NodeSet| causes.push(Cause { description, nodes });
    match reason {
        Reason::Taint => {
            for (taint, tainted) in nodes.taints().filter(|(taint, _)| !pod.tolerates(taint)) {
                add(taint.to_string(), tainted.clone());
            }
        }
        Reason::Affinity => {
            for requirement in pod.constraints.hard_requirements().take(MAX_REQUIREMENTS) {
                add(
                    format!("fails {requirement} ({})", requirement.origin),
                    nodes.except(&nodes.matching([requirement], pod.facts.work)),
                );
            }
        }
        Reason::Ports => {
            for node in nodes.first(rejected, MAX_CAUSES) {
                for (holder, port) in pod.facts.cluster.port_holders(node.id, &pod.ports, pod.facts.work) {
                    add(format!("{port} is held by {}", describe_holder(holder, pod)), NodeSet::only(node.id));
                }
            }
        }
        Reason::Insufficient(resource) => {
            let most = nodes.iter(rejected).map(|node| node.free(resource)).fold(Quantity(0), Quantity::max);
            add(format!("needs {}, and at most {most} is free", pod.requests().amount(resource)), rejected.clone());
        }
        Reason::VolumeAffinity => {
            for claim in claims {
                if let Some(volume) = claim.volume() {
                    add(format!("cannot reach claim {}", claim.name), nodes.except(&volume.nodes(nodes)));
                }
            }
        }
        Reason::SpreadLabel => {
            for key in pod.topology_keys() {
                add(format!("has no label {key}"), nodes.except(nodes.with_key(key)));
            }
        }
        _ => {}
    }
    causes
}

fn describe_holder(holder: PodRef<'_>, pod: &AdmittedPod<'_>) -> String {
    let own = if pod.facts.cluster.belongs_to(holder, pod.object) { ", one of its own pods" } else { "" };
    let state = if holder.is_terminating() { ", terminating" } else { "" };
    format!("{}/{}{own}{state}", holder.namespace(), holder.name())
}
