//! Which devices a pod would get on a node: the scheduler's verdict on its resource claims and extended resources.
//!
//! Tenants write the claims, so selectors and the search have a limit of their own. Past it the answer is unknown, and
//! the rest of the review goes on.

mod candidates;
mod claims;
mod inventory;
mod miss;
mod search;
mod selectors;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::hash::Hash;

pub use claims::{DeviceClaimState, MissingReference, PodClaim};
pub use miss::DeviceMiss;
pub use search::Allocated;

use self::claims::Request;
use self::inventory::Inventory;
use self::search::{Search, Stop};
use self::selectors::Selectors;
use super::AdmittedPod;
use crate::facts::{Facts, NodeAnswers};
use crate::index::{NodeId, NodeRef, NodeSet, PodRef};
use crate::model::{Kind, Quantity};
use crate::work::{Allowance, Cost, Work};

/// The steps that one pod's selectors and searches may take in a review, which is up to about 50 ms.
const STEPS_IN_A_REVIEW: usize = 1_000_000;
const STEPS_IN_A_COMMAND: usize = 30_000_000;
/// No node holds more pods than this that each have devices of their own.
const MAX_COPIES: i64 = 256;

pub(super) const DEVICE_KINDS: &[Kind] =
    &[Kind::DeviceClass, Kind::DeviceTaintRule, Kind::ResourceSlice, Kind::ResourceClaim];

/// Whose devices count as taken.
#[derive(Clone, Copy)]
pub enum Load<'g> {
    /// No one's.
    Empty,
    /// Those of every claim, unless only these pods use it.
    Without(&'g [PodRef<'g>]),
}

/// All that a pod asks of devices.
pub struct DeviceNeeds<'a> {
    pub claims: Vec<PodClaim<'a>>,
    /// One for each extended resource that a class serves.
    extended: Vec<Request<'a>>,
    names_its_node: bool,
    facts: Facts<'a>,
    selectors: Selectors<'a>,
    steps_left: Cell<usize>,
    /// Why the answer for some node was not known.
    doubt: RefCell<Option<String>>,
}

/// The answer for a set of nodes. A node that is in none of the sets has the devices, or may have them.
#[derive(Default)]
pub struct DeviceVerdicts {
    /// The nodes that a claim's allocation does not reach.
    pub out_of_reach: NodeSet,
    pub lacking: NodeSet,
    /// Those that lack devices and have an invalid pool.
    pub invalid: NodeSet,
    pub unknown: NodeSet,
    /// A node on which the allocator fails. That keeps the pod off every node.
    pub failing: Option<NodeSet>,
}

impl<'a> AdmittedPod<'a> {
    /// See [`DeviceNeeds::doubt`]. It works nothing out.
    pub fn device_doubt(&self) -> Option<String> {
        self.memo.device_needs.get()?.as_ref()?.doubt()
    }

    /// `None` for a pod that needs no device.
    pub fn device_needs(&self) -> Option<&DeviceNeeds<'a>> {
        self.memo.device_needs.get_or_init(|| DeviceNeeds::of(self).map(Box::new)).as_deref()
    }
}

impl DeviceVerdicts {
    pub fn left_of(&self, among: &NodeSet) -> NodeSet {
        if self.failing.is_some() {
            return NodeSet::default();
        }
        among.clone().without(&self.out_of_reach).without(&self.lacking).without(&self.invalid)
    }
}

impl<'a> DeviceNeeds<'a> {
    fn of(pod: &AdmittedPod<'a>) -> Option<Self> {
        let (claims, extended) = (PodClaim::all_of(pod), Request::for_extended_resources(pod));
        if claims.is_empty() && extended.is_empty() {
            return None;
        }
        Some(Self {
            claims,
            extended,
            names_its_node: pod.node_name.is_some(),
            facts: pod.facts,
            selectors: Selectors::default(),
            steps_left: Cell::new(if pod.facts.work.is_limited() { STEPS_IN_A_REVIEW } else { STEPS_IN_A_COMMAND }),
            doubt: RefCell::default(),
        })
    }

