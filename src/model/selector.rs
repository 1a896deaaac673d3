//! Label selectors, in their object form and in the text form of `kubectl -l`.

use std::borrow::Cow;
use std::str::FromStr;
use std::{fmt, slice};

use super::{Labels, label};
use crate::text::{Str, listed, quoted};

pub(super) const NODE_OPERATORS: &[&str] = &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];

records! {
    /// A selector of objects by their labels. An empty one matches all.
    pub struct LabelSelector {
        pub match_labels: Labels,
        pub match_expressions: Vec<Expression>,
    }

    /// One requirement on a label, as written.
    pub struct Expression {
        pub key: Str,
        pub operator: Str,
        pub values: Vec<Str>,
    }
}

/// A selector without the one label that it ruled out.
pub struct Widened {
    pub selector: LabelSelector,
    pub key: Str,
    pub value: Str,
}

/// What an expression asks of a label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LabelTest<'a> {
    In(&'a [Str]),
    NotIn(&'a [Str]),
    Exists,
    DoesNotExist,
    Gt(i64),
    Lt(i64),
    /// The scheduler cannot parse it, so it matches nothing.
    Invalid,
}

impl LabelTest<'_> {
    /// What it costs to read it once.
    pub fn size(self) -> usize {
        if let Self::In(values) | Self::NotIn(values) = self { 1 + values.len() } else { 1 }
    }

    /// `label` is the value of the label, if it is there.
    pub fn passes(self, label: Option<&str>) -> bool {
        let number = || label.and_then(|value| value.parse::<i64>().ok());
        let among = |values: &[Str]| label.is_some_and(|label| values.iter().any(|value| value == label));
        match self {
            Self::In(values) => among(values),
            Self::NotIn(values) => !among(values),
            Self::Exists => label.is_some(),
            Self::DoesNotExist => label.is_none(),
            Self::Gt(bound) => number().is_some_and(|number| number > bound),
            Self::Lt(bound) => number().is_some_and(|number| number < bound),
            Self::Invalid => false,
        }
    }

    /// Writes what it asks of the label `key`, in the syntax of `kubectl -l`.
    pub fn write(self, key: &str, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let set = |values: &[Str]| if values.len() > 8 { listed(values) } else { values.join(", ") };
        match self {
            Self::In([value]) => write!(out, "{key}={value}"),
            Self::NotIn([value]) => write!(out, "{key}!={value}"),
            Self::In(values) => write!(out, "{key} in ({})", set(values)),
            Self::NotIn(values) => write!(out, "{key} notin ({})", set(values)),
            Self::Exists => write!(out, "{key} exists"),
            Self::DoesNotExist => write!(out, "{key} does not exist"),
            Self::Gt(bound) => write!(out, "{key}>{bound}"),
            Self::Lt(bound) => write!(out, "{key}<{bound}"),
            Self::Invalid => write!(out, "{key} (invalid)"),
        }
    }
}

impl Expression {
    pub fn new(key: &str, operator: &str, values: Vec<Str>) -> Self {
        Self { key: key.into(), operator: operator.into(), values }
    }

    /// The inverse of `test`.
    pub fn of(key: &str, test: LabelTest<'_>) -> Self {
        let (operator, values) = match test {
            LabelTest::In(values) => ("In", values.to_vec()),
            LabelTest::NotIn(values) => ("NotIn", values.to_vec()),
            LabelTest::Exists => ("Exists", Vec::new()),
            LabelTest::DoesNotExist => ("DoesNotExist", Vec::new()),
            LabelTest::Gt(bound) => ("Gt", vec![bound.to_string().into()]),
            LabelTest::Lt(bound) => ("Lt", vec![bound.to_string().into()]),
            LabelTest::Invalid => ("", Vec::new()),
        };
        Self::new(key, operator, values)
    }

    /// Whether Berth knows the operator. A later Kubernetes may add more.
    pub fn has_known_operator(&self) -> bool {
        NODE_OPERATORS.contains(&self.operator.as_str())
    }

    /// Whether it may stand in `matchFields`.
    pub fn is_valid_field(&self) -> bool {
        self.key == "metadata.name" && matches!(self.test(), LabelTest::In([_]) | LabelTest::NotIn([_]))
    }

    /// What its operator and values mean.
    pub fn test(&self) -> LabelTest<'_> {
        match (self.operator.as_str(), self.values.as_slice()) {
            ("In", values @ [_, ..]) => LabelTest::In(values),
            ("NotIn", values @ [_, ..]) => LabelTest::NotIn(values),
            ("Exists", []) => LabelTest::Exists,
            ("DoesNotExist", []) => LabelTest::DoesNotExist,
            ("Gt", [bound]) => bound.parse().map_or(LabelTest::Invalid, LabelTest::Gt),
            ("Lt", [bound]) => bound.parse().map_or(LabelTest::Invalid, LabelTest::Lt),
            _ => LabelTest::Invalid,
        }
    }
}

