//! Writes the files of a git revision into a temporary folder. The repository and its working tree stay as they are.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::git::{command, git, output_of, remote_urls};
use crate::text::quoted;

/// A copy of a repository at one revision, which is removed when this is dropped.
pub struct Checkout {
    _folder: TempDir,
    /// Its real path.
    pub top: PathBuf,
}

impl Checkout {
    /// `repository` is the real path of the working tree's top.
    pub fn of(revision: &str, repository: &Path) -> Result<Self, String> {
        let commit = resolve(revision, repository).ok_or_else(|| {
            let name = quoted(revision);
            format!("{name} is no folder, and no revision of this repository; in a shallow clone, fetch it first")
        })?;
        let folder = tempfile::Builder::new().prefix("berth-base-").tempdir().map_err(|error| error.to_string())?;
        // The folder's name may end up in the name of a release.
        let real = folder.path().canonicalize().map_err(|error| error.to_string())?;
        let top = real.join(repository.file_name().unwrap_or("base".as_ref()));
        write(&commit, repository, &top)
            .ok_or_else(|| format!("git cannot write the files of {}", quoted(revision)))?;
        copy_fetched_charts(repository, &top)
            .map_err(|error| format!("cannot copy a chart's dependencies: {error}"))?;
        Ok(Self { _folder: folder, top })
    }
}

fn resolve(revision: &str, repository: &Path) -> Option<String> {
    let commit = format!("{revision}^{{commit}}");
    let output = git(repository, &["rev-parse", "--verify", "--quiet", "--end-of-options", &commit])?;
    Some(String::from_utf8_lossy(&output).trim().into())
}

/// The copy is a repository too, with the same remotes, so that it is read by the same rules.
fn write(commit: &str, repository: &Path, target: &Path) -> Option<()> {
    std::fs::create_dir_all(target).ok()?;
    git(target, &["init", "--quiet", "--template="])?;
    for (number, url) in remote_urls(repository).iter().enumerate() {
        git(target, &["config", "--", &format!("remote.{number}.url"), url])?;
    }
    let with_own_index = |args: &[&str]| {
        let settings =
            ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "core.hooksPath=/dev/null"];
        let mut git = command(repository, &[&settings, args].concat());
        output_of(git.env("GIT_INDEX_FILE", target.join(".git/index")))
    };
    with_own_index(&["read-tree", commit])?;
    with_own_index(&["checkout-index", "--all", &format!("--prefix={}/", target.to_str()?)])?;

    let entries = with_own_index(&["ls-files", "--stage", "-z"])?;
    for submodule in entries.split(|byte| *byte == 0).filter_map(|entry| entry.strip_prefix(b"160000 ")) {
        let (commit, path) = str::from_utf8(submodule).ok()?.split_once(" 0\t")?;
        // One that is not checked out is missing on both sides.
        if repository.join(path).join(".git").exists() {
            write(commit, &repository.join(path), &target.join(path))?;
        }
    }
    Some(())
}

/// Helm fetches a chart's dependencies into its `charts`, which git is mostly told to ignore.
fn copy_fetched_charts(repository: &Path, target: &Path) -> std::io::Result<()> {
    let untracked =
        git(repository, &["ls-files", "--others", "-z", "--", ":(glob)**/charts/*.tgz"]).unwrap_or_default();
    for name in untracked.split(|byte| *byte == 0).filter(|name| !name.is_empty()).map(OsStr::from_bytes) {
        let (archive, copy) = (repository.join(name), target.join(name));
        let Some(charts) = copy.parent() else { continue };
        // The revision decides where its links lead.
        let is_inside = |path: &Path| path.canonicalize().is_ok_and(|real| real.starts_with(target));
        let has_a_place = if charts.is_symlink() { false } else { charts.parent().is_some_and(is_inside) };
        if has_a_place && !archive.is_symlink() && copy.symlink_metadata().is_err() {
            std::fs::create_dir_all(charts)?;
            std::fs::copy(archive, &copy)?;
        }
    }
    Ok(())
}
