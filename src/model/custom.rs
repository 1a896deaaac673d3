//! Finds and reads the pods that a custom kind describes.

use super::parse_issues::hides_a_permission;
use super::workload::{Slot, Template, Workload};
use super::{Body, TypeMeta, WorkloadKind, api_group};
use crate::syntax::{FieldPath, Mismatch, Step, SyntaxError, Tree, Value, read_lenient};
use crate::text::Str;

/// The most pod templates that one object may have. Each takes a kilobyte of memory, even if it is written as `{}`.
pub const MAX_TEMPLATES: usize = 1_000;

/// The parts of `tree` at the paths in the policy's `podTemplates` and `podSpecs`.
pub(super) fn declared_slots<'a>(
    type_meta: &TypeMeta,
    tree: &'a Tree,
    custom: &[WorkloadKind],
) -> Vec<(Slot, &'a Tree)> {
    let mut slots = Vec::new();
    for kind in custom.iter().filter(|kind| kind.is(api_group(&type_meta.api_version), &type_meta.kind_name)) {
        for (path, node) in kind.pod_templates.iter().flat_map(|pattern| expand(pattern, tree)) {
            slots.push((Slot::Template(path), node));
        }
        for (path, node) in kind.pod_specs.iter().flat_map(|pattern| expand(pattern, tree)) {
            slots.push((Slot::Fields(path), node));
        }
    }
    slots
}

/// Values of the wrong type are added to `mismatches` and read as empty.
pub fn read_slots(slots: Vec<(Slot, &Tree)>, mismatches: &mut Vec<Mismatch>) -> Result<Body, SyntaxError> {
    let mut workload = Workload::default();
    for (slot, node) in slots {
        let template = match &slot {
            Slot::Template(path) => read_lenient(node, path, mismatches)?,
            Slot::Fields(path) => read_among_others(node, path, mismatches)?,
        };
        workload.other_templates.push((slot, template));
    }
    Ok(Body::Workload(Box::new(workload)))
}

/// Reads pod spec fields that are mixed with an operator's own. Its `priority` or `volumes` may have another type than
/// a pod's, so a wrong type is reported only where it could hide a restricted setting.
fn read_among_others(node: &Tree, path: &FieldPath, mismatches: &mut Vec<Mismatch>) -> Result<Template, SyntaxError> {
    let earlier = mismatches.len();
    let spec = read_lenient(node, path, mismatches)?;
    for mismatch in mismatches.split_off(earlier) {
        if mismatch.path.below(path).is_some_and(hides_a_permission) {
            mismatches.push(mismatch);
        }
    }
    Ok(Template { spec, ..Template::default() })
}

/// The YAML nodes that match a path pattern such as `spec.groups[].template`.
fn expand<'a>(pattern: &str, root: &'a Tree) -> Vec<(FieldPath, &'a Tree)> {
    let mut reached = vec![(FieldPath::default(), root)];
    for part in pattern.split('.') {
        let name = part.trim_end_matches("[]");
        let mut next = Vec::new();
        let goes_into_elements = name != part;
        for (parent_path, parent) in reached {
            let Some(node) = parent.get(name) else { continue };
            let path = parent_path.field(name);
            match &node.value {
                Value::List(items) if goes_into_elements => {
                    next.extend(items.iter().enumerate().map(|(index, item)| (path.clone().index(index), item)));
                }
                Value::Map(map) if goes_into_elements => {
                    let below = |key: &Str| path.clone().step(Step::Field(key.clone()));
                    next.extend(map.entries().iter().map(|entry| (below(&entry.key), &entry.node)));
                }
                _ if node.is_null() => {}
                _ => next.push((path, node)),
            }
        }
        reached = next;
    }
    reached
}
