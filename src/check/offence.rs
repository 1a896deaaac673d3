//! What a violation consists in, as a value. It tells a new violation from an old one, whatever the wording.

use std::fmt;

use crate::constraints::Requirement;
use crate::model::validation::Flaw;
use crate::model::{HostPort, LabelTest, Labels, Resources, Taint, Toleration};
use crate::syntax::{FieldPath, Step};
use crate::text::Str;
use crate::work::Work;

/// For keeping a culprit, and looking it up among those of an old object.
const CULPRIT_STEPS: usize = 40;

/// The values that break a rule, and how badly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offence {
    /// Never empty. Each counts by itself, so having fewer of them, or the same in another order, is nothing new.
    pub culprits: Vec<Culprit>,
    pub extent: Extent,
}

/// One value that breaks a rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Culprit {
    /// The object as a whole, for a rule that can be broken in one way only.
    Object,
    /// Whatever a rule would have found, had it not run out of work.
    Unknown,
    /// A label key, an annotation key or the name of a field.
    Key(Str),
    /// The name of another object: a node, a claim or a budget.
    Name(Str),
    /// Text as the user wrote it.
    Text(Str),
    Field(FieldPath),
    Label {
        key: Str,
        demand: Demand,
    },
    Selector(Labels),
    /// An update of a namespace's selector.
    SelectorChange {
        before: Labels,
        now: Labels,
    },
    Port {
        number: i64,
        protocol: Str,
    },
    /// The address on which a host port can be reached from other machines; empty for all of them.
    Address {
        number: i64,
        protocol: Str,
        ip: Str,
    },
    Taint(Taint),
    Toleration(Toleration),
    Flaw(Flaw),
    /// Values that offend only in this combination.
    Together(Vec<Culprit>),
}

/// What is asked of a label, one value at a time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Demand {
    Is(Str),
    IsNot(Str),
    Exists,
    DoesNotExist,
    Above(i64),
    Below(i64),
    Invalid,
}

/// How bad an offence is, where that can change. Less of an old offence is not new.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    /// It is there or it is not.
    Fixed,
    /// Nothing stands in the way of what the pod asks for any more, which is worse than only asking.
    Effective,
    /// A number of pods, or of volumes.
    Pods(i64),
    Requests(Resources),
}

impl Extent {
    /// For comparing two extents of one rule. Requests count by their sum, so one may grow as another shrinks.
    pub fn size(&self) -> i64 {
        match self {
            Self::Fixed => 0,
            Self::Effective => 1,
            Self::Pods(pods) => *pods,
            Self::Requests(requests) => requests.amounts().fold(0, |sum, (_, amount)| sum.saturating_add(amount.0)),
        }
    }
}

impl Culprit {
    /// The address is no part of it.
    pub fn port(port: HostPort<'_>) -> Self {
        Self::Port { number: port.number, protocol: port.protocol.into() }
    }

    /// The port at its address.
    pub fn address(port: HostPort<'_>) -> Self {
        Self::Address { number: port.number, protocol: port.protocol.into(), ip: port.ip.into() }
    }

    /// Whether it passes a test, or a culprit does that includes it, as all addresses include one.
    pub fn is_or_is_within(&self, test: impl Fn(&Self) -> bool) -> bool {
        let Self::Address { number, protocol, .. } = self else { return test(self) };
        test(self) || test(&Self::Address { number: *number, protocol: protocol.clone(), ip: Str::default() })
    }

    /// Whether it spells out a node's taint.
    pub fn has_taint(&self) -> bool {
        match self {
            Self::Together(parts) => parts.iter().any(Self::has_taint),
            _ => matches!(self, Self::Taint(_)),
        }
    }

