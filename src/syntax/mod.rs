//! YAML and JSON text, read as kubectl reads it, into a tree that remembers where everything stood.

mod de;
mod documents;
mod json;
mod path;
mod scalar;
#[cfg(test)]
mod tests;
mod tree;
mod yaml;

use std::borrow::Cow;

pub use de::{Mismatch, read_lenient, read_strict};
pub use documents::{Document, documents};
pub use json::parse_json;
pub use path::{Path, Step};
pub use tree::{Entry, Map, Node, Position, Scalar, Span, Value};
pub use yaml::{Piece, stream_yaml};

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

/// Writes block-style YAML that reads back as the same value.
pub fn to_yaml(value: &impl serde::Serialize) -> Result<String, impl std::error::Error + Send + Sync + 'static> {
    serde_saphyr::to_string(value)
}

/// Writes YAML on one line, for a hint.
pub fn to_flow_yaml(value: &serde_json::Value) -> String {
    use serde_json::Value::{Array, Object, String as Text};
    let is_word = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-./".contains(c))
            && scalar::resolve(text) == Scalar::Text
    };
    match value {
        Text(text) if is_word(text) => text.clone(),
        Array(items) => format!("[{}]", items.iter().map(to_flow_yaml).collect::<Vec<_>>().join(", ")),
        Object(map) => {
            let pair =
                |(key, value): (&String, _)| format!("{}: {}", to_flow_yaml(&key.as_str().into()), to_flow_yaml(value));
            format!("{{{}}}", map.iter().map(pair).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}
