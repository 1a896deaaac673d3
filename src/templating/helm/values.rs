//! The values of one build, merged as Helm merges them, and the file that each came from.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::files::ChartFiles;
use super::template::without_actions;
use crate::input::{FileError, STDIN};
use crate::manifest::{Operation, SourceFile, split_unescaped};
use crate::model::fields::SELECTING_FIELDS;
use crate::syntax::{Entry, FieldPath, Scalar, Span, Step, SyntaxError, Tree, Value, documents};
use crate::templating::same::{fingerprint, is_same};

/// What the user lays over the values of every chart.
#[derive(Default)]
pub struct Overrides {
    /// Of `--values`. The last wins.
    pub files: Vec<Arc<SourceFile>>,
    /// Of `--set`.
    settings: Vec<String>,
}

/// The values that the templates see.
pub struct Values {
    pub merged: Tree,
    /// In order of precedence, highest first.
    layers: Vec<Layer>,
    /// The paths of the merged values, by `fingerprint`. Built only when a finding is traced.
    by_fingerprint: OnceLock<HashMap<u64, Vec<FieldPath>>>,
}

struct Layer {
    tree: Tree,
    source: Source,
}

/// Who has set a value.
#[derive(Clone)]
pub enum Source {
    /// A file of `--values`.
    User(Arc<SourceFile>),
    Chart(Arc<SourceFile>),
    Subchart(Arc<SourceFile>),
    PackedSubchart,
    /// `--set`.
    Setting,
}

/// Where a value is written.
pub struct Written {
    pub source: Source,
    pub span: Span,
    /// How many layers lie over it.
    pub depth: usize,
}

impl Overrides {
    /// Fails on a file that no chart could be built with.
    pub fn read(files: &[PathBuf], settings: &[String]) -> Result<Self, FileError> {
        let files = files.iter().map(|path| read_values_file(path)).collect::<Result<_, _>>()?;
        Ok(Self { files, settings: settings.to_vec() })
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.settings.is_empty()
    }

    /// The flags for `helm template`.
    pub(super) fn arguments(&self) -> Vec<OsString> {
        let mut args: Vec<OsString> = Vec::new();
        for file in &self.files {
            // Helm would take some names for URLs, and reads the flag as a line of CSV.
            let path = Path::new(".").join(&file.path);
            let text = path.to_string_lossy();
            let is_plain = !text.contains([',', '"', '\n']);
            args.push("--values".into());
            args.push(if is_plain { path.clone().into() } else { format!("\"{}\"", text.replace('"', "\"\"")).into() });
        }
        args.extend(self.settings.iter().map(|setting| format!("--set={setting}").into()));
        args
    }
}

fn read_values_file(path: &Path) -> Result<Arc<SourceFile>, FileError> {
    if path == Path::new(STDIN) || (path.exists() && !path.is_file()) {
        return Err(FileError::new(path, "--values needs a plain file, since both Berth and Helm read it"));
    }
    let file = SourceFile::read(path)?;
    for document in documents(&file.text) {
        let (_, tree) = document.map_err(|error| FileError::at(path, error))?;
        if tree.as_map().is_none() {
            let cause = format!("values must be a map, but this is {}", tree.describe_type());
            return Err(FileError::at(path, SyntaxError::new(tree.span.start, cause)));
        }
    }
    Ok(file)
}

impl Values {
    pub fn new(overrides: &Overrides, files: &ChartFiles) -> Self {
        let mut layers: Vec<Layer> = Vec::new();
        for setting in overrides.settings.iter().flat_map(|text| split_unescaped(text, ',')).rev() {
            layers.extend(tree_of_setting(setting).map(|tree| Layer { tree, source: Source::Setting }));
        }
        for file in overrides.files.iter().rev() {
            layers.extend(layers_of(file, &[], &Source::User(file.clone())));
        }
        for part in &files.0 {
            let Some(input) = &part.values else { continue };
            let source = match (input.is_packed, part.scope.is_empty()) {
                (true, _) => Source::PackedSubchart,
                (false, true) => Source::Chart(input.file.clone()),
                (false, false) => Source::Subchart(input.file.clone()),
            };
            layers.extend(layers_of(&input.file, &part.scope, &source));
        }
        let trees: Vec<&Tree> = layers.iter().map(|layer| &layer.tree).collect();
        Self {
            merged: merged(&trees).unwrap_or(Tree::of_entries(Vec::new(), Span::START)),
            layers,
            by_fingerprint: OnceLock::new(),
        }
    }

