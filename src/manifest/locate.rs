//! Turns the field paths of a finding into places in its file.

use std::borrow::Cow;

use super::{Manifest, ManifestFile};
use crate::check::Place;
use crate::input::display_name;
use crate::model::list_items;
use crate::syntax::{Document, Span, Tree};

/// Beyond this, as in minified JSON, a finding is shown without its source.
const MAX_EXCERPT_BYTES: usize = 16 << 10;

/// Where a finding stands in its file.
#[derive(Clone, Debug)]
pub struct Location {
    pub file: String,
    /// The chart template that `helm template` says the document came from.
    pub template: Option<String>,
    pub span: Span,
    /// The main culprit first.
    pub marks: Vec<Mark>,
    /// The whole lines that hold the marks, and the number of the first.
    pub excerpt: Option<(u32, String)>,
}

/// A place of a finding, as a span of text.
#[derive(Clone, Debug)]
pub struct Mark {
    pub span: Span,
    pub label: String,
    /// It is at fault itself, and not shown only to explain.
    pub is_culprit: bool,
}

/// Few objects have findings, so their trees are read again instead of all being kept.
pub struct Locator<'a> {
    file: &'a ManifestFile,
    text: Option<Cow<'a, str>>,
    line_starts: Vec<usize>,
    /// The document that was last asked for.
    parsed: Option<(&'a Document, Tree)>,
}

impl<'a> Locator<'a> {
    pub fn new(file: &'a ManifestFile) -> Self {
        Self { file, text: None, line_starts: Vec::new(), parsed: None }
    }

    /// The tree of a manifest as it was written.
    pub fn tree(&mut self, manifest: &'a Manifest) -> Option<&Tree> {
        if self.text.is_none() {
            self.text = self.file.text();
        }
        let document = &manifest.document;
        if self.parsed.as_ref().is_none_or(|(known, _)| *known != document) {
            self.parsed = Some((document, document.reread(self.text.as_deref()?)?));
        }
        let (_, tree) = self.parsed.as_ref()?;
        manifest.item.map_or(Some(tree), |index| list_items(tree)?.get(index))
    }

    /// The text of a manifest's document, once its tree has been asked for.
    pub fn text(&self, manifest: &Manifest) -> &str {
        manifest.document.text(self.text.as_deref().unwrap_or_default())
    }

    /// `None` if the file has changed since it was read.
    pub fn locate(&mut self, manifest: &'a Manifest, places: &[Place]) -> Option<Location> {
        let tree = self.tree(manifest)?;
        let mark = |place: &Place| Mark {
            span: place.span.unwrap_or_else(|| tree.locate(&place.path)),
            label: place.label.clone(),
            is_culprit: place.is_culprit,
        };
        let marks: Vec<Mark> = places.iter().map(mark).collect();
        let span = marks.first()?.span;
        let first_line = marks.iter().map(|mark| mark.span.start.line).min()?;
        let last_line = marks.iter().map(|mark| mark.span.start.line).max()?;
        let excerpt = self.lines(first_line, last_line).or_else(|| self.lines(span.start.line, span.start.line));
        let template = helm_source(self.text(manifest));
        Some(Location { file: display_name(&self.file.path), template, span, marks, excerpt })
    }

    fn lines(&mut self, first: u32, last: u32) -> Option<(u32, String)> {
        let text = self.text.as_deref()?;
        if self.line_starts.is_empty() {
            self.line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        }
        let start = *self.line_starts.get((first as usize).checked_sub(1)?)?;
        let end = self.line_starts.get(last as usize).copied().unwrap_or(text.len());
        Some((first, text.get(start..end).filter(|lines| lines.len() <= MAX_EXCERPT_BYTES)?.into()))
    }
}

/// The template that `helm template` names in the comments above a document.
fn helm_source(document: &str) -> Option<String> {
    let mut comments = document.lines().take_while(|line| line.is_empty() || line.starts_with('#'));
    comments.find_map(|line| line.strip_prefix("# Source:")).map(|name| name.trim().to_owned())
}
