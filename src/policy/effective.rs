//! The policy as it applies to one object: which overrides match, and what they decide.

use jiff::civil::Date;

use super::schema::{Evictions, HostPorts};
use super::{Action, Override, Policy, PortRange, SourceLocation, Subject};
use crate::model::Taint;

/// A policy, and those of its overrides that match one object.
pub struct EffectivePolicy<'a> {
    pub policy: &'a Policy,
    pub today: Date,
    /// The overrides that match, in order.
    pub matched: Vec<(&'a Override, &'a SourceLocation)>,
}

impl Policy {
    /// Overrides that have expired by `today` do not match.
    pub fn effective_for(&self, subject: &Subject<'_>, today: Date) -> EffectivePolicy<'_> {
        let applies =
            |entry: &Override| !entry.has_expired(today) && entry.matching.holds_for_object(subject) == Some(true);
        EffectivePolicy { policy: self, today, matched: self.overrides().filter(|(entry, _)| applies(entry)).collect() }
    }
}

impl Override {
    fn has_expired(&self, today: Date) -> bool {
        self.expires.as_ref().is_some_and(|last_day| last_day.value < today)
    }
}

impl<'a> EffectivePolicy<'a> {
    /// The last matching override that sets the rule.
    pub fn override_of(&self, rule: &str) -> Option<(Action, &'a Override, &'a SourceLocation)> {
        self.matched.iter().rev().find_map(|(entry, at)| Some((*entry.rules.get(rule)?, *entry, *at)))
    }

    /// The action that the policy sets, before `maxAction`; `None` leaves the rule's default.
    pub fn action(&self, rule: &str) -> Option<Action> {
        self.override_of(rule).map(|(action, ..)| action).or_else(|| self.policy.spec.rules.get(rule).copied())
    }

    /// Whether a matching override sets the rule to `audit` or `ignore`. The top-level `rules` do not count.
    pub fn is_lifted_by_override(&self, rule: &str) -> bool {
        self.override_of(rule).is_some_and(|(action, ..)| action.permits())
    }

    /// The offending values of a rule that any matching override accepts.
    pub fn accepted(&self, rule: &str) -> impl Iterator<Item = &'a str> {
        self.matched.iter().filter_map(move |(entry, _)| entry.accept.get(rule)).flatten().map(String::as_str)
    }

    /// Whether any rule is set to `ignore` anywhere, even if that is overridden.
    pub fn ignores_any(&self) -> bool {
        let layers = self.matched.iter().map(|(entry, _)| &entry.rules).chain([&self.policy.spec.rules]);
        layers.flatten().any(|(_, action)| *action == Action::Ignore)
    }

    /// Whether a mutation is switched on.
    pub fn mutates(&self, id: &str) -> bool {
        self.overridden_mutation(id).unwrap_or_else(|| self.policy.spec.mutations.get(id) == Some(&true))
    }

    /// Whether a policy file or an override switches the mutation on. The built-in default does not count.
    pub fn asks_for(&self, id: &str) -> bool {
        self.overridden_mutation(id).unwrap_or_else(|| self.policy.asks_for(id))
    }

    fn overridden_mutation(&self, id: &str) -> Option<bool> {
        self.matched.iter().rev().find_map(|(entry, _)| entry.mutations.get(id).copied())
    }

    fn host_ports(&self, list: fn(&HostPorts) -> &Option<Vec<PortRange>>) -> &'a [PortRange] {
        let mut layers =
            self.matched.iter().rev().map(|(entry, _)| &entry.host_ports).chain([&self.policy.spec.host_ports]);
        layers.find_map(|layer| list(layer).as_deref()).unwrap_or_default()
    }

    pub fn allowed_ports(&self) -> &'a [PortRange] {
        self.host_ports(|ports| &ports.allow)
    }

    pub fn reserved_ports(&self) -> &'a [PortRange] {
        self.host_ports(|ports| &ports.reserved)
    }

    fn evictions(&self) -> impl Iterator<Item = &'a Evictions> {
        self.matched.iter().rev().map(|(entry, _)| &entry.evictions).chain([&self.policy.spec.evictions])
    }

    /// Whether evictions are denied on a node that is being drained, too.
    pub fn guards_drains(&self) -> bool {
        self.evictions().find_map(|layer| layer.guard_drains) == Some(true)
    }

    /// Whether a taint marks its node as being drained.
    pub fn is_drain_taint(&self, taint: &Taint) -> bool {
        let markers = self.evictions().find_map(|layer| layer.drain_taints.as_ref());
        markers.into_iter().flatten().any(|marker| marker.marker().marks(taint))
    }
}
