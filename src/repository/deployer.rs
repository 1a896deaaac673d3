//! An object of Argo CD or Flux, and what is needed to follow it into the repository.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::checkout::{Checkout, Ours};
use super::target::{ObjectId, Target, What};
use super::{application_set, argo, flux, helm_release};
use crate::input::{
    CHART_FILE, Excludes, FileError, FoundFile, has_data_extension, is_encrypted, kustomization_in, matching,
    real_path, resolved,
};
use crate::manifest::{DeployerKind, SourceFile, SourcePlace};
use crate::syntax::{SyntaxError, Tree};
use crate::templating::{Builder, Gap, Reason, ValuesLayer};
use crate::text::{has_variable, quoted};

/// An object, with its positions in a file or in the output of a build.
#[derive(Clone)]
pub struct Written {
    pub id: ObjectId,
    pub file: Arc<SourceFile>,
    pub tree: Tree,
}

/// One deployer, in its surroundings.
#[derive(Clone, Copy)]
pub struct Deployer<'a> {
    pub object: &'a Written,
    /// Its own.
    pub namespace: &'a str,
    pub checkout: &'a Checkout,
    pub builder: &'a Builder,
    pub excludes: &'a Excludes,
    /// Finds an object that it refers to, by kind, namespace and name.
    pub find: &'a dyn Fn(&str, &str, &str) -> Option<Written>,
}

impl Deployer<'_> {
    pub fn targets(self, kind: DeployerKind) -> Vec<Target> {
        match kind {
            DeployerKind::Application => argo::targets(self, "spec"),
            DeployerKind::ApplicationSet => application_set::targets(self),
            DeployerKind::HelmRelease => helm_release::target(self).into_iter().collect(),
            DeployerKind::FluxKustomization => flux::target(self).into_iter().collect(),
        }
    }

    pub fn name(&self) -> &str {
        self.object.tree.word("metadata.name").unwrap_or_default()
    }

    /// An error at a part of the deployer, in the file where a person wrote that.
    pub fn error(self, at: &Tree, cause: impl Into<String>) -> FileError {
        let SourcePlace { file, span, .. } = SourcePlace::at(self.object.file.clone(), at.span).written();
        match span {
            Some(span) => FileError::at(&file.path, SyntaxError::new(span.start, cause)),
            None => FileError::new(&file.path, cause.into()),
        }
    }

    pub fn target(self, what: What, path: &Path) -> Target {
        Target { name: Some(self.name().into()), ..Target::new(what, path) }
    }

    /// For what has no folder in the repository.
    pub fn unbuildable(self, gap: Gap) -> Target {
        let path = PathBuf::from(&gap.cause.file);
        self.target(What::Unbuildable(gap, None), &path)
    }

    pub fn remote(self, at: &Tree, what: &str) -> Gap {
        Gap::note(Reason::RemoteSource, self.error(at, format!("{} is not in this repository", quoted(what))), "")
    }

    /// The folder that a source's `path` names. `url` is the source's.
    pub fn folder(self, url: Option<&str>, path: &Tree) -> Result<PathBuf, Gap> {
        let name = path.as_written().unwrap_or_default();
        let ours = self.checkout.is(url);
        if ours == Ours::No {
            return Err(self.remote(path, name));
        }
        if has_variable(name) {
            return Err(self.unknown(path));
        }
        let folder = self.within(self.checkout.path_of(name), path)?;
        // Every repository has a top.
        let is_any = url.is_some()
            && real_path(&folder) == real_path(&self.checkout.top)
            && kustomization_in(&folder).is_none()
            && !folder.join(CHART_FILE).is_file();
        match (ours, Path::new(".").join(&folder).is_dir()) {
            (Ours::Yes, true) => Ok(folder),
            (Ours::Yes, false) => Err(self.missing(path)),
            (_, true) if !is_any => Ok(folder),
            _ => Err(self.remote(path, name)),
        }
    }

    /// Refuses a path that leads out of the repository. `name` is where it is written.
    pub fn within(self, path: PathBuf, name: &Tree) -> Result<PathBuf, Gap> {
        if self.builder.bounds.contain(&Path::new(".").join(&path)) {
            return Ok(path);
        }
        let cause =
            format!("{} is outside the repository, so it is not read", quoted(name.as_written().unwrap_or_default()));
        Err(Gap::outside(self.error(name, cause)))
    }

    pub fn missing(self, name: &Tree) -> Gap {
        let cause = format!("{} does not exist", quoted(name.as_written().unwrap_or_default()));
        Gap::error(Reason::PathMissing, self.error(name, cause), "")
    }

    pub fn unknown(self, name: &Tree) -> Gap {
        let cause = format!(
            "{} has a variable whose value is not in the repository",
            quoted(name.as_written().unwrap_or_default())
        );
        Gap::note(Reason::ValuesMissing, self.error(name, cause), "")
    }

    /// A values file of the repository; `None` if it is encrypted.
    pub fn values_file(self, path: PathBuf, name: &Tree) -> Result<Option<ValuesLayer>, Gap> {
        let path = self.within(path, name)?;
        if !path.is_file() {
            return Err(self.missing(name));
        }
        let file = self.builder.source(&path).map_err(Gap::failed)?;
        let is_secret = is_encrypted(&file.text) || file.trees().iter().any(|tree| tree.field("sops.mac").is_some());
        Ok((!is_secret).then_some(ValuesLayer::File(file)))
    }

    /// The YAML and JSON files that a pattern matches from a folder.
    pub fn files(self, folder: &Path, pattern: &str) -> Vec<FoundFile> {
        let found =
            matching(folder, pattern, &self.builder.bounds).unwrap_or_default().into_iter().map(|found| found.path);
        let is_wanted = |path: &PathBuf| has_data_extension(path) && path.is_file() && !self.excludes.matches(path);
        found.filter(is_wanted).map(|path| FoundFile { path, is_named: false }).collect()
    }

    /// The kustomizations of the components that it lists, relative to a folder.
    pub fn components(self, names: &[Tree], folder: &Path) -> Result<Vec<PathBuf>, Gap> {
        let kustomization = |name: &Tree| {
            let path = self.within(resolved(folder, name.as_written().unwrap_or_default()), name)?;
            self.within(kustomization_in(&path).ok_or_else(|| self.missing(name))?, name)
        };
        names.iter().map(kustomization).collect()
    }
}
