//! What one kustomization names: its bases, components, resources and patches.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::input::{Bounds, FileError, KUSTOMIZATION_NAMES};
use crate::manifest::{Operation, SourceFile, normalized};
use crate::model::api_group;
use crate::syntax::{Entry, FieldPath, SyntaxError, Tree};
use crate::text::quoted;

/// The lists of patches, in the order in which Kustomize applies them.
const PATCH_LISTS: [&str; 3] = ["patchesStrategicMerge", "patches", "patchesJson6902"];
/// The other lists that name files or folders.
const INPUT_LISTS: [&str; 9] = [
    "resources",
    "bases",
    "components",
    "crds",
    "generators",
    "transformers",
    "validators",
    "configurations",
    "replacements",
];

/// A position among all the kustomizations of a run.
pub type LayerId = usize;

/// One kustomization or component.
#[derive(Default)]
pub struct Layer {
    pub file: Arc<SourceFile>,
    /// The kustomizations of the folders that it names.
    pub base_files: Vec<PathBuf>,
    pub component_files: Vec<PathBuf>,
    /// The layers of `base_files` and `component_files`, once they have been read.
    pub bases: Vec<LayerId>,
    pub components: Vec<LayerId>,
    /// The files that it names.
    pub inputs: Vec<PathBuf>,
    /// Set if it names anything that may not be read. None of its inputs is then followed.
    pub outside_input: Option<FileError>,
    /// These are only read if there is a finding to trace.
    resources: OnceLock<Vec<Arc<SourceFile>>>,
    patches: OnceLock<Vec<Patch>>,
}

/// One change that a layer makes.
pub struct Patch {
    pub file: Arc<SourceFile>,
    /// The change, in the form of a partial object.
    pub tree: Tree,
    /// The `path` of a JSON patch operation.
    pub pointer: Option<FieldPath>,
    /// Which objects the patch applies to, in the form of a patch's `target`.
    pub target: Tree,
}

impl Layer {
    /// `None` if the file is something else, as Flux's own `Kustomization` often is. The tool reports a broken one.
    pub fn read(path: &Path, bounds: &Bounds) -> Option<Self> {
        let mut layer = Self { file: SourceFile::read(path).ok()?, ..Self::default() };
        if layer.text_at("apiVersion").is_some_and(|version| api_group(version) != "kustomize.config.k8s.io") {
            return None;
        }
        layer.outside_input = layer.find_outside_input(bounds);
        if layer.outside_input.is_some() {
            return Some(layer);
        }
        layer.base_files = layer.kustomizations_in(&["resources", "bases", "generators", "transformers", "validators"]);
        layer.component_files = layer.kustomizations_in(&["components"]);
        layer.inputs = layer.paths_in(&all_lists()).filter(|path| path.is_file()).collect();
        Some(layer)
    }

    pub fn text_at(&self, key: &str) -> Option<&str> {
        self.file.trees().first()?.text_at(key)
    }

    fn list(&self, key: &str) -> &[Tree] {
        self.file.trees().first().and_then(|tree| tree.get(key)).map_or(&[], Tree::items)
    }

    pub fn is_component(&self) -> bool {
        self.text_at("kind") == Some("Component")
    }

    pub fn included(&self) -> impl Iterator<Item = LayerId> {
        self.bases.iter().chain(&self.components).copied()
    }

    /// The strings in some lists that name a file, a folder or a URL.
    fn names_in(&self, lists: &[&str]) -> impl Iterator<Item = &Tree> {
        let names = lists.iter().flat_map(|key| self.list(key)).map(|item| item.get("path").unwrap_or(item));
        names.filter(|name| name.as_text().is_some_and(|text| !text.contains('\n')))
    }

    fn paths_in(&self, lists: &[&str]) -> impl Iterator<Item = PathBuf> {
        self.names_in(lists).filter_map(Tree::as_text).map(|name| self.path_of(name))
    }

    /// Resolves a name against the kustomization's folder. Removes `..`, unless a symlink makes that lead elsewhere.
    fn path_of(&self, name: &str) -> PathBuf {
        let joined = self.file.path.with_file_name("").join(name);
        let plain = normalized(&joined);
        if Path::new(".").join(&plain).canonicalize().ok() == joined.canonicalize().ok() { plain } else { joined }
    }

