//! Works out what a repository deploys: its plain manifests, its charts and overlays, and what Argo CD and Flux make
//! of them. `graph` says how the pieces are told apart.

mod application_set;
mod argo;
mod checkout;
mod deployer;
mod destinations;
mod flux;
mod generators;
mod graph;
mod guess;
mod helm_release;
mod known;
mod parameters;
mod roots;
mod scope;
mod sources;
mod substitute;
mod survey;
mod target;

use std::path::PathBuf;

pub use guess::{Guess, guess};
pub use sources::Sources;

use self::scope::Scope;
use self::survey::Survey;
use crate::input::{Bounds, CHART_FILE, Excludes, FileError, find_files};
use crate::manifest::{ManifestFile, ReadOptions, read_found};
use crate::model::Version;
use crate::project::Project;
use crate::templating::{BuildKind, Builder, Overrides, Rendering};

/// What to read, and how.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub paths: &'a [PathBuf],
    pub excludes: &'a Excludes,
    pub options: ReadOptions<'a>,
    pub rendering: Rendering,
    /// For one build.
    pub timeout_seconds: u32,
    pub overrides: &'a Overrides,
    pub project: Option<&'a Project>,
    /// Whether deployers are followed. If not, each chart and kustomization is built as it stands.
    pub follows: bool,
    /// The version of a cluster of the project, or with `None` that of the run's cluster.
    pub version_of: &'a dyn Fn(Option<&str>) -> Option<Version>,
}

/// Reads files and folders, and builds what they deploy. What cannot be read becomes a file with an error.
pub fn read(query: &Query<'_>) -> Sources {
    let of_project = query.project.map(|project| PathBuf::from(".").join(&project.folder));
    let bounds = Bounds::of(&[query.paths, of_project.as_slice()].concat());
    read_with(query, &Builder::new(bounds, query.rendering, query.timeout_seconds))
}

/// Like `read`. What the builder has built before is not built again.
pub fn read_with(query: &Query<'_>, builder: &Builder) -> Sources {
    let (found, mut errors) = find_files(query.paths, query.excludes);
    let scope = Scope::of(query, &found);
    let mut survey = Survey::new(query, builder, &scope);
    let has_chart_file = found.iter().any(|file| file.path.ends_with(CHART_FILE));
    let held_back = roots::add_all(&mut survey, found);
    survey.finish();
    // The inputs of a build that has failed are judged as they are written, and may hold deployers too.
    let mut unbuilt = read_found(&roots::not_taken(&survey, held_back), &query.options);
    for file in &mut unbuilt {
        file.is_unbuilt_input = true;
    }
    survey.add_plain(unbuilt, true);
    survey.finish();

    errors.extend(survey.refusal.take());
    let mut sources = Sources::of(survey);
    let has_a_chart = has_chart_file || sources.builds.iter().any(|build| build.kind == BuildKind::Chart);
    if let Some(path) = query.paths.first().filter(|_| !has_a_chart && !query.overrides.is_empty()) {
        errors.push(FileError::new(path, "--values and --set are for charts, and no chart was found"));
    }
    sources.files.extend(errors.into_iter().map(ManifestFile::failed));
    sources
}
