//! Stores values packed, shares equal values, and unpacks a value when it is read.
//!
//! Most reviews read a few dozen of a cluster's several hundred thousand objects. Reads take only `&self`, so an
//! unpacked value stays in memory until a writer calls `repack`.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use hashbrown::HashTable;
use once_cell::race::OnceBox;
use parking_lot::Mutex;
use slab::Slab;

use crate::model::{Pack, Packer, Unpacker};
use crate::work::Cost;

/// A value's index in a `PackedStore`. It may be reused once the value is removed.
pub(super) type Place = u32;

/// With this many unpacked values or fewer, repacking is not worth blocking the readers.
const MAX_UNPACKED: usize = 1_024;
/// How many unpacked values one call of `repack` drops. That takes about a millisecond.
const REPACKED_AT_ONCE: usize = 2 * MAX_UNPACKED;
/// A value of more bytes stays unpacked, so that no single read is costly.
const MAX_PACKED_BYTES: usize = 4_096;

pub(super) struct PackedStore<T> {
    entries: Slab<Entry<T>>,
    by_bytes: HashTable<Place>,
    /// The values that `repack` drops.
    unpacked: Mutex<Vec<Place>>,
    hasher: RandomState,
    /// Where a value is packed before its size is known.
    scratch: Packer,
}

pub(super) struct Entry<T> {
    /// Empty for a value that cannot be packed.
    bytes: Box<[u8]>,
    /// Half the size of a `OnceLock`. Two readers that meet may both unpack the value, which does no harm.
    value: OnceBox<T>,
    place: Place,
    users: u32,
}

impl<T> Entry<T> {
    /// The cost of reading the value. It ignores whether the value is unpacked now, so that verdicts are repeatable.
    pub fn cost(&self) -> Cost {
        let to_unpack = if self.stays_unpacked() { 0 } else { self.bytes.len() };
        Cost::LOOKUP + Cost::GLANCE * (to_unpack * 2 / 3)
    }

    pub fn has_one_user(&self) -> bool {
        self.users == 1
    }

    fn stays_unpacked(&self) -> bool {
        self.bytes.is_empty() || self.bytes.len() > MAX_PACKED_BYTES
    }
}

impl<T> Default for PackedStore<T> {
    fn default() -> Self {
        Self {
            entries: Slab::new(),
            by_bytes: HashTable::new(),
            unpacked: Mutex::default(),
            hasher: RandomState::default(),
            scratch: Packer::default(),
        }
    }
}

impl<T: Pack> PackedStore<T> {
    pub fn entry(&self, place: Place) -> Option<&Entry<T>> {
        self.entries.get(place as usize)
    }

