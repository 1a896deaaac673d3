//! Recognises in a tool's input a value of its output.

use crate::syntax::{Entry, Scalar, Span, Step, Tree, Value};

/// The keys by which Kubernetes merges the elements of a list.
const MERGE_KEYS: [&str; 3] = ["containerPort", "topologyKey", "name"];

/// Whether two values are equal but for order of keys, quotes, nulls and the directives of a patch.
pub fn is_same(left: &Tree, right: &Tree) -> bool {
    match (&left.value, &right.value) {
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

/// Where a base or a patch has the value that `steps` lead to in the object that was made from it.
pub fn find_same(input: &Tree, made: &Tree, steps: &[Step]) -> Option<Span> {
    let (step, rest) = steps.split_first()?;
    let (wanted, _) = made.child(step)?;
    let look_into = |step: &Step| {
        let (child, span) = input.child(step)?;
        if rest.is_empty() { is_same(child, wanted).then_some(span) } else { find_same(child, wanted, rest) }
    };
    let Step::Index(index) = step else { return look_into(step) };
    // Merging moves the elements of a list.
    let indexes = [*index].into_iter().chain((0..input.items().len()).filter(|other| other != index));
    let may_be_it = |index: &usize| input.items().get(*index).is_some_and(|item| !is_another_element(item, wanted));
    indexes.filter(may_be_it).find_map(|index| look_into(&Step::Index(index)))
}

fn is_another_element(left: &Tree, right: &Tree) -> bool {
    let keys = MERGE_KEYS.iter().find_map(|key| left.get(key).zip(right.get(key)));
    keys.is_some_and(|(left, right)| !is_same(left, right))
}
