//! Builds trees from the YAML parser's events: aliases, merge keys and tags. Nothing else knows the parser.

use base64::Engine;
use compact_str::ToCompactString;
use foldhash::HashMap;
use granit_parser::{ErrorKind, Event, Marker, ParseResult, Parser, ScalarStyle, StructureStyle, Tag};

use super::embedded::verbatim_span;
use super::{Entry, MAX_DEPTH, Map, Position, Scalar, Span, SyntaxError, Tree, Value, scalar, variables};
use crate::text::{Str, has_variable};

/// How many values the anchors and aliases of one file may copy. Every 64 bytes of text count as one more.
pub(super) const MAX_COPIED_VALUES: usize = 1_000_000;

/// A part of a YAML stream that is handed over as soon as it is whole.
pub enum Piece {
    /// An element of a document's top-level `items`.
    Item(Tree),
    /// A document, its `items` emptied.
    Document(Tree),
}

/// Reads the first document of `text`, which starts at `first_line` of its file.
pub(super) fn parse_yaml(text: &str, first_line: u32, copy_budget: &mut usize) -> Result<Option<Tree>, SyntaxError> {
    let error = match parse_as(text, false, first_line, copy_budget) {
        Err(error) if has_variable(text) => error,
        result => return result,
    };
    // `[${ZONE}]` is valid YAML only after a tool such as envsubst has run, so retry with the braces masked.
    parse_as(&variables::masked(text), true, first_line, copy_budget).or(Err(error))
}

fn parse_as(
    text: &str,
    is_masked: bool,
    first_line: u32,
    copy_budget: &mut usize,
) -> Result<Option<Tree>, SyntaxError> {
    let mut builder = Builder { is_masked, ..Builder::new(Parser::new_from_str(text), first_line, *copy_budget) };
    let document = builder.document(None);
    *copy_budget = builder.copy_budget;
    // kubectl ignores what follows `...`. Anything else after the document would be lost in silence.
    if matches!(document, Ok(Some(_))) && !text.contains("\n...") {
        let (event, span) = builder.next()?;
        if !matches!(event, Event::StreamEnd { .. }) {
            return Err(SyntaxError::new(span.start, "this is outside the document; check its indentation"));
        }
    }
    document
}

/// Reads every document without ever holding more than one list item in memory.
pub fn stream_yaml(
    chars: impl Iterator<Item = char>,
    mut take: impl FnMut(Piece) -> Result<(), SyntaxError>,
) -> Result<(), SyntaxError> {
    let mut builder = Builder::new(Parser::new_from_iter(chars), 1, MAX_COPIED_VALUES);
    while let Some(document) = builder.document(Some(&mut |item| take(Piece::Item(item))))? {
        take(Piece::Document(document))?;
    }
    Ok(())
}

/// Where the elements of the top-level `items` go, if they are not to be kept in the tree.
type ItemSink<'s> = Option<&'s mut dyn FnMut(Tree) -> Result<(), SyntaxError>>;

struct Builder<I> {
    events: I,
    lines_before: u32,
    anchors: HashMap<usize, Tree>,
    copy_budget: usize,
    /// The braces of the text's variables have been replaced.
    is_masked: bool,
}

impl<'a, I: Iterator<Item = ParseResult<'a>>> Builder<I> {
    fn new(events: I, first_line: u32, copy_budget: usize) -> Self {
        Self {
            events,
            lines_before: first_line.saturating_sub(1),
            anchors: HashMap::default(),
            copy_budget,
            is_masked: false,
        }
    }

    fn position(&self, marker: &Marker) -> Position {
        let narrow = |number: usize| u32::try_from(number).unwrap_or(u32::MAX);
        Position { line: narrow(marker.line()).saturating_add(self.lines_before), column: narrow(marker.col() + 1) }
    }

