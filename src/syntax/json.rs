//! Builds trees from JSON. `serde_json` checks the text first; the walk here only adds positions.

use serde::de::IgnoredAny;

use super::{Entry, MAX_DEPTH, Map, Position, Scalar, Span, SyntaxError, Tree, Value, scalar};
use crate::text::Str;

/// Reads the JSON value at the start of `text`, which stands at `start` in its file, and says how long it is.
pub fn parse_json(text: &str, start: Position) -> Result<(Tree, usize), SyntaxError> {
    if let Some(Err(error)) = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().next() {
        return Err(SyntaxError::from_json(&error, start));
    }
    let mut cursor = Cursor { rest: text, at: start };
    let node = cursor.node(0)?;
    Ok((node, text.len() - cursor.rest.len()))
}

impl SyntaxError {
    /// Places an error of `serde_json`, whose input stands at `start` in its file.
    pub fn from_json(error: &serde_json::Error, start: Position) -> Self {
        let narrow = |number: usize| u32::try_from(number.saturating_sub(1)).unwrap_or(u32::MAX);
        let lines = narrow(error.line());
        let columns = narrow(error.column());
        let column = columns.saturating_add(if lines == 0 { start.column } else { 1 });
        let message = without_strings(error);
        let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
        Self::new(Position { line: start.line.saturating_add(lines), column }, format!("invalid JSON: {cause}"))
    }
}

/// The error without the string that it may quote, which can be a secret.
pub fn without_strings(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match (message.split_once('"'), message.rsplit_once('"')) {
        (Some((before, rest)), Some((_, after))) if rest.contains('"') => format!("{}{after}", before.trim_end()),
        _ => message,
    }
}

struct Cursor<'a> {
    rest: &'a str,
    at: Position,
}

impl<'a> Cursor<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at_checked(length).unwrap_or((self.rest, ""));
        self.rest = rest;
        self.at = self.at.after(taken);
        taken
    }

    /// The text is known to be valid, so commas and colons carry no information.
    fn skip_separators(&mut self) {
        let rest = self.rest.trim_start_matches([' ', '\t', '\r', '\n', ',', ':']);
        self.take(self.rest.len() - rest.len());
    }

    fn closes(&mut self) -> bool {
        self.skip_separators();
        let closes = self.rest.is_empty() || self.rest.starts_with([']', '}']);
        if closes {
            self.take(1);
        }
        closes
    }

    fn node(&mut self, depth: usize) -> Result<Tree, SyntaxError> {
        self.skip_separators();
        let start = self.at;
        if depth > MAX_DEPTH {
            return Err(SyntaxError::too_deep(start));
        }
        let value = match self.rest.bytes().next() {
            Some(b'{') => self.map(depth)?,
            Some(b'[') => self.list(depth)?,
            Some(b'"') => Value::Scalar(Scalar::Text, self.string()?),
            _ => {
                let length = self.rest.find([' ', '\t', '\r', '\n', ',', ']', '}']).unwrap_or(self.rest.len());
                let text = self.take(length);
                Value::Scalar(scalar::resolve(text), text.into())
            }
        };
        Ok(Tree { value, span: Span { start, end: self.at } })
    }

    fn list(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        self.take(1);
        let mut items = Vec::new();
        while !self.closes() {
            items.push(self.node(depth + 1)?);
        }
        Ok(Value::List(items))
    }

    fn map(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        self.take(1);
        let mut entries = Vec::new();
        while !self.closes() {
            let start = self.at;
            let key = self.string()?;
            let key_span = Span { start, end: self.at };
            entries.push(Entry { key, key_span, node: self.node(depth + 1)?, merged: false });
        }
        Ok(Value::Map(Map::new(entries)))
    }

    fn string(&mut self) -> Result<Str, SyntaxError> {
        // Most strings have no escape, and are then what stands between their quotes.
        let inside = self.rest.get(1..).unwrap_or_default();
        if let Some((text, after)) = inside.find(['"', '\\']).map(|end| inside.split_at(end))
            && after.starts_with('"')
        {
            self.take(text.len() + 2);
            return Ok(text.into());
        }
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<Str>();
        let text = strings.next().transpose().map_err(|error| SyntaxError::from_json(&error, self.at))?;
        self.take(strings.byte_offset());
        Ok(text.unwrap_or_default())
    }
}