    /// Why some node has been taken to have the devices without proof. It completes "It fits, but".
    pub fn doubt(&self) -> Option<String> {
        self.doubt.borrow().clone()
    }

    pub fn verdicts(&self, among: &NodeSet, load: Load<'_>) -> DeviceVerdicts {
        // The pod is refused for that before any node is tried.
        if self.missing().next().is_some() {
            return DeviceVerdicts::default();
        }
        let plan = self.plan(load);
        let mut verdicts = self.recall_or_solve(among, &plan);
        // The scheduler gives this reason only for a node on which it can allocate the other claims.
        verdicts.out_of_reach = verdicts.left_of(among).without(&self.reached_by_allocations(load));
        verdicts
    }

    /// A doubt or an error is not remembered, since its words are about this pod.
    fn recall_or_solve(&self, among: &NodeSet, plan: &Plan<'a>) -> DeviceVerdicts {
        let mut verdicts = DeviceVerdicts::default();
        let relieved = self.nodes_relieved(plan).and(among);
        let question = ("devices", self.question(plan));
        let work_out = |open: &NodeSet| {
            let settled = self.solve(open, plan, &mut verdicts);
            NodeAnswers { settled, sets: vec![verdicts.lacking.clone(), verdicts.invalid.clone()] }
        };
        let sets = self.facts.recall_by_node(question, DEVICE_KINDS, &among.clone().without(&relieved), work_out);
        if let Ok([lacking, invalid]) = <[NodeSet; 2]>::try_from(sets) {
            (verdicts.lacking, verdicts.invalid) = (lacking, invalid);
        }
        self.solve(&relieved, plan, &mut verdicts);
        verdicts
    }

    /// Pods with the same one get the same verdict on a node where nothing is freed for them.
    fn question(&self, plan: &Plan<'a>) -> impl Hash + use<'a> {
        let asks = |request: &Request<'a>| {
            let counts: Vec<(&'a str, i64)> = request.asks.iter().map(|ask| (ask.class, ask.count)).collect();
            let claim = (request.claim_number(), request.claim.map(PodClaim::devices));
            (request.name, counts, claim, self.is_left_to_a_plugin(request))
        };
        let requests: Vec<_> = plan.requests.iter().chain(&self.extended).map(asks).collect();
        (requests, self.names_its_node, plan.freed.is_some(), plan.unknown.is_some())
    }

    /// Pods with the same one get the same `verdicts` under `Load::Empty`.
    pub(super) fn question_of_empty_nodes(&self) -> impl Hash + use<'a> {
        (self.question(&self.plan(Load::Empty)), self.claims.is_empty(), self.missing().next().is_some())
    }

    /// The nodes that reach a device which counts as freed.
    fn nodes_relieved(&self, plan: &Plan<'a>) -> NodeSet {
        let cluster = self.facts.cluster;
        let freed = plan.freed.iter().flatten();
        let nodes: Option<Vec<Vec<NodeId>>> =
            freed.map(|(namespace, name)| cluster.nodes_concerned_by(Kind::ResourceClaim, namespace, name)).collect();
        nodes.map_or_else(|| cluster.nodes.all().clone(), |nodes| nodes.into_iter().flatten().collect())
    }

