//! Counts that may be given as a percentage.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::quantity::NumberOrText;

/// A number of pods, or a share of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntOrPercent {
    Count(i64),
    Percent(i64),
    /// A string that the API server refuses, but only after mutating webhooks have seen it.
    Invalid,
}

impl IntOrPercent {
    /// The count, or the percentage of `total` rounded down.
    pub fn rounded_down(self, total: i64) -> Option<i64> {
        self.of(total, 0)
    }

    /// The count, or the percentage of `total` rounded up.
    pub fn rounded_up(self, total: i64) -> Option<i64> {
        self.of(total, 99)
    }

    fn of(self, total: i64, bias: i64) -> Option<i64> {
        match self {
            Self::Count(count) => Some(count),
            Self::Percent(percent) => Some(percent.saturating_mul(total).saturating_add(bias) / 100),
            Self::Invalid => None,
        }
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }

    fn parse(text: &str, is_string: bool) -> Option<Self> {
        if !is_string {
            return text.parse().ok().map(Self::Count);
        }
        match text.strip_suffix('%').map(str::parse) {
            Some(Ok(percent)) => Some(Self::Percent(percent)),
            _ => Some(Self::Invalid),
        }
    }
}

impl fmt::Display for IntOrPercent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(out, "{count}"),
            Self::Percent(percent) => write!(out, "{percent}%"),
            Self::Invalid => out.write_str("invalid"),
        }
    }
}

impl<'de> Deserialize<'de> for IntOrPercent {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(NumberOrText { expected: "an integer or a percentage", parse: Self::parse })
    }
}

impl Serialize for IntOrPercent {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if let Self::Count(count) = self { out.serialize_i64(*count) } else { out.collect_str(self) }
    }
}
