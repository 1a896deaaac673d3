//! What one kustomization names: its bases, components, resources, charts and patches.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::charts::Inflated;
use super::confined::Reach;
use crate::input::{kustomization_in, resolved};
use crate::manifest::{Operation, SourceFile};
use crate::model::api_group;
use crate::syntax::{Entry, FieldPath, Tree};
use crate::templating::{Builder, Gap};

/// The lists of patches, in the order in which Kustomize applies them.
pub(super) const PATCH_LISTS: [&str; 3] = ["patchesStrategicMerge", "patches", "patchesJson6902"];
/// The lists of the configurations of plugins.
pub(super) const PLUGIN_LISTS: [&str; 3] = ["generators", "transformers", "validators"];
/// The other lists that name files or folders.
const INPUT_LISTS: [&str; 6] = ["resources", "bases", "components", "crds", "configurations", "replacements"];
/// In the target of a patch that stands for a generator: the name before its hash.
pub(super) const GENERATED_FROM: &str = "generatedFrom";

/// One kustomization or component, or the changes that a deployer makes on top.
pub struct Layer {
    pub file: Arc<SourceFile>,
    /// Its names are relative to this.
    pub(super) folder: PathBuf,
    pub(super) tree: Tree,
    /// The kustomizations of the folders that it names.
    pub base_files: Vec<PathBuf>,
    pub component_files: Vec<PathBuf>,
    /// The files that it names.
    pub inputs: Vec<PathBuf>,
    pub(super) charts: Vec<Inflated>,
    /// Why it must not be built. If it names anything that may not be read, none of its inputs is followed.
    pub(super) reach: Result<Reach, Gap>,
    /// These are only read if there is a finding to trace.
    pub(super) resources: OnceLock<Vec<Arc<SourceFile>>>,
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
    /// A layer that names nothing yet.
    pub(super) fn new(file: Arc<SourceFile>, folder: PathBuf, tree: Tree) -> Self {
        Self {
            file,
            folder,
            tree,
            base_files: Vec::new(),
            component_files: Vec::new(),
            inputs: Vec::new(),
            charts: Vec::new(),
            reach: Ok(Reach::default()),
            resources: OnceLock::new(),
            patches: OnceLock::new(),
        }
    }

    /// `None` if the file is something else, as Flux's own `Kustomization` often is. The tool reports a broken one.
    pub fn read(path: &Path, builder: &Builder) -> Option<Self> {
        let file = builder.source(path).ok()?;
        let tree = file.trees().first().cloned().unwrap_or_else(Tree::empty);
        if tree.text_at("apiVersion").is_some_and(|version| api_group(version) != "kustomize.config.k8s.io") {
            return None;
        }
        let mut layer = Self::new(file, path.with_file_name(""), tree);
        layer.reach = Reach::of(&layer, builder);
        if layer.reach.is_err() {
            return Some(layer);
        }
        layer.base_files = layer.kustomizations_in(&[&["resources", "bases"][..], &PLUGIN_LISTS].concat());
        layer.component_files = layer.kustomizations_in(&["components"]);
        let generated_from = layer.generator_files().map(|(.., path)| path);
        let mut inputs: Vec<PathBuf> = layer.paths_in(&all_lists()).chain(generated_from).collect();
        match Inflated::all_of(&layer, builder) {
            Ok(charts) => layer.charts = charts,
            Err(gap) => layer.reach = Err(gap),
        }
        inputs.extend(layer.charts.iter().flat_map(|chart| chart.release.files()).map(|file| file.path.clone()));
        inputs.retain(|path| path.is_file());
        layer.inputs = inputs;
        Some(layer)
    }

    pub fn text_at(&self, key: &str) -> Option<&str> {
        self.tree.text_at(key)
    }

    pub fn is_component(&self) -> bool {
        self.text_at("kind") == Some("Component")
    }

    /// The strings in some lists that name a file, a folder or a URL.
    pub(super) fn names_in(&self, lists: &[&str]) -> impl Iterator<Item = &Tree> {
        let names = lists.iter().flat_map(|key| self.tree.list(key)).map(|item| item.get("path").unwrap_or(item));
        names.filter(|name| name.as_text().is_some_and(|text| !text.contains('\n')))
    }

    fn paths_in(&self, lists: &[&str]) -> impl Iterator<Item = PathBuf> {
        self.names_in(lists).filter_map(Tree::as_text).map(|name| self.path_of(name))
    }

    pub(super) fn path_of(&self, name: &str) -> PathBuf {
        resolved(&self.folder, name)
    }

    fn kustomizations_in(&self, lists: &[&str]) -> Vec<PathBuf> {
        self.paths_in(lists).filter_map(|folder| kustomization_in(&folder)).collect()
    }

