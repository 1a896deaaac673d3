//! Why a pod has no successor that runs, and what would change that.

use std::slice;

use crate::check::diagnosis::{nearest_miss, unseen_pools};
use crate::facts::{Access, Claim, reaching};
use crate::index::NodeSet;
use crate::model::{PodTerm, Toleration, label};
use crate::scheduler::filters::{Filters, Reason};
use crate::scheduler::{PoolObstacle, WhichTaints};
use crate::text::{listed, quoted};

/// What keeps a pod from being replaced.
#[derive(Clone, Debug, Default)]
pub struct NotReplaced {
    pub cause: Cause,
    pub remedy: String,
    /// The scheduler's own words, if the successor gets as far as the scheduler.
    pub scheduler_message: Option<String>,
    /// Why no pool helps.
    pub pools: Option<String>,
    /// It is meant to run on its one node.
    pub is_pinned: bool,
    /// Its workload's other pods end with it.
    pub ends_workload: bool,
}

/// The heart of the trouble.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// Such as "in eu-west-1a". Those of several pods are told as one.
    Disk {
        place: String,
    },
    Other(String),
}

impl Default for Cause {
    fn default() -> Self {
        Self::Other(String::new())
    }
}

impl Cause {
    /// For so many of a workload's `running` pods.
    pub fn describe(&self, pods: usize, running: usize) -> String {
        match (self, pods) {
            (Self::Other(cause), _) => cause.clone(),
            (Self::Disk { place }, 1) if running <= 1 => format!("its disk is {place}"),
            (Self::Disk { place }, 1) => format!("one disk is {place}"),
            (Self::Disk { place }, 2) if running == 2 => format!("both disks are {place}"),
            (Self::Disk { place }, _) if running == pods => format!("all {pods} disks are {place}"),
            (Self::Disk { place }, _) => format!("{pods} disks are {place}"),
        }
    }
}

impl NotReplaced {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: Cause::Other(cause.into()), remedy: remedy.into(), ..Self::default() }
    }

    /// For a pod that no node takes. `out` are the nodes that are dead or cordoned, and `barred` those of the
    /// node groups that it is not allowed on.
    pub(super) fn of_unplaced(filters: &Filters<'_, '_>, out: &NodeSet, barred: &NodeSet) -> Self {
        let pod = filters.pod;
        let reach = reaching(filters.claims, pod.nodes().all().clone(), pod.facts);
        let is_confined = !reach.is_empty() && reach.len() < pod.nodes().all().len();
        let place = is_confined.then(|| describe_place(&reach, filters));
        let of_disk = filters.claims.iter().find_map(|claim| of_disk(claim, filters, out));
        let not_replaced = of_disk.or_else(|| of_pinning(filters)).unwrap_or_else(|| match &place {
            // What keeps it off the nodes that its disk rules out is beside the point.
            Some(place) => of_filters(filters, &reach, out, barred).with_disk(place),
            None => of_filters(filters, pod.nodes().all(), out, barred),
        });
        let pools = if not_replaced.is_pinned { None } else { of_pools(filters, place.as_deref()) };
        Self { scheduler_message: filters.run().message(pod.nodes()), pools, ..not_replaced }
    }

    fn with_disk(self, place: &str) -> Self {
        Self { cause: Cause::Other(format!("its disk is {place}, where {}", self.cause.describe(1, 1))), ..self }
    }
}

/// `place` is where its disks are, if they confine it.
fn of_pools(filters: &Filters<'_, '_>, place: Option<&str>) -> Option<String> {
    if filters.pod.pools().is_empty() {
        return unseen_pools(filters.pod.facts).map(String::from);
    }
    let neighbours = filters.neighbours()?;
    let miss = filters.pod.offer_or_miss(filters.claims, &neighbours).err()??;
    match (place, &miss.obstacle) {
        // Without the claim's name, it is the same for every replica.
        (Some(place), PoolObstacle::Volume(_)) => Some(format!("no pool adds a node for it {place}")),
        _ => miss.describe(filters.pod.facts),
    }
}

