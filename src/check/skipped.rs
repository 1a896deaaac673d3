//! The rules that could not run, and why. Unknown is not fine, so reports list them.

use std::fmt;

use crate::admission::Completeness;
use crate::facts::Facts;
use crate::model::Kind;
use crate::text::Str;

/// A fact that a rule needs and does not have. It displays as the reason for skipping the rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Missing {
    Nodes,
    Namespace,
    Pod,
    Pods,
    /// The cluster's objects of this kind.
    Kind(Kind),
    Volume,
    /// Whether nodes have the devices that a pod needs.
    Devices,
    Unreadable,
    Pool,
    /// How far an autoscaler may grow the nodes.
    Autoscaler,
    Workload,
    /// The workload that a pod belongs to.
    Owner,
    /// Any node or pool that the pod may use.
    Reach,
    /// The values that a pool's nodes will have for a label.
    PoolLabel,
    /// The PriorityClass that the pod names.
    Priority,
    Scheduler,
    WholeObject,
    /// The pod that a chart or an operator makes from some fields.
    WholePod,
    Variable,
    /// The review ran out of its work limit.
    Work,
}

impl fmt::Display for Missing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Nodes => "no nodes are known",
            Self::Namespace => "the namespace is not known",
            Self::Pod => "the pod is not known",
            Self::Pods => "the cluster's pods are not known",
            Self::Kind(kind) => return write!(out, "{} are not known", kind.plural_name()),
            Self::Devices => "it is not known which nodes have its devices",
            Self::Unreadable => "an object that it needs cannot be read",
            Self::Pool => "a node pool is unreadable, patched or written twice",
            Self::Autoscaler => "an autoscaler may add nodes",
            Self::Volume => "a claim is not known or not bound",
            Self::Workload => "the budget's workload is not known",
            Self::Owner => "the pod's workload is not known",
            Self::Reach => "no known node or pool takes the pod",
            Self::PoolLabel => "a node pool does not list the values of a label",
            Self::Priority => "the pod's PriorityClass is not known",
            Self::Scheduler => "another scheduler places the pod",
            Self::WholeObject => "a patch is only part of an object",
            Self::WholePod => "a chart or an operator makes the rest of the pod",
            Self::Variable => "a value is a variable",
            Self::Work => "the object is too complex",
        })
    }
}

impl Missing {
    /// Why a rule that needs the whole object cannot run on a partial one.
    pub fn beside(completeness: Completeness) -> Option<Self> {
        match completeness {
            Completeness::Whole => None,
            Completeness::Patch => Some(Self::WholeObject),
            Completeness::Fields | Completeness::Values => Some(Self::WholePod),
            Completeness::AllButVariables => Some(Self::Variable),
        }
    }

    /// Why an object of this kind is neither found nor absent.
    pub fn of_kind(kind: Kind, facts: Facts<'_>) -> Self {
        if facts.knows(kind) { Self::Unreadable } else { Self::Kind(kind) }
    }
}

/// Rules, each with a fact that it missed. No pair stands twice, so the list stays short.
#[derive(Clone, Debug, Default)]
pub struct Skipped(Vec<(Str, Missing)>);

impl Skipped {
    pub fn add(&mut self, rule: &Str, missing: Missing) {
        self.add_after(self.0.len(), rule, missing);
    }

    /// Like `add`, where the pairs after the first few were added rule by rule, so that most need no look.
    pub fn add_after(&mut self, first: usize, rule: &Str, missing: Missing) {
        let (earlier, later) = self.0.split_at(first.min(self.0.len()));
        let mut known = earlier.iter().chain(later.iter().rev().take_while(|(id, _)| id == rule));
        if !known.any(|(id, missed)| *missed == missing && id == rule) {
            self.0.push((rule.clone(), missing));
        }
    }

    /// Adds those of another object.
    pub fn merge(&mut self, other: &Self) {
        for (rule, missing) in &other.0 {
            self.add(rule, *missing);
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &(Str, Missing)> {
        self.0.iter()
    }

    /// The rules that missed this.
    pub fn for_lack_of(&self, missing: Missing) -> Vec<Str> {
        self.0.iter().filter(|(_, missed)| *missed == missing).map(|(rule, _)| rule.clone()).collect()
    }

    /// Undoes `add`.
    pub fn remove(&mut self, rule: &str, missing: Missing) {
        self.0.retain(|(id, missed)| (id.as_str(), *missed) != (rule, missing));
    }

    /// What one rule missed, in a fixed order.
    pub fn of(&self, rule: &str) -> Vec<Missing> {
        let mut missed: Vec<Missing> =
            self.0.iter().filter(|(id, _)| id == rule).map(|(_, missing)| *missing).collect();
        missed.sort();
        missed
    }
}
