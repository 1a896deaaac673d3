//! How many more pods of one template fit beside those that run now.
//!
//! Each limit is counted by itself, so where several bind at once the number is an upper bound.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::capacity::copies_in_pool;
use crate::admission::quotas::charges;
use crate::facts::Access;
use crate::index::NodeRef;
use crate::model::{LabelTest, Spread, label};
use crate::scheduler::filters::{Filters, Reason};
use crate::scheduler::{AdmittedPod, Load, PoolOffer, SpreadCounts, SpreadDomains, WhichTaints};
use crate::text::Str;

const UNLIMITED: i64 = i64::MAX;

/// `None` stands for a number that nothing known limits.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Room {
    pub on_nodes: Option<i64>,
    /// In all, once the pools have grown.
    pub with_pools: Option<i64>,
    /// What holds `on_nodes` down: a resource, or another limit.
    pub limited_by: Option<Str>,
}

/// The nodes that take the pod, and the pools that add one for it, each with how many pods it holds.
struct Places<'p> {
    nodes: Vec<(NodeRef<'p>, i64)>,
    pools: Vec<(PoolOffer<'p>, i64)>,
}

fn sum(numbers: impl Iterator<Item = i64>) -> i64 {
    numbers.fold(0, i64::saturating_add)
}

impl Room {
    /// For a pod that the API server refuses.
    pub fn none() -> Self {
        Self { on_nodes: Some(0), with_pools: Some(0), limited_by: Some("admission".into()) }
    }

    pub fn of(filters: &Filters<'_, '_>) -> Self {
        let pod = filters.pod;
        let (places, by_size) = Places::of(filters);
        let (on_nodes, in_pools) = (sum(places.nodes.iter().map(|it| it.1)), sum(places.pools.iter().map(|it| it.1)));
        let mut limits: Vec<(i64, i64, &str)> = vec![(on_nodes, on_nodes.saturating_add(in_pools), by_size)];
        let mut add =
            |(on_nodes, with_pools): (i64, i64), name: &'static str| limits.push((on_nodes, with_pools, name));
        if pod.is_daemon_set() {
            add(places.one_in_each(label::HOSTNAME), "nodes");
        }
        if !pod.ports.is_empty() {
            add(places.one_in_each(label::HOSTNAME), "hostPort");
        }
        for key in pod.keys_apart_from_its_like() {
            add(places.one_in_each(key), "podAntiAffinity");
        }
        for spread in pod.spec.hard_spreads() {
            add(places.under_spread(pod, spread), "topologySpreadConstraints");
        }
        let on_one_node = places.nodes.iter().map(|it| it.1).max().unwrap_or(0);
        if pod
            .device_needs()
            .zip(places.nodes.first())
            .is_some_and(|(needs, (node, _))| needs.is_held_to_one_node(*node))
        {
            add((on_one_node, on_one_node.max(in_pools.min(1))), "claim");
        }
        for claim in pod.claims() {
            match claim.access(pod.facts) {
                Access::OnePod => add((1, 1), "claim"),
                Access::Attached => add((on_one_node, on_one_node.max(in_pools.min(1))), "claim"),
                Access::OnNode | Access::Free | Access::Unknown => {}
            }
        }
        for charge in charges(pod).unwrap_or_default() {
            let room = charge.room_without(&[]).unwrap_or(charge.room());
            add((room, room), "quota");
        }

        let known = |number: i64| (number < UNLIMITED).then_some(number);
        let (on_nodes, _, name) = limits.iter().copied().min_by_key(|limit| limit.0).unwrap_or_default();
        let with_pools = limits.iter().map(|limit| limit.1).min().unwrap_or_default();
        let is_all_known =
            !pod.facts.may_grow_unseen(pod.nodes_after_volumes()) || with_pools < on_nodes.saturating_add(in_pools);
        Self {
            on_nodes: known(on_nodes),
            with_pools: if is_all_known { known(with_pools) } else { None },
            limited_by: known(on_nodes).map(|_| name.into()),
        }
    }
}

impl<'p> Places<'p> {
    /// Also gives what most nodes run out of, or what keeps the pod off them.
    fn of(filters: &'p Filters<'p, '_>) -> (Self, &'p str) {
        let (pod, mut result) = (filters.pod, filters.run());
        // A domain that is too crowded now opens again as the others fill.
        let open = result.feasible.or(&result.rejected.remove(&Reason::Spread).unwrap_or_default());
        let mut scarce: BTreeMap<&str, usize> = BTreeMap::new();
        let mut nodes = Vec::new();
        for node in pod.nodes().iter(&open) {
            let free = |resource: &str| node.node.allocatable.contains(resource).then(|| node.free(resource));
            let by_size = pod.copies_within(free).unwrap_or((UNLIMITED, "pods"));
            let by_devices = filters.with_load(|load| pod.device_needs()?.copies_on(node, load, by_size.0));
            let (copies, resource) = by_devices.map_or(by_size, |copies| by_size.min((copies, "devices")));
            *scarce.entry(resource).or_default() += 1;
            nodes.push((node, copies));
        }
        let in_the_way = || match result.rejected.keys().next_back() {
            Some(Reason::Insufficient(lacking)) => pod.node_requests().map(|it| it.0).find(|own| own == lacking),
            Some(Reason::NoDevices | Reason::DevicesElsewhere | Reason::DeviceError) => Some("devices"),
            Some(Reason::Ports) => Some("hostPort"),
            Some(Reason::PodAntiAffinity | Reason::ExistingAntiAffinity) => Some("podAntiAffinity"),
            _ => None,
        };
        let scarcest = scarce.into_iter().max_by_key(|(_, nodes)| *nodes).map(|(resource, _)| resource);
        let in_pool = |offer: PoolOffer<'p>| {
            let by_size = copies_in_pool(pod, &offer).map_or(UNLIMITED, |(copies, _)| copies);
            let by_devices = pod.device_needs().and_then(|needs| {
                let member = pod.nodes().first(&pod.facts.members_of(offer.pool).and(pod.nodes_equipped()), 1).pop()?;
                Some(needs.copies_on(member, Load::Empty, by_size)?.saturating_mul(offer.headroom))
            });
            let copies = by_devices.map_or(by_size, |copies| copies.min(by_size));
            (offer, copies)
        };
        let pools = filters.pools_now().growing().map(in_pool).collect();
        (Self { nodes, pools }, scarcest.or_else(in_the_way).unwrap_or("nodes"))
    }

    /// With one pod in each domain of a key. A node without the key is not held to that.
    fn one_in_each(&self, key: &str) -> (i64, i64) {
        let is_by_node = key == label::HOSTNAME;
        let mut domains: BTreeSet<&str> = BTreeSet::new();
        let mut on_nodes: i64 = 0;
        for (node, copies) in &self.nodes {
            let domain = if is_by_node { Some(node.name()) } else { node.label(key) };
            on_nodes = on_nodes.saturating_add(domain.map_or(*copies, |domain| domains.insert(domain).into()));
        }
        let in_pools = self.pools.iter().map(|(offer, _)| {
            let new = offer.domains(key).map(|all| all.into_iter().filter(|domain| domains.insert(domain)).count());
            new.map_or(UNLIMITED, |new| new as i64).min(offer.headroom)
        });
        (on_nodes, on_nodes.saturating_add(sum(in_pools)))
    }

    /// No domain gets more than `maxSkew` ahead of the one that is full first.
    fn under_spread(&self, pod: &AdmittedPod<'_>, spread: &Spread) -> (i64, i64) {
        let (key, max_skew) = (spread.topology_key.as_str(), spread.max_skew.unwrap_or(1));
        let counted = SpreadDomains::of(pod).counted(pod, spread, WhichTaints::All);
        let counts = SpreadCounts::of(pod, spread, &counted, []);
        let mut room: BTreeMap<&str, i64> =
            pod.nodes().iter(&counted).filter_map(|node| Some((node.label(key)?, 0))).collect();
        for (node, copies) in &self.nodes {
            if let Some(room) = node.label(key).and_then(|domain| room.get_mut(domain)) {
                *room = room.saturating_add(*copies);
            }
        }
        let pods_in = |domain: &str| counts.pods.in_domain(domain);
        let has_enough_domains = room.len() as i64 >= spread.min_domains.unwrap_or(1);
        let fill = |room: &BTreeMap<&str, i64>| {
            let lowest = room.iter().map(|(domain, room)| room.saturating_add(pods_in(domain))).min().unwrap_or(0);
            let ceiling = if has_enough_domains { lowest } else { 0 }.saturating_add(max_skew);
            let within = |(domain, room): (&&str, &i64)| match counts.newcomer {
                0 if pods_in(domain) - counts.fewest > max_skew => 0,
                0 => *room,
                _ => ceiling.saturating_sub(pods_in(domain)).clamp(0, *room),
            };
            (sum(room.iter().map(within)), ceiling)
        };
        let (on_nodes, ceiling) = fill(&room);
        if key == label::HOSTNAME {
            let in_pools = self.pools.iter().map(|(offer, _)| offer.headroom.saturating_mul(ceiling));
            return (on_nodes, on_nodes.saturating_add(sum(in_pools)));
        }
        for (domain, room) in &mut room {
            let domain = [Str::from(*domain)];
            let serving = self.pools.iter().filter(|(offer, _)| offer.allows(key, LabelTest::In(&domain)));
            *room = room.saturating_add(sum(serving.map(|it| it.1)));
        }
        for (offer, copies) in &self.pools {
            for domain in offer.domains(key).unwrap_or_default() {
                room.entry(domain).or_insert(*copies);
            }
        }
        (on_nodes, fill(&room).0.max(on_nodes))
    }
}
