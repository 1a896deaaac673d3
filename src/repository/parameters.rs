//! The parameters of an ApplicationSet, and the `{{ name }}` by which a template takes one.

use std::sync::Arc;

use serde_json::Value;

use crate::manifest::{Made, SourceFile, SourceMap, SourcePlace};
use crate::syntax::{FieldPath, Span, Tree};

/// Stands for what only Argo CD knows. It reads as a variable, so nothing is concluded from it.
pub const UNKNOWN: &str = "${unknown}";

/// What a generator gives for one Application.
#[derive(Clone)]
pub struct Parameters {
    pub values: Value,
    /// The maps that a person wrote them in, each with its file. The last wins.
    pub written: Vec<(Arc<SourceFile>, Tree)>,
    /// It stands for clusters that Argo CD may or may not have.
    pub is_guessed: bool,
}

/// The positions of an Application that a set has made. They are those of the set's template, but a value that is a
/// parameter leads on to where that is written.
pub struct Filled {
    pub template: Arc<SourceFile>,
    pub written: Vec<(Arc<SourceFile>, Tree)>,
}

impl Parameters {
    pub fn of(values: Value) -> Self {
        Self { values, written: Vec::new(), is_guessed: false }
    }

    pub fn written_in(file: &Arc<SourceFile>, map: &Tree) -> Self {
        Self { written: vec![(file.clone(), map.clone())], ..Self::of(map.to_json()) }
    }

    pub fn lay_over(&mut self, upper: Self) {
        json_patch::merge(&mut self.values, &upper.values);
        self.written.extend(upper.written);
        self.is_guessed |= upper.is_guessed;
    }
}

impl SourceMap for Filled {
    fn origin(&self, _: &Made<'_>, _: &FieldPath) -> Option<SourcePlace> {
        None
    }

    fn origin_at(&self, span: Span) -> Option<SourcePlace> {
        let in_template = SourcePlace::at(self.template.clone(), span);
        let name = in_template.placeholder("{{", "}}").and_then(|action| action.split([' ', '|']).next());
        let place_of = |name: &str| {
            let paths = [FieldPath::default().entry(name), FieldPath::of(name)];
            self.written.iter().rev().find_map(|(file, map)| {
                let path = paths.iter().find(|path| !path.steps().is_empty() && map.at(path).is_some())?;
                Some(SourcePlace::at(file.clone(), map.locate(path)))
            })
        };
        name.and_then(|name| place_of(name.trim_start_matches('.'))).or(Some(in_template))
    }
}

/// A parameter by the name that either kind of template has for it: `path.basename`, `path[1]` or `.path.path`.
pub fn lookup(values: &Value, name: &str) -> Option<String> {
    let name = name.strip_prefix('.').unwrap_or(name);
    let (name, index) = match name.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
        Some((name, index)) => (name, Some(index.parse::<usize>().ok()?)),
        None => (name, None),
    };
    let step = |value: &'_ Value, key: &str| -> Option<Value> {
        value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?)).cloned()
    };
    let (first, rest) = name.split_once('.').unwrap_or((name, ""));
    let nested = || {
        rest.split('.')
            .filter(|key| !key.is_empty())
            .try_fold(values.get(first)?.clone(), |value, key| step(&value, key))
    };
    let value = values.get(name).cloned().or_else(nested)?;
    let value = match (index, value.get("segments")) {
        (Some(index), segments) => segments?.get(index)?,
        (None, Some(_)) => value.get("path")?,
        (None, None) => &value,
    };
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// Replaces each `{{ action }}` by what `value_of` gives for it. If that is nothing, the action stays.
pub fn replace_actions(text: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    let mut replaced = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, from_action)) = rest.split_once("{{")
        && let Some((action, after)) = from_action.split_once("}}")
    {
        replaced += before;
        replaced += &value_of(action.trim()).unwrap_or_else(|| format!("{{{{{action}}}}}"));
        rest = after;
    }
    replaced + rest
}

pub fn fill_in_known(text: &str, values: &Value) -> String {
    replace_actions(text, |name| lookup(values, name))
}

/// Whether an action only names a parameter.
pub fn is_a_name(action: &str) -> bool {
    !action.is_empty() && action.chars().all(|c| c.is_alphanumeric() || "._-/[]".contains(c))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case::plain("{{path}}/{{ path.basename }}/{{path[0]}}", "apps/web/web/apps")]
    #[case::as_go_has_them("{{ .path.path }}/{{.size}}", "apps/web/3")]
    #[case::a_key_with_a_dot_wins("{{values.env}}", "prod")]
    #[case::unknown("{{other}} {{ if .size }} {{", "{{other}} {{ if .size }} {{")]
    fn fills_in_what_is_known(#[case] text: &str, #[case] expected: &str) {
        let path = json!({"path": "apps/web", "basename": "web", "segments": ["apps", "web"]});
        let values = json!({"path": path, "size": 3, "values": {"env": "test"}, "values.env": "prod"});
        assert_eq!(fill_in_known(text, &values), expected);
    }
}
