//! Finds the placement fields among a chart's values that are in nothing that it renders.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::files::ChartFiles;
use super::template::{Reference, has_word};
use super::values::{Source, Values};
use super::{Build, Overrides};
use crate::manifest::shapes::{has_placeholder, has_shape_of, is_switched_off};
use crate::manifest::{Manifest, ManifestFile, SourceFile};
use crate::model::fields::AFFINITIES;
use crate::model::{Kind, Object, TypeMeta, UnusedValue, resembled};
use crate::render::tool::Failure;
use crate::syntax::{FieldPath, FlowYaml, Scalar, Step, Tree, Value, documents};

/// A rendered field whose name has one of these is about placement, be it a pod's or an operator's.
const PLACING_WORDS: [&str; 7] = ["selector", "affinity", "toleration", "spread", "classname", "scheduler", "node"];

/// One such field, and the file that it is written in.
pub struct Unused {
    file: Arc<SourceFile>,
    value: UnusedValue,
}

/// A part of a field that reaches a pod as a whole or not at all: a label, an element of a list, a name.
struct Piece {
    path: FieldPath,
    text: String,
    /// A chart may change its form, as from a selector to an affinity, but keeps these.
    words: Vec<String>,
}

/// The fields of one build. `output` is what it has rendered.
pub fn find(values: &Values, files: &ChartFiles, output: &str) -> Vec<Unused> {
    let fields = placement_fields(values);
    if fields.is_empty() {
        return Vec::new();
    }
    let rendered = Rendered::of(output);
    let mut references: Vec<Reference<'_>> = Vec::new();
    for part in &files.0 {
        references.extend(part.templates.values().flat_map(|input| Reference::all_in(&input.file.text, &part.scope)));
    }
    let mut unused = Vec::new();
    for (path, field, value) in fields {
        let is_named = references.iter().any(|reference| reference.touches(path.steps()));
        let is_off = || is_for_an_absent_component(&path, values, files, output);
        for piece in pieces(field, &path, value).into_iter().filter(|piece| !rendered.has(&piece.words)) {
            // Defaults are there for every mode of a chart, so they are only wrong where no template names them.
            let file = match values.written(&piece.path).map(|written| written.source) {
                Some(Source::User(file)) if !(is_named && is_off()) => file,
                Some(Source::Chart(file)) if !is_named && !is_off() => file,
                _ => continue,
            };
            let read_at = read_at(field, &path, &references, values);
            unused.push(Unused { file, value: UnusedValue { path, field, lost: piece.text, is_named, read_at } });
            break;
        }
    }
    unused
}

/// Each with the field that it is, or is a misspelling of.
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

fn pieces(field: &str, path: &FieldPath, value: &Tree) -> Vec<Piece> {
    let piece = |step: Option<Step>, part: &Tree| {
        let mut words = Vec::new();
        collect_words(part, false, &mut words);
        let text = match step.as_ref().and_then(Step::key) {
            Some(key) if field == "nodeSelector" => {
                words.push(key.into());
                format!("{key}={}", part.as_written().unwrap_or_default())
            }
            _ => FlowYaml::of(part).to_string(),
        };
        words.retain(|word| !has_placeholder(word));
        Piece { path: step.into_iter().fold(path.clone(), FieldPath::step), text, words }
    };
    let mut pieces = Vec::new();
    for (index, item) in value.items().iter().enumerate() {
        pieces.push(piece(Some(Step::Index(index)), item));
    }
    for entry in value.entries() {
        if field != "affinity" || entry.node.as_map().is_some() {
            pieces.push(piece(Some(Step::Field(entry.key.clone())), &entry.node));
        }
    }
    if value.as_text().is_some() {
        pieces.push(piece(None, value));
    }
    pieces
}

/// The scalars at or below a value, as Helm prints them.
fn collect_words(value: &Tree, with_keys: bool, words: &mut Vec<String>) {
    match &value.value {
        Value::Scalar(Scalar::Null, _) => {}
        Value::Scalar(Scalar::Text, text) => words.push(text.as_str().into()),
        Value::Scalar(..) => words.push(value.to_json().to_string()),
        Value::List(items) => {
            for item in items {
                collect_words(item, with_keys, words);
            }
        }
        Value::Map(map) => {
            for entry in map.entries() {
                words.extend(with_keys.then(|| entry.key.to_string()));
                collect_words(&entry.node, with_keys, words);
            }
        }
    }
}

/// The places of the output to which a placement field may have gone.
#[derive(Default)]
struct Rendered {
    /// The words of each field that is about placement, and the fields that have a word.
    fields: Vec<HashSet<String>>,
    with_word: HashMap<String, Vec<usize>>,
    /// An operator's chart passes the fields of its pods on in a configuration file or an argument.
    texts: Vec<String>,
}

