//! A violation's identity as data. Comparing two tells a new violation from an old one, whatever the wording.

use crate::constraints::Requirement;
use crate::model::validation::Flaw;
use crate::model::{HostPort, LabelTest, Labels, Resources, Taint, Toleration};
use crate::scheduler::PodMatcher;
use crate::syntax::FieldPath;
use crate::text::Str;
use crate::work::{Cost, Work};

/// The values that break a rule, and how badly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    /// Never empty. Each counts by itself, so having fewer of them, or the same in another order, is nothing new.
    pub offending_values: Vec<OffendingValue>,
    pub extent: Extent,
}

/// One value that breaks a rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OffendingValue {
    /// The object as a whole, for a rule that can be broken in one way only.
    Object,
    /// Whatever a rule would have found, had it not run out of work.
    Unknown,
    /// A label key, an annotation key or the name of a field.
    Key(Str),
    /// The name of another object: a node, a claim or a budget.
    Name(Str),
    /// Text as the user wrote it. Never a sentence of ours.
    Text(Str),
    /// The pods that a term of pod affinity is about. `home` is the namespace of the pod that has the term.
    Pods {
        selector: Option<String>,
        namespaces: Vec<Str>,
        namespace_selector: Option<String>,
        home: Str,
    },
    /// The pods that an audit finds in the wrong place.
    RunningPods,
    /// The skew of a spread, as an audit finds it.
    Skew,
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
    /// Values that break the rule only together.
    Together(Vec<OffendingValue>),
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

/// How bad a violation is. An update that makes an old violation smaller adds nothing new.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    /// It is there or it is not.
    Fixed,
    /// The pod can really get to the nodes that it asks for, which is worse than only asking.
    Effective,
    /// A number of pods, or of volumes.
    Pods(i64),
    /// The requests that are too large. Each resource counts by itself.
    Requests(Resources),
}

impl Extent {
    /// Its numbers, each under a name. Two extents of one rule are compared name by name.
    pub fn numbers(&self) -> Vec<(&str, i64)> {
        match self {
            Self::Fixed => vec![("", 0)],
            Self::Effective => vec![("", 1)],
            Self::Pods(pods) => vec![("", *pods)],
            Self::Requests(requests) => {
                requests.amounts().map(|(resource, amount)| (resource, amount.0)).chain([("", 1)]).collect()
            }
        }
    }
}

impl OffendingValue {
    /// Without the address.
    pub fn port(port: HostPort<'_>) -> Self {
        Self::Port { number: port.number, protocol: port.protocol.into() }
    }

    /// The port at its address.
    pub fn address(port: HostPort<'_>) -> Self {
        Self::Address { number: port.number, protocol: port.protocol.into(), ip: port.ip.into() }
    }

    /// Whether this value passes the test, or a wider one does: a port on all addresses includes one address.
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

    /// Ports that count as one value, since a pod needs them all on one node.
    pub fn ports(ports: &[HostPort<'_>]) -> Self {
        Self::Together(ports.iter().copied().map(Self::port).collect())
    }

    /// Without `tolerationSeconds`.
    pub fn toleration(toleration: &Toleration) -> Self {
        Self::Toleration(toleration.without_time_limit())
    }

    pub fn pods(matcher: &PodMatcher<'_>) -> Self {
        Self::Pods {
            selector: matcher.selector.as_ref().map(ToString::to_string),
            namespaces: matcher.term.namespaces.clone(),
            namespace_selector: matcher.term.namespace_selector.as_ref().map(ToString::to_string),
            home: matcher.home.into(),
        }
    }

    /// `key=value`.
    pub fn label(key: &str, value: &str) -> Self {
        Self::Label { key: key.into(), demand: Demand::Is(value.into()) }
    }

    /// One for each value that the requirement lists.
    pub fn parts_of(requirement: &Requirement<'_>, work: Work<'_>) -> Vec<Self> {
        if !work.pay(Cost::COPY * requirement.test.size()) {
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

impl From<OffendingValue> for Fingerprint {
    fn from(offending: OffendingValue) -> Self {
        Self { offending_values: vec![offending], extent: Extent::Fixed }
    }
}

impl From<Vec<OffendingValue>> for Fingerprint {
    fn from(offending_values: Vec<OffendingValue>) -> Self {
        if offending_values.is_empty() {
            OffendingValue::Object.into()
        } else {
            Self { offending_values, extent: Extent::Fixed }
        }
    }
}
