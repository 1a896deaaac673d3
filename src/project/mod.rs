//! `berth.yaml`: what flags would repeat in a repository.
//!
//! The author of a pull request can edit it, so it may name nothing outside the repository.

mod charts;
mod schema;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use charts::DeclaredRelease;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
pub use schema::{FailOn, json_schema};

use self::schema::{ClusterSpec, ProjectFile};
use crate::input::{
    BUILT_IN, Bounds, FileError, Match, is_pattern, link_leads_outside, matching, normalized, real_path, relative_path,
    repository_of, resolved, shipped_layer,
};
use crate::manifest::SourceFile;
use crate::model::Version;
use crate::policy::{read_placed, refuse_duplicates};
use crate::syntax::{FieldPath, Position, SyntaxError, Tree, documents};
use crate::text::{Str, quoted};

pub const PROJECT_FILE: &str = "berth.yaml";

/// A project file, with its paths resolved and checked.
pub struct Project {
    pub file: PathBuf,
    /// Empty if it is the current folder.
    pub folder: PathBuf,
    pub policy: Vec<PathBuf>,
    pub baseline: Option<PathBuf>,
    pub fail_on: Option<FailOn>,
    /// What is not read as a manifest, by its path from `folder`.
    pub excluded: GlobSet,
    pub clusters: Vec<ProjectCluster>,
    pub releases: Vec<DeclaredRelease>,
}

pub struct ProjectCluster {
    pub name: Str,
    /// Real paths.
    paths: Vec<PathBuf>,
    pub facts: Vec<PathBuf>,
    pub policy: Vec<PathBuf>,
    pub context: Option<String>,
    pub version: Option<Version>,
}

/// Turns the names in a project file into paths.
struct Resolver<'a> {
    file: &'a Arc<SourceFile>,
    tree: &'a Tree,
    folder: &'a Path,
    bounds: &'a Bounds,
    missing: Missing,
}

/// What it means that a path which a project names is not there.
#[derive(Clone, Copy, PartialEq)]
enum Missing {
    IsAnError,
    IsSkipped,
}

impl Project {
    /// The project file in the current folder, or the nearest above it within the repository.
    pub fn find() -> Option<PathBuf> {
        let current = real_path(Path::new("."))?;
        let top = repository_of(&current).unwrap_or(&current);
        let folders = current.ancestors().take_while(|folder| folder.starts_with(top));
        folders.map(|folder| relative_path(&current, folder).join(PROJECT_FILE)).find(|file| may_be_a_project(file))
    }

    pub fn read(path: &Path) -> Result<Self, FileError> {
        if !Bounds::of(&[Path::new(".").join(path.with_file_name(""))]).contain(path) {
            return Err(link_leads_outside(path, "copy its target into the repository"));
        }
        Self::parse(&SourceFile::read(path)?)
    }

    /// Like `read`, for a file that need not be on disk.
    pub fn parse(file: &Arc<SourceFile>) -> Result<Self, FileError> {
        Self::parse_with(file, Missing::IsAnError)
    }

    /// Like `parse`, for the base of a change. That lacks what git does not track, such as a fresh snapshot.
    pub fn parse_for_base(file: &Arc<SourceFile>) -> Result<Self, FileError> {
        Self::parse_with(file, Missing::IsSkipped)
    }

    fn parse_with(file: &Arc<SourceFile>, missing: Missing) -> Result<Self, FileError> {
        let folder = file.path.with_file_name("");
        let folder: PathBuf = folder.strip_prefix(".").unwrap_or(&folder).components().collect();
        let bounds = Bounds::of(&[Path::new(".").join(&folder)]);
        let read = || {
            Self::of(&Resolver { file, tree: &only_document(&file.text)?, folder: &folder, bounds: &bounds, missing })
        };
        read().map_err(|error| FileError::at(&file.path, error))
    }

