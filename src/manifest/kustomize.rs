//! Finds out what the kustomizations above a file will do with it.

use std::path::{Component, Path, PathBuf};

use foldhash::{HashMap, HashSet};

use crate::input::{Bounds, KUSTOMIZATION_NAMES, read_text};
use crate::syntax::{Tree, documents};

/// What Kustomize will do with the manifests of a file.
#[derive(Default)]
pub struct Kustomized<'a> {
    /// The manifests are patches, so an absent field may be set in the base.
    pub is_patch: bool,
    pub gains_labels: bool,
    pub namespace: Option<&'a str>,
}

#[derive(Default)]
pub struct Kustomizations {
    patches: HashSet<PathBuf>,
    /// The folders whose kustomization adds labels.
    labelling: HashSet<PathBuf>,
    /// The namespace that each folder's kustomization sets.
    namespaces: HashMap<PathBuf, String>,
}

impl Kustomizations {
    pub fn of(&self, file: &Path) -> Kustomized<'_> {
        Kustomized {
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
    let lists = ["patches", "patchesStrategicMerge"].into_iter().filter_map(|key| kustomization.get(key)?.as_list());
    lists.flatten().filter_map(|entry| entry.as_text().or_else(|| entry.text_at("path")))
}

/// Without `.`, and without the `..` that can be resolved without looking at the disk.
pub fn normalized(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components().filter(|component| *component != Component::CurDir) {
        let goes_back_up = component == Component::ParentDir && !plain.ends_with("..") && plain.pop();
        if !goes_back_up {
            plain.push(component);
        }
    }
    plain
}
