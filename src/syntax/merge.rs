//! Lays trees over each other, as Helm does with values.

use super::{Entry, Tree};

impl Tree {
    /// The topmost layer comes first. Maps merge, a null deletes, and anything else replaces.
    pub fn merged(layers: &[&Tree]) -> Option<Tree> {
        let top = layers.first().filter(|top| !top.is_null())?;
        if top.as_map().is_none() {
            return Some((*top).clone());
        }
        let maps: Vec<&Tree> = layers.iter().copied().take_while(|layer| layer.as_map().is_some()).collect();
        let mut entries = Vec::new();
        for (depth, map) in maps.iter().enumerate() {
            for Entry { key, key_span, .. } in map.entries() {
                if maps.iter().take(depth).all(|above| above.get(key).is_none()) {
                    let values: Vec<&Tree> = maps.iter().filter_map(|map| map.get(key)).collect();
                    entries.extend(Self::merged(&values).map(|value| Entry::new(key, *key_span, value)));
                }
            }
        }
        Some(Tree::of_entries(entries, top.span))
    }
}
