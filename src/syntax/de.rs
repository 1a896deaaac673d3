//! Fills serde types from a tree, with errors that carry a position and the nearest valid name.

use std::cell::RefCell;
use std::fmt::Display;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::{Entry, FieldPath, Position, Scalar, Span, Step, SyntaxError, Tree, Value};
use crate::text::{Str, is_one_slip_from, quoted, unknown_choice};

/// Fields that Berth reads, and whose content also has unread fields that may hold secrets.
const HOLDS_SECRETS: [&str; 12] = [
    "items",
    "metadata",
    "annotations",
    "spec",
    "status",
    "template",
    "jobTemplate",
    "containers",
    "initContainers",
    "ephemeralContainers",
    "volumes",
    "csi",
];

/// A value of the wrong type. Nothing is coerced: the API server refuses `true` where it wants a string.
#[derive(Clone, Debug)]
pub struct Mismatch {
    pub path: FieldPath,
    pub span: Span,
    pub expected: Expected,
    /// Like "the boolean `yes`".
    pub found: String,
    /// The text of the value, if it is a scalar.
    pub written: Option<Str>,
}

/// The type that a field takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Expected {
    #[strum(to_string = "a string")]
    Text,
    #[strum(to_string = "an integer")]
    Integer,
    #[strum(to_string = "true or false")]
    Boolean,
    #[strum(to_string = "a list")]
    List,
    #[strum(to_string = "a map")]
    Map,
    #[strum(to_string = "a quantity such as 500m or 2Gi")]
    Quantity,
}

impl Mismatch {
    /// Reading an object fails after this many mismatches.
    pub const MAX: usize = 10_000;

    /// `node` stands at `path`.
    pub fn new(path: FieldPath, node: &Tree, expected: Expected) -> Self {
        let written = if let Value::Scalar(_, text) = &node.value { Some(text.clone()) } else { None };
        // A string in place of a whole document, a spec or a container may hold a secret, so show only its type.
        let may_be_secret = matches!(expected, Expected::Map | Expected::List)
            && path.steps().iter().rev().find_map(Step::key).is_none_or(|key| HOLDS_SECRETS.contains(&key));
        let found = if may_be_secret { node.describe_type().into() } else { node.describe() };
        Self { path, span: node.span, expected, found, written }
    }

    /// "`spec.replicas` must be an integer, but is the string `3`".
    pub fn message(&self) -> String {
        let Self { path, expected, found, .. } = self;
        match path.steps().last() {
            Some(Step::Entry(key)) => format!("`{key}` in `{path}` must be {expected}, but is {found}"),
            Some(_) => format!("`{path}` must be {expected}, but is {found}"),
            None => format!("expected {expected}, but found {found}"),
        }
    }

    pub fn to_error(&self) -> SyntaxError {
        SyntaxError::new(self.span.start, self.message())
    }
}

/// Fails at the first value of the wrong type.
pub fn read_strict<T: DeserializeOwned>(node: &Tree) -> Result<T, SyntaxError> {
    read_strict_with(node, |_| None)
}

/// Like `read_strict`. `home_of` says where else in the document a key would be right, if it would anywhere.
pub fn read_strict_with<T: DeserializeOwned>(
    node: &Tree,
    home_of: impl Fn(&str) -> Option<String>,
) -> Result<T, SyntaxError> {
    let root = FieldPath::default();
    T::deserialize(Reader { node, trail: &Trail::Root(&root), mismatches: None }).map_err(|mut error| {
        if let Some(key) = &error.stray_key
            && let Some(home) = home_of(key)
        {
            error.message = format!("the key {} stands at the wrong level; {home}", quoted(key));
        }
        error.at(node)
    })
}

/// Notes each value of the wrong type and goes on with an empty one. `path` is where `node` stands.
pub fn read_lenient<T: DeserializeOwned>(
    node: &Tree,
    path: &FieldPath,
    mismatches: &mut Vec<Mismatch>,
) -> Result<T, SyntaxError> {
    let found = RefCell::new(std::mem::take(mismatches));
    let result = T::deserialize(Reader { node, trail: &Trail::Root(path), mismatches: Some(&found) });
    *mismatches = found.into_inner();
    result.map_err(|error| error.at(node))
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Error {
    message: String,
    position: Option<Position>,
    /// An unknown key that is not a typo of a valid one, and so may belong at another level.
    stray_key: Option<Str>,
}

impl Error {
    /// The innermost position is the one that helps, so the first to be set stays.
    fn near(self, span: Span) -> Self {
        Self { position: self.position.or(Some(span.start)), ..self }
    }

    fn at(self, node: &Tree) -> SyntaxError {
        SyntaxError::new(self.position.unwrap_or(node.span.start), self.message)
    }
}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self { message: message.to_string(), position: None, stray_key: None }
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        let is_a_slip = expected.iter().any(|valid| is_one_slip_from(field, valid));
        Self { stray_key: (!is_a_slip).then(|| field.into()), ..Self::custom(unknown_choice("key", field, expected)) }
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::custom(unknown_choice("value", variant, expected))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format!("the key `{field}` is missing"))
    }
}

