//! One document as a tree with source positions.

use serde::{Serialize, Serializer};

use super::embedded::verbatim_span;
use super::{FieldPath, Step};
use crate::text::{Str, quoted};

/// Maps up to this size are searched in order; larger ones get an index.
const SMALL_MAP: usize = 16;

/// Line and column, both counted from 1; the column counts characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };

    /// The position after `text`, which starts here.
    pub fn after(self, text: &str) -> Self {
        let width = |text: &str| u32::try_from(text.chars().count()).unwrap_or(u32::MAX);
        let Some((before, last)) = text.rsplit_once('\n') else {
            return Self { line: self.line, column: self.column.saturating_add(width(text)) };
        };
        let breaks = u32::try_from(before.bytes().filter(|byte| *byte == b'\n').count() + 1).unwrap_or(u32::MAX);
        Self { line: self.line.saturating_add(breaks), column: width(last).saturating_add(1) }
    }
}

/// From `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: Position,
    pub end: Position,
}

impl Span {
    /// For a file as a whole.
    pub const START: Self = Self { start: Position::START, end: Position::START };
}

/// The type of a scalar, and its value unless that is text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text,
}

/// What a tree holds.
#[derive(Clone, Debug)]
pub enum Value {
    /// The typed value, and the text that was written.
    Scalar(Scalar, Str),
    List(Vec<Tree>),
    Map(Map),
}

/// A value, with all that is below it, and where it stands.
#[derive(Clone, Debug)]
pub struct Tree {
    pub value: Value,
    pub span: Span,
}

/// A key of a map, with its value.
#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Str,
    pub key_span: Span,
    pub node: Tree,
    /// It came from a `<<` merge key, so overriding it, or being overridden by it, is not a duplicate key.
    pub(super) merged: bool,
}

/// Entries in written order. Of equal keys the last wins, as in kubectl.
#[derive(Clone, Debug, Default)]
pub struct Map {
    entries: Vec<Entry>,
    index: Option<Box<MapIndex>>,
}

#[derive(Clone, Debug)]
struct MapIndex {
    positions: foldhash::HashMap<Str, usize>,
    lost: Vec<Entry>,
}

impl Map {
    pub(super) fn new(written: Vec<Entry>) -> Self {
        let repeats = |(at, entry): (usize, &Entry)| written.iter().take(at).any(|earlier| earlier.key == entry.key);
        if written.len() <= SMALL_MAP && !written.iter().enumerate().any(repeats) {
            return Self { entries: written, index: None };
        }
        // For each key, the position of the entry that wins and whether that one was merged in.
        let last: foldhash::HashMap<Str, (usize, bool)> =
            written.iter().enumerate().map(|(at, entry)| (entry.key.clone(), (at, entry.merged))).collect();
        let mut entries = Vec::new();
        let mut lost = Vec::new();
        for (at, entry) in written.into_iter().enumerate() {
            match last.get(&entry.key) {
                Some((winner, _)) if *winner == at => entries.push(entry),
                Some((_, false)) if !entry.merged => lost.push(entry),
                _ => {}
            }
        }
        let positions = entries.iter().enumerate().map(|(at, entry)| (entry.key.clone(), at)).collect();
        Self { entries, index: Some(Box::new(MapIndex { positions, lost })) }
    }

    /// Without those that are `lost`.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub(super) fn into_entries(self) -> Vec<Entry> {
        self.entries
    }

    /// Entries that a later one with the same key replaced.
    pub fn lost(&self) -> &[Entry] {
        self.index.as_ref().map_or(&[], |index| &index.lost)
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        match &self.index {
            Some(index) => self.entries.get(*index.positions.get(key)?),
            None => self.entries.iter().find(|entry| entry.key == key),
        }
    }

    /// The entry that replaced a duplicate; `None` if both have the same value.
    pub fn replacement_of(&self, lost: &Entry) -> Option<&Entry> {
        self.entry(&lost.key).filter(|kept| kept.node.to_json() != lost.node.to_json())
    }
}

impl Entry {
    pub fn new(key: &str, key_span: Span, node: Tree) -> Self {
        Self { key: key.into(), key_span, node, merged: false }
    }

    /// The key, and its value too where that fits on the key's line.
    pub fn highlight(&self) -> Span {
        let Span { start, end } = self.key_span;
        let fits = self.node.span.end.line == start.line && self.node.span.end > end;
        Span { start, end: if fits { self.node.span.end } else { end } }
    }
}

/// Whether a walk goes on into the map that it has just visited.
#[derive(PartialEq)]
pub enum Walk {
    Deeper,
    Past,
}

