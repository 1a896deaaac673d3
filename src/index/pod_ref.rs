//! One pod of the index, and the parts in which it is kept.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use super::packed_store::{Entry, Place};
use super::pods::PodId;
use super::{NodeId, Nodes, Pods};
use crate::model::{
    Annotations, Body, BoxedAnnotations, Kind, Labels, Meta, NO_DEFAULTS, Object, Owner, Pack, Packer, Phase, Pod,
    PodSpec, PodStatus, Resources, TypeMeta, Unpacker, Unscheduled, pack_fields,
};
use crate::text::Str;
use crate::work::Cost;

const SCHEDULING_TIME: SignedDuration = SignedDuration::from_mins(1);

/// What one pod shares with no other.
pub(super) struct Record {
    /// Its namespace and its name, with nothing between them.
    pub full_name: Box<str>,
    pub name_start: u32,
    /// See [`owner_length`].
    pub owner_length: u16,
    /// Seconds since 1970; 0 if not set.
    pub created: u32,
    pub deleted: u32,
    pub node: Option<u32>,
    pub group: Place,
    pub shape: Place,
    pub phase: Phase,
    pub is_ready: bool,
}

/// What pods with equal labels and specs have in common.
pub(super) struct Group {
    pub namespace: Str,
    pub labels: Labels,
    /// The controller. Its name is left empty if it is a prefix of the pod's name; see `owner_length`.
    owner: Option<Owner>,
    /// Only the annotations that affect eviction.
    annotations: BoxedAnnotations,
    pub shape: Place,
}

pack_fields!(Group { namespace, labels, owner, annotations, shape });

/// A spec, with what the scheduler reserves for it.
pub(super) struct Shape {
    pub spec: PodSpec,
    requests: Resources,
    /// See [`PodSpec::size`].
    size: usize,
}

/// Status details that few pods have. They are stored apart, to keep `Record` small.
pub(super) struct Unusual {
    pub status: PodStatus,
    /// What the scheduler reserves while a resize is in progress.
    pub requests: Option<Resources>,
}

/// One pod of the index.
#[derive(Clone, Copy)]
pub struct PodRef<'a> {
    pub(super) id: PodId,
    record: &'a Record,
    group: &'a Entry<Group>,
    shape: &'a Entry<Shape>,
    pods: &'a Pods,
}

impl Record {
    /// Its namespace and its name.
    pub fn names(&self) -> (&str, &str) {
        self.full_name.split_at_checked(self.name_start as usize).unwrap_or_default()
    }
}

impl Group {
    pub fn of(meta: Meta, owner_length: u16, shape: Place) -> Self {
        let Annotations { mirror, do_not_disrupt, safe_to_evict, .. } = meta.annotations.into();
        // Only the presence of `mirror` matters. Its value is a hash of the pod.
        let mirror = mirror.map(|_| Str::default());
        let annotations = Annotations { mirror, do_not_disrupt, safe_to_evict, ..Annotations::default() }.into();
        let mut owner = meta.owner_references.into_iter().find(|owner| owner.controller);
        if let Some(owner) = owner.as_mut().filter(|_| owner_length > 0) {
            owner.name = Str::default();
        }
        Self { namespace: meta.namespace, labels: meta.labels, owner, annotations, shape }
    }
}

impl Shape {
    pub fn of(spec: PodSpec) -> Self {
        Self { requests: spec.requests(&NO_DEFAULTS, &spec.overhead), size: spec.size(), spec }
    }
}

impl Unusual {
    pub fn of(status: PodStatus, spec: &PodSpec) -> Option<Self> {
        let status = status.if_unusual(spec)?;
        Some(Self { requests: status.requests_while_resizing(spec), status })
    }
}

impl Pack for Shape {
    fn pack(&self, out: &mut Packer) {
        self.spec.pack(out);
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        Self::of(PodSpec::unpack(input))
    }
}

impl<'a> PodRef<'a> {
    pub(super) fn new(id: PodId, record: &'a Record, pods: &'a Pods) -> Option<Self> {
        Some(Self {
            id,
            record,
            group: pods.groups.entry(record.group)?,
            shape: pods.shapes.entry(record.shape)?,
            pods,
        })
    }