/// The way down to a node, kept on the stack so that a path is only built for a mismatch.
enum Trail<'a> {
    Root(&'a FieldPath),
    Field(&'a Trail<'a>, &'a str),
    Entry(&'a Trail<'a>, &'a str),
    Index(&'a Trail<'a>, usize),
}

impl Trail<'_> {
    fn path(&self) -> FieldPath {
        match self {
            Self::Root(path) => (*path).clone(),
            Self::Field(parent, key) => parent.path().step(Step::Field((*key).into())),
            Self::Entry(parent, key) => parent.path().entry(key),
            Self::Index(parent, index) => parent.path().index(*index),
        }
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    node: &'a Tree,
    trail: &'a Trail<'a>,
    mismatches: Option<&'a RefCell<Vec<Mismatch>>>,
}

impl<'a> Reader<'a> {
    /// What `pick` finds in the node; an empty value for null and, when lenient, for the wrong type.
    fn typed<T: Default>(self, expected: Expected, pick: impl Fn(&'a Tree) -> Option<T>) -> Result<T, Error> {
        if let Some(value) = pick(self.node) {
            return Ok(value);
        }
        if !self.node.is_null() {
            let mismatch = Mismatch::new(self.trail.path(), self.node, expected);
            match self.mismatches {
                Some(mismatches) if mismatches.borrow().len() < Mismatch::MAX => mismatches.borrow_mut().push(mismatch),
                Some(_) => {
                    let limit = Mismatch::MAX;
                    return Err(de::Error::custom(format!(
                        "more than the limit of {limit} values have the wrong type"
                    )));
                }
                None => return Err(de::Error::custom(mismatch.message())),
            }
        }
        Ok(T::default())
    }

    fn entries<'de, V: Visitor<'de>>(self, visitor: V, are_fields: bool) -> Result<V::Value, Error> {
        let entries = self.typed(Expected::Map, |node| Some(node.as_map()?.entries()))?;
        visitor.visit_map(Entries { parent: self, rest: entries.iter(), current: None, are_fields })
    }
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.deserialize_i64(visitor)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Scalar(Scalar::Null, _) => visitor.visit_unit(),
            Value::Scalar(Scalar::Bool(value), _) => visitor.visit_bool(*value),
            Value::Scalar(Scalar::Int(value), _) => visitor.visit_i64(*value),
            Value::Scalar(Scalar::Float(value), _) => visitor.visit_f64(*value),
            Value::Scalar(Scalar::Text, text) => visitor.visit_str(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let pick =
            |node: &Tree| if let Value::Scalar(Scalar::Bool(value), _) = node.value { Some(value) } else { None };
        visitor.visit_bool(self.typed(Expected::Boolean, pick)?)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let pick = |node: &Tree| if let Value::Scalar(Scalar::Int(value), _) = node.value { Some(value) } else { None };
        visitor.visit_i64(self.typed(Expected::Integer, pick)?)
    }

    integers!(deserialize_i32 deserialize_u16 deserialize_u32 deserialize_u64);

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        // Keep the text of an unquoted boolean or number, so that other rules do not see an empty string.
        let meant = if let Value::Scalar(Scalar::Bool(_) | Scalar::Int(_) | Scalar::Float(_), text) = &self.node.value {
            Some(text.as_str())
        } else {
            None
        };
        let text = self.typed(Expected::Text, Tree::as_text)?;
        visitor.visit_str(meant.unwrap_or(text))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(Items { parent: self, rest: self.typed(Expected::List, Tree::as_list)?.iter().enumerate() })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.entries(visitor, false)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.entries(visitor, true)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let name = if let Value::Scalar(_, text) = &self.node.value {
            text.as_str()
        } else {
            self.typed(Expected::Text, |_| None)?
        };
        visitor.visit_enum(StrDeserializer::new(name))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 u8 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

struct Items<'a> {
    parent: Reader<'a>,
    rest: std::iter::Enumerate<std::slice::Iter<'a, Tree>>,
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Error> {
        let Some((index, node)) = self.rest.next() else { return Ok(None) };
        let trail = Trail::Index(self.parent.trail, index);
        seed.deserialize(Reader { node, trail: &trail, ..self.parent }).map(Some).map_err(|e| e.near(node.span))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.len())
    }
}

struct Entries<'a> {
    parent: Reader<'a>,
    rest: std::slice::Iter<'a, Entry>,
    current: Option<&'a Entry>,
    are_fields: bool,
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        self.current = self.rest.next();
        let Some(entry) = self.current else { return Ok(None) };
        seed.deserialize(StrDeserializer::<Error>::new(&entry.key)).map(Some).map_err(|e| e.near(entry.key_span))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let Some(Entry { key, key_span, node, .. }) = self.current else {
            return Err(de::Error::custom("a value was read before its key"));
        };
        let parent = self.parent.trail;
        let trail = if self.are_fields { Trail::Field(parent, key) } else { Trail::Entry(parent, key) };
        let span = if node.is_null() { *key_span } else { node.span };
        seed.deserialize(Reader { node, trail: &trail, ..self.parent }).map_err(|error| error.near(span))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.len())
    }
}
