//! Where a value in a tool's output was written by a person.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::fields::{Fields, MAX_UNFOLDED};
use crate::input::{FileError, read_text};
use crate::syntax::{Document, Entry, FieldPath, Position, Span, Step, Tree, Value, documents};

/// Beyond this, as in minified JSON, a finding is shown without its source.
const MAX_EXCERPT_BYTES: usize = 16 << 10;

/// The text of a file that findings may point into.
#[derive(Default)]
pub struct SourceFile {
    pub path: PathBuf,
    pub text: String,
    line_starts: OnceLock<Vec<usize>>,
    /// Set if a tool made the text. `path` is then the file that says how.
    pub made_by: Option<Arc<dyn SourceMap>>,
    parsed: OnceLock<(Vec<Document>, Vec<Tree>)>,
}

/// The inputs of a tool, which can say where a part of its output came from.
pub trait SourceMap: Send + Sync {
    /// `None` if not even a file can be named.
    fn origin(&self, made: &Made<'_>, path: &FieldPath) -> Option<SourcePlace>;

    /// For a text that keeps the positions of its input, and so needs no search.
    fn origin_at(&self, _span: Span) -> Option<SourcePlace> {
        None
    }
}

/// An object that a tool has made.
pub struct Made<'a> {
    /// The template that `helm template` names above it.
    pub template: Option<&'a str>,
    pub object: &'a Tree,
    /// What the paths of its findings lead through.
    pub judged: &'a Tree,
    /// `None` unless `judged` holds the object's placement fields.
    pub(super) counterparts: Option<&'a Counterparts>,
}

/// Caches the placement fields of an object's bases and patches, keyed by tree address. Every finding needs them.
#[derive(Default)]
pub(super) struct Counterparts(RefCell<HashMap<*const Tree, Rc<Tree>>>);

/// A place in one of the inputs.
#[derive(Clone)]
pub struct SourcePlace {
    pub file: Arc<SourceFile>,
    /// `None` if only the file is known.
    pub span: Option<Span>,
    /// How many layers lie over the one that holds the value. `None` if the value itself was not found.
    pub depth: Option<usize>,
}

impl SourceFile {
    pub fn new(path: &Path, text: String) -> Self {
        Self { path: path.to_owned(), text, ..Self::default() }
    }

    /// For what a tool has printed.
    pub fn made(recipe: &Path, text: String, by: Arc<dyn SourceMap>) -> Arc<Self> {
        Arc::new(Self { made_by: Some(by), ..Self::new(recipe, text) })
    }

    pub fn read(path: &Path) -> Result<Arc<Self>, FileError> {
        Ok(Arc::new(Self::new(path, read_text(path)?)))
    }

    /// A file of which only the path is known.
    pub fn unread(path: &Path) -> Arc<Self> {
        Arc::new(Self::new(path, String::new()))
    }

    /// The documents that can be parsed.
    pub fn trees(&self) -> &[Tree] {
        &self.parsed().1
    }

    /// Like `trees`, each with its place in the text.
    pub fn documents(&self) -> impl DoubleEndedIterator<Item = (&Document, &Tree)> {
        let (documents, trees) = self.parsed();
        documents.iter().zip(trees)
    }

    /// The document that a position is in.
    pub fn document_at(&self, at: Position) -> Option<(&Document, &Tree)> {
        let (documents, trees) = self.parsed();
        let index = documents.partition_point(|document| document.start() <= at).saturating_sub(1);
        documents.get(index).zip(trees.get(index))
    }

    fn parsed(&self) -> &(Vec<Document>, Vec<Tree>) {
        self.parsed.get_or_init(|| documents(&self.text).flatten().unzip())
    }

    /// Whole lines, if they are few enough to show.
    pub(super) fn lines(&self, first: u32, last: u32) -> Option<&str> {
        let starts = self
            .line_starts
            .get_or_init(|| [0].into_iter().chain(self.text.match_indices('\n').map(|(at, _)| at + 1)).collect());
        let start = *starts.get((first as usize).checked_sub(1)?)?;
        let end = starts.get(last as usize).copied().unwrap_or(self.text.len());
        self.text.get(start..end).filter(|lines| lines.len() <= MAX_EXCERPT_BYTES)
    }
}

