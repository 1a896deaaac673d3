//! Pods as slim records. The pods of one workload differ in little more than name and node, so the rest is shared.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use hashbrown::HashTable;
use slab::Slab;

use super::Nodes;
use super::controllers::Controllers;
use super::packed_store::{PackedStore, Place, remove_entry};
use super::pod_ref::{Group, PodRef, Record, Shape, Unusual, owner_length, pack_time};
use super::repulsions::Repulsions;
use super::tags::{Filing, Tag, Tags};
use crate::model::{Body, InlineDisk, Kind, LabelSelector, Meta, Object, Pod, Volume, ordinal};
use crate::text::Str;
use crate::work::{Cost, Work};

pub(super) type PodId = u32;

/// All pods of a cluster.
#[derive(Default)]
pub struct Pods {
    records: Slab<Record>,
    by_name: HashTable<PodId>,
    pub(super) groups: PackedStore<Group>,
    pub(super) shapes: PackedStore<Shape>,
    /// Each pod under its group.
    members: BTreeSet<(Place, PodId)>,
    /// Groups under their labels, claims and disks.
    tags: Tags,
    /// Groups under their labels alone, whatever their namespace. Few clusters need it, so it is made when first used.
    everywhere: OnceLock<Tags>,
    pub(super) repulsions: Repulsions,
    controllers: Controllers,
    /// The pods of StatefulSets that are not ready, under a hash of the set and their ordinal.
    unready: BTreeSet<(u64, i64, PodId)>,
    /// How many groups each namespace has.
    namespaces: BTreeMap<Str, usize>,
    pub(super) unusual: HashMap<PodId, Unusual>,
    /// The waiting pods that the scheduler has promised a node.
    nominated: BTreeSet<PodId>,
    hasher: RandomState,
}

