//! How many pods of one template can run at once, and what limits them.
//!
//! Each limit is counted over the same places: the nodes that the pod may use, taken as empty, and those that pools
//! could add before they reach their limits. So the number is an upper bound, and does not move with the load.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::admission::quotas::Charge;
use crate::model::{Pool, Provisioner, label};
use crate::scheduler::{AdmittedPod, Load, PoolOffer};
use crate::text::{Str, count, is_or_are, quoted};
use crate::work::Cost;

/// The most pods that one limit lets run.
pub struct Capacity<'p> {
    /// A count may stop once it has reached the `plenty` that its caller names.
    pub pods: i64,
    pub limit: Limit<'p>,
}

/// What holds a workload to a number of pods.
pub enum Limit<'p> {
    HostPorts,
    /// The resource that the nodes run out of.
    Resource(&'p str),
    Devices,
    /// A claim that all the pods share has its devices on one node.
    SharedDevices,
    /// The pods of `taken_by` leave only some of the domains.
    AntiAffinity {
        key: &'p str,
        domains: i64,
        taken_by: String,
        is_own: bool,
    },
    /// The emptiest domain stays empty, for the reason given.
    Spread {
        key: &'p str,
        because: String,
        remedy: &'static str,
    },
    /// One pod can mount the claim, or else the pods of one node.
    Claim {
        name: &'p str,
        is_for_one_pod: bool,
    },
    Quota {
        charge: Charge<'p>,
        counts_others: bool,
    },
}

impl<'p> Capacity<'p> {
    /// One pod for each node on which no other workload holds one of the ports. The count may stop at twice
    /// the replicas, which is enough for any update.
    pub fn of_host_ports(pod: &AdmittedPod<'_>) -> Self {
        let free = pod.nodes_after_volumes().len() - pod.nodes_with_ports_taken().len();
        let plenty = pod.replicas().map_or(1, |replicas| replicas.most.max(1)).saturating_mul(2);
        let (mut pods, mut offers) = (free as i64, pod.pools_ever(pod.all_claims()).growing());
        while pods < plenty
            && let Some(offer) = offers.next()
        {
            pods = pods.saturating_add(offer.headroom);
        }
        Self { pods, limit: Limit::HostPorts }
    }

    /// What the nodes hold, by their resources or their devices, whichever is less.
    pub fn of_nodes(pod: &'p AdmittedPod<'_>, plenty: i64) -> Option<Self> {
        let limits = Self::of_resources(pod, plenty).into_iter().chain(Self::of_devices(pod, plenty));
        limits.min_by_key(|capacity| capacity.pods)
    }

    /// `None` if at least `plenty` pods fit, or a size is not known.
    fn of_resources(pod: &'p AdmittedPod<'_>, plenty: i64) -> Option<Self> {
        let nodes = pod.facts.work.each(pod.nodes().iter(pod.nodes_after_volumes()), Cost::LOOKUP);
        let on_nodes = nodes.map(|node| pod.copies_within(|resource| node.node.allocatable.get(resource).copied()));
        let in_pools = pod.pools_ever(pod.all_claims()).growing().map(|offer| copies_in_pool(pod, &offer));
        let mut capacity: Option<Self> = None;
        for copies in on_nodes.chain(in_pools) {
            let (copies, resource) = copies?;
            let pods = capacity.map_or(0, |so_far| so_far.pods).saturating_add(copies);
            if pods >= plenty {
                return None;
            }
            capacity = Some(Self { pods, limit: Limit::Resource(resource) });
        }
        capacity
    }

