//! What a chart's templates may read, as far as their text shows.

use std::collections::BTreeSet;

use super::files::ChartFiles;
use super::template::Reference;
use crate::syntax::{FieldPath, Step};

/// Functions that pass a value on with all that is in it.
const DUMPERS: [&str; 3] = ["toYaml", "toJson", "merge"];

/// The templates of a chart and its subcharts.
pub struct Readers<'a>(Vec<Reader<'a>>);

struct Reader<'a> {
    text: &'a str,
    references: Vec<Reference<'a>>,
    dumps: bool,
    /// The template uses `.Values` as a whole, as in `index .Values`, and so may read any value.
    takes_all_values: bool,
}

impl<'a> Readers<'a> {
    pub fn of(files: &'a ChartFiles) -> Self {
        let mut readers = Vec::new();
        for part in &files.0 {
            for text in part.templates.values().map(|input| input.file.text.as_str()) {
                let is_whole = |after: &str| !after.starts_with('.') || after.starts_with(".AsMap");
                readers.push(Reader {
                    text,
                    references: Reference::all_in(text, &part.scope).collect(),
                    dumps: DUMPERS.iter().any(|name| text.contains(name)),
                    takes_all_values: text.split(".Values").skip(1).any(is_whole),
                });
            }
        }
        Self(readers)
    }

    /// False only if no template names the value, dumps a value around it, or picks a field of its name from one.
    pub fn may_read(&self, path: &FieldPath) -> bool {
        let mut has_one_around = false;
        for reader in &self.0 {
            for reference in reader.references.iter().filter(|reference| reference.touches(path.steps())) {
                if reader.dumps || reference.depth() >= path.steps().len() {
                    return true;
                }
                has_one_around = true;
            }
            has_one_around |= reader.takes_all_values;
        }
        let name = path.steps().last().and_then(Step::key).unwrap_or_default();
        has_one_around && self.0.iter().any(|reader| picks(reader.text, name))
    }

    /// The values that are named with a field of this name at their end.
    pub fn named(&self, field: &str) -> BTreeSet<String> {
        let references = self.0.iter().flat_map(|reader| &reader.references);
        references.filter_map(|reference| reference.up_to(field)).collect()
    }
}

/// Whether a template reads a field without a `.Values` path, as in `$pod.name` or `"name"`.
fn picks(text: &str, name: &str) -> bool {
    let is_loose = |at: usize| {
        let chain = text.get(..at).and_then(|before| before.rsplit([' ', '(', ')', '{', '\n']).next());
        !chain.is_some_and(|chain| chain.contains(".Values"))
    };
    text.contains(&format!("\"{name}\"")) || text.match_indices(&format!(".{name}")).any(|(at, _)| is_loose(at))
}