    /// Searches each node, and gives those for which the answer is sure.
    fn solve(&self, among: &NodeSet, plan: &Plan<'a>, verdicts: &mut DeviceVerdicts) -> NodeSet {
        let cluster = self.facts.cluster;
        let has_shared_slices = cluster.devices().on_node("").next().is_some();
        // Most nodes have no device at all, and get the same answer.
        let mut on_a_bare_node = None;
        let mut sure = NodeSet::default();
        for node in self.facts.work.each(cluster.nodes.iter(among), Cost::COMPARE) {
            let is_bare = !has_shared_slices
                && cluster.devices().on_node(node.name()).next().is_none()
                && self.extended.iter().all(|request| request.is_needed_on(node));
            let solve = || self.search_on(node, plan, |search| search.run());
            match if is_bare { on_a_bare_node.get_or_insert_with(solve).clone() } else { solve() } {
                Ok(()) => {}
                Err(Stop::Lacking | Stop::NamedNode) => verdicts.lacking.insert(node.id),
                Err(Stop::InvalidPool) => verdicts.invalid.insert(node.id),
                Err(Stop::Unknown(why)) => {
                    verdicts.unknown.insert(node.id);
                    self.doubt.borrow_mut().get_or_insert(why);
                    continue;
                }
                Err(Stop::Error(_)) => {
                    verdicts.failing.get_or_insert_with(|| NodeSet::only(node.id));
                    break;
                }
            }
            sure.insert(node.id);
        }
        sure
    }

