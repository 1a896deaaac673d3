//! Finds placement fields in a chart's values that have no effect: those that are never rendered, and duplicate keys.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::files::ChartFiles;
use super::reach::{Rendered, pieces};
use super::readers::Readers;
use super::values::{Source, Values};
use super::{Build, Inputs, Overrides};
use crate::manifest::shapes::{has_shape_of, is_switched_off};
use crate::manifest::{Manifest, ManifestFile, SourceFile};
use crate::model::fields::AFFINITIES;
use crate::model::{Kind, Object, ParseIssues, TypeMeta, UnusedValue, resembled};
use crate::syntax::{FieldPath, Step, Tree, documents};
use crate::templating::tool::Failure;

/// The most paths that are considered for the hint about where a chart reads a field.
const MAX_PLACES: usize = 200;

/// One unused field, and the file that it is reported in.
pub struct Unused {
    file: Arc<SourceFile>,
    /// It is from `--values` or `--set`, which go to every chart.
    is_for_all: bool,
    value: UnusedValue,
}

/// The unused fields of one build. `output` is what it rendered.
pub fn find(Inputs { chart, files, values }: &Inputs, output: &str) -> Vec<Unused> {
    let rendered = LazyCell::new(|| Rendered::of(output));
    let readers = LazyCell::new(|| Readers::of(files));
    let silent_subcharts = LazyCell::new(|| silent_subcharts(files, output));
    let mut places: HashMap<&str, BTreeSet<String>> = HashMap::default();
    let mut unused = Vec::new();
    for (path, field, value) in placement_fields(values) {
        for piece in pieces(field, &path, value).into_iter().filter(|piece| !rendered.has(piece)) {
            let may_be_read = readers.may_read(&path);
            let is_off = is_for_an_absent_component(&path, values, &silent_subcharts);
            let is_wanted_now = !(may_be_read && is_off);
            let (file, is_for_all, is_a_setting) = match values.written(&piece.path).map(|written| written.source) {
                Some(Source::User(file)) if is_wanted_now => (file, true, false),
                Some(Source::Setting) if is_wanted_now => (chart.0.clone(), true, true),
                // Defaults are there for every mode of a chart, so they are only wrong where no template reads them.
                Some(Source::Chart(file)) if !may_be_read && !is_off => (file, false, false),
                _ => continue,
            };
            let read_at =
                nearest_first(&path, places.entry(field).or_insert_with(|| places_of(field, &readers, values)));
            let value = UnusedValue { path, field, lost: piece.text, may_be_read, is_a_setting, read_at };
            unused.push(Unused { file, is_for_all, value });
            break;
        }
    }
    unused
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

/// A `ManifestFile` for each values file that has an unused or duplicate placement field.
///
/// A value from `--values` or `--set` is unused only if every chart was built and none uses it.
pub fn lost_values(builds: &[Result<Build, Failure>], overrides: &Overrides, namespace: &str) -> Vec<ManifestFile> {
    let mut misses: HashMap<&FieldPath, usize> = HashMap::default();
    for unused in builds.iter().flatten().flat_map(|build| &build.unused).filter(|unused| unused.is_for_all) {
        *misses.entry(&unused.value.path).or_default() += 1;
    }
    let mut lost = Vec::new();
    for (index, build) in builds.iter().flatten().enumerate() {
        let is_first = index == 0;
        let is_lost = |unused: &&Unused| {
            !unused.is_for_all || (is_first && misses.get(&unused.value.path) == Some(&builds.len()))
        };
        let user_files = overrides.files.iter().filter(|_| is_first);
        for file in build.own_files.iter().chain(user_files) {
            let in_file = build.unused.iter().filter(is_lost).filter(|unused| Arc::ptr_eq(&unused.file, file));
            lost.extend(as_file(
                file,
                in_file.map(|unused| unused.value.clone()).collect(),
                &build.chart_name,
                namespace,
            ));
        }
    }
    lost
}

fn as_file(
    file: &Arc<SourceFile>,
    mut unused: Vec<UnusedValue>,
    chart_name: &str,
    namespace: &str,
) -> Option<ManifestFile> {
    if unused.is_empty() && file.trees().iter().all(|tree| ParseIssues::of_values(tree, Vec::new()).is_empty()) {
        return None;
    }
    let type_meta = TypeMeta { kind: Kind::Custom, api_version: "helm.sh/v2".into(), kind_name: "Chart".into() };
    let chart = Object { type_meta, ..Object::named(Kind::Custom, namespace, chart_name) };
    let mut manifests = Vec::new();
    for (document, tree) in documents(&file.text).flatten() {
        let is_here = |value: &mut UnusedValue| value.is_a_setting || tree.at(&value.path).is_some();
        let issues = ParseIssues::of_values(&tree, unused.extract_if(.., is_here).collect());
        manifests.push(Manifest::of_values(chart.clone(), document, issues));
    }
    Some(ManifestFile::holding(file.clone(), manifests))
}