impl Tree {
    /// A map that is put together from parts of other trees, which keep their positions.
    pub fn of_entries(entries: Vec<Entry>, span: Span) -> Self {
        Self { value: Value::Map(Map::new(entries)), span }
    }

    /// A map without entries, which stands nowhere.
    pub fn empty() -> Self {
        Self::of_entries(Vec::new(), Span::START)
    }

    pub fn of_text(text: &str, span: Span) -> Self {
        Self { value: Value::Scalar(Scalar::Text, text.into()), span }
    }

    /// The value that dot-separated field names lead to, unless it is null.
    pub fn field(&self, fields: &str) -> Option<&Self> {
        fields.split('.').try_fold(self, Self::get).filter(|value| !value.is_null())
    }

    /// The scalar that dot-separated field names lead to, as it is written, unless it is empty.
    pub fn word(&self, fields: &str) -> Option<&str> {
        self.field(fields)?.as_written().filter(|word| !word.is_empty())
    }

    /// The elements of the list that dot-separated field names lead to.
    pub fn list(&self, fields: &str) -> &[Self] {
        self.field(fields).map_or(&[], Self::items)
    }

    /// Whether dot-separated field names lead to `true`.
    pub fn is_on(&self, fields: &str) -> bool {
        self.field(fields).is_some_and(|value| matches!(value.value, Value::Scalar(Scalar::Bool(true), _)))
    }

    /// The value under `key`, if this is a map.
    pub fn get(&self, key: &str) -> Option<&Self> {
        Some(&self.as_map()?.entry(key)?.node)
    }

    /// The string under `key`.
    pub fn text_at(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_text()
    }

    /// The value that `path` leads to.
    pub fn at(&self, path: &FieldPath) -> Option<&Self> {
        path.steps().iter().try_fold(self, |node, step| Some(node.child(step)?.0))
    }

    pub fn as_map(&self) -> Option<&Map> {
        if let Value::Map(map) = &self.value { Some(map) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Self]> {
        if let Value::List(items) = &self.value { Some(items) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Scalar(Scalar::Text, text) = &self.value { Some(text) } else { None }
    }

    /// A scalar of any type but null, as it was written.
    pub fn as_written(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(scalar, text) if *scalar != Scalar::Null => Some(text),
            _ => None,
        }
    }

    /// Empty unless it is a map.
    pub fn entries(&self) -> &[Entry] {
        self.as_map().map_or(&[], Map::entries)
    }

    /// Empty unless it is a list.
    pub fn items(&self) -> &[Self] {
        self.as_list().unwrap_or_default()
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Scalar(Scalar::Null, _))
    }

    /// What to underline for `path`: the field itself, or its nearest ancestor that was written.
    pub fn locate(&self, path: &FieldPath) -> Span {
        let mut node = self;
        let mut span = self.highlight();
        for step in path.steps() {
            let Some(child) = node.child(step) else { break };
            (node, span) = child;
        }
        span
    }

    /// Visits every map at or below `start`, with the steps that lead to it from here.
    pub fn walk_maps(&self, start: &FieldPath, visit: &mut impl FnMut(&[Step], &Map) -> Walk) {
        if let Some(node) = self.at(start) {
            node.walk_from(&mut start.steps().to_vec(), visit);
        }
    }

