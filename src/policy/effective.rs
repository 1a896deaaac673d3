//! The policy as it applies to one object: which overrides match, and what they decide.

use jiff::civil::Date;

use super::schema::{Evictions, HostPorts, Match};
use super::values::{Parsed, Pattern};
use super::{Action, Override, Policy, PortRange, SourceLocation};
use crate::model::{Labels, Object, Taint, User, label};

/// What an override is matched against.
pub struct Subject<'a> {
    pub namespace: &'a str,
    /// `None` if the namespace is not known.
    pub namespace_labels: Option<&'a Labels>,
    /// The object, and the objects that it stands for, such as the pod of an Eviction.
    pub aliases: Vec<&'a Object>,
    pub user: &'a User,
    pub is_mirror: bool,
}

pub struct EffectivePolicy<'a> {
    pub policy: &'a Policy,
    /// The overrides that match, in order.
    pub matched: Vec<(&'a Override, &'a SourceLocation)>,
}

impl Policy {
    pub fn effective_for(&self, subject: &Subject<'_>, today: Date) -> EffectivePolicy<'_> {
        let applies = |entry: &Override| !entry.has_expired(today) && entry.matching.matches(subject);
        EffectivePolicy { policy: self, matched: self.overrides().filter(|(entry, _)| applies(entry)).collect() }
    }
}

impl Override {
    pub fn has_expired(&self, today: Date) -> bool {
        self.expires.as_ref().is_some_and(|last_day| last_day.value < today)
    }
}

impl Match {
    fn matches(&self, subject: &Subject<'_>) -> bool {
        let any = |patterns: &Option<Vec<Parsed<Pattern>>>, name: &str| {
            patterns.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.value.matches(name)))
        };
        let is_object = |object: &&Object| {
            let mut labels = [&object.meta.labels].into_iter().chain(object.pods().map(|pod| pod.labels));
            any(&self.kinds, &object.type_meta.kind_name)
                && any(&self.names, object.meta.display_name())
                && self
                    .label_selector
                    .as_ref()
                    .is_none_or(|selector| labels.any(|labels| selector.get().matches(labels)))
        };
        any(&self.namespaces, subject.namespace)
            && self.mirror_pods.is_none_or(|wanted| wanted == subject.is_mirror)
            && (self.users.is_none() || (!subject.user.username.is_empty() && any(&self.users, &subject.user.username)))
            && (self.groups.is_none() || subject.user.groups.iter().any(|group| any(&self.groups, group)))
            && subject.aliases.iter().any(is_object)
            && self.matches_namespace_labels(subject)
    }

    fn matches_namespace_labels(&self, subject: &Subject<'_>) -> bool {
        let Some(selector) = self.namespace_selector.as_ref().map(|selector| selector.get()) else { return true };
        if let Some(labels) = subject.namespace_labels {
            return selector.matches(labels);
        }
        // Of an unknown namespace only the name label is known.
        let mut keys =
            selector.match_labels.iter().map(|(key, _)| key).chain(selector.match_expressions.iter().map(|e| &e.key));
        keys.all(|key| key == label::NAMESPACE_NAME)
            && selector.matches(&[(label::NAMESPACE_NAME.into(), subject.namespace.into())].into_iter().collect())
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

    pub fn ignores_any(&self) -> bool {
        let layers = self.matched.iter().map(|(entry, _)| &entry.rules).chain([&self.policy.spec.rules]);
        layers.flatten().any(|(_, action)| *action == Action::Ignore)
    }

    pub fn mutates(&self, id: &str) -> bool {
        let overridden = self.matched.iter().rev().find_map(|(entry, _)| entry.mutations.get(id));
        overridden.or_else(|| self.policy.spec.mutations.get(id)) == Some(&true)
    }

    fn host_ports(&self, list: fn(&HostPorts) -> &Option<Vec<PortRange>>) -> &'a [PortRange] {
        let mut layers = self.matched.iter().rev().map(|(o, _)| &o.host_ports).chain([&self.policy.spec.host_ports]);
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

    pub fn guards_drains(&self) -> bool {
        self.evictions().find_map(|layer| layer.guard_drains) == Some(true)
    }

    pub fn is_drain_taint(&self, taint: &Taint) -> bool {
        let markers = self.evictions().find_map(|layer| layer.drain_taints.as_ref());
        markers.into_iter().flatten().any(|marker| marker.marker().marks(taint))
    }
}
