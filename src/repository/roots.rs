//! Sorts the files that were found into charts, kustomizations, their inputs, and plain manifests.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;

use super::checkout::Checkout;
use super::graph::Built;
use super::survey::Survey;
use super::target::{Leads, Target, What};
use crate::input::{CHART_FILE, FoundFile, find_files, in_real_folder, is_encrypted, read_text, real_path};
use crate::manifest::{map_in_order, read_found};
use crate::project::DeclaredRelease;
use crate::templating::{Gap, Recipe, Release, ValuesLayer, is_input};

/// The files that builds should take, and that are therefore not read yet.
pub struct HeldBack {
    of_overlays: Vec<FoundFile>,
    of_charts: Vec<FoundFile>,
}

/// Adds the project's releases, and all that is among the files or around them.
pub fn add_all(survey: &mut Survey<'_>, found: Vec<FoundFile>) -> HeldBack {
    let options = survey.query.options;
    let mut declared: HashSet<&Path> = HashSet::default();
    for release in survey.query.project.iter().flat_map(|project| &project.releases) {
        // `--values` stands in the place of the project's files, and so of its environments.
        let is_replaced = !survey.query.overrides.files.is_empty();
        let is_repeated = !declared.insert(&release.chart) && is_replaced;
        if !is_repeated && !release.is_bare() && !survey.query.excludes.matches(&release.chart) {
            add_declared(survey, release, is_replaced);
        }
    }

    let mut around = files_around(survey);
    let all = || found.iter().chain(&around).map(|file| file.path.as_path());
    let chart_folders: HashSet<PathBuf> =
        all().filter(|file| file.ends_with(CHART_FILE)).filter_map(Path::parent).map(real_or_empty).collect();
    // A subchart that is named is built by itself.
    let named_charts: HashSet<PathBuf> = found
        .iter()
        .filter(|file| file.path.ends_with(CHART_FILE))
        .filter_map(|file| file.path.parent())
        .map(real_or_empty)
        .collect();
    let mut inputs: HashSet<PathBuf> = HashSet::default();
    let mut seen: HashSet<PathBuf> = HashSet::default();
    for (index, file) in all().enumerate() {
        let Some(recipe) = Recipe::of(file) else { continue };
        let folder = real_or_empty(&file.with_file_name(""));
        let parents = if index < found.len() { &named_charts } else { &chart_folders };
        if !is_input(&folder, parents) && seen.insert(folder.join(file.file_name().unwrap_or_default())) {
            inputs.extend(add_recipe(survey, recipe, file, index < found.len()));
        }
    }

    let inputs: HashSet<PathBuf> = inputs.iter().filter_map(|input| real_path(input)).collect();
    let is_of_a_chart =
        |file: &FoundFile| !chart_folders.is_empty() && is_input(&in_real_folder(&file.path), &chart_folders);
    let is_of_an_overlay = |file: &FoundFile| !inputs.is_empty() && inputs.contains(&real_or_empty(&file.path));
    let (of_charts, others): (Vec<FoundFile>, Vec<FoundFile>) = found.into_iter().partition(is_of_a_chart);
    let (of_overlays, plain): (Vec<FoundFile>, Vec<FoundFile>) = others.into_iter().partition(is_of_an_overlay);
    survey.add_plain(read_found(&plain, &options), true);

    around.retain(|file| !is_of_a_chart(file) && !is_of_an_overlay(file));
    let is_of_interest = |text: String| {
        Leads::of_text(&text) != Leads::Nowhere || text.contains("ConfigMap") || text.contains("fluxcd.io")
    };
    let wanted = map_in_order(&around, |file| read_text(&file.path).is_ok_and(is_of_interest).then(|| file.clone()));
    survey.add_plain(read_found(&wanted.into_iter().flatten().collect::<Vec<FoundFile>>(), &options), false);
    HeldBack { of_overlays, of_charts }
}

fn real_or_empty(path: &Path) -> PathBuf {
    real_path(path).unwrap_or_default()
}

