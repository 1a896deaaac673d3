//! One mistake in a base or a chart shows in every build of it, and is reported once.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};

use super::{Report, Row};
use crate::input::FileError;

impl Report {
    /// Merges the findings that one object has at one line in several environments. A baseline counts them once.
    pub fn drop_repeats(&mut self) {
        let mut seen: HashSet<FileError> = HashSet::default();
        self.errors.retain(|error| seen.insert(error.clone()));
        self.merge_rows(|row| Some((place_of(row)?, row.object.clone(), row.message.clone())));
    }

    /// Also merges those that one line gives to different objects. The baseline knows each object, so it comes first.
    pub fn fold_objects(&mut self) {
        self.merge_rows(|row| {
            let own_name = format!("{}/{}", row.object.namespace, row.object.name);
            Some((place_of(row)?, row.object.kind.clone(), row.message.replace(&own_name, "")))
        });
    }

    fn merge_rows<K: Hash + Eq>(&mut self, key_of: impl Fn(&Row) -> Option<K>) {
        let mut positions: HashMap<K, usize> = HashMap::default();
        let mut merged: Vec<Row> = Vec::new();
        for row in std::mem::take(&mut self.rows) {
            let position = key_of(&row).map(|key| *positions.entry(key).or_insert(merged.len()));
            match position.and_then(|position| merged.get_mut(position)) {
                // One object may have the same finding twice, and a baseline counts both.
                Some(first)
                    if (&first.origin, &first.cluster, &first.object) != (&row.origin, &row.cluster, &row.object) =>
                {
                    first.environments.extend(row.environments);
                    first.also_in.extend((first.object != row.object).then_some(row.object));
                }
                _ => merged.push(row),
            }
        }
        for row in &mut merged {
            row.environments.sort();
            row.environments.dedup();
            row.also_in.sort();
            row.also_in.dedup();
        }
        self.rows = merged;
    }
}

/// What makes two findings the same, but for their objects. `None` for one of the cluster, or without a line.
fn place_of(row: &Row) -> Option<impl Hash + Eq + use<>> {
    let at = row.location.as_deref().filter(|at| at.is_a_file)?;
    // Where no line is known, only the fields of one object can be told to be the same.
    let line = (!at.marks.is_empty()).then_some((at.span.start.line, at.span.start.column));
    let name = line.is_none().then(|| row.object.name.clone());
    Some((row.rule.clone(), row.action, at.file.clone(), line, name, row.field.clone()))
}
