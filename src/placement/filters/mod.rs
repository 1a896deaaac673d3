//! kube-scheduler's filters, in its order and with its words (Kubernetes 1.34).

mod inter_pod;
mod node;
mod spread;

use std::collections::BTreeMap;
use std::fmt;

use foldhash::HashMap;

pub use inter_pod::PodMatcher;
pub use node::*;

use super::volumes::Claim;
use super::{AdmittedPod, Facts, NODE_NAME, NodeId, NodeRef, NodeSet, Nodes, PodRef};
use crate::model::LabelTest;
use crate::text::Str;

/// Why a node was refused, in the order in which the filters run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// Every required term names nodes, and this is none of them.
    NotNamed,
    Cordoned,
    NodeName,
    Taint,
    Affinity,
    Ports,
    Insufficient(Str),
    VolumeAffinity,
    VolumeZone,
    SpreadLabel,
    Spread,
    PodAffinity,
    PodAntiAffinity,
    ExistingAntiAffinity,
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::NotNamed => "node(s) didn't satisfy plugin(s) [NodeAffinity]",
            Self::Cordoned => "node(s) were unschedulable",
            Self::NodeName => "node(s) didn't match the requested node name",
            Self::Taint => "node(s) had untolerated taint(s)",
            Self::Affinity => "node(s) didn't match Pod's node affinity/selector",
            Self::Ports => "node(s) didn't have free ports for the requested pod ports",
            Self::Insufficient(resource) if resource == "pods" => "Too many pods",
            Self::Insufficient(resource) => return write!(out, "Insufficient {resource}"),
            Self::VolumeAffinity => "node(s) didn't match PersistentVolume's node affinity",
            Self::VolumeZone => "node(s) had no available volume zone",
            Self::SpreadLabel => "node(s) didn't match pod topology spread constraints (missing required label)",
            Self::Spread => "node(s) didn't match pod topology spread constraints",
            Self::PodAffinity => "node(s) didn't match pod affinity rules",
            Self::PodAntiAffinity => "node(s) didn't match pod anti-affinity rules",
            Self::ExistingAntiAffinity => "node(s) didn't satisfy existing pods anti-affinity rules",
        })
    }
}

/// What the scheduler makes of one pod.
#[derive(Debug, Default)]
pub struct FilterResult {
    pub feasible: NodeSet,
    /// A node stands under the first filter that it fails; under several reasons only for resources.
    pub rejected: BTreeMap<Reason, NodeSet>,
    /// Why the pod was refused before any node was tried.
    pub refusal: Option<String>,
}

impl FilterResult {
    /// The first sentence of the scheduler's message; `None` if a node fits.
    pub fn message(&self, nodes: &Nodes) -> Option<String> {
        if !self.feasible.is_empty() {
            return None;
        }
        if !nodes.are_known() {
            return Some("no nodes available to schedule pods".into());
        }
        // The scheduler sorts these as strings, the count included.
        let mut counts: Vec<String> =
            self.rejected.iter().map(|(reason, set)| format!("{} {reason}", set.len())).collect();
        counts.sort();
        let reasons = self.refusal.clone().unwrap_or_else(|| counts.join(", "));
        Some(format!("0/{} nodes are available: {reasons}.", nodes.all().len()))
    }
}

/// Pods that are in the index, but are to be taken as gone.
#[derive(Default)]
pub struct Absent<'a>(HashMap<NodeId, Vec<PodRef<'a>>>);

