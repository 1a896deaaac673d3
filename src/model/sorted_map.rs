//! A small map kept as one sorted allocation, for labels and resource lists.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::label;
use crate::text::Str;

/// A map from strings, in key order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SortedMap<V>(Vec<(Str, V)>);

/// An object's labels, or a selector that is only `key=value` pairs.
pub type Labels = SortedMap<Str>;

impl<V> SortedMap<V> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    fn search(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(candidate, _)| candidate.as_str().cmp(key))
    }

    pub fn get(&self, key: &str) -> Option<&V> {
        self.0.get(self.search(key).ok()?).map(|(_, value)| value)
    }

    pub fn contains(&self, key: &str) -> bool {
        self.search(key).is_ok()
    }

    pub fn insert(&mut self, key: &str, value: V) {
        match self.search(key) {
            Ok(at) => self.0[at].1 = value,
            Err(at) => self.0.insert(at, (key.into(), value)),
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<V> {
        self.search(key).ok().map(|at| self.0.remove(at).1)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Str, &V)> + Clone {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Labels {
    /// Whether every pair of `wanted` is here.
    pub fn includes(&self, wanted: &Self) -> bool {
        wanted.iter().all(|(key, value)| self.get(key) == Some(value))
    }

    /// The labels to assume for a Namespace that Berth has not seen: only `kubernetes.io/metadata.name`.
    pub fn of_unknown_namespace(name: &str) -> Self {
        Self(vec![(label::NAMESPACE_NAME.into(), name.into())])
    }
}

impl<V> Default for SortedMap<V> {
    fn default() -> Self {
        Self::new()
    }
}

/// Of equal keys the last wins.
impl<V> FromIterator<(Str, V)> for SortedMap<V> {
    fn from_iter<I: IntoIterator<Item = (Str, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(Str, V)> = pairs.into_iter().collect();
        if !pairs.is_sorted_by(|left, right| left.0 < right.0) {
            pairs.reverse();
            pairs.sort_by(|left, right| left.0.cmp(&right.0));
            pairs.dedup_by(|later, earlier| later.0 == earlier.0);
        }
        Self(pairs)
    }
}

/// `a=b,c=d`, as in a selector annotation.
impl fmt::Display for Labels {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for (key, value) in self.iter() {
            write!(out, "{separator}{key}={value}")?;
            separator = ",";
        }
        Ok(())
    }
}

impl<V: Serialize> Serialize for SortedMap<V> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.iter())
    }
}

impl<'de, V: Deserialize<'de> + Default> Deserialize<'de> for SortedMap<V> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Pairs<V>(PhantomData<V>);

        impl<'de, V: Deserialize<'de> + Default> Visitor<'de> for Pairs<V> {
            type Value = SortedMap<V>;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str("a map")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut pairs = Vec::with_capacity(map.size_hint().unwrap_or(2));
                while let Some((key, value)) = map.next_entry::<Str, Option<V>>()? {
                    pairs.push((key, value.unwrap_or_default()));
                }
                Ok(pairs.into_iter().collect())
            }
        }

        input.deserialize_map(Pairs(PhantomData))
    }
}