/// How many expressions and values there are.
pub(super) fn size_of_all(expressions: &[Expression]) -> usize {
    expressions.iter().map(|expression| 1 + expression.values.len()).sum()
}

impl LabelSelector {
    pub fn of(only: Expression) -> Self {
        Self { match_expressions: vec![only], ..Self::default() }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        let passes = |expression: &Expression| expression.test().passes(labels.get(&expression.key).map(Str::as_str));
        labels.includes(&self.match_labels) && self.match_expressions.iter().all(passes)
    }

    /// What it asks of each label.
    pub fn tests(&self) -> impl Iterator<Item = (&str, LabelTest<'_>)> + Clone {
        let pairs = self.match_labels.iter().map(|(key, value)| (key.as_str(), LabelTest::In(slice::from_ref(value))));
        pairs.chain(self.match_expressions.iter().map(|expression| (expression.key.as_str(), expression.test())))
    }

    /// With `matchLabelKeys` and `mismatchLabelKeys` filled in from the labels of the pod that carries it.
    pub fn with_label_keys(&self, same: &[Str], different: &[Str], own: &Labels) -> Cow<'_, Self> {
        let mut selector = Cow::Borrowed(self);
        for (key, operator) in same.iter().map(|key| (key, "In")).chain(different.iter().map(|key| (key, "NotIn"))) {
            if let Some(value) = own.get(key) {
                selector.to_mut().match_expressions.push(Expression::new(key, operator, vec![value.clone()]));
            }
        }
        selector
    }

    /// `None` unless its last expression rules out one value of a label, as `mismatchLabelKeys` has it.
    pub fn widened(&self) -> Option<Widened> {
        let last = self.match_expressions.last()?;
        let LabelTest::NotIn([value]) = last.test() else { return None };
        let mut selector = self.clone();
        // A stored pod has it twice, since the API server has filled it in too.
        selector.match_expressions.retain(|expression| expression != last);
        Some(Widened { selector, key: last.key.clone(), value: value.clone() })
    }

    /// What it costs to match it once.
    pub fn size(&self) -> usize {
        1 + self.match_labels.iter().len() + size_of_all(&self.match_expressions)
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }
}

/// The syntax of `kubectl -l`.
impl fmt::Display for LabelSelector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return out.write_str("{}");
        }
        let mut separator = "";
        for (key, test) in self.tests() {
            out.write_str(separator)?;
            test.write(key, out)?;
            separator = ",";
        }
        Ok(())
    }
}

impl FromStr for LabelSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut selector = Self::default();
        if text.trim().is_empty() {
            return Ok(selector);
        }
        let mut in_set = false;
        let ends_requirement = |c: char| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        };
        for part in text.split(ends_requirement) {
            let expression = requirement(part.trim()).map_err(|cause| format!("in {}: {cause}", quoted(text)))?;
            selector.match_expressions.push(expression);
        }
        Ok(selector)
    }
}

fn requirement(text: &str) -> Result<Expression, String> {
    let expression = match text.strip_prefix('!') {
        Some(key) => Expression::new(key.trim(), "DoesNotExist", Vec::new()),
        None => comparison(text)?,
    };
    label::check_key(&expression.key)?;
    for value in &expression.values {
        label::check_value(value)?;
    }
    if expression.test() == LabelTest::Invalid {
        return Err("< and > compare with an integer".into());
    }
    Ok(expression)
}

/// A key, alone or with an operator and values.
fn comparison(text: &str) -> Result<Expression, String> {
    let key_end = text.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(text.len());
    let (key, rest) = text.split_at(key_end);
    let rest = rest.trim_start();
    if rest.is_empty() {
        return Ok(Expression::new(key, "Exists", Vec::new()));
    }
    for (sign, operator) in [("!=", "NotIn"), ("==", "In"), ("=", "In"), (">", "Gt"), ("<", "Lt")] {
        if let Some(value) = rest.strip_prefix(sign) {
            return Ok(Expression::new(key, operator, vec![value.trim().into()]));
        }
    }
    for (word, operator) in [("in", "In"), ("notin", "NotIn")] {
        if let Some(values) = rest.strip_prefix(word).and_then(value_set) {
            return Ok(Expression::new(key, operator, values));
        }
    }
    Err(format!("expected =, ==, !=, <, >, in (...) or notin (...) after {}", quoted(key)))
}

/// `(a, b)`.
fn value_set(text: &str) -> Option<Vec<Str>> {
    let inside = text.trim_start().strip_prefix('(')?.strip_suffix(')')?;
    Some(inside.split(',').map(|value| value.trim().into()).collect())
}
