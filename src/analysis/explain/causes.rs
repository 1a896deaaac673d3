//! Breaks one of the scheduler's reasons down: which taint, which label, whose port.

use std::collections::BTreeMap;
use std::slice;

use crate::index::{NodeId, NodeSet, PodRef};
use crate::model::{Quantity, Spread};
use crate::scheduler::filters::{Filters, Nominee, Reason};
use crate::scheduler::{AdmittedPod, Population, SpreadCounts, Unbindable};
use crate::text::{count, listed, quoted};

const MAX_CAUSES: usize = 8;
/// So many of a pod's requirements are tried as the cause.
const MAX_REQUIREMENTS: usize = 200;

/// Some nodes, and what exactly keeps the pod off them.
pub struct Rejection {
    /// Empty if there is no more to say than the scheduler does.
    pub description: String,
    pub nodes: NodeSet,
}

/// Each node of `rejected` stands once, under the first cause that applies to it.
pub(super) fn of(reason: &Reason, rejected: &NodeSet, filters: &Filters<'_, '_>) -> Vec<Rejection> {
    let mut left = rejected.clone();
    let mut causes = Vec::new();
    for Rejection { description, nodes } in possible_causes(reason, rejected, filters) {
        let nodes = nodes.and(&left);
        if !nodes.is_empty() && causes.len() < MAX_CAUSES {
            left = left.without(&nodes);
            causes.push(Rejection { description, nodes });
        }
    }
    if !left.is_empty() {
        causes.push(Rejection { description: String::new(), nodes: left });
    }
    causes
}

