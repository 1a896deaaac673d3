//! Finds placement fields in a chart's values that have no effect: those that are never rendered, and duplicate keys.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::files::ChartFiles;
use super::reach::{Rendered, pieces};
use super::readers::Readers;
use super::values::{Source, Values, Written};
use super::{ChartOutput, Inputs, Release};
use crate::manifest::shapes::{has_shape_of, is_switched_off};
use crate::manifest::{Manifest, ManifestFile, SourceFile, SourcePlace};
use crate::model::fields::AFFINITIES;
use crate::model::{Object, ParseIssues, UnusedValue, resembled};
use crate::syntax::{FieldPath, Span, Step, Tree};

/// The most paths that are considered for the hint about where a chart reads a field.
const MAX_PLACES: usize = 200;

/// Whether one build has used a placement field of its values.
pub struct ValueUse {
    /// The path of a label or an element of the field.
    piece: FieldPath,
    /// Where that is written.
    place: SourcePlace,
    /// `None` if it is used.
    unused: Option<UnusedValue>,
}

/// What became of each placement field that a person has set. `output` is what the build rendered.
pub fn find(Inputs { chart, values }: &Inputs, output: &str) -> Vec<ValueUse> {
    let files = chart.files();
    let rendered = LazyCell::new(|| Rendered::of(output));
    let readers = LazyCell::new(|| Readers::of(files));
    let silent_subcharts = LazyCell::new(|| silent_subcharts(files, output));
    let mut places: HashMap<&str, BTreeSet<String>> = HashMap::default();
    let mut uses = Vec::new();
    for (path, field, value) in placement_fields(values) {
        for piece in pieces(field, &path, value) {
            let Some(Written { source, span, .. }) = values.written(&piece.path) else { continue };
            let place = match &source {
                Source::User(file) | Source::Chart(file) => SourcePlace::at(file.clone(), span),
                Source::Setting => SourcePlace::in_file(chart.file.clone()),
                Source::Subchart(_) | Source::PackedSubchart => continue,
            };
            let (own, passed_on) = &*rendered;
            if own.has(&piece) {
                uses.push(ValueUse { piece: piece.path, place, unused: None });
                continue;
            }
            // The release that gets it decides.
            if passed_on.has(&piece) {
                continue;
            }
            let may_be_read = readers.may_read(&path);
            let is_off = is_for_an_absent_component(&path, values, &silent_subcharts);
            let is_lost = match source {
                // Defaults are there for every mode of a chart, so they are only wrong where no template reads them.
                Source::Chart(_) => !may_be_read && !is_off,
                _ => !(may_be_read && is_off),
            };
            let unused = is_lost.then(|| {
                let all = places.entry(field).or_insert_with(|| places_of(field, &readers, values));
                let read_at = nearest_first(&path, all);
                let span = place.span.and(values.span_around(&piece.path, &path));
                UnusedValue { path: path.clone(), field, lost: piece.text, may_be_read, span, read_at }
            });
            uses.push(ValueUse { piece: piece.path, place, unused });
        }
    }
    uses
}

/// The placement fields among the values, each with its correctly spelled name.
fn placement_fields(values: &Values) -> Vec<(FieldPath, &'static str, &Tree)> {
    let mut fields: Vec<(FieldPath, &'static str, &Tree)> = Vec::new();
    values.walk(&mut |steps, value| {
        let is_inside_the_last = fields.last().is_some_and(|(last, ..)| steps.starts_with(last.steps()));
        if let Some((field, _)) = steps.last().and_then(Step::key).and_then(resembled)
            && !is_inside_the_last
            && has_shape_of(field, value)
        {
            fields.push((FieldPath::from(steps.to_vec()), field, value));
        }
    });
    fields
}

/// The scopes of the subcharts that have rendered nothing.
fn silent_subcharts<'a>(files: &'a ChartFiles, output: &str) -> Vec<&'a [String]> {
    let scopes = files.0.iter().map(|part| part.scope.as_slice()).filter(|scope| !scope.is_empty());
    scopes.filter(|scope| !output.contains(&format!("/charts/{}/", scope.join("/charts/")))).collect()
}

fn is_for_an_absent_component(path: &FieldPath, values: &Values, silent_subcharts: &[&[String]]) -> bool {
    let is_within = |scope: &&[String]| scope.iter().zip(path.steps()).all(|(key, step)| step.key() == Some(key));
    path.ancestors().filter_map(|around| values.merged.at(&around)).any(is_switched_off)
        || silent_subcharts.iter().any(is_within)
}

/// The values under which the chart takes such a field.
fn places_of(field: &str, readers: &Readers<'_>, values: &Values) -> BTreeSet<String> {
    let mut places: BTreeSet<String> = BTreeSet::new();
    for name in [field].into_iter().chain(AFFINITIES.contains(&field).then_some("affinity")) {
        places.extend(readers.named(name));
        places.extend(values.defaults_named(name));
    }
    places
}

