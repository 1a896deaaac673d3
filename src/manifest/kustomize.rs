//! Finds the files that a kustomization uses as patches.

use std::path::{Component, Path, PathBuf};

use foldhash::HashSet;

use crate::input::read_text;
use crate::syntax::{Tree, documents};

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub(super) struct Patches(HashSet<PathBuf>);

impl Patches {
    pub fn contains(&self, file: &Path) -> bool {
        !self.0.is_empty() && self.0.contains(&normalized(file))
    }
}

/// Looks in the folders of `files` and above, since a pre-commit hook names only the files that changed.
pub(super) fn patch_files<'a>(files: impl Iterator<Item = &'a Path>) -> Patches {
    let parents: HashSet<&Path> = files.filter_map(Path::parent).collect();
    let folders: HashSet<&Path> = parents.into_iter().flat_map(Path::ancestors).collect();
    let mut patches = HashSet::default();
    for folder in folders {
        for kustomization in NAMES.map(|name| folder.join(name)).iter().filter(|file| file.is_file()) {
            // A broken kustomization is reported when it is read as a file of the run.
            let text = read_text(kustomization).unwrap_or_default();
            for (_, tree) in documents(&text).flatten() {
                patches.extend(patch_paths(&tree).map(|path| normalized(&folder.join(path))));
            }
        }
    }
    Patches(patches)
}

fn patch_paths(kustomization: &Tree) -> impl Iterator<Item = &str> {
    let lists = ["patches", "patchesStrategicMerge"].into_iter().filter_map(|key| kustomization.get(key)?.as_list());
    lists.flatten().filter_map(|entry| entry.as_text().or_else(|| entry.text_at("path")))
}

/// Without `.`, and without the `..` that can be resolved without looking at the disk.
fn normalized(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components().filter(|component| *component != Component::CurDir) {
        let goes_back_up = component == Component::ParentDir && !plain.ends_with("..") && plain.pop();
        if !goes_back_up {
            plain.push(component);
        }
    }
    plain
}
