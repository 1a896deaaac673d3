//! The narrowest override that lets a denied object through.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::ToSpan;
use jiff::civil::Date;
use serde_json::{Value, json};

use super::Finding;
use crate::check::OffendingValue;
use crate::model::{Kind, Object};
use crate::policy::Pattern;
use crate::syntax::FlowYaml;
use crate::text::Str;

/// How long a suggested override lasts: enough to fix the cause. `policy check` warns during the last 30 days.
const DAYS: i64 = 90;

/// An override that accepts some offending values in one object, for a while.
#[derive(Clone, Debug)]
pub struct SuggestedOverride {
    namespace: Str,
    kind: Str,
    /// The patterns for `match.names`.
    pub names: BTreeSet<Str>,
    expires: Date,
    /// By rule id.
    accepted: BTreeMap<Str, BTreeSet<String>>,
}

impl SuggestedOverride {
    /// An override that matches the object, and accepts nothing yet.
    pub(super) fn for_object(object: &Object, today: Date) -> Self {
        let meta = &object.meta;
        let name = if meta.generate_name.is_empty() {
            Pattern::for_name(&meta.name)
        } else {
            Pattern::for_prefix(&meta.generate_name)
        };
        Self {
            namespace: match object.kind() {
                Kind::Namespace => name.clone(),
                _ => Pattern::for_name(object.scope()),
            },
            kind: Pattern::for_name(&object.type_meta.kind_name),
            names: [name].into(),
            expires: today.saturating_add(DAYS.days()),
            accepted: BTreeMap::new(),
        }
    }

    /// Adds the values that a finding is about.
    pub(super) fn accept(&mut self, finding: &Finding) {
        let values = finding.violation.fingerprint.offending_values.iter().map(OffendingValue::stored);
        self.accepted.entry(finding.rule.id.clone()).or_default().extend(values);
    }

    /// Adds another suggestion for the same object.
    pub fn merge(&mut self, other: &Self) {
        for (rule, values) in &other.accepted {
            self.accepted.entry(rule.clone()).or_default().extend(values.iter().cloned());
        }
    }

    /// The override, as a policy holds it.
    pub fn to_json(&self, reason: &str) -> Value {
        let mut matching = json!({"namespaces": [self.namespace], "kinds": [self.kind]});
        if self.kind != Kind::Namespace.name() {
            matching["names"] = json!(self.names);
        }
        json!({"reason": reason, "expires": self.expires.to_string(), "match": matching, "accept": self.accepted})
    }
}

/// One line of flow-style YAML.
impl fmt::Display for SuggestedOverride {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        FlowYaml(self.to_json("...")).fmt(out)
    }
}
