//! Gets text off the disk: finding files, size limits, and errors that name a file.

mod bounds;
mod git;
mod patterns;
mod policy;
mod revision;
mod walk;
mod wrong_file;

use std::fmt;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

pub use bounds::{Bounds, link_leads_outside, repository_of};
pub use git::remote_urls;
pub use patterns::{ENV, Match, is_pattern, matching};
pub use policy::{BUILT_IN, PolicyTexts, is_a_layer, is_shipped, load_policy, shipped_layer};
pub use revision::Checkout;
use serde::Serialize;
pub use walk::{Excludes, FoundFile, files_nearby, find_files};
pub use wrong_file::{CLUSTER_DUMP, LOGS_MARK, is_encrypted};

use crate::policy::SourceLocation;
use crate::syntax::{SyntaxError, decode};

/// The most that a manifest or policy file may hold. The largest real manifests have under 4 MB.
pub const MAX_FILE_BYTES: u64 = 64 << 20;
/// The path that stands for standard input.
pub const STDIN: &str = "-";
const STDIN_NAME: &str = "<stdin>";
/// The file that makes a folder a chart.
pub const CHART_FILE: &str = "Chart.yaml";
/// The files that make a folder a kustomization.
pub const KUSTOMIZATION_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Why a file cannot be used, and where in it, if that is known.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, thiserror::Error)]
pub struct FileError {
    pub file: String,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub message: String,
}

impl FileError {
    /// For the file as a whole.
    pub fn new(path: &Path, cause: impl fmt::Display) -> Self {
        Self { file: display_name(path), line: None, column: None, message: cause.to_string() }
    }

    /// For a place in the file.
    pub fn at(path: &Path, error: SyntaxError) -> Self {
        Self { line: Some(error.at.line), column: Some(error.at.column), ..Self::new(path, error.message) }
    }

    /// For a file that could not be read, if it is of a sort that people often pass by mistake.
    pub fn of_wrong_file(path: &Path, text: &str) -> Option<Self> {
        let (line, cause) = wrong_file::explain_wrong_file(text)?;
        Some(Self { line: Some(line), column: Some(1), ..Self::new(path, cause) })
    }

    /// For a part of a policy.
    pub fn in_policy(location: &SourceLocation, message: String) -> Self {
        Self { file: location.file.clone(), line: Some(location.at.line), column: Some(location.at.column), message }
    }

    /// False for standard input, which cannot be annotated.
    pub fn is_in_a_file(&self) -> bool {
        self.file != STDIN_NAME
    }

    /// `file:line:column`, as far as known.
    pub fn place(&self) -> String {
        [self.line, self.column].iter().flatten().fold(self.file.clone(), |place, number| format!("{place}:{number}"))
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.place(), self.message)
    }
}

/// A path as messages show it.
pub fn display_name(path: &Path) -> String {
    if path == Path::new(STDIN) {
        return STDIN_NAME.into();
    }
    let name = path.strip_prefix(".").unwrap_or(path).display().to_string();
    if name.is_empty() {
        return ".".into();
    }
    if may_be_contents(&name) && !path.exists() {
        return "<a value that names no file, and may be a secret>".into();
    }
    name
}

/// Whether a "path" may really be a secret: a key or a kubeconfig, plain or in base64, that was put in the variable for
/// its file name, or a `key=value` without its `--set`.
fn may_be_contents(name: &str) -> bool {
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '+');
    let is_encoded = |word: &str| word.len() >= 24 && word.contains(|c: char| c.is_ascii_uppercase());
    ["\n", "-----", ": ", "\":", "="].iter().any(|mark| name.contains(mark)) || words.any(is_encoded)
}

/// Opens a file, or standard input for `-`, and gives its size if it has one.
pub fn open(path: &Path) -> Result<(Box<dyn Read>, u64), FileError> {
    if path == Path::new(STDIN) {
        return Ok((Box::new(std::io::stdin().lock()), 0));
    }
    let file = std::fs::File::open(path).map_err(|error| FileError::new(path, error))?;
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    Ok((Box::new(file), size))
}

/// Reads and decodes a file, or standard input for `-`, up to the size limit.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let too_large = || FileError::new(path, format!("larger than the limit of {} MiB", MAX_FILE_BYTES >> 20));
    let (source, size) = open(path)?;
    if size > MAX_FILE_BYTES {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(|error| FileError::new(path, error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES { Err(too_large()) } else { Ok(decode(&bytes).into_owned()) }
}

/// Replaces a file whole or not at all. A link stays a link, and the file keeps its permissions.
pub fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let old = path.metadata().ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // A device or a pipe, such as /dev/stdout, has nothing to lose.
        return std::fs::write(path, text);
    }
    let target = path.canonicalize().unwrap_or_else(|_| Path::new(".").join(path));
    let mut builder = tempfile::Builder::new();
    builder.prefix(".berth-").permissions(std::fs::Permissions::from_mode(0o666));
    let mut new = builder.tempfile_in(target.parent().unwrap_or(&target))?;
    if let Some(old) = old {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.as_file_mut().write_all(text.as_bytes())?;
    new.as_file().sync_all()?;
    new.persist(&target)?;
    Ok(())
}

/// Whether a file has a kustomization's file name.
pub fn is_kustomization(path: &Path) -> bool {
    KUSTOMIZATION_NAMES.iter().any(|name| path.ends_with(name))
}

pub fn has_data_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ["yaml", "yml", "json"].iter().any(|known| extension == *known))
}

/// The kustomization of a folder.
pub fn kustomization_in(folder: &Path) -> Option<PathBuf> {
    KUSTOMIZATION_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

/// A path without links, from the root of the file system. The empty path is the current folder.
pub fn real_path(path: &Path) -> Option<PathBuf> {
    Path::new(".").join(path).canonicalize().ok()
}

/// Like `real_path`, but the file itself may be a link: it then still belongs to the chart that it lies in.
pub fn in_real_folder(file: &Path) -> PathBuf {
    real_path(&file.with_file_name("")).unwrap_or_default().join(file.file_name().unwrap_or_default())
}

/// Without `.`, and without the `..` that can be resolved without looking at the disk.
pub fn normalized(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components().filter(|component| *component != Component::CurDir) {
        let goes_back_up = component == Component::ParentDir && !plain.ends_with("..") && plain.pop();
        if !goes_back_up {
            plain.push(component);
        }
    }
    plain
}

/// Resolves a name against a folder. Removes `..`, unless a link makes that lead elsewhere.
pub fn resolved(folder: &Path, name: impl AsRef<Path>) -> PathBuf {
    let joined = folder.join(name);
    let plain = normalized(&joined);
    if real_path(&plain) == real_path(&joined) { plain } else { joined }
}

/// The way from one absolute path to another.
pub fn relative_path(from: &Path, to: &Path) -> PathBuf {
    let shared = from.iter().zip(to).take_while(|(left, right)| left == right).count();
    from.iter().skip(shared).map(|_| "..".as_ref()).chain(to.iter().skip(shared)).collect()
}
