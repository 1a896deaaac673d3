//! What a check hands back.

use super::offence::{Extent, Offence};
use super::skipped::Missing;
use crate::policy::{Action, PortRange};
use crate::syntax::{FieldPath, Span};

/// One thing that is wrong with an object.
#[derive(Clone, Debug)]
pub struct Violation {
    pub offence: Offence,
    /// For people only. No decision reads it.
    pub message: String,
    pub hint: String,
    /// Where the culprits stand, the main one first.
    pub places: Vec<Place>,
    /// The strongest action that it may get, whatever the policy says.
    pub ceiling: Action,
    /// The host port that an override would have to allow, which is narrower than lifting the rule.
    pub port_to_allow: Option<PortRange>,
}

/// A field that a violation points at.
#[derive(Clone, Debug)]
pub struct Place {
    pub path: FieldPath,
    pub label: String,
    /// It is at fault itself, and not shown only to explain.
    pub is_culprit: bool,
    /// For text that no path leads to, such as a key that was replaced.
    pub span: Option<Span>,
}

impl Place {
    /// A field that is at fault, without a label.
    pub fn culprit(path: FieldPath) -> Self {
        Self { path, label: String::new(), is_culprit: true, span: None }
    }
}

/// Takes what the checks of one rule find.
#[derive(Default)]
pub struct Reporter {
    pub violations: Vec<Violation>,
    pub missing: Vec<Missing>,
}

impl Reporter {
    /// Reports that the field at `path` breaks the rule. Every violation should go on to get a hint.
    pub fn violation(
        &mut self,
        offence: impl Into<Offence>,
        path: FieldPath,
        message: impl Into<String>,
    ) -> &mut Violation {
        self.violations.push_mut(Violation {
            offence: offence.into(),
            message: message.into(),
            hint: String::new(),
            places: vec![Place::culprit(path)],
            ceiling: Action::Deny,
            port_to_allow: None,
        })
    }

    /// Reports that the rule cannot be judged, or not in full.
    pub fn skip(&mut self, missing: Missing) {
        if !self.missing.contains(&missing) {
            self.missing.push(missing);
        }
    }
}

impl Violation {
    /// The path of the main culprit, as reports show it.
    pub fn field(&self) -> String {
        self.places.first().map(|place| place.path.to_string()).unwrap_or_default()
    }

    /// Says how to fix it.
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

    /// Points at a field that is as much at fault as the first.
    pub fn also(&mut self, path: FieldPath, label: impl Into<String>) -> &mut Self {
        self.places.push(Place { label: label.into(), ..Place::culprit(path) });
        self
    }

    /// Points at a field that helps to understand it.
    pub fn related(&mut self, path: FieldPath, label: impl Into<String>) -> &mut Self {
        self.places.push(Place { path, label: label.into(), is_culprit: false, span: None });
        self
    }

    /// Says how bad it is, so that an update which makes it worse is new.
    pub fn extent(&mut self, extent: Extent) -> &mut Self {
        self.offence.extent = extent;
        self
    }

    /// For where the cause lies elsewhere, or denying would do harm.
    pub fn never_deny(&mut self) -> &mut Self {
        self.ceiling = Action::Warn;
        self
    }
}
