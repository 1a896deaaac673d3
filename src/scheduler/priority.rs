//! A pod's priority, as the Priority plugin settles it.

use super::{AdmittedPod, Stage};
use crate::model::{Kind, Link, Object, built_in_priority};

/// What decides whether a pod may preempt others.
#[derive(Clone, Copy, Debug)]
pub struct Priority<'a> {
    /// Empty if it has none.
    pub class: &'a str,
    pub value: i64,
    may_preempt: bool,
}

impl<'a> Priority<'a> {
    /// `None` if its class is not known.
    pub fn of(pod: &AdmittedPod<'a>) -> Option<Self> {
        let spec = pod.spec;
        let written = Self {
            class: &spec.priority_class_name,
            value: spec.priority,
            may_preempt: spec.preemption_policy != "Never",
        };
        if pod.stage != Stage::Written || written.value != 0 {
            return Some(written);
        }
        if let Some(value) = built_in_priority(written.class) {
            return Some(Self { value, ..written });
        }
        if !written.class.is_empty() {
            return written.in_class(pod.facts.get(Kind::PriorityClass, "", written.class)?);
        }
        // A race can leave several defaults, and then the lowest counts.
        let defaults = pod.facts.linked(&Link::DefaultPriorityClass)?.into_iter();
        let lowest = defaults.filter_map(|class| written.in_class(class)).min_by_key(|priority| priority.value);
        Some(lowest.unwrap_or(written))
    }

    /// The value with which it preempts; `None` if it does not.
    pub fn for_preempting(pod: &AdmittedPod<'a>) -> Option<i64> {
        Self::of(pod).filter(|priority| priority.may_preempt && pod.node_name.is_none()).map(|priority| priority.value)
    }

    fn in_class(self, object: &'a Object) -> Option<Self> {
        let class = object.as_priority_class()?;
        let may_preempt = self.may_preempt && class.preemption_policy != "Never";
        Some(Self { class: &object.meta.name, value: class.value, may_preempt })
    }
}
