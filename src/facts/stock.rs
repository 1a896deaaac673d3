//! The free volumes that suit a claim, by where they are.
//!
//! A cluster may have a few on each of thousands of nodes. A pod can take only the smallest ones of each place, so only
//! those are ever read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::{Facts, Unbound, VolumeRef};
use crate::index::{Answer, Basis, NodeSet};
use crate::model::{Kind, Link, Object, Quantity, VolumeAffinity};
use crate::text::Str;
use crate::work::Cost;

/// The sizes and names of some volumes, so that the smallest comes first.
type Shelf = BTreeSet<(Option<Quantity>, Str)>;

#[derive(Clone, Default)]
pub struct Stock {
    /// A volume that cannot be read may be among them.
    is_unknown: bool,
    all: Shelf,
    /// Nodes' own disks, by the key and the value of the label that names their node.
    on_one_node: BTreeMap<Str, HashMap<Str, Shelf>>,
    /// The others, by what decides which nodes reach them.
    elsewhere: HashMap<Reach, Shelf>,
    places: HashMap<Str, (Option<Quantity>, Place)>,
}

#[derive(Clone)]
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

impl Answer for Stock {
    fn is_worth_keeping(&self) -> bool {
        !self.all.is_empty()
    }
}

impl Stock {
    /// The volumes that are reserved for the claim of this name, or else the free ones. `None` if they are not known.
    pub(super) fn of(claim: Unbound<'_>, name: &str, facts: Facts<'_>) -> Option<Arc<Self>> {
        let has_shape = |volume: &VolumeRef<'_>| volume.spec.has_shape_for(claim.spec);
        let reserved = Self::listing(&claim.reservation(name), facts, has_shape);
        if reserved.is_unknown || !reserved.is_empty() {
            return (!reserved.is_unknown).then(|| Arc::new(reserved));
        }
        let link = Link::FreeVolumes { class: claim.class_name.into() };
        let suits = |volume: &VolumeRef<'_>| has_shape(volume) && claim.accepts(*volume, facts);
        let basis = Basis::Kinds(&[Kind::PersistentVolume]);
        let stock = facts.revise((claim.class_name, claim.spec), basis, |stock: &mut Arc<Self>, edited| {
            let Some(edited) = edited else { return *stock = Arc::new(Self::listing(&link, facts, suits)) };
            for name in edited.volumes {
                let stock = Arc::make_mut(stock);
                stock.remove(name);
                let free = facts.get(Kind::PersistentVolume, "", name).filter(|object| object.has_link(&link));
                if let Some(volume) = free.and_then(VolumeRef::of).filter(suits) {
                    stock.add(volume);
                }
            }
        });
        (!stock.is_unknown).then_some(stock)
    }

    fn listing(link: &Link, facts: Facts<'_>, suits: impl Fn(&VolumeRef<'_>) -> bool) -> Self {
        let objects: Option<Vec<&Object>> = facts.linked(link);
        let mut stock = Self { is_unknown: objects.is_none(), ..Self::default() };
        for volume in facts.work.each(objects.unwrap_or_default(), Cost::BUILD).filter_map(VolumeRef::of).filter(suits)
        {
            stock.add(volume);
        }
        stock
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

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Whether each has its full spec. Snapshots of earlier releases lack the size, and such volumes come first.
    pub(super) fn is_described(&self) -> bool {
        self.all.first().is_none_or(|(size, _)| size.is_some())
    }

    pub fn has_disks_of_nodes(&self) -> bool {
        !self.on_one_node.is_empty()
    }

    pub fn smallest<'a>(&self, facts: Facts<'a>) -> Option<VolumeRef<'a>> {
        volumes([&self.all], 1, facts).pop()
    }

    /// The smallest few of each place that is no single node, in order of size.
    pub fn off_nodes<'a>(&self, few: usize, facts: Facts<'a>) -> Vec<VolumeRef<'a>> {
        volumes(self.elsewhere.values(), few, facts)
    }

    /// Like `off_nodes`, with the smallest few disks of each of these nodes.
    pub fn near<'a>(&self, among: &NodeSet, few: usize, facts: Facts<'a>) -> Vec<VolumeRef<'a>> {
        let on_nodes = self.on_one_node.iter().flat_map(|(key, shelves)| {
            let nodes = facts.work.each(facts.cluster.nodes.iter(among), Cost::LOOKUP);
            nodes.filter_map(|node| shelves.get(node.label(key)?))
        });
        volumes(on_nodes.chain(self.elsewhere.values()), few, facts)
    }

    /// How many of them the nodes of `among` reach, counted as far as `plenty`.
    pub fn count_within_reach(&self, among: &NodeSet, plenty: usize, facts: Facts<'_>) -> usize {
        let nodes = &facts.cluster.nodes;
        let mut found: BTreeSet<&str> = BTreeSet::new();
        let each_node = among.iter().map(NodeSet::only).take(if self.has_disks_of_nodes() { usize::MAX } else { 0 });
        for some in [NodeSet::default()].into_iter().chain(each_node) {
            let reached = self.near(&some, plenty, facts).into_iter().filter(|it| it.nodes(nodes).overlaps(among));
            found.extend(reached.map(VolumeRef::name));
            if found.len() >= plenty {
                break;
            }
        }
        found.len()
    }
}

/// The first few of each shelf, in order of size.
fn volumes<'s, 'a>(shelves: impl IntoIterator<Item = &'s Shelf>, few: usize, facts: Facts<'a>) -> Vec<VolumeRef<'a>> {
    let first = shelves.into_iter().flat_map(|shelf| shelf.iter().take(few));
    let sorted: BTreeSet<&(Option<Quantity>, Str)> = facts.work.each(first, Cost::COPY).collect();
    sorted.into_iter().filter_map(|(_, name)| VolumeRef::of(facts.get(Kind::PersistentVolume, "", name)?)).collect()
}
