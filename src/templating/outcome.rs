//! What became of each chart, overlay and release: whether it was judged, and if not, why.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::input::FileError;
use crate::text::Str;

/// One chart, overlay or release, in one environment.
#[derive(Clone, Debug)]
pub struct Build {
    /// Its folder. For what is not in the repository, the file that asks for it.
    pub path: PathBuf,
    pub kind: BuildKind,
    /// That of the Application, HelmRelease or Kustomization that deploys it.
    pub name: Option<Str>,
    pub environment: Option<Str>,
    /// `None` if it was judged.
    pub gap: Option<Gap>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuildKind {
    Chart,
    Kustomization,
    /// Plain manifests, or something of which Berth knows only its deployer.
    Release,
}

/// Why something was not judged.
#[derive(Clone, Debug)]
pub struct Gap {
    pub reason: Reason,
    pub cause: FileError,
    /// What to do. Many gaps share it, so a report gives it once.
    pub advice: &'static str,
    /// It fails the run, unless the baseline records it.
    pub is_an_error: bool,
}

/// Reports and baselines have these names, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    BuildFailed,
    DependenciesMissing,
    RemoteBase,
    OutsideRepository,
    PathMissing,
    Plugin,
    ToolMissing,
    NotRendered,
    ValuesMissing,
    RemoteSource,
    UnknownGenerator,
    /// Only in a baseline: a manifest that cannot be read.
    Unreadable,
}

impl Gap {
    /// For a build that should work, and does not.
    pub fn error(reason: Reason, cause: FileError, advice: &'static str) -> Self {
        Self { reason, cause, advice, is_an_error: true }
    }

    /// For what is nobody's mistake, such as a chart in a registry.
    pub fn note(reason: Reason, cause: FileError, advice: &'static str) -> Self {
        Self { reason, cause, advice, is_an_error: false }
    }

    pub fn failed(cause: FileError) -> Self {
        Self::error(Reason::BuildFailed, cause, "")
    }

    pub fn outside(cause: FileError) -> Self {
        Self::error(Reason::OutsideRepository, cause, "")
    }

    /// The cause with its place. A missing tool has none, so that it is said once.
    pub fn line(&self) -> String {
        if self.reason == Reason::ToolMissing { self.cause.message.clone() } else { self.cause.to_string() }
    }

    /// The cause with the advice, for formats that list each error by itself.
    pub fn in_full(&self) -> FileError {
        let separator = if self.advice.is_empty() { "" } else { "; " };
        FileError { message: format!("{}{separator}{}", self.cause.message, self.advice), ..self.cause.clone() }
    }
}

impl Reason {
    /// Whether it is the same for every release of a folder, whatever its values.
    pub fn is_of_the_folder(self) -> bool {
        matches!(self, Self::DependenciesMissing | Self::RemoteBase | Self::Plugin | Self::ToolMissing)
    }
}