    /// The topmost layer that has a value.
    pub fn written(&self, path: &FieldPath) -> Option<Written> {
        let (depth, layer) = self.layers.iter().enumerate().find(|(_, layer)| layer.tree.at(path).is_some())?;
        Some(Written { source: layer.source.clone(), span: layer.tree.locate(path), depth })
    }

    /// The paths of the merged values that equal this one.
    pub fn like<'v>(&'v self, wanted: &'v Tree) -> impl Iterator<Item = &'v FieldPath> {
        let index = self.by_fingerprint.get_or_init(|| {
            let mut index: HashMap<u64, Vec<FieldPath>> = HashMap::default();
            self.walk(&mut |steps, value| index.entry(fingerprint(value)).or_default().push(steps.to_vec().into()));
            index
        });
        let paths = index.get(&fingerprint(wanted)).into_iter().flatten();
        paths.filter(|path| self.merged.at(path).is_some_and(|value| is_same(value, wanted)))
    }

    /// Visits every merged value, with its path.
    pub fn walk<'v>(&'v self, visit: &mut impl FnMut(&[Step], &'v Tree)) {
        walk_from(&self.merged, &mut Vec::new(), visit);
    }

    /// The paths at which the charts' own values have a field of this name, which is how they document it.
    pub fn defaults_named(&self, name: &str) -> Vec<String> {
        let mut paths = Vec::new();
        for layer in self.layers.iter().filter(|layer| !matches!(layer.source, Source::User(_) | Source::Setting)) {
            walk_from(&layer.tree, &mut Vec::new(), &mut |steps, value| {
                let is_a_placeholder = value.entries().is_empty() && value.items().is_empty();
                if is_a_placeholder && steps.last().and_then(Step::key) == Some(name) {
                    paths.push(FieldPath::from(steps.to_vec()).to_string());
                }
            });
        }
        paths
    }
}

impl Source {
    pub fn file(&self) -> Option<&Arc<SourceFile>> {
        match self {
            Self::User(file) | Self::Chart(file) | Self::Subchart(file) => Some(file),
            Self::PackedSubchart | Self::Setting => None,
        }
    }
}

fn walk_from<'v>(value: &'v Tree, trail: &mut Vec<Step>, visit: &mut impl FnMut(&[Step], &'v Tree)) {
    let items = value.items().iter().enumerate().map(|(index, item)| (Step::Index(index), item));
    let entries = value.entries().iter().map(|entry| (Step::Field(entry.key.clone()), &entry.node));
    for (step, child) in items.chain(entries) {
        trail.push(step);
        visit(trail, child);
        walk_from(child, trail, visit);
        trail.pop();
    }
}

/// One layer for each document of a file, the last first, nested under the keys of `scope`.
fn layers_of(file: &SourceFile, scope: &[String], source: &Source) -> Vec<Layer> {
    let mut layers = Vec::new();
    for mut tree in file.trees().iter().rev().cloned() {
        // Some charts take placement fields as strings, to run them through `tpl`.
        tree.edit_values(&mut |key, value| {
            if SELECTING_FIELDS.contains(&key)
                && let Some(parsed) = value.as_text().and_then(|text| value.embedded_as(&without_actions(text)))
            {
                *value = parsed;
            }
        });
        for key in scope.iter().rev() {
            tree = Tree::of_entries(vec![Entry::new(key, Span::START, tree)], Span::START);
        }
        layers.push(Layer { tree, source: source.clone() });
    }
    layers
}

fn tree_of_setting(setting: &str) -> Option<Tree> {
    let (name, text) = setting.split_once('=')?;
    let scalar = match text {
        "null" => Scalar::Null,
        "false" => Scalar::Bool(false),
        _ => Scalar::Text,
    };
    let value = Tree { value: Value::Scalar(scalar, text.into()), span: Span::START };
    Some(Operation::of_setting(name, value, Span::START)?.into_tree())
}

/// Takes what each layer has at one place, the topmost first. Maps merge, a null deletes, and anything else replaces.
fn merged(layers: &[&Tree]) -> Option<Tree> {
    let top = layers.first().filter(|top| !top.is_null())?;
    if top.as_map().is_none() {
        return Some((*top).clone());
    }
    let maps: Vec<&Tree> = layers.iter().copied().take_while(|layer| layer.as_map().is_some()).collect();
    let mut entries = Vec::new();
    for (depth, map) in maps.iter().enumerate() {
        for Entry { key, key_span, .. } in map.entries() {
            if maps.iter().take(depth).all(|above| above.get(key).is_none()) {
                let values: Vec<&Tree> = maps.iter().filter_map(|map| map.get(key)).collect();
                entries.extend(merged(&values).map(|value| Entry::new(key, *key_span, value)));
            }
        }
    }
    Some(Tree::of_entries(entries, top.span))
}
