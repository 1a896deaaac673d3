//! The values that expressions are given, and a record of which of their keys an evaluation has read.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::ExecutionError;
use cel::common::traits::{self, Container, Indexer, Iterable, Sizer};
use cel::common::types::{CelBool, CelInt, CelList, CelMap, CelMapKey, CelString, MAP_TYPE, Type};
use cel::common::value::{CowVal, StaticVal, Val};

use super::meter::Size;
use crate::model::Quantity;
use crate::text::Str;

/// More keys than this are not worth comparing.
const MAX_KEYS: usize = 16;

/// The value of a variable.
pub struct Value(pub(super) Box<dyn Val>);

/// The keys that an evaluation has looked up, in any map; `None` if it has read a whole map.
pub type KeysRead = Option<Vec<Str>>;

thread_local! {
    static KEYS_READ: RefCell<KeysRead> = const { RefCell::new(None) };
}

impl Value {
    pub fn boolean(value: bool) -> Self {
        Self(Box::new(CelBool::from(value)))
    }

    pub fn integer(value: i64) -> Self {
        Self(Box::new(CelInt::from(value)))
    }

    pub fn text(value: &str) -> Self {
        Self(Box::new(CelString::from(value.to_owned())))
    }

    pub fn quantity(value: Quantity) -> Self {
        Self(Box::new(CelQuantity(value)))
    }

    /// `None` unless it is a semantic version.
    pub fn version(value: &str) -> Option<Self> {
        Some(Self(Box::new(CelVersion(Arc::new(value.parse().ok()?)))))
    }

    pub(super) fn list(elements: impl IntoIterator<Item = Self>) -> Self {
        Self(Box::new(CelList::from(elements.into_iter().map(|element| element.0).collect::<Vec<_>>())))
    }

    /// Unlike `map`, it does not note what is read of it.
    pub(super) fn plain_map<'k>(entries: impl IntoIterator<Item = (&'k str, Self)>) -> Self {
        Self(Box::new(cel_map(entries)))
    }

    pub fn map<'k>(entries: impl IntoIterator<Item = (&'k str, Self)>) -> Self {
        Self(Box::new(Fields::new(entries, false)))
    }

    /// A map in which a key that is not there gives an empty map.
    pub fn map_of_maps<'k>(entries: impl IntoIterator<Item = (&'k str, Self)>) -> Self {
        Self(Box::new(Fields::new(entries, true)))
    }
}

fn cel_map<'k>(entries: impl IntoIterator<Item = (&'k str, Value)>) -> CelMap<'static> {
    let entries = entries.into_iter().map(|(key, value)| (CelMapKey::from(key.to_owned()), value.0));
    CelMap::from(entries.collect::<HashMap<CelMapKey<'static>, Box<dyn Val>>>())
}

pub(super) fn noting_keys<T>(evaluate: impl FnOnce() -> T) -> (T, KeysRead) {
    KEYS_READ.set(Some(Vec::new()));
    (evaluate(), KEYS_READ.take())
}

fn note_key(key: &dyn Val) {
    let Some(key) = key.downcast_ref::<CelString<'_>>().map(CelString::inner) else { return };
    KEYS_READ.with_borrow_mut(|read| match read {
        Some(keys) if keys.iter().any(|known| known == key) => {}
        Some(keys) if keys.len() < MAX_KEYS => keys.push(key.into()),
        _ => *read = None,
    });
}

/// A map that notes what is read of it.
#[derive(Clone, Debug)]
pub(super) struct Fields {
    map: Arc<CelMap<'static>>,
    has_default: bool,
    pub size: Size,
}

impl Fields {
    fn new<'k>(entries: impl IntoIterator<Item = (&'k str, Value)>, has_default: bool) -> Self {
        let map = cel_map(entries);
        Self { size: Size::of(&map), map: Arc::new(map), has_default }
    }

    fn whole(&self) -> &CelMap<'static> {
        KEYS_READ.set(None);
        &self.map
    }
}

impl StaticVal for Fields {}

impl Val for Fields {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        &MAP_TYPE
    }

    fn as_container(&self) -> Option<&dyn Container> {
        Some(self)
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        Some(self.whole())
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.whole().equals(other.downcast_ref::<Self>().map_or(other, |other| other.whole()))
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl Container for Fields {
    fn contains(&self, key: &dyn Val) -> Result<bool, ExecutionError> {
        // Whether a map of maps has a key depends on all the keys below it.
        if self.has_default {
            return self.whole().contains(key);
        }
        note_key(key);
        self.map.contains(key)
    }
}

impl Indexer for Fields {
    fn get<'b, 'v>(&'b self, key: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        note_key(key);
        match Indexer::get(&*self.map, key) {
            Err(ExecutionError::NoSuchKey(_)) if self.has_default => Ok(CowVal::owned(Self::new([], false))),
            found => found,
        }
    }

    fn steal<'v>(self: Box<Self>, key: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        Indexer::get(&*self, key).map(CowVal::into_owned)
    }
}

impl Iterable for Fields {
    fn iter<'b, 'v>(&'b self) -> Box<dyn traits::Iterator<'b, 'v> + 'b>
    where
        Self: 'v,
    {
        Iterable::iter(self.whole())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct CelQuantity(pub Quantity);

/// A version that equals another whatever their build metadata.
#[derive(Clone, Debug)]
pub(super) struct CelVersion(pub Arc<semver::Version>);

impl PartialEq for CelVersion {
    fn eq(&self, other: &Self) -> bool {
        self.0.cmp_precedence(&other.0).is_eq()
    }
}

/// Makes a type one that expressions can only compare, and pass to functions.
macro_rules! opaque {
    ($name:ident, $type_name:literal) => {
        impl StaticVal for $name {}

        impl Val for $name {
            fn get_type(&self) -> &Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static Type {
                static TYPE: LazyLock<Type> = LazyLock::new(|| Type::new_opaque_type($type_name));
                &TYPE
            }

            fn equals(&self, other: &dyn Val) -> bool {
                other.downcast_ref::<Self>() == Some(self)
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
            where
                Self: 'v,
            {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn Any> {
                Some(self)
            }
        }
    };
}

opaque!(CelQuantity, "kubernetes.Quantity");
opaque!(CelVersion, "kubernetes.Semver");
