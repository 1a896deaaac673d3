//! The values of one build, merged as Helm merges them, and the file that each came from.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::Release;
use super::files::ChartFiles;
use super::template::without_actions;
use crate::manifest::SourceFile;
use crate::model::fields::SELECTING_FIELDS;
use crate::syntax::{Entry, FieldPath, Span, Step, Tree};
use crate::templating::same::{fingerprint, is_same};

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
    /// A release's values, or the object that holds them.
    User(Arc<SourceFile>),
    Chart(Arc<SourceFile>),
    Subchart(Arc<SourceFile>),
    PackedSubchart,
    /// `--set` on the command line.
    Setting,
}

/// Where a value is written.
pub struct Written {
    pub source: Source,
    pub span: Span,
    /// How many layers lie over it.
    pub depth: usize,
}

impl Values {
    pub fn new(release: &Release, files: &ChartFiles) -> Self {
        let mut layers: Vec<Layer> = release.layers().map(|(tree, source)| Layer { tree, source }).collect();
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
        Self { merged: Tree::merged(&trees).unwrap_or_else(Tree::empty), layers, by_fingerprint: OnceLock::new() }
    }

    /// The topmost layer that has a value.
    pub fn written(&self, path: &FieldPath) -> Option<Written> {
        let (depth, layer) = self.layers.iter().enumerate().find(|(_, layer)| layer.tree.at(path).is_some())?;
        Some(Written { source: layer.source.clone(), span: layer.tree.locate(path), depth })
    }

    /// Where the layer that has the value at `inner` has the one at `around`.
    pub fn span_around(&self, inner: &FieldPath, around: &FieldPath) -> Option<Span> {
        Some(self.layers.iter().find(|layer| layer.tree.at(inner).is_some())?.tree.locate(around))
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

/// Each document of a file, the last first, as a layer below the keys of `scope`.
fn layers_of(file: &SourceFile, scope: &[String], source: &Source) -> Vec<Layer> {
    let mut layers = Vec::new();
    for mut tree in file.trees().iter().rev().map(with_fields_parsed) {
        for key in scope.iter().rev() {
            tree = Tree::of_entries(vec![Entry::new(key, Span::START, tree)], Span::START);
        }
        layers.push(Layer { tree, source: source.clone() });
    }
    layers
}

/// Some charts take placement fields as strings, to run them through `tpl`.
pub(super) fn with_fields_parsed(values: &Tree) -> Tree {
    let mut values = values.clone();
    values.edit_values(&mut |key, value| {
        if SELECTING_FIELDS.contains(&key)
            && let Some(parsed) = value.as_text().and_then(|text| value.embedded_as(&without_actions(text)))
        {
            *value = parsed;
        }
    });
    values
}