    /// What the scheduler would allocate on a node; empty unless that is known to succeed.
    pub fn allocate(&self, node: NodeRef<'_>, load: Load<'_>) -> Vec<Allocated<'a>> {
        let allocate = |search: &mut Search<'_, 'a>| search.run().map(|()| search.allocated());
        self.search_on(node, &self.plan(load), allocate).unwrap_or_default()
    }

    /// How many such pods the devices of a node serve; `None` if that is at least `plenty`, or not known.
    pub fn copies_on(&self, node: NodeRef<'_>, load: Load<'_>, plenty: i64) -> Option<i64> {
        let mut plan = self.plan(load);
        // All the pods use the same devices for a claim that they name.
        plan.requests.retain(|request| !request.claim.is_some_and(|claim| claim.is_shared()));
        let count = |search: &mut Search<'_, 'a>| {
            for copies in 0..plenty.min(MAX_COPIES) {
                match search.run() {
                    Ok(()) if search.keep() => {}
                    Err(Stop::Lacking | Stop::InvalidPool) => return Ok(Some(copies)),
                    _ => break,
                }
            }
            Ok(None)
        };
        let listed = self.extended.iter().filter(|request| !request.is_needed_on(node)).filter_map(|request| {
            let has = if let Load::Empty = load {
                node.node.allocatable.amount(request.name)
            } else {
                node.free(request.name)
            };
            has.0.checked_div(Quantity::whole(request.asks.first()?.count).0)
        });
        listed.chain(self.search_on(node, &plan, count).ok().flatten()).min()
    }

    /// Whether all such pods run on one node, since a claim that they share gets devices of that node.
    pub fn is_held_to_one_node(&self, node: NodeRef<'_>) -> bool {
        let is_tied =
            |allocated: &Allocated<'_>| allocated.is_local() && allocated.claim.is_some_and(|it| it.is_shared());
        self.claims.iter().any(|claim| claim.is_shared()) && self.allocate(node, Load::Empty).iter().any(is_tied)
    }

    fn reached_by_allocations(&self, load: Load<'_>) -> NodeSet {
        let allocated = self.claims.iter().filter(|claim| claim.allocation(load).is_some());
        allocated.fold(self.facts.cluster.nodes.all().clone(), |nodes, claim| nodes.and(&claim.reach(self.facts)))
    }

    fn plan(&self, load: Load<'_>) -> Plan<'a> {
        let mut plan = Plan { freed: self.freed_by(load), ..Plan::default() };
        for claim in self.claims.iter().filter(|claim| claim.allocation(load).is_none()) {
            match Request::all_of(*claim, self.facts) {
                Ok(requests) => plan.requests.extend(requests),
                Err(why) => plan.unknown = plan.unknown.or(Some(why)),
            }
        }
        plan
    }

    /// `None` if all claims count as freed.
    fn freed_by(&self, load: Load<'_>) -> Option<BTreeSet<(&'a str, &'a str)>> {
        let Load::Without(gone) = load else { return None };
        let claims = gone.iter().flat_map(|pod| self.facts.claims_of_pod(pod.namespace(), pod.name()));
        let names: BTreeSet<(&str, &str)> = gone.iter().map(|pod| (pod.namespace(), pod.name())).collect();
        let freed = claims.filter(|claim| claims::is_freed_by(claim, |name| names.contains(&name)));
        Some(freed.map(|claim| (claim.meta.namespace.as_str(), claim.meta.name.as_str())).collect())
    }

    /// Calls `look` on a search for the requests that a node has to meet with devices.
    fn search_on<T>(
        &self,
        node: NodeRef<'_>,
        plan: &Plan<'a>,
        look: impl FnOnce(&mut Search<'_, 'a>) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let extended = self.extended.iter().filter(|request| request.is_needed_on(node));
        let requests: Vec<&Request<'a>> = plan.requests.iter().chain(extended).collect();
        if self.names_its_node && !requests.is_empty() {
            return Err(Stop::NamedNode);
        }
        let inventory = if requests.is_empty() { Inventory::default() } else { self.inventory(node, plan, &requests)? };
        let doubt = plan.unknown.clone().or(inventory.doubt.clone());
        let found =
            self.spend(|work| look(&mut Search::new(inventory, &requests, &self.selectors, self.facts, work)))?;
        doubt.map_or(Ok(found), |why| Err(Stop::Unknown(why)))
    }

    fn inventory(&self, node: NodeRef<'_>, plan: &Plan<'a>, requests: &[&Request<'a>]) -> Result<Inventory<'a>, Stop> {
        if self.facts.knows_all(Kind::ResourceSlice) {
            return Ok(Inventory::of(node, plan.freed.as_ref(), self.facts));
        }
        if requests.iter().any(|request| self.is_left_to_a_plugin(request)) {
            return Ok(Inventory::default());
        }
        Err(Stop::Unknown("the cluster's devices are not known, since its ResourceSlices are not".into()))
    }

    /// Without the ResourceSlices: where any node lists a resource, a device plugin is at work, and the other nodes are
    /// taken to have none.
    fn is_left_to_a_plugin(&self, request: &Request<'a>) -> bool {
        let nodes = &self.facts.cluster.nodes;
        request.claim.is_none()
            && !self.facts.knows_all(Kind::ResourceSlice)
            && nodes.largest(request.name, nodes.all()).is_some_and(|most| most.0 > 0)
    }

    /// Pays both out of this pod's steps and out of the review's.
    fn spend<T>(&self, task: impl FnOnce(Work<'_>) -> T) -> T {
        let steps = self.steps_left.get().min(self.facts.work.steps_left().saturating_add(1));
        let allowance = Allowance::in_all(steps as i64);
        let result = task(allowance.work());
        let used = steps - allowance.work().steps_left();
        self.steps_left.set(self.steps_left.get().saturating_sub(used));
        self.facts.work.charge(Cost::steps(used));
        result
    }

    /// The classes, claims and templates that it names, and that do not exist.
    pub fn missing(&self) -> impl Iterator<Item = MissingReference<'a>> {
        self.claims.iter().filter_map(|claim| claim.missing)
    }

    /// The extended resources that devices serve on a node which does not list them.
    pub fn serves(&self, resource: &str) -> bool {
        self.extended.iter().any(|request| request.name == resource)
    }
}

/// The part of a pod's needs that is the same on every node.
#[derive(Default)]
struct Plan<'a> {
    /// Those of the claims that have no allocation.
    requests: Vec<Request<'a>>,
    /// The claims whose devices count as free, each with its namespace; `None` for all.
    freed: Option<BTreeSet<(&'a str, &'a str)>>,
    /// Why a claim's requests are not among `requests`.
    unknown: Option<String>,
}
