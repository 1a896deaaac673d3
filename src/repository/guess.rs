//! Guesses the project file of a repository, for `berth init`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use serde::Serialize;

use super::target::{Leads, Target, What};
use super::{Query, Sources, read_with};
use crate::input::{
    CHART_FILE, ENV, FileError, FoundFile, Match, display_name, find_files, matching, normalized, read_text, real_path,
};
use crate::manifest::{SourceFile, map_in_order};
use crate::project::{PROJECT_FILE, Project};
use crate::syntax::FlowYaml;
use crate::templating::{Builder, Gap, Reason, Recipe, Release, is_part_of_a_chart};

/// How teams name the values file of an environment. The first that matches, also with `.yml`, is taken.
const PATTERNS: [&str; 14] = [
    "values-{env}.yaml",
    "values.{env}.yaml",
    "values_{env}.yaml",
    "{env}-values.yaml",
    "{env}.values.yaml",
    "values/values-{env}.yaml",
    "values/{env}.yaml",
    "values/{env}/values.yaml",
    "env/{env}.yaml",
    "env/{env}/values.yaml",
    "envs/{env}.yaml",
    "envs/{env}/values.yaml",
    "environments/{env}.yaml",
    "environments/{env}/values.yaml",
];
/// A values file with one of these names is for every environment.
const FOR_ALL: [&str; 5] = ["common", "shared", "global", "default", "defaults"];
/// At the top of a repository, these hold samples for its own tests. `test` is as often an environment.
const SAMPLES: [&str; 3] = ["tests", "testdata", "fixtures"];

/// What a project file should say.
#[derive(Default, Serialize)]
pub struct Guess {
    pub policy: Vec<&'static str>,
    pub exclude: Vec<&'static str>,
    pub charts: Vec<GuessedCharts>,
}

/// One entry of `charts`.
#[derive(Clone, Serialize)]
pub struct GuessedCharts {
    pub path: String,
    pub values: Vec<String>,
    pub environments: Vec<String>,
}

/// A chart that has a values file for each environment.
struct Candidate {
    folder: PathBuf,
    entry: GuessedCharts,
    /// The real paths of those files.
    files: Vec<PathBuf>,
    is_an_app_of_apps: bool,
}

/// Looks at the current folder, which `query` must name.
pub fn guess(query: &Query<'_>, builder: &Builder) -> Result<Guess, FileError> {
    let (mut found, _) = find_files(query.paths, query.excludes);
    let is_below = |file: &FoundFile, folder: &str| normalized(&file.path).starts_with(folder);
    let has_recipes =
        |folder: &&str| found.iter().any(|file| is_below(file, folder) && Recipe::of(&file.path).is_some());
    let mut guess = Guess { exclude: SAMPLES.into_iter().filter(has_recipes).collect(), ..Guess::default() };
    found.retain(|file| !guess.exclude.iter().any(|folder| is_below(file, folder)));
    if map_in_order(&found, |file| is_for_openshift(&file.path)).contains(&true) {
        guess.policy.push("builtin:openshift");
    }

    let charts =
        found.iter().map(|file| &file.path).filter(|file| file.ends_with(CHART_FILE) && !is_part_of_a_chart(file));
    let charts: Vec<PathBuf> = charts.map(|file| normalized(&file.with_file_name(""))).collect();
    let mut waiting: Vec<Candidate> = charts.iter().filter_map(|folder| candidate(folder, builder)).collect();
    let mut chosen: Vec<Candidate> = Vec::new();
    // An app of apps comes first, since it may turn out to deploy the other charts.
    while !waiting.is_empty() {
        let project = guess.project(None)?;
        let excludes = query.excludes.clone().and_below(&project.folder, project.excluded.clone());
        let Sources { builds, taken, .. } =
            read_with(&Query { project: Some(&project), excludes: &excludes, ..*query }, builder);
        let lacks_values = |gap: &Gap| matches!(gap.reason, Reason::ValuesMissing | Reason::UnknownGenerator);
        let followed =
            builds.iter().filter(|build| build.name.is_some() && !build.gap.as_ref().is_some_and(lacks_values));
        let deployed: HashSet<PathBuf> = followed.map(|build| normalized(&build.path)).collect();
        waiting.retain(|chart| {
            if chart.is_an_app_of_apps {
                !chart.files.iter().all(|file| taken.contains(file))
            } else {
                !deployed.contains(&chart.folder)
            }
        });
        let has_app_of_apps = waiting.iter().any(|chart| chart.is_an_app_of_apps);
        chosen.extend(waiting.extract_if(.., |chart| chart.is_an_app_of_apps == has_app_of_apps));
        guess.charts = entries(&chosen, &charts);
    }
    Ok(guess)
}