    fn group(self) -> &'a Group {
        self.pods.groups.open(self.group)
    }

    pub(super) fn group_place(self) -> Place {
        self.record.group
    }

    fn shape(self) -> &'a Shape {
        self.pods.shapes.open(self.shape)
    }

    pub(super) fn unusual(self) -> Option<&'a Unusual> {
        self.pods.unusual.get(&self.id)
    }

    /// What it may cost to get at its labels and its spec.
    pub fn reading_cost(self) -> Cost {
        self.group.cost() + self.shape.cost()
    }

    pub fn is(self, other: PodRef<'_>) -> bool {
        self.id == other.id
    }

    /// Whether both have equal specs, `nodeName` aside.
    pub fn has_spec_of(self, other: PodRef<'_>) -> bool {
        self.record.shape == other.record.shape
    }

    /// Groups pods with equal specs, in the order in which each spec first appears.
    pub fn by_spec(pods: Vec<Self>) -> Vec<Vec<Self>> {
        let mut alike: HashMap<Place, (usize, Vec<Self>)> = HashMap::default();
        for (position, pod) in pods.into_iter().enumerate() {
            alike.entry(pod.record.shape).or_insert((position, Vec::new())).1.push(pod);
        }
        alike.into_values().collect::<BTreeMap<usize, Vec<Self>>>().into_values().collect()
    }

    pub fn name(self) -> &'a str {
        self.record.names().1
    }

    pub fn namespace(self) -> &'a str {
        self.record.names().0
    }

    pub fn blocks_disruption(self) -> bool {
        self.group().annotations.block_disruption()
    }

    pub fn labels(self) -> &'a Labels {
        &self.group().labels
    }

    /// Without `nodeName`.
    pub fn spec(self) -> &'a PodSpec {
        &self.shape().spec
    }

    /// What the scheduler reserves for it.
    pub fn requests(self) -> &'a Resources {
        self.unusual().and_then(|unusual| unusual.requests.as_ref()).unwrap_or(&self.shape().requests)
    }

    /// See [`PodStatus::rejection`].
    pub fn rejection(self) -> Option<&'a str> {
        self.unusual()?.status.rejection()
    }

    /// How many list elements and labels it has.
    pub fn size(self) -> usize {
        self.shape().size + self.labels().iter().len()
    }

    /// The node that it is bound to.
    pub fn node(self) -> Option<NodeId> {
        self.record.node.map(|id| id as NodeId)
    }

    /// The node whose ports and resources it holds. A terminating pod still does; a finished one does not.
    pub fn occupied_node(self) -> Option<NodeId> {
        if self.is_finished() { None } else { self.node() }
    }

    pub fn created(self) -> Option<Timestamp> {
        unpack_time(self.record.created)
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

    /// Whether it has needed a node for longer than a scheduler takes to get to a pod.
    pub fn is_overdue(self, now: Timestamp) -> bool {
        self.is_waiting() && self.created().is_some_and(|created| now.duration_since(created) > SCHEDULING_TIME)
    }

    /// What the scheduler has said of it, if it has no node.
    pub fn unscheduled(self) -> Option<Unscheduled> {
        self.unusual()?.status.unscheduled()
    }

    pub fn is_ready(self) -> bool {
        self.record.is_ready
    }

    /// Whether it keeps an ordered StatefulSet waiting. A bound pod from a file without `status` counts as ready.
    pub fn is_unready(self) -> bool {
        self.is_waiting() || (self.phase() != Phase::Unset && !self.is_ready())
    }

    /// Its controller.
    pub fn owner(self) -> Option<Owner> {
        let mut owner = self.group().owner.clone()?;
        owner.name.push_str(self.name().get(..self.record.owner_length.into())?);
        Some(owner)
    }

    /// The pod as an object, with all that the index has kept of it.
    pub fn to_object(self, nodes: &Nodes) -> Object {
        let meta = Meta {
            name: self.name().into(),
            generate_name: Str::default(),
            namespace: self.namespace().into(),
            labels: self.labels().clone(),
            annotations: self.group().annotations.clone(),
            owner_references: self.owner().into_iter().collect(),
            creation_timestamp: self.created(),
            deletion_timestamp: unpack_time(self.record.deleted),
        };
        let status = match self.unusual() {
            Some(unusual) => unusual.status.clone(),
            None => PodStatus::new(self.record.phase, self.is_ready()),
        };
        let spec = PodSpec { node_name: self.node().map_or("", |id| nodes.name(id)).into(), ..self.spec().clone() };
        Object { type_meta: TypeMeta::of(Kind::Pod), meta, body: Body::Pod(Box::new(Pod { spec, status })) }
    }
}

/// The length of the controller's name if the pod's name starts with it, else 0. Saves storing that name twice.
pub(super) fn owner_length(meta: &Meta) -> u16 {
    let owner = meta.controller().filter(|owner| meta.name.starts_with(owner.name.as_str()));
    owner.and_then(|owner| owner.name.len().try_into().ok()).unwrap_or(0)
}

pub(super) fn pack_time(time: Option<Timestamp>) -> u32 {
    time.map_or(0, |time| time.as_second().clamp(1, u32::MAX.into()) as u32)
}

fn unpack_time(seconds: u32) -> Option<Timestamp> {
    if seconds == 0 { None } else { Timestamp::from_second(seconds.into()).ok() }
}
