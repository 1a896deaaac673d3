//! What a run was asked to judge, and where else it must look.
//!
//! The Application that deploys a chart may be anywhere in the repository. So a run that names a chart also searches
//! the rest, and builds what may lead there. Of that, only what takes a named file is reported.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::Query;
use super::target::{Leads, Target};
use crate::input::{
    CHART_FILE, FoundFile, KUSTOMIZATION_NAMES, in_real_folder, is_kustomization, read_text, real_path, repository_of,
};

/// Of more files than this, none is opened just to see whether it holds values.
const MAX_PEEKED: usize = 200;

pub struct Scope {
    /// The real paths of the named files and folders.
    named: HashSet<PathBuf>,
    /// The folder to search for deployers, if that holds more than the named paths.
    pub wider: Option<PathBuf>,
    has_charts: bool,
    /// A build is reported if any of its manifests or patches is named.
    pub takes_inputs: bool,
}

impl Scope {
    /// `found` are the files under the named paths.
    pub fn of(query: &Query<'_>, found: &[FoundFile]) -> Self {
        // A file without objects may be the values of any chart, whatever it is called.
        let is_of_a_chart = |file: &FoundFile| {
            let lacks_objects =
                || file.path.is_file() && read_text(&file.path).is_ok_and(|text| !text.contains("apiVersion"));
            file.path.ends_with(CHART_FILE) || (found.len() <= MAX_PEEKED && lacks_objects())
        };
        let has_charts = found.iter().any(is_of_a_chart);
        let has_recipes = has_charts || found.iter().any(|file| is_kustomization(&file.path));
        // A project's baseline has the objects as they are deployed, so there even a plain manifest must be.
        let takes_inputs = query.project.is_some();
        let named: HashSet<PathBuf> = query.paths.iter().filter_map(|path| real_path(path)).collect();
        let mut scope = Self { named, wider: None, has_charts, takes_inputs };
        // With `--values`, the command line says how the chart is deployed.
        if (has_recipes || takes_inputs) && query.follows && query.overrides.files.is_empty() {
            let of_project = query.project.and_then(|project| real_path(&project.folder));
            let Some(first) = query.paths.iter().find_map(|path| real_path(path)) else { return scope };
            let top = of_project
                .filter(|folder| first.starts_with(folder))
                .or_else(|| repository_of(&first).map(Path::to_owned));
            scope.wider = top.filter(|top| !scope.has(top));
        }
        scope
    }

    /// Takes a real path.
    pub fn has(&self, real: &Path) -> bool {
        real.ancestors().any(|path| self.named.contains(path))
    }

    pub fn is_named(&self, real: &Path) -> bool {
        self.named.contains(real)
    }

    /// Like `has`, for a file that may be a link.
    pub fn has_file(&self, file: &Path) -> bool {
        self.has(&in_real_folder(file)) || real_path(file).is_some_and(|real| self.has(&real))
    }

    /// Whether its folder, its recipe or one of its values files is under the named paths. `real` is its folder's.
    pub fn has_target(&self, target: &Target, real: &Path) -> bool {
        let mut own_files = [CHART_FILE, "values.yaml"].into_iter().chain(KUSTOMIZATION_NAMES);
        self.has(real)
            || own_files.any(|name| self.named.contains(&real.join(name)))
            || self.named.iter().any(|path| path.starts_with(real) && path.starts_with(real.join("templates")))
            || target
                .values_files()
                .chain(target.parameter_files.iter().map(PathBuf::as_path))
                .filter_map(real_path)
                .any(|file| self.has(&file))
    }

    /// Whether it pays to build something that is not asked for.
    pub fn is_reached_by(&self, leads: Leads) -> bool {
        self.wider.is_some() && (leads == Leads::Anywhere || (leads == Leads::ToCharts && self.has_charts))
    }
}