impl<'a> Absent<'a> {
    pub fn new(pods: &[PodRef<'a>]) -> Self {
        let mut absent = Self::default();
        pods.iter()
            .filter_map(|pod| Some((pod.occupied_node()?, *pod)))
            .for_each(|(node, pod)| absent.0.entry(node).or_default().push(pod));
        absent
    }

    fn on(&self, node: Option<NodeId>) -> &[PodRef<'a>] {
        node.and_then(|node| self.0.get(&node)).map_or(&[], Vec::as_slice)
    }

    fn contains(&self, pod: PodRef<'_>) -> bool {
        self.on(pod.node()).iter().any(|gone| gone.is(pod))
    }
}

/// The filters prepared for one pod. All but the one for resources are sets of refused nodes.
pub struct Filters<'p, 'a> {
    pod: &'p AdmittedPod<'a>,
    nodes: &'p Nodes,
    before_resources: Vec<(Reason, NodeSet)>,
    after_resources: Vec<(Reason, NodeSet)>,
    refusal: Option<String>,
    absent: Absent<'p>,
}

impl<'p, 'a> Filters<'p, 'a> {
    pub fn new(pod: &'p AdmittedPod<'a>, claims: &[Claim<'_>], facts: Facts<'p>) -> Self {
        Self::without(pod, claims, Absent::default(), facts)
    }

    pub fn without(pod: &'p AdmittedPod<'a>, claims: &[Claim<'_>], absent: Absent<'p>, facts: Facts<'p>) -> Self {
        let nodes = &facts.cluster.nodes;
        let all_but = |allowed: &NodeSet| nodes.all().clone().without(allowed);
        let named = |name: &str| nodes.find(name).map(|node| node.id);
        let shortlist = shortlist(pod);
        let refusal = shortlist.as_ref().filter(|names| names.is_empty()).map(|_| "pod affinity terms conflict".into());
        let selected = selected(&pod.constraints, nodes);
        let is_freed = |node: &NodeId| {
            facts.cluster.port_holders(*node, &pod.ports).iter().all(|(holder, _)| absent.contains(*holder))
        };
        let ports_taken =
            facts.cluster.ports.taken(&pod.ports).without(&absent.0.keys().copied().filter(is_freed).collect());
        let before_resources = [
            shortlist.map(|names| (Reason::NotNamed, all_but(&names.into_iter().filter_map(named).collect()))),
            Some((Reason::Cordoned, cordoned_against(pod, nodes))),
            pod.node_name.map(|name| (Reason::NodeName, all_but(&named(name).into_iter().collect()))),
            Some((Reason::Taint, repelling(pod, nodes, |_| true))),
            Some((Reason::Affinity, all_but(&selected))),
            Some((Reason::Ports, ports_taken)),
        ];
        let volumes = || claims.iter().filter_map(Claim::volume);
        let mut after_resources: Vec<_> =
            volumes().map(|v| (Reason::VolumeAffinity, all_but(&v.nodes(nodes)))).collect();
        after_resources.extend(volumes().map(|volume| (Reason::VolumeZone, volume.outside_zone(nodes))));
        after_resources.extend(spread::refusals(pod, &selected, &absent, facts.cluster));
        after_resources.extend(inter_pod::refusals(pod, &absent, facts));
        Self {
            pod,
            nodes,
            before_resources: before_resources.into_iter().flatten().collect(),
            after_resources,
            refusal,
            absent,
        }
    }

    pub fn run(&self) -> FilterResult {
        if self.refusal.is_some() {
            return FilterResult { refusal: self.refusal.clone(), ..FilterResult::default() };
        }
        let mut outcome = FilterResult { feasible: self.nodes.all().clone(), ..FilterResult::default() };
        apply(&self.before_resources, &mut outcome);
        for node in self.nodes.iter(&outcome.feasible.clone()) {
            for resource in self.shortages(node) {
                outcome.rejected.entry(Reason::Insufficient(resource.into())).or_default().insert(node.id);
                outcome.feasible.remove(node.id);
            }
        }
        apply(&self.after_resources, &mut outcome);
        outcome
    }

    /// The nodes that pass all filters but the one for resources, which is the costly one.
    pub fn candidates(&self) -> NodeSet {
        let refused = self.before_resources.iter().chain(&self.after_resources);
        refused.fold(self.nodes.all().clone(), |left, (_, refused)| left.without(refused))
    }

    pub fn has_room(&self, node: NodeRef<'_>) -> bool {
        self.shortages(node).next().is_none()
    }

    /// The resources of which the node has too little left.
    fn shortages(&self, node: NodeRef<'_>) -> impl Iterator<Item = &str> {
        let (is_sized, gone) = (!node.node.allocatable.is_empty(), self.absent.on(Some(node.id)));
        let free = move |name: &str| {
            gone.iter().fold(node.free(name).0, |free, pod| free.saturating_add(pod.requests().amount(name).0))
        };
        let wanted = self.pod.requests().amounts();
        wanted.filter(move |(name, amount)| is_sized && amount.0 > 0 && amount.0 > free(name)).map(|(name, _)| name)
    }
}

fn apply(stages: &[(Reason, NodeSet)], outcome: &mut FilterResult) {
    for (reason, refused) in stages {
        let newly = outcome.feasible.clone().and(refused);
        if !newly.is_empty() {
            outcome.feasible = std::mem::take(&mut outcome.feasible).without(refused);
            let so_far = outcome.rejected.remove(reason).unwrap_or_default();
            outcome.rejected.insert(reason.clone(), so_far.or(&newly));
        }
    }
}

/// If every required term names its node through `matchFields`, the scheduler looks at no other.
fn shortlist<'a>(pod: &AdmittedPod<'a>) -> Option<Vec<&'a str>> {
    let mut shortlist = Vec::new();
    for term in &pod.constraints.required {
        let naming = term.iter().filter(|requirement| requirement.key == NODE_NAME);
        let mut names =
            naming.filter_map(|r| if let LabelTest::In([name]) = r.test { Some(name.as_str()) } else { None });
        let first = names.next()?;
        if names.all(|name| name == first) {
            shortlist.push(first);
        }
    }
    (!pod.constraints.required.is_empty()).then_some(shortlist)
}
