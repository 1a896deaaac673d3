//! Turns the field paths of a finding into places in the files that people edit.

use std::path::Path;
use std::sync::Arc;

use super::fields::Fields;
use super::origin::{Counterparts, helm_source};
use super::{Made, Manifest, ManifestFile, SourceFile, SourcePlace, excerpt};
use crate::check::Place;
use crate::input::{STDIN, display_name};
use crate::syntax::{Document, FieldPath, Span, Step, Tree};
use crate::text::Str;

/// Where a finding stands in a file.
#[derive(Clone, Debug)]
pub struct Location {
    pub file: String,
    /// False for standard input, which cannot be annotated.
    pub is_a_file: bool,
    /// The chart template that `helm template` says the document came from.
    pub template: Option<String>,
    pub span: Span,
    /// The span holds the offending value, and not only a template or an object that leads to it.
    pub is_exact: bool,
    /// The mark of the main offending value comes first.
    pub marks: Vec<Mark>,
    /// The whole lines that hold the marks, and the number of the first. What was not judged is masked.
    pub excerpt: Option<(u32, String)>,
    /// The marks that are in other files.
    pub elsewhere: Vec<Location>,
    /// If a tool made the object, the same finding in its output.
    pub rendered: Option<Box<Location>>,
}

/// A place of a finding, as a span of text.
#[derive(Clone, Debug)]
pub struct Mark {
    pub span: Span,
    pub label: String,
    /// Whether the mark is on an offending value, rather than shown only as context.
    pub is_at_fault: bool,
    /// The scalar that the finding is about, and its key. They may be shown wherever they were written.
    pub(super) blamed: Vec<Str>,
    /// It is a whole line of a chart's template.
    pub(super) is_template_line: bool,
}

impl Location {
    /// The first mark gives the span. Without marks, it is the top of the file.
    fn new(source: &SourceFile, trees: &[Tree], marks: Vec<Mark>) -> Self {
        let span = marks.first().map_or(Span::START, |mark| mark.span);
        let lines = || marks.iter().map(|mark| mark.span.start.line);
        let excerpt = lines().min().zip(lines().max()).and_then(|(first, last)| {
            let only_main = || Some((span.start.line, source.lines(span.start.line, span.start.line)?));
            source.lines(first, last).map(|lines| (first, lines)).or_else(only_main)
        });
        Self {
            file: display_name(&source.path),
            is_a_file: source.path != Path::new(STDIN),
            template: None,
            span,
            is_exact: true,
            excerpt: excerpt.map(|(first, lines)| (first, excerpt::masked(lines, first, trees, &marks))),
            marks,
            elsewhere: Vec::new(),
            rendered: None,
        }
    }

    /// Every mark but the main one, each with its file.
    pub fn other_marks(&self) -> impl Iterator<Item = (&str, &Mark)> {
        let files = [self].into_iter().chain(&self.elsewhere);
        let all = files.flat_map(|at| at.marks.iter().map(|mark| (at.file.as_str(), mark)));
        all.skip(self.marks.len().min(1))
    }
}

impl Mark {
    /// `judged` is the tree that the place's path refers to.
    fn of(place: &Place, span: Span, judged: &Tree) -> Self {
        let value = judged.at(&place.path).and_then(Tree::as_written);
        let key = place.path.steps().last().and_then(Step::key);
        let blamed = value.into_iter().chain(key).map(Str::from).collect();
        Self { span, label: place.label.clone(), is_at_fault: place.is_at_fault, blamed, is_template_line: false }
    }
}

