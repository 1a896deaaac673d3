//! Asks git about a repository.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::bounds::repository_of;
use crate::child::{self, Terminal};

/// The tracked files below a folder; `None` if it is in a repository and `git ls-files` fails.
///
/// `.gitignore` does not apply to those, and they are deployed like any other.
pub(super) fn tracked_files(folder: &Path) -> Option<Vec<PathBuf>> {
    let real = folder.canonicalize().ok()?;
    let Some(git_folder) = repository_of(&real).map(|top| top.join(".git")) else { return Some(Vec::new()) };
    if git_folder.is_dir() && !git_folder.join("index").exists() {
        return Some(Vec::new());
    }
    let output = git(&real, &["ls-files", "-z", "--cached", "--recurse-submodules"])?;
    let names = output.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    Some(names.map(|name| folder.join(OsStr::from_bytes(name))).collect())
}

/// The URLs of a repository's remotes. In CI they often hold a token, so they must never be shown.
pub fn remote_urls(top: &Path) -> Vec<String> {
    let query = ["config", "--local", "--get-regexp", r"^remote\..*\.url$"];
    let output = if top.join(".git").exists() { git(top, &query).unwrap_or_default() } else { Vec::new() };
    String::from_utf8_lossy(&output).lines().filter_map(|line| Some(line.split_once(' ')?.1.into())).collect()
}

/// What git prints; `None` if it fails.
pub(super) fn git(folder: &Path, args: &[&str]) -> Option<Vec<u8>> {
    output_of(&mut command(folder, args))
}

pub(super) fn command(folder: &Path, args: &[&str]) -> Command {
    let mut git = Command::new("git");
    // `core.fsmonitor` would let the repository's configuration run any program.
    git.args(["-c", "core.fsmonitor=false"]).args(args);
    // In a git hook these variables are relative to the repository's top, and would be wrong in this folder.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    git.current_dir(folder).stdin(Stdio::null()).stderr(Stdio::null());
    git
}

pub(super) fn output_of(git: &mut Command) -> Option<Vec<u8>> {
    let output = child::output(git, Terminal::Unused).ok()?;
    output.status.success().then_some(output.stdout)
}
