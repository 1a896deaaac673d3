//! Fills in the variables of a Flux Kustomization's `postBuild`. One whose value is not known stays as it is.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;

use crate::input::{FileError, MAX_FILE_BYTES};
use crate::manifest::{Made, SourceMap, SourcePlace};
use crate::syntax::FieldPath;
use crate::templating::{Gap, Overlay};

/// The label or annotation by which an object opts out, as Kustomize prints it.
const OPTED_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute: disabled";

#[derive(Default)]
pub struct Variables {
    pub values: HashMap<String, String>,
    /// Where each value is written.
    pub places: HashMap<String, SourcePlace>,
    /// A Secret, or a ConfigMap that is not in the repository, may set more. A default then proves nothing.
    pub may_have_more: bool,
}

/// Traces a value that a variable has given to where that variable is set, since the manifest is often shared.
pub struct Substituted {
    pub overlay: Arc<Overlay>,
    pub places: HashMap<String, SourcePlace>,
}

impl SourceMap for Substituted {
    fn origin(&self, made: &Made<'_>, path: &FieldPath) -> Option<SourcePlace> {
        let origin = self.overlay.origin(made, path)?;
        let name = origin.placeholder("${", "}").and_then(|inside| inside.split([':', '=', '-']).next());
        Some(name.and_then(|name| self.places.get(name)).cloned().unwrap_or(origin))
    }
}

impl Variables {
    /// `text` is what Kustomize has printed for the kustomization `file`.
    pub fn fill_in(&self, text: &str, file: &Path) -> Result<String, Gap> {
        let mut filled = String::with_capacity(text.len());
        for document in text.split_inclusive("\n---\n") {
            if document.contains(OPTED_OUT) {
                filled += document;
                continue;
            }
            let mut rest = document;
            while let Some((before, after)) = rest.split_once("${") {
                filled += before;
                let is_escaped = before.ends_with('$');
                let known = if is_escaped { None } else { self.value_at(after) };
                let (value, after) = known.unwrap_or(("${", after));
                filled += value;
                rest = after;
                if filled.len() as u64 > MAX_FILE_BYTES {
                    let cause =
                        format!("with its variables it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
                    return Err(Gap::failed(FileError::new(file, cause)));
                }
            }
            filled += rest;
        }
        Ok(filled)
    }

    /// The value of the variable at the start of `text`, which follows a `${`, and what comes after its `}`.
    fn value_at<'a>(&'a self, text: &'a str) -> Option<(&'a str, &'a str)> {
        let (inside, after) = text.split_at(text.find(['}', '{', '\n'])?);
        let after = after.strip_prefix('}')?;
        let (name, operation) =
            inside.split_at(inside.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(inside.len()));
        let default = [":=", ":-", "=", "-"].iter().find_map(|mark| operation.strip_prefix(mark));
        if default.is_none() && !operation.is_empty() {
            return None;
        }
        let value = match self.values.get(name) {
            Some(value) if value.is_empty() && operation.starts_with(':') => default?,
            Some(value) => value,
            None if self.may_have_more => return None,
            None => default?,
        };
        Some((value, after))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::known("a: ${POOL}-${POOL:=b}", false, "a: spot-spot")]
    #[case::a_default("a: ${OTHER:=b} ${OTHER:-c} ${EMPTY:=d}", false, "a: b c d")]
    #[case::a_default_that_a_secret_may_beat("a: ${OTHER:=b}", true, "a: ${OTHER:=b}")]
    #[case::unknown("a: ${OTHER} ${POOL:0:2} ${POOL", false, "a: ${OTHER} ${POOL:0:2} ${POOL")]
    #[case::escaped("a: $${POOL}", false, "a: $${POOL}")]
    fn fills_in_what_is_known(#[case] text: &str, #[case] may_have_more: bool, #[case] expected: &str) {
        let values = [("POOL".into(), "spot".into()), ("EMPTY".into(), String::new())].into_iter().collect();
        assert_eq!(
            Variables { values, may_have_more, ..Variables::default() }.fill_in(text, Path::new("")).unwrap(),
            expected
        );
    }

    #[test]
    fn an_object_can_opt_out() {
        let variables = Variables { values: [("A".into(), "1".into())].into_iter().collect(), ..Variables::default() };
        let filled = variables.fill_in(&format!("{OPTED_OUT}\na: ${{A}}\n---\na: ${{A}}\n"), Path::new("")).unwrap();
        assert_eq!(filled, format!("{OPTED_OUT}\na: ${{A}}\n---\na: 1\n"));
    }
}
