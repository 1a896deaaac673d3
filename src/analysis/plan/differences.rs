//! The fields in which two versions of an object differ, and the object with one of them put back.

use serde_json::Value;

use crate::model::{Object, WorkloadKind, well_typed_object};
use crate::syntax::{FieldPath, Position, Step, parse_json};

/// One field that a change sets, alters or removes.
pub struct Difference {
    pub path: FieldPath,
    /// `None` if the field is new.
    old: Option<Value>,
    pub is_removal: bool,
}

/// In the order of `new`, and then what only `old` has. A new map or list is taken apart, so that each line counts.
pub fn differences(old: &Value, new: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    compare(Some(old), new, &FieldPath::default(), &mut found);
    found
}

fn compare(old: Option<&Value>, new: &Value, path: &FieldPath, found: &mut Vec<Difference>) {
    let below = |key: &str| match key.chars().all(char::is_alphanumeric) {
        true => path.clone().field(key),
        false => path.clone().entry(key),
    };
    match (old, new) {
        (Some(old), _) if old == new => {}
        (None | Some(Value::Object(_)), Value::Object(entries)) if !entries.is_empty() => {
            for (key, value) in entries {
                compare(old.and_then(|old| old.get(key)), value, &below(key), found);
            }
            let before = old.and_then(Value::as_object).into_iter().flatten();
            for (key, value) in before.filter(|(key, _)| !entries.contains_key(*key)) {
                found.push(Difference { path: below(key), old: Some(value.clone()), is_removal: true });
            }
        }
        (Some(Value::Array(before)), Value::Array(items)) if before.len() == items.len() => {
            for (index, (old, new)) in before.iter().zip(items).enumerate() {
                compare(Some(old), new, &path.clone().index(index), found);
            }
        }
        (None | Some(Value::Array(_)), Value::Array(items)) => {
            let before = old.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            for (index, _) in items.iter().enumerate().filter(|(_, item)| !before.contains(item)) {
                found.push(Difference { path: path.clone().index(index), old: None, is_removal: false });
            }
            if before.iter().any(|item| !items.contains(item)) {
                found.push(Difference { path: path.clone(), old: old.cloned(), is_removal: false });
            }
        }
        _ => found.push(Difference { path: path.clone(), old: old.cloned(), is_removal: false }),
    }
}

impl Difference {
    /// The object, whose JSON is `new`, without this one difference; `None` if that is no valid object.
    pub(super) fn undone_in(&self, object: &Object, mut new: Value, custom: &[WorkloadKind]) -> Option<Object> {
        let (last, steps) = self.path.steps().split_last()?;
        let parent = steps.iter().try_fold(&mut new, |value, step| match step {
            Step::Index(index) => value.get_mut(index),
            _ => value.get_mut(step.key()?),
        })?;
        match (parent, last, self.old.clone()) {
            (Value::Array(items), Step::Index(index), Some(old)) => *items.get_mut(*index)? = old,
            (Value::Array(items), Step::Index(index), None) if *index < items.len() => drop(items.remove(*index)),
            (Value::Object(entries), _, Some(old)) => drop(entries.insert(last.key()?.into(), old)),
            (Value::Object(entries), _, None) => drop(entries.remove(last.key()?)),
            _ => return None,
        }
        let (tree, _) = parse_json(&new.to_string(), Position::START).ok()?;
        well_typed_object(object.type_meta.clone(), &tree, custom).ok()
    }
}
