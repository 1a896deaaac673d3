//! Asks git which files it tracks. `.gitignore` does not apply to those, and they are deployed like any other.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::bounds::repository_of;
use crate::child::{self, Terminal};

/// The tracked files below a folder; `None` if it is in a repository and `git ls-files` fails.
pub(super) fn tracked_files(folder: &Path) -> Option<Vec<PathBuf>> {
    let real = folder.canonicalize().ok()?;
    let Some(git_folder) = repository_of(&real).map(|top| top.join(".git")) else { return Some(Vec::new()) };
    if git_folder.is_dir() && !git_folder.join("index").exists() {
        return Some(Vec::new());
    }

    let mut git = Command::new("git");
    // `core.fsmonitor` would let the repository's configuration run any program.
    git.args(["-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--recurse-submodules"]);
    // In a git hook these variables are relative to the repository's top, and would be wrong in this folder.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    git.current_dir(real).stdin(Stdio::null()).stderr(Stdio::null());
    let output = child::output(&mut git, Terminal::Unused).ok().filter(|output| output.status.success())?;
    let names = output.stdout.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    Some(names.map(|name| folder.join(OsStr::from_bytes(name))).collect())
}
