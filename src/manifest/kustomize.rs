//! Finds out what the kustomizations above a file will do with it.

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use crate::input::{Bounds, KUSTOMIZATION_NAMES, normalized, read_text};
use crate::syntax::{Tree, documents};

/// What Kustomize will do with the manifests of a file.
#[derive(Default)]
pub struct Kustomized<'a> {
    /// The manifests are patches, so an absent field may be set in the base.
    pub is_patch: bool,
    pub gains_labels: bool,
    pub namespace: Option<&'a str>,
    /// A kustomization is above it, so `$(NAME)` may be one of its `vars`.
    pub may_have_vars: bool,
    /// It is a chart's values, whatever it is called.
    pub holds_values: bool,
}

impl<'a> Kustomized<'a> {
    /// For what Kustomize has built already. `namespace` is the one that a kustomization further up sets.
    pub fn built(namespace: Option<&'a str>) -> Self {
        Self { namespace, ..Self::default() }
    }
}

#[derive(Default)]
pub struct Kustomizations {
    patches: HashSet<PathBuf>,
    values: HashSet<PathBuf>,
    /// The folders whose kustomization adds labels.
    labelling: HashSet<PathBuf>,
    /// The namespace that each folder's kustomization sets.
    namespaces: HashMap<PathBuf, String>,
    /// All that have a kustomization.
    folders: HashSet<PathBuf>,
}

impl Kustomizations {
    pub fn of(&self, file: &Path) -> Kustomized<'_> {
        Kustomized {
            may_have_vars: file.ancestors().any(|folder| self.folders.contains(folder)),
            holds_values: !self.values.is_empty() && self.values.contains(&normalized(file)),
            is_patch: !self.patches.is_empty() && self.patches.contains(&normalized(file)),
            gains_labels: file.ancestors().any(|folder| self.labelling.contains(folder)),
            namespace: file.ancestors().filter_map(|folder| self.namespaces.get(folder)).last().map(String::as_str),
        }
    }
}

/// Looks in the folders of `files` and above, since a pre-commit hook names only the files that changed.
pub fn kustomizations_above<'a>(files: impl Iterator<Item = &'a Path>) -> Kustomizations {
    let parents: HashSet<&Path> = files.filter_map(Path::parent).collect();
    let folders: HashSet<&Path> = parents.into_iter().flat_map(Path::ancestors).collect();
    let mut found = Kustomizations::default();
    for folder in folders {
        for kustomization in KUSTOMIZATION_NAMES.map(|name| folder.join(name)).iter().filter(|file| file.is_file()) {
            if kustomization.is_symlink() && !Bounds::of(&[Path::new(".").join(folder)]).contain(kustomization) {
                continue;
            }
            // A broken kustomization is reported when it is read as a file of the run.
            let text = read_text(kustomization).unwrap_or_default();
            for (_, tree) in documents(&text).flatten() {
                found.patches.extend(patch_paths(&tree).map(|path| normalized(&folder.join(path))));
                found.values.extend(values_paths(&tree).map(|path| normalized(&folder.join(path))));
                found.folders.insert(folder.into());
                if tree.get("labels").or(tree.get("commonLabels")).is_some() {
                    found.labelling.insert(folder.into());
                }
                found.namespaces.extend(tree.text_at("namespace").map(|name| (folder.into(), name.into())));
            }
        }
    }
    found
}

fn patch_paths(kustomization: &Tree) -> impl Iterator<Item = &str> {
    let entries = ["patches", "patchesStrategicMerge"].into_iter().flat_map(|key| kustomization.list(key));
    entries.filter_map(|entry| entry.as_text().or_else(|| entry.text_at("path")))
}

/// The values files of its `helmCharts`, and those that it puts into ConfigMaps for Flux.
fn values_paths(kustomization: &Tree) -> impl Iterator<Item = &str> {
    let of_charts = kustomization.list("helmCharts").iter();
    let of_charts =
        of_charts.flat_map(|chart| chart.list("additionalValuesFiles").iter().chain(chart.field("valuesFile")));
    let generated = kustomization.list("configMapGenerator").iter().flat_map(|generator| generator.list("files"));
    let generated = generated.filter_map(|entry| entry.as_text()?.strip_prefix("values.yaml="));
    of_charts.filter_map(Tree::as_text).chain(generated)
}
