//! The ranges of host ports that a policy allows or reserves.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::{HostPort, NumberOrText};

/// `80`, `"9100-9199"` or `"53/UDP"`. No protocol means all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PortRange {
    first: u16,
    last: u16,
    protocol: Option<&'static str>,
}

const PROTOCOLS: [&str; 3] = ["TCP", "UDP", "SCTP"];

fn known_protocol(name: &str) -> Option<&'static str> {
    PROTOCOLS.into_iter().find(|known| known.eq_ignore_ascii_case(name.trim()))
}

impl PortRange {
    /// Reads it as a policy writes it.
    pub fn parse(text: &str) -> Option<Self> {
        let (ports, protocol) = match text.split_once('/') {
            Some((ports, name)) => (ports, Some(known_protocol(name)?)),
            None => (text, None),
        };
        let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
        let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (0 < first && first <= last).then_some(Self { first, last, protocol })
    }

    pub fn contains(self, port: HostPort<'_>) -> bool {
        (i64::from(self.first)..=i64::from(self.last)).contains(&port.number)
            && self.protocol.is_none_or(|protocol| protocol.eq_ignore_ascii_case(port.protocol))
    }

    /// Whether it holds every port of `other`.
    pub fn covers(self, other: Self) -> bool {
        self.first <= other.first
            && other.last <= self.last
            && (self.protocol.is_none() || self.protocol == other.protocol)
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.first)?;
        if self.last != self.first {
            write!(out, "-{}", self.last)?;
        }
        self.protocol.map_or(Ok(()), |protocol| write!(out, "/{protocol}"))
    }
}

impl<'de> Deserialize<'de> for PortRange {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let expected = "a port from 1 to 65535, a range such as \"9100-9199\", or either with /TCP, /UDP or /SCTP";
        input.deserialize_any(NumberOrText { expected, parse: |text, _| Self::parse(text) })
    }
}

impl Serialize for PortRange {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if self.first == self.last && self.protocol.is_none() {
            out.serialize_u16(self.first)
        } else {
            out.collect_str(self)
        }
    }
}

impl JsonSchema for PortRange {
    fn schema_name() -> Cow<'static, str> {
        "PortRange".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "80, \"9100-9199\" or \"53/UDP\". No protocol means all.",
            "type": ["integer", "string"],
            "minimum": 1,
            "maximum": 65535,
            "pattern": "^[0-9]+(-[0-9]+)?(/(TCP|UDP|SCTP|tcp|udp|sctp))?$",
        })
    }
}
