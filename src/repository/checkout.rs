//! The repository that a deployer lies in, and whether a URL means that repository.

use std::path::{Path, PathBuf};

use crate::input::{normalized, real_path, relative_path, remote_urls, resolved};
use crate::text::has_variable;

/// A repository on disk.
pub struct Checkout {
    /// Its top, from the current folder if that is inside it.
    pub top: PathBuf,
    /// The owner and name of each remote that is on a host.
    remotes: Vec<(String, String)>,
}

/// Whether a URL is that of the checkout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ours {
    Yes,
    /// It may be a fork or a mirror, or git names no remote. It counts as ours if the checkout has what it asks for.
    Maybe,
    No,
}

impl Checkout {
    /// Takes the real path of its top.
    pub fn at(real: &Path) -> Self {
        let is_on_a_host = |url: &String| url.contains(':') && !url.starts_with("file:") && !url.starts_with('/');
        let remotes =
            remote_urls(real).into_iter().filter(is_on_a_host).filter_map(|url| owner_and_name(&url)).collect();
        Self { top: Self::path_to(real), remotes }
    }

    /// A real path as reports should show it: from the current folder, if one of the two holds the other.
    pub fn path_to(real: &Path) -> PathBuf {
        match real_path(Path::new(".")) {
            Some(current) if current.starts_with(real) || real.starts_with(&current) => relative_path(&current, real),
            _ => real.into(),
        }
    }

    /// `None` is a source whose URL is not known.
    pub fn is(&self, url: Option<&str>) -> Ours {
        let Some(wanted) = url.filter(|url| !has_variable(url)).and_then(owner_and_name) else { return Ours::Maybe };
        if self.remotes.contains(&wanted) {
            Ours::Yes
        } else if self.remotes.is_empty() || self.remotes.iter().any(|(_, name)| *name == wanted.1) {
            Ours::Maybe
        } else {
            Ours::No
        }
    }

    /// A path as a deployer gives it: from the top, with or without a slash.
    pub fn path_of(&self, name: &str) -> PathBuf {
        resolved(&self.top, name.trim_start_matches('/'))
    }

    /// A path below the top, as a deployer would give it.
    pub fn name_of(&self, path: &Path) -> String {
        let path = normalized(path);
        path.strip_prefix(&self.top).unwrap_or(&path).to_string_lossy().into_owned()
    }
}

/// The last two parts of a git URL, in any of its forms.
fn owner_and_name(url: &str) -> Option<(String, String)> {
    let url = url.trim().trim_end_matches('/').to_ascii_lowercase();
    let mut parts = url.trim_end_matches(".git").rsplit(['/', ':']).map(str::to_owned);
    let name = parts.next()?;
    Some((parts.next()?, name))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::https(Some("https://token@example.com/Shop/gitops.git/"), Ours::Yes)]
    #[case::ssh(Some("git@example.com:shop/gitops"), Ours::Yes)]
    #[case::a_fork(Some("https://example.com/upstream/gitops"), Ours::Maybe)]
    #[case::another(Some("https://example.com/shop/charts"), Ours::No)]
    #[case::unknown(None, Ours::Maybe)]
    fn knows_its_own_url_in_any_form(#[case] url: Option<&str>, #[case] expected: Ours) {
        let checkout = Checkout { top: PathBuf::new(), remotes: vec![("shop".into(), "gitops".into())] };
        assert!(checkout.is(url) == expected);
    }
}