/// The files of the repository that are not under the named paths, if they are to be searched.
fn files_around(survey: &Survey<'_>) -> Vec<FoundFile> {
    let Some(top) = &survey.scope.wider else { return Vec::new() };
    let (mut files, _) = find_files(&[Path::new(".").join(Checkout::path_to(top))], survey.query.excludes);
    files.retain(|file| !survey.scope.has_file(&file.path));
    files
}

/// Gives the inputs of a kustomization that will be built.
fn add_recipe(survey: &mut Survey<'_>, recipe: Recipe, file: &Path, is_named: bool) -> Vec<PathBuf> {
    let folder: PathBuf = file.with_file_name("").components().collect();
    let what = match recipe {
        Recipe::Chart => {
            let chart = survey.builder.chart(file);
            let mut release = Release { namespace: survey.query.options.namespace.into(), ..Release::default() };
            survey.query.overrides.lay_over(&mut release);
            chart.is_installable().then(|| What::Chart(chart, release, Vec::new()))
        }
        Recipe::Kustomization => {
            let overlay = survey.builder.overlay(file).filter(|overlay| !overlay.is_component());
            overlay.map(|overlay| What::Overlay(Arc::new(overlay), None))
        }
    };
    let Some(target) = what.map(|what| Target::new(what, &folder)) else { return Vec::new() };
    let is_built = is_named || survey.scope.is_reached_by(target.leads(survey.builder));
    let inputs = target.inputs().into_iter().filter(|_| is_built).map(Path::to_owned).collect();
    survey.add_root(target, file, is_named);
    inputs
}

fn add_declared(survey: &mut Survey<'_>, declared: &DeclaredRelease, are_files_replaced: bool) {
    let chart = survey.builder.chart(&declared.chart);
    let namespace = declared.namespace.as_deref().unwrap_or(survey.query.options.namespace);
    let mut release = Release {
        name: declared.name.clone(),
        namespace: namespace.into(),
        settings: declared.settings.clone(),
        ..Release::default()
    };
    let (files, environment, cluster) = match &declared.environment {
        Some(_) if are_files_replaced => (&[][..], None, None),
        _ if are_files_replaced => (&[][..], None, declared.cluster.clone()),
        name => (&declared.values_files[..], name.clone(), declared.cluster.clone()),
    };
    let files: Result<Vec<_>, _> = files.iter().map(|file| survey.builder.source(file)).collect();
    let lacks_values = files.iter().flatten().any(|file| is_encrypted(&file.text));
    let folder = chart.folder().to_owned();
    let what = match files {
        Ok(_) if !chart.is_installable() => return,
        Ok(files) => {
            release.values.extend(files.into_iter().filter(|file| !is_encrypted(&file.text)).map(ValuesLayer::File));
            release.values.extend(declared.inline.iter().cloned());
            survey.query.overrides.lay_over(&mut release);
            What::Chart(chart, release, Vec::new())
        }
        Err(error) => What::Unbuildable(Gap::failed(error), None),
    };
    let target = Target { namespace: Some(namespace.into()), cluster, lacks_values, ..Target::new(what, &folder) };
    survey.add_declared(target, environment);
}

/// The files that no build has taken. A chart's own values count as taken even by a build that has failed.
pub fn not_taken(survey: &Survey<'_>, HeldBack { mut of_overlays, mut of_charts }: HeldBack) -> Vec<FoundFile> {
    let mut taken: HashSet<&Path> = HashSet::default();
    let mut failed: HashSet<PathBuf> = HashSet::default();
    for (_, node) in survey.graph.alive().filter(|(_, node)| node.is_in_scope) {
        match &node.built {
            Some(Built { gap: None, inputs, .. }) => {
                taken.extend(inputs.iter().chain(&node.parts).map(PathBuf::as_path))
            }
            _ => failed.extend(node.parts.iter().cloned()),
        }
    }
    failed.retain(|folder| !taken.contains(folder.as_path()));
    of_overlays.retain(|file| !taken.contains(real_or_empty(&file.path).as_path()));
    let is_beside_a_chart = |file: &FoundFile| file.path.with_file_name(CHART_FILE).is_file();
    of_charts.retain(|file| {
        !failed.is_empty() && is_input(&in_real_folder(&file.path), &failed) && !is_beside_a_chart(file)
    });
    [of_overlays, of_charts].concat()
}
