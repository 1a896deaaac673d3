//! Finds a chart's dependencies in the repository. `helm dependency build` would write to the working tree.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::REQUIREMENTS_FILE;
use crate::input::{CHART_FILE, FileError, real_path, resolved};
use crate::manifest::SourceFile;
use crate::syntax::{SyntaxError, Tree};
use crate::templating::{Builder, Gap, Reason};
use crate::text::{listed, quoted};

/// Each is copied for Helm. Charts that include each other would never end.
const MAX_MOUNTS: usize = 200;

/// A chart, and the others that it needs.
pub struct Dependencies {
    /// The chart itself comes first.
    pub mounts: Vec<Mount>,
    /// Why Helm cannot be given them all.
    gap: Option<Gap>,
}

/// A folder of the repository, and its place in the chart that Helm gets.
pub struct Mount {
    pub at: PathBuf,
    pub folder: PathBuf,
}

impl Dependencies {
    pub fn of(folder: &Path, builder: &Builder) -> Self {
        let mut all = Self { mounts: vec![Mount { at: PathBuf::new(), folder: folder.into() }], gap: None };
        let mut next = 0;
        while let Some(Mount { at, folder }) = all.mounts.get(next) {
            all.add_those_of(&at.clone(), &folder.clone(), builder);
            next += 1;
        }
        all
    }

    fn add_those_of(&mut self, at: &Path, folder: &Path, builder: &Builder) {
        let lists = [CHART_FILE, REQUIREMENTS_FILE].map(|name| builder.source(&folder.join(name)).ok());
        let lists: Vec<Arc<SourceFile>> = lists.into_iter().flatten().collect();
        let vendored = Vendored::in_chart(folder, builder);
        let mut seen: Vec<&str> = Vec::new();
        let mut missing: Vec<&str> = Vec::new();
        for list in &lists {
            for dependency in list.trees().iter().flat_map(|tree| tree.list("dependencies")) {
                let Some(name) = dependency.word("name") else { continue };
                if seen.contains(&name) || vendored.has(name) {
                    continue;
                }
                seen.push(name);
                match self.local_folder(dependency, list, builder) {
                    Some(folder) => {
                        self.mounts.push(Mount { at: at.join(format!("charts/local-{}", seen.len())), folder });
                    }
                    None if vendored.may_have_any() => {}
                    None => missing.push(name),
                }
            }
        }
        if !missing.is_empty() {
            self.gap.get_or_insert_with(|| lacking(&folder.join(CHART_FILE), missing.into_iter()));
        }
    }

    /// The folder of a `file://` dependency, if it holds a chart and may be read.
    fn local_folder(&mut self, dependency: &Tree, list: &SourceFile, builder: &Builder) -> Option<PathBuf> {
        let repository = dependency.field("repository")?;
        let name = repository.as_text()?.strip_prefix("file://")?;
        let folder = resolved(&list.path.with_file_name(""), name);
        let error = |cause: String| FileError::at(&list.path, SyntaxError::new(repository.span.start, cause));
        if !real_path(&folder).is_none_or(|real| builder.bounds.contain(&real)) {
            let cause = format!("{} is outside the repository and the named paths, so it is not read", quoted(name));
            self.gap.get_or_insert(Gap::outside(error(cause)));
            return None;
        }
        if self.mounts.len() > MAX_MOUNTS {
            let cause = format!("the charts include each other, or more than the limit of {MAX_MOUNTS} others");
            self.gap.get_or_insert(Gap::failed(error(cause)));
            return None;
        }
        folder.join(CHART_FILE).is_file().then_some(folder)
    }

    pub fn check(&self) -> Result<(), Gap> {
        self.gap.clone().map_or(Ok(()), Err)
    }
}

/// What a chart has in its `charts` folder.
#[derive(Default)]
struct Vendored {
    /// The names of the charts that are folders.
    unpacked: Vec<String>,
    archives: Vec<String>,
}

impl Vendored {
    fn in_chart(folder: &Path, builder: &Builder) -> Self {
        let mut vendored = Self::default();
        for entry in std::fs::read_dir(folder.join("charts")).into_iter().flatten().flatten() {
            let file_name = entry.file_name().to_string_lossy().into_owned();
            if let Some(stem) = file_name.strip_suffix(".tgz") {
                vendored.archives.push(stem.into());
            } else if let Ok(chart) = builder.source(&entry.path().join(CHART_FILE)) {
                vendored.unpacked.extend(chart.trees().first().and_then(|tree| tree.word("name")).map(str::to_owned));
            }
        }
        vendored
    }

    /// Helm names an archive after its chart and version.
    fn has(&self, name: &str) -> bool {
        let is_a_version = |rest: &str| rest.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
        let is_its_archive = |stem: &String| stem.strip_prefix(&format!("{name}-")).is_some_and(is_a_version);
        self.unpacked.iter().any(|known| known == name) || self.archives.iter().any(is_its_archive)
    }

    /// An archive may have been renamed, so then Helm says what is missing.
    fn may_have_any(&self) -> bool {
        !self.archives.is_empty()
    }
}

pub(super) fn lacking<'a>(chart_file: &Path, names: impl Iterator<Item = &'a str>) -> Gap {
    let cause = FileError::new(chart_file, format!("`charts` lacks {}", listed(names.map(quoted))));
    Gap::error(Reason::DependenciesMissing, cause, "run `helm dependency build` first, since Berth fetches nothing")
}
