//! Pods as slim records. The pods of one workload differ in little more than name and node, so the rest is shared.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::quality::RandomState;
use hashbrown::HashTable;
use jiff::Timestamp;
use slab::Slab;

use super::shapes::{Shape, ShapeId, Shapes};
use super::{NodeId, Nodes};
use crate::model::{
    Annotations, Body, Kind, LabelSelector, LabelTest, Labels, Meta, Object, Owner, Phase, Pod, PodSpec, PodStatus,
    Resources, TypeMeta, Unscheduled,
};
use crate::text::Str;
use crate::work::Work;

pub(super) type PodId = u32;
type GroupId = u32;

/// For looking at a pod or a group, which is seldom in the processor's cache.
const VISIT_STEPS: usize = 25;

/// All pods of a cluster.
#[derive(Default)]
pub struct Pods {
    records: Slab<Record>,
    by_name: HashTable<PodId>,
    groups: Slab<Group>,
    by_traits: HashTable<GroupId>,
    shapes: Shapes,
    /// Groups under the hash of a `Tag`. A collision only adds a candidate, which its reader checks anyway.
    tagged: BTreeSet<(u64, GroupId)>,
    /// Few pods have one, so it is no part of a record.
    unscheduled: HashMap<PodId, Unscheduled>,
    hasher: RandomState,
}

/// What one pod shares with no other.
struct Record {
    name: Box<str>,
    owner_name: Str,
    /// Seconds since 1970; 0 if not set.
    created: u32,
    deleted: u32,
    node: Option<u32>,
    group: GroupId,
    place_in_group: u32,
    phase: Phase,
    is_ready: bool,
}

/// Pods that are alike in all that the scheduler looks at.
struct Group {
    traits: Traits,
    members: Vec<PodId>,
}

#[derive(PartialEq, Hash)]
struct Traits {
    namespace: Str,
    labels: Labels,
    /// The apiVersion and kind of the controller.
    owner_type: Option<(Str, Str)>,
    /// `None` for most pods.
    marks: Option<Box<Marks>>,
    shape: ShapeId,
}

/// The annotations that bear on evicting a pod.
#[derive(Clone, Default, PartialEq, Hash)]
struct Marks {
    is_mirror: bool,
    do_not_disrupt: Option<Str>,
    safe_to_evict: Option<Str>,
}

/// A key under which a group is found.
#[derive(Hash)]
enum Tag<'a> {
    Namespace(&'a str),
    Label(&'a str, &'a str, &'a str),
    /// Names this claim of this namespace.
    Claim(&'a str, &'a str),
    /// Has required anti-affinity to pods with this label, or to pods that no one label marks.
    Repels(Option<(&'a Str, &'a Str)>),
}

/// One pod of the index.
#[derive(Clone, Copy)]
pub struct PodRef<'a> {
    pub(super) id: PodId,
    record: &'a Record,
    group: &'a Group,
    shape: &'a Shape,
    pods: &'a Pods,
}

impl<'a> PodRef<'a> {
    /// Whether both are the same pod.
    pub fn is(self, other: PodRef<'_>) -> bool {
        self.id == other.id
    }

    /// Whether both have equal specs, `nodeName` aside.
    pub fn has_spec_of(self, other: PodRef<'_>) -> bool {
        self.group.traits.shape == other.group.traits.shape
    }

