//! Builds a chart, and keeps what it takes to trace the output.

mod confined;
mod failure;
mod files;
mod origin;
mod reach;
mod readers;
mod template;
mod template_line;
mod unused;
mod values;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
pub use template_line::line_in_template;
pub use unused::lost_values;
pub use values::Overrides;

use self::files::ChartFiles;
use self::unused::Unused;
use self::values::Values;
use super::tool::{self, Call, Failure};
use super::{RenderOptions, folder_argument};
use crate::input::{Bounds, CHART_FILE, read_text};
use crate::manifest::{ManifestFile, ReadOptions, SourceFile};
use crate::model::label;
use crate::syntax::{Span, Tree};

/// The folders of a chart that only Helm reads.
const OWN_FOLDERS: [&str; 3] = ["templates", "charts", "crds"];
const VALUES_FILE: &str = "values.yaml";
const MAX_RELEASE_NAME: usize = 53;

/// A chart, by its `Chart.yaml`.
pub struct Chart(Arc<SourceFile>);

/// The result of building a chart.
pub struct Build {
    pub output: ManifestFile,
    chart_name: String,
    /// Its `Chart.yaml` and its `values.yaml`.
    own_files: Vec<Arc<SourceFile>>,
    unused: Vec<Unused>,
}

/// All that went into a build.
pub struct Inputs {
    chart: Chart,
    files: ChartFiles,
    values: Values,
}

impl Chart {
    /// An unreadable file is not an error here, since Helm will report it.
    pub fn at(file: &Path) -> Self {
        Self(SourceFile::read(file).unwrap_or_else(|_| SourceFile::unread(file)))
    }

    fn text_at(&self, key: &str) -> Option<&str> {
        self.0.trees().first()?.text_at(key)
    }

    pub fn name(&self) -> &str {
        self.text_at("name").unwrap_or_default()
    }

    /// Where it names the subchart whose values stand under `key`.
    fn dependency(&self, key: &str) -> Option<Span> {
        let dependencies = self.0.trees().first()?.get("dependencies")?.items().iter();
        let mut names = dependencies.filter_map(|dependency| dependency.get("alias").or(dependency.get("name")));
        names.find(|name| name.as_text() == Some(key)).map(|name| name.span)
    }

    fn has_dependency(&self, name: &str) -> bool {
        let dependencies = self.0.trees().first().and_then(|tree| tree.get("dependencies"));
        let listed = dependencies.map_or(&[][..], Tree::items);
        // A chart with `apiVersion: v1` lists its dependencies in `requirements.yaml`.
        listed.is_empty() || listed.iter().any(|dependency| dependency.text_at("name") == Some(name))
    }

    /// Helm refuses to render a library.
    pub fn is_installable(&self) -> bool {
        self.text_at("type") != Some("library")
    }

    pub fn build(self, options: &ReadOptions<'_>, render: &RenderOptions, bounds: &Bounds) -> Result<Build, Failure> {
        let folder = folder_argument(&self.0.path);
        let copy = confined::check_files(&folder, bounds)?;
        let files = ChartFiles::read(&self.0.path, bounds);
        confined::check_schemas(&files)?;

        let folder = copy.as_ref().map_or(folder.as_path(), |copy| copy.path());
        let mut args: Vec<OsString> = vec!["template".into(), folder.into()];
        args.push(format!("--namespace={}", options.namespace).into());
        // Name each release after its chart. With one release name, different charts' objects and labels would collide.
        if label::is_dns_subdomain(self.name()) && self.name().len() <= MAX_RELEASE_NAME {
            args.push(format!("--name-template={}", self.name()).into());
        }
        args.extend(render.overrides.arguments());
        let cause_of = &|error: &str| failure::cause_of(error, &self, &files);
        let text =
            tool::run(&Call { program: "helm", args: &args, recipe: &self.0.path, timeout: render.timeout, cause_of })?;
        Ok(self.with_output(text, files, options, &render.overrides))
    }

    fn with_output(self, text: String, files: ChartFiles, options: &ReadOptions<'_>, overrides: &Overrides) -> Build {
        let values_file = files.0.first().and_then(|chart| chart.values.as_ref()).map(|input| input.file.clone());
        let own_files = [self.0.clone()].into_iter().chain(values_file).collect();
        let chart_name = self.name().to_owned();
        let inputs = Inputs { chart: self, values: Values::new(overrides, &files), files };
        let unused = unused::find(&inputs, &text);
        let mut output = ManifestFile::from_build(&inputs.chart.0.path, text, None, options);
        output.source_map = Some(Box::new(inputs));
        output.stands_apart = true;
        Build { output, chart_name, own_files, unused }
    }
}

/// Whether a chart has printed a file of its `files` folder as it is.
pub fn has_printed(output: &ManifestFile, file: &Path) -> bool {
    let is_in = |output: Arc<SourceFile>| {
        read_text(file).is_ok_and(|text| output.text.contains(text.trim_start_matches("---").trim()))
    };
    file.starts_with(output.path.with_file_name("files")) && output.source().is_some_and(is_in)
}

/// Whether a file is in one of the own folders of a chart, as a subchart is.
pub fn is_part_of_a_chart(file: &Path) -> bool {
    file.ancestors().any(|folder| is_own_folder(folder) && folder.with_file_name(CHART_FILE).is_file())
}

/// Whether Helm reads a file when it builds the charts in these folders.
pub fn is_input(file: &Path, charts: &HashSet<PathBuf>) -> bool {
    let is_own = |path: &Path| is_own_folder(path) || path.ends_with(CHART_FILE) || path.ends_with(VALUES_FILE);
    file.ancestors().any(|path| is_own(path) && path.parent().is_some_and(|chart| charts.contains(chart)))
}

fn is_own_folder(folder: &Path) -> bool {
    OWN_FOLDERS.iter().any(|name| folder.ends_with(name))
}
