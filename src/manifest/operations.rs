//! Changes that name their place by a path, turned into the small tree that they add: JSON patches and Helm's `--set`.

use crate::syntax::{Entry, Span, Step, Tree, Value};

/// No real path is longer, and each step makes the tree a level deeper.
const MAX_STEPS: usize = 40;

/// A value, and the way to the place that it is put in.
pub struct Operation {
    pub steps: Vec<Step>,
    pub value: Tree,
    /// What stands for the keys of the path.
    span: Span,
}

impl Operation {
    /// An `add` or a `replace` of a JSON patch.
    pub fn of_json_patch(operation: &Tree) -> Option<Self> {
        if !matches!(operation.text_at("op")?, "add" | "replace") {
            return None;
        }
        let path = operation.get("path")?;
        let step = |token: &str| match token.parse() {
            Ok(index) => Step::Index(index),
            Err(_) if token == "-" => Step::Index(0),
            Err(_) => Step::Field(token.replace("~1", "/").replace("~0", "~").into()),
        };
        let steps = path.as_text()?.strip_prefix('/')?.split('/').map(step).collect();
        let value = operation.as_map()?.entry("value")?;
        // A scalar has no key of its own to point at.
        let span = if value.node.as_written().is_some() { value.key_span } else { path.span };
        Self::new(steps, value.node.clone(), span)
    }

    /// `name` is in the syntax of `--set`, such as `a[0].b\.c`, and stands at `span`.
    pub fn of_setting(name: &str, value: Tree, span: Span) -> Option<Self> {
        let mut steps = Vec::new();
        for part in split_unescaped(name, '.') {
            let mut pieces = part.split('[');
            steps.push(Step::Field(pieces.next()?.replace('\\', "").into()));
            for index in pieces {
                steps.push(Step::Index(index.strip_suffix(']')?.parse().ok()?));
            }
        }
        Self::new(steps, value, span)
    }

    fn new(steps: Vec<Step>, value: Tree, span: Span) -> Option<Self> {
        (steps.len() <= MAX_STEPS).then_some(Self { steps, value, span })
    }

    /// The value, inside the maps and lists on its way. Each list has just that one element.
    pub fn into_tree(self) -> Tree {
        let Self { steps, mut value, span } = self;
        for step in steps.iter().rev() {
            value = match step.key() {
                Some(key) => Tree::of_entries(vec![Entry::new(key, span, value)], span),
                None => Tree { value: Value::List(vec![value]), span },
            };
        }
        value
    }
}

/// Splits at each `separator` that has no backslash before it.
pub fn split_unescaped(text: &str, separator: char) -> Vec<&str> {
    let mut is_escaped = false;
    let ends_a_part = |character: char| {
        let ends = character == separator && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        ends
    };
    text.split(ends_a_part).collect()
}