    pub fn name(self) -> &'a str {
        &self.record.name
    }

    pub fn namespace(self) -> &'a str {
        &self.group.traits.namespace
    }

    pub fn labels(self) -> &'a Labels {
        &self.group.traits.labels
    }

    /// Without `nodeName`.
    pub fn spec(self) -> &'a PodSpec {
        &self.shape.spec
    }

    pub fn requests(self) -> &'a Resources {
        &self.shape.requests
    }

    /// How many list elements and labels it has.
    pub fn size(self) -> usize {
        self.shape.size + self.labels().iter().len()
    }

    /// The node that it is bound to.
    pub fn node(self) -> Option<NodeId> {
        self.record.node.map(|id| id as NodeId)
    }

    /// The node whose ports and resources it holds. A terminating pod still does; a finished one does not.
    pub fn occupied_node(self) -> Option<NodeId> {
        if self.is_finished() { None } else { self.node() }
    }

    pub fn phase(self) -> Phase {
        self.record.phase
    }

    pub fn is_finished(self) -> bool {
        self.record.phase.is_finished()
    }

    pub fn is_terminating(self) -> bool {
        self.record.deleted != 0
    }

    /// Whether it has a node, and has neither ended nor been deleted.
    pub fn is_running(self) -> bool {
        self.occupied_node().is_some() && !self.is_terminating()
    }

    /// Whether it still needs a node.
    pub fn is_waiting(self) -> bool {
        self.node().is_none() && !self.is_finished() && !self.is_terminating()
    }

    /// What the scheduler has said of it, if it has no node.
    pub fn unscheduled(self) -> Option<&'a Unscheduled> {
        self.pods.unscheduled.get(&self.id)
    }

    pub fn is_ready(self) -> bool {
        self.record.is_ready
    }

    /// Its controller.
    pub fn owner(self) -> Option<Owner> {
        let (api_version, kind) = self.group.traits.owner_type.clone()?;
        Some(Owner { api_version, kind, name: self.record.owner_name.clone(), controller: true })
    }

    /// The pod as an object, with all that the index has kept of it.
    pub fn to_object(self, nodes: &Nodes) -> Object {
        let marks = self.group.traits.marks.as_deref().cloned().unwrap_or_default();
        let meta = Meta {
            name: self.name().into(),
            generate_name: Str::default(),
            namespace: self.namespace().into(),
            labels: self.labels().clone(),
            annotations: Annotations {
                mirror: marks.is_mirror.then(Str::default),
                do_not_disrupt: marks.do_not_disrupt,
                safe_to_evict: marks.safe_to_evict,
                ..Annotations::default()
            }
            .into(),
            owner_references: self.owner().into_iter().collect(),
            creation_timestamp: unpack_time(self.record.created),
            deletion_timestamp: unpack_time(self.record.deleted),
        };
        let status = PodStatus::new(self.record.phase, self.is_ready(), self.unscheduled().cloned());
        let spec = PodSpec { node_name: self.node().map_or("", |id| nodes.name(id)).into(), ..self.spec().clone() };
        Object { type_meta: TypeMeta::of(Kind::Pod), meta, body: Body::Pod(Box::new(Pod { spec, status })) }
    }
}