    fn of(resolver: &Resolver<'_>) -> Result<Self, SyntaxError> {
        refuse_duplicates(resolver.tree)?;
        let ProjectFile { spec, .. } = read_placed(resolver.tree, json_schema)?;
        let at = |key: &str| FieldPath::of("spec").field(key);
        let clusters =
            spec.clusters.iter().map(|(name, cluster)| resolver.cluster(name, cluster, &at("clusters").entry(name)));
        let clusters: Vec<ProjectCluster> = clusters.collect::<Result<_, _>>()?;
        let mut releases = Vec::new();
        for (index, chart) in spec.charts.iter().enumerate() {
            releases.extend(resolver.releases(chart, &at("charts").index(index))?);
        }
        Ok(Self {
            file: resolver.file.path.clone(),
            folder: resolver.folder.into(),
            policy: resolver.layers(&spec.policy, &at("policy"))?,
            baseline: spec.baseline.map(|name| resolver.path(&name, &at("baseline"))).transpose()?,
            fail_on: spec.fail_on,
            excluded: resolver.excluded(&spec.exclude, &at("exclude"), &clusters)?,
            clusters,
            releases,
        })
    }

    /// Whether it names a snapshot for any cluster.
    pub fn has_facts(&self) -> bool {
        self.clusters.iter().any(|cluster| !cluster.facts.is_empty())
    }

    pub fn cluster(&self, name: &str) -> Option<&ProjectCluster> {
        self.clusters.iter().find(|cluster| cluster.name == name)
    }

    /// The clusters that have the longest of the paths that hold a file or folder.
    pub fn clusters_of(&self, path: &Path) -> Vec<Str> {
        let has_paths = self.clusters.iter().any(|cluster| !cluster.paths.is_empty());
        let Some(real) = (if has_paths { real_path(path) } else { None }) else { return Vec::new() };
        let depth = |cluster: &ProjectCluster| {
            cluster.paths.iter().filter(|path| real.starts_with(path)).map(|path| path.iter().count()).max()
        };
        let deepest = self.clusters.iter().filter_map(depth).max();
        let holders = self.clusters.iter().filter(|cluster| deepest.is_some() && depth(cluster) == deepest);
        holders.map(|cluster| cluster.name.clone()).collect()
    }
}

/// A repository may have a policy or a manifest of the same name.
fn may_be_a_project(file: &Path) -> bool {
    let is_another_object = |tree: &Tree| match (tree.text_at("apiVersion"), tree.text_at("kind")) {
        // OpenShift has a kind of this name too.
        (Some(version), Some("Project")) => version.contains('.') && !version.starts_with("berth"),
        (Some(version), Some(kind)) => !version.starts_with("berth") || kind.starts_with("Policy"),
        _ => false,
    };
    file.is_file() && !SourceFile::read(file).is_ok_and(|file| file.trees().first().is_some_and(is_another_object))
}

fn only_document(text: &str) -> Result<Tree, SyntaxError> {
    let mut documents = documents(text);
    let empty = || SyntaxError::new(Position::START, "the file is empty; delete it, and run `berth init`");
    let (_, tree) = documents.next().ok_or_else(empty)??;
    match documents.next() {
        Some(second) => Err(SyntaxError::new(second?.1.span.start, "a project is one document, and this is a second")),
        None => Ok(tree),
    }
}