/// A chart's templates do not count, since many support OpenShift beside other platforms.
fn is_for_openshift(file: &Path) -> bool {
    let shows_it =
        |line: &str| match line.split_once(':').map(|(key, value)| (key, value.trim().trim_matches(['"', '\'']))) {
            Some(("apiVersion", version)) => version.contains(".openshift.io/"),
            Some(("namespace" | "  namespace" | "  name", name)) => name.starts_with("openshift-"),
            Some(("metadata", flow)) => flow.contains("name: openshift-") || flow.contains("namespace: openshift-"),
            _ => false,
        };
    read_text(file).is_ok_and(|text| text.lines().any(shows_it)) && !is_part_of_a_chart(file)
}

fn candidate(folder: &Path, builder: &Builder) -> Option<Candidate> {
    let chart = builder.chart(&folder.join(CHART_FILE));
    // A file that a template reads holds the values of some other chart.
    let is_read = |file: &Match| {
        file.path.file_name().and_then(OsStr::to_str).is_some_and(|name| chart.mentions(&[&format!("{name}\"")]))
    };
    let mut patterns = PATTERNS.into_iter().flat_map(|pattern| [pattern.to_owned(), pattern.replace(".yaml", ".yml")]);
    let (files, pattern) = patterns.find_map(|pattern| {
        Some((matching(folder, &pattern, &builder.bounds).ok().filter(|files| !files.iter().all(is_read))?, pattern))
    })?;
    let names = files.iter().filter_map(|file| file.environment.clone());
    let (for_all, environments): (Vec<String>, Vec<String>) = names.partition(|name| FOR_ALL.contains(&name.as_str()));
    let mut values: Vec<String> = for_all.iter().map(|name| pattern.replace(ENV, name)).collect();
    values.push(pattern);
    let is_installable = chart.is_installable();
    let target = Target::new(What::Chart(chart, Release::default(), Vec::new()), folder);
    is_installable.then(|| Candidate {
        folder: folder.into(),
        entry: GuessedCharts { path: globset::escape(&display_name(folder)), values, environments },
        files: files.iter().filter_map(|file| real_path(&file.path)).collect(),
        is_an_app_of_apps: target.leads(builder) != Leads::Nowhere,
    })
}

/// One entry for each chart, or one for a folder whose charts all go the same way, so that a new chart is covered too.
fn entries(chosen: &[Candidate], all_charts: &[PathBuf]) -> Vec<GuessedCharts> {
    let mut entries: Vec<GuessedCharts> = Vec::new();
    for Candidate { folder, entry, is_an_app_of_apps, .. } in chosen {
        let neighbours = all_charts.iter().filter(|other| other.parent() == folder.parent()).count();
        let alike = chosen
            .iter()
            .filter(|other| other.folder.parent() == folder.parent() && other.entry.values == entry.values);
        let path = match entry.path.rsplit_once('/') {
            Some((parent, _)) if !is_an_app_of_apps && alike.count() == neighbours => format!("{parent}/*"),
            _ => entry.path.clone(),
        };
        match entries.iter_mut().find(|known| known.path == path) {
            Some(known) => known.environments.extend(entry.environments.iter().cloned()),
            None => entries.push(GuessedCharts { path, ..entry.clone() }),
        }
    }
    for entry in &mut entries {
        entry.environments.sort();
        entry.environments.dedup();
    }
    entries.sort_by(|left, right| left.path.cmp(&right.path));
    entries
}

impl Guess {
    pub fn project(&self, baseline: Option<&str>) -> Result<Project, FileError> {
        Project::parse(&Arc::new(SourceFile::new(Path::new(PROJECT_FILE), self.to_text(baseline))))
    }

    /// The project file, with comments for whoever edits it next.
    pub fn to_text(&self, baseline: Option<&str>) -> String {
        let mut lines: Vec<String> = ["apiVersion: berth/v1", "kind: Project", "spec:"].map(String::from).into();
        lines.push("  failOn: warn # `deny` lets warnings pass".into());
        lines.extend(baseline.map(|name| format!("  baseline: {name} # what was there before Berth does not count")));
        for (key, names) in [("policy", &self.policy), ("exclude", &self.exclude)] {
            lines.extend((!names.is_empty()).then(|| format!("  {key}: {}", FlowYaml::of(names))));
        }
        if !self.charts.is_empty() {
            lines.push("  charts: # one build for each values file that matches".into());
        }
        for GuessedCharts { path, values, .. } in &self.charts {
            lines.push(format!("    - path: {}", FlowYaml::of(path)));
            lines.push(format!("      values: {}", FlowYaml::of(values)));
            lines.push(format!("      cluster: \"{ENV}\""));
        }
        lines.push("  # With a cluster's nodes, Berth also finds the pods that would stay Pending:".into());
        lines.push("  #   berth snapshot --live > clusters/prod.json".into());
        lines.push("  # clusters:".into());
        lines.push("  #   prod: {paths: [overlays/prod], facts: [clusters/prod.json]}".into());
        lines.join("\n") + "\n"
    }
}
