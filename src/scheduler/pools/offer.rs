//! Takes a node that one pool could add through the filters, for one pod.

use std::collections::BTreeSet;

use super::daemons::Daemon;
use super::{PoolObstacle, instance_types, karpenter, volumes};
use crate::constraints::{LabelSpace, NODE_NAME, Requirement, Term};
use crate::facts::{Claim, Facts};
use crate::index::NodeSet;
use crate::model::{
    Expression, Growth, LabelTest, NODES, Object, Pool, Provisioner, Quantity, Resources, is_extended_resource, label,
};
use crate::scheduler::{AdmittedPod, Load, PodMatcher, Priority};
use crate::text::Str;
use crate::work::{Cost, Work};

/// A requirement that would split the labels into more alternatives is ignored. That can only turn "no" into "may".
const MAX_SPACES: usize = 16;
/// So many of a pool's nodes are asked for devices, since a new one may not have published its own yet.
const SAMPLED_NODES: usize = 4;
/// The domains of the labels that GKE itself gives to nodes.
const GKE_DOMAINS: [&str; 3] = ["google.com", "gke.io", "kubernetes.io"];
/// The cluster autoscaler's default.
const LOWEST_SERVED_PRIORITY: i64 = -10;

/// What the pods that run already demand of a new node.
pub struct Neighbours<'a> {
    /// The domains that it must stay out of.
    pub avoided: Vec<Expression>,
    /// The domains that have the pods which it must be near.
    pub wanted: Vec<Expression>,
    /// The terms that ask for those, which a DaemonSet's pod on the new node may meet instead.
    pub peers: Vec<PodMatcher<'a>>,
    /// For each claim that other pods keep allocated, the terms of which it must meet one.
    pub allocations: Vec<Vec<Term<'a>>>,
}

impl Neighbours<'_> {
    pub(super) const NONE: Self =
        Self { avoided: Vec::new(), wanted: Vec::new(), peers: Vec::new(), allocations: Vec::new() };
}

/// A node that a pool could add, and that would take a pod.
pub struct PoolOffer<'p> {
    pub pool: &'p Pool,
    /// The labels that it may have: those of any one of these. Never empty.
    pub spaces: Vec<LabelSpace<'p>>,
    /// The most that it may have of each resource. One that is not listed suffices.
    pub size: Resources,
    /// The least that it takes from its pool's limits.
    pub footprint: Resources,
    /// Those that are sure to get a pod on it.
    pub daemons: Vec<&'p Daemon>,
    /// How many more such nodes the pool may add; 0 if it is at a limit.
    pub headroom: i64,
    /// The limit that decides `headroom`, and how much of it each node takes.
    pub(super) tightest: (&'p str, Quantity),
    work: Work<'p>,
}