/// The `places` other than `path`, those with the longest common prefix first.
fn nearest_first(path: &FieldPath, places: &BTreeSet<String>) -> Vec<String> {
    let own = path.to_string();
    let shared_keys =
        |other: &str| own.split('.').zip(other.split('.')).take_while(|(ours, theirs)| ours == theirs).count();
    let mut others: Vec<String> = places.iter().filter(|place| **place != own).take(MAX_PLACES).cloned().collect();
    others.sort_by_key(|other| (Reverse(shared_keys(other)), other.matches('.').count()));
    others
}

/// What tells a piece of a field from all others, whichever build has met it.
#[derive(PartialEq, Eq, Hash)]
enum PieceId {
    Written(PathBuf, u32, u32),
    /// `--set` goes to every chart.
    Set(String),
}

/// For each build, the files that have its unused or duplicate placement fields.
///
/// Several charts may share a values file. A field is unused only if none of them uses it, and none of those
/// that `failed` to be built gets it.
pub fn lost_values(builds: &[&ChartOutput], failed: &[&Release]) -> Vec<Vec<ManifestFile>> {
    let is_any_unused = builds.iter().flat_map(|build| &build.uses).any(|it| it.unused.is_some());
    let uses = |build: &ChartOutput| -> Vec<(PieceId, SourcePlace, Option<UnusedValue>)> {
        build.uses.iter().filter(|_| is_any_unused).filter_map(ValueUse::as_written).collect()
    };
    let all: Vec<_> = builds.iter().map(|build| uses(build)).collect();
    let unbuilt = failed.iter().filter(|_| is_any_unused).flat_map(|release| may_use(release));
    let in_doubt: Vec<_> = unbuilt.filter_map(|it| it.as_written()).collect();
    let used: HashSet<&PieceId> =
        all.iter().flatten().chain(&in_doubt).filter(|(.., unused)| unused.is_none()).map(|(id, ..)| id).collect();

    let mut reported: HashSet<(&PieceId, &FieldPath)> = HashSet::default();
    let mut checked: HashSet<&Path> = HashSet::default();
    let mut lost = Vec::new();
    for (build, uses) in builds.iter().zip(&all) {
        let owner = build.owner_of_values();
        let mut files = Vec::new();
        let mut last_field: Option<&FieldPath> = None;
        for (id, place, unused) in uses {
            let Some(unused) = unused else { continue };
            if !used.contains(id) && reported.insert((id, &unused.path)) && last_field != Some(&unused.path) {
                last_field = Some(&unused.path);
                files.extend(unused_in(&place.file, unused.clone(), &owner));
            }
        }
        for file in build.values_files().filter(|file| checked.insert(&file.path)) {
            files.extend(duplicates_in(file, &owner));
        }
        lost.push(files);
    }
    lost
}

/// A release that was not built may use any of its values.
fn may_use(release: &Release) -> Vec<ValueUse> {
    let values = Values::new(release, &ChartFiles(Vec::new()));
    let mut uses = Vec::new();
    for piece in placement_fields(&values).into_iter().flat_map(|(path, field, value)| pieces(field, &path, value)) {
        let Some(Written { source, span, .. }) = values.written(&piece.path) else { continue };
        let place =
            source.file().map_or(SourcePlace::in_file(Arc::default()), |file| SourcePlace::at(file.clone(), span));
        uses.push(ValueUse { piece: piece.path, place, unused: None });
    }
    uses
}

impl ValueUse {
    /// With the places in the files that a person wrote. `None` if those cannot be found.
    fn as_written(&self) -> Option<(PieceId, SourcePlace, Option<UnusedValue>)> {
        let Some(span) = self.place.span else {
            return Some((PieceId::Set(self.piece.to_string()), self.place.clone(), self.unused.clone()));
        };
        let written = |span: Span| SourcePlace::at(self.place.file.clone(), span).written();
        let place = Some(written(span)).filter(|place| place.depth.is_some())?;
        let start = place.span?.start;
        let mut unused = self.unused.clone();
        if let Some(UnusedValue { span: Some(span), .. }) = &mut unused {
            let field =
                Some(written(*span)).filter(|field| field.file.path == place.file.path && field.depth.is_some());
            *span = field.unwrap_or(place.clone()).span?;
        }
        Some((PieceId::Written(place.file.path.clone(), start.line, start.column), place, unused))
    }
}

fn unused_in(file: &Arc<SourceFile>, value: UnusedValue, owner: &Object) -> Option<ManifestFile> {
    let (document, _) = file.document_at(value.span.unwrap_or(Span::START).start)?;
    let issues = ParseIssues::of_values(&Tree::empty(), vec![value]);
    Some(ManifestFile::holding(file.clone(), vec![Manifest::of_values(owner.clone(), document.clone(), issues)]))
}

fn duplicates_in(file: &Arc<SourceFile>, owner: &Object) -> Option<ManifestFile> {
    let mut manifests = Vec::new();
    for (document, tree) in file.documents() {
        let issues = ParseIssues::of_values(tree, Vec::new());
        if !issues.is_empty() {
            manifests.push(Manifest::of_values(owner.clone(), document.clone(), issues));
        }
    }
    (!manifests.is_empty()).then(|| ManifestFile::holding(file.clone(), manifests))
}
