//! Splits a file into documents where kubectl does, so that one broken document does not hide the others.

use std::ops::Range;

use super::yaml::{MAX_COPIED_VALUES, parse_yaml};
use super::{Position, SyntaxError, Tree, parse_json};

/// Where a document stands in its file. That is enough to read it again, so trees need not be kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    bytes: Range<usize>,
    start: Position,
    is_json: bool,
}

impl Document {
    /// Its part of the file's text.
    pub fn text<'a>(&self, file: &'a str) -> &'a str {
        file.get(self.bytes.clone()).unwrap_or_default()
    }

    pub fn start(&self) -> Position {
        self.start
    }

    /// Its tree, from the text that it was first read from.
    pub fn reread(&self, file: &str) -> Option<Tree> {
        if self.is_json {
            return parse_json(self.text(file), self.start).ok().map(|(node, _)| node);
        }
        let mut copy_budget = MAX_COPIED_VALUES;
        parse_yaml(self.text(file), self.start.line, &mut copy_budget).ok().flatten()
    }
}

/// The documents of a file, without the empty ones.
pub fn documents(text: &str) -> impl Iterator<Item = Result<(Document, Tree), SyntaxError>> {
    let mut splitter = Splitter { text, offset: 0, at: Position::START, copy_budget: MAX_COPIED_VALUES };
    std::iter::from_fn(move || {
        while splitter.offset < text.len() {
            match splitter.step() {
                Ok(Some((document, tree))) if !tree.is_null() => return Some(Ok((document, tree))),
                Ok(_) => {}
                Err(error) => return Some(Err(error)),
            }
        }
        None
    })
}

struct Splitter<'a> {
    text: &'a str,
    offset: usize,
    at: Position,
    copy_budget: usize,
}

impl<'a> Splitter<'a> {
    fn rest(&self) -> &'a str {
        self.text.get(self.offset..).unwrap_or_default()
    }

    fn take(&mut self, length: usize, is_json: bool) -> Document {
        let document = Document { bytes: self.offset..self.offset + length, start: self.at, is_json };
        self.at = self.at.after(document.text(self.text));
        self.offset += length;
        document
    }

    /// Takes a separator line or one document.
    fn step(&mut self) -> Result<Option<(Document, Tree)>, SyntaxError> {
        let rest = self.rest();
        let start = self.at;
        // Files that were joined with `cat` carry a byte-order mark each.
        if rest.starts_with('\u{feff}') {
            self.offset += '\u{feff}'.len_utf8();
            return Ok(None);
        }
        if rest.starts_with("---") {
            let line = rest.split_inclusive('\n').next().unwrap_or(rest);
            self.take(line.len(), false);
            let after = line.get(3..).unwrap_or_default().trim();
            let clean = after.is_empty() || after.starts_with('#');
            return if clean { Ok(None) } else { Err(SyntaxError::new(start, "only a comment may follow `---`")) };
        }
        let json = rest.trim_start().starts_with('{').then(|| parse_json(rest, start));
        if let Some(Ok((node, length))) = json {
            return Ok(Some((self.take(length, true), node)));
        }
        let separator = rest.match_indices("---").find_map(|(at, _)| line_start(rest, at));
        let document = self.take(separator.unwrap_or(rest.len()), false);
        let text = document.text(self.text);
        if let Some((before, _)) = text.split_once('\0') {
            let cause = "found a NUL byte; if this is UTF-16, save it as UTF-8 or with a byte-order mark";
            return Err(SyntaxError::new(start.after(before), cause));
        }
        // What is not JSON may still be flow-style YAML.
        match parse_yaml(text, start.line, &mut self.copy_budget) {
            Ok(node) => Ok(node.map(|node| (document, node))),
            Err(mut error) => {
                // A no-break space looks like a space, and often comes with YAML that is copied from a web page.
                if let Some((before, _)) = text.split_once('\u{a0}') {
                    error.message += &format!(" (line {} has a no-break space)", start.after(before).line);
                }
                match json {
                    // With quoted keys it was meant as JSON, so that error is the one that helps.
                    Some(Err(json_error)) if text.contains("\":") => Err(json_error),
                    _ => Err(error),
                }
            }
        }
    }
}

/// The start of the line, if nothing but a byte-order mark stands between it and `at`.
fn line_start(text: &str, at: usize) -> Option<usize> {
    let before = text.get(..at)?.trim_end_matches('\u{feff}');
    before.ends_with('\n').then_some(before.len())
}
