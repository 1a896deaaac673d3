//! Sets of nodes as bits, so that a filter over 5,000 nodes is 79 machine words.

use std::borrow::Borrow;
use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use crate::text::Str;

/// A node's slot in the index. It may be given to another node once this one is gone.
pub type NodeId = usize;

/// A set of nodes. Its operations take it by value, so that a chain of them allocates once.
///
/// Two are equal only if they have also grown to the same length, as those that the same steps have made do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeSet(FixedBitSet);

pub(super) static NO_NODES: NodeSet = NodeSet(FixedBitSet::new());

impl NodeSet {
    /// The set of one node.
    pub fn only(node: NodeId) -> Self {
        Self::from_iter([node])
    }

    pub fn insert(&mut self, node: NodeId) {
        self.0.grow_and_insert(node);
    }

    pub fn remove(&mut self, node: NodeId) {
        if self.contains(node) {
            self.0.remove(node);
        }
    }

    /// Adds a node that it lacks, and removes one that it has.
    pub fn toggle(&mut self, node: NodeId) {
        self.0.grow(node + 1);
        self.0.toggle(node);
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.0.contains(node)
    }

    pub fn len(&self) -> usize {
        self.0.count_ones(..)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_clear()
    }

    pub fn iter(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.0.ones()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
    }

    #[must_use]
    pub fn or(mut self, other: &Self) -> Self {
        self.0.union_with(&other.0);
        self
    }

    #[must_use]
    pub fn and(mut self, other: &Self) -> Self {
        self.0.intersect_with(&other.0);
        self
    }

    #[must_use]
    pub fn without(mut self, other: &Self) -> Self {
        self.0.difference_with(&other.0);
        self
    }

    /// The nodes that are in just one of the two.
    #[must_use]
    pub fn differing_from(mut self, other: &Self) -> Self {
        self.0.symmetric_difference_with(&other.0);
        self
    }

    pub fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        sets.into_iter().fold(Self::default(), Self::or)
    }
}

impl IntoIterator for NodeSet {
    type Item = NodeId;
    type IntoIter = fixedbitset::IntoOnes;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_ones()
    }
}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        Self(FixedBitSet::from_iter(nodes))
    }
}

/// The nodes that have each key, and each value of it.
pub(super) struct ValueIndex<V>(HashMap<Str, Values<V>>);

struct Values<V> {
    any: NodeSet,
    by_value: BTreeMap<V, NodeSet>,
}

impl<V> Default for ValueIndex<V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<V: Ord + Clone> ValueIndex<V> {
    pub fn insert(&mut self, key: &Str, value: &V, node: NodeId) {
        let empty = || Values { any: NodeSet::default(), by_value: BTreeMap::new() };
        let values = self.0.entry(key.clone()).or_insert_with(empty);
        values.any.insert(node);
        values.by_value.entry(value.clone()).or_default().insert(node);
    }

    pub fn remove(&mut self, key: &str, value: &V, node: NodeId) {
        let Some(values) = self.0.get_mut(key) else { return };
        values.any.remove(node);
        remove_from(&mut values.by_value, value, node);
        if values.by_value.is_empty() {
            self.0.remove(key);
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(Str::as_str)
    }

    pub fn with_key(&self, key: &str) -> &NodeSet {
        self.0.get(key).map_or(&NO_NODES, |values| &values.any)
    }

    pub fn with_value<Q: Ord + ?Sized>(&self, key: &str, value: &Q) -> &NodeSet
    where
        V: Borrow<Q>,
    {
        self.0.get(key).and_then(|values| values.by_value.get(value)).unwrap_or(&NO_NODES)
    }

    /// Whether no two nodes have the same value.
    pub fn is_unique(&self, key: &str) -> bool {
        self.0.get(key).is_none_or(|values| values.by_value.len() == values.any.len())
    }

    /// In ascending order.
    pub fn values(&self, key: &str) -> impl DoubleEndedIterator<Item = (&V, &NodeSet)> + use<'_, V> {
        self.0.get(key).into_iter().flat_map(|values| &values.by_value)
    }
}

/// Takes a node out of one set of a map, and the set out of the map once it is empty.
pub(super) fn remove_from<K: Ord>(sets: &mut BTreeMap<K, NodeSet>, key: &K, node: NodeId) {
    if let Some(set) = sets.get_mut(key) {
        set.remove(node);
        if set.is_empty() {
            sets.remove(key);
        }
    }
}
