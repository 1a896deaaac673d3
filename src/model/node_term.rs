//! A node affinity term. Unlike other types, it records that it had an unknown field. Otherwise a term with only
//! unknown fields would look empty, and an empty term matches no node.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::selector::size_of_all;
use super::{Expression, is_empty, pack_fields};

/// Expressions that must all hold on a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeTerm {
    #[serde(skip_serializing_if = "is_empty")]
    pub match_expressions: Vec<Expression>,
    #[serde(skip_serializing_if = "is_empty")]
    pub match_fields: Vec<Expression>,
    /// A snapshot writes this as `hasUnknownField`. That is itself an unknown field, so it reads back as true.
    #[serde(skip_serializing_if = "is_empty")]
    pub has_unknown_field: bool,
}

pack_fields!(NodeTerm { match_expressions, match_fields, has_unknown_field });

impl NodeTerm {
    /// How many expressions and values it has.
    pub fn size(&self) -> usize {
        size_of_all(&self.match_expressions) + size_of_all(&self.match_fields)
    }

    /// An empty term matches no node.
    pub fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty() && !self.has_unknown_field
    }

    /// Whether it asks something of a node, but nothing that Berth can read.
    pub fn is_unknown(&self) -> bool {
        !self.is_empty()
            && !self.match_expressions.iter().any(Expression::has_known_operator)
            && !self.match_fields.iter().any(Expression::is_valid_field)
    }
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum Key {
    MatchExpressions,
    MatchFields,
    #[serde(other)]
    Other,
}

struct TermReader;

impl<'de> Visitor<'de> for TermReader {
    type Value = NodeTerm;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<NodeTerm, A::Error> {
        let mut term = NodeTerm::default();
        while let Some(key) = map.next_key()? {
            match key {
                Key::MatchExpressions => term.match_expressions = map.next_value::<Option<_>>()?.unwrap_or_default(),
                Key::MatchFields => term.match_fields = map.next_value::<Option<_>>()?.unwrap_or_default(),
                Key::Other => term.has_unknown_field |= map.next_value::<Option<IgnoredAny>>()?.is_some(),
            }
        }
        Ok(term)
    }
}

impl<'de> Deserialize<'de> for NodeTerm {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_struct("NodeTerm", &["matchExpressions", "matchFields"], TermReader)
    }
}