/// "in eu-west-1a" for all the nodes of some zones, or else "on worker-1".
fn describe_place(reach: &NodeSet, filters: &Filters<'_, '_>) -> String {
    let nodes = filters.pod.nodes();
    let mut zones: Vec<&str> =
        nodes.values_on(label::ZONE, reach, i64::MAX, filters.pod.facts.work).into_iter().collect();
    zones.sort_unstable();
    if zones.is_empty() || !zones.iter().all(|zone| nodes.with_label(label::ZONE, zone).is_within(reach)) {
        return format!("on {}", nodes.list_names(reach));
    }
    format!("in {}", listed(zones))
}

/// For a disk that only nodes of `out` can reach.
fn of_disk(claim: &Claim<'_>, filters: &Filters<'_, '_>, out: &NodeSet) -> Option<NotReplaced> {
    let (facts, nodes) = (filters.pod.facts, filters.pod.nodes());
    let volume = claim.volume()?;
    let reach = reaching(slice::from_ref(claim), nodes.all().clone(), facts);
    if reach.is_empty() || !reach.is_within(out) || (volume.is_unpinned() && reach.len() == nodes.all().len()) {
        return None;
    }
    let is_pinned = volume.access(facts) == Access::OnNode;
    let (place, remedy) = if is_pinned || !reach.overlaps(nodes.with_key(label::ZONE)) {
        (
            format!("on {}", nodes.list_names(&reach)),
            "keep a replica of the data on another node, or use network storage",
        )
    } else if reach.is_within(nodes.cordoned()) {
        (describe_place(&reach, filters), "add a node in that zone first")
    } else {
        (describe_place(&reach, filters), "keep a replica of the data in another zone, or use a regional disk")
    };
    Some(NotReplaced { cause: Cause::Disk { place }, remedy: remedy.into(), is_pinned, ..NotReplaced::default() })
}

fn of_pinning(filters: &Filters<'_, '_>) -> Option<NotReplaced> {
    let node = filters.pod.pinned_to()?;
    let not_replaced =
        NotReplaced::new(format!("it may only run on {node}"), "select nodes by a label that several have");
    Some(NotReplaced { is_pinned: true, ..not_replaced })
}

/// The last filter that any node of `among` gets as far as is the nearest miss.
fn of_filters(filters: &Filters<'_, '_>, among: &NodeSet, out: &NodeSet, barred: &NodeSet) -> NotReplaced {
    let pod = filters.pod;
    let result = filters.run_with_room_everywhere();
    if let Some(refusal) = result.refusal {
        return NotReplaced::new(refusal, "`berth explain` has the details");
    }
    let candidates = result.feasible.without(out);
    if !candidates.is_empty() && candidates.is_within(&pod.evicting_nodes()) {
        let cause = format!("it can only use {}, which evicts it again and again", pod.nodes().list_names(&candidates));
        return NotReplaced::new(cause, "tolerate the taint without `tolerationSeconds`, or let it use other nodes");
    }
    let rejected = if candidates.is_empty() { result.rejected } else { filters.run_on(candidates.clone()).rejected };
    let keys = |terms: &[PodTerm]| listed(terms.iter().map(|term| quoted(&term.topology_key)));
    match rejected.iter().rfind(|(_, nodes)| nodes.overlaps(among)).map(|(reason, _)| reason) {
        Some(Reason::Insufficient(resource)) if pod.facts.is_served_by_devices(resource) => NotReplaced::new(
            format!(
                "no node that it may use lists {} of {} as free",
                pod.requests().amount(resource),
                quoted(resource)
            ),
            "add a node, unless one has such a device from a DeviceClass, which Berth does not count",
        ),
        Some(Reason::Insufficient(resource)) => NotReplaced::new(
            format!("no node that it may use has {} of {} free", pod.requests().amount(resource), quoted(resource)),
            "add a node, or lower its requests",
        ),
        Some(Reason::Ports) => {
            NotReplaced::new(format!("no node that it may use has its {} free", pod.describe_ports()), "add a node")
        }
        Some(Reason::DiskInUse | Reason::AttachLimit) => {
            NotReplaced::new("no node that it may use can attach its disks", "add a node")
        }
        Some(Reason::ClaimInUse) => {
            NotReplaced::new("another pod holds its ReadWriteOncePod claim", "give each pod a claim of its own")
        }
        Some(Reason::VolumeAffinity | Reason::VolumeZone | Reason::NoVolume | Reason::NoStorage) => NotReplaced::new(
            "no node that it may use can reach its volumes, or get them",
            "let it use a node where its volumes are",
        ),
        Some(Reason::SpreadLabel) => NotReplaced::new(
            format!("no node that it may use has its topology keys, {}", listed(pod.topology_keys().map(quoted))),
            "label the nodes, or spread over another key",
        ),
        Some(Reason::Spread) => of_spread(filters).unwrap_or_else(|| of_labels_or_taints(filters, among, out, barred)),
        Some(Reason::PodAffinity) => {
            let terms = &pod.spec.affinity.pod_affinity.required;
            let peers = listed(terms.iter().map(|term| pod.matcher(term).describe()));
            let cause = format!("it must share a {} with {peers}, and no node left does", keys(terms));
            NotReplaced::new(cause, "run such a pod elsewhere too, or make the pod affinity preferred")
        }
        Some(Reason::PodAntiAffinity) => NotReplaced::new(
            format!("every {} left has a pod that it avoids", keys(&pod.spec.affinity.pod_anti_affinity.required)),
            "add one more, or make the anti-affinity preferred",
        ),
        Some(Reason::ExistingAntiAffinity) => NotReplaced::new(
            "other pods' anti-affinity keeps it off every node left",
            "add a node away from them, or make their anti-affinity preferred",
        ),
        None if !candidates.is_empty() => NotReplaced::new("the nodes that pools have added are full", "raise a limit"),
        _ => of_labels_or_taints(filters, among, out, barred),
    }
}