    /// The first name of a file or folder that passes a test, with its line.
    pub fn input_called(&self, test: impl Fn(&str) -> bool) -> Option<(&str, u32)> {
        let names: Vec<&Tree> = self.names_in(&all_lists()).collect();
        names.into_iter().find_map(|name| Some((name.as_text().filter(|text| test(text))?, name.span.start.line)))
    }

    /// The values files that it puts into ConfigMaps, each with its generator and its key.
    fn generator_files(&self) -> impl Iterator<Item = (&Tree, &str, PathBuf)> {
        self.tree.list("configMapGenerator").iter().flat_map(move |generator| {
            generator.list("files").iter().filter_map(Tree::as_text).filter_map(move |entry| {
                let (key, name) = entry.split_once('=').or_else(|| Some((entry.rsplit('/').next()?, entry)))?;
                (key.starts_with("values") || key == "config.yaml").then(|| (generator, key, self.path_of(name)))
            })
        })
    }

    /// All the files that its generators read.
    pub fn generator_inputs(&self) -> impl Iterator<Item = PathBuf> {
        let generators = ["configMapGenerator", "secretGenerator"].into_iter().flat_map(|key| self.tree.list(key));
        let names = generators.flat_map(|it| it.list("envs").iter().chain(it.list("files")).chain(it.field("env")));
        names.filter_map(|name| name.as_text()?.rsplit('=').next()).map(|name| self.path_of(name))
    }

    /// Whether a chart or a generator of its own may make such an object.
    pub fn may_generate(&self, kind: &str, name: &str) -> bool {
        let mut stems = self.tree.list("configMapGenerator").iter().filter_map(|generator| generator.word("name"));
        !self.charts.is_empty() || (kind == "ConfigMap" && stems.any(|stem| is_generated_from(name, stem)))
    }

    /// The files of its own objects.
    pub fn resources(&self) -> &[Arc<SourceFile>] {
        self.resources.get_or_init(|| self.paths_in(&["resources"]).filter_map(|path| read_file(&path)).collect())
    }

    /// In the order in which they are applied.
    pub fn patches(&self) -> &[Patch] {
        self.patches.get_or_init(|| {
            let generated =
                self.generator_files().filter_map(|(generator, key, path)| generated(generator, key, &path));
            let entries = PATCH_LISTS.iter().flat_map(|key| self.tree.list(key));
            let mut patches: Vec<Patch> = generated.chain(entries.flat_map(|entry| self.patches_of(entry))).collect();
            patches.extend(self.tree.list("replicas").iter().filter_map(|entry| self.patch_of_replicas(entry)));
            patches
        })
    }

    fn patches_of(&self, entry: &Tree) -> Vec<Patch> {
        let written = entry.field("patch").or(entry.get("path")).unwrap_or(entry);
        let is_inline = entry.field("patch").is_some();
        let (file, documents) = match (written.embedded(), written.as_text()) {
            (Some(inline), _) => (self.file.clone(), vec![inline]),
            (None, None) => (self.file.clone(), vec![written.clone()]),
            (None, Some(_)) if is_inline => return Vec::new(),
            (None, Some(name)) => match read_file(&self.path_of(name)) {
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

/// A file that a generator puts into a ConfigMap, as a patch of that ConfigMap.
fn generated(generator: &Tree, key: &str, path: &Path) -> Option<Patch> {
    let file = read_file(path)?;
    let values = file.trees().first()?.clone();
    let span = values.span;
    let map = |key: &str, value: Tree| Tree::of_entries(vec![Entry::new(key, span, value)], span);
    let target = map(GENERATED_FROM, generator.get("name")?.clone());
    Some(Patch { tree: map("data", map(key, values)), file, pointer: None, target })
}

/// Whether a generator with the name `stem` may have made an object: it adds a hash of ten characters.
pub(super) fn is_generated_from(name: &str, stem: &str) -> bool {
    name.strip_prefix(stem).is_some_and(|hash| hash.is_empty() || (hash.len() == 11 && hash.starts_with('-')))
}

pub(super) fn all_lists() -> Vec<&'static str> {
    [&INPUT_LISTS[..], &PLUGIN_LISTS, &PATCH_LISTS].concat()
}

/// Reads only regular files, since a pipe or a device could block.
fn read_file(path: &Path) -> Option<Arc<SourceFile>> {
    if path.is_file() { SourceFile::read(path).ok() } else { None }
}

/// A strategic-merge patch without a `target` is for the object that it names.
fn own_target(patch: &Tree) -> Tree {
    let of_metadata = patch.get("metadata").map_or(&[][..], Tree::entries);
    let is_identity = |entry: &&Entry| matches!(entry.key.as_str(), "kind" | "name" | "namespace");
    Tree::of_entries(patch.entries().iter().chain(of_metadata).filter(is_identity).cloned().collect(), patch.span)
}
