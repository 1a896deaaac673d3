//! Turns the field paths of a finding into places in its file.

use std::borrow::Cow;

use super::{Manifest, ManifestFile};
use crate::input::display_name;
use crate::model::list_items;
use crate::rules::Place;
use crate::syntax::{Document, Span, Tree};

/// Beyond this, as in minified JSON, a finding is shown without its source.
const MAX_EXCERPT_BYTES: usize = 16 << 10;

#[derive(Clone, Debug)]
pub struct Location {
    pub file: String,
    /// The chart template that `helm template` says the document came from.
    pub template: Option<String>,
    pub span: Span,
    /// Every culprit with its label, the main one first.
    pub marks: Vec<(Span, String)>,
    /// The whole lines that hold the marks, and the number of the first.
    pub excerpt: Option<(u32, String)>,
}

/// Few objects have findings, so their trees are read again instead of all being kept.
pub struct Locator<'a> {
    file: &'a ManifestFile,
    text: Option<Cow<'a, str>>,
    line_starts: Vec<usize>,
    tree: Option<(&'a Document, Tree, Option<String>)>,
}

impl<'a> Locator<'a> {
    pub fn new(file: &'a ManifestFile) -> Self {
        Self { file, text: None, line_starts: Vec::new(), tree: None }
    }

    /// The tree of a manifest as it was written.
    pub fn tree(&mut self, manifest: &'a Manifest) -> Option<&Tree> {
        if self.text.is_none() {
            self.text = self.file.text();
        }
        let (document, text) = (&manifest.document, self.text.as_deref()?);
        if self.tree.as_ref().is_none_or(|(known, ..)| *known != document) {
            let mut comments = document.text(text).lines().take_while(|line| line.is_empty() || line.starts_with('#'));
            let template = comments.find_map(|line| line.strip_prefix("# Source:")).map(|name| name.trim().to_owned());
            self.tree = Some((document, document.reread(text)?, template));
        }
        let (_, tree, _) = self.tree.as_ref()?;
        manifest.item.map_or(Some(tree), |index| list_items(tree)?.get(index))
    }

    /// The text of a manifest's document, once its tree has been asked for.
    pub fn text(&self, manifest: &Manifest) -> &str {
        manifest.document.text(self.text.as_deref().unwrap_or_default())
    }

    pub fn locate(&mut self, manifest: &'a Manifest, places: &[Place]) -> Option<Location> {
        let tree = self.tree(manifest)?;
        let mark = |place: &Place| (place.span.unwrap_or_else(|| tree.locate(&place.path)), place.label.clone());
        let marks: Vec<(Span, String)> = places.iter().map(mark).collect();
        let span = marks.first()?.0;
        let lines = || marks.iter().map(|(span, _)| span.start.line);
        let excerpt =
            self.lines(lines().min()?, lines().max()?).or_else(|| self.lines(span.start.line, span.start.line));
        let template = self.tree.as_ref().and_then(|(.., template)| template.clone());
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
