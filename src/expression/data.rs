//! What a condition is given. Unlike a `Value` it can be compared and hashed, and is cheap to make.

use std::collections::BTreeMap;

use super::Value;
use crate::model::Quantity;
use crate::text::{Str, listed, quoted};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Data {
    Bool(bool),
    Int(i64),
    Text(Str),
    Quantity(Quantity),
    List(Vec<Self>),
    Map(BTreeMap<Str, Self>),
    /// A map of which an evaluation tells the keys that it has asked for.
    Answers(BTreeMap<Str, Self>),
}

impl Data {
    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub fn map<'k>(entries: impl IntoIterator<Item = (&'k str, Self)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    /// Completes "it is ...".
    pub fn describe(&self) -> String {
        let parts = self.parts();
        if parts.is_empty() { "empty".into() } else { listed(parts.iter().map(quoted)) }
    }

    fn parts(&self) -> Vec<String> {
        let written = |data: &Self| data.parts().join(", ");
        match self {
            Self::Bool(answer) => vec![answer.to_string()],
            Self::Int(number) => vec![number.to_string()],
            Self::Text(text) if text.is_empty() => Vec::new(),
            Self::Text(text) => vec![text.to_string()],
            Self::Quantity(amount) => vec![amount.notation()],
            Self::List(elements) => elements.iter().map(written).collect(),
            Self::Map(entries) | Self::Answers(entries) => {
                entries.iter().map(|(key, value)| format!("{key}={}", written(value))).collect()
            }
        }
    }

    /// About what it takes in memory.
    pub(super) fn bytes(&self) -> usize {
        let below = match self {
            Self::Bool(_) | Self::Int(_) | Self::Quantity(_) => 0,
            Self::Text(text) => text.len(),
            Self::List(elements) => elements.iter().map(Self::bytes).sum(),
            Self::Map(entries) | Self::Answers(entries) => {
                entries.iter().map(|(key, value)| size_of::<Str>() + key.len() + value.bytes()).sum()
            }
        };
        size_of::<Self>() + below
    }

    pub(super) fn to_value(&self) -> Value {
        match self {
            Self::Bool(answer) => Value::boolean(*answer),
            Self::Int(number) => Value::integer(*number),
            Self::Text(text) => Value::text(text),
            Self::Quantity(amount) => Value::quantity(*amount),
            Self::List(elements) => Value::list(elements.iter().map(Self::to_value)),
            Self::Map(entries) => Value::plain_map(entries.iter().map(|(key, it)| (key.as_str(), it.to_value()))),
            Self::Answers(entries) => Value::map(entries.iter().map(|(key, it)| (key.as_str(), it.to_value()))),
        }
    }
}
