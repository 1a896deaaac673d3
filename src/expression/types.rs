//! The types that the checker tells apart.

use std::fmt;

use cel::common::types::{BOOL_TYPE, INT_TYPE, Kind, LIST_TYPE, MAP_TYPE, STRING_TYPE};
use cel::common::value::Val;

use super::value::CelQuantity;

/// What is known of a value before the expression runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Bool,
    Int,
    Text,
    Quantity,
    List(Box<Self>),
    /// Its keys are texts.
    Map(Box<Self>),
    /// A map that can have only these keys.
    Record(&'static [(&'static str, Self)]),
    /// The element of an empty list.
    Nothing,
    /// Not known, so it passes every check.
    Any,
}

impl Type {
    pub fn list_of(element: Self) -> Self {
        Self::List(Box::new(element))
    }

    pub fn map_of(value: Self) -> Self {
        Self::Map(Box::new(value))
    }

    /// The type of a value that is one of the two.
    pub(super) fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, only) | (only, Self::Nothing) => only,
            (Self::List(left), Self::List(right)) => Self::list_of(left.or(*right)),
            (left, right) if left == right => left,
            _ => Self::Any,
        }
    }

    /// Whether a value of this type can equal one of the other.
    pub(super) fn may_be(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::List(left), Self::List(right)) => left.may_be(right),
            _ => self.cel_name().zip(other.cel_name()).is_none_or(|(left, right)| left == right),
        }
    }

    /// The nearest to a type in one of the crate's signatures.
    pub(super) fn of_declared(declared: &cel::common::types::Type) -> Self {
        let known =
            [Self::Bool, Self::Int, Self::Text, Self::Quantity, Self::list_of(Self::Any), Self::map_of(Self::Any)];
        known.into_iter().find(|known| known.cel_name() == Some(declared.name())).unwrap_or(Self::Any)
    }

    /// Whether a function that takes the declared type may be given a value of this one.
    pub(super) fn may_be_passed_as(&self, declared: &cel::common::types::Type) -> bool {
        let takes_anything = matches!(declared.kind(), Kind::Dyn | Kind::Any | Kind::TypeParam);
        takes_anything || self.cel_name().is_none_or(|name| name == declared.name())
    }

    fn cel_name(&self) -> Option<&'static str> {
        Some(match self {
            Self::Bool => BOOL_TYPE.name(),
            Self::Int => INT_TYPE.name(),
            Self::Text => STRING_TYPE.name(),
            Self::Quantity => CelQuantity::cel_type().name(),
            Self::List(_) => LIST_TYPE.name(),
            Self::Map(_) | Self::Record(_) => MAP_TYPE.name(),
            Self::Nothing | Self::Any => return None,
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Bool => "true or false",
            Self::Int => "a number",
            Self::Text => "a string",
            Self::Quantity => "a quantity",
            Self::List(element) if **element == Self::Text => "a list of strings",
            Self::List(_) => "a list",
            Self::Map(_) | Self::Record(_) => "a map",
            Self::Nothing | Self::Any => "a value",
        })
    }
}
