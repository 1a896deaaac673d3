//! The free volumes that suit a claim, by where they are.
//!
//! A cluster may have a few on each of thousands of nodes. A pod can take only the smallest ones of each place, so only
//! those are ever read.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Facts, Unbound, VolumeRef};
use crate::index::{Answer, Basis, NodeSet};
use crate::model::{Kind, Object, Quantity, VolumeAffinity};
use crate::text::Str;
use crate::work::Cost;

/// So many volumes are as quickly read again as remembered.
const FEW_VOLUMES: usize = if cfg!(test) { 1 } else { 32 };

/// The sizes and names of some volumes, so that the smallest comes first.
type Shelf = BTreeSet<(Option<Quantity>, Str)>;

#[derive(Clone, Default)]
pub struct Stock {
    /// Claims that differ only in their size share these.
    shelves: Arc<Shelves>,
    /// Smaller volumes do not count.
    least: Quantity,
}

#[derive(Clone, Default)]
struct Shelves {
    /// A volume that cannot be read may be among them.
    is_unknown: bool,
    /// How many were read to find them.
    candidates: usize,
    all: Shelf,
    /// Nodes' own disks, by the key and the value of the label that names their node.
    on_one_node: BTreeMap<Str, HashMap<Str, Shelf>>,
    /// The others, by what decides which nodes reach them.
    elsewhere: HashMap<Reach, Shelf>,
    places: HashMap<Str, (Option<Quantity>, Place)>,
}

#[derive(Clone, Hash)]
enum Place {
    Node(Str, Str),
    Elsewhere(Reach),
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Reach {
    affinity: VolumeAffinity,
    plugin: Option<&'static str>,
    is_local: bool,
    topology_labels: Vec<(Str, Str)>,
}

impl Answer for Shelves {
    fn is_worth_keeping(&self) -> bool {
        self.candidates > FEW_VOLUMES
    }

    fn rough_bytes(&self) -> usize {
        self.all.len() * 700
    }
}

impl Shelves {
    fn of(objects: Option<Vec<&Object>>, facts: Facts<'_>, suits: impl Fn(&VolumeRef<'_>) -> bool) -> Self {
        let Some(objects) = objects else { return Self { is_unknown: true, ..Self::default() } };
        let mut shelves = Self { candidates: objects.len(), ..Self::default() };
        for volume in facts.work.each(objects, Cost::BUILD).filter_map(VolumeRef::of).filter(suits) {
            shelves.add(volume);
        }
        shelves
    }

    fn add(&mut self, volume: VolumeRef<'_>) {
        let (size, name) = (volume.spec.capacity.storage.0, Str::from(volume.name()));
        let place = match volume.spec.label_of_its_node() {
            Some((key, value)) => Place::Node(key.clone(), value.clone()),
            None => Place::Elsewhere(Reach {
                affinity: volume.spec.node_affinity.clone(),
                plugin: volume.spec.in_tree_plugin().map(|plugin| plugin.name),
                is_local: volume.spec.local.is_some(),
                topology_labels: volume.topology_labels().map(|(key, value)| (key.clone(), value.clone())).collect(),
            }),
        };
        self.all.insert((size, name.clone()));
        self.shelf(place.clone()).insert((size, name.clone()));
        self.places.insert(name, (size, place));
    }

    fn remove(&mut self, name: &Str) {
        if let Some((size, place)) = self.places.remove(name) {
            self.all.remove(&(size, name.clone()));
            self.shelf(place).remove(&(size, name.clone()));
        }
    }

    fn shelf(&mut self, place: Place) -> &mut Shelf {
        match place {
            Place::Node(key, value) => self.on_one_node.entry(key).or_default().entry(value).or_default(),
            Place::Elsewhere(reach) => self.elsewhere.entry(reach).or_default(),
        }
    }
}

impl Stock {
    /// The volumes that are reserved for the claim of this name, or else the free ones. `None` if they are not known.
    pub(super) fn of(claim: Unbound<'_>, name: &str, facts: Facts<'_>) -> Option<Self> {
        let of = |shelves: Arc<Shelves>| (!shelves.is_unknown).then(|| Self { shelves, least: claim.spec.size() });
        let has_mode = |volume: &VolumeRef<'_>| volume.spec.has_mode_of(claim.spec);
        let reserved = of(Arc::new(Shelves::of(facts.linked(&claim.reservation(name)), facts, has_mode)))?;
        if !reserved.is_empty() {
            return Some(reserved);
        }
        let suits = |volume: &VolumeRef<'_>| has_mode(volume) && claim.accepts(*volume, facts);
        let basis = Basis::Kinds(&[Kind::PersistentVolume]);
        of(facts.revise(claim.wishes_but_for_size(), basis, |shelves: &mut Arc<Shelves>, edited| {
            let Some(edited) = edited.filter(|edited| edited.volumes.len() <= shelves.candidates) else {
                return *shelves = Arc::new(Shelves::of(claim.candidates(facts), facts, suits));
            };
            for name in edited.volumes {
                let shelves = Arc::make_mut(shelves);
                shelves.remove(name);
                if let Some(volume) = claim.free_volume(name, facts).and_then(VolumeRef::of).filter(suits) {
                    shelves.add(volume);
                }
            }
        }))
    }

