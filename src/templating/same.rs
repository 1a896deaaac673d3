//! Recognises in a tool's input a value of its output.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::manifest::Made;
use crate::syntax::{Entry, FieldPath, Scalar, Span, Step, Tree, Value};
use crate::text::has_variable;

/// The keys by which Kubernetes merges the elements of a list.
const MERGE_KEYS: [&str; 3] = ["containerPort", "topologyKey", "name"];

/// Whether two values are equal but for order of keys, quotes, nulls and the directives of a patch.
pub fn is_same(left: &Tree, right: &Tree) -> bool {
    is_alike(left, right, |_| false)
}

/// Like `is_same`, but a string on the left for which `is_open` holds stands for anything.
fn is_alike(left: &Tree, right: &Tree, is_open: fn(&str) -> bool) -> bool {
    let is_same = |left: &Tree, right: &Tree| is_alike(left, right, is_open);
    match (&left.value, &right.value) {
        (Value::Scalar(Scalar::Text, text), _) if is_open(text) => true,
        (Value::Scalar(left, left_text), Value::Scalar(right, right_text)) => {
            left_text == right_text || (left == right && *left != Scalar::Text)
        }
        (Value::List(left), Value::List(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| is_same(left, right))
        }
        (Value::Map(_), Value::Map(_)) => {
            settings(left).count() == settings(right).count()
                && settings(left).all(|entry| right.get(&entry.key).is_some_and(|other| is_same(&entry.node, other)))
        }
        _ => false,
    }
}

fn settings(map: &Tree) -> impl Iterator<Item = &Entry> {
    map.entries().iter().filter(|entry| !entry.node.is_null() && entry.key != "$patch")
}

/// Equal for values that `is_same`, and seldom for others.
pub fn fingerprint(value: &Tree) -> u64 {
    let hash = |text: &str| FixedState::default().hash_one(text);
    match &value.value {
        Value::Scalar(Scalar::Text, text) => hash(text),
        Value::Scalar(..) => hash(&value.to_json().to_string()),
        Value::List(items) => items.iter().map(fingerprint).fold(1, u64::wrapping_add),
        Value::Map(_) => {
            settings(value).map(|entry| hash(&entry.key) ^ fingerprint(&entry.node)).fold(2, u64::wrapping_add)
        }
    }
}

/// Where a base or a patch has the value that `path` leads to in the object that was made from it.
pub fn find_same(input: &Tree, made: &Made<'_>, path: &FieldPath) -> Option<Span> {
    made.with_counterpart(input, |input| find_below(input, made.judged, path.steps()))
}

fn find_below(input: &Tree, made: &Tree, steps: &[Step]) -> Option<Span> {
    let (step, rest) = steps.split_first()?;
    let (wanted, _) = made.child(step)?;
    // A release may have its values as a string.
    let unfolded = input.embedded();
    let input = unfolded.as_ref().unwrap_or(input);
    let look_into = |step: &Step| {
        let (child, span) = input.child(step)?;
        if rest.is_empty() { may_become(child, wanted).then_some(span) } else { find_below(child, wanted, rest) }
    };
    let Step::Index(index) = step else { return look_into(step) };
    // Merging moves the elements of a list.
    let indexes = [*index].into_iter().chain((0..input.items().len()).filter(|other| other != index));
    let may_be_it = |index: &usize| input.items().get(*index).is_some_and(|item| !is_another_element(item, wanted));
    indexes.filter(may_be_it).find_map(|index| look_into(&Step::Index(index)))
}

fn is_another_element(left: &Tree, right: &Tree) -> bool {
    let keys = MERGE_KEYS.iter().find_map(|key| left.get(key).zip(right.get(key)));
    keys.is_some_and(|(left, right)| !may_become(left, right))
}

/// Flux fills in variables after the build.
fn may_become(input: &Tree, made: &Tree) -> bool {
    is_alike(input, made, has_variable)
}
