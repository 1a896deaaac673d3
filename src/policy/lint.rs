//! What is valid in a policy, but probably not what its author wants.

use jiff::civil::Date;

use super::schema::Layer;
use super::{Action, DEFAULT_POLICY_NAME, Override, Policy, PortRange, SourceLocation};
use crate::text::{count, listed, quoted};

const EXPIRY_NOTICE_DAYS: i32 = 30;

impl Policy {
    /// `default_action` gives a rule's action where no layer sets one.
    pub fn lint(&self, today: Date, default_action: impl Fn(&str) -> Action) -> Vec<(&SourceLocation, String)> {
        let mut warnings = Vec::new();
        for (entry, at) in self.overrides().filter(|(_, at)| at.file != DEFAULT_POLICY_NAME) {
            let mut warn =
                |problem: String| warnings.push((at, format!("the override {} {problem}", quoted(&entry.reason))));
            match entry.expires.as_ref().map(|last_day| (last_day.value, (last_day.value - today).get_days())) {
                Some((day, ..0)) => warn(format!("expired on {day} and no longer applies")),
                Some((day, left @ ..=EXPIRY_NOTICE_DAYS)) => {
                    warn(format!("expires on {day}, in {}", count(left, "day")))
                }
                _ => {}
            }
            let loosened = self.loosened_by(entry, &default_action);
            if !loosened.is_empty() && is_open_to_tenants(entry) {
                warn(format!(
                    "loosens {} and matches only on what a tenant chooses (kinds, names, labels); \
                     add `namespaces`, `users` or `groups`",
                    listed(loosened.iter().map(quoted))
                ));
            }
            let Override { host_ports, evictions, rules, mutations, .. } = entry;
            if host_ports.is_unset() && evictions.is_unset() && rules.is_unset() && mutations.is_unset() {
                warn("changes nothing".into());
            }
        }
        warnings
    }

    fn loosened_by<'a>(&self, entry: &'a Override, default_action: impl Fn(&str) -> Action) -> Vec<&'a str> {
        let usual = |id: &str| self.spec.rules.get(id).copied().unwrap_or_else(|| default_action(id));
        let rules = entry.rules.iter().filter(|(id, action)| **action < usual(id)).map(|(id, _)| id.as_str());
        let is_off = |(id, on): &(&String, &bool)| !**on && self.spec.mutations.get(*id) == Some(&true);
        let mutations = entry.mutations.iter().filter(is_off).map(|(id, _)| id.as_str());
        let exceeds = |some: &Option<Vec<PortRange>>, bound: &Option<Vec<PortRange>>| {
            some.iter().zip(bound).any(|(some, bound)| !some.iter().all(|range| bound.iter().any(|b| b.covers(*range))))
        };
        let (ours, usual) = (&entry.host_ports, &self.spec.host_ports);
        let opens_ports = exceeds(&ours.allow, &usual.allow) || exceeds(&usual.reserved, &ours.reserved);
        rules.chain(mutations).chain(opens_ports.then_some("hostPorts")).collect()
    }
}

fn is_open_to_tenants(entry: &Override) -> bool {
    let matching = &entry.matching;
    let is_any = |patterns: &Option<Vec<super::values::Parsed<_>>>| {
        patterns.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.text == "*"))
    };
    [&matching.namespaces, &matching.users, &matching.groups].into_iter().all(is_any)
        && matching.namespace_selector.as_ref().is_none_or(|selector| selector.get().is_empty())
        && matching.mirror_pods != Some(true)
}