    fn walk_from(&self, trail: &mut Vec<Step>, visit: &mut impl FnMut(&[Step], &Map) -> Walk) {
        match &self.value {
            Value::Scalar(..) => {}
            Value::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    trail.push(Step::Index(index));
                    item.walk_from(trail, visit);
                    trail.pop();
                }
            }
            Value::Map(map) => {
                if visit(trail, map) == Walk::Past {
                    return;
                }
                for entry in map.entries.iter().filter(|entry| !matches!(entry.node.value, Value::Scalar(..))) {
                    trail.push(Step::Field(entry.key.clone()));
                    entry.node.walk_from(trail, visit);
                    trail.pop();
                }
            }
        }
    }

    /// What one step leads to, and what to underline for it.
    pub fn child(&self, step: &Step) -> Option<(&Self, Span)> {
        match step {
            Step::Index(index) => self.as_list()?.get(*index).map(|item| (item, item.highlight())),
            Step::Field(key) | Step::Entry(key) => self.as_map()?.entry(key).map(|e| (&e.node, e.highlight())),
            Step::Inlined(_) => Some((self, self.highlight())),
        }
    }

    /// What to underline: the whole value, or the first entry of a map that takes several lines.
    fn highlight(&self) -> Span {
        match self.as_map().and_then(|map| map.entries.first()) {
            Some(first) if self.span.start.line != self.span.end.line => first.highlight(),
            _ => self.span,
        }
    }

    /// "the boolean `yes`", "a list".
    pub fn describe(&self) -> String {
        let sort = self.describe_type();
        match (self.as_written(), sort.strip_prefix("a ")) {
            (Some(text), Some(noun)) => format!("the {noun} {}", quoted(text)),
            _ => sort.into(),
        }
    }

    /// Like `describe`, without the value: "a string".
    pub fn describe_type(&self) -> &'static str {
        match &self.value {
            Value::Scalar(Scalar::Null, _) => "nothing",
            Value::Scalar(Scalar::Bool(_), _) => "a boolean",
            Value::Scalar(Scalar::Int(_) | Scalar::Float(_), _) => "a number",
            Value::Scalar(Scalar::Text, _) => "a string",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        }
    }

    /// Drops, at every depth, the entries that `keep` refuses.
    pub fn retain(&mut self, keep: &impl Fn(&Entry) -> bool) {
        match &mut self.value {
            Value::Scalar(..) => {}
            Value::List(items) => {
                for item in items {
                    item.retain(keep);
                }
            }
            Value::Map(map) => {
                let mut entries = map.lost().to_vec();
                entries.append(&mut map.entries);
                entries.retain(keep);
                for entry in &mut entries {
                    entry.node.retain(keep);
                }
                *map = Map::new(entries);
            }
        }
    }

    /// Calls `edit` on the value of every entry, at every depth, with the entry's key.
    pub fn edit_values(&mut self, edit: &mut impl FnMut(&str, &mut Self)) {
        match &mut self.value {
            Value::Scalar(..) => {}
            Value::List(items) => {
                for item in items {
                    item.edit_values(edit);
                }
            }
            Value::Map(map) => {
                for entry in &mut map.entries {
                    edit(&entry.key, &mut entry.node);
                    entry.node.edit_values(edit);
                }
            }
        }
    }

    /// Calls `edit` on every string, be it a key or a value.
    pub fn edit_texts(&mut self, edit: &mut impl FnMut(&mut Str)) {
        match &mut self.value {
            Value::Scalar(Scalar::Text, text) => {
                let was_verbatim = self.span == verbatim_span(self.span.start, text);
                edit(text);
                // YAML in a block keeps its positions for as long as it keeps its lines.
                let span = verbatim_span(self.span.start, text);
                if was_verbatim && span.end.line == self.span.end.line {
                    self.span = span;
                }
            }
            Value::Scalar(..) => {}
            Value::List(items) => {
                for item in items {
                    item.edit_texts(edit);
                }
            }
            Value::Map(map) => {
                let mut entries = std::mem::take(&mut map.entries);
                for entry in &mut entries {
                    edit(&mut entry.key);
                    entry.node.edit_texts(edit);
                }
                *map = Map::new(entries);
            }
        }
    }

    /// Calls `edit` on the span of every key and value.
    pub fn edit_spans(&mut self, edit: &impl Fn(Span) -> Span) {
        self.span = edit(self.span);
        match &mut self.value {
            Value::Scalar(..) => {}
            Value::List(items) => {
                for item in items {
                    item.edit_spans(edit);
                }
            }
            Value::Map(map) => {
                let lost = map.index.iter_mut().flat_map(|index| &mut index.lost);
                for entry in map.entries.iter_mut().chain(lost) {
                    entry.key_span = edit(entry.key_span);
                    entry.node.edit_spans(edit);
                }
            }
        }
    }

    /// Whether any entry, at any depth, passes `test`.
    pub fn any_entry(&self, test: &impl Fn(&Entry) -> bool) -> bool {
        match &self.value {
            Value::Scalar(..) => false,
            Value::List(items) => items.iter().any(|item| item.any_entry(test)),
            Value::Map(map) => map.entries.iter().any(|entry| test(entry) || entry.node.any_entry(test)),
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

impl Serialize for Tree {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match &self.value {
            Value::Scalar(Scalar::Null, _) => out.serialize_unit(),
            Value::Scalar(Scalar::Bool(value), _) => out.serialize_bool(*value),
            Value::Scalar(Scalar::Int(value), _) => out.serialize_i64(*value),
            Value::Scalar(Scalar::Float(value), _) => out.serialize_f64(*value),
            Value::Scalar(Scalar::Text, text) => out.serialize_str(text),
            Value::List(items) => out.collect_seq(items),
            Value::Map(map) => out.collect_map(map.entries.iter().map(|entry| (&entry.key, &entry.node))),
        }
    }
}
