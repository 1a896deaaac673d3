//! The narrowest override that lets a denied object through.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Map, Value, json};

use super::Case;
use crate::policy::PortRange;
use crate::rules::{Rule, Violation};
use crate::text::Str;

#[derive(Clone, Debug)]
pub struct SuggestedOverride {
    pub namespace: Str,
    pub kind: Str,
    /// Names or patterns.
    pub names: BTreeSet<Str>,
    pub(super) rules: BTreeSet<&'static str>,
    /// The ports to open. Lists replace, so those in force are kept to be repeated.
    ports: BTreeSet<PortRange>,
    allowed: Vec<PortRange>,
    reserved: Vec<PortRange>,
}

impl SuggestedOverride {
    pub(super) fn allowing(rule: &'static Rule, violation: &Violation, case: &Case<'_>) -> Self {
        let (object, settings) = (case.object(), &case.settings);
        let meta = &object.meta;
        let name = if meta.generate_name.is_empty() { meta.name.clone() } else { meta.generate_name.clone() + "*" };
        Self {
            namespace: object.scope().into(),
            kind: object.type_meta.kind_name.clone(),
            names: [name].into(),
            rules: violation.port.is_none().then_some(rule.id).into_iter().collect(),
            ports: violation.port.into_iter().collect(),
            allowed: settings.allowed_ports().to_vec(),
            reserved: settings.reserved_ports().to_vec(),
        }
    }

    /// Adds another exception for the same object.
    pub fn merge(&mut self, other: &Self) {
        self.rules.extend(&other.rules);
        self.ports.extend(&other.ports);
    }

    /// The override, as a policy holds it.
    pub fn to_json(&self, reason: &str) -> Value {
        let mut json = json!({"reason": reason, "match": {"namespaces": [self.namespace], "kinds": [self.kind]}});
        if self.kind != "Namespace" {
            json["match"]["names"] = json!(self.names);
        }
        let unlisted = self.ports.iter().filter(|port| !self.allowed.iter().any(|range| range.covers(**port)));
        let allowed: Vec<&PortRange> = self.allowed.iter().chain(unlisted).collect();
        if allowed.len() > self.allowed.len() {
            json["hostPorts"]["allow"] = json!(allowed);
        }
        let open = |ranges: Vec<PortRange>, port: &PortRange| {
            ranges.into_iter().flat_map(|range| range.without(*port)).collect()
        };
        let reserved = self.ports.iter().fold(self.reserved.clone(), open);
        if reserved != self.reserved {
            json["hostPorts"]["reserved"] = json!(reserved);
        }
        if !self.rules.is_empty() {
            json["rules"] =
                self.rules.iter().map(|id| ((*id).to_owned(), json!("audit"))).collect::<Map<_, _>>().into();
        }
        json
    }
}

/// One line of flow-style YAML.
impl fmt::Display for SuggestedOverride {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::syntax::write_flow_yaml(&self.to_json("..."), out)
    }
}