impl<'p> PoolOffer<'p> {
    pub(super) fn of<'a: 'p>(
        pool: &'p Pool,
        pod: &'p AdmittedPod<'a>,
        claims: &'p [Claim<'a>],
        neighbours: &'p Neighbours<'_>,
    ) -> Result<Self, PoolObstacle<'p>> {
        let work = pod.facts.work;
        if pod.node_name.is_some() || !work.pay(Cost::BUILD) {
            return Err(PoolObstacle::NamesANode);
        }
        let mut offer = Self {
            pool,
            spaces: vec![LabelSpace::of(pool)],
            size: pool.allocatable.clone(),
            footprint: Resources::new(),
            daemons: Vec::new(),
            headroom: i64::MAX,
            tightest: (NODES, Quantity::ONE),
            work,
        };
        offer.match_labels(pod)?;
        karpenter::check_pod(pod, &offer)?;
        karpenter::heed_node_class(&mut offer, pod.facts)?;
        offer.check_compute_class(pod)?;
        if pool.is_of_cluster_autoscaler() && Priority::of(pod).is_some_and(|own| own.value < LOWEST_SERVED_PRIORITY) {
            return Err(PoolObstacle::Expendable);
        }
        for key in work.each(pod.topology_keys(), Cost::LOOKUP) {
            offer
                .narrow(&[[Requirement::given(key, LabelTest::Exists)]])
                .map_err(|_| PoolObstacle::TopologyKey(key))?;
        }
        for claim in work.each(claims, Cost::COPY) {
            let places: Vec<Term<'p>> = volumes::places(claim, pod.facts);
            offer.narrow(&places).map_err(|_| PoolObstacle::Volume(&claim.name))?;
        }
        offer.daemons = pod.daemons_on(&offer);
        karpenter::bound_size(&mut offer, work);
        karpenter::bound_gpus(&mut offer, work);
        instance_types::bound(&mut offer, work)?;
        offer.check_size(pod)?;
        offer.check_devices(pod)?;
        offer.check_ports(pod)?;
        if let Some(taint) = pod.taint_against_a_new_node(pool) {
            return Err(PoolObstacle::Taint(taint));
        }
        offer.heed(neighbours, pod.facts)?;
        match pool.growth {
            Growth::Stopped(why) => return Err(PoolObstacle::Stopped(why)),
            Growth::Fixed(_) => return Err(PoolObstacle::NotAutoscaled),
            Growth::OnDemand => offer.count_headroom(pod),
        }
        if matches!(pool.provisioner, Provisioner::Unknown | Provisioner::NameOnly) {
            pod.memo.counted_on.set(Some(pool.provisioner));
        }
        Ok(offer)
    }

    /// Whether the pool could add the node now.
    pub fn has_room(&self) -> bool {
        self.headroom > 0
    }

    /// The values that the node may have for a label; `None` if they are not listed, or each node has its own.
    pub fn domains(&self, key: &str) -> Option<BTreeSet<&'p Str>> {
        if key == label::HOSTNAME && !self.pool.labels.contains(key) {
            return None;
        }
        let mut domains = BTreeSet::new();
        for space in &self.spaces {
            domains.extend(space.values(key, self.work)?);
        }
        Some(domains)
    }

    /// Whether the node may have a label that passes a test.
    pub fn allows(&self, key: &str, test: LabelTest<'_>) -> bool {
        self.spaces.iter().any(|space| space.allows(key, test, self.work))
    }

    /// The size of the node, less what its DaemonSets take.
    pub fn free(&self) -> Resources {
        let left = |(resource, size): (&str, Quantity)| {
            (resource.into(), Quantity(size.0.saturating_sub(self.taken_by_daemons(resource).0).max(0)))
        };
        self.size.amounts().map(left).collect()
    }

    fn taken_by_daemons(&self, resource: &str) -> Quantity {
        Quantity(self.daemons.iter().map(|daemon| daemon.requests.amount(resource).0).fold(0, i64::saturating_add))
    }

    /// Keeps the labels that meet any of the terms. If there are none, it gives a requirement of the first term.
    pub(super) fn narrow(&mut self, terms: &[impl AsRef<[Requirement<'p>]>]) -> Result<(), Option<Requirement<'p>>> {
        let mut narrowed = Vec::new();
        let mut first_clash = None;
        for term in terms.iter().map(AsRef::as_ref) {
            for space in &self.spaces {
                match space.clash(term, self.work) {
                    Some(clash) => first_clash = first_clash.or(Some(clash)),
                    None if term.is_empty() || narrowed.len() == MAX_SPACES => return Ok(()),
                    None => narrowed.push(space.narrowed(term, self.work)),
                }
            }
        }
        if narrowed.is_empty() {
            return Err(first_clash);
        }
        self.spaces = narrowed;
        Ok(())
    }

    fn match_labels<'a: 'p>(&mut self, pod: &'p AdmittedPod<'a>) -> Result<(), PoolObstacle<'p>> {
        let common: Term<'p> = pod.constraints.common().copied().collect();
        let terms: Vec<&[Requirement<'p>]> = pod.constraints.alternatives().collect();
        let Err(clash) = self.narrow(&[common]).and_then(|()| self.narrow(&terms)) else { return Ok(()) };
        let Some(wanted) = clash.filter(|wanted| !matches!(wanted.key, NODE_NAME | label::HOSTNAME)) else {
            return Err(PoolObstacle::NamesANode);
        };
        Err(PoolObstacle::Label(wanted))
    }

    fn check_size(&self, pod: &'p AdmittedPod<'_>) -> Result<(), PoolObstacle<'p>> {
        for (resource, wanted) in
            self.work.each(pod.nonzero_requests(), Cost::COMPARE + Cost::GLANCE * self.daemons.len())
        {
            // Karpenter knows of no devices, and goes by the instance type alone.
            let is_karpenters = matches!(self.pool.provisioner, Provisioner::Karpenter(_));
            if pod.gets_from_devices(resource) && !is_karpenters && self.size.amount(resource).0 == 0 {
                continue;
            }
            let lists_all = !self.pool.allocatable.is_empty() && self.pool.template.is_none();
            let lacks_it = lists_all && is_extended_resource(resource);
            let Some(size) = self.size.get(resource).copied().or(lacks_it.then_some(Quantity(0))) else { continue };
            let daemons = self.taken_by_daemons(resource);
            if wanted.0 > size.0.saturating_sub(daemons.0) {
                return Err(PoolObstacle::Size { resource, wanted, size, daemons });
            }
        }
        Ok(())
    }

    /// The cluster autoscaler takes a new node to have the devices of one that the pool has.
    fn check_devices(&self, pod: &AdmittedPod<'_>) -> Result<(), PoolObstacle<'p>> {
        let Some(needs) = pod.device_needs() else { return Ok(()) };
        if let Provisioner::Karpenter(_) = self.pool.provisioner {
            return if needs.claims.is_empty() || pod.is_daemon_set() {
                Ok(())
            } else {
                Err(PoolObstacle::IgnoresClaims)
            };
        }
        let members = pod.nodes().first(&pod.facts.members_of(self.pool), SAMPLED_NODES);
        let members: NodeSet = members.into_iter().map(|node| node.id).collect();
        let has_none = !members.is_empty() && needs.verdicts(&members, Load::Empty).left_of(&members).is_empty();
        if has_none { Err(PoolObstacle::Devices) } else { Ok(()) }
    }

    /// GKE makes up a label of the user's own only for a pod that also tolerates a taint with that key.
    fn check_compute_class(&self, pod: &'p AdmittedPod<'_>) -> Result<(), PoolObstacle<'p>> {
        let Provisioner::ComputeClass { makes_node_pools } = self.pool.provisioner else { return Ok(()) };
        let groups = pod.facts.cluster.managed_groups();
        if !makes_node_pools {
            // It only chooses among the node groups, and each of those that has nodes is asked itself.
            let are_all_asked = groups.are_all_known && !groups.pools.iter().any(Pool::is_vague);
            return if are_all_asked { Err(PoolObstacle::Stopped("creates no node pools")) } else { Ok(()) };
        }
        let is_given = |key: &str| {
            let is_gkes =
                key.split_once('/').is_some_and(|(domain, _)| GKE_DOMAINS.iter().any(|own| domain.ends_with(own)));
            is_gkes
                || self.pool.labels.contains(key)
                || self.work.each(pod.tolerations(), Cost::GLANCE).any(|(own, _)| own.key == key)
        };
        match pod.constraints.common().find(|wanted| wanted.needs_label() && !is_given(wanted.key)) {
            Some(wanted) => Err(PoolObstacle::Label(*wanted)),
            None => Ok(()),
        }
    }

    fn check_ports(&self, pod: &'p AdmittedPod<'_>) -> Result<(), PoolObstacle<'p>> {
        if pod.ports.is_empty() {
            return Ok(());
        }
        for holder in self.daemons.iter().filter_map(|daemon| daemon.object(pod.facts)) {
            let held_ports = holder.pods().flat_map(|theirs| theirs.spec.held_ports());
            for held in self.work.each(held_ports, Cost::GLANCE * pod.ports.len()) {
                if let Some(port) = pod.ports.iter().find(|port| port.clashes(held)) {
                    return Err(PoolObstacle::Port { port: *port, holder });
                }
            }
        }
        Ok(())
    }

    fn heed(&mut self, neighbours: &'p Neighbours<'_>, facts: Facts<'_>) -> Result<(), PoolObstacle<'p>> {
        for terms in &neighbours.allocations {
            self.narrow(terms).map_err(|_| PoolObstacle::Devices)?;
        }
        let is_peer = |daemon: &Object| neighbours.peers.iter().all(|to| to.may_match_pods_of(daemon));
        let brings_its_peers =
            !neighbours.peers.is_empty() && self.daemons.iter().filter_map(|daemon| daemon.object(facts)).any(is_peer);
        let wanted = if brings_its_peers { &[] } else { neighbours.wanted.as_slice() };
        for domains in wanted.iter().chain(&neighbours.avoided) {
            let requirement = Requirement::given(&domains.key, domains.test());
            self.narrow(&[[requirement]]).map_err(|_| PoolObstacle::OtherPods(&domains.key))?;
        }
        Ok(())
    }

    fn count_headroom(&mut self, pod: &AdmittedPod<'_>) {
        self.footprint.insert(NODES, Quantity::ONE);
        let room = pod.facts.room_in(self.pool);
        for (resource, _) in self.pool.limits.amounts() {
            let needed = pod.requests().amount(resource).0.saturating_add(self.taken_by_daemons(resource).0);
            let each = needed.max(self.footprint.amount(resource).0);
            if each > 0 && room.amount(resource).0 / each < self.headroom {
                self.headroom = room.amount(resource).0 / each;
                self.tightest = (resource, Quantity(each));
            }
        }
    }
}
