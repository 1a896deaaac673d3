//! Keeps Helm from reading `.git`, or anything outside the repository. It loads every file in a chart and follows every
//! link, and a template can print any file that it has loaded.

use std::path::{Path, PathBuf};
use std::{fs, io};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::{DirEntry, WalkBuilder};

use super::dependencies::Mount;
use super::files::ChartFiles;
use crate::input::{Bounds, FileError, is_encrypted, link_leads_outside, read_text};
use crate::syntax::{Entry, SyntaxError};
use crate::templating::{Builder, Gap, path_argument};

const IGNORE_FILE: &str = ".helmignore";
const GIT_FOLDER: &str = ".git";

/// The folder to give to Helm: the chart's own, or a copy that has its `file://` dependencies, and has neither `.git`
/// nor the templates that are encrypted.
pub(super) fn folder_for_helm(mounts: &[Mount], builder: &Builder) -> Result<PathBuf, Gap> {
    let folders: Vec<PathBuf> = mounts.iter().map(|mount| path_argument(&mount.folder)).collect();
    let loaded = folders.iter().map(|folder| loaded_files(folder, &builder.bounds));
    let loaded: Vec<Vec<DirEntry>> = loaded.collect::<Result<_, _>>().map_err(Gap::outside)?;
    if let ([folder], [entries]) = (folders.as_slice(), loaded.as_slice())
        && !holds_git(entries)
        && !entries.iter().any(|entry| is_an_encrypted_template(entry.path()))
    {
        return Ok(folder.clone());
    }
    let copy = || -> io::Result<PathBuf> {
        let top = builder.scratch_folder()?;
        for ((mount, folder), entries) in mounts.iter().zip(&folders).zip(&loaded) {
            copy_into(&top.join(&mount.at), folder, entries)?;
        }
        Ok(top)
    };
    let chart = folders.first().map_or(Path::new(""), PathBuf::as_path);
    copy().map_err(|error| Gap::failed(FileError::new(chart, format!("cannot copy the chart for Helm: {error}"))))
}

/// Refuses a chart that Helm cannot be given as it is.
pub(super) fn check_in_place(folder: &Path, bounds: &Bounds) -> Result<(), FileError> {
    if holds_git(&loaded_files(&path_argument(folder), bounds)?) {
        return Err(FileError::new(folder, format!("Helm would load `.git`; add it to {IGNORE_FILE}")));
    }
    Ok(())
}

fn is_an_encrypted_template(path: &Path) -> bool {
    path.iter().any(|part| part == "templates")
        && path.is_file()
        && read_text(path).is_ok_and(|text| is_encrypted(&text))
}

fn holds_git(entries: &[DirEntry]) -> bool {
    entries.iter().any(|entry| entry.file_name() == GIT_FOLDER && entry.path().is_dir())
}

/// What Helm would load of a chart, but for what is in `.git`. Refuses a link that leads out of bounds.
fn loaded_files(folder: &Path, bounds: &Bounds) -> Result<Vec<DirEntry>, FileError> {
    let refusal = |link: &Path| link_leads_outside(link, "Helm would follow it, so copy its target into the chart");
    let ignore_file = folder.join(IGNORE_FILE);
    if !bounds.contain(&ignore_file) {
        return Err(refusal(&ignore_file));
    }
    let ignored = ignored_by(&ignore_file, folder);

    let mut walker = WalkBuilder::new(folder);
    walker.standard_filters(false).follow_links(true).sort_by_file_name(Ord::cmp);
    walker.filter_entry(move |entry| {
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        let is_ignored = entry.path() != ignore_file && ignored.matched(entry.path(), is_folder).is_ignore();
        !is_ignored && !entry.path().parent().is_some_and(|parent| parent.ends_with(GIT_FOLDER))
    });
    let mut entries: Vec<DirEntry> = Vec::new();
    // The walk yields a link before anything behind it.
    for entry in walker.build().flatten() {
        if entry.path_is_symlink() && !bounds.contain(entry.path()) {
            return Err(refusal(entry.path()));
        }
        entries.push(entry);
    }
    Ok(entries)
}

/// `entries` are below `folder`, and each comes after its parent.
fn copy_into(copy: &Path, folder: &Path, entries: &[DirEntry]) -> io::Result<()> {
    for path in entries.iter().map(DirEntry::path) {
        let target = copy.join(path.strip_prefix(folder).map_err(io::Error::other)?);
        if path.is_dir() {
            fs::create_dir_all(target)?;
        } else if path.is_file() && !is_an_encrypted_template(path) {
            fs::copy(path, target)?;
        }
    }
    Ok(())
}

/// Only the patterns that mean the same to Helm as to git.
fn ignored_by(ignore_file: &Path, folder: &Path) -> Gitignore {
    let mut patterns = GitignoreBuilder::new(folder);
    let text = if ignore_file.is_file() { read_text(ignore_file).unwrap_or_default() } else { String::new() };
    for line in text.lines().filter(|line| !line.contains(['[', '{', '\\', '!'])) {
        // Skipping an invalid pattern is safe: it only means that more files are checked.
        let _ = patterns.add_line(None, line);
    }
    patterns.build().unwrap_or_else(|_| Gitignore::empty())
}

/// Refuses a schema that refers to a file, which Helm would resolve from the root of the file system.
pub(super) fn check_schemas(files: &ChartFiles) -> Result<(), FileError> {
    let names_a_file = |entry: &Entry| {
        let target = entry.node.as_text().unwrap_or_default().to_ascii_lowercase();
        matches!(entry.key.as_str(), "$ref" | "$dynamicRef" | "$id" | "$schema")
            && ["file:", "/", ".."].iter().any(|start| target.starts_with(start))
    };
    for schema in files.0.iter().filter_map(|part| part.schema.as_ref()) {
        if let Some(tree) = schema.file.trees().iter().find(|tree| tree.any_entry(&names_a_file)) {
            let cause = "a reference in the chart's schema would make Helm read a file outside the chart; copy that \
                definition into the schema";
            return Err(FileError::at(&schema.file.path, SyntaxError::new(tree.span.start, cause)));
        }
    }
    Ok(())
}
