//! What Argo CD and Flux have Kustomize do on top of a folder or a chart. They edit their own checkout; Berth writes
//! a kustomization outside the working tree.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::layer::{Layer, PATCH_LISTS};
use crate::input::{Bounds, FileError, KUSTOMIZATION_NAMES, real_path, relative_path};
use crate::manifest::SourceFile;
use crate::syntax::{Entry, Span, Tree};
use crate::templating::{Builder, Gap};

/// The keys of a kustomization that a deployer may set, beside its patches. None of them names a file.
const SETTINGS: [&str; 6] = ["namespace", "namePrefix", "nameSuffix", "commonLabels", "labels", "replicas"];

/// The changes of one deployer.
#[derive(Clone)]
pub struct Changes {
    /// The deployer's.
    pub file: Arc<SourceFile>,
    /// The paths of patches are relative to this.
    pub folder: PathBuf,
    /// As a kustomization has them, with their positions in `file`. Other keys are passed over.
    pub entries: Vec<Entry>,
    /// The kustomizations of components.
    pub components: Vec<PathBuf>,
}

/// What the changes are made to.
#[derive(Clone)]
pub enum Resource {
    Kustomization(PathBuf),
    /// A manifest, or what Helm has printed.
    Text(Arc<SourceFile>),
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        let has_effect = |Entry { key, node, .. }: &Entry| {
            let is_blank =
                node.items().is_empty() && node.entries().is_empty() && node.as_written().is_none_or(str::is_empty);
            !is_blank && (SETTINGS.contains(&key.as_str()) || PATCH_LISTS.contains(&key.as_str()))
        };
        self.components.is_empty() && !self.entries.iter().any(has_effect)
    }

    pub(super) fn into_layer(self, resources: &[Resource], bounds: &Bounds) -> Layer {
        let is_heeded =
            |entry: &Entry| SETTINGS.contains(&entry.key.as_str()) || PATCH_LISTS.contains(&entry.key.as_str());
        let tree = Tree::of_entries(self.entries.into_iter().filter(is_heeded).collect(), Span::START);
        let mut layer = Layer::new(self.file, self.folder, tree);
        let mut texts = Vec::new();
        for resource in resources {
            match resource {
                Resource::Kustomization(file) => layer.base_files.push(file.clone()),
                Resource::Text(source) => texts.push(source.clone()),
            }
        }
        layer.component_files = self.components;
        layer.inputs = texts.iter().filter(|text| text.made_by.is_none()).map(|text| text.path.clone()).collect();
        let patch_files: Vec<PathBuf> =
            layer.names_in(&PATCH_LISTS).filter_map(Tree::as_text).map(|name| layer.path_of(name)).collect();
        if patch_files.iter().all(|file| bounds.contain(file)) {
            layer.inputs.extend(patch_files);
        } else {
            layer.reach = Err(Gap::outside(FileError::new(&layer.file.path, "a patch is outside the repository")));
        }
        layer.resources = texts.into();
        layer
    }
}

/// Writes the layer of some changes as a kustomization, and gives its folder.
pub(super) fn write(layer: &Layer, builder: &Builder) -> Result<PathBuf, Gap> {
    let failure = |cause: String| Gap::failed(FileError::new(&layer.file.path, cause));
    let scratch = builder.scratch().map_err(|error| failure(format!("cannot write a temporary file: {error}")))?;
    // Kustomize takes no folder by an absolute path.
    let folder_of = |file: &PathBuf| {
        let folder = real_path(&file.with_file_name("")).unwrap_or_default();
        relative_path(&scratch.join("any"), &folder).to_string_lossy().into_owned()
    };
    let texts = layer.resources().iter().enumerate();
    let mut files: Vec<(String, String)> =
        texts.map(|(index, file)| (format!("{index}.yaml"), file.text.clone())).collect();
    let resources: Vec<String> =
        files.iter().map(|(name, _)| name.clone()).chain(layer.base_files.iter().map(folder_of)).collect();
    let components: Vec<String> = layer.component_files.iter().map(folder_of).collect();
    let patches = PATCH_LISTS.iter().flat_map(|key| layer.tree.list(key)).map(|entry| patch_of(entry, layer, builder));

    let mut kustomization =
        json!({"resources": resources, "components": components, "patches": patches.collect::<Result<Value, Gap>>()?});
    for key in SETTINGS {
        if let Some(value) = layer.tree.field(key) {
            kustomization[key] = value.to_json();
        }
    }
    files.push((KUSTOMIZATION_NAMES[0].into(), kustomization.to_string()));
    builder.folder_with(files, &layer.file.path)
}

/// An entry of `patches` that has the patch in it. Flux's older lists have objects where Kustomize takes a string.
fn patch_of(entry: &Tree, layer: &Layer, builder: &Builder) -> Result<Value, Gap> {
    let text = match (entry.field("patch"), entry.word("path").map(|name| layer.path_of(name))) {
        (None, Some(path)) => builder.source(&path).map_err(Gap::failed)?.text.clone(),
        (Some(patch), _) => patch.as_text().map_or_else(|| patch.to_json().to_string(), str::to_owned),
        (None, None) => entry.to_json().to_string(),
    };
    let mut patch = json!({"patch": text});
    for key in ["target", "options"] {
        if let Some(value) = entry.field(key) {
            patch[key] = value.to_json();
        }
    }
    Ok(patch)
}
