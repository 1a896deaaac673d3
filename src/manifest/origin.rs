//! Where a value in a tool's output was written by a person.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::fields::Fields;
use crate::input::{FileError, read_text};
use crate::syntax::{FieldPath, Span, Tree, documents};

/// Beyond this, as in minified JSON, a finding is shown without its source.
const MAX_EXCERPT_BYTES: usize = 16 << 10;

/// The text of a file that findings may point into.
#[derive(Default)]
pub struct SourceFile {
    pub path: PathBuf,
    pub text: String,
    line_starts: OnceLock<Vec<usize>>,
    trees: OnceLock<Vec<Tree>>,
}

/// The inputs of a tool, which can say where a part of its output came from.
pub trait SourceMap: Send + Sync {
    /// `None` if not even a file can be named.
    fn origin(&self, made: &Made<'_>, path: &FieldPath) -> Option<SourcePlace>;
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
pub struct SourcePlace {
    pub file: Arc<SourceFile>,
    /// `None` if only the file is known.
    pub span: Option<Span>,
    /// How many layers lie over the one that holds the value. `None` if the value itself was not found.
    pub depth: Option<usize>,
}

impl SourceFile {
    pub fn new(path: &Path, text: String) -> Self {
        Self { path: path.to_owned(), text, line_starts: OnceLock::new(), trees: OnceLock::new() }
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
        self.trees.get_or_init(|| documents(&self.text).flatten().map(|(_, tree)| tree).collect())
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
}
