//! Users' text in Markdown.

use crate::text::{clip, printable};

/// A code span, inside which links, mentions and HTML stay text. Only a backtick or a bar could end it.
pub(super) fn literal(text: &str, limit: usize) -> String {
    format!("`{}`", printable(&clip(text, limit)).replace('`', "'").replace('|', "\\|").replace('<', "‹"))
}
