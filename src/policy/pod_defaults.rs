//! Checks a policy's `podDefaults`, and says which of them apply to a pod.

use super::refusals::{Invalid, invalid, refuse_empty_keys};
use super::schema::{PodDefaultSpec, TolerationSpec};
use super::{Policy, Subject};
use crate::model::{EFFECTS, NO_EXECUTE, PodSpec, Toleration, label};
use crate::syntax::{FieldPath, Tree};
use crate::text::{quoted, unknown_choice};
use crate::work::Cost;

/// For each setting, the value of the last entry that matches and has it. An empty one sets nothing.
#[derive(Default)]
pub struct PodDefaults<'a> {
    pub priority_class: Setting<&'a str>,
    pub tolerations: Setting<&'a [TolerationSpec]>,
    pub spread_over: Setting<&'a [String]>,
}

#[derive(Default)]
pub struct Setting<T> {
    pub value: T,
    /// A later entry may match too, in a namespace that is not known.
    pub is_in_doubt: bool,
}

impl<T> Setting<T> {
    fn overlay(&mut self, value: Option<T>, matches: Option<bool>) {
        match (value, matches) {
            (Some(value), Some(true)) => *self = Self { value, is_in_doubt: false },
            (Some(_), None) => self.is_in_doubt = true,
            _ => {}
        }
    }
}

impl Policy {
    pub fn has_pod_defaults(&self) -> bool {
        !self.spec.pod_defaults.is_empty()
    }

    pub fn pod_defaults_for(&self, subject: &Subject<'_>, spec: &PodSpec) -> PodDefaults<'_> {
        let mut defaults = PodDefaults::default();
        for entry in subject.work.each(&self.spec.pod_defaults, Cost::LOOKUP) {
            let matches = entry.matching.holds_for_pod(subject, Some(spec));
            defaults.priority_class.overlay(entry.priority_class_name.as_deref(), matches);
            defaults.tolerations.overlay(entry.tolerations.as_deref(), matches);
            defaults.spread_over.overlay(entry.spread_over.as_deref(), matches);
        }
        defaults
    }
}

impl TolerationSpec {
    pub fn to_toleration(&self) -> Toleration {
        let text = |text: &Option<String>| text.as_deref().unwrap_or_default().into();
        Toleration {
            key: text(&self.key),
            operator: text(&self.operator),
            value: text(&self.value),
            effect: text(&self.effect),
            toleration_seconds: self.toleration_seconds,
        }
    }
}

pub(super) fn default_path(index: usize) -> FieldPath {
    FieldPath::of("spec.podDefaults").index(index)
}

/// These values are copied into pods, so one that is invalid would get them all refused.
pub(super) fn check(defaults: &[PodDefaultSpec], tree: &Tree) -> Result<(), Invalid> {
    for (index, entry) in defaults.iter().enumerate() {
        let path = |field: &str| default_path(index).field(field);
        refuse_empty_keys(default_path(index), tree)?;
        if tree.at(&path("match")).is_some() {
            refuse_empty_keys(path("match"), tree)?;
        }
        if entry.priority_class_name.is_none() && entry.tolerations.is_none() && entry.spread_over.is_none() {
            return invalid(
                default_path(index),
                "it sets nothing; give `priorityClassName`, `tolerations` or `spreadOver`",
            );
        }
        let class = entry.priority_class_name.as_deref().unwrap_or_default();
        if !class.is_empty() && !label::is_dns_subdomain(class) {
            return invalid(path("priorityClassName"), format!("{} is no name for a PriorityClass", quoted(class)));
        }
        for (at, toleration) in entry.tolerations.iter().flatten().enumerate() {
            check_toleration(&toleration.to_toleration()).or_else(|why| invalid(path("tolerations").index(at), why))?;
        }
        let keys = entry.spread_over.as_deref().unwrap_or_default();
        for (at, key) in keys.iter().enumerate() {
            label::check_key(key).or_else(|why| invalid(path("spreadOver").index(at), why))?;
            if keys.iter().take(at).any(|earlier| earlier == key) {
                return invalid(path("spreadOver").index(at), format!("{} stands twice", quoted(key)));
            }
        }
    }
    Ok(())
}

fn check_toleration(toleration: &Toleration) -> Result<(), String> {
    let Toleration { key, operator, value, effect, toleration_seconds } = toleration;
    if !key.is_empty() {
        label::check_key(key)?;
    }
    label::check_value(value)?;
    if !toleration.takes_any_value() && !toleration.takes_one_value() {
        Err(unknown_choice("operator", operator, &["Equal", "Exists"]))
    } else if !effect.is_empty() && !EFFECTS.contains(&effect.as_str()) {
        Err(unknown_choice("effect", effect, &EFFECTS))
    } else if key.is_empty() && !toleration.takes_any_value() {
        Err("a toleration without a `key` needs `operator: Exists`".into())
    } else if toleration.takes_any_value() && !value.is_empty() {
        Err("a toleration with `operator: Exists` takes no `value`".into())
    } else if toleration_seconds.is_some() && effect != NO_EXECUTE {
        Err("`tolerationSeconds` needs `effect: NoExecute`".into())
    } else {
        Ok(())
    }
}
