//! The filters for a node itself: its name, labels, taints, ports and resources.

use super::{Filters, Reason, Rejections};
use crate::constraints::NODE_NAME;
use crate::index::NodeSet;
use crate::model::LabelTest;
use crate::scheduler::{AdmittedPod, Heeding, selected_by};

/// If every required term names its node through `matchFields`, the scheduler looks at no other.
pub(super) fn shortlist<'a>(pod: &AdmittedPod<'a>) -> Option<Vec<&'a str>> {
    if pod.constraints.required.is_empty() {
        return None;
    }
    let mut shortlist = Vec::new();
    for term in &pod.constraints.required {
        let mut names = term.iter().filter_map(|requirement| match (requirement.key, requirement.test) {
            (NODE_NAME, LabelTest::In([name])) => Some(name.as_str()),
            _ => None,
        });
        let first = names.next()?;
        if names.all(|name| name == first) {
            shortlist.push(first);
        }
    }
    Some(shortlist)
}

pub(super) fn shortlisted(filters: &Filters<'_, '_>) -> Rejections {
    let nodes = filters.pod.nodes();
    let Some(names) = shortlist(filters.pod) else { return Vec::new() };
    let named: NodeSet = names.into_iter().filter_map(|name| Some(nodes.find(name)?.id)).collect();
    vec![(Reason::NotNamed, nodes.except(&named))]
}

pub(super) fn unschedulable(filters: &Filters<'_, '_>) -> Rejections {
    vec![(Reason::Cordoned, filters.pod.closed_nodes())]
}

pub(super) fn node_name(filters: &Filters<'_, '_>) -> Rejections {
    let nodes = filters.pod.nodes();
    let Some(name) = filters.pod.node_name else { return Vec::new() };
    vec![(Reason::NodeName, nodes.except(&nodes.named(name)))]
}

pub(super) fn taints(filters: &Filters<'_, '_>) -> Rejections {
    vec![(Reason::Taint, filters.pod.repelling_nodes(Heeding::All))]
}

pub(super) fn node_affinity(filters: &Filters<'_, '_>) -> Rejections {
    let nodes = filters.pod.nodes();
    vec![(Reason::Affinity, nodes.except(&selected_by(&filters.pod.constraints, filters.pod.facts)))]
}

pub(super) fn ports(filters: &Filters<'_, '_>) -> Rejections {
    let cluster = filters.pod.facts.cluster;
    let work = filters.pod.facts.work;
    let wanted = &filters.pod.ports;
    if wanted.is_empty() {
        return Vec::new();
    }
    let mut taken = cluster.ports.taken(wanted, work);
    for node in filters.absent.nodes() {
        if cluster.port_holders(node, wanted, work).iter().all(|(holder, _)| filters.absent.contains(*holder)) {
            taken.remove(node);
        }
    }
    vec![(Reason::Ports, taken)]
}

/// One reason for each resource of which the node has too little left. A node of unknown size has enough.
pub(super) fn resources(filters: &Filters<'_, '_>, among: &NodeSet) -> Rejections {
    let (nodes, work) = (filters.pod.nodes(), filters.pod.facts.work);
    let mut rejections = Vec::new();
    for (resource, wanted) in work.each(filters.pod.node_requests(), 40) {
        let mut short = nodes.short_of(resource, wanted, among, work);
        for node in filters.absent.nodes().filter_map(|node| nodes.get(node)) {
            let freed = filters.absent.on(node.id).iter().map(|pod| pod.requests().amount(resource).0);
            if freed.fold(node.free(resource).0, i64::saturating_add) >= wanted.0 {
                short.remove(node.id);
            }
        }
        rejections.push((Reason::Insufficient(resource.into()), short));
    }
    rejections
}
