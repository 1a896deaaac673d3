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
    for (folder, file) in folders.into_iter().flat_map(|folder| NAMES.map(|name| (folder, folder.join(name)))) {
        // A broken kustomization is reported when it is read as a file of the run.
        let text = Some(&file).filter(|file| file.is_file()).and_then(|file| read_text(file).ok()).unwrap_or_default();
        for (_, tree) in documents(&text).flatten() {
            let entries =
                ["patches", "patchesStrategicMerge"].into_iter().filter_map(|key| tree.get(key)?.as_list()).flatten();
            let paths = entries.filter_map(|entry: &Tree| entry.as_text().or_else(|| entry.text_at("path")));
            patches.extend(paths.map(|path| normalized(&folder.join(path))));
        }
    }
    Patches(patches)
}

fn normalized(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components().filter(|component| *component != Component::CurDir) {
        if component != Component::ParentDir || plain.ends_with("..") || !plain.pop() {
            plain.push(component);
        }
    }
    plain
}
