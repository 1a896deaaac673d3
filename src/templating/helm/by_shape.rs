//! The values of a release that could not be built, to be judged by their shape.

use std::sync::Arc;

use super::{Chart, Release, ValuesLayer};
use crate::manifest::shapes::is_switched_off;
use crate::manifest::{Manifest, ManifestFile, SourceFile};
use crate::syntax::{Entry, Tree};

impl Release {
    /// Its values files and those of its chart, each without what a layer above overrides or switches off.
    ///
    /// Values inside an object are judged with that object.
    pub fn by_shape(&self, chart: Option<&Chart>) -> Vec<ManifestFile> {
        let defaults = chart.and_then(Chart::defaults).cloned().map(ValuesLayer::File);
        let layers: Vec<&ValuesLayer> = self.values.iter().rev().chain(&defaults).collect();
        let settings: Vec<Tree> = self.setting_layers().into_iter().map(|(tree, _)| tree).collect();
        let all: Vec<&Tree> =
            settings.iter().chain(layers.iter().flat_map(|layer| layer.trees().iter().rev())).collect();
        let Some(in_effect) = Tree::merged(&all) else { return Vec::new() };
        let name = chart.map(Chart::name).or(self.name.as_deref()).unwrap_or_default();

        let mut above: Vec<&Tree> = settings.iter().collect();
        let mut files = Vec::new();
        for layer in layers {
            if let ValuesLayer::File(file) = layer {
                files.extend(self.what_is_left_of(file, &above, &in_effect, name));
            }
            above.extend(layer.trees());
        }
        files
    }

    fn what_is_left_of(
        &self,
        file: &Arc<SourceFile>,
        above: &[&Tree],
        in_effect: &Tree,
        name: &str,
    ) -> Option<ManifestFile> {
        let owner = ManifestFile::owner_of_values(&file.path, name, &self.namespace);
        let mut manifests = Vec::new();
        for (document, tree) in file.documents() {
            manifests.extend(Manifest::by_shape(&owner, document.clone(), &without_overridden(tree, above, in_effect)));
        }
        (!manifests.is_empty()).then(|| ManifestFile::holding(file.clone(), manifests))
    }
}

/// Maps merge, and anything else replaces.
fn without_overridden(layer: &Tree, above: &[&Tree], in_effect: &Tree) -> Tree {
    let mut entries: Vec<Entry> = Vec::new();
    for Entry { key, key_span, node, .. } in layer.entries().iter().filter(|_| !is_switched_off(in_effect)) {
        let Some(merged) = in_effect.get(key) else { continue };
        let above: Vec<&Tree> = above.iter().filter_map(|map| map.get(key)).collect();
        if node.as_map().is_some() && above.iter().all(|value| value.as_map().is_some()) {
            entries.push(Entry::new(key, *key_span, without_overridden(node, &above, merged)));
        } else if above.is_empty() {
            entries.push(Entry::new(key, *key_span, node.clone()));
        }
    }
    Tree::of_entries(entries, layer.span)
}
