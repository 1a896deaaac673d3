//! The templates and default values of a chart and its subcharts, packed or not.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::read::GzDecoder;
use ignore::WalkBuilder;

use super::dependencies::Mount;
use super::{REQUIREMENTS_FILE, VALUES_FILE};
use crate::input::{Bounds, CHART_FILE, MAX_FILE_BYTES};
use crate::manifest::SourceFile;
use crate::syntax::{Tree, decode};

/// Aliases multiply the subcharts at each level.
const MAX_CHARTS: usize = 1_000;
const SCHEMA_FILE: &str = "values.schema.json";

/// A chart, then its subcharts. Unreadable files are skipped, since these are used only to trace findings.
pub struct ChartFiles(pub Vec<Part>);

/// The chart itself, or one subchart under one of its names.
pub struct Part {
    /// The keys that lead to its values; none for the chart itself.
    pub scope: Vec<String>,
    pub values: Option<Input>,
    pub schema: Option<Input>,
    /// By their path below `templates`.
    pub templates: BTreeMap<PathBuf, Input>,
}

/// One file of a chart.
#[derive(Clone)]
pub struct Input {
    /// If it is packed, its path is that of the archive.
    pub file: Arc<SourceFile>,
    pub is_packed: bool,
}

/// By their path below the chart, as if every archive were unpacked.
type Inputs = BTreeMap<PathBuf, Input>;

impl ChartFiles {
    pub fn read(mounts: &[Mount], bounds: &Bounds) -> Self {
        let mut inputs = Inputs::new();
        for Mount { at, folder } in mounts {
            inputs.extend(read_inputs(folder, bounds.clone()).into_iter().map(|(path, input)| (at.join(path), input)));
        }
        let mut parts = Vec::new();
        let mut waiting: Vec<(PathBuf, Vec<String>)> = vec![(PathBuf::new(), Vec::new())];
        while let Some((folder, scope)) = waiting.pop().filter(|_| parts.len() < MAX_CHARTS) {
            for (subchart, key) in subcharts(&inputs, &folder) {
                waiting.push((subchart, [scope.as_slice(), &[key]].concat()));
            }
            let templates_folder = folder.join("templates");
            let templates =
                below(&inputs, &templates_folder).map(|(path, input)| (path.into(), input.clone())).collect();
            let [values, schema] = [VALUES_FILE, SCHEMA_FILE].map(|name| inputs.get(&folder.join(name)).cloned());
            parts.push(Part { scope, values, schema, templates });
        }
        Self(parts)
    }

    /// The template that a `# Source:` comment names, and the chart that it is in.
    pub fn template(&self, source: &str) -> Option<(&Part, &Input)> {
        let (charts, path) = source.split_once("/templates/")?;
        let scope: Vec<&str> = charts.split("/charts/").skip(1).collect();
        let part = self.0.iter().find(|part| part.scope == scope)?;
        Some((part, part.templates.get(Path::new(path))?))
    }
}

/// The inputs in a folder, each with the rest of its path.
fn below<'a>(inputs: &'a Inputs, folder: &Path) -> impl Iterator<Item = (&'a Path, &'a Input)> {
    let from_first = inputs.range(folder.to_owned()..);
    from_first.map_while(move |(path, input)| Some((path.strip_prefix(folder).ok()?, input)))
}

/// The folder of each subchart of a chart, with each key under which the chart has values for it.
fn subcharts(inputs: &Inputs, chart: &Path) -> Vec<(PathBuf, String)> {
    let lists = [CHART_FILE, REQUIREMENTS_FILE].map(|name| inputs.get(&chart.join(name))?.file.trees().first());
    let dependencies: Vec<&Tree> = lists.into_iter().flatten().flat_map(|tree| tree.list("dependencies")).collect();
    let charts = chart.join("charts");
    let mut found = Vec::new();
    for (path, input) in
        below(inputs, &charts).filter(|(path, _)| path.ends_with(CHART_FILE) && path.iter().count() == 2)
    {
        let Some(name) = input.file.trees().first().and_then(|tree| tree.text_at("name")) else { continue };
        let uses = dependencies.iter().filter(|dependency| dependency.text_at("name") == Some(name));
        let mut keys: Vec<&str> = uses.map(|dependency| dependency.text_at("alias").unwrap_or(name)).collect();
        if keys.is_empty() {
            keys.push(name);
        }
        found.extend(keys.into_iter().map(|key| (charts.join(path.with_file_name("")), key.to_owned())));
    }
    found
}

fn read_inputs(folder: &Path, bounds: Bounds) -> Inputs {
    let root = Path::new(".").join(folder);
    let mut inputs = Inputs::new();
    let mut walker = WalkBuilder::new(&root);
    // A chart at the top of a repository has much else beside it. Packed subcharts are often ignored by git.
    walker.standard_filters(false).follow_links(true).filter_entry(move |entry| {
        let own = [CHART_FILE, REQUIREMENTS_FILE, VALUES_FILE, SCHEMA_FILE, "templates", "charts"];
        (entry.depth() != 1 || own.iter().any(|name| entry.file_name() == *name))
            && (!entry.path_is_symlink() || bounds.contain(entry.path()))
    });
    for entry in walker.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())) {
        let Ok(path) = entry.path().strip_prefix(&root) else { continue };
        if path.extension().is_some_and(|extension| extension == "tgz") {
            let _ = unpack(&folder.join(path), &path.with_file_name(""), &mut inputs);
        } else if is_wanted(path)
            && let Ok(file) = SourceFile::read(&folder.join(path))
        {
            inputs.insert(path.into(), Input { file, is_packed: false });
        }
    }
    inputs
}

fn is_wanted(path: &Path) -> bool {
    [CHART_FILE, REQUIREMENTS_FILE, VALUES_FILE, SCHEMA_FILE].iter().any(|name| path.ends_with(name))
        || path.iter().any(|part| part == "templates")
}

/// Adds the files of an archive that lies in `folder` of the chart. Nothing is written to disk.
fn unpack(archive: &Path, folder: &Path, inputs: &mut Inputs) -> io::Result<()> {
    let mut entries = tar::Archive::new(GzDecoder::new(File::open(archive)?).take(MAX_FILE_BYTES));
    for entry in entries.entries()? {
        let entry = entry?;
        let path = folder.join(entry.path()?);
        if entry.header().entry_type().is_file() && is_wanted(&path) {
            let mut bytes = Vec::new();
            entry.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
            let file = Arc::new(SourceFile::new(archive, decode(&bytes).into_owned()));
            inputs.insert(path, Input { file, is_packed: true });
        }
    }
    Ok(())
}
