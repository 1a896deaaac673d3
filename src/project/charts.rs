//! The releases that the `charts` of a project declare: one for each chart and environment.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Resolver;
use super::schema::ChartSpec;
use crate::input::{CHART_FILE, ENV, Match};
use crate::manifest::Operation;
use crate::syntax::{FieldPath, SyntaxError, Tree};
use crate::templating::{Setting, SettingKind, ValuesLayer};
use crate::text::{Str, quoted};

/// A chart, and what it is built with for one environment.
#[derive(Clone)]
pub struct DeclaredRelease {
    /// Its `Chart.yaml`.
    pub chart: PathBuf,
    /// The last wins.
    pub values_files: Vec<PathBuf>,
    /// The maps and lists of `set`.
    pub inline: Vec<ValuesLayer>,
    pub settings: Vec<Setting>,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub environment: Option<Str>,
    pub cluster: Option<Str>,
}

impl DeclaredRelease {
    /// Whether it says nothing of its chart, as when a pattern has matched one without values files.
    pub fn is_bare(&self) -> bool {
        let has_values = !self.values_files.is_empty() || !self.inline.is_empty() || !self.settings.is_empty();
        !has_values && self.name.is_none() && self.namespace.is_none() && self.cluster.is_none()
    }
}

impl Resolver<'_> {
    pub(super) fn releases(&self, spec: &ChartSpec, at: &FieldPath) -> Result<Vec<DeclaredRelease>, SyntaxError> {
        let mut charts = self.paths(&spec.path, &at.clone().field("path"))?;
        charts.retain(|chart| chart.path.join(CHART_FILE).is_file());
        if charts.is_empty() {
            let cause = format!("{} is no folder with a {CHART_FILE}", quoted(&spec.path));
            return Err(self.error(&at.clone().field("path"), cause));
        }
        // For each chart, the files that the patterns match, in the order of the patterns.
        let mut files: Vec<Vec<Match>> = vec![Vec::new(); charts.len()];
        for (index, pattern) in spec.values.iter().enumerate() {
            let at = at.clone().field("values").index(index);
            let mut is_matched = false;
            for (chart, files) in charts.iter().zip(&mut files) {
                let found = self.values_files(chart, pattern, &at)?;
                is_matched |= !found.is_empty();
                files.extend(found);
            }
            if !is_matched {
                let cause =
                    format!("{} matches no file in the repository; it is relative to the chart", quoted(pattern));
                return Err(self.error(&at, cause));
            }
        }

        let mut releases = Vec::new();
        for (chart, files) in charts.iter().zip(&mut files) {
            // `values-common.yaml` is no environment if it is listed for all.
            let for_all: Vec<PathBuf> =
                files.iter().filter(|file| file.environment.is_none()).map(|file| file.path.clone()).collect();
            files.retain(|file| file.environment.is_none() || !for_all.contains(&file.path));
            let mut environments: BTreeSet<Option<&str>> =
                files.iter().filter_map(|file| file.environment.as_deref()).map(Some).collect();
            if environments.is_empty() {
                environments.insert(chart.environment.as_deref());
            }
            releases.extend(environments.into_iter().map(|name| self.release(&chart.path, files, name, spec, at)));
        }
        Ok(releases)
    }

    fn values_files(&self, chart: &Match, pattern: &str, at: &FieldPath) -> Result<Vec<Match>, SyntaxError> {
        let pattern = match &chart.environment {
            Some(name) => pattern.replace(ENV, name),
            None if pattern.contains(ENV) || pattern.contains("**") => pattern.into(),
            None => pattern.replacen('*', ENV, 1),
        };
        let mut found = self.matches(&chart.path, &pattern, at)?;
        found.retain(|file| file.path.is_file());
        if pattern.contains(ENV) && found.iter().any(|file| file.environment.is_none()) {
            return Err(self.error(at, format!("a name with `{ENV}` in it can have no other pattern")));
        }
        Ok(found)
    }

    fn release(
        &self,
        chart: &Path,
        files: &[Match],
        environment: Option<&str>,
        spec: &ChartSpec,
        at: &FieldPath,
    ) -> DeclaredRelease {
        // A chart without a file for any environment has none.
        let filled_in = |text: &str| match environment {
            Some(name) => Some(text.replace(ENV, name)),
            None => (!text.contains(ENV)).then(|| text.to_owned()),
        };
        let is_for_it = |file: &&Match| file.environment.is_none() || file.environment.as_deref() == environment;
        let mut release = DeclaredRelease {
            chart: chart.join(CHART_FILE),
            values_files: files.iter().filter(is_for_it).map(|file| file.path.clone()).collect(),
            inline: Vec::new(),
            settings: Vec::new(),
            name: spec.release.as_deref().and_then(filled_in),
            namespace: spec.namespace.as_deref().and_then(filled_in),
            environment: environment.map(Str::from),
            cluster: spec.cluster.as_deref().and_then(filled_in).map(Str::from),
        };
        for entry in self.tree.at(&at.clone().field("set")).map_or(&[][..], Tree::entries) {
            let mut value = entry.node.clone();
            value.edit_texts(&mut |text| *text = filled_in(text).map_or(text.clone(), Str::from));
            if let Some(text) = value.as_text() {
                release.settings.push(Setting::of(&entry.key, text, SettingKind::Text, self.file, entry.highlight()));
            } else if value.entries().is_empty() && value.as_list().is_none() {
                let text = value.to_json().to_string();
                release.settings.push(Setting::of(&entry.key, &text, SettingKind::Typed, self.file, entry.highlight()));
            } else if let Some(setting) = Operation::of_setting(&entry.key, value, entry.key_span) {
                release.inline.push(ValuesLayer::Inline(self.file.clone(), setting.into_tree()));
            }
        }
        release
    }
}
