//! A label or a taint as a policy names it, which may leave out the value and the effect.

use std::fmt;

use crate::facts::Facts;
use crate::index::{NodeSet, Nodes};
use crate::model::{Expression, LabelSelector, NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint, Toleration};
use crate::scheduler::AdmittedPod;
use crate::text::Str;
use crate::work::{Cost, Work};

/// A label or taint, by its key and, if it matters, its value. Distributions disagree on values, so it mostly does not.
#[derive(Clone, Debug, PartialEq)]
pub struct Marker {
    pub key: Str,
    pub value: Option<Str>,
    /// Of a taint.
    pub effect: Option<Str>,
}

impl Marker {
    /// The marker of just this taint.
    pub fn of(taint: &Taint) -> Self {
        Self { key: taint.key.clone(), value: Some(taint.value.clone()), effect: Some(taint.effect.clone()) }
    }

    fn has_value(&self, value: &str) -> bool {
        self.value.as_ref().is_none_or(|wanted| wanted == value)
    }

    /// The selector of the nodes that have it as a label.
    pub fn to_selector(&self) -> LabelSelector {
        match &self.value {
            Some(value) => LabelSelector::of(Expression::new(&self.key, "In", vec![value.clone()])),
            None => LabelSelector::of(Expression::new(&self.key, "Exists", Vec::new())),
        }
    }

    /// The taint that it is if all that it leaves out is as usual.
    pub fn to_taint(&self) -> Taint {
        Taint {
            key: self.key.clone(),
            value: self.value.clone().unwrap_or_default(),
            effect: self.effect.clone().unwrap_or(Str::const_new(NO_SCHEDULE)),
        }
    }

    /// The narrowest toleration of every taint that it may stand for.
    pub fn to_toleration(&self) -> Toleration {
        Toleration { effect: self.effect.clone().unwrap_or_default(), ..Toleration::of(&self.to_taint()) }
    }

    /// Whether it stands for this taint, whatever the effect.
    pub fn marks(&self, taint: &Taint) -> bool {
        self.key == taint.key && self.has_value(&taint.value)
    }

    /// The nodes that have a taint which it stands for, and which keeps pods off.
    pub fn tainted_nodes(&self, nodes: &Nodes, work: Work<'_>) -> NodeSet {
        let named = work.each(nodes.taints().with_key(&self.key), nodes.set_cost());
        NodeSet::union(named.filter(|(taint, _)| self.marks(taint)).map(|(_, nodes)| nodes))
    }

    /// Whether such a taint keeps pods off for good.
    pub fn is_lasting(&self, facts: Facts<'_>) -> bool {
        self.effect.as_deref() != Some(PREFER_NO_SCHEDULE) && !facts.transient_taints.has(&self.key)
    }

    /// Whether a toleration covers some taint that it may stand for.
    pub fn is_covered_by(&self, toleration: &Toleration) -> bool {
        let effect = match &self.effect {
            Some(effect) => effect,
            None if toleration.effect == NO_EXECUTE => NO_EXECUTE,
            None => NO_SCHEDULE,
        };
        toleration.reaches(&self.key, effect) && self.value.as_ref().is_none_or(|value| toleration.takes_value(value))
    }

    /// The same for any toleration that a pod has, or gets for a resource.
    pub fn is_tolerated_by(&self, pod: &AdmittedPod<'_>) -> bool {
        pod.facts.work.each(pod.tolerations(), Cost::GLANCE).any(|(toleration, _)| self.is_covered_by(toleration))
            || (pod.tolerates_its_resources && pod.is_named_after_a_resource(&self.to_taint()))
    }

    /// Like `is_covered_by`, for the control plane, whose markers list the taints of many distributions.
    pub(super) fn is_opened_by(&self, toleration: &Toleration) -> bool {
        // Every distribution guards its API servers with `NoSchedule`, so a blanket `NoExecute` opens none.
        if toleration.key.is_empty() {
            return toleration.reaches(&self.key, NO_SCHEDULE);
        }
        self.is_covered_by(toleration)
    }
}

/// As a policy writes it.
impl fmt::Display for Marker {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Taint { effect: self.effect.clone().unwrap_or_default(), ..self.to_taint() }.fmt(out)
    }
}
