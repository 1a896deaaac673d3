//! Finds the files and folders that a pattern in a file names, such as `apps/*` or `values-{env}.yaml`.

use std::path::{Path, PathBuf};

use globset::Glob;

use super::{Bounds, resolved};

/// In a pattern, this stands for any name of an environment.
pub const ENV: &str = "{env}";

/// A file or folder that a pattern matches.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Match {
    pub path: PathBuf,
    /// What stands in the place of `{env}`.
    pub environment: Option<String>,
}

/// What a pattern matches from a folder, in name order. `*` stays within a name, and `**` is any run of folders.
/// Nothing out of bounds is listed.
pub fn matching(folder: &Path, pattern: &str, bounds: &Bounds) -> Result<Vec<Match>, globset::Error> {
    let start = if pattern.starts_with('/') { Path::new("/") } else { folder };
    let mut found = vec![Match { path: start.into(), environment: None }];
    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        let mut next = Vec::new();
        for reached in &found {
            next.extend(step(reached, part, bounds)?);
        }
        next.sort();
        next.dedup();
        found = next;
    }
    found.retain(|found| bounds.contain(&found.path));
    Ok(found)
}

pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

fn step(reached: &Match, part: &str, bounds: &Bounds) -> Result<Vec<Match>, globset::Error> {
    let at = |path: PathBuf| Match { path, environment: reached.environment.clone() };
    let part = reached.environment.as_ref().map_or(part.into(), |name| part.replace(ENV, &globset::escape(name)));
    if part == "**" {
        return Ok(folders_from(&reached.path, bounds).into_iter().map(at).collect());
    }
    if !is_pattern(&part) {
        let path = resolved(&reached.path, &part);
        return Ok(Path::new(".").join(&path).exists().then(|| at(path)).into_iter().collect());
    }
    let matcher = Glob::new(&part.replace(ENV, "?*"))?.compile_matcher();
    let mut found = Vec::new();
    for name in names_in(&reached.path, bounds).into_iter().filter(|name| matcher.is_match(name)) {
        let environment = match part.split_once(ENV) {
            Some((before, after)) => {
                name.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)).map(str::to_owned)
            }
            None => reached.environment.clone(),
        };
        found.push(Match { path: reached.path.join(name), environment });
    }
    Ok(found)
}

/// A folder and all below it. Links are not followed, since they may form a circle.
fn folders_from(top: &Path, bounds: &Bounds) -> Vec<PathBuf> {
    let mut folders = vec![top.to_owned()];
    let mut next = 0;
    while let Some(folder) = folders.get(next).cloned() {
        let inner = names_in(&folder, bounds).into_iter().map(|name| folder.join(name));
        folders.extend(inner.filter(|path| path.is_dir() && !path.is_symlink()));
        next += 1;
    }
    folders
}

fn names_in(folder: &Path, bounds: &Bounds) -> Vec<String> {
    let folder = Path::new(".").join(folder);
    let entries = if bounds.contain(&folder) { std::fs::read_dir(folder).ok() } else { None };
    let names = entries.into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| name != ".git").collect()
}