impl Pods {
    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub(super) fn get(&self, id: PodId) -> Option<PodRef<'_>> {
        PodRef::new(id, self.records.get(id as usize)?, self)
    }

    pub fn iter(&self) -> impl Iterator<Item = PodRef<'_>> {
        self.records.iter().filter_map(|(id, _)| self.get(id as PodId))
    }

    pub fn find(&self, namespace: &str, name: &str) -> Option<PodRef<'_>> {
        let is_it = |id: &PodId| self.records.get(*id as usize).is_some_and(|pod| pod.names() == (namespace, name));
        self.get(*self.by_name.find(self.hasher.hash_one((namespace, name)), is_it)?)
    }

    /// The pods of a namespace that match a selector.
    pub fn matching<'a: 's, 's>(
        &'a self,
        namespace: &'s str,
        selector: &'s LabelSelector,
        work: Work<'s>,
    ) -> impl Iterator<Item = PodRef<'a>> + use<'a, 's> {
        let cost = Cost::GLANCE * selector.size();
        let is_wanted = move |group: &Group| work.pay(cost) && selector.matches(&group.labels);
        self.checked(self.tags.matching(namespace, selector, work), namespace, work, is_wanted)
    }

    /// The pods of all namespaces that match a selector. The first call reads every pod: too much for a review.
    pub fn matching_anywhere<'a: 's, 's>(
        &'a self,
        selector: &'s LabelSelector,
    ) -> impl Iterator<Item = PodRef<'a>> + use<'a, 's> {
        let tags = self.everywhere.get_or_init(|| {
            let mut tags = Tags::default();
            for place in self.members.iter().map(|(place, _)| *place).collect::<BTreeSet<Place>>() {
                if let Some(group) = self.groups.get(place) {
                    tags.file_labels(Filing::Add, "", &group.labels, place);
                }
            }
            tags
        });
        let is_wanted = |place: &Place| self.groups.get(*place).is_some_and(|group| selector.matches(&group.labels));
        let groups = tags.matching("", selector, Work::UNLIMITED).into_iter().filter(is_wanted);
        groups.flat_map(|group| self.members(group))
    }

    /// The pods that name a claim, finished ones too.
    pub fn mounting(&self, namespace: &str, claim: &str, work: Work<'_>) -> Vec<PodRef<'_>> {
        let pods = self.checked(self.tags.find([Tag::Mounts(namespace, claim)], work), namespace, work, |_| true);
        let paid = pods.take_while(|pod| work.pay(Cost::GLANCE * pod.size()));
        paid.filter(|pod| pod.spec().claim_names().any(|name| name == claim)).collect()
    }

    /// The pods of any namespace that name this disk, finished ones too. A few others may be among them.
    pub fn naming(&self, disk: &InlineDisk, work: Work<'_>) -> Vec<PodRef<'_>> {
        let groups = self.tags.find([Tag::Disk(disk.identity())], work);
        let pods = groups.into_iter().flat_map(|group| self.members(group));
        pods.take_while(|pod| work.pay(pod.reading_cost())).collect()
    }

    /// The pods whose controller has one of these names, or is named after the workload, and perhaps a few others.
    pub(super) fn made_for(&self, workload: &Object, controllers: &[&str], work: Work<'_>) -> Vec<PodRef<'_>> {
        let Meta { namespace, name, .. } = &workload.meta;
        let named = work.each(controllers, Cost::LOOKUP).flat_map(|name| self.controllers.named(namespace, name));
        let ids: BTreeSet<PodId> =
            work.each(named.chain(self.controllers.named_after(namespace, name)), Cost::COMPARE).collect();
        ids.into_iter().filter_map(|id| self.get(id)).take_while(|pod| work.pay(pod.reading_cost())).collect()
    }

    /// The pods whose controller has this name, and perhaps a few others.
    pub(super) fn under_controller(&self, namespace: &str, name: &str, work: Work<'_>) -> Vec<PodRef<'_>> {
        let pods = self.controllers.named(namespace, name).filter_map(|id| self.get(id));
        pods.take_while(|pod| work.pay(Cost::LOOKUP + pod.reading_cost())).collect()
    }

    /// The ordinals within a range of a StatefulSet's pods that are not ready, and perhaps a few others.
    pub fn unready_ordinals(
        &self,
        namespace: &str,
        set: &str,
        range: Range<i64>,
    ) -> impl DoubleEndedIterator<Item = i64> + use<'_> {
        let set = self.hasher.hash_one((namespace, set));
        self.unready.range((set, range.start, 0)..(set, range.end.max(range.start), 0)).map(|(_, ordinal, _)| *ordinal)
    }

    /// The pods that wait for the victims of their preemption to go, each with the name of the node.
    pub fn nominated(&self) -> impl Iterator<Item = (PodRef<'_>, &str)> {
        let pods = self.nominated.iter().filter_map(|id| self.get(*id)).filter(|pod| pod.is_waiting());
        pods.filter_map(|pod| Some((pod, pod.unusual()?.status.nominated_node_name.as_str())))
    }

    /// The pods whose spec asks for other resources than they run with, in no order.
    pub fn resizing(&self) -> impl Iterator<Item = PodRef<'_>> {
        self.unusual.iter().filter(|(_, unusual)| unusual.requests.is_some()).filter_map(|(id, _)| self.get(*id))
    }

    /// The namespaces that have pods, in name order.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.namespaces.keys().map(Str::as_str)
    }

    /// The pods of those groups that are in the namespace and pass a check.
    fn checked<'a: 's, 's, F: Fn(&Group) -> bool>(
        &'a self,
        groups: Vec<Place>,
        namespace: &'s str,
        work: Work<'s>,
        is_wanted: F,
    ) -> impl Iterator<Item = PodRef<'a>> + use<'a, 's, F> {
        let wanted = groups.into_iter().filter(move |place| {
            let paid = self.groups.entry(*place).filter(|entry| work.pay(entry.cost()));
            paid.map(|entry| self.groups.open(entry))
                .is_some_and(|group| group.namespace == namespace && is_wanted(group))
        });
        work.each(wanted.flat_map(|group| self.members(group)), Cost::LOOKUP)
    }

    pub(super) fn members(&self, group: Place) -> impl Iterator<Item = PodRef<'_>> + Clone {
        let members = self.members.range((group, 0)..).take_while(move |(other, _)| *other == group);
        members.filter_map(|(_, id)| self.get(*id))
    }

    /// The caller must first remove any pod with the same namespace and name.
    pub(super) fn insert(&mut self, object: Object, nodes: &mut Nodes) -> Option<PodId> {
        let Object { meta, body: Body::Pod(pod), .. } = object else { return None };
        let Pod { mut spec, status } = *pod;
        let (phase, is_ready) = (status.phase(), status.is_ready());
        let unusual = Unusual::of(status, &spec);
        // The API server sets priority 0 on every pod without a PriorityClass, so 0 need not be stored.
        spec.priority.take_if(|priority| *priority == 0);
        let node_name = std::mem::take(&mut spec.node_name);
        let node = (!node_name.is_empty()).then(|| nodes.slot_for(&node_name) as u32);
        spec.slim();
        // Once bound, the affinity that pins a DaemonSet's pod to its node says nothing new.
        if node.is_some() && meta.controller().is_some_and(|owner| owner.known_kind() == Kind::DaemonSet) {
            spec.affinity.node_affinity.required = None;
        }
        let shape = self.shapes.acquire(Shape::of(spec));
        let owner_length = owner_length(&meta);
        let record = Record {
            full_name: [meta.namespace.as_str(), &meta.name].concat().into(),
            name_start: meta.namespace.len() as u32,
            owner_length,
            created: pack_time(meta.creation_timestamp),
            deleted: pack_time(meta.deletion_timestamp),
            node,
            phase,
            is_ready,
            shape,
            group: self.groups.acquire(Group::of(meta, owner_length, shape)),
        };
        let (group, hash) = (record.group, self.hasher.hash_one(record.names()));
        let id = self.records.insert(record) as PodId;
        let rehash = |id: &PodId| self.records.get(*id as usize).map_or(0, |pod| self.hasher.hash_one(pod.names()));
        self.by_name.insert_unique(hash, id, rehash);
        self.members.insert((group, id));
        self.file_under_controller(Filing::Add, id);
        self.file_if_alone(Filing::Add, group);
        if let Some(unusual) = unusual {
            if !unusual.status.nominated_node_name.is_empty() {
                self.nominated.insert(id);
            }
            self.unusual.insert(id, unusual);
        }
        Some(id)
    }

    pub(super) fn remove(&mut self, id: PodId) {
        self.file_under_controller(Filing::Remove, id);
        let Some(record) = self.records.try_remove(id as usize) else { return };
        remove_entry(&mut self.by_name, self.hasher.hash_one(record.names()), id);
        self.unusual.remove(&id);
        self.nominated.remove(&id);
        self.members.remove(&(record.group, id));
        self.file_if_alone(Filing::Remove, record.group);
        self.groups.release(record.group);
        self.shapes.release(record.shape);
    }

    fn file_under_controller(&mut self, filing: Filing, id: PodId) {
        let Some((owner, is_unready)) = self.get(id).and_then(|pod| Some((pod.owner()?, pod.is_unready()))) else {
            return;
        };
        let Some((namespace, name)) = self.records.get(id as usize).map(Record::names) else { return };
        self.controllers.file(filing, namespace, &owner.name, id);
        if is_unready
            && owner.known_kind() == Kind::StatefulSet
            && let Some(ordinal) = ordinal(name)
        {
            let entry = (self.hasher.hash_one((namespace, owner.name.as_str())), ordinal, id);
            match filing {
                Filing::Add => self.unready.insert(entry),
                Filing::Remove => self.unready.remove(&entry),
            };
        }
    }

    /// Indexes a group when its first pod is added, and removes it from the index with its last pod.
    fn file_if_alone(&mut self, filing: Filing, place: Place) {
        let Some(entry) = self.groups.entry(place).filter(|entry| entry.has_one_user()) else { return };
        let group @ Group { namespace, labels, shape, .. } = self.groups.open(entry);
        let Some(Shape { spec, .. }) = self.shapes.get(*shape) else { return };
        let groups = self.namespaces.entry(namespace.clone()).or_default();
        match filing {
            Filing::Add => *groups += 1,
            Filing::Remove if *groups > 1 => *groups -= 1,
            Filing::Remove => {
                self.namespaces.remove(namespace);
            }
        }
        self.tags.file_labels(filing, namespace, labels, place);
        if let Some(everywhere) = self.everywhere.get_mut() {
            everywhere.file_labels(filing, "", labels, place);
        }
        for claim in spec.claim_names() {
            self.tags.file(filing, Tag::Mounts(namespace, claim), place);
        }
        for disk in spec.volumes.iter().filter_map(Volume::inline_disk) {
            self.tags.file(filing, Tag::Disk(disk.identity()), place);
        }
        self.repulsions.file(filing, place, group, spec);
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        let counts = [self.records.len(), self.by_name.len(), self.groups.len(), self.shapes.len(), self.members.len()];
        counts == [0; 5]
            && self.unusual.len() + self.nominated.len() == 0
            && self.tags.len() + self.controllers.len() == 0
            && self.namespaces.is_empty()
            && self.repulsions.is_empty()
            && self.unready.is_empty()
    }
}
