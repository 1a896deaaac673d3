//! Turns the paths on a command line into a list of files, in a stable order.

use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use globset::{Glob, GlobSet, GlobSetBuilder};
use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;

use super::{FileError, has_data_extension, is_kustomization};

/// `files_nearby` may start in a home folder, so it goes only so deep and so far.
const MAX_NEARBY_DEPTH: usize = 10;
const MAX_NEARBY_ENTRIES: usize = 50_000;

/// A file to be read.
pub struct FoundFile {
    pub path: PathBuf,
    /// It was named itself, not found in a folder.
    pub is_named: bool,
}

/// Patterns that match a path, or any run of its components.
#[derive(Clone, Default)]
pub struct Excludes(GlobSet);

impl Excludes {
    /// Takes the values of `--exclude`.
    pub fn new(patterns: &[String]) -> Result<Self, globset::Error> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns.iter().map(|pattern| pattern.trim_start_matches("./").trim_end_matches('/')) {
            let anywhere = if pattern.starts_with('/') { pattern.to_owned() } else { format!("**/{pattern}") };
            set.add(Glob::new(&anywhere)?).add(Glob::new(&format!("{anywhere}/**"))?);
        }
        set.build().map(Self)
    }
}

/// Each file once: those that are named, and the YAML and JSON files below the folders. The errors are of folders.
pub fn find_files(paths: &[PathBuf], excludes: &Excludes) -> (Vec<FoundFile>, Vec<FileError>) {
    let mut files = Vec::new();
    let mut errors = Vec::new();
    let mut seen = HashSet::default();
    for path in paths {
        let is_folder = path.is_dir();
        let found = if is_folder { walk(path, excludes, &mut errors) } else { vec![path.clone()] };
        for file in found {
            if !excludes.0.is_match(&file) && seen.insert(file.strip_prefix(".").unwrap_or(&file).to_owned()) {
                files.push(FoundFile { path: file, is_named: !is_folder });
            }
        }
    }
    (files, errors)
}

fn walk(folder: &Path, excludes: &Excludes, errors: &mut Vec<FileError>) -> Vec<PathBuf> {
    let excludes = excludes.clone();
    let inside = folder.canonicalize().unwrap_or_default();
    let is_wanted = move |entry: &DirEntry| {
        // A link to a folder of this same tree would only list its files twice.
        let leads_back =
            || entry.path().is_dir() && entry.path().canonicalize().is_ok_and(|target| target.starts_with(&inside));
        entry.file_name() != ".git" && !excludes.0.is_match(entry.path()) && !(entry.path_is_symlink() && leads_back())
    };
    let files = Mutex::new(Vec::new());
    let failures = Mutex::new(Vec::new());
    let mut walker = WalkBuilder::new(folder);
    // kubectl reads dot files. A user's global ignore list would make results differ between machines.
    walker.hidden(false).ignore(false).git_global(false).require_git(false).follow_links(true).filter_entry(is_wanted);
    walker.build_parallel().run(|| {
        Box::new(|entry| {
            match entry {
                Ok(file) if file.file_type().is_some_and(|kind| kind.is_file()) && is_data(file.path()) => {
                    files.lock().push(file.into_path());
                }
                Ok(_) => {}
                Err(error) => failures.lock().extend(worth_reporting(&error, folder)),
            }
            WalkState::Continue
        })
    });
    let mut files: Vec<PathBuf> = files.into_inner();
    let mut failures: Vec<FileError> = failures.into_inner();
    files.sort_unstable_by(|left, right| left.as_os_str().cmp(right.as_os_str()));
    failures.sort_by(|left, right| left.file.cmp(&right.file));
    errors.append(&mut failures);
    files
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

/// A loop of links, or a dead link that is not named like a manifest, hides nothing.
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

/// Inside a folder that cannot be searched, there is no telling what anything is.
fn may_be_a_folder(path: &Path) -> bool {
    path.metadata().map_or_else(|error| error.kind() == io::ErrorKind::PermissionDenied, |found| found.is_dir())
}