impl Pods {
    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub(super) fn get(&self, id: PodId) -> Option<PodRef<'_>> {
        let record = self.records.get(id as usize)?;
        let group = self.groups.get(record.group as usize)?;
        Some(PodRef { id, record, group, shape: self.shapes.get(group.traits.shape)?, pods: self })
    }

    pub fn iter(&self) -> impl Iterator<Item = PodRef<'_>> {
        self.records.iter().filter_map(|(id, _)| self.get(id as PodId))
    }

    pub fn find(&self, namespace: &str, name: &str) -> Option<PodRef<'_>> {
        let is_it = |id: &PodId| self.get(*id).is_some_and(|pod| pod.name() == name && pod.namespace() == namespace);
        self.get(*self.by_name.find(self.hasher.hash_one((namespace, name)), is_it)?)
    }

    /// The pods of a namespace that match a selector.
    pub fn matching<'a: 's, 's>(
        &'a self,
        namespace: &'s str,
        selector: &'s LabelSelector,
        work: Work<'s>,
    ) -> impl Iterator<Item = PodRef<'a>> + use<'a, 's> {
        let tag = anchor(selector).map_or(Tag::Namespace(namespace), |(key, value)| Tag::Label(namespace, key, value));
        let groups = work.each(self.tagged(&tag), VISIT_STEPS + selector.size());
        let matching =
            groups.filter(move |group| group.traits.namespace == namespace && selector.matches(&group.traits.labels));
        work.each(matching.flat_map(|group| &group.members), VISIT_STEPS).filter_map(|id| self.get(*id))
    }

    /// Every pod of a namespace.
    pub fn in_namespace<'a>(&'a self, namespace: &'a str, work: Work<'a>) -> impl Iterator<Item = PodRef<'a>> {
        static EVERY_POD: LabelSelector = LabelSelector { match_labels: Labels::new(), match_expressions: Vec::new() };
        self.matching(namespace, &EVERY_POD, work)
    }

    /// The pods that name a claim, finished ones too.
    pub fn mounting(&self, namespace: &str, claim: &str, work: Work<'_>) -> Vec<PodRef<'_>> {
        let members = self.tagged(&Tag::Claim(namespace, claim)).flat_map(|group| &group.members);
        let pods = members.filter_map(|id| self.get(*id)).take_while(|pod| work.pay(VISIT_STEPS + pod.size()));
        pods.filter(|pod| pod.namespace() == namespace && pod.spec().claim_names().any(|name| name == claim)).collect()
    }

    /// The pods whose required anti-affinity may apply to a pod with these labels, alike ones together.
    pub fn repelling<'a>(
        &'a self,
        labels: &'a Labels,
    ) -> impl Iterator<Item = impl Iterator<Item = PodRef<'a>> + Clone> {
        let groups = labels.iter().map(Some).chain([None]).flat_map(|label| self.tagged(&Tag::Repels(label)));
        groups.map(|group| group.members.iter().filter_map(|id| self.get(*id)))
    }

    /// A pod of this priority, or less, can preempt none of them.
    pub fn lowest_priority(&self) -> i64 {
        self.shapes.iter().map(|shape| shape.spec.priority).min().unwrap_or(0)
    }

    /// The namespaces that have pods.
    pub fn namespaces(&self) -> BTreeSet<&str> {
        self.groups.iter().map(|(_, group)| group.traits.namespace.as_str()).collect()
    }

    fn tagged<'a>(&'a self, tag: &Tag<'_>) -> impl Iterator<Item = &'a Group> + use<'a> {
        let hash = self.hasher.hash_one(tag);
        self.tagged.range((hash, 0)..=(hash, GroupId::MAX)).filter_map(|(_, id)| self.groups.get(*id as usize))
    }

    /// The caller has removed any namesake.
    pub(super) fn insert(&mut self, object: Object, nodes: &mut Nodes) -> Option<PodId> {
        let Object { mut meta, body: Body::Pod(pod), .. } = object else { return None };
        let Pod { mut spec, status } = *pod;
        let node_name = std::mem::take(&mut spec.node_name);
        let node = (!node_name.is_empty()).then(|| nodes.slot_for(&node_name) as u32);
        let owner = std::mem::take(&mut meta.owner_references).into_iter().find(|owner| owner.controller);
        spec.slim();
        // Once bound, the affinity that pins a DaemonSet's pod to its node says nothing new.
        if node.is_some() && owner.as_ref().is_some_and(|owner| owner.known_kind() == Kind::DaemonSet) {
            spec.affinity.node_affinity.required = None;
        }
        let hash = self.hasher.hash_one((meta.namespace.as_str(), meta.name.as_str()));
        let (owner_type, owner_name) = match owner {
            Some(owner) => (Some((owner.api_version, owner.kind)), owner.name),
            None => (None, Str::default()),
        };
        let shape = self.shapes.acquire(spec);
        let Annotations { mirror, do_not_disrupt, safe_to_evict, .. } = meta.annotations.into();
        let marks = Marks { is_mirror: mirror.is_some(), do_not_disrupt, safe_to_evict };
        let marks = (marks != Marks::default()).then(|| Box::new(marks));
        let group = self.group_for(Traits { namespace: meta.namespace, labels: meta.labels, owner_type, marks, shape });
        let members = &mut self.groups.get_mut(group as usize)?.members;
        let id = self.records.insert(Record {
            name: meta.name.as_str().into(),
            owner_name,
            created: pack_time(meta.creation_timestamp),
            deleted: pack_time(meta.deletion_timestamp),
            node,
            group,
            place_in_group: members.len() as u32,
            phase: status.phase(),
            is_ready: status.is_ready(),
        }) as PodId;
        members.push(id);
        if let (None, Some(unscheduled)) = (node, status.unscheduled()) {
            self.unscheduled.insert(id, unscheduled);
        }
        // The table is taken out for a moment, since growing it reads the records.
        let mut by_name = std::mem::take(&mut self.by_name);
        by_name.insert_unique(hash, id, |id| self.name_hash(*id));
        self.by_name = by_name;
        Some(id)
    }

    fn name_hash(&self, id: PodId) -> u64 {
        self.get(id).map_or(0, |pod| self.hasher.hash_one((pod.namespace(), pod.name())))
    }

    fn group_for(&mut self, traits: Traits) -> GroupId {
        let hash = self.hasher.hash_one(&traits);
        let has_traits = |id: &GroupId| self.groups.get(*id as usize).is_some_and(|group| group.traits == traits);
        if let Some(id) = self.by_traits.find(hash, has_traits) {
            return *id;
        }
        let id = self.groups.vacant_key() as GroupId;
        for tag in traits.tags(&self.shapes) {
            self.tagged.insert((self.hasher.hash_one(tag), id));
        }
        self.groups.insert(Group { traits, members: Vec::new() });
        let rehash =
            |id: &GroupId| self.groups.get(*id as usize).map_or(0, |group| self.hasher.hash_one(&group.traits));
        self.by_traits.insert_unique(hash, id, rehash);
        id
    }

    pub(super) fn remove(&mut self, id: PodId) {
        let hash = self.name_hash(id);
        remove_entry(&mut self.by_name, hash, |other| *other == id);
        self.unscheduled.remove(&id);
        let Some(record) = self.records.try_remove(id as usize) else { return };
        let Some(group) = self.groups.get_mut(record.group as usize) else { return };
        let place = record.place_in_group as usize;
        group.members.swap_remove(place);
        if let Some(moved) = group.members.get(place).and_then(|moved| self.records.get_mut(*moved as usize)) {
            moved.place_in_group = record.place_in_group;
        }
        let shape = group.traits.shape;
        if group.members.is_empty() {
            self.remove_group(record.group);
        }
        self.shapes.release(shape);
    }

    fn remove_group(&mut self, id: GroupId) {
        let Some(group) = self.groups.try_remove(id as usize) else { return };
        remove_entry(&mut self.by_traits, self.hasher.hash_one(&group.traits), |other| *other == id);
        for tag in group.traits.tags(&self.shapes) {
            self.tagged.remove(&(self.hasher.hash_one(tag), id));
        }
    }

    #[cfg(test)]
    pub(super) fn footprint(&self) -> [usize; 5] {
        [self.by_name.len(), self.groups.len(), self.by_traits.len(), self.shapes.len(), self.tagged.len()]
    }
}

