//! Builds charts and kustomizations with the user's own tools, and traces what they print back to what a person wrote.

mod helm;
mod kustomize;
mod piped;
mod same;
mod tool;

use std::path::{Path, PathBuf};
use std::time::Duration;

use foldhash::HashSet;
pub use helm::Overrides;
pub use piped::Piped;
use rayon::prelude::*;

use self::helm::Chart;
use self::kustomize::Kustomizations;
use self::tool::Failure;
use crate::input::{Bounds, CHART_FILE, Excludes, FileError, FoundFile, find_files, is_kustomization};
use crate::manifest::{ManifestFile, ReadOptions, kustomizations_above, read_found};

/// The largest public charts take a few seconds.
pub const DEFAULT_TIMEOUT_SECONDS: u32 = 30;

/// The settings for `--render`.
pub struct RenderOptions {
    /// For every chart.
    overrides: Overrides,
    /// For one build.
    timeout: Duration,
}

impl RenderOptions {
    pub fn new(overrides: Overrides, timeout_seconds: u32) -> Self {
        Self { overrides, timeout: Duration::from_secs(timeout_seconds.into()) }
    }
}

/// A file that says how to build something.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recipe {
    Chart,
    Kustomization,
}

impl Recipe {
    /// By the name and place of a file. What is inside a chart is built only with that chart.
    pub fn of(file: &Path) -> Option<Self> {
        if file.ends_with(CHART_FILE) {
            (!helm::is_part_of_a_chart(file)).then_some(Self::Chart)
        } else {
            (is_kustomization(file) && !helm::is_part_of_a_chart(file)).then_some(Self::Kustomization)
        }
    }
}

/// Like `manifest::read_files`, but charts and kustomizations are built, and their inputs are not read by themselves.
pub fn build_and_read(
    paths: &[PathBuf],
    excludes: &Excludes,
    options: &ReadOptions<'_>,
    render: &RenderOptions,
) -> Vec<ManifestFile> {
    let (mut found, mut errors) = find_files(paths, excludes);
    let all = || found.iter().map(|found| found.path.as_path());
    let mut chart_files: Vec<&Path> = all().filter(|file| file.ends_with(CHART_FILE)).collect();
    let chart_folders: HashSet<PathBuf> =
        chart_files.iter().filter_map(|file| file.parent()).map(Path::to_owned).collect();
    // A subchart is built by itself only if its parent is not under the paths.
    chart_files.retain(|file| !file.parent().is_some_and(|folder| helm::is_input(folder, &chart_folders)));
    let kustomization_files: Vec<&Path> =
        all().filter(|file| Recipe::of(file) == Some(Recipe::Kustomization)).collect();
    let bounds = Bounds::of(paths);
    let kustomizations = Kustomizations::load(&kustomization_files, &bounds);
    if let Some(path) = paths.first().filter(|_| chart_files.is_empty() && !render.overrides.is_empty()) {
        errors.push(FileError::new(path, "--values and --set are for charts, and no chart was found"));
    }
    let (charts, overlays) = rayon::join(
        || build_charts(&chart_files, options, render, &bounds),
        || build_kustomizations(&kustomizations, options, render),
    );

    let mut inputs: HashSet<PathBuf> = overlays.inputs;
    inputs.extend(render.overrides.files.iter().filter_map(|file| file.path.canonicalize().ok()));
    found.retain(|FoundFile { path, .. }| {
        let is_input = helm::is_input(path, &chart_folders)
            || charts.iter().flatten().any(|output| helm::has_printed(output, path))
            || path.canonicalize().is_ok_and(|path| inputs.contains(&path));
        !is_input && !kustomizations.has(path)
    });

    let mut files = read_found(&found, options);
    files.extend(with_errors(charts.into_iter().chain(overlays.results), errors));
    files
}

/// The outputs, and then a file for each error. One that several builds share is given once.
fn with_errors(
    results: impl Iterator<Item = Result<ManifestFile, Failure>>,
    mut errors: Vec<FileError>,
) -> Vec<ManifestFile> {
    let mut files = Vec::new();
    let mut missing_tools: Vec<&str> = Vec::new();
    for result in results {
        match result {
            Ok(file) => files.push(file),
            Err(Failure { missing_tool: Some(tool), .. }) if missing_tools.contains(&tool) => {}
            Err(Failure { error, missing_tool }) => {
                missing_tools.extend(missing_tool);
                errors.push(error);
            }
        }
    }
    let mut heard: HashSet<String> = HashSet::default();
    errors.retain(|error| heard.insert(error.to_string()));
    files.extend(errors.into_iter().map(ManifestFile::failed));
    files
}

/// The output of each chart, then the values files that have unused or duplicate fields.
fn build_charts(
    files: &[&Path],
    options: &ReadOptions<'_>,
    render: &RenderOptions,
    bounds: &Bounds,
) -> Vec<Result<ManifestFile, Failure>> {
    let mut seen: HashSet<Option<PathBuf>> = HashSet::default();
    let distinct = files.iter().filter(|file| seen.insert(file.canonicalize().ok()));
    let charts: Vec<Chart> = distinct.map(|file| Chart::at(file)).filter(Chart::is_installable).collect();
    let builds: Vec<Result<helm::Build, Failure>> =
        charts.into_par_iter().with_max_len(1).map(|chart| chart.build(options, render, bounds)).collect();
    let lost = helm::lost_values(&builds, &render.overrides, options.namespace);
    let outputs = builds.into_iter().map(|build| Ok(build?.output));
    outputs.chain(lost.into_iter().map(Ok)).collect()
}

struct BuiltOverlays {
    results: Vec<Result<ManifestFile, Failure>>,
    /// The real paths of what went into the builds that worked. The inputs of the others are judged as they are.
    inputs: HashSet<PathBuf>,
}

fn build_kustomizations(all: &Kustomizations, options: &ReadOptions<'_>, render: &RenderOptions) -> BuiltOverlays {
    let roots = all.roots();
    let above = kustomizations_above(roots.iter().map(|root| root.file()));
    let build = |root: &kustomize::Root| root.build(above.of(root.file()).namespace, options, render.timeout);
    let results: Vec<Result<ManifestFile, Failure>> = roots.par_iter().with_max_len(1).map(build).collect();
    let mut inputs = HashSet::default();
    for (root, result) in roots.iter().zip(&results) {
        if result.is_ok() {
            inputs.extend(root.inputs().filter_map(|input| input.canonicalize().ok()));
        }
    }
    BuiltOverlays { results, inputs }
}

/// The folder of a file, in a form that no tool takes for a flag, a repository or a URL.
fn folder_argument(file: &Path) -> PathBuf {
    Path::new(".").join(file.parent().unwrap_or(file)).components().collect()
}

/// `None` if there are several, or none.
fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    let first = items.next()?;
    items.next().is_none().then_some(first)
}
