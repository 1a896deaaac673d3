//! A pod's priority, as the Priority plugin settles it.

use super::{AdmittedPod, Stage};
use crate::facts::Facts;
use crate::model::{Kind, Link, Object, built_in_priority};

/// What decides whether a pod may preempt others.
#[derive(Clone, Copy, Debug)]
pub struct Priority<'a> {
    /// Empty if it has none.
    pub class: &'a str,
    pub value: i64,
    pub may_preempt: bool,
}

impl<'a> Priority<'a> {
    /// `None` if its class is not known.
    pub fn of(pod: &AdmittedPod<'a>) -> Option<Self> {
        let spec = pod.spec;
        let written = Self {
            class: &spec.priority_class_name,
            value: spec.priority(),
            may_preempt: spec.preemption_policy != "Never",
        };
        if pod.stage != Stage::Written || written.value != 0 {
            return Some(written);
        }
        let given = Self::from_class(pod)?;
        Some(Self { may_preempt: given.may_preempt && written.may_preempt, ..given })
    }

    /// What its class, or the default one, gives a new pod; `None` if that is not known.
    pub fn from_class(pod: &AdmittedPod<'a>) -> Option<Self> {
        Self::of_class(&pod.spec.priority_class_name, pod.facts)
    }

    /// Like `from_class`, for a pod that names this class, or none.
    pub fn of_class(class: &'a str, facts: Facts<'a>) -> Option<Self> {
        if let Some(value) = built_in_priority(class) {
            return Some(Self { class, value, may_preempt: true });
        }
        if !class.is_empty() {
            return Self::in_class(facts.get(Kind::PriorityClass, "", class)?);
        }
        // A race can leave several defaults, and then the lowest counts.
        let defaults = facts.linked(&Link::DefaultPriorityClass)?.into_iter();
        let lowest = defaults.filter_map(Self::in_class).min_by_key(|priority| priority.value);
        Some(lowest.unwrap_or(Self { class, value: 0, may_preempt: true }))
    }

    /// The value with which it preempts; `None` if it does not.
    pub fn for_preempting(pod: &AdmittedPod<'a>) -> Option<i64> {
        Self::of(pod).filter(|priority| priority.may_preempt && pod.node_name.is_none()).map(|priority| priority.value)
    }

    /// As a pod's `preemptionPolicy` has it.
    pub fn preemption_policy(self) -> &'static str {
        if self.may_preempt { "PreemptLowerPriority" } else { "Never" }
    }

    fn in_class(object: &'a Object) -> Option<Self> {
        let class = object.as_priority_class()?;
        let may_preempt = class.preemption_policy != "Never";
        Some(Self { class: &object.meta.name, value: class.value, may_preempt })
    }
}
