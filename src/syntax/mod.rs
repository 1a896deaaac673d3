//! YAML and JSON text, read as kubectl reads it, into a tree that remembers where everything stood.

mod de;
mod documents;
mod embedded;
mod json;
mod merge;
mod path;
mod scalar;
#[cfg(test)]
mod tests;
mod tree;
mod variables;
mod yaml;

use std::borrow::Cow;
use std::fmt;

pub use de::{Expected, Mismatch, read_lenient, read_strict, read_strict_with};
pub use documents::{Document, documents};
pub use json::{parse_json, without_strings};
pub use path::{FieldPath, Step};
pub use tree::{Entry, Map, Position, Scalar, Span, Tree, Value, Walk};
pub use yaml::{Piece, stream_yaml};

use crate::text::{disrupts_a_document, printable_json};

/// Deeper documents are refused. The deepest CRD schemas in use are about 60 levels deep.
pub const MAX_DEPTH: usize = 200;

/// Why a text could not be read, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}:{}: {message}", at.line, at.column)]
pub struct SyntaxError {
    pub at: Position,
    pub message: String,
}

impl SyntaxError {
    pub fn new(at: Position, message: impl Into<String>) -> Self {
        Self { at, message: message.into() }
    }

    fn too_deep(at: Position) -> Self {
        Self::new(at, format!("nested deeper than the limit of {MAX_DEPTH} levels"))
    }
}

/// Decodes UTF-8, or UTF-16 with a byte-order mark, and makes every line end in `\n`.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\r') { Cow::Owned(text.replace("\r\n", "\n").replace('\r', "\n")) } else { text }
}

/// Writes YAML that reads back as the same value: in block style where that is safe, and else as JSON.
pub fn to_yaml(value: &impl serde::Serialize) -> std::io::Result<String> {
    match to_block_yaml(value)? {
        Some(yaml) => Ok(yaml),
        None => Ok(format!("{}\n", printable_json(&serde_json::to_string_pretty(value)?))),
    }
}

/// Like `to_yaml`, for one element of a list in block style.
pub fn to_yaml_element(value: &serde_json::Value) -> std::io::Result<String> {
    Ok(to_block_yaml(&[value])?.unwrap_or_else(|| format!("- {}\n", printable_json(&value.to_string()))))
}

fn to_block_yaml(value: &impl serde::Serialize) -> std::io::Result<Option<String>> {
    let yaml = serde_saphyr::to_string(value).map_err(std::io::Error::other)?;
    // kubectl takes any line that starts with `---` for a separator, even a key.
    let has_separator = yaml.lines().any(|line| line.starts_with("---"));
    let has_raw_character = yaml.chars().any(disrupts_a_document);
    Ok((!has_separator && !has_raw_character).then_some(yaml))
}

/// Displays as YAML on one line, for a hint.
pub struct FlowYaml(pub serde_json::Value);

impl FlowYaml {
    pub fn of(value: &impl serde::Serialize) -> Self {
        Self(serde_json::to_value(value).unwrap_or_default())
    }
}

impl fmt::Display for FlowYaml {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_flow_yaml(&self.0, out)
    }
}

fn write_flow_yaml(value: &serde_json::Value, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    let write_text = |text: &str, out: &mut fmt::Formatter<'_>| {
        let is_word = text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '/'))
            && scalar::resolve(text) == Scalar::Text;
        if is_word { out.write_str(text) } else { write!(out, "{}", serde_json::Value::from(text)) }
    };
    let comma = |index: usize| if index == 0 { "" } else { ", " };
    match value {
        serde_json::Value::String(text) => write_text(text, out),
        serde_json::Value::Array(items) => {
            out.write_str("[")?;
            for (index, item) in items.iter().enumerate() {
                out.write_str(comma(index))?;
                write_flow_yaml(item, out)?;
            }
            out.write_str("]")
        }
        serde_json::Value::Object(map) => {
            out.write_str("{")?;
            for (index, (key, value)) in map.iter().enumerate() {
                out.write_str(comma(index))?;
                write_text(key, out)?;
                out.write_str(": ")?;
                write_flow_yaml(value, out)?;
            }
            out.write_str("}")
        }
        other => write!(out, "{other}"),
    }
}