    /// The value of one of its entries.
    pub fn open<'a>(&self, entry: &'a Entry<T>) -> &'a T {
        self.fill(entry, || T::unpack(&mut Unpacker::new(&entry.bytes)))
    }

    pub fn get(&self, place: Place) -> Option<&T> {
        self.entry(place).map(|entry| self.open(entry))
    }

    fn fill<'a>(&self, entry: &'a Entry<T>, value: impl FnOnce() -> T) -> &'a T {
        entry.value.get_or_init(|| {
            if !entry.stays_unpacked() {
                self.unpacked.lock().push(entry.place);
            }
            Box::new(value())
        })
    }

    /// Stores the value, or adds a reference to an equal one, and returns its place.
    pub fn acquire(&mut self, value: T) -> Place {
        self.scratch.clear();
        value.pack(&mut self.scratch);
        let hash = self.hasher.hash_one(self.scratch.bytes());
        let is_equal = |place: &Place| self.entry(*place).is_some_and(|entry| *entry.bytes == *self.scratch.bytes());
        let place = self.by_bytes.find(hash, is_equal).copied().unwrap_or_else(|| {
            let place = self.add(self.scratch.bytes().into());
            let bytes = |place: &Place| self.entries.get(*place as usize).map_or(&[][..], |entry| &entry.bytes);
            self.by_bytes.insert_unique(hash, place, |place| self.hasher.hash_one(bytes(place)));
            place
        });
        self.take_up(place, value)
    }

    /// Like `acquire`, for a value that cannot be packed. It is shared with no other.
    pub fn acquire_whole(&mut self, value: T) -> Place {
        let place = self.add(Box::default());
        self.take_up(place, value)
    }

    fn add(&mut self, bytes: Box<[u8]>) -> Place {
        let place = self.entries.vacant_key() as Place;
        self.entries.insert(Entry { bytes, value: OnceBox::new(), place, users: 0 });
        place
    }

    /// The value is kept unpacked for now, since it is about to be read.
    fn take_up(&mut self, place: Place, value: T) -> Place {
        if let Some(entry) = self.entries.get_mut(place as usize) {
            entry.users += 1;
        }
        if let Some(entry) = self.entry(place) {
            self.fill(entry, || value);
        }
        place
    }

    /// Drops one reference, and removes the value when none is left.
    pub fn release(&mut self, place: Place) {
        let Some(entry) = self.entries.get_mut(place as usize) else { return };
        entry.users -= 1;
        if entry.users == 0 {
            remove_entry(&mut self.by_bytes, self.hasher.hash_one(&*entry.bytes), place);
            self.entries.remove(place as usize);
        }
    }

    pub fn needs_repacking(&self) -> bool {
        self.unpacked.lock().len() > MAX_UNPACKED
    }

    /// Drops up to `REPACKED_AT_ONCE` unpacked values, newest first.
    pub fn repack(&mut self) {
        let unpacked = self.unpacked.get_mut();
        for place in unpacked.drain(unpacked.len().saturating_sub(REPACKED_AT_ONCE)..) {
            // The place may have been reused for another value since.
            if let Some(entry) = self.entries.get_mut(place as usize).filter(|entry| !entry.stays_unpacked()) {
                entry.value = OnceBox::new();
            }
        }
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.entries.len().max(self.by_bytes.len())
    }
}

pub(super) fn remove_entry(table: &mut HashTable<u32>, hash: u64, id: u32) {
    if let Ok(entry) = table.find_entry(hash, |other| *other == id) {
        entry.remove();
    }
}

#[cfg(test)]
mod tests {
    use super::{MAX_PACKED_BYTES, MAX_UNPACKED, PackedStore, Place};
    use crate::text::Str;

    fn unpacked(store: &PackedStore<Str>) -> usize {
        store.entries.iter().filter(|(_, entry)| entry.value.get().is_some()).count()
    }

    #[test]
    fn equal_values_share_a_place_until_the_last_is_released() {
        let mut store = PackedStore::default();
        let place = store.acquire(Str::from("web"));
        assert_eq!(store.acquire("web".into()), place);
        assert_ne!(store.acquire("db".into()), place);
        store.release(place);
        assert_eq!(store.get(place).unwrap(), "web");
        store.release(place);
        assert_eq!(store.get(place), None);
    }

    #[test]
    fn repacking_loses_no_value_and_leaves_only_the_large_and_the_whole_unpacked() {
        let mut store = PackedStore::default();
        let gone = store.acquire(Str::from("gone"));
        store.release(gone);
        let whole = store.acquire_whole("whole".into());
        assert_eq!(whole, gone);
        store.acquire("x".repeat(MAX_PACKED_BYTES).into());
        let places: Vec<Place> = (0..=MAX_UNPACKED).map(|number| store.acquire(number.to_string().into())).collect();
        assert!(store.needs_repacking());

        store.repack();
        assert_eq!(unpacked(&store), 2);
        assert_eq!(store.get(whole).unwrap(), "whole");
        for (number, place) in places.into_iter().enumerate() {
            assert_eq!(*store.get(place).unwrap(), number.to_string());
        }
        assert!(store.needs_repacking());
    }
}
