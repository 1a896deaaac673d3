//! What a check hands back.

use super::fingerprint::{Extent, Fingerprint, OffendingValue};
use super::skipped::Missing;
use crate::facts::Replicas;
use crate::fit::Diagnosis;
use crate::policy::Action;
use crate::scheduler::AdmittedPod;
use crate::syntax::{FieldPath, Span};
use crate::work::{Cost, REVIEW_STEPS, Work};

/// One thing that is wrong with an object.
#[derive(Clone, Debug)]
pub struct Violation {
    pub fingerprint: Fingerprint,
    /// The value at the field, if the fingerprint holds only its path. A baseline records both.
    pub value: Option<String>,
    /// For people only. No decision reads it.
    pub message: String,
    pub hint: String,
    /// What supports the message, such as the scheduler's own sentence.
    pub notes: Vec<String>,
    /// The fields to point at, the main one first.
    pub places: Vec<Place>,
    /// The strongest action that it may get, whatever the policy says.
    pub ceiling: Action,
    /// The rule that gives the same cause. Both findings count, but text shows them as one.
    pub restates: Option<&'static str>,
    pub when: When,
    /// The finding is that a Namespace's update opens nodes to its pods, even if no workload would use them.
    pub widens_namespace: bool,
}

/// When a violation does its harm. A `Later` finding does not hide a `Now` one as its consequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum When {
    Always,
    /// At the next update or drain, or when an autoscaler adds replicas.
    Later,
    /// Now, with no update under way.
    Now,
}

/// A field that a violation points at.
#[derive(Clone, Debug)]
pub struct Place {
    pub path: FieldPath,
    pub label: String,
    /// It is at fault itself, and not shown only to explain.
    pub is_at_fault: bool,
    /// For text that no path leads to, such as a key that was replaced.
    pub span: Option<Span>,
}

impl Place {
    /// A field that is at fault, without a label.
    pub fn offending(path: FieldPath) -> Self {
        Self { path, label: String::new(), is_at_fault: true, span: None }
    }
}

/// Takes what the checks of one rule find.
pub struct Reporter<'a> {
    violations: Vec<Violation>,
    /// How many of them were found before the work ran out. The others may be wrong.
    sound: usize,
    pub missing: Vec<Missing>,
    work: Work<'a>,
}

impl<'a> Reporter<'a> {
    pub fn new(work: Work<'a>) -> Self {
        Self { violations: Vec::new(), sound: 0, missing: Vec::new(), work }
    }

    pub fn is_empty(&self) -> bool {
        self.violations.is_empty() && self.missing.is_empty()
    }

    /// Hands over what has been found, and starts afresh.
    pub fn take_violations(&mut self) -> impl Iterator<Item = Violation> {
        self.violations.drain(..).take(std::mem::take(&mut self.sound))
    }

    /// Reports that the field at `path` breaks the rule. Every violation should go on to get a hint.
    pub fn violation(
        &mut self,
        fingerprint: impl Into<Fingerprint>,
        path: FieldPath,
        message: impl Into<String>,
    ) -> &mut Violation {
        if self.work.pay(Cost::FINDING) {
            self.sound += 1;
        }
        self.violations.push_mut(Violation::new(fingerprint.into(), path, message.into()))
    }

    /// Reports a pod that no node takes.
    pub fn no_node(&mut self, fingerprint: impl Into<Fingerprint>, diagnosis: Diagnosis) -> &mut Violation {
        let Diagnosis { cause, remedy, field, related, pools, scheduler_message } = diagnosis;
        let violation = self.violation(fingerprint, field, cause).hint(remedy);
        violation.notes.extend(pools);
        violation.notes.extend(scheduler_message.map(|words| format!("the scheduler says: {words}")));
        if let Some((path, label)) = related {
            violation.related(path, label);
        }
        violation
    }

    /// A pod's replicas. Where they are not known, the rule counts as skipped.
    pub fn replicas_of<'p>(&mut self, pod: &AdmittedPod<'p>) -> Option<Replicas<'p>> {
        if pod.replicas().is_none() && pod.object.replicas().is_some() {
            self.skip(if pod.object.has_unknown_replicas() { Missing::Variable } else { Missing::Unreadable });
        }
        pod.replicas()
    }

    /// Reports that the rule cannot be judged, or not in full.
    pub fn skip(&mut self, missing: Missing) {
        if !self.missing.contains(&missing) {
            self.missing.push(missing);
        }
    }
}

impl Violation {
    pub fn new(fingerprint: Fingerprint, path: FieldPath, message: String) -> Self {
        Self {
            fingerprint,
            value: None,
            message,
            hint: String::new(),
            notes: Vec::new(),
            places: vec![Place::offending(path)],
            ceiling: Action::Deny,
            restates: None,
            when: When::Always,
            widens_namespace: false,
        }
    }

    /// The finding of a denying rule that ran out of work before it could finish.
    pub fn unfinished() -> Self {
        let message = format!("the object is too complex to judge within the limit of {REVIEW_STEPS} steps");
        let hint = "use fewer terms, values, tolerations, ports or volumes".into();
        Self { hint, ..Self::new(OffendingValue::Unknown.into(), FieldPath::of("spec"), message) }
    }

    pub fn is_unfinished(&self) -> bool {
        self.fingerprint.offending_values == [OffendingValue::Unknown]
    }

    /// The path of the main field, as reports show it.
    pub fn field(&self) -> String {
        self.places.first().map(|place| place.path.to_string()).unwrap_or_default()
    }

    /// Says how to fix it.
    pub fn hint(&mut self, hint: impl Into<String>) -> &mut Self {
        self.hint = hint.into();
        self
    }

    /// Records the value at a field whose path is the fingerprint.
    pub fn holds(&mut self, value: impl Into<String>) -> &mut Self {
        self.value = Some(value.into());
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
        self.places.push(Place { label: label.into(), ..Place::offending(path) });
        self
    }

    /// Points at a field that helps to understand it.
    pub fn related(&mut self, path: FieldPath, label: impl Into<String>) -> &mut Self {
        self.places.push(Place { path, label: label.into(), is_at_fault: false, span: None });
        self
    }

    /// Says how bad it is, so that an update which makes it worse is new.
    pub fn extent(&mut self, extent: Extent) -> &mut Self {
        self.fingerprint.extent = extent;
        self
    }

    pub fn when(&mut self, when: When) -> &mut Self {
        self.when = when;
        self
    }

    /// Caps the action at a warning, for when the object is not to blame, or a denial would do harm.
    pub fn never_deny(&mut self) -> &mut Self {
        self.ceiling = Action::Warn;
        self
    }
}
