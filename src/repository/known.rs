//! The objects that deployers refer to by name.

use std::path::Path;

use foldhash::HashMap;

use super::deployer::Written;
use super::target::ObjectId;
use crate::manifest::ManifestFile;
use crate::syntax::Tree;
use crate::text::Str;

const KINDS: [&str; 3] = ["ConfigMap", "GitRepository", "HelmChart"];
/// It goes by the names of the artifacts that it makes.
pub const ARTIFACT_GENERATOR: &str = "ArtifactGenerator";

/// By kind and name.
#[derive(Default)]
pub struct Known(HashMap<(Str, Str), Vec<ObjectId>>);

impl Known {
    /// `position` is that of the file among all.
    pub fn add(&mut self, position: usize, file: &ManifestFile) {
        for (index, manifest) in file.manifests.iter().enumerate() {
            let kind = &manifest.object.type_meta.kind_name;
            let mut add = |name: &str| self.0.entry((kind.clone(), name.into())).or_default().push((position, index));
            if KINDS.contains(&kind.as_str()) {
                add(&manifest.object.meta.name);
            } else if kind == ARTIFACT_GENERATOR
                && let Some(generator) = written((0, index), std::slice::from_ref(file))
            {
                for name in generator.tree.list("spec.artifacts").iter().filter_map(|artifact| artifact.word("name")) {
                    add(name);
                }
            }
        }
    }

    /// The object nearest to `from`, in the files that count. `None` if two that differ are as near.
    pub fn find(
        &self,
        (kind, namespace, name): (&str, &str, &str),
        from: &ManifestFile,
        files: &[ManifestFile],
        counts: impl Fn(usize) -> bool,
    ) -> Option<Written> {
        let is_in_namespace = |(file, index): &ObjectId| {
            let own = &files[*file].manifests[*index].object.meta.namespace;
            own.is_empty() || own == namespace
        };
        let shared = |other: &Path| from.key().iter().zip(other).take_while(|(left, right)| left == right).count();
        let nearness =
            |(file, _): &ObjectId| (files[*file].destination.site == from.destination.site, shared(files[*file].key()));
        let mut found: Vec<ObjectId> = self.0.get(&(kind.into(), name.into()))?.clone();
        found.retain(|id| counts(id.0) && is_in_namespace(id));
        let nearest = found.iter().map(nearness).max()?;
        let mut objects = found.into_iter().filter(|id| nearness(id) == nearest).filter_map(|id| written(id, files));
        let first = objects.next()?;
        let content = |object: &Written| {
            ["data", "spec.url", "spec.chart", "spec.artifacts"].map(|key| object.tree.field(key).map(Tree::to_json))
        };
        objects.all(|other| content(&other) == content(&first)).then_some(first)
    }
}

/// An object as it is written. Few are asked for, so its document is parsed again.
pub fn written(id: ObjectId, files: &[ManifestFile]) -> Option<Written> {
    let (file, manifest) = (files.get(id.0)?.source()?, files[id.0].manifests.get(id.1)?);
    let document = manifest.document.reread(&file.text)?;
    let tree = if manifest.path.steps().is_empty() { document } else { document.at(&manifest.path)?.clone() };
    Some(Written { id, file, tree })
}