    /// `None` if at least `plenty` pods fit, or that is not known.
    fn of_devices(pod: &AdmittedPod<'_>, plenty: i64) -> Option<Self> {
        let needs = pod.device_needs()?;
        if needs.missing().next().is_some() {
            return None;
        }
        let mut nodes = pod.nodes().iter(pod.nodes_after_volumes()).peekable();
        let is_on_one_node = needs.is_held_to_one_node(*nodes.peek()?);
        let mut pods: i64 = 0;
        for node in pod.facts.work.each(nodes, Cost::LOOKUP) {
            let by_devices = needs.copies_on(node, Load::Empty, plenty);
            pods = if is_on_one_node {
                let by_size = pod.copies_within(|resource| node.node.allocatable.get(resource).copied());
                pods.max(by_devices.into_iter().chain(by_size.map(|(copies, _)| copies)).min()?)
            } else {
                pods.saturating_add(by_devices?)
            };
            if pods >= plenty {
                return None;
            }
        }
        for offer in pod.pools_ever(pod.all_claims()).growing() {
            // Only in these pools is a new node like those that they have.
            if is_on_one_node || !matches!(offer.pool.provisioner, Provisioner::Managed(_) | Provisioner::Machines) {
                return None;
            }
            let members = pod.facts.members_of(offer.pool);
            let members = pod.facts.work.each(pod.nodes().iter(&members), Cost::LOOKUP);
            let copies: Option<Vec<i64>> = members.map(|node| needs.copies_on(node, Load::Empty, plenty)).collect();
            pods = pods.saturating_add(copies?.into_iter().max()?.saturating_mul(offer.headroom));
            if pods >= plenty {
                return None;
            }
        }
        Some(Self { pods, limit: if is_on_one_node { Limit::SharedDevices } else { Limit::Devices } })
    }

    /// The quota as if it held nothing else.
    pub fn of_empty_quota(charge: Charge<'p>) -> Self {
        Self { pods: charge.room(), limit: Limit::Quota { charge, counts_others: false } }
    }

    /// The quota beside the other workloads' pods; `None` if at least `plenty` fit, or its use is not known.
    pub fn of_used_quota(charge: Charge<'p>, pod: &AdmittedPod<'_>, plenty: i64) -> Option<Self> {
        // Its own pods are looked up only where there is too little room.
        if charge.room_without(&[])? >= plenty {
            return None;
        }
        let pods = charge.room_without(&pod.facts.pods_of(pod.object))?;
        Some(Self { pods, limit: Limit::Quota { charge, counts_others: true } })
    }

    /// Why no more pods fit.
    pub fn describe(&self, pod: &AdmittedPod<'_>) -> String {
        let pods = count(self.pods, "pod");
        let state = || {
            let has_pools = pod.pools_ever(pod.all_claims()).suitable().next().is_some();
            if has_pools { "empty, and with its pools at their limits" } else { "empty" }
        };
        match &self.limit {
            Limit::HostPorts if pod.nodes_with_ports_taken().is_empty() => {
                let nodes = count(self.pods, "node");
                format!("each pod needs {} on a node of its own, and it may use only {nodes}", pod.describe_ports())
            }
            Limit::HostPorts => {
                format!("other pods hold {} on {}", pod.describe_any_port(), pod.describe_ports_taken())
            }
            Limit::Resource(resource) => {
                let requesting = format!(" requesting {}", pod.requests().amount(resource).of(resource));
                let requesting = if *resource == "pods" { "" } else { &requesting };
                format!("even when {}, the nodes that it may use hold only {pods}{requesting}", state())
            }
            Limit::Devices => format!("even when {}, the nodes that it may use have devices for only {pods}", state()),
            Limit::SharedDevices => {
                format!("its pods share a ResourceClaim, and so the node that has its devices, which holds only {pods}")
            }
            Limit::AntiAffinity { key, taken_by, is_own: false, .. } => {
                let noun = label::describe_domain(key);
                format!("its anti-affinity keeps it away from {taken_by}, with pods in every {noun} that it may use")
            }
            Limit::AntiAffinity { key, domains, taken_by, .. } => {
                let (noun, taken) = (label::describe_domain(key), domains - self.pods);
                let others = format!(", of which {taken} {} taken by {taken_by}", is_or_are(taken));
                let others = if taken > 0 { &others } else { "" };
                format!("its anti-affinity allows one pod per {noun}, and it may use only {domains} of them{others}")
            }
            Limit::Spread { key, because, .. } => {
                format!("its spread over {} has room for only {pods}, since {because}", quoted(key))
            }
            Limit::Claim { name, is_for_one_pod: true } => {
                format!("only one pod can mount the ReadWriteOncePod claim {}", quoted(name))
            }
            Limit::Claim { name, .. } => format!("only one node can mount the ReadWriteOnce claim {}", quoted(name)),
            Limit::Quota { charge, counts_others: false } => charge.describe(),
            Limit::Quota { charge, .. } => {
                format!("{}; beside what other pods use, that leaves room for {pods}", charge.describe())
            }
        }
    }

