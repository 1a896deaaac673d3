//! What a Flux Kustomization deploys, as Flux's controllers would build it, and the sources that Flux reads.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::deployer::{Deployer, Written};
use super::known::ARTIFACT_GENERATOR;
use super::substitute::Variables;
use super::target::{Target, What};
use crate::input::{kustomization_in, matching, normalized, resolved};
use crate::manifest::{SourceFile, SourcePlace, is_all_objects};
use crate::syntax::{Entry, Tree};
use crate::templating::{Changes, Gap, Resource};

/// `None` for a patch of a Kustomization.
pub fn target(deployer: Deployer<'_>) -> Option<Target> {
    let spec = deployer.object.tree.field("spec")?;
    let top = Tree::of_text(".", spec.span);
    let folder = match folder_in(deployer, spec.field("sourceRef")?, spec.field("path").unwrap_or(&top)) {
        Ok(folder) => folder,
        Err(gap) => return Some(deployer.unbuildable(gap)),
    };
    let what = overlay(deployer, spec, &folder).unwrap_or_else(|gap| What::Unbuildable(gap, None));
    let takes = vec![(deployer.object.id, "spec".into())];
    Some(Target { takes, ..deployer.target(what, &folder) })
}

/// The folder that a path names in a source. A bucket or an OCI artifact is often a copy of the repository.
pub fn folder_in(deployer: Deployer<'_>, source: &Tree, path: &Tree) -> Result<PathBuf, Gap> {
    if source.word("kind") == Some("ExternalArtifact") {
        let name = path.as_written().unwrap_or_default();
        let (source, name) = copied_from(deployer, source, name).ok_or_else(|| deployer.remote(path, name))?;
        return folder_in(deployer, &source, &Tree::of_text(&name, path.span));
    }
    let repository = if source.word("kind") == Some("GitRepository") { find(deployer, source) } else { None };
    deployer.folder(repository.as_ref().and_then(|repository| repository.tree.word("spec.url")), path)
}

/// The source and the folder from which an ArtifactGenerator copies a folder of its artifact, as a whole.
fn copied_from(deployer: Deployer<'_>, artifact: &Tree, path: &str) -> Option<(Tree, String)> {
    let name = artifact.word("name")?;
    let generator =
        (deployer.find)(ARTIFACT_GENERATOR, artifact.word("namespace").unwrap_or(deployer.namespace), name)?;
    let artifact = generator.tree.list("spec.artifacts").iter().find(|artifact| artifact.word("name") == Some(name))?;
    artifact.list("copy").iter().rev().find_map(|copy| {
        let to = normalized(Path::new(copy.word("to")?.strip_prefix("@artifact")?.trim_start_matches('/')));
        let below = normalized(Path::new(path)).strip_prefix(to).ok()?.to_owned();
        let (alias, from) = copy.word("from")?.strip_prefix('@')?.strip_suffix("**")?.split_once('/')?;
        let source = generator.tree.list("spec.sources").iter().find(|source| source.word("alias") == Some(alias))?;
        (source.word("kind") != Some("ExternalArtifact"))
            .then(|| (source.clone(), format!("{from}{}", below.display())))
    })
}

pub fn find(deployer: Deployer<'_>, reference: &Tree) -> Option<Written> {
    let namespace = reference.word("namespace").unwrap_or(deployer.namespace);
    (deployer.find)(reference.word("kind")?, namespace, reference.word("name")?)
}

