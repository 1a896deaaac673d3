//! What is valid in a policy, but probably not what its author wants.

use jiff::civil::Date;
use strum::VariantArray;

use super::schema::{Layer, Match};
use super::values::{Parsed, Pattern};
use super::{DEFAULT_POLICY_NAME, Definition, Override, Policy, PortRange, SourceLocation, TolerationSpec};
use crate::facts::{Facts, Lookup};
use crate::model::{Kind, built_in_priority};
use crate::text::{count, did_you_mean, listed, probably_meant, quoted};

const EXPIRY_NOTICE_DAYS: i32 = 30;

impl Policy {
    /// Warnings, each with the entry that it is about.
    pub fn lint(&self, today: Date, facts: Facts<'_>) -> Vec<(&SourceLocation, String)> {
        [
            self.lint_groups(facts),
            self.lint_overrides(today),
            self.lint_custom_rules(facts),
            self.lint_pod_defaults(facts),
        ]
        .concat()
    }

    fn lint_custom_rules(&self, facts: Facts<'_>) -> Vec<(&SourceLocation, String)> {
        let mut warnings = Vec::new();
        for entry in self.rules.iter() {
            if let Definition::Custom(rule) = &entry.definition {
                let keys = rule.condition.reads.keys.iter();
                let unknown = keys.filter_map(|key| Some(format!("reads {}", describe_unknown_label(key, facts)?)));
                let typos = rule.matching().describe_slips_for_pods(self).into_iter().chain(unknown);
                warnings.extend(typos.map(|typo| (&rule.origin, format!("the rule {} {typo}", quoted(&entry.id)))));
            }
        }
        warnings
    }

    fn lint_pod_defaults(&self, facts: Facts<'_>) -> Vec<(&SourceLocation, String)> {
        let mut warnings = Vec::new();
        for (entry, at) in self.spec.pod_defaults.iter().zip(&self.default_origins) {
            let mut problems = entry.matching.describe_slips_for_pods(self);
            let class = entry.priority_class_name.as_deref().unwrap_or_default();
            let needs_an_object = !class.is_empty() && built_in_priority(class).is_none();
            if needs_an_object && facts.find(Kind::PriorityClass, "", class) == Lookup::Absent {
                problems.push(format!("names the PriorityClass {}, which does not exist", quoted(class)));
            }
            for toleration in entry.tolerations.iter().flatten().map(TolerationSpec::to_toleration) {
                if self.control_plane.taint_opened_by(&toleration).is_some() {
                    problems.push(format!("adds {}, which tolerates the control plane", quoted(toleration)));
                }
            }
            let keys = entry.spread_over.iter().flatten();
            problems
                .extend(keys.filter_map(|key| Some(format!("spreads over {}", describe_unknown_label(key, facts)?))));
            warnings.extend(problems.into_iter().map(|problem| (at, format!("this entry of `podDefaults` {problem}"))));
        }
        warnings
    }

    fn lint_overrides(&self, today: Date) -> Vec<(&SourceLocation, String)> {
        let mut warnings = Vec::new();
        for (entry, at) in self.overrides().filter(|(_, at)| at.file != DEFAULT_POLICY_NAME) {
            let mut warn =
                |problem: String| warnings.push((at, format!("the override {} {problem}", quoted(&entry.reason))));
            if let Some(Parsed { value: last_day, .. }) = entry.expires {
                let days_left = (last_day - today).get_days();
                if days_left < 0 {
                    warn(format!("expired on {last_day} and no longer applies"));
                } else if days_left <= EXPIRY_NOTICE_DAYS {
                    warn(format!("expires on {last_day}, in {}", count(days_left, "day")));
                }
            }
            for typo in entry.matching.describe_typos(self) {
                warn(typo);
            }
            let loosened = self.loosened_by(entry);
            if !loosened.is_empty() && entry.matching.is_open_to_tenants() {
                warn(format!(
                    "loosens {} and matches only on what a tenant chooses (kinds, names, labels); \
                     add `namespaces`, `users` or `groups`",
                    listed(loosened.iter().map(quoted))
                ));
            }
            let Override { accept, host_ports, evictions, rules, mutations, .. } = entry;
            let sets_nothing =
                host_ports.is_unset() && evictions.is_unset() && rules.is_unset() && mutations.is_unset();
            if sets_nothing && accept.values().all(Vec::is_empty) {
                warn("changes nothing".into());
            }
        }
        warnings
    }

