//! What rules hand back.

use std::fmt::Display;

use super::RULES;
use crate::policy::PortRange;
use crate::syntax::{FieldPath, Span};

/// One thing that is wrong with an object.
#[derive(Clone, Debug)]
pub struct Violation {
    /// The position in `RULES`.
    pub rule: usize,
    /// The offending value. With the rule it tells a violation that is new from one that the old object had.
    /// Several go one a line, and the violation is old if each of them is.
    pub value: String,
    /// How bad it is, where that can change: less of an old violation is not new.
    pub magnitude: i64,
    pub message: String,
    pub hint: String,
    /// The culprits, the main one first.
    pub places: Vec<Place>,
    /// Which of the object's pod templates it is about.
    pub pod: Option<usize>,
    /// The cause lies elsewhere, or denying would do harm.
    pub only_warns: bool,
    /// The host port that an override would have to allow, which is narrower than lifting the rule.
    pub port: Option<PortRange>,
}

#[derive(Clone, Debug)]
pub struct Place {
    pub path: FieldPath,
    pub label: String,
    /// For text that no path leads to, such as a key that was replaced.
    pub span: Option<Span>,
}

/// A fact that a rule needs and does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    Nodes,
    Namespace,
    Pod,
    Volume,
    Workload,
    Scheduler,
    WholeObject,
}

const MISSING: [(Missing, &str); 7] = [
    (Missing::Nodes, "no nodes are known"),
    (Missing::Namespace, "the namespace is not known"),
    (Missing::Pod, "the pod is not known"),
    (Missing::Volume, "a claim is not known or not bound"),
    (Missing::Workload, "the budget's workload is not known"),
    (Missing::Scheduler, "another scheduler places the pod"),
    (Missing::WholeObject, "a patch is only part of an object"),
];

/// For each rule, the facts that it missed. It allocates nothing, as it is filled for every request.
#[derive(Clone, Copy, Debug)]
pub struct Skipped([u8; 64]);

impl Default for Skipped {
    fn default() -> Self {
        Self([0; 64])
    }
}

impl Skipped {
    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(ours, theirs)| *ours |= theirs);
    }

    /// Rule ids, each with a reason.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        RULES.iter().zip(self.0).flat_map(|(rule, missed)| {
            MISSING.iter().filter(move |(fact, _)| missed >> *fact as u8 & 1 == 1).map(|(_, reason)| (rule.id, *reason))
        })
    }
}

/// Collects the violations of one object.
#[derive(Default)]
pub struct Report {
    pub violations: Vec<Violation>,
    pub skipped: Skipped,
    /// The rule that is running, and the pod template that it is looking at.
    pub rule: usize,
    pub pod: Option<usize>,
}

impl Report {
    pub fn add(&mut self, value: impl Display, path: FieldPath, message: String) -> &mut Violation {
        self.violations.push_mut(Violation {
            rule: self.rule,
            value: value.to_string(),
            magnitude: 0,
            message,
            hint: String::new(),
            places: vec![Place { path, label: String::new(), span: None }],
            pod: self.pod,
            only_warns: false,
            port: None,
        })
    }

    pub fn skip(&mut self, missing: Missing) {
        if let Some(missed) = self.skipped.0.get_mut(self.rule) {
            *missed |= 1 << missing as u8;
        }
    }
}

impl Violation {
    pub fn hint(&mut self, hint: impl Into<String>) -> &mut Self {
        self.hint = hint.into();
        self
    }

    /// Labels the place that was added last.
    pub fn label(&mut self, label: impl Into<String>) -> &mut Self {
        if let Some(place) = self.places.last_mut() {
            place.label = label.into();
        }
        self
    }

    pub fn also(&mut self, path: FieldPath, label: impl Into<String>) -> &mut Self {
        self.places.push(Place { path, label: label.into(), span: None });
        self
    }

    pub fn magnitude(&mut self, magnitude: i64) -> &mut Self {
        self.magnitude = magnitude;
        self
    }
}
