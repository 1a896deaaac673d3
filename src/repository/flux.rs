//! What a Flux Kustomization or HelmRelease deploys, as Flux's controllers would build it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::deployer::{Deployer, Written};
use super::substitute::Variables;
use super::target::{Target, What};
use crate::input::{CHART_FILE, kustomization_in, matching, resolved};
use crate::manifest::{SourceFile, is_all_objects};
use crate::syntax::{Entry, Tree};
use crate::templating::{Changes, Chart, Gap, Reason, Release, Resource, Setting, SettingKind, ValuesLayer};
use crate::text::{has_variable, quoted};

/// `None` for a patch of a Kustomization.
pub fn of_kustomization(deployer: Deployer<'_>) -> Option<Target> {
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
fn folder_in(deployer: Deployer<'_>, source: &Tree, path: &Tree) -> Result<PathBuf, Gap> {
    let repository = if source.word("kind") == Some("GitRepository") { find(deployer, source) } else { None };
    deployer.folder(repository.as_ref().and_then(|repository| repository.tree.word("spec.url")), path)
}

fn find(deployer: Deployer<'_>, reference: &Tree) -> Option<Written> {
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
    let mut add = |map: Option<&Tree>| {
        for Entry { key, node, .. } in map.map_or(&[][..], Tree::entries) {
            variables.values.insert(key.to_string(), node.as_written().unwrap_or_default().replace('\n', ""));
        }
    };
    let sources: Vec<Option<Written>> =
        post_build.list("substituteFrom").iter().map(|from| config_map(deployer, from)).collect();
    for source in sources.iter().flatten() {
        add(source.tree.field("data"));
    }
    add(post_build.field("substitute"));
    Variables { may_have_more: sources.iter().any(Option::is_none), ..variables }
}

/// A Secret is never read, since its values could end up in a finding.
fn config_map(deployer: Deployer<'_>, reference: &Tree) -> Option<Written> {
    let found = if reference.word("kind") == Some("ConfigMap") { find(deployer, reference) } else { None };
    found.filter(|map| map.tree.field("sops").is_none())
}

/// `None` for a patch of a HelmRelease.
pub fn of_release(deployer: Deployer<'_>) -> Option<Target> {
    let spec = deployer.object.tree.field("spec")?;
    let helm_chart = spec.field("chartRef").and_then(|reference| find(deployer, reference));
    let chart_spec = match (spec.field("chartRef"), &helm_chart) {
        (Some(_), Some(helm_chart)) if helm_chart.tree.word("kind") == Some("HelmChart") => {
            helm_chart.tree.field("spec")?
        }
        (Some(reference), _) => return Some(deployer.unbuildable(deployer.remote(reference, reference.word("name")?))),
        (None, _) => spec.field("chart.spec")?,
    };
    let of_chart = Deployer { object: helm_chart.as_ref().unwrap_or(deployer.object), ..deployer };
    let (path, source) = (chart_spec.field("chart")?, chart_spec.field("sourceRef")?);
    let folder = match source.word("kind") {
        Some("GitRepository" | "Bucket") => folder_in(of_chart, source, path),
        _ => Err(of_chart.remote(path, path.as_written()?)),
    };
    let folder = match folder {
        Ok(folder) if folder.join(CHART_FILE).is_file() => folder,
        Ok(_) => return Some(deployer.unbuildable(of_chart.remote(path, path.as_written()?))),
        Err(gap) => return Some(deployer.unbuildable(gap)),
    };
    let chart = deployer.builder.chart(&folder.join(CHART_FILE));
    let target = values_files(of_chart, chart_spec, &chart).and_then(|values| release(deployer, spec, chart, values));
    Some(target.unwrap_or_else(|gap| deployer.target(What::Unbuildable(gap, None), &folder)))
}

/// These start at the top of the repository, and stand in the place of the chart's own `values.yaml`.
fn values_files(deployer: Deployer<'_>, chart_spec: &Tree, chart: &Chart) -> Result<Vec<ValuesLayer>, Gap> {
    let mut layers = Vec::new();
    for name in chart_spec.list("valuesFiles") {
        let text = name.as_written().unwrap_or_default();
        if has_variable(text) {
            return Err(deployer.unknown(name));
        }
        match deployer.values_file(deployer.checkout.path_of(text), name) {
            Err(gap) if gap.reason == Reason::PathMissing && chart_spec.is_on("ignoreMissingValuesFiles") => {}
            layer => layers.extend(layer?),
        }
    }
    Ok(if layers.is_empty() { layers } else { chart.in_place_of_defaults(layers) })
}

fn release(deployer: Deployer<'_>, spec: &Tree, chart: Arc<Chart>, values: Vec<ValuesLayer>) -> Result<Target, Gap> {
    let file: &Arc<SourceFile> = &deployer.object.file;
    let target_namespace = spec.word("targetNamespace");
    let default_name =
        target_namespace.map_or(deployer.name().into(), |namespace| format!("{namespace}-{}", deployer.name()));
    let mut release = Release {
        name: Some(spec.word("releaseName").map_or(default_name, str::to_owned)),
        namespace: target_namespace.unwrap_or(deployer.namespace).into(),
        values,
        skips_schema: spec.is_on("install.disableSchemaValidation"),
        ..Release::default()
    };
    let mut takes = vec![(deployer.object.id, "spec".to_owned())];
    let mut lacks_values = false;
    for reference in spec.list("valuesFrom") {
        let map = config_map(deployer, reference);
        let key = reference.word("valuesKey").unwrap_or("values.yaml");
        let entry = map.as_ref().and_then(|map| map.tree.field("data")?.as_map()?.entry(key));
        match (map.as_ref().zip(entry), reference.word("targetPath")) {
            (Some((map, entry)), Some(name)) => {
                let value = entry.node.as_written().unwrap_or_default();
                release.settings.push(Setting::of(name, value, SettingKind::Typed, &map.file, entry.highlight()));
            }
            (Some((map, entry)), None) => {
                release
                    .values
                    .extend(entry.node.embedded().map(|values| ValuesLayer::Inline(map.file.clone(), values)));
                takes.push((map.id, format!("data.{key}")));
            }
            // It may well override a default of the chart that would give a finding.
            (None, None) if reference.word("kind") == Some("ConfigMap") && !reference.is_on("optional") => {
                let cause = format!(
                    "the ConfigMap {} is not in this repository",
                    quoted(reference.word("name").unwrap_or_default())
                );
                return Err(Gap::note(Reason::ValuesMissing, deployer.error(reference, cause), ""));
            }
            (None, _) => lacks_values |= !reference.is_on("optional"),
        }
    }
    if let Some(values) = spec.field("values") {
        lacks_values |= values.any_entry(&|entry| entry.node.as_text().is_some_and(has_variable));
        release.values.push(ValuesLayer::Inline(file.clone(), values.clone()));
    }

    let changes_of = |renderer: &Tree| {
        let entries = renderer.field("kustomize")?.entries().to_vec();
        Some(Changes { file: file.clone(), folder: chart.folder().into(), entries, components: Vec::new() })
    };
    let post_renderers =
        spec.list("postRenderers").iter().filter_map(changes_of).filter(|changes| !changes.is_empty()).collect();
    let namespace = Some(release.namespace.clone());
    let folder = chart.folder().to_owned();
    Ok(Target {
        namespace,
        takes,
        lacks_values,
        ..deployer.target(What::Chart(chart, release, post_renderers), &folder)
    })
}
