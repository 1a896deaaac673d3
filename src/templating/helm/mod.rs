//! Builds a chart, and keeps what it takes to trace the output.

mod by_shape;
mod capabilities;
mod confined;
mod dependencies;
mod failure;
mod files;
mod go_templates;
mod origin;
mod reach;
mod readers;
mod release;
mod template;
mod template_line;
mod unused;
mod values;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub(super) use capabilities::api_versions;
use foldhash::HashSet;
pub use release::{Overrides, Release, Setting, SettingKind, ValuesLayer};
pub use template_line::line_in_template;
pub use unused::lost_values;

use self::dependencies::Dependencies;
use self::files::ChartFiles;
use self::release::check_values;
use self::unused::ValueUse;
use self::values::Values;
use super::tool::Call;
use super::{Builder, Gap, Reason};
use crate::input::{Bounds, CHART_FILE, FileError, is_encrypted, normalized, read_text, real_path};
use crate::manifest::{ManifestFile, SourceFile, SourceMap};
use crate::model::{Object, label};
use crate::syntax::{Scalar, Span, Tree, Value};

/// The folders of a chart that only Helm reads.
const OWN_FOLDERS: [&str; 3] = ["templates", "charts", "crds"];
const VALUES_FILE: &str = "values.yaml";
/// A chart with `apiVersion: v1` lists its dependencies here.
const REQUIREMENTS_FILE: &str = "requirements.yaml";
const MAX_RELEASE_NAME: usize = 53;

/// A chart, whatever its values.
pub struct Chart {
    /// Its `Chart.yaml`.
    pub file: Arc<SourceFile>,
    dependencies: Dependencies,
    bounds: Bounds,
    files: OnceLock<ChartFiles>,
    folder_for_helm: OnceLock<Result<PathBuf, Gap>>,
}

/// The result of building a chart.
pub struct ChartOutput {
    /// What Helm printed.
    pub source: Arc<SourceFile>,
    chart: Arc<Chart>,
    release: Release,
    uses: Vec<ValueUse>,
}

/// All that went into a build.
pub struct Inputs {
    chart: Arc<Chart>,
    values: Values,
}

impl Chart {
    /// An unreadable file is not an error here, since Helm will report it.
    pub(super) fn read(path: &Path, builder: &Builder) -> Self {
        let file = builder.source(path).unwrap_or_else(|_| SourceFile::unread(path));
        Self {
            dependencies: Dependencies::of(&file.path.with_file_name(""), builder),
            file,
            bounds: builder.bounds.clone(),
            files: OnceLock::new(),
            folder_for_helm: OnceLock::new(),
        }
    }

    fn text_at(&self, key: &str) -> Option<&str> {
        self.file.trees().first()?.text_at(key)
    }

    pub fn name(&self) -> &str {
        self.text_at("name").unwrap_or_default()
    }

    pub fn folder(&self) -> &Path {
        self.file.path.parent().unwrap_or(&self.file.path)
    }

    /// The folders of its `file://` dependencies, and of theirs.
    pub fn local_dependencies(&self) -> impl Iterator<Item = &Path> {
        self.dependencies.mounts.iter().skip(1).map(|mount| mount.folder.as_path())
    }

    fn files(&self) -> &ChartFiles {
        self.files.get_or_init(|| ChartFiles::read(&self.dependencies.mounts, &self.bounds))
    }

    /// Its own `values.yaml`.
    fn defaults(&self) -> Option<&Arc<SourceFile>> {
        Some(&self.files().0.first()?.values.as_ref()?.file)
    }

    /// The layers that give it these values in place of its `values.yaml`. Helm drops a default that is set to null.
    pub fn in_place_of_defaults(&self, mut layers: Vec<ValuesLayer>) -> Vec<ValuesLayer> {
        let Some(defaults) = self.defaults() else { return layers };
        if layers.first().is_some_and(|first| real_path(&first.file().path) == real_path(&defaults.path)) {
            return layers.split_off(1);
        }
        let mut nulls = defaults.trees().first().cloned().unwrap_or_else(Tree::empty);
        nulls.edit_values(&mut |_, value| {
            if value.as_map().is_none() {
                value.value = Value::Scalar(Scalar::Null, "null".into());
            }
        });
        layers.insert(0, ValuesLayer::Inline(defaults.clone(), nulls));
        layers
    }

    /// Where it names the subchart whose values stand under `key`.
    fn dependency(&self, key: &str) -> Option<Span> {
        let dependencies = self.file.trees().first()?.list("dependencies").iter();
        let mut names = dependencies.filter_map(|dependency| dependency.get("alias").or(dependency.get("name")));
        names.find(|name| name.as_text() == Some(key)).map(|name| name.span)
    }

