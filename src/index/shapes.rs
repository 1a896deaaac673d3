//! Pod specs, each kept once however many pods have it.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use hashbrown::HashTable;
use slab::Slab;

use super::pods::remove_entry;
use crate::model::{NO_DEFAULTS, PodSpec, Resources};

pub(super) type ShapeId = usize;

/// A spec, with what the scheduler reserves for it.
pub(super) struct Shape {
    pub spec: PodSpec,
    pub requests: Resources,
    /// See [`PodSpec::size`].
    pub size: usize,
    /// How many pods have it.
    users: usize,
}

#[derive(Default)]
pub(super) struct Shapes {
    shapes: Slab<Box<Shape>>,
    by_spec: HashTable<ShapeId>,
    hasher: RandomState,
}

impl Shapes {
    pub fn get(&self, id: ShapeId) -> Option<&Shape> {
        self.shapes.get(id).map(Box::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Shape> {
        self.shapes.iter().map(|(_, shape)| &**shape)
    }

    /// The shape of this spec, which has one user more.
    pub fn acquire(&mut self, spec: PodSpec) -> ShapeId {
        let hash = self.hasher.hash_one(&spec);
        let known = self.by_spec.find(hash, |id| self.get(*id).is_some_and(|shape| shape.spec == spec));
        if let Some(id) = known.copied()
            && let Some(shape) = self.shapes.get_mut(id)
        {
            shape.users += 1;
            return id;
        }
        let shape = Shape { requests: spec.requests(&NO_DEFAULTS, &spec.overhead), size: spec.size(), spec, users: 1 };
        let id = self.shapes.insert(Box::new(shape));
        let rehash = |id: &ShapeId| self.shapes.get(*id).map_or(0, |shape| self.hasher.hash_one(&shape.spec));
        self.by_spec.insert_unique(hash, id, rehash);
        id
    }

    /// Counts one user less, and forgets the shape with its last.
    pub fn release(&mut self, id: ShapeId) {
        let Some(shape) = self.shapes.get_mut(id) else { return };
        shape.users -= 1;
        if shape.users == 0 {
            remove_entry(&mut self.by_spec, self.hasher.hash_one(&shape.spec), |other| *other == id);
            self.shapes.remove(id);
        }
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.shapes.len().max(self.by_spec.len())
    }
}