fn of_spread(filters: &Filters<'_, '_>) -> Option<NotReplaced> {
    let mut spreads = filters.spreads().into_iter();
    let tight = spreads.find(|(spread, _, counts)| counts.too_crowded(spread.max_skew()).next().is_some());
    let (spread, counted, _) = tight?;
    let over = format!("its spread over {}", quoted(&spread.topology_key));
    let or_soft = "or set `whenUnsatisfiable: ScheduleAnyway`";
    let closed = counted.and(&filters.pod.repelling_nodes(WhichTaints::All));
    let not_replaced = if !closed.is_empty() {
        let cause = format!("{over} still counts {}, where it cannot go", filters.pod.nodes().list_names(&closed));
        NotReplaced::new(cause, format!("set `nodeTaintsPolicy: Honor`, {or_soft}"))
    } else if let Some(least) = spread.min_domains.filter(|least| *least > 1) {
        NotReplaced::new(format!("{over} wants {least} domains"), format!("lower `minDomains`, {or_soft}"))
    } else {
        NotReplaced::new(format!("{over} has no room left"), format!("raise `maxSkew`, {or_soft}"))
    };
    Some(not_replaced)
}

fn of_labels_or_taints(filters: &Filters<'_, '_>, among: &NodeSet, out: &NodeSet, barred: &NodeSet) -> NotReplaced {
    let pod = filters.pod;
    let nodes = pod.nodes();
    if let Some(miss) = nearest_miss(&pod.constraints, pod.facts) {
        return NotReplaced::new(
            miss.description,
            format!("label a node, or stop asking for {}", quoted(miss.offending)),
        );
    }
    let left = pod.node_sets().selected.clone().and(among).without(out);
    // A toleration for such nodes would only be denied.
    if !left.is_empty() && left.is_within(barred) {
        return NotReplaced::new("only nodes of groups that it is not allowed on are left", "add a node outside them");
    }
    let left = left.without(barred);
    let mut taints = pod.taints_in_the_way();
    taints.retain(|(_, tainted)| tainted.overlaps(&left));
    let wanted = listed(pod.constraints.hard_requirements().map(quoted));
    match taints.as_slice() {
        // A pod that selects nothing is not meant for the nodes that were set aside before.
        [(taint, tainted), ..] if !wanted.is_empty() || !pod.node_sets().selected.overlaps(out) => NotReplaced::new(
            format!("the taint {} keeps it off {}", quoted(taint), nodes.list_names(&left.and(tainted))),
            format!("tolerate {}", quoted(Toleration::of(taint))),
        ),
        _ if wanted.is_empty() && left.is_empty() => NotReplaced::new("no node is left", "add a node"),
        _ if wanted.is_empty() => NotReplaced::new("no node without a taint is left", "add a node"),
        _ => NotReplaced::new(format!("no node that is left has {wanted}"), "add such a node, or let it use others"),
    }
}