    /// Ports that offend as one, since a pod needs them all on one node.
    pub fn ports(ports: &[HostPort<'_>]) -> Self {
        Self::Together(ports.iter().copied().map(Self::port).collect())
    }

    /// The time limit is no part of it.
    pub fn toleration(toleration: &Toleration) -> Self {
        Self::Toleration(toleration.without_time_limit())
    }

    /// `key=value`.
    pub fn label(key: &str, value: &str) -> Self {
        Self::Label { key: key.into(), demand: Demand::Is(value.into()) }
    }

    /// One for each value that the requirement lists.
    pub fn parts_of(requirement: &Requirement<'_>, work: Work<'_>) -> Vec<Self> {
        if !work.pay(requirement.test.size() * CULPRIT_STEPS) {
            return Vec::new();
        }
        let demands = match requirement.test {
            LabelTest::In(values) => values.iter().cloned().map(Demand::Is).collect(),
            LabelTest::NotIn(values) => values.iter().cloned().map(Demand::IsNot).collect(),
            LabelTest::Exists => vec![Demand::Exists],
            LabelTest::DoesNotExist => vec![Demand::DoesNotExist],
            LabelTest::Gt(bound) => vec![Demand::Above(bound)],
            LabelTest::Lt(bound) => vec![Demand::Below(bound)],
            LabelTest::Invalid => vec![Demand::Invalid],
        };
        demands.into_iter().map(|demand| Self::Label { key: requirement.key.into(), demand }).collect()
    }
}

/// As an override's `accept` spells it. Users keep these texts in their policies, so they must not change.
impl fmt::Display for Culprit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object => out.write_str("(as a whole)"),
            Self::Unknown => out.write_str("(unknown)"),
            Self::Key(text) | Self::Name(text) | Self::Text(text) => out.write_str(text),
            Self::Field(path) => match path.steps().last() {
                Some(Step::Entry(key)) => write!(out, "{path}[{key}]"),
                _ => write!(out, "{path}"),
            },
            Self::Label { key, demand } => match demand {
                Demand::Is(value) => write!(out, "{key}={value}"),
                Demand::IsNot(value) => write!(out, "{key}!={value}"),
                Demand::Exists => write!(out, "{key} exists"),
                Demand::DoesNotExist => write!(out, "{key} does not exist"),
                Demand::Above(bound) => write!(out, "{key}>{bound}"),
                Demand::Below(bound) => write!(out, "{key}<{bound}"),
                Demand::Invalid => write!(out, "{key} (invalid)"),
            },
            Self::Selector(labels) => write!(out, "selector {labels}"),
            Self::SelectorChange { before, now } if now.is_empty() => write!(out, "from {before} to no selector"),
            Self::SelectorChange { before, now } => write!(out, "from {before} to {now}"),
            Self::Port { number, protocol } => write!(out, "{number}/{protocol}"),
            Self::Address { number, protocol, ip } if ip.is_empty() => {
                write!(out, "{number}/{protocol} on any address")
            }
            Self::Address { number, protocol, ip } => write!(out, "{number}/{protocol} on {ip}"),
            Self::Taint(taint) => write!(out, "taint {taint}"),
            Self::Toleration(toleration) => write!(out, "toleration {}", spell(toleration)),
            Self::Flaw(flaw) => write!(out, "{flaw}"),
            Self::Together(parts) => {
                out.write_str(&parts.iter().map(ToString::to_string).collect::<Vec<_>>().join(" with "))
            }
        }
    }
}

/// Like a taint, with `*` for any key or value. `Equal` is the default, so it makes no difference here.
fn spell(toleration: &Toleration) -> String {
    let Toleration { key, operator, value, effect, .. } = toleration;
    let pair = match operator.as_str() {
        "Exists" if key.is_empty() => "*".into(),
        "Exists" => format!("{key}=*"),
        "" | "Equal" => format!("{key}={value}"),
        _ => format!("{key} {operator} {value}"),
    };
    if effect.is_empty() { pair } else { format!("{pair}:{effect}") }
}

impl From<Culprit> for Offence {
    fn from(culprit: Culprit) -> Self {
        Self { culprits: vec![culprit], extent: Extent::Fixed }
    }
}

impl From<Vec<Culprit>> for Offence {
    fn from(culprits: Vec<Culprit>) -> Self {
        if culprits.is_empty() { Culprit::Object.into() } else { Self { culprits, extent: Extent::Fixed } }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn toleration(fields: serde_json::Value) -> Culprit {
        Culprit::toleration(&serde_json::from_str(&fields.to_string()).unwrap())
    }

    fn address(ip: &str) -> Culprit {
        Culprit::Address { number: 53, protocol: "UDP".into(), ip: ip.into() }
    }

    #[rstest]
    #[case(Culprit::Object, "(as a whole)")]
    #[case(Culprit::Name("worker-1".into()), "worker-1")]
    #[case(Culprit::Field(FieldPath::of("spec.nodeSelector").entry("a")), "spec.nodeSelector[a]")]
    #[case(Culprit::label("pool", "gpu"), "pool=gpu")]
    #[case(Culprit::Label { key: "pool".into(), demand: Demand::Exists }, "pool exists")]
    #[case(Culprit::Port { number: 80, protocol: "TCP".into() }, "80/TCP")]
    #[case(address(""), "53/UDP on any address")]
    #[case(address("10.0.0.1"), "53/UDP on 10.0.0.1")]
    #[case(toleration(json!({"operator": "Exists"})), "toleration *")]
    #[case(toleration(json!({"key": "a", "operator": "Exists", "effect": "NoSchedule"})), "toleration a=*:NoSchedule")]
    #[case(toleration(json!({"key": "a", "value": "b", "tolerationSeconds": 5})), "toleration a=b")]
    #[case(Culprit::Together(vec![Culprit::Name("gpu".into()), Culprit::label("a", "b")]), "gpu with a=b")]
    fn stored_policies_rely_on_these_spellings(#[case] culprit: Culprit, #[case] expected: &str) {
        assert_eq!(culprit.to_string(), expected);
    }
}
