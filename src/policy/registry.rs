//! Every rule of a policy: the built-in ones, and then its `customRules`.

use std::borrow::Cow;
use std::sync::Arc;

use serde::Serialize;

use super::{Action, CustomRule};
use crate::text::Str;

/// What kind of thing a rule is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    /// Something that may be wanted, and then needs an override.
    Permission,
    /// Something that nobody wants, and that the object shows by itself.
    Mistake,
    /// What will happen in the cluster as it is now.
    Prediction,
    /// Whatever a policy's `customRules` ask for.
    Custom,
}

/// A rule as the engine and the reports know it. `check::Rule` explains the fields that a built-in one declares.
#[derive(Debug)]
pub struct RuleEntry {
    pub id: Str,
    /// Its place in the registry. That of a built-in rule is the same in every policy.
    pub position: usize,
    pub summary: Cow<'static, str>,
    pub topic: Topic,
    pub default: Action,
    pub for_daemonsets: Option<Action>,
    pub follows: &'static [&'static str],
    /// Another rule has it among its `follows`.
    pub is_followed: bool,
    pub definition: Definition,
}

/// Where a rule's logic and its explanation are.
#[derive(Debug)]
pub enum Definition {
    BuiltIn { page: &'static str },
    Custom(Box<CustomRule>),
}

/// Findings and reports share its entries, since they may outlast the policy.
#[derive(Clone, Debug, Default)]
pub struct Registry(Vec<Arc<RuleEntry>>);

impl RuleEntry {
    /// Its action where no policy sets one.
    pub fn default_for(&self, is_daemon: bool) -> Action {
        match self.for_daemonsets {
            Some(action) if is_daemon => action,
            _ => self.default,
        }
    }

    /// "deny; DaemonSets warn".
    pub fn describe_default(&self) -> String {
        match self.for_daemonsets {
            Some(action) => format!("{}; DaemonSets {}", self.default.name(), action.name()),
            None => self.default.name().into(),
        }
    }
}

impl Registry {
    /// In the order of the documentation and of an object's findings.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<RuleEntry>> + Clone {
        self.0.iter()
    }

    pub fn find(&self, id: &str) -> Option<&Arc<RuleEntry>> {
        self.0.iter().find(|rule| rule.id == id)
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(|rule| rule.id.as_str())
    }

    pub fn has_custom_rules(&self) -> bool {
        self.0.last().is_some_and(|rule| rule.topic == Topic::Custom)
    }

    /// Adds the rules that only another policy has, for a report on several clusters.
    pub fn merge(&mut self, other: &Self) {
        for rule in other.iter() {
            if self.find(&rule.id).is_none() {
                self.0.push(rule.clone());
            }
        }
    }
}

impl Extend<RuleEntry> for Registry {
    fn extend<I: IntoIterator<Item = RuleEntry>>(&mut self, rules: I) {
        self.0.extend(rules.into_iter().map(Arc::new));
    }
}