/// Locates findings in one file. It parses a document again, since few have findings and no trees are kept.
pub struct Locator<'a> {
    file: &'a ManifestFile,
    source: Option<Arc<SourceFile>>,
    /// The document that was last asked for.
    parsed: Option<(&'a Document, Tree)>,
    /// The placement fields of the manifest that was last asked for.
    fields: Option<(&'a Manifest, Fields)>,
    counterparts: Counterparts,
}

impl<'a> Locator<'a> {
    pub fn new(file: &'a ManifestFile) -> Self {
        Self { file, source: None, parsed: None, fields: None, counterparts: Counterparts::default() }
    }

    /// The tree of a manifest as it was written.
    pub fn tree(&mut self, manifest: &'a Manifest) -> Option<&Tree> {
        if self.source.is_none() {
            self.source = self.file.source();
        }
        let document = &manifest.document;
        if self.parsed.as_ref().is_none_or(|(known, _)| *known != document) {
            self.parsed = Some((document, document.reread(&self.source.as_ref()?.text)?));
        }
        self.parsed.as_ref()?.1.at(&manifest.path)
    }

    /// The text of a manifest's document, once its tree has been asked for.
    pub fn text(&self, manifest: &Manifest) -> &str {
        manifest.document.text(self.source.as_ref().map_or("", |source| &source.text))
    }

    /// `None` if the file has changed since it was read.
    pub fn locate(&mut self, manifest: &'a Manifest, places: &[Place]) -> Option<Location> {
        let are_fields_known = self.fields.as_ref().is_some_and(|(known, _)| std::ptr::eq(*known, manifest));
        let object = self.tree(manifest)?;
        if !are_fields_known {
            self.fields = manifest.has_fields().then(|| (manifest, Fields::find(object)));
        }
        let object = self.parsed.as_ref()?.1.at(&manifest.path)?;
        let judged = self.fields.as_ref().map_or(object, |(_, fields)| &fields.tree);
        let template = helm_source(self.text(manifest));

        let mark = |place: &Place| Mark::of(place, place.span.unwrap_or_else(|| judged.locate(&place.path)), judged);
        let mut location =
            Location::new(self.source.as_ref()?, std::slice::from_ref(object), places.iter().map(mark).collect());
        if let Some(source_map) = &self.file.source_map {
            let counterparts = manifest.has_fields().then_some(&self.counterparts);
            let made = Made { template, object, judged, counterparts };
            // A key that was replaced has no path of its own.
            let places = places.iter().filter(|place| place.span.is_none());
            let origin =
                |place: &Place| source_map.origin(&made, &traceable(&place.path, judged)).map(SourcePlace::written);
            if let Some(written) =
                at_origins(places.filter_map(|place| Some((place, origin(place)?))).collect(), judged)
            {
                location = Location { rendered: Some(Box::new(location)), ..written };
            }
        }
        Some(Location { template: template.map(str::to_owned), ..location })
    }
}

/// The path to trace: for a field that is not written, its nearest written ancestor, such as a `strategy` without
/// limits. A whole `spec` is too broad for that.
fn traceable(path: &FieldPath, object: &Tree) -> FieldPath {
    let written = path.ancestors().take_while(|around| object.at(around).is_some()).last();
    written.filter(|around| around.steps().last().and_then(Step::key) != Some("spec")).unwrap_or_else(|| path.clone())
}

fn at_origins(mut origins: Vec<(&Place, SourcePlace)>, judged: &Tree) -> Option<Location> {
    let main = origins.remove(main_origin(&origins)?);
    let is_exact = main.1.depth.is_some();
    origins.retain(|(_, origin)| origin.span.is_some());
    origins.insert(0, main);
    let mut by_file: Vec<(Arc<SourceFile>, Vec<Mark>)> = Vec::new();
    for (place, SourcePlace { file, span, .. }) in origins {
        let is_template_line = file.path.iter().any(|part| part == "templates");
        let mark = span.map(|span| Mark { is_template_line, ..Mark::of(place, span, judged) });
        match by_file.iter_mut().find(|(known, _)| known.path == file.path) {
            Some((_, marks)) => marks.extend(mark),
            None => by_file.push((file, mark.into_iter().collect())),
        }
    }
    let mut locations = by_file.into_iter().map(|(file, marks)| Location::new(&file, file.trees(), marks));
    let main = locations.next()?;
    Some(Location { elsewhere: locations.collect(), is_exact, ..main })
}

/// Picks the main place: the offending value in the topmost layer, since the layers below were fine without it. A
/// context place is picked if it lies inside the first place, or if the first is not written anywhere.
fn main_origin(origins: &[(&Place, SourcePlace)]) -> Option<usize> {
    let (first, of_first) = origins.first()?;
    let mut ranked = Vec::new();
    for (index, (place, origin)) in origins.iter().enumerate() {
        let is_inside_first = index > 0 && place.path.below(&first.path).is_some();
        if let Some(depth) = origin.depth
            && (place.is_at_fault || is_inside_first || of_first.depth.is_none())
        {
            ranked.push((!is_inside_first, depth, index));
        }
    }
    Some(ranked.into_iter().min().map_or(0, |(.., index)| index))
}
