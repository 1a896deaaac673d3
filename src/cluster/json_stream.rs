//! Reads JSON lists of any size through a small window, one item at a time.

use std::io::Read;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{DeserializeOwned, DeserializeSeed, IgnoredAny};

use super::snapshot::{Loader, is_fact, object_too_large};
use crate::input::MAX_FILE_BYTES;
use crate::model::{JsonObject, Object, StatedType, WorkloadKind};
use crate::syntax::{Position, SyntaxError, parse_json};
use crate::text::Str;

const CHUNK_BYTES: usize = 256 << 10;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Type {
    api_version: Option<Str>,
    kind: Option<Str>,
}

impl Type {
    fn stated(&self) -> StatedType<'_> {
        StatedType { api_version: self.api_version.as_deref(), kind: self.kind.as_deref() }
    }
}

/// Gives the number of top-level values.
pub(super) fn stream_json(source: impl Read, loader: &mut Loader<'_>) -> Result<usize, SyntaxError> {
    let mut window = Window { source, bytes: Vec::new(), next: 0, kept_from: None, start: Position::START };
    let mut count = 0;
    while window.peek()?.is_some() {
        top_level(&mut window, loader)?;
        count += 1;
    }
    Ok(count)
}

fn top_level(window: &mut Window<impl Read>, loader: &mut Loader<'_>) -> Result<(), SyntaxError> {
    // Until `items` shows up, this may be a single object, whose text is needed whole.
    window.kept_from = Some(window.next);
    let mut list = Type::default();
    window.members(b'{', b'}', |window| {
        let (key, _) = window.value::<Str>()?;
        window.expect(b':')?;
        match key.as_str() {
            "apiVersion" => list.api_version = window.value()?.0,
            "kind" => list.kind = window.value()?.0,
            "items" if window.peek()? == Some(b'[') => {
                window.kept_from = None;
                window.members(b'[', b']', |window| item(window, &list, loader))?;
            }
            _ => (IgnoredAny, _) = window.value()?,
        }
        Ok(())
    })?;
    match window.kept_from.take() {
        Some(start) => loader.document(&parse_json(&window.text(start..window.next), window.position(start))?.0),
        None => loader.end_list(list.stated()),
    }
}

fn item(window: &mut Window<impl Read>, list: &Type, loader: &mut Loader<'_>) -> Result<(), SyntaxError> {
    window.peek()?;
    if let Some((object, length)) = in_one_pass(window.rest(), loader.custom) {
        loader.object(object).map_err(|cause| window.error(cause))?;
        window.next += length;
        return Ok(());
    }
    let (own, range) = window.value::<Type>()?;
    let text = window.text(range.clone());
    let tree = || parse_json(&text, window.position(range.start)).map(|(tree, _)| tree);
    match own.stated().type_meta(list.stated().for_items(), loader.custom) {
        Ok(type_meta) if !is_fact(&type_meta) && !type_meta.kind_name.ends_with("List") => Ok(()),
        Ok(type_meta) if is_fact(&type_meta) => match (JsonObject { type_meta: &type_meta, custom: loader.custom })
            .read(&text)
        {
            Ok(object) => loader.object(object).map_err(|cause| SyntaxError::new(window.position(range.start), cause)),
            // The slower way through a tree takes duplicate keys and nulls, and words its errors better.
            Err(_) => loader.tree(type_meta, &tree()?),
        },
        _ => loader.item(tree()?),
    }
}

/// The usual item, with its length: it starts with its type, is well-formed, and lies whole in the window.
fn in_one_pass(json: &[u8], custom: &[WorkloadKind]) -> Option<(Object, usize)> {
    let first_two_fields = json.split(|byte| *byte == b',').take(2).map(|field| field.len() + 1).sum::<usize>();
    let own: Type = serde_json::from_slice(&[json.get(..first_two_fields.checked_sub(1)?)?, b"}"].concat()).ok()?;
    let type_meta = own.stated().type_meta(StatedType::default(), custom).ok().filter(is_fact)?;
    let mut input = serde_json::Deserializer::from_slice(json);
    let object = JsonObject { type_meta: &type_meta, custom }.deserialize(&mut input).ok()?;
    Some((object, input.into_iter::<IgnoredAny>().byte_offset()))
}

