//! What a run may read: the named paths, and the repositories that they are in.
//!
//! The author of a pull request controls where a link or a `../` leads, and CI logs are often public.

use std::path::{Path, PathBuf};

use super::{FileError, STDIN};

/// The folders and files below which everything may be read.
#[derive(Clone)]
pub struct Bounds {
    /// Real paths.
    roots: Vec<PathBuf>,
    /// Some named path is not in a repository, so the top of its project is unknown.
    has_open_end: bool,
}

impl Bounds {
    pub fn of(paths: &[PathBuf]) -> Self {
        let current = Path::new(".").canonicalize().ok();
        let mut bounds = Self { roots: Vec::new(), has_open_end: false };
        for path in paths.iter().filter(|path| *path != Path::new(STDIN)) {
            let Ok(real) = path.canonicalize() else { continue };
            if bounds.has_real(&real) || passes_a_link_out(path) {
                continue;
            }
            let repository = repository_of(&real).map(Path::to_owned);
            bounds.has_open_end |= repository.is_none();
            // An exported tree has no `.git`, and commands are run from its top.
            let exported = || current.clone().filter(|folder| real.starts_with(folder) && folder.parent().is_some());
            bounds.roots.push(repository.or_else(exported).unwrap_or(real));
        }
        bounds
    }

    /// Whether a path may be read. True if it does not exist.
    pub fn contain(&self, path: &Path) -> bool {
        path.canonicalize().map_or(true, |real| self.has_real(&real))
    }

    /// Like `contain`, for a path that a file names. Outside a repository `../` is allowed, but a link out is not.
    pub fn allow_reference(&self, path: &Path) -> bool {
        self.contain(path) || (self.has_open_end && !self.passes_a_link(path))
    }

    /// The real path of the repository that holds a real path, or of the folder that stands for it.
    pub fn top_of<'a>(&'a self, real: &'a Path) -> Option<&'a Path> {
        let widest = self.roots.iter().filter(|root| real.starts_with(root)).min_by_key(|root| root.iter().count())?;
        if widest.is_dir() { Some(widest) } else { widest.parent() }
    }

    /// Whether the named paths are all in repositories.
    pub(super) fn are_repositories(&self) -> bool {
        !self.has_open_end
    }

    /// `.git` is no part of a repository's files, and in CI it often holds a token.
    fn has_real(&self, real: &Path) -> bool {
        let mut below = self.roots.iter().filter_map(|root| real.strip_prefix(root).ok());
        below.any(|rest| rest.iter().all(|part| part != ".git"))
    }

    /// Whether a path goes through a symlink. Links above the named paths, such as `/tmp` on macOS, do not count.
    fn passes_a_link(&self, path: &Path) -> bool {
        let is_above = |real: PathBuf| self.roots.iter().any(|root| root.starts_with(&real));
        path.ancestors().any(|part| part.is_symlink() && !part.canonicalize().is_ok_and(is_above))
    }
}

/// Whether a path goes through a symlink that leads out of its repository. Shell globs and hooks name such paths too.
pub(super) fn passes_a_link_out(path: &Path) -> bool {
    path.ancestors().filter(|part| part.is_symlink()).any(|link| {
        let Ok(folder) = Path::new(".").join(link.parent().unwrap_or(link)).canonicalize() else { return false };
        let is_inside = |top: &Path, real: &Path| real.starts_with(top) && !real.starts_with(top.join(".git"));
        repository_of(&folder).is_some_and(|top| link.canonicalize().is_ok_and(|real| !is_inside(top, &real)))
    })
}

/// The top folder of the repository that holds a real path.
pub fn repository_of(real: &Path) -> Option<&Path> {
    real.ancestors().find(|folder| folder.join(".git").exists())
}

/// For a link that is not followed.
pub fn link_leads_outside(link: &Path, way_out: &str) -> FileError {
    FileError::new(
        link,
        format!("this link leads out of the repository and the named paths, so it is not read; {way_out}"),
    )
}
