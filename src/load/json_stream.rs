//! Reads JSON lists of any size through a small window, one item at a time.
//!
//! `serde_json` can stream from a reader by itself, but does so byte by byte. `docs/performance.md` says what that
//! costs.

use std::fmt;
use std::io::Read;
use std::ops::Range;

use encoding_rs::{Decoder, UTF_8};
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::snapshot::{COVERED_KINDS, Loader, UNREADABLE_ITEMS, VERSION, object_too_large};
use crate::input::{CLUSTER_DUMP, LOGS_MARK, MAX_FILE_BYTES};
use crate::model::{JsonObject, Object, STATUS_NAME, StatedType, TypeMeta};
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
    let mut window = Window::new(source);
    let mut count = 0;
    while window.peek()?.is_some() {
        if window.rest().starts_with(LOGS_MARK) {
            return Err(window.error(CLUSTER_DUMP));
        }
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
            COVERED_KINDS => loader.cover(&window.value::<Vec<Str>>()?.0),
            VERSION => loader.version(&window.value::<Str>()?.0),
            UNREADABLE_ITEMS => {
                let (_, place) = window.value::<IgnoredAny>()?;
                loader.unreadable_items(&parse_json(window.text(place.clone()), window.position(place.start))?.0)?;
            }
            "items" if window.peek()? == Some(b'[') => {
                window.kept_from = None;
                window.members(b'[', b']', |window| item(window, &list, loader))?;
            }
            _ => {
                window.value::<IgnoredAny>()?;
            }
        }
        Ok(())
    })?;
    match window.kept_from.take() {
        Some(start) => loader.document(&parse_json(window.text(start..window.next), window.position(start))?.0),
        None => loader.end_list(list.stated()),
    }
}

fn item(window: &mut Window<impl Read>, list: &Type, loader: &mut Loader<'_>) -> Result<(), SyntaxError> {
    window.peek()?;
    let mut input = serde_json::Deserializer::from_str(window.rest());
    if let Ok(object) = input.deserialize_map(UsualItem) {
        let length = input.into_iter::<IgnoredAny>().byte_offset();
        loader.object(object).map_err(|cause| window.error(cause))?;
        window.next += length;
        return Ok(());
    }
    // Any other item is first read for its type alone, which also brings all of it into the window.
    let (own, range) = window.value::<Type>()?;
    let text = window.text(range.clone());
    let start = || window.position(range.start);
    let tree = || parse_json(text, start()).map(|(tree, _)| tree);
    match own.stated().type_meta(list.stated().for_items(), loader.custom) {
        Ok(type_meta) if type_meta.kind.is_cluster_fact() => {
            let reader = JsonObject { type_meta: &type_meta, custom: loader.custom };
            match reader.read(text) {
                Ok(object) => loader.object(object).map_err(|cause| SyntaxError::new(start(), cause)),
                // The slower way through a tree takes duplicate keys and nulls, and words its errors better.
                Err(_) => loader.tree(type_meta, &tree()?),
            }
        }
        Ok(type_meta) if type_meta.is_config_map() && text.contains(STATUS_NAME) => loader.tree(type_meta, &tree()?),
        Ok(type_meta) if !type_meta.kind_name.ends_with("List") => Ok(()),
        _ => loader.item(tree()?),
    }
}

/// Reads in one pass an item of a built-in kind that starts with its type, as kubectl and Berth write them.
struct UsualItem;

impl<'de> Visitor<'de> for UsualItem {
    type Value = Object;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
        let mut field = |name: &'static str| match map.next_key::<&str>()? {
            Some(key) if key == name => map.next_value::<&str>(),
            _ => Err(A::Error::missing_field(name)),
        };
        let type_meta = TypeMeta::new(field("apiVersion")?, field("kind")?, &[]);
        if !type_meta.kind.is_cluster_fact() {
            return Err(A::Error::custom("not a built-in kind"));
        }
        JsonObject { type_meta: &type_meta, custom: &[] }.deserialize(MapAccessDeserializer::new(map))
    }
}

/// The part of a file that is in memory.
struct Window<R> {
    source: R,
    decoder: Decoder,
    text: String,
    /// The first byte that has not been read.
    next: usize,
    /// Bytes from here on are not dropped when the window moves.
    kept_from: Option<usize>,
    /// The position of the first byte.
    start: Position,
}

impl<R: Read> Window<R> {
    fn new(source: R) -> Self {
        Self {
            source,
            decoder: UTF_8.new_decoder_without_bom_handling(),
            text: String::new(),
            next: 0,
            kept_from: None,
            start: Position::START,
        }
    }

    fn text(&self, range: Range<usize>) -> &str {
        self.text.get(range).unwrap_or_default()
    }

    fn rest(&self) -> &str {
        self.text.get(self.next..).unwrap_or_default()
    }

    fn position(&self, offset: usize) -> Position {
        self.start.after(self.text(0..offset))
    }

    fn error(&self, message: impl Into<String>) -> SyntaxError {
        SyntaxError::new(self.position(self.next), message)
    }

    /// Moves the window on, and says whether there was more to read.
    fn refill(&mut self) -> Result<bool, SyntaxError> {
        let done = self.kept_from.unwrap_or(self.next);
        self.start = self.position(done);
        self.text.drain(..done);
        self.next -= done;
        if let Some(kept_from) = &mut self.kept_from {
            *kept_from = 0;
        }
        if self.text.len() as u64 > MAX_FILE_BYTES {
            return Err(self.error(object_too_large()));
        }
        // Doubling keeps the repeated tries at a large value linear.
        let wanted = CHUNK_BYTES.max(self.text.len());
        let mut bytes = Vec::with_capacity(wanted);
        let read = (&mut self.source).take(wanted as u64).read_to_end(&mut bytes);
        read.map_err(|error| self.error(error.to_string()))?;
        self.text.reserve(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
        let _ = self.decoder.decode_to_string(&bytes, &mut self.text, false);
        Ok(!bytes.is_empty())
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>, SyntaxError> {
        loop {
            match self.text.as_bytes().get(self.next).copied() {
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

    /// Calls `member` at each element of a list, or each key of a map.
    fn members(
        &mut self,
        open: u8,
        close: u8,
        mut member: impl FnMut(&mut Self) -> Result<(), SyntaxError>,
    ) -> Result<(), SyntaxError> {
        self.expect(open)?;
        let mut is_first = true;
        while self.peek()? != Some(close) {
            if !is_first {
                self.expect(b',')?;
            }
            is_first = false;
            member(self)?;
        }
        self.expect(close)
    }

    /// Reads one value, and says where its text is until the window next moves.
    fn value<T: DeserializeOwned>(&mut self) -> Result<(T, Range<usize>), SyntaxError> {
        self.peek()?;
        loop {
            let rest = self.rest();
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<T>();
            let value = values.next();
            let length = values.byte_offset();
            let is_cut_off = match &value {
                // A value that reaches the end of the window may be a number that goes on.
                Some(Ok(_)) => length == rest.len(),
                Some(Err(error)) => error.is_eof(),
                None => true,
            };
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