struct Window<R> {
    source: R,
    bytes: Vec<u8>,
    next: usize,
    /// Bytes from here on are not dropped when the window moves.
    kept_from: Option<usize>,
    /// The position of the first byte.
    start: Position,
}

impl<R: Read> Window<R> {
    fn text(&self, range: Range<usize>) -> std::borrow::Cow<'_, str> {
        let bytes = self.bytes.get(range).unwrap_or_default();
        // Checking is several times faster than repairing, and nearly always enough.
        str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
    }

    fn rest(&self) -> &[u8] {
        self.bytes.get(self.next..).unwrap_or_default()
    }

    fn position(&self, offset: usize) -> Position {
        self.start.after(&self.text(0..offset))
    }

    fn error(&self, message: impl Into<String>) -> SyntaxError {
        SyntaxError::new(self.position(self.next), message)
    }

    /// Moves the window on, and says whether there was more to read.
    fn refill(&mut self) -> Result<bool, SyntaxError> {
        let done = self.kept_from.unwrap_or(self.next);
        self.start = self.position(done);
        self.bytes.drain(..done);
        (self.next, self.kept_from) = (self.next - done, self.kept_from.map(|_| 0));
        if self.bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(self.error(object_too_large()));
        }
        // Doubling keeps the repeated tries at a large value linear.
        let wanted = CHUNK_BYTES.max(self.bytes.len()) as u64;
        let read = (&mut self.source).take(wanted).read_to_end(&mut self.bytes);
        read.map(|length| length > 0).map_err(|error| self.error(error.to_string()))
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>, SyntaxError> {
        loop {
            match self.bytes.get(self.next).copied() {
                Some(byte) if byte.is_ascii_whitespace() => self.next += 1,
                Some(byte) => return Ok(Some(byte)),
                None if self.refill()? => {}
                None => return Ok(None),
            }
        }
    }

    fn expect(&mut self, wanted: u8) -> Result<(), SyntaxError> {
        match self.peek()? {
            Some(byte) if byte == wanted => self.next += 1,
            Some(_) => return Err(self.error(format!("invalid JSON: expected `{}`", char::from(wanted)))),
            None => return Err(self.error("invalid JSON: the file ends too early")),
        }
        Ok(())
    }

    fn members(
        &mut self,
        open: u8,
        close: u8,
        mut member: impl FnMut(&mut Self) -> Result<(), SyntaxError>,
    ) -> Result<(), SyntaxError> {
        self.expect(open)?;
        let mut is_first = true;
        while self.peek()? != Some(close) {
            if !std::mem::take(&mut is_first) {
                self.expect(b',')?;
            }
            member(self)?;
        }
        self.expect(close)
    }

    /// Reads one value, and says where its text is until the window next moves.
    fn value<T: DeserializeOwned>(&mut self) -> Result<(T, Range<usize>), SyntaxError> {
        self.peek()?;
        loop {
            let rest = self.rest();
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<T>();
            let (value, length) = (values.next(), values.byte_offset());
            // A value that reaches the end of the window may be a number that goes on.
            let is_cut_off = !matches!(&value, Some(Err(error)) if !error.is_eof())
                && (!matches!(value, Some(Ok(_))) || length == rest.len());
            if is_cut_off && self.refill()? {
                continue;
            }
            let value = value.ok_or_else(|| self.error("invalid JSON: the file ends too early"))?;
            let value = value.map_err(|error| SyntaxError::from_json(&error, self.position(self.next)))?;
            self.next += length;
            return Ok((value, self.next - length..self.next));
        }
    }
}