impl Traits {
    fn tags<'a>(&'a self, shapes: &'a Shapes) -> Vec<Tag<'a>> {
        let mut tags = vec![Tag::Namespace(&self.namespace)];
        for (key, value) in self.labels.iter() {
            tags.push(Tag::Label(&self.namespace, key, value));
        }
        if let Some(shape) = shapes.get(self.shape) {
            tags.extend(shape.spec.claim_names().map(|claim| Tag::Claim(&self.namespace, claim)));
            let terms = &shape.spec.affinity.pod_anti_affinity.required;
            for selector in terms.iter().filter_map(|term| term.label_selector.as_ref()) {
                tags.push(Tag::Repels(anchor(selector)));
            }
        }
        tags
    }
}

fn pack_time(time: Option<Timestamp>) -> u32 {
    time.map_or(0, |time| time.as_second().clamp(1, u32::MAX.into()) as u32)
}

fn unpack_time(seconds: u32) -> Option<Timestamp> {
    if seconds == 0 { None } else { Timestamp::from_second(seconds.into()).ok() }
}

/// A label that every match has. The longest value tends to be the rarest.
fn anchor(selector: &LabelSelector) -> Option<(&Str, &Str)> {
    let single_values = selector.match_expressions.iter().filter_map(|expression| match expression.test() {
        LabelTest::In([value]) => Some((&expression.key, value)),
        _ => None,
    });
    selector.match_labels.iter().chain(single_values).max_by_key(|(_, value)| value.len())
}

pub(super) fn remove_entry<T>(table: &mut HashTable<T>, hash: u64, is_it: impl FnMut(&T) -> bool) {
    if let Ok(entry) = table.find_entry(hash, is_it) {
        entry.remove();
    }
}
