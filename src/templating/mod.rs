//! Builds charts and kustomizations with the user's own tools, and traces what they print back to what a person wrote.

mod helm;
mod kustomize;
mod outcome;
mod piped;
mod same;
mod tool;

use std::hash::Hash;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, io};

use foldhash::HashMap;
pub use helm::{
    Chart, ChartOutput, Overrides, Release, Setting, SettingKind, ValuesLayer, is_input, is_part_of_a_chart,
    lost_values,
};
pub use kustomize::{Changes, Overlay, Resource};
pub use outcome::{Build, BuildKind, Gap, Reason};
use parking_lot::Mutex;
pub use piped::Piped;
use tempfile::TempDir;

use crate::input::{Bounds, CHART_FILE, FileError, is_kustomization, real_path};
use crate::manifest::SourceFile;

/// The largest public charts take a few seconds.
pub const DEFAULT_TIMEOUT_SECONDS: u32 = 30;

/// Whether the tools are run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rendering {
    Off,
    /// What needs a missing tool is counted as not judged.
    WherePossible,
    /// A missing tool is an error.
    Required,
}

/// Runs the tools for one command. It reads each input once, and runs each distinct build once.
pub struct Builder {
    pub bounds: Bounds,
    rendering: Rendering,
    /// For one build.
    timeout: Duration,
    sources: Memo<PathBuf, Result<Arc<SourceFile>, FileError>>,
    /// These two go by the real path of their folder.
    charts: Memo<PathBuf, Arc<Chart>>,
    layers: Memo<PathBuf, Option<Arc<kustomize::Layer>>>,
    /// By the arguments of the tool.
    outputs: Memo<String, Result<String, Gap>>,
    /// The folders that were written for the tools, by the names and texts of their files.
    written: Memo<Vec<(String, String)>, Result<PathBuf, io::ErrorKind>>,
    /// Holds whatever the tools need that is not in the working tree. It is removed with the builder.
    scratch: OnceLock<io::Result<TempDir>>,
}

/// Works each value out once, even if several threads ask at the same time.
struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn get(&self, key: K, make: impl FnOnce() -> V) -> V {
        let cell = self.0.lock().entry(key).or_default().clone();
        cell.get_or_init(make).clone()
    }
}

impl Builder {
    pub fn new(bounds: Bounds, rendering: Rendering, timeout_seconds: u32) -> Self {
        Self {
            bounds,
            rendering,
            timeout: Duration::from_secs(timeout_seconds.into()),
            sources: Memo::new(),
            charts: Memo::new(),
            layers: Memo::new(),
            outputs: Memo::new(),
            written: Memo::new(),
            scratch: OnceLock::new(),
        }
    }

    /// Reads only regular files within the bounds. A pipe or a device could block.
    pub fn source(&self, path: &Path) -> Result<Arc<SourceFile>, FileError> {
        self.sources.get(path.strip_prefix(".").unwrap_or(path).into(), || {
            let may_be_read = path.is_file() && self.bounds.allow_reference(path);
            if may_be_read { SourceFile::read(path) } else { Err(FileError::new(path, "is no file in the repository")) }
        })
    }

    /// Takes the path of a `Chart.yaml`.
    pub fn chart(&self, file: &Path) -> Arc<Chart> {
        let folder = real_path(&file.with_file_name("")).unwrap_or_else(|| file.into());
        self.charts.get(folder, || Arc::new(Chart::read(file, self)))
    }

    /// The real path of the folder that holds all that is written for the tools.
    fn scratch(&self) -> io::Result<PathBuf> {
        let make =
            || tempfile::Builder::new().prefix("berth-").permissions(fs::Permissions::from_mode(0o700)).tempdir();
        self.scratch.get_or_init(make).as_ref().map_err(io::Error::kind)?.path().canonicalize()
    }

    /// A new, empty folder right in `scratch`.
    fn scratch_folder(&self) -> io::Result<PathBuf> {
        Ok(TempDir::with_prefix_in("build-", self.scratch()?)?.keep())
    }

    /// Like `scratch_folder`, with these names and texts in it. Equal files share one, so that equal builds run once.
    fn folder_with(&self, files: Vec<(String, String)>, recipe: &Path) -> Result<PathBuf, Gap> {
        let write = || -> io::Result<PathBuf> {
            let folder = self.scratch_folder()?;
            for (name, text) in &files {
                let path = folder.join(name);
                fs::create_dir_all(path.with_file_name(""))?;
                fs::write(path, text)?;
            }
            Ok(folder)
        };
        let written = self.written.get(files.clone(), || write().map_err(|error| error.kind()));
        written.map_err(|kind| Gap::failed(FileError::new(recipe, format!("cannot write a temporary file: {kind}"))))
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
            Some(Self::Chart)
        } else {
            (is_kustomization(file) && !helm::is_part_of_a_chart(file)).then_some(Self::Kustomization)
        }
    }
}

/// A path in a form that no tool takes for a flag, a repository or a URL.
fn path_argument(path: &Path) -> PathBuf {
    Path::new(".").join(path).components().collect()
}

/// `None` if there are several, or none.
pub fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    let first = items.next()?;
    items.next().is_none().then_some(first)
}
