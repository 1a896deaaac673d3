//! The parameters of an ApplicationSet, and the `{{ name }}` by which a template takes one.

use serde_json::Value;

/// Stands for what only Argo CD knows. It reads as a variable, so nothing is concluded from it.
pub const UNKNOWN: &str = "${unknown}";

/// What a generator gives for one Application.
#[derive(Clone)]
pub struct Parameters {
    pub values: Value,
    /// It stands for clusters that Argo CD may or may not have.
    pub is_guessed: bool,
}

impl Parameters {
    pub fn of(values: Value) -> Self {
        Self { values, is_guessed: false }
    }

    pub fn lay_over(&mut self, upper: &Value) {
        json_patch::merge(&mut self.values, upper);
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
