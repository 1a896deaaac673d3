//! Turns the paths on a command line into a list of files, in a stable order.

use std::cell::LazyCell;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use globset::{Glob, GlobSet, GlobSetBuilder};
use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;

use super::bounds::passes_a_link_out;
use super::git::tracked_files;
use super::{Bounds, FileError, has_data_extension, is_kustomization, link_leads_outside, normalized, real_path};

/// Limits for `files_nearby`, which may start in a home folder.
const MAX_NEARBY_DEPTH: usize = 10;
const MAX_NEARBY_ENTRIES: usize = 50_000;

/// A file to be read.
#[derive(Clone)]
pub struct FoundFile {
    pub path: PathBuf,
    /// It was named itself, not found in a folder.
    pub is_named: bool,
}

/// Patterns that match a path, or any run of its components.
#[derive(Clone, Default)]
pub struct Excludes {
    anywhere: GlobSet,
    /// A folder, the current one, both as real paths, and the patterns that start at the first.
    anchored: Option<(PathBuf, PathBuf, GlobSet)>,
}

impl Excludes {
    /// Takes the values of `--exclude`.
    pub fn new(patterns: &[String]) -> Result<Self, globset::Error> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns.iter().map(|pattern| pattern.trim_start_matches("./").trim_end_matches('/')) {
            let anywhere = if pattern.starts_with('/') { pattern.to_owned() } else { format!("**/{pattern}") };
            set.add(Glob::new(&anywhere)?).add(Glob::new(&format!("{anywhere}/**"))?);
        }
        Ok(Self { anywhere: set.build()?, anchored: None })
    }

    /// Adds patterns for the paths from a folder down.
    pub fn and_below(self, folder: &Path, patterns: GlobSet) -> Self {
        let anchored = real_path(folder).zip(real_path(Path::new("."))).map(|(top, current)| (top, current, patterns));
        Self { anchored, ..self }
    }

    pub fn matches(&self, path: &Path) -> bool {
        let is_below = |(top, current, patterns): &(PathBuf, PathBuf, GlobSet)| {
            normalized(&current.join(path)).strip_prefix(top).is_ok_and(|below| patterns.is_match(below))
        };
        self.anywhere.is_match(path) || self.anchored.as_ref().is_some_and(is_below)
    }
}

/// Each file once: those that are named, and the YAML and JSON files below the folders. The errors are of folders.
pub fn find_files(paths: &[PathBuf], excludes: &Excludes) -> (Vec<FoundFile>, Vec<FileError>) {
    let mut files = Vec::new();
    let mut errors = Vec::new();
    let mut seen = HashSet::default();
    let bounds = LazyCell::new(|| Bounds::of(paths));
    for path in paths {
        if passes_a_link_out(path) && !bounds.contain(path) {
            if !excludes.matches(path) {
                errors.push(link_leads_outside(path, "to have it read, name its target instead"));
            }
            continue;
        }
        let is_folder = path.is_dir();
        let found = if is_folder { files_below(path, excludes, &bounds, &mut errors) } else { vec![path.clone()] };
        for file in found {
            if !excludes.matches(&file) && seen.insert(file.strip_prefix(".").unwrap_or(&file).to_owned()) {
                files.push(FoundFile { path: file, is_named: !is_folder });
            }
        }
    }
    (files, errors)
}

/// What git tracks, and all else that `.gitignore` does not match.
fn files_below(folder: &Path, excludes: &Excludes, bounds: &Bounds, errors: &mut Vec<FileError>) -> Vec<PathBuf> {
    let tracked = tracked_files(folder);
    let Walked { mut files, mut links_out, mut failures } = walk(folder, tracked.is_some(), excludes, bounds);

    let walked: HashSet<&PathBuf> = files.iter().collect();
    let mut ignored = tracked.unwrap_or_default();
    ignored.retain(|file| is_data(file) && !walked.contains(file) && !excludes.matches(file) && file.is_file());
    for file in ignored {
        if bounds.contain(&file) { files.push(file) } else { links_out.push(file) }
    }

    let way_out = "to have it read, name its target too, or else --exclude it";
    failures.extend(links_out.iter().map(|link| link_leads_outside(link, way_out)));
    files.sort_unstable_by(|left, right| left.as_os_str().cmp(right.as_os_str()));
    failures.sort_by(|left, right| left.file.cmp(&right.file));
    failures.dedup();
    errors.append(&mut failures);
    files
}

#[derive(Default)]
struct Walked {
    files: Vec<PathBuf>,
    /// The links to folders and manifests that are out of bounds.
    links_out: Vec<PathBuf>,
    failures: Vec<FileError>,
}

fn walk(folder: &Path, heeds_gitignore: bool, excludes: &Excludes, bounds: &Bounds) -> Walked {
    let walked = Arc::new(Mutex::new(Walked::default()));
    let (excludes, bounds, seen) = (excludes.clone(), bounds.clone(), walked.clone());
    let inside = folder.canonicalize().unwrap_or_default();
    let is_wanted = move |entry: &DirEntry| {
        let path = entry.path();
        if entry.file_name() == ".git" || excludes.matches(path) {
            return false;
        }
        if !entry.path_is_symlink() {
            return true;
        }
        if !bounds.contain(path) {
            if path.is_dir() || is_data(path) {
                seen.lock().links_out.push(path.to_owned());
            }
            return false;
        }
        // A link to a folder of this same tree would only list its files twice.
        !(path.is_dir() && path.canonicalize().is_ok_and(|target| target.starts_with(&inside)))
    };

    let mut walker = WalkBuilder::new(folder);
    // kubectl reads dot files. A user's global ignore list would make results differ between machines.
    walker.hidden(false).ignore(false).git_global(false).require_git(false).follow_links(true).filter_entry(is_wanted);
    walker.git_ignore(heeds_gitignore).git_exclude(heeds_gitignore);
    walker.build_parallel().run(|| {
        Box::new(|entry| {
            match entry {
                Ok(file) if file.file_type().is_some_and(|kind| kind.is_file()) && is_data(file.path()) => {
                    walked.lock().files.push(file.into_path());
                }
                Ok(_) => {}
                Err(error) => walked.lock().failures.extend(worth_reporting(&error, folder)),
            }
            WalkState::Continue
        })
    });
    std::mem::take(&mut walked.lock())
}

fn is_data(file: &Path) -> bool {
    has_data_extension(file) || is_kustomization(file)
}

/// The YAML and JSON files below the current folder, as far as they are quick to find.
pub fn files_nearby() -> Vec<PathBuf> {
    let mut walker = WalkBuilder::new(".");
    walker.git_global(false).max_depth(Some(MAX_NEARBY_DEPTH)).sort_by_file_name(Ord::cmp);
    let entries = walker.build().take(MAX_NEARBY_ENTRIES).flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    files.map(DirEntry::into_path).filter(|file| has_data_extension(file)).collect()
}

/// Drops the errors that hide no manifest: a symlink loop, or a dead link that is not named like a manifest.
fn worth_reporting(error: &ignore::Error, path: &Path) -> Option<FileError> {
    match error {
        ignore::Error::WithPath { path, err } => worth_reporting(err, path),
        ignore::Error::WithDepth { err, .. } => worth_reporting(err, path),
        ignore::Error::Io(cause) if has_data_extension(path) || may_be_a_folder(path) => {
            Some(FileError::new(path, cause))
        }
        _ => None,
    }
}

/// True also if permission is denied, since the entry's type is then unknown.
fn may_be_a_folder(path: &Path) -> bool {
    path.metadata().map_or_else(|error| error.kind() == io::ErrorKind::PermissionDenied, |found| found.is_dir())
}
