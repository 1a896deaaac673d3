//! The narrowest override that lets a denied object through.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Value, json};

use super::Finding;
use crate::admission::Context;
use crate::model::Kind;
use crate::policy::{Action, PortRange};
use crate::syntax::write_flow_yaml;
use crate::text::Str;

/// An override for one object, which lifts rules or opens ports.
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
    pub(super) fn allowing(finding: &Finding, cx: &Context<'_>) -> Self {
        let meta = &cx.object.meta;
        let name = if meta.generate_name.is_empty() { meta.name.clone() } else { meta.generate_name.clone() + "*" };
        let (rules, ports) = match finding.violation.port_to_allow {
            Some(port) => (BTreeSet::new(), BTreeSet::from([port])),
            None => (BTreeSet::from([finding.rule.id]), BTreeSet::new()),
        };
        Self {
            namespace: cx.object.scope().into(),
            kind: cx.object.type_meta.kind_name.clone(),
            names: [name].into(),
            rules,
            ports,
            allowed: cx.effective.allowed_ports().to_vec(),
            reserved: cx.effective.reserved_ports().to_vec(),
        }
    }

    /// Adds another suggestion for the same object.
    pub fn merge(&mut self, other: &Self) {
        self.rules.extend(&other.rules);
        self.ports.extend(&other.ports);
    }

    /// The override, as a policy holds it.
    pub fn to_json(&self, reason: &str) -> Value {
        let mut json = json!({"reason": reason, "match": {"namespaces": [self.namespace], "kinds": [self.kind]}});
        if self.kind != Kind::Namespace.name() {
            json["match"]["names"] = json!(self.names);
        }
        let unlisted = self.ports.iter().filter(|port| !self.allowed.iter().any(|range| range.covers(**port)));
        let allowed: Vec<&PortRange> = self.allowed.iter().chain(unlisted).collect();
        if allowed.len() > self.allowed.len() {
            json["hostPorts"]["allow"] = json!(allowed);
        }
        let mut reserved = self.reserved.clone();
        for port in &self.ports {
            reserved = reserved.into_iter().flat_map(|range| range.without(*port)).collect();
        }
        if reserved != self.reserved {
            json["hostPorts"]["reserved"] = json!(reserved);
        }
        for id in &self.rules {
            json["rules"][id] = json!(Action::Audit);
        }
        json
    }
}

/// One line of flow-style YAML.
impl fmt::Display for SuggestedOverride {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_flow_yaml(&self.to_json("..."), out)
    }
}