    fn has_dependency(&self, name: &str) -> bool {
        let listed: &[Tree] = self.file.trees().first().map_or(&[], |tree| tree.list("dependencies"));
        // A chart with `apiVersion: v1` lists its dependencies in `requirements.yaml`.
        listed.is_empty() || listed.iter().any(|dependency| dependency.text_at("name") == Some(name))
    }

    /// Helm refuses to render a library.
    pub fn is_installable(&self) -> bool {
        self.text_at("type") != Some("library")
    }

    /// Whether any of its templates has one of these words.
    pub fn mentions(&self, words: &[&str]) -> bool {
        let mut templates = self.files().0.iter().flat_map(|part| part.templates.values());
        templates.any(|template| words.iter().any(|word| template.file.text.contains(word)))
    }

    /// Refuses a chart that Kustomize may not hand to Helm.
    pub(super) fn check_in_place(&self) -> Result<(), Gap> {
        self.dependencies.check()?;
        confined::check_in_place(self.folder(), &self.bounds).map_err(Gap::outside)?;
        confined::check_schemas(self.files()).map_err(Gap::outside)
    }

    /// Says where the values of a release's output are written.
    pub(super) fn source_map(self: &Arc<Self>, release: &Release) -> Inputs {
        Inputs { chart: self.clone(), values: Values::new(release, self.files()) }
    }

    pub fn build(self: &Arc<Self>, release: &Release, builder: &Builder) -> Result<ChartOutput, Gap> {
        let recipe = &self.file.path;
        builder.may_run(recipe)?;
        if let Some(defaults) = self.defaults().filter(|defaults| is_encrypted(&defaults.text)) {
            return Err(Gap::note(Reason::ValuesMissing, FileError::new(&defaults.path, "the file is encrypted"), ""));
        }
        // Says what Helm would not: on which line a values file is broken.
        let or_broken = |gap: Gap| {
            let mut files = self.defaults().into_iter().chain(release.files());
            files.find_map(|file| check_values(file).err()).map_or(gap, Gap::failed)
        };
        self.dependencies.check().map_err(or_broken)?;
        let folder = self.folder_for_helm.get_or_init(|| {
            confined::check_schemas(self.files()).map_err(Gap::outside)?;
            confined::folder_for_helm(&self.dependencies.mounts, builder)
        });

        let mut args: Vec<OsString> = vec!["template".into(), folder.clone()?.into()];
        args.push(format!("--namespace={}", release.namespace).into());
        // With one release name, different charts' objects and labels would collide. Helm runs the name as a template,
        // which can read the environment, so it must be a plain one.
        let mut names = release.name.as_deref().into_iter().chain([self.name()]);
        if let Some(name) = names.find(|name| label::is_dns_subdomain(name) && name.len() <= MAX_RELEASE_NAME) {
            args.push(format!("--name-template={name}").into());
        }
        args.extend(release.arguments(recipe, builder)?);
        args.push(format!("--api-versions={}", api_versions(&release.api_versions)).into());
        args.extend(release.version.map(|version| format!("--kube-version={version}").into()));
        let cause_of = &|error: &str| failure::cause_of(error, self, self.files());
        let text = match builder.run(&Call { program: "helm", args: &args, recipe, cause_of }) {
            Ok(text) => text,
            Err(gap) if gap.reason == Reason::BuildFailed => {
                return Err(or_broken(gap));
            }
            Err(gap) => return Err(gap),
        };

        let inputs = self.source_map(release);
        let uses = unused::find(&inputs, &text);
        let source = SourceFile::made(recipe, text, Arc::new(inputs) as Arc<dyn SourceMap>);
        Ok(ChartOutput { source, chart: self.clone(), release: release.clone(), uses })
    }
}

impl ChartOutput {
    fn owner_of_values(&self) -> Object {
        ManifestFile::owner_of_values(&self.chart.file.path, self.chart.name(), &self.release.namespace)
    }

    fn values_files(&self) -> impl Iterator<Item = &Arc<SourceFile>> {
        self.chart.defaults().into_iter().chain(self.release.files())
    }

    /// Whether the chart has printed a file of its `files` folder as it is.
    pub fn has_printed(&self, file: &Path) -> bool {
        let is_in_output = |text: String| self.source.text.contains(text.trim_start_matches("---").trim());
        let is_in_files = || normalized(file).starts_with(normalized(self.chart.folder()).join("files"));
        file.iter().any(|part| part == "files") && is_in_files() && read_text(file).is_ok_and(is_in_output)
    }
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