    /// What would raise the limit.
    pub fn remedy(&self) -> String {
        let more_nodes = "add nodes (if an autoscaler does, declare its pool in the policy's `nodePools`)";
        let or_soft = "make the anti-affinity preferred, or use a topology spread constraint";
        match &self.limit {
            Limit::HostPorts if self.pods == 0 => "choose another port, or other nodes".into(),
            Limit::HostPorts => "let it use more nodes, or use a DaemonSet".into(),
            Limit::Devices => format!("ask for fewer devices, or {more_nodes}"),
            Limit::SharedDevices => "give each pod a claim of its own, with a ResourceClaimTemplate".into(),
            Limit::Resource("pods") => more_nodes.into(),
            Limit::Resource(_) => format!("request less, or {more_nodes}"),
            Limit::AntiAffinity { taken_by, .. } if taken_by.is_empty() => or_soft.into(),
            Limit::AntiAffinity { .. } => format!("narrow the `labelSelector`, {or_soft}"),
            Limit::Spread { remedy, .. } => format!("{remedy}, or set `whenUnsatisfiable: ScheduleAnyway`"),
            Limit::Claim { .. } => "use a ReadWriteMany claim, or a StatefulSet with `volumeClaimTemplates`".into(),
            Limit::Quota { charge, .. } if charge.resource.ends_with("pods") => "raise the quota".into(),
            Limit::Quota { .. } => "request less, or raise the quota".into(),
        }
    }
}

/// A pool is held by its number of nodes where their size is known, and by its limits on resources in any case.
pub(super) fn copies_in_pool<'p>(pod: &'p AdmittedPod<'_>, offer: &PoolOffer<'_>) -> Option<(i64, &'p str)> {
    let (on_one_node, in_all) = (offer.free(), pod.facts.room_in(offer.pool));
    let by_nodes = pod.copies_within(|resource| on_one_node.get(resource).copied());
    let by_nodes = by_nodes.map(|(copies, resource)| (copies.saturating_mul(offer.headroom), resource));
    by_nodes.into_iter().chain(pod.copies_within(|resource| in_all.get(resource).copied())).min()
}

/// The domains of a key that the pod's nodes have, or its pools could add. Above `plenty` the number is not exact.
pub fn count_domains(pod: &AdmittedPod<'_>, key: &str, plenty: i64) -> i64 {
    let (nodes, usable) = (pod.nodes(), pod.nodes_after_volumes());
    let mut domains = nodes.count_domains(key, usable, plenty, pod.facts.work);
    let lacks = |value: &str| !nodes.with_label(key, value).overlaps(usable);
    if domains > plenty || !pod.pools_may_give(key, lacks) {
        return domains;
    }
    let counted: RefCell<BTreeSet<&Str>> = RefCell::default();
    let is_new = |value| !counted.borrow().contains(value) && lacks(Str::as_str(value));
    let may_add_one = |pool| Pool::values(pool, key).is_none_or(|values| values.into_iter().any(is_new));
    let mut offers = pod.pools_ever(pod.all_claims()).growing_among(may_add_one);
    while domains <= plenty
        && let Some(offer) = offers.next()
    {
        // Where a pool does not list the values, each new node may be a domain of its own.
        let new_domains = match offer.domains(key) {
            Some(values) => {
                values.into_iter().filter(|value| is_new(*value) && counted.borrow_mut().insert(value)).count() as i64
            }
            None => i64::MAX,
        };
        domains = domains.saturating_add(new_domains.min(offer.headroom));
    }
    domains
}