impl Resolver<'_> {
    fn error(&self, at: &FieldPath, cause: impl Into<String>) -> SyntaxError {
        SyntaxError::new(self.tree.locate(at).start, cause)
    }

    /// A path within the repository, which need not exist.
    fn path(&self, name: &str, at: &FieldPath) -> Result<PathBuf, SyntaxError> {
        let path = Path::new(".").join(resolved(self.folder, name));
        if !self.bounds.contain(&path) {
            return Err(self.error(at, format!("{} is outside the repository, so it is not read", quoted(name))));
        }
        Ok(path)
    }

    fn existing(&self, name: &str, at: &FieldPath) -> Result<PathBuf, SyntaxError> {
        let path = self.path(name, at)?;
        if path.exists() || self.missing == Missing::IsSkipped {
            Ok(path)
        } else {
            Err(self.error(at, format!("{} does not exist", quoted(name))))
        }
    }

    fn matches(&self, folder: &Path, pattern: &str, at: &FieldPath) -> Result<Vec<Match>, SyntaxError> {
        matching(folder, pattern, self.bounds)
            .map_err(|error| self.error(at, format!("invalid pattern: {}", error.kind())))
    }

    /// What a name or a pattern stands for. It is an error if that is nothing.
    fn paths(&self, pattern: &str, at: &FieldPath) -> Result<Vec<Match>, SyntaxError> {
        if !is_pattern(pattern) {
            self.existing(pattern, at)?;
        }
        let found = self.matches(self.folder, pattern, at)?;
        if found.is_empty() && self.missing == Missing::IsAnError {
            Err(self.error(at, format!("{} matches nothing", quoted(pattern))))
        } else {
            Ok(found)
        }
    }

    fn layers(&self, names: &[String], at: &FieldPath) -> Result<Vec<PathBuf>, SyntaxError> {
        let layer = |(index, name): (usize, &String)| match name.strip_prefix(BUILT_IN).map(shipped_layer) {
            Some(Ok(_)) => Ok(name.into()),
            Some(Err(cause)) => Err(self.error(&at.clone().index(index), cause)),
            None => self.existing(name, &at.clone().index(index)),
        };
        names.iter().enumerate().map(layer).collect()
    }

    fn cluster(&self, name: &str, spec: &ClusterSpec, at: &FieldPath) -> Result<ProjectCluster, SyntaxError> {
        let each = |key: &str, patterns: &[String]| -> Result<Vec<PathBuf>, SyntaxError> {
            let mut paths = Vec::new();
            for (index, pattern) in patterns.iter().enumerate() {
                let found = self.paths(pattern, &at.clone().field(key).index(index))?;
                paths.extend(found.into_iter().map(|found| Path::new(".").join(found.path)));
            }
            Ok(paths)
        };
        let version = spec.kubernetes_version.as_deref().map(str::parse::<Version>).transpose();
        Ok(ProjectCluster {
            name: name.into(),
            paths: each("paths", &spec.paths)?.iter().filter_map(|path| real_path(path)).collect(),
            facts: each("facts", &spec.facts)?,
            policy: self.layers(&spec.policy, &at.clone().field("policy"))?,
            context: spec.context.clone(),
            version: version.map_err(|cause| self.error(&at.clone().field("kubernetesVersion"), cause))?,
        })
    }

    /// The patterns of `exclude` as git would read them, and the clusters' facts.
    fn excluded(
        &self,
        patterns: &[String],
        at: &FieldPath,
        clusters: &[ProjectCluster],
    ) -> Result<GlobSet, SyntaxError> {
        let from_the_top = |pattern: &String| match pattern.trim_end_matches('/') {
            name if !name.contains('/') => format!("**/{name}"),
            path => path.trim_start_matches("./").trim_start_matches('/').into(),
        };
        if let Some(index) = patterns.iter().position(|pattern| pattern.starts_with('!')) {
            return Err(
                self.error(&at.clone().index(index), "a pattern cannot take back another; list only what to leave out")
            );
        }
        let facts = clusters.iter().flat_map(|cluster| &cluster.facts);
        let facts = facts.filter_map(|path| {
            let below = normalized(path).strip_prefix(normalized(self.folder)).ok()?.to_owned();
            Some(globset::escape(below.to_str()?))
        });
        let mut set = GlobSetBuilder::new();
        for (index, pattern) in patterns.iter().map(from_the_top).chain(facts).enumerate() {
            for pattern in [format!("{pattern}/**"), pattern] {
                let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
                set.add(glob.map_err(|error| {
                    self.error(&at.clone().index(index), format!("invalid pattern: {}", error.kind()))
                })?);
            }
        }
        set.build().map_err(|error| self.error(at, error.to_string()))
    }
}
