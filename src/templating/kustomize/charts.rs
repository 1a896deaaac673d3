//! The `helmCharts` of a kustomization. Kustomize hands them to Helm, and downloads one that it does not find.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::confined::{looks_remote, plugin_gap, remote_gap};
use super::layer::Layer;
use crate::input::CHART_FILE;
use crate::syntax::{Entry, Tree};
use crate::templating::helm::Inputs;
use crate::templating::{Builder, Chart, Gap, Release, ValuesLayer};
use crate::text::quoted;

const CHART_KEYS: &str = "name version repo releaseName namespace additionalValuesFiles valuesFile valuesInline \
    valuesMerge includeCRDs skipHooks skipTests apiVersions kubeVersion nameTemplate debug devel";

/// One entry of `helmCharts`, whose chart is in the repository.
pub(super) struct Inflated {
    pub chart: Arc<Chart>,
    pub release: Release,
    /// Made only if there is a finding to trace.
    source_map: OnceLock<Inputs>,
}

impl Inflated {
    /// Fails unless Kustomize would only have Helm print charts of the repository.
    pub fn all_of(layer: &Layer, builder: &Builder) -> Result<Vec<Self>, Gap> {
        let globals = layer.tree.get("helmGlobals").map_or(&[][..], Tree::entries);
        if let Some(other) = globals.iter().find(|entry| entry.key != "chartHome") {
            return Err(plugin_gap(layer, &other.node, "Helm is not run with a configuration from the repository"));
        }
        layer.tree.list("helmCharts").iter().map(|entry| Self::of(entry, layer, builder)).collect()
    }

    fn of(entry: &Tree, layer: &Layer, builder: &Builder) -> Result<Self, Gap> {
        if let Some(Entry { key, node, .. }) = entry.entries().iter().find(|field| !is_harmless(field)) {
            return Err(plugin_gap(layer, node, &format!("Helm is not run with this {}", quoted(key))));
        }
        let name = entry.word("name").unwrap_or_default();
        let file = folder_of(entry, name, layer).join(CHART_FILE);
        let is_inside = |name: &str| builder.bounds.contain(&file.with_file_name(name));
        if !file.is_file() || !is_inside(CHART_FILE) || !is_inside("values.yaml") {
            return Err(remote_gap(layer, entry, format!("the chart {} is not in the repository", quoted(name))));
        }
        let mut release = Release::default();
        release.api_versions.extend(entry.list("apiVersions").iter().filter_map(Tree::as_text).map(str::to_owned));
        let read = |name: &Tree| match name.as_text() {
            Some(text) if looks_remote(text) => Err(remote_gap(layer, name, "a values file is remote".into())),
            text => {
                builder.source(&layer.path_of(text.unwrap_or_default())).map(ValuesLayer::File).map_err(Gap::failed)
            }
        };
        release.values.extend(entry.field("valuesFile").map(read).transpose()?);
        let inline = entry.field("valuesInline").map(|values| ValuesLayer::Inline(layer.file.clone(), values.clone()));
        match entry.word("valuesMerge") {
            Some("merge") => _ = release.values.splice(..0, inline),
            _ => release.values.extend(inline),
        }
        for name in entry.list("additionalValuesFiles") {
            release.values.push(read(name)?);
        }
        Ok(Self { chart: builder.chart(&file), release, source_map: OnceLock::new() })
    }

    pub fn source_map(&self) -> &Inputs {
        self.source_map.get_or_init(|| self.chart.source_map(&self.release))
    }
}

/// Where Kustomize looks for a chart before it downloads it.
fn folder_of(entry: &Tree, name: &str, layer: &Layer) -> PathBuf {
    let home = layer.tree.word("helmGlobals.chartHome").unwrap_or("charts");
    match entry.word("repo").and(entry.word("version")) {
        Some(version) => layer.path_of(&format!("{home}/{name}-{version}/{name}")),
        None => layer.path_of(&format!("{home}/{name}")),
    }
}

/// Kustomize puts these fields on Helm's command line as they are, where `--post-renderer` would run a program. And
/// a name's template can read the environment.
fn is_harmless(Entry { key, node, .. }: &Entry) -> bool {
    let is_plain = |value: &Tree| value.as_written().is_none_or(|text| !text.starts_with('-') && !text.contains("{{"));
    CHART_KEYS.split_whitespace().any(|known| known == key) && node.items().iter().chain([node]).all(is_plain)
}
