//! What the text of a template shows without being run: the values that it names, and the words that it has.

use crate::manifest::Made;
use crate::syntax::{FieldPath, Step};

/// A value that a template names, such as `.Values.server.nodeSelector`, by its keys from the top of all values.
pub struct Reference<'a>(Vec<&'a str>);

impl<'a> Reference<'a> {
    /// The references in a template of the chart whose values are at `scope`. A bare `.Values` is not counted.
    pub fn all_in(text: &'a str, scope: &'a [String]) -> impl Iterator<Item = Self> {
        text.split(".Values.").skip(1).filter_map(move |after| {
            let name = after.split(|c: char| !c.is_alphanumeric() && !matches!(c, '.' | '_')).next()?;
            let keys: Vec<&str> = name.split('.').filter(|key| !key.is_empty()).collect();
            let scope = if *keys.first()? == "global" { &[] } else { scope };
            Some(Self(scope.iter().map(String::as_str).chain(keys).collect()))
        })
    }

    /// Whether it names the value at these steps, one around it, or one inside it.
    pub fn touches(&self, steps: &[Step]) -> bool {
        self.0.iter().zip(steps).all(|(key, step)| step.key().is_none_or(|other| other == *key))
    }

    /// How many keys it has. A deeper reference is more specific.
    pub fn depth(&self) -> usize {
        self.0.len()
    }

    /// "server.nodeSelector", if it leads to or through a field of this name.
    pub fn up_to(&self, field: &str) -> Option<String> {
        let position = self.0.iter().position(|key| *key == field)?;
        Some(self.0.get(..=position)?.join("."))
    }
}

/// A text with spaces in place of each `{{ action }}`, so that all else stays where it is.
pub fn without_actions(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, from_action)) = rest.find("{{").map(|start| rest.split_at(start)) {
        let Some((action, after)) = from_action.find("}}").map(|end| from_action.split_at(end + 2)) else { break };
        plain += before;
        plain.extend(action.chars().map(|c| if c == '\n' { c } else { ' ' }));
        rest = after;
    }
    plain + rest
}

/// The key of the label or taint that a finding points at.
pub fn label_key<'a>(made: &Made<'a>, path: &'a FieldPath) -> Option<&'a str> {
    match path.steps().last()? {
        Step::Entry(key) => Some(key),
        _ => made.judged.at(path)?.text_at("key"),
    }
}

/// Whether a line writes a key, and not a longer one that ends like it.
pub fn writes_key(line: &str, key: &str) -> bool {
    words_at(line, key).any(|after| after.trim_start_matches(['"', '\'']).starts_with(':'))
}

/// Whether a text has a word, and not only a longer one that holds it.
pub fn has_word(text: &str, word: &str) -> bool {
    words_at(text, word).next().is_some()
}

/// What follows each place at which a word stands by itself.
fn words_at<'t>(text: &'t str, word: &str) -> impl Iterator<Item = &'t str> {
    let is_in_word = |c: char| c.is_alphanumeric() || matches!(c, '.' | '/' | '-' | '_');
    text.match_indices(word).filter_map(move |(at, word)| {
        let (before, after) = (text.get(..at)?, text.get(at + word.len()..)?);
        (!word.is_empty() && !before.ends_with(is_in_word) && !after.starts_with(is_in_word)).then_some(after)
    })
}
