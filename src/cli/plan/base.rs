//! `--base`: the other side of a change, as a folder or as a git revision.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow};

use crate::cli::args::{Deployers, Manifests, Side};
use crate::cli::session::Session;
use crate::input::{Checkout, STDIN, display_name, normalized, read_text, real_path, relative_path, repository_of};
use crate::manifest::SourceFile;
use crate::project::{PROJECT_FILE, Project};
use crate::repository::Sources;
use crate::text::quoted;

pub struct Base {
    /// What stands for the named paths as a whole; `None` if each has its own counterpart.
    whole: Option<PathBuf>,
    /// A real folder of the working tree, and its counterpart.
    here: PathBuf,
    there: PathBuf,
    checkout: Option<Checkout>,
}

impl Base {
    /// A file or folder of this name wins over a revision.
    pub fn open(name: &str, paths: &[PathBuf]) -> anyhow::Result<Self> {
        let current = real_path(Path::new(".")).context("cannot find the current folder")?;
        let folder = Path::new(name);
        if folder.exists() {
            let mut base = Self { whole: None, here: current, there: folder.into(), checkout: None };
            let is_a_top = folder.join(".git").exists() || folder.join(PROJECT_FILE).exists();
            let is_inside = |path: &PathBuf| base.counterpart(path).is_some_and(|path| path.exists());
            // `plan new --base old` compares two folders, and `plan apps --base ../main` a part of two checkouts.
            let is_beside = |path: &PathBuf| path.join(".git").exists() || path.join(PROJECT_FILE).exists();
            if !paths.iter().any(is_inside) && (!is_a_top || paths.iter().any(is_beside)) {
                base.whole = Some(folder.into());
            }
            return Ok(base);
        }
        let first = paths.iter().find_map(|path| real_path(path)).unwrap_or(current);
        let repository = repository_of(&first)
            .ok_or_else(|| anyhow!("{} is no folder, and the manifests are in no git repository", quoted(name)))?;
        let checkout = Checkout::of(name, repository).map_err(|cause| anyhow!(cause))?;
        Ok(Self { whole: None, here: repository.into(), there: checkout.top.clone(), checkout: Some(checkout) })
    }

    /// Where the base would have a path of the working tree; `None` for one outside it.
    fn counterpart(&self, path: &Path) -> Option<PathBuf> {
        let absolute = real_path(path).or_else(|| Some(normalized(&real_path(Path::new("."))?.join(path))))?;
        let below = absolute.strip_prefix(&self.here).ok()?;
        (path != Path::new(STDIN)).then(|| self.there.join(below).components().collect())
    }

    /// Whether the base has a path, which the change may have deleted.
    pub fn has(&self, path: &Path) -> bool {
        self.whole.is_none() && self.counterpart(path).is_some_and(|path| path.exists())
    }

    /// Builds it as the working tree is built, with its own project file and its own values files.
    pub fn read(&self, paths: &[PathBuf], manifests: &Manifests, session: &Session) -> anyhow::Result<Sources> {
        let paths: Vec<PathBuf> = match &self.whole {
            Some(whole) => vec![whole.clone()],
            None => paths.iter().filter_map(|path| self.counterpart(path)).filter(|path| path.exists()).collect(),
        };
        let own = self.project(session).context("invalid project in the base")?;
        let excludes = match &own {
            Some(project) => session.excludes.clone().and_below(&project.folder, project.excluded.clone()),
            None => session.excludes.clone(),
        };
        let values = |file: &Path| match self.counterpart(file) {
            Some(own) if self.has(file) => own,
            _ => file.into(),
        };
        let side = Side { project: own.as_ref().or(session.project.as_ref()), excludes: &excludes, values: &values };
        manifests.read_side(&paths, side, session, Deployers::Followed)
    }

    /// `None` if that of the working tree holds for the base too.
    fn project(&self, session: &Session) -> anyhow::Result<Option<Project>> {
        let (Some(project), None) = (&session.project, &self.whole) else { return Ok(None) };
        let Some(path) = self.counterpart(&project.file) else { return Ok(None) };
        // A change that adds the project file is not meant to change what is deployed.
        let file = if path.is_file() {
            SourceFile::read(&path)?
        } else {
            Arc::new(SourceFile::new(&path, read_text(&project.file)?))
        };
        Ok(Some(Project::parse_for_base(&file)?))
    }

    /// A file of a revision is called by its path in the working tree.
    pub fn name_of(&self, file: &str) -> String {
        let below = self.checkout.as_ref().and_then(|checkout| Path::new(file).strip_prefix(&checkout.top).ok());
        match (below, real_path(Path::new("."))) {
            (Some(below), Some(current)) => display_name(&relative_path(&current, &self.here.join(below))),
            _ => file.into(),
        }
    }
}
