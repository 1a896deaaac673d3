//! Finds out what the kustomizations above a file will do with it.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use crate::input::{Bounds, KUSTOMIZATION_NAMES, normalized, read_text};
use crate::model::Object;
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
    /// The kinds and names of the objects that patches delete.
    deleted: Vec<&'a (String, String)>,
}

impl<'a> Kustomized<'a> {
    /// For what Kustomize has built already. `namespace` is the one that a kustomization further up sets.
    pub fn built(namespace: Option<&'a str>) -> Self {
        Self { namespace, ..Self::default() }
    }

    pub fn deletes(&self, object: &Object) -> bool {
        self.deleted.iter().any(|(kind, name)| object.type_meta.kind_name == kind && object.meta.name == name)
    }
}

#[derive(Default)]
pub struct Kustomizations {
    patches: HashSet<PathBuf>,
    /// The folders whose kustomization adds labels.
    labelling: HashSet<PathBuf>,
    /// The namespace that each folder's kustomization sets.
    namespaces: HashMap<PathBuf, String>,
    /// Each folder that has a kustomization, with the kinds and names of the objects that it deletes.
    deletions: HashMap<PathBuf, Vec<(String, String)>>,
}

impl Kustomizations {
    pub fn of(&self, file: &Path) -> Kustomized<'_> {
        let deletions = || file.ancestors().filter_map(|folder| self.deletions.get(folder));
        Kustomized {
            may_have_vars: deletions().next().is_some(),
            deleted: deletions().flatten().collect(),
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
            let bounds = LazyCell::new(|| Bounds::of(&[Path::new(".").join(folder)]));
            if kustomization.is_symlink() && !bounds.contain(kustomization) {
                continue;
            }
            // A broken kustomization is reported when it is read as a file of the run.
            let text = read_text(kustomization).unwrap_or_default();
            for (_, tree) in documents(&text).flatten() {
                found.patches.extend(patch_paths(&tree).map(|path| normalized(&folder.join(path))));
                found.deletions.insert(folder.into(), deleted_by(&tree, folder, &bounds));
                if tree.get("labels").or(tree.get("commonLabels")).is_some() {
                    found.labelling.insert(folder.into());
                }
                found.namespaces.extend(tree.text_at("namespace").map(|name| (folder.into(), name.into())));
            }
        }
    }
    found
}

fn patch_entries(kustomization: &Tree) -> impl Iterator<Item = &Tree> {
    ["patches", "patchesStrategicMerge"].into_iter().filter_map(|key| kustomization.get(key)?.as_list()).flatten()
}

fn patch_paths(kustomization: &Tree) -> impl Iterator<Item = &str> {
    patch_entries(kustomization).filter_map(|entry| entry.as_text().or_else(|| entry.text_at("path")))
}

/// The kinds and names of the objects for which a kustomization has a `$patch: delete`.
fn deleted_by(
    kustomization: &Tree,
    folder: &Path,
    bounds: &LazyCell<Bounds, impl FnOnce() -> Bounds>,
) -> Vec<(String, String)> {
    let mut deleted = Vec::new();
    for entry in patch_entries(kustomization) {
        let Some(written) = entry.as_text().or(entry.text_at("path")).or(entry.text_at("patch")) else { continue };
        let file = folder.join(written);
        let is_a_file = file.is_file() && bounds.contain(&file);
        let text = if is_a_file { read_text(&file).unwrap_or_default() } else { written.into() };
        if !text.contains("$patch") {
            continue;
        }
        for (_, patch) in documents(&text).flatten().filter(|(_, patch)| patch.text_at("$patch") == Some("delete")) {
            let of_target = |key: &str| entry.get("target")?.text_at(key);
            let kind = of_target("kind").or(patch.text_at("kind"));
            let name = of_target("name").or_else(|| patch.get("metadata")?.text_at("name"));
            deleted.extend(kind.zip(name).map(|(kind, name)| (kind.into(), name.into())));
        }
    }
    deleted
}
