//! Keeps Helm from reading anything outside the repository. It follows every link in a chart, and a template can print
//! any file that it has loaded.

use std::path::Path;

use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::files::ChartFiles;
use crate::input::{Bounds, FileError, link_leads_outside, read_text};
use crate::syntax::{Entry, SyntaxError};

const IGNORE_FILE: &str = ".helmignore";

/// The first link in a chart's folder that leads out of bounds.
pub(super) fn check_links(folder: &Path, bounds: &Bounds) -> Result<(), FileError> {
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
        !ignored.matched(entry.path(), is_folder).is_ignore()
    });
    // A link is given before anything behind it.
    match walker.build().flatten().find(|entry| entry.path_is_symlink() && !bounds.contain(entry.path())) {
        Some(link) => Err(refusal(link.path())),
        None => Ok(()),
    }
}

/// Only the patterns that mean the same to Helm as to git.
fn ignored_by(ignore_file: &Path, folder: &Path) -> Gitignore {
    let mut patterns = GitignoreBuilder::new(folder);
    let text = if ignore_file.is_file() { read_text(ignore_file).unwrap_or_default() } else { String::new() };
    for line in text.lines().filter(|line| !line.contains(['[', '{', '\\', '!'])) {
        // A pattern that is left out only makes the search longer.
        let _ = patterns.add_line(None, line);
    }
    patterns.build().unwrap_or_else(|_| Gitignore::empty())
}

/// Helm resolves a schema's references against the top of the file system.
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