impl Made<'_> {
    /// Calls `look` with a base or a patch, in the form that `judged` has. The `SourceMap` must keep `input` alive.
    pub fn with_counterpart<T>(&self, input: &Tree, look: impl FnOnce(&Tree) -> T) -> T {
        let Some(Counterparts(known)) = self.counterparts else { return look(input) };
        let fields = known.borrow_mut().entry(input).or_insert_with(|| Rc::new(Fields::find(input).tree)).clone();
        look(&fields)
    }
}

impl SourcePlace {
    /// For when only the file is known.
    pub fn in_file(file: Arc<SourceFile>) -> Self {
        Self { file, span: None, depth: None }
    }

    /// For a value that stands just there.
    pub fn at(file: Arc<SourceFile>, span: Span) -> Self {
        Self { file, span: Some(span), depth: Some(0) }
    }

    /// What stands between the marks of the one placeholder in the value here, such as `NAME` in `${NAME}`.
    pub fn placeholder(&self, open: &str, close: &str) -> Option<&str> {
        let Span { start, end } = self.span.filter(|span| self.depth.is_some() && span.start.line == span.end.line)?;
        let line = self.file.lines(start.line, start.line)?;
        let offset = |at: Position| {
            line.char_indices().nth(at.column.saturating_sub(1) as usize).map_or(line.len(), |(offset, _)| offset)
        };
        // In a block of YAML, the columns are those after the placeholders were filled in.
        let value = if line.matches(open).count() == 1 && line.matches(':').count() <= 1 {
            line
        } else {
            line.get(offset(start)..offset(end))?
        };
        let (inside, rest) = value.split_once(open)?.1.split_once(close)?;
        (!rest.contains(open)).then_some(inside.trim())
    }

    /// The same value in a file that a person wrote. An input may be the output of another build, as the values of an
    /// Application in an app of apps are.
    pub fn written(mut self) -> Self {
        while let Some(source_map) = self.file.made_by.clone() {
            let origin = self.origin_in(&*source_map);
            let origin = origin.unwrap_or_else(|| Self::in_file(SourceFile::unread(&self.file.path)));
            self = Self { depth: origin.depth.and(self.depth), ..origin };
        }
        self
    }

    fn origin_in(&self, source_map: &dyn SourceMap) -> Option<Self> {
        let span = self.span?;
        if let Some(origin) = source_map.origin_at(span) {
            return Some(origin);
        }
        let (document, object) = self.file.document_at(span.start)?;
        let (mut steps, judged) = way_to(span, object, 0)?;
        steps.reverse();
        let template = helm_source(document.text(&self.file.text));
        source_map.origin(&Made { template, object, judged: &judged, counterparts: None }, &steps.into())
    }
}

/// The steps to the outermost value that stands at `span`, the last first. They may lead into YAML inside a string, so
/// it also gives a copy of the tree in which the strings on the way are parsed.
fn way_to(span: Span, tree: &Tree, unfolded: usize) -> Option<(Vec<Step>, Tree)> {
    if tree.as_text().is_some() {
        let holds_it = unfolded < MAX_UNFOLDED && tree.span.start <= span.start && span.end <= tree.span.end;
        return if holds_it { way_to(span, &tree.embedded()?, unfolded + 1) } else { None };
    }
    let keys = tree.entries().iter().map(|entry| Step::Field(entry.key.clone()));
    for step in keys.chain((0..tree.items().len()).map(Step::Index)) {
        let (child, highlight) = tree.child(&step)?;
        let found = if highlight == span { Some((Vec::new(), child.clone())) } else { way_to(span, child, unfolded) };
        if let Some((mut steps, child)) = found {
            let copy = with_child(tree, &step, child);
            steps.push(step);
            return Some((steps, copy));
        }
    }
    None
}

fn with_child(tree: &Tree, step: &Step, child: Tree) -> Tree {
    if let Step::Index(index) = step {
        let mut items: Vec<Tree> = tree.items().to_vec();
        items.splice(*index..=*index, [child]);
        return Tree { value: Value::List(items), span: tree.span };
    }
    let mut entries: Vec<Entry> = tree.entries().to_vec();
    if let Some(entry) = entries.iter_mut().find(|entry| step.key() == Some(&entry.key)) {
        entry.node = child;
    }
    Tree::of_entries(entries, tree.span)
}

/// The template that `helm template` names in the comments above a document.
pub(super) fn helm_source(document: &str) -> Option<&str> {
    let mut comments = document.lines().take_while(|line| line.is_empty() || line.starts_with('#'));
    comments.find_map(|line| line.strip_prefix("# Source:")).map(str::trim)
}