    /// The rules, mutations and keys for which an override is milder than the policy at large.
    fn loosened_by<'a>(&self, entry: &'a Override) -> Vec<&'a str> {
        let mut loosened: Vec<&str> = entry.accept.keys().map(String::as_str).collect();
        for (id, action) in &entry.rules {
            let usual = self.spec.rules.get(id).copied().or_else(|| Some(self.rules.find(id)?.default));
            if Some(*action) < usual {
                loosened.push(id.as_str());
            }
        }
        for (id, is_on) in &entry.mutations {
            if !is_on && self.spec.mutations.get(id) == Some(&true) {
                loosened.push(id);
            }
        }
        let usual = &self.spec.host_ports;
        if exceeds(&entry.host_ports.allow, &usual.allow) || exceeds(&usual.reserved, &entry.host_ports.reserved) {
            loosened.push("hostPorts");
        }
        loosened
    }
}

/// `None` if a node has it, or none is known.
fn describe_unknown_label(key: &str, facts: Facts<'_>) -> Option<String> {
    let nodes = facts.known_nodes().filter(|nodes| nodes.with_key(key).is_empty())?;
    Some(format!("{}, which no node has{}", quoted(key), did_you_mean(key, nodes.label_keys())))
}

/// Whether both lists are given, and the first has a range that none of the second covers.
fn exceeds(ranges: &Option<Vec<PortRange>>, bounds: &Option<Vec<PortRange>>) -> bool {
    let (Some(ranges), Some(bounds)) = (ranges, bounds) else { return false };
    ranges.iter().any(|range| !bounds.iter().any(|bound| bound.covers(*range)))
}

impl Match {
    /// One message for each kind or namespace that looks like a typo.
    pub(super) fn describe_typos(&self, policy: &Policy) -> Vec<String> {
        let built_in = Kind::VARIANTS.iter().map(|kind| kind.name()).filter(|name| !name.is_empty());
        let kinds: Vec<&str> = built_in.chain(policy.workload_kinds().iter().map(|own| own.kind.as_str())).collect();
        let mut typos = Vec::new();
        for written in self.kinds.iter().flatten() {
            // Warn only about near misses: any other kind may be declared in a policy file that was not loaded.
            if !kinds.iter().any(|kind| written.value.matches(kind))
                && let Some(meant) = probably_meant(&written.text, kinds.iter().copied())
            {
                typos.push(format!("names the kind {}; did you mean {}?", quoted(&written.text), quoted(meant)));
            }
        }
        let is_foreign = |letter: char| letter.is_uppercase() || letter.is_whitespace() || letter == ',';
        for written in self.namespaces.iter().flatten() {
            if !matches!(written.value, Pattern::Glob(_)) && written.text.contains(is_foreign) {
                typos.push(format!("has {}, a name that no namespace can have", quoted(&written.text)));
            }
        }
        typos
    }

    /// The typos of a `match` that is only ever asked of pods and their templates, and the kinds that have neither.
    fn describe_slips_for_pods(&self, policy: &Policy) -> Vec<String> {
        let lacks_pods = |kind: &&Kind| **kind != Kind::Pod && !kind.is_workload() && !kind.name().is_empty();
        let is_named = |kind: &&Kind| self.kinds.iter().flatten().any(|written| written.text == kind.name());
        let useless = Kind::VARIANTS.iter().filter(lacks_pods).filter(is_named);
        let slips = useless
            .map(|kind| format!("names the kind {}, which has no pods and so never matches", quoted(kind.name())));
        slips.chain(self.describe_typos(policy)).collect()
    }

    /// Whether anyone can make an object that matches.
    pub(super) fn is_open_to_tenants(&self) -> bool {
        let is_any = |patterns: &Option<Vec<Parsed<Pattern>>>| {
            patterns.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.text == "*"))
        };
        [&self.namespaces, &self.users, &self.groups].into_iter().all(is_any)
            && self.namespace_selector.as_ref().is_none_or(|selector| selector.get().is_empty())
            && self.mirror_pods != Some(true)
    }
}