    /// Snapshots of earlier releases lack the size. Such volumes count, and come first.
    fn large_enough<'s>(&self, shelf: &'s Shelf) -> impl Iterator<Item = &'s (Option<Quantity>, Str)> + use<'s> {
        let unknown = shelf.iter().take_while(|(size, _)| size.is_none());
        unknown.chain(shelf.range((Some(self.least), Str::default())..))
    }

    pub fn is_empty(&self) -> bool {
        self.large_enough(&self.shelves.all).next().is_none()
    }

    /// Whether each has its full spec.
    pub(super) fn is_described(&self) -> bool {
        self.shelves.all.first().is_none_or(|(size, _)| size.is_some())
    }

    fn may_have_disks_of_nodes(&self) -> bool {
        !self.shelves.on_one_node.is_empty() && !self.is_empty()
    }

    pub fn may_have_many_disks_of_nodes(&self) -> bool {
        self.shelves.all.len() > FEW_VOLUMES && self.may_have_disks_of_nodes()
    }

    /// `among`, less some of the nodes that have no disk in it.
    fn holders(&self, among: &NodeSet, facts: Facts<'_>) -> NodeSet {
        let (nodes, by_key) = (&facts.cluster.nodes, &self.shelves.on_one_node);
        if by_key.values().map(HashMap::len).sum::<usize>() >= among.len() {
            return among.clone();
        }
        let sets = by_key.iter().flat_map(|(key, shelves)| shelves.keys().map(|value| nodes.with_label(key, value)));
        NodeSet::union(facts.work.each(sets, nodes.set_cost())).and(among)
    }

    /// Equal for two stocks of claims with the same wishes only if they hold the same but for nodes' own disks.
    pub fn question(&self, few: usize) -> impl Hash {
        let places = self.first(self.shelves.elsewhere.values(), few).collect::<BTreeSet<_>>().into_iter();
        let places: Vec<_> = places.map(|(_, name)| (name, self.shelves.places.get(name))).collect();
        (self.large_enough(&self.shelves.all).next().map(|(size, _)| size), places)
    }

    pub fn smallest<'a>(&self, facts: Facts<'a>) -> Option<VolumeRef<'a>> {
        self.volumes([&self.shelves.all], 1, facts).pop()
    }

    /// The smallest few of each place that is no single node, in order of size.
    pub fn off_nodes<'a>(&self, few: usize, facts: Facts<'a>) -> Vec<VolumeRef<'a>> {
        self.volumes(self.shelves.elsewhere.values(), few, facts)
    }

    /// Like `off_nodes`, with the smallest few disks of each of these nodes.
    pub fn near<'a>(&self, among: &NodeSet, few: usize, facts: Facts<'a>) -> Vec<VolumeRef<'a>> {
        let holders = self.holders(among, facts);
        let on_nodes = self.shelves.on_one_node.iter().flat_map(|(key, shelves)| {
            let nodes = facts.work.each(facts.cluster.nodes.iter(&holders), Cost::LOOKUP);
            nodes.filter_map(|node| shelves.get(node.label(key)?))
        });
        self.volumes(on_nodes.chain(self.shelves.elsewhere.values()), few, facts)
    }

    /// How many of them the nodes of `among` reach, counted as far as `plenty`.
    pub fn count_within_reach(&self, among: &NodeSet, plenty: usize, facts: Facts<'_>) -> usize {
        let (nodes, has_disks) = (&facts.cluster.nodes, self.may_have_disks_of_nodes());
        let mut found: BTreeSet<&str> = BTreeSet::new();
        let each_node = self.holders(among, facts).into_iter().map(NodeSet::only).take_while(|_| has_disks);
        for some in [NodeSet::default()].into_iter().chain(each_node) {
            let reached = self.near(&some, plenty, facts).into_iter().filter(|it| it.nodes(nodes).overlaps(among));
            found.extend(reached.map(VolumeRef::name));
            if found.len() >= plenty {
                break;
            }
        }
        found.len()
    }

    /// The first few of each shelf.
    fn first<'s>(
        &self,
        shelves: impl IntoIterator<Item = &'s Shelf>,
        few: usize,
    ) -> impl Iterator<Item = &'s (Option<Quantity>, Str)> {
        shelves.into_iter().flat_map(move |shelf| self.large_enough(shelf).take(few))
    }

    /// Those of `first`, in order of size.
    fn volumes<'s, 'a>(
        &self,
        shelves: impl IntoIterator<Item = &'s Shelf>,
        few: usize,
        facts: Facts<'a>,
    ) -> Vec<VolumeRef<'a>> {
        let sorted: BTreeSet<_> = facts.work.each(self.first(shelves, few), Cost::COPY).collect();
        sorted.into_iter().filter_map(|(_, name)| VolumeRef::of(facts.get(Kind::PersistentVolume, "", name)?)).collect()
    }
}