fn possible_causes(reason: &Reason, rejected: &NodeSet, filters: &Filters<'_, '_>) -> Vec<Rejection> {
    let pod = filters.pod;
    let nodes = pod.nodes();
    let mut causes = Vec::new();
    let mut add = |description: String, nodes: NodeSet| causes.push(Rejection { description, nodes });
    match reason {
        Reason::Cordoned => add("is cordoned".into(), rejected.clone()),
        Reason::Taint => {
            for (taint, tainted) in nodes.taints().iter().filter(|(taint, _)| !pod.tolerates(taint)) {
                add(format!("has the taint {taint}"), tainted.clone());
            }
        }
        Reason::Affinity => {
            for requirement in pod.constraints.hard_requirements().take(MAX_REQUIREMENTS) {
                add(
                    format!("does not match {requirement} ({})", requirement.origin),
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
            for Nominee { pod: holder, node } in filters.nominees() {
                if let Some(port) =
                    holder.spec().held_ports().find(|held| pod.ports.iter().any(|own| own.clashes(*held)))
                {
                    add(
                        format!("{port} is kept for {}, which is nominated for it", describe_holder(*holder, pod)),
                        NodeSet::only(*node),
                    );
                }
            }
        }
        Reason::Insufficient(resource) => {
            return of_resource(resource, rejected, filters);
        }
        Reason::ClaimInUse | Reason::VolumeAffinity | Reason::VolumeZone | Reason::NoVolume | Reason::NoStorage => {
            return of_claims(reason, filters);
        }
        Reason::Spread => {
            let spreads = filters.spreads().into_iter();
            return spreads
                .flat_map(|(spread, counted, counts)| of_spread(pod, spread, &counted, &counts, rejected))
                .collect();
        }
        Reason::PodAffinity => return of_affinity(filters),
        Reason::PodAntiAffinity => {
            for term in &pod.spec.affinity.pod_anti_affinity.required {
                let matcher = pod.matcher(term);
                let describe = |pods: &[PodRef<'_>]| {
                    format!("has {} matching {} ({})", count(pods.len(), "pod"), matcher.describe(), names(pods))
                };
                causes.extend(by_domain(filters, &matcher, &term.topology_key, rejected, describe));
            }
        }
        Reason::ExistingAntiAffinity => {
            for (matcher, carriers) in filters.repelling() {
                let describe =
                    |pods: &[PodRef<'_>]| format!("has {}, which avoids {}", names(pods), matcher.describe());
                causes.extend(by_domain(filters, &carriers, &matcher.term.topology_key, rejected, describe));
            }
        }
        Reason::DevicesElsewhere | Reason::InvalidDevicePool | Reason::NoDevices => {
            return of_devices(rejected, filters);
        }
        Reason::DeviceError => add(filters.device_miss(rejected).unwrap_or_default().cause, rejected.clone()),
        Reason::Features => {
            for feature in pod.spec.needed_node_features() {
                add(format!("does not declare {feature}"), pod.nodes_lacking(feature));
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

/// The causes that hold for most nodes come first.
fn of_devices(rejected: &NodeSet, filters: &Filters<'_, '_>) -> Vec<Rejection> {
    let Some(needs) = filters.pod.device_needs() else { return Vec::new() };
    let mut by_cause: BTreeMap<String, NodeSet> = BTreeMap::new();
    for node in filters.pod.nodes().iter(rejected) {
        if let Some(miss) = filters.with_load(|load| needs.miss_on(node, load)) {
            by_cause.entry(miss.cause).or_default().insert(node.id);
        }
    }
    let mut causes: Vec<Rejection> =
        by_cause.into_iter().map(|(description, nodes)| Rejection { description, nodes }).collect();
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.nodes.len()));
    causes
}

/// Room that is held, but that no running pod seems to use, comes first.
fn of_resource(resource: &str, rejected: &NodeSet, filters: &Filters<'_, '_>) -> Vec<Rejection> {
    let pod = filters.pod;
    let nodes = pod.nodes();
    let wanted = pod.requests().amount(resource);
    let held_by = |holder: PodRef<'_>, node: NodeId, purpose: &str| {
        let held = holder.requests().amount(resource);
        let description = format!("{} holds {} {purpose}", describe_holder(holder, pod), held.of(resource));
        (held.0 > 0 && rejected.contains(node)).then(|| Rejection { description, nodes: NodeSet::only(node) })
    };
    let mut causes = Vec::new();
    for Nominee { pod: holder, node } in filters.nominees() {
        causes.extend(held_by(*holder, *node, "as the pod that is nominated for it"));
    }
    if resource != "pods" {
        for holder in pod.facts.cluster.pods.resizing() {
            causes.extend(holder.node().and_then(|node| held_by(holder, node, "while it is being resized")));
        }
    }
    causes.sort_by(|one, other| one.description.cmp(&other.description));
    causes.truncate(MAX_CAUSES - 1);
    let others = rejected.clone().without(&NodeSet::union(causes.iter().map(|cause| &cause.nodes)));
    let most = nodes.most_free(resource, &others);
    let description = if resource == "pods" {
        let limit = nodes.largest(resource, &others).unwrap_or_default();
        format!("is at its limit of {}", count(limit.0 / Quantity::ONE.0, "pod"))
    } else if most.0 == 0 {
        format!("has no {} free", quoted(resource))
    } else {
        format!("has at most {} free, and the pod requests {}", most.of(resource), wanted.shown_as(resource))
    };
    causes.push(Rejection { description, nodes: others });
    causes
}

fn of_claims(reason: &Reason, filters: &Filters<'_, '_>) -> Vec<Rejection> {
    let pod = filters.pod;
    let nodes = pod.nodes();
    let mut causes = Vec::new();
    if *reason == Reason::ClaimInUse {
        for (claim, holder) in filters.claim_holders() {
            let description = format!("claim {claim} is held by {}", describe_holder(holder, pod));
            causes.push(Rejection { description, nodes: nodes.all().clone() });
        }
    }
    for claim in filters.claims {
        let name = &claim.name;
        let unbindable = || Unbindable::of(slice::from_ref(claim), pod.facts);
        let (description, nodes) = match (reason, claim.volume(), claim.unbound()) {
            (Reason::VolumeAffinity, Some(volume), _) => {
                let by_key = volume.driver_zone_key().map(|key| format!(", whose zone is read from the label {key}"));
                (format!("cannot reach claim {name}{}", by_key.unwrap_or_default()), nodes.except(&volume.nodes(nodes)))
            }
            (Reason::VolumeZone, Some(volume), _) => {
                (format!("is outside the zone of claim {name}"), volume.outside_zone(nodes))
            }
            (Reason::NoVolume, _, Some(unbound)) => {
                let class = quoted(unbound.class_name);
                (format!("the class {class} has no volume for claim {name} here"), unbindable().no_volume)
            }
            (Reason::NoStorage, _, Some(unbound)) => (
                format!("has no room for the {} of claim {name}", unbound.spec.size().notation()),
                unbindable().no_room,
            ),
            _ => continue,
        };
        causes.push(Rejection { description, nodes });
    }
    causes
}

/// One for each of the first few domains that have too many pods.
fn of_spread(
    pod: &AdmittedPod<'_>,
    spread: &Spread,
    counted: &NodeSet,
    counts: &SpreadCounts<'_>,
    rejected: &NodeSet,
) -> Vec<Rejection> {
    let nodes = pod.nodes();
    let key = spread.topology_key.as_str();
    let Some(selector) = pod.spread_selector(spread) else { return Vec::new() };
    let emptiest = counted.clone().without(&counts.pods.nodes_above(counts.fewest));
    let floor = match nodes.values_in_order(key, &emptiest).next() {
        Some(domain) => format!("{key}={domain} has {}", counts.fewest),
        None => "`minDomains` keeps the minimum at 0".into(),
    };
    let crowded = counts.too_crowded(spread.max_skew()).and(rejected);
    let cause = |domain: &str| Rejection {
        description: format!(
            "{key}={domain} has {} matching {} and {floor}: the skew would be {}, above {}",
            count(counts.pods.in_domain(domain), "pod"),
            quoted(&selector),
            counts.pods.in_domain(domain) + counts.newcomer - counts.fewest,
            spread.max_skew()
        ),
        nodes: nodes.with_label(key, domain).clone(),
    };
    nodes.values_in_order(key, &crowded).take(MAX_CAUSES).map(cause).collect()
}

fn of_affinity(filters: &Filters<'_, '_>) -> Vec<Rejection> {
    let pod = filters.pod;
    let nodes = pod.nodes();
    let mut causes = Vec::new();
    for term in &pod.spec.affinity.pod_affinity.required {
        let key = term.topology_key.as_str();
        causes.push(Rejection { description: format!("has no label {key}"), nodes: nodes.except(nodes.with_key(key)) });
        let matcher = pod.matcher(term);
        let near = filters.present(&matcher, key).nodes_above(0);
        let peers = filters.present_on(&matcher, &matcher.pods().into_iter().filter_map(PodRef::node).collect());
        let hosts: NodeSet = peers.iter().filter_map(|other| other.node()).collect();
        let description = match peers.len() {
            0 => format!("no running pod matches {}", matcher.describe()),
            found => format!(
                "shares no {key} with the {} matching {} (on {})",
                count(found, "pod"),
                matcher.describe(),
                nodes.list_names(&hosts)
            ),
        };
        causes.push(Rejection { description, nodes: nodes.except(&near) });
    }
    let description = "has no pod near it that matches all the terms at once, as the scheduler demands".into();
    causes.push(Rejection { description, nodes: nodes.all().clone() });
    causes
}

/// One for each of the first few domains of `rejected` in which any of these pods run.
fn by_domain<'a>(
    filters: &Filters<'_, 'a>,
    population: &impl Population<'a>,
    key: &'a str,
    rejected: &NodeSet,
    describe: impl Fn(&[PodRef<'_>]) -> String,
) -> Vec<Rejection> {
    let nodes = filters.pod.nodes();
    let counts = filters.present(population, key);
    let (occupied, hosts) = (counts.nodes_above(0).and(rejected), counts.hosts());
    let cause = |domain: &str| {
        let members = nodes.with_label(key, domain);
        let pods = filters.present_on(population, &hosts.clone().and(members));
        Rejection { description: format!("{key}={domain} {}", describe(&pods)), nodes: members.clone() }
    };
    nodes.values_in_order(key, &occupied).take(MAX_CAUSES).map(cause).collect()
}

fn names(pods: &[PodRef<'_>]) -> String {
    let mut names: Vec<String> = pods.iter().map(|pod| format!("{}/{}", pod.namespace(), pod.name())).collect();
    names.sort();
    listed(names)
}

fn describe_holder(holder: PodRef<'_>, pod: &AdmittedPod<'_>) -> String {
    let own = if pod.facts.cluster.belongs_to(holder, pod.object) { ", one of its own pods" } else { "" };
    let state = if holder.is_terminating() { ", terminating" } else { "" };
    format!("{}/{}{own}{state}", holder.namespace(), holder.name())
}
