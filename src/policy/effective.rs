//! The policy as it applies to one object: which overrides match, and what they decide.

use std::iter;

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

/// A policy, and those of its overrides that match one object.
pub struct EffectivePolicy<'a> {
    pub policy: &'a Policy,
    /// The overrides that match, in order.
    pub matched: Vec<(&'a Override, &'a SourceLocation)>,
}

impl Policy {
    /// Overrides that have expired by `today` do not match.
    pub fn effective_for(&self, subject: &Subject<'_>, today: Date) -> EffectivePolicy<'_> {
        let applies = |entry: &Override| !entry.has_expired(today) && entry.matching.matches(subject);
        EffectivePolicy { policy: self, matched: self.overrides().filter(|(entry, _)| applies(entry)).collect() }
    }
}

impl Override {
    fn has_expired(&self, today: Date) -> bool {
        self.expires.as_ref().is_some_and(|last_day| last_day.value < today)
    }
}

impl Match {
    fn matches(&self, subject: &Subject<'_>) -> bool {
        allows(&self.namespaces, subject.namespace)
            && self.mirror_pods.is_none_or(|wanted| wanted == subject.is_mirror)
            && self.matches_user(subject.user)
            && subject.aliases.iter().any(|object| self.matches_object(object))
            && self.matches_namespace_labels(subject)
    }

    /// Without a requester, as for files, not even `*` matches.
    fn matches_user(&self, user: &User) -> bool {
        let is_user = self.users.is_none() || (!user.username.is_empty() && allows(&self.users, &user.username));
        let is_in_group = self.groups.is_none() || user.groups.iter().any(|group| allows(&self.groups, group));
        is_user && is_in_group
    }

    fn matches_object(&self, object: &Object) -> bool {
        let mut labels = iter::once(&object.meta.labels).chain(object.pods().map(|pod| pod.labels));
        allows(&self.kinds, &object.type_meta.kind_name)
            && allows(&self.names, object.meta.display_name())
            && self.label_selector.as_ref().is_none_or(|selector| labels.any(|labels| selector.get().matches(labels)))
    }

    fn matches_namespace_labels(&self, subject: &Subject<'_>) -> bool {
        let Some(selector) = self.namespace_selector.as_ref().map(|selector| selector.get()) else { return true };
        if let Some(labels) = subject.namespace_labels {
            return selector.matches(labels);
        }
        // Of an unknown namespace only the name label is known.
        let label_keys = selector.match_labels.iter().map(|(key, _)| key);
        let mut keys = label_keys.chain(selector.match_expressions.iter().map(|expression| &expression.key));
        keys.all(|key| key == label::NAMESPACE_NAME)
            && selector.matches(&Labels::of_unknown_namespace(subject.namespace))
    }
}

/// Whether a list of patterns is left out, or has one that matches.
fn allows(patterns: &Option<Vec<Parsed<Pattern>>>, name: &str) -> bool {
    patterns.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.value.matches(name)))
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

    /// Whether an override, and not only the policy at large, permits what the rule is about.
    pub fn is_lifted_by_override(&self, rule: &str) -> bool {
        self.override_of(rule).is_some_and(|(action, ..)| action.permits())
    }

    /// Whether any rule is set to `ignore` anywhere, even if that is overridden.
    pub fn ignores_any(&self) -> bool {
        let layers = self.matched.iter().map(|(entry, _)| &entry.rules).chain([&self.policy.spec.rules]);
        layers.flatten().any(|(_, action)| *action == Action::Ignore)
    }

    /// Whether a mutation is switched on.
    pub fn mutates(&self, id: &str) -> bool {
        let overridden = self.matched.iter().rev().find_map(|(entry, _)| entry.mutations.get(id));
        overridden.or_else(|| self.policy.spec.mutations.get(id)) == Some(&true)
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