fn overlay(deployer: Deployer<'_>, spec: &Tree, folder: &Path) -> Result<What, Gap> {
    let builder = deployer.builder;
    let mut components: Vec<Tree> = spec.list("components").to_vec();
    if spec.is_on("ignoreMissingComponents") {
        components.retain(|name| kustomization_in(&resolved(folder, name.as_written().unwrap_or_default())).is_some());
    }
    let components = deployer.components(&components, folder)?;
    let mut changes = Changes {
        file: deployer.object.file.clone(),
        folder: folder.into(),
        entries: spec.entries().to_vec(),
        components,
    };
    let own = kustomization_in(folder);
    if let Some(namespace) = spec.field("targetNamespace") {
        changes.entries.push(Entry::new("namespace", namespace.span, namespace.clone()));
    } else if let Some(Ok(own)) =
        own.as_ref().filter(|_| !changes.components.is_empty()).map(|file| builder.source(file))
    {
        // Flux adds the components to that very kustomization, so its namespace holds for them too.
        let namespace = own.trees().first().and_then(|tree| tree.word("namespace"));
        changes
            .entries
            .extend(namespace.map(|name| Entry::new("namespace", spec.span, Tree::of_text(name, spec.span))));
    }
    let variables = spec.field("postBuild").map(|post_build| variables(deployer, post_build));

    if let Some(overlay) = own.as_ref().filter(|_| changes.is_empty()).and_then(|file| builder.overlay(file)) {
        return Ok(What::Overlay(Arc::new(overlay), variables));
    }
    let resources = resources_in(deployer, folder);
    if resources.is_empty() && changes.components.is_empty() {
        return Ok(What::Folder(Vec::new()));
    }
    let is_plain = resources.iter().all(|resource| matches!(resource, Resource::Text(_)));
    if is_plain && changes.is_empty() && variables.is_none() {
        return Ok(What::Folder(deployer.files(folder, "**/*.y*ml")));
    }
    Ok(What::Overlay(Arc::new(builder.overlay_with(changes, &resources)), variables))
}

/// A folder's kustomization. Where there is none, Flux lists the manifests and the kustomizations below it.
fn resources_in(deployer: Deployer<'_>, folder: &Path) -> Vec<Resource> {
    let builder = deployer.builder;
    let mut resources = Vec::new();
    let mut covered: Vec<PathBuf> = Vec::new();
    for found in matching(folder, "**", &builder.bounds).unwrap_or_default() {
        let is_hidden = found.path.strip_prefix(folder).is_ok_and(|below| below.starts_with(".github"));
        if is_hidden || covered.last().is_some_and(|last| found.path.starts_with(last)) {
            continue;
        }
        if let Some(file) = kustomization_in(&found.path).filter(|file| builder.overlay(file).is_some()) {
            resources.push(Resource::Kustomization(file));
            covered.push(found.path);
            continue;
        }
        let files =
            deployer.files(&found.path, "*.y*ml").into_iter().filter_map(|file| builder.source(&file.path).ok());
        resources.extend(files.filter(|file| is_all_objects(file)).map(Resource::Text));
    }
    resources
}

fn variables(deployer: Deployer<'_>, post_build: &Tree) -> Variables {
    let mut variables = Variables::default();
    let mut add = |map: Option<&Tree>, file: &Arc<SourceFile>| {
        for entry in map.map_or(&[][..], Tree::entries) {
            variables
                .values
                .insert(entry.key.to_string(), entry.node.as_written().unwrap_or_default().replace('\n', ""));
            variables.places.insert(entry.key.to_string(), SourcePlace::at(file.clone(), entry.highlight()));
        }
    };
    let sources: Vec<Option<Written>> =
        post_build.list("substituteFrom").iter().map(|from| config_map(deployer, from)).collect();
    for source in sources.iter().flatten() {
        add(source.tree.field("data"), &source.file);
    }
    add(post_build.field("substitute"), &deployer.object.file);
    Variables { may_have_more: sources.iter().any(Option::is_none), ..variables }
}

/// A Secret is never read, since its values could end up in a finding.
pub fn config_map(deployer: Deployer<'_>, reference: &Tree) -> Option<Written> {
    let found = if reference.word("kind") == Some("ConfigMap") { find(deployer, reference) } else { None };
    found.filter(|map| map.tree.field("sops").is_none())
}