    // Events are large, and inlining spares two copies of each.
    #[inline(always)]
    fn next(&mut self) -> Result<(Event<'a>, Span), SyntaxError> {
        match self.events.next() {
            Some(Ok((event, span))) => {
                Ok((event, Span { start: self.position(&span.start), end: self.position(&span.end) }))
            }
            Some(Err(error)) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) => {
                Err(SyntaxError::too_deep(self.position(error.marker())))
            }
            Some(Err(error)) => Err(SyntaxError::new(self.position(error.marker()), error.info())),
            None => Ok((Event::stream_end(), Span::START)),
        }
    }

    fn document(&mut self, items: ItemSink<'_>) -> Result<Option<Tree>, SyntaxError> {
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(None),
                (Event::StreamStart { .. } | Event::DocumentStart { .. }, _) => self.anchors.clear(),
                (event, span) => {
                    let node = self.node(event, span, 0, items)?;
                    let _document_end = self.next()?;
                    return Ok(Some(node));
                }
            }
        }
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize, items: ItemSink<'_>) -> Result<Tree, SyntaxError> {
        if depth > MAX_DEPTH {
            return Err(SyntaxError::too_deep(span.start));
        }
        let anchor = event.anchor_id();
        let node = match event {
            Event::Scalar { value, style, tag, .. } => {
                // The parser's span of a block scalar runs up to the next token, which is too far.
                let is_literal = matches!(style, ScalarStyle::Literal { .. });
                let span = if is_literal { verbatim_span(span.start, &value) } else { span };
                let value = if self.is_masked { variables::unmasked(&value).into() } else { value };
                Tree { value: typed(&value, style, tag.as_deref()), span }
            }
            // Only the document's own map hands the sink on, and only the list right below it uses it.
            Event::SequenceStart { style, .. } if depth == 1 => self.list(span, style, depth, items)?,
            Event::SequenceStart { style, .. } => self.list(span, style, depth, None)?,
            Event::MappingStart { style, .. } if depth == 0 => self.map(span, style, depth, items)?,
            Event::MappingStart { style, .. } => self.map(span, style, depth, None)?,
            Event::Alias { anchor_id, .. } => {
                let unfinished = || SyntaxError::new(span.start, "an alias stands inside the value that it names");
                let node = self.anchors.get(&anchor_id).ok_or_else(unfinished)?;
                charge(node, depth, &mut self.copy_budget, span.start)?;
                node.clone()
            }
            _ => return Err(SyntaxError::new(span.start, "expected a value")),
        };
        if let Some(anchor) = anchor {
            charge(&node, depth, &mut self.copy_budget, span.start)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn list(
        &mut self,
        mut span: Span,
        style: StructureStyle,
        depth: usize,
        mut sink: ItemSink<'_>,
    ) -> Result<Tree, SyntaxError> {
        let mut items = Vec::new();
        loop {
            let (event, at) = self.next()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                return Ok(Tree { value: Value::List(items), span: closed(span, style, at) });
            }
            let item = self.node(event, at, depth + 1, None)?;
            span.end = span.end.max(item.span.end);
            match &mut sink {
                Some(sink) => sink(item)?,
                None => items.push(item),
            }
        }
    }

    fn map(
        &mut self,
        mut span: Span,
        style: StructureStyle,
        depth: usize,
        mut items: ItemSink<'_>,
    ) -> Result<Tree, SyntaxError> {
        let mut entries = Vec::new();
        loop {
            let (event, key_span) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                return Ok(Tree { value: Value::Map(Map::new(entries)), span: closed(span, style, key_span) });
            }
            let merges = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = key_text(self.node(event, key_span, depth + 1, None)?, key_span.start)?;
            let (event, at) = self.next()?;
            let sink = if key == "items" { items.take() } else { None };
            let node = self.node(event, at, depth + 1, sink)?;
            span.end = span.end.max(if node.is_null() { key_span.end } else { node.span.end });
            if merges {
                merge(node, &mut entries, key_span.start)?;
            } else {
                entries.push(Entry { key, key_span, node, merged: false });
            }
        }
    }
}

/// A flow collection ends with its bracket. A block's end event lies at whatever comes next.
fn closed(span: Span, style: StructureStyle, end_event: Span) -> Span {
    if style == StructureStyle::Flow { Span { start: span.start, end: end_event.end } } else { span }
}

fn typed(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Value {
    let scalar = match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
        None if matches!(style, ScalarStyle::Plain { .. }) => scalar::resolve(text),
        Some(Some(name)) if matches!(&*name, "int" | "float" | "bool" | "null") => scalar::resolve(text),
        Some(Some(name)) if name == "binary" => {
            let packed: String = text.split_whitespace().collect();
            if let Ok(bytes) = base64::engine::general_purpose::STANDARD.decode(packed) {
                return Value::Scalar(Scalar::Text, Str::from_utf8_lossy(&bytes));
            }
            Scalar::Text
        }
        _ => Scalar::Text,
    };
    Value::Scalar(scalar, text.into())
}

/// JSON keys are strings, so kubectl turns the key `on` into "true" and `010` into "8".
fn key_text(key: Tree, at: Position) -> Result<Str, SyntaxError> {
    match key.value {
        Value::Scalar(Scalar::Text, text) => Ok(text),
        Value::Scalar(Scalar::Bool(value), _) => Ok(value.to_compact_string()),
        Value::Scalar(Scalar::Int(value), _) => Ok(value.to_compact_string()),
        Value::Scalar(Scalar::Float(value), _) => Ok(value.to_compact_string()),
        _ => Err(SyntaxError::new(at, format!("a key must be a string, but this is {}", key.describe()))),
    }
}

fn merge(source: Tree, entries: &mut Vec<Entry>, at: Position) -> Result<(), SyntaxError> {
    let sources = if let Value::List(maps) = source.value { maps } else { vec![source] };
    // The first map of a list wins, and later entries replace earlier ones.
    for source in sources.into_iter().rev() {
        let Value::Map(map) = source.value else {
            return Err(SyntaxError::new(at, "`<<` needs a map or a list of maps"));
        };
        entries.extend(map.into_entries().into_iter().map(|entry| Entry { merged: true, ..entry }));
    }
    Ok(())
}

/// Pays for a copy of `node` at `depth`, before it is made.
fn charge(node: &Tree, depth: usize, budget: &mut usize, at: Position) -> Result<(), SyntaxError> {
    let mut pay = |bytes: usize| match budget.checked_sub(1 + bytes / 64) {
        Some(left) => {
            *budget = left;
            Ok(())
        }
        None => Err(SyntaxError::new(at, format!("aliases expand past the limit of {MAX_COPIED_VALUES} values"))),
    };
    if depth > MAX_DEPTH {
        return Err(SyntaxError::too_deep(at));
    }
    match &node.value {
        Value::Scalar(_, text) => pay(text.len()),
        Value::List(items) => {
            pay(0)?;
            for item in items {
                charge(item, depth + 1, budget, at)?;
            }
            Ok(())
        }
        Value::Map(map) => {
            let entries = map.entries().iter().chain(map.lost());
            pay(entries.clone().map(|entry| entry.key.len()).sum())?;
            for entry in entries {
                charge(&entry.node, depth + 1, budget, at)?;
            }
            Ok(())
        }
    }
}
