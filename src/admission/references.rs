//! The PriorityClass and RuntimeClass that a pod names. The API server refuses the pod if either does not exist.

use crate::model::{Kind, PodSpec, built_in_priority};

/// A class that must exist.
#[derive(Clone, Copy)]
pub struct ClassReference<'a> {
    pub kind: Kind,
    pub name: &'a str,
    /// The field of the pod spec that names it.
    pub field: &'static str,
}

/// Leaves out the PriorityClasses that every cluster has.
pub fn class_references(spec: &PodSpec) -> impl Iterator<Item = ClassReference<'_>> {
    let priority =
        ClassReference { kind: Kind::PriorityClass, name: &spec.priority_class_name, field: "priorityClassName" };
    let runtime =
        ClassReference { kind: Kind::RuntimeClass, name: &spec.runtime_class_name, field: "runtimeClassName" };
    let needs_priority = !priority.name.is_empty() && built_in_priority(priority.name).is_none();
    needs_priority.then_some(priority).into_iter().chain((!runtime.name.is_empty()).then_some(runtime))
}