    fn kustomizations_in(&self, lists: &[&str]) -> Vec<PathBuf> {
        let in_folder =
            |folder: PathBuf| KUSTOMIZATION_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file());
        self.paths_in(lists).filter_map(in_folder).collect()
    }

    /// The first name of a file or folder that passes a test, with its line.
    pub fn input_called(&self, test: impl Fn(&str) -> bool) -> Option<(&str, u32)> {
        let names: Vec<&Tree> = self.names_in(&all_lists()).collect();
        names.into_iter().find_map(|name| Some((name.as_text().filter(|text| test(text))?, name.span.start.line)))
    }

    /// Kustomize keeps files to the kustomization's folder, but takes a base from anywhere.
    fn find_outside_input(&self, bounds: &Bounds) -> Option<FileError> {
        let is_outside = |name: &str| {
            let path = self.file.path.with_file_name("").join(name);
            let mut reached = KUSTOMIZATION_NAMES.iter().map(|file| path.join(file)).chain([path.clone()]);
            reached.any(|path| !bounds.allow_reference(&path))
        };
        let (name, line) = self.input_called(is_outside)?;
        let cause = format!(
            "{} is outside the repository and the named paths, so it is not read; name that folder too",
            quoted(name)
        );
        Some(FileError { line: Some(line), ..FileError::new(&self.file.path, cause) })
    }

    /// The first thing that Kustomize would fetch.
    pub fn remote_input(&self) -> Option<FileError> {
        let lists = all_lists();
        let is_remote = |name: &str| looks_remote(name) && !self.path_of(name).exists();
        let remote = self.names_in(&lists).find(|name| name.as_text().is_some_and(is_remote))?;
        let cause = format!(
            "{} is remote, and Berth fetches nothing; keep a copy in the repository, or run \
             `kustomize build FOLDER | berth validate -`",
            quoted(remote.as_text()?)
        );
        Some(FileError::at(&self.file.path, SyntaxError::new(remote.span.start, cause)))
    }

    /// The files of its own objects.
    pub fn resources(&self) -> &[Arc<SourceFile>] {
        self.resources.get_or_init(|| self.paths_in(&["resources"]).filter_map(|path| read_file(&path)).collect())
    }

    /// In the order in which they are applied.
    pub fn patches(&self) -> &[Patch] {
        self.patches.get_or_init(|| {
            let entries = PATCH_LISTS.iter().flat_map(|key| self.list(key));
            let mut patches: Vec<Patch> = entries.flat_map(|entry| self.patches_of(entry)).collect();
            patches.extend(self.list("replicas").iter().filter_map(|entry| self.patch_of_replicas(entry)));
            patches
        })
    }

    fn patches_of(&self, entry: &Tree) -> Vec<Patch> {
        let written = entry.get("path").or(entry.get("patch")).unwrap_or(entry);
        let (file, documents) = match written.embedded() {
            Some(inline) => (self.file.clone(), vec![inline]),
            None => match written.as_text().and_then(|name| read_file(&self.path_of(name))) {
                Some(file) => (file.clone(), file.trees().to_vec()),
                None => return Vec::new(),
            },
        };
        let mut patches = Vec::new();
        for document in documents {
            let target = entry.get("target").cloned().unwrap_or_else(|| own_target(&document));
            let patch = |tree: Tree, pointer: Option<FieldPath>| Patch {
                file: file.clone(),
                tree,
                pointer,
                target: target.clone(),
            };
            for operation in document.items().iter().filter_map(Operation::of_json_patch) {
                let pointer = operation.steps.clone().into();
                patches.push(patch(operation.into_tree(), Some(pointer)));
            }
            if document.as_map().is_some() {
                patches.push(patch(document, None));
            }
        }
        patches
    }

    fn patch_of_replicas(&self, entry: &Tree) -> Option<Patch> {
        let count = entry.as_map()?.entry("count")?;
        let tree = Operation::of_setting("spec.replicas", count.node.clone(), count.key_span)?.into_tree();
        Some(Patch { file: self.file.clone(), tree, pointer: None, target: entry.clone() })
    }
}

fn all_lists() -> Vec<&'static str> {
    INPUT_LISTS.into_iter().chain(PATCH_LISTS).collect()
}

/// Reads only regular files, since a pipe or a device could block.
fn read_file(path: &Path) -> Option<Arc<SourceFile>> {
    if path.is_file() { SourceFile::read(path).ok() } else { None }
}

/// A URL, or one of the short forms that git takes.
fn looks_remote(name: &str) -> bool {
    let first = name.split(['/', ':']).next().unwrap_or(name);
    !name.contains(' ') && (name.contains("://") || first.eq_ignore_ascii_case("github.com") || first.contains('@'))
}

/// A strategic-merge patch without a `target` is for the object that it names.
fn own_target(patch: &Tree) -> Tree {
    let of_metadata = patch.get("metadata").map_or(&[][..], Tree::entries);
    let is_identity = |entry: &&Entry| matches!(entry.key.as_str(), "kind" | "name" | "namespace");
    Tree::of_entries(patch.entries().iter().chain(of_metadata).filter(is_identity).cloned().collect(), patch.span)
}