impl Rendered {
    fn of(output: &str) -> Self {
        let mut rendered = Self::default();
        for (_, tree) in documents(output).flatten() {
            if tree.text_at("kind") != Some("CustomResourceDefinition") {
                rendered.add(&tree);
            }
        }
        rendered
    }

    fn add(&mut self, value: &Tree) {
        self.texts.extend(value.as_text().filter(|text| text.contains([':', '='])).map(str::to_owned));
        for item in value.items() {
            self.add(item);
        }
        // An environment variable has its name beside its value.
        let name = value.text_at("name").filter(|_| value.get("value").is_some());
        for entry in value.entries() {
            if is_placing(&entry.key) || name.is_some_and(is_placing) {
                self.add_field(&entry.node);
            }
            self.add(&entry.node);
        }
    }

    fn add_field(&mut self, value: &Tree) {
        let mut words = Vec::new();
        collect_words(value, true, &mut words);
        let words: HashSet<String> = words.into_iter().collect();
        for word in &words {
            self.with_word.entry(word.clone()).or_default().push(self.fields.len());
        }
        self.fields.push(words);
    }

    /// Whether one place has all these words.
    fn has(&self, words: &[String]) -> bool {
        let candidates = words.iter().map(|word| self.with_word.get(word).map_or(&[][..], Vec::as_slice));
        let Some(candidates) = candidates.min_by_key(|fields| fields.len()) else { return true };
        candidates.iter().any(|field| words.iter().all(|word| self.fields[*field].contains(word)))
            || self.texts.iter().any(|text| words.iter().all(|word| word.is_empty() || has_word(text, word)))
    }
}

fn is_placing(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    PLACING_WORDS.iter().any(|word| name.contains(word))
}

/// Whether a value is for a component that is switched off, or for a subchart that has rendered nothing.
fn is_for_an_absent_component(path: &FieldPath, values: &Values, files: &ChartFiles, output: &str) -> bool {
    let is_silent_subchart = |scope: &[String]| {
        !scope.is_empty()
            && scope.iter().zip(path.steps()).all(|(key, step)| step.key() == Some(key))
            && !output.contains(&format!("/charts/{}/", scope.join("/charts/")))
    };
    path.ancestors().filter_map(|around| values.merged.at(&around)).any(is_switched_off)
        || files.0.iter().any(|part| is_silent_subchart(&part.scope))
}

/// The other values under which the chart takes such a field, those nearest to `path` first.
fn read_at(field: &str, path: &FieldPath, references: &[Reference<'_>], values: &Values) -> Vec<String> {
    let mut paths: BTreeSet<String> = BTreeSet::new();
    for name in [field].into_iter().chain(AFFINITIES.contains(&field).then_some("affinity")) {
        paths.extend(references.iter().filter_map(|reference| reference.up_to(name)));
        paths.extend(values.defaults_named(name));
    }
    let own = path.to_string();
    paths.remove(&own);
    let shared_keys =
        |other: &str| own.split('.').zip(other.split('.')).take_while(|(ours, theirs)| ours == theirs).count();
    let mut paths: Vec<String> = paths.into_iter().collect();
    paths.sort_by_key(|other| (Reverse(shared_keys(other)), other.matches('.').count()));
    paths
}

/// The unused fields of all builds, each in its values file.
///
/// `--values` go to every chart, so one of theirs is unused only if every chart was built and none has a use for it.
pub fn unused_values(builds: &[Result<Build, Failure>], overrides: &Overrides, namespace: &str) -> Vec<ManifestFile> {
    let is_for_all = |unused: &Unused| overrides.files.iter().any(|file| Arc::ptr_eq(file, &unused.file));
    let mut misses: HashMap<&FieldPath, usize> = HashMap::default();
    for unused in builds.iter().flatten().flat_map(|build| &build.unused).filter(|unused| is_for_all(unused)) {
        *misses.entry(&unused.value.path).or_default() += 1;
    }
    let mut files = Vec::new();
    for build in builds.iter().flatten() {
        for unused in &build.unused {
            if !is_for_all(unused) || misses.remove(&unused.value.path) == Some(builds.len()) {
                files.extend(as_file(unused, &build.chart_name, namespace));
            }
        }
    }
    files
}

fn as_file(Unused { file, value }: &Unused, chart_name: &str, namespace: &str) -> Option<ManifestFile> {
    let type_meta = TypeMeta { kind: Kind::Custom, api_version: "helm.sh/v2".into(), kind_name: "Chart".into() };
    let chart = Object { type_meta, ..Object::named(Kind::Custom, namespace, chart_name) };
    let (document, _) = documents(&file.text).flatten().filter(|(_, tree)| tree.at(&value.path).is_some()).last()?;
    Some(ManifestFile::holding(file.clone(), vec![Manifest::of_values(chart, document, vec![value.clone()])]))
}
