//! What a Flux HelmRelease deploys, as Flux's controllers would build it.

use std::sync::Arc;

use super::deployer::Deployer;
use super::flux::{config_map, find, folder_in};
use super::target::{ObjectId, Target, What};
use crate::input::CHART_FILE;
use crate::syntax::Tree;
use crate::templating::{Changes, Chart, Gap, Reason, Release, Setting, SettingKind, ValuesLayer};
use crate::text::{has_variable, quoted};

/// A chart in the repository, and the values files that go with it.
type LocalChart = (Arc<Chart>, Vec<ValuesLayer>);

/// What a HelmRelease and its ConfigMaps give to a chart.
struct Given {
    release: Release,
    takes: Vec<(ObjectId, String)>,
    lacks_values: bool,
    /// Set if a ConfigMap is not in the repository. It may well override a default that would give a finding.
    gap: Option<Gap>,
}

/// `None` for a patch of a HelmRelease.
pub fn target(deployer: Deployer<'_>) -> Option<Target> {
    let spec = deployer.object.tree.field("spec")?;
    let chart = chart_of(deployer, spec)?;
    let Given { mut release, takes, lacks_values, gap } = given(deployer, spec);
    let (chart, mut values) = match chart {
        Ok(found) => found,
        Err(gap) => {
            return Some(Target { what: What::Unbuildable(gap.clone(), Some(release)), ..deployer.unbuildable(gap) });
        }
    };
    let folder = chart.folder().to_owned();
    if let Some(gap) = gap {
        return Some(deployer.target(What::Unbuildable(gap, Some(release)), &folder));
    }
    values.append(&mut release.values);
    let changes_of = |renderer: &Tree| {
        let entries = renderer.field("kustomize")?.entries().to_vec();
        Some(Changes { file: deployer.object.file.clone(), folder: folder.clone(), entries, components: Vec::new() })
    };
    let post_renderers = spec.list("postRenderers").iter().filter_map(changes_of).filter(|changes| !changes.is_empty());
    let namespace = Some(release.namespace.clone());
    let what = What::Chart(chart, Release { values, ..release }, post_renderers.collect());
    Some(Target { namespace, takes, lacks_values, ..deployer.target(what, &folder) })
}

fn chart_of(deployer: Deployer<'_>, spec: &Tree) -> Option<Result<LocalChart, Gap>> {
    let reference = spec.field("chartRef");
    let helm_chart = reference.filter(|it| it.word("kind") == Some("HelmChart")).and_then(|it| find(deployer, it));
    let chart_spec = match (reference, &helm_chart) {
        (_, Some(helm_chart)) => helm_chart.tree.field("spec")?,
        (Some(reference), None) => return Some(Err(deployer.remote(reference, reference.word("name")?))),
        (None, None) => spec.field("chart.spec")?,
    };
    let deployer = Deployer { object: helm_chart.as_ref().unwrap_or(deployer.object), ..deployer };
    let (path, source) = (chart_spec.field("chart")?, chart_spec.field("sourceRef")?);
    let remote = || deployer.remote(path, path.as_written().unwrap_or_default());
    if !matches!(source.word("kind"), Some("GitRepository" | "Bucket")) {
        return Some(Err(remote()));
    }
    Some(folder_in(deployer, source, path).and_then(|folder| {
        let file = Some(folder.join(CHART_FILE)).filter(|file| file.is_file()).ok_or_else(remote)?;
        let chart = deployer.builder.chart(&file);
        let values = values_files(deployer, chart_spec, &chart)?;
        Ok((chart, values))
    }))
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

fn given(deployer: Deployer<'_>, spec: &Tree) -> Given {
    let target_namespace = spec.word("targetNamespace");
    let name = deployer.name();
    let default_name = target_namespace.map_or(name.into(), |namespace| format!("{namespace}-{name}"));
    let release = Release {
        name: Some(spec.word("releaseName").map_or(default_name, str::to_owned)),
        namespace: target_namespace.unwrap_or(deployer.namespace).into(),
        skips_schema: spec.is_on("install.disableSchemaValidation"),
        ..Release::default()
    };
    let mut given = Given { release, takes: vec![(deployer.object.id, "spec".into())], lacks_values: false, gap: None };
    for reference in spec.list("valuesFrom") {
        given.add_values_from(reference, deployer);
    }
    if let Some(values) = spec.field("values") {
        given.lacks_values |= values.any_entry(&|entry| entry.node.as_text().is_some_and(has_variable));
        given.release.values.push(ValuesLayer::Inline(deployer.object.file.clone(), values.clone()));
    }
    given
}

impl Given {
    fn add_values_from(&mut self, reference: &Tree, deployer: Deployer<'_>) {
        let map = config_map(deployer, reference);
        let key = reference.word("valuesKey").unwrap_or("values.yaml");
        let entry = map.as_ref().and_then(|map| map.tree.field("data")?.as_map()?.entry(key));
        match (map.as_ref().zip(entry), reference.word("targetPath")) {
            (Some((map, entry)), Some(name)) => {
                let value = entry.node.as_written().unwrap_or_default();
                self.release.settings.push(Setting::of(name, value, SettingKind::Typed, &map.file, entry.highlight()));
            }
            (Some((map, entry)), None) => {
                let values = entry.node.embedded().map(|values| ValuesLayer::Inline(map.file.clone(), values));
                self.release.values.extend(values);
                self.takes.push((map.id, format!("data.{key}")));
            }
            (None, _) if reference.is_on("optional") => {}
            (None, None) if reference.word("kind") == Some("ConfigMap") => {
                let name = quoted(reference.word("name").unwrap_or_default());
                let cause = deployer.error(reference, format!("the ConfigMap {name} is not in this repository"));
                self.gap = Some(Gap::note(Reason::ValuesMissing, cause, ""));
            }
            (None, _) => self.lacks_values = true,
        }
    }
}
