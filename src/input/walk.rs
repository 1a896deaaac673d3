//! Turns the paths on a command line into a list of files, in a stable order.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobSet, GlobSetBuilder};
use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;

use super::{FileError, has_data_extension};

pub struct FoundFile {
    pub path: PathBuf,
    /// It was named itself, not found in a folder.
    pub is_named: bool,
}

/// Patterns that match a path, or any run of its components.
#[derive(Clone, Default)]
pub struct Excludes(GlobSet);

impl Excludes {
    pub fn new(patterns: &[String]) -> Result<Self, globset::Error> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns.iter().map(|pattern| pattern.trim_start_matches("./").trim_end_matches('/')) {
            let anywhere = if pattern.starts_with('/') { pattern.to_owned() } else { format!("**/{pattern}") };
            set.add(Glob::new(&anywhere)?).add(Glob::new(&format!("{anywhere}/**"))?);
        }
        set.build().map(Self)
    }
}

pub fn find_files(paths: &[PathBuf], excludes: &Excludes) -> (Vec<FoundFile>, Vec<FileError>) {
    let (mut files, mut errors) = (Vec::new(), Vec::new());
    let mut seen = foldhash::HashSet::default();
    for path in paths {
        let is_folder = path.is_dir();
        let found = if is_folder { walk(path, excludes, &mut errors) } else { vec![path.clone()] };
        let is_wanted = |file: &PathBuf| {
            !excludes.0.is_match(file) && seen.insert(file.strip_prefix(".").unwrap_or(file).to_owned())
        };
        files.extend(found.into_iter().filter(is_wanted).map(|path| FoundFile { path, is_named: !is_folder }));
    }
    (files, errors)
}

fn walk(folder: &Path, excludes: &Excludes, errors: &mut Vec<FileError>) -> Vec<PathBuf> {
    let (excludes, inside) = (excludes.clone(), folder.canonicalize().unwrap_or_default());
    let is_wanted = move |entry: &DirEntry| {
        // A link to a folder of this same tree would only list its files twice.
        let leads_back =
            || entry.path().is_dir() && entry.path().canonicalize().is_ok_and(|target| target.starts_with(&inside));
        entry.file_name() != ".git" && !excludes.0.is_match(entry.path()) && !(entry.path_is_symlink() && leads_back())
    };
    let results = Mutex::new((Vec::new(), Vec::new()));
    let mut walker = WalkBuilder::new(folder);
    // kubectl reads dot files. A user's global ignore list would make results differ between machines.
    walker.hidden(false).ignore(false).git_global(false).require_git(false).follow_links(true).filter_entry(is_wanted);
    walker.build_parallel().run(|| {
        Box::new(|entry| {
            match entry {
                Ok(file) if file.file_type().is_some_and(|kind| kind.is_file()) && has_data_extension(file.path()) => {
                    results.lock().0.push(file.into_path());
                }
                Ok(_) => {}
                Err(error) => results.lock().1.extend(worth_reporting(&error, folder)),
            }
            WalkState::Continue
        })
    });
    let (mut files, mut failures): (Vec<PathBuf>, Vec<FileError>) = results.into_inner();
    files.sort_unstable_by(|left, right| left.as_os_str().cmp(right.as_os_str()));
    failures.sort_by(|left, right| left.file.cmp(&right.file));
    errors.append(&mut failures);
    files
}

/// A loop of links, or a dead link that is not named like a manifest, hides nothing.
fn worth_reporting(error: &ignore::Error, path: &Path) -> Option<FileError> {
    match error {
        ignore::Error::WithPath { path, err } => worth_reporting(err, path),
        ignore::Error::WithDepth { err, .. } => worth_reporting(err, path),
        ignore::Error::Io(cause) if has_data_extension(path) || path.is_dir() => Some(FileError::new(path, cause)),
        _ => None,
    }
}
