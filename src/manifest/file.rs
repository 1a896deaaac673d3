//! One file: its objects, its errors, or why it was skipped.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::classify::SkipReason;
use super::contents::Contents;
use super::kustomize::Kustomized;
use super::{Manifest, ReadOptions, SourceFile, SourceMap, classify};
use crate::input::{
    CHART_FILE, FileError, FoundFile, is_encrypted, is_kustomization, read_text, real_path, repository_of,
};
use crate::model::{Kind, Object, TypeMeta};
use crate::text::Str;

/// What was read from one file, or from the output of one build.
pub struct ManifestFile {
    /// For a build, its `Chart.yaml` or its kustomization.
    pub path: PathBuf,
    text: Text,
    pub manifests: Vec<Manifest>,
    pub errors: Vec<FileError>,
    /// Why the file was skipped. Of a template, only the documents that have actions are skipped.
    pub skip: Option<SkipReason>,
    /// Set if a tool made the text.
    pub source_map: Option<Arc<dyn SourceMap>>,
    pub destination: Destination,
    /// It is judged as written, since the build that takes it has not worked.
    pub is_unbuilt_input: bool,
}

/// Where the objects of a file are deployed, as far as that is known.
#[derive(Clone, Default)]
pub struct Destination {
    /// The project's names for its clusters. It is judged against each.
    pub clusters: Vec<Str>,
    /// What tells it from other deployments of the same files.
    pub environment: Option<Str>,
    /// Set if it may be for another cluster than other files. Those with the same site are deployed together.
    pub site: Option<PathBuf>,
    /// Its place among the other files, where its path is not its own: one chart may be built many times.
    pub key: Option<PathBuf>,
}

/// Most files of a folder have no finding, so their text is read again instead of being kept.
enum Text {
    /// For a file named on the command line, which may be a pipe that cannot be read again.
    Kept(Arc<SourceFile>),
    OnDisk {
        hash: u64,
    },
}

impl ManifestFile {
    /// Reads text that is no file on disk.
    pub fn from_text(name: &Path, text: String, options: &ReadOptions<'_>) -> Self {
        Self::parse(&FoundFile { path: name.to_owned(), is_named: true }, text, &Kustomized::default(), options)
    }

    /// Reads what a tool printed. `namespace` is the one that a kustomization further up would give its objects.
    pub fn from_build(output: Arc<SourceFile>, namespace: Option<&str>, options: &ReadOptions<'_>) -> Self {
        let contents = Contents::of(&output.text, &Kustomized::built(namespace), options);
        let errors = contents.errors.into_iter().map(|error| {
            FileError::new(&output.path, format!("line {} of what it renders: {}", error.at.line, error.message))
        });
        Self {
            errors: errors.collect(),
            source_map: output.made_by.clone(),
            ..Self::holding(output, contents.manifests)
        }
    }

    /// What stands for values or patches in a report, since they are no object.
    pub fn owner_of_values(file: &Path, name: &str, namespace: &str) -> Object {
        let (api_version, kind) = if is_kustomization(file) {
            ("kustomize.config.k8s.io/v1beta1", "Kustomization")
        } else {
            ("helm.sh/v2", "Chart")
        };
        let type_meta = TypeMeta { kind: Kind::Custom, api_version: api_version.into(), kind_name: kind.into() };
        Object { type_meta, ..Object::named(Kind::Custom, namespace, name) }
    }

    /// What stands for the chart, kustomization or deployed folder that it is of: its key, or the folder of that.
    pub fn build(&self) -> Option<&Path> {
        match &self.destination.key {
            Some(key) => key.parent(),
            None => matches!(&self.text, Text::Kept(source) if source.made_by.is_some()).then_some(&self.path),
        }
    }

    /// Whether it may be deployed to this cluster of the project.
    pub fn is_for(&self, cluster: &Str) -> bool {
        self.destination.clusters.is_empty() || self.destination.clusters.contains(cluster)
    }

    /// Its place among the other files of a run.
    pub fn key(&self) -> &Path {
        self.destination.key.as_deref().unwrap_or(&self.path)
    }

    /// For manifests that have been made from a file already.
    pub fn holding(source: Arc<SourceFile>, manifests: Vec<Manifest>) -> Self {
        let path = source.path.clone();
        Self {
            path,
            text: Text::Kept(source),
            manifests,
            errors: Vec::new(),
            skip: None,
            source_map: None,
            destination: Destination::default(),
            is_unbuilt_input: false,
        }
    }

    pub fn failed(error: FileError) -> Self {
        let file = Self::empty(Path::new(&error.file), None);
        Self { errors: vec![error], ..file }
    }

    fn empty(path: &Path, skip: Option<SkipReason>) -> Self {
        Self { skip, ..Self::holding(Arc::new(SourceFile::new(path, String::new())), Vec::new()) }
    }

    pub(super) fn parse(
        found: &FoundFile,
        text: String,
        kustomized: &Kustomized<'_>,
        options: &ReadOptions<'_>,
    ) -> Self {
        let path = &found.path;
        if classify::is_chart_template(path, &text) {
            return Self::empty(path, Some(SkipReason::Template));
        }
        if is_encrypted(&text) {
            return Self::empty(path, Some(SkipReason::Encrypted));
        }
        let Contents { mut manifests, mut errors, is_unparsed, is_encrypted, .. } =
            Contents::of(&text, kustomized, options);
        let skip = classify::by_content(found, &text, &errors, is_unparsed, manifests.is_empty());
        match skip {
            Some(SkipReason::NotManifest) if is_encrypted => return Self::empty(path, Some(SkipReason::Encrypted)),
            Some(SkipReason::NotManifest)
                if kustomized.holds_values || classify::holds_values_or_patches(path, &text) =>
            {
                let source = Arc::new(SourceFile::new(path, text));
                let manifests = by_shape(&source, kustomized.namespace.unwrap_or(options.namespace));
                return if manifests.is_empty() { Self::empty(path, skip) } else { Self::holding(source, manifests) };
            }
            Some(SkipReason::NotManifest | SkipReason::Encrypted | SkipReason::Broken) => {
                return Self::empty(path, skip);
            }
            Some(SkipReason::Template) => {
                Contents { manifests, errors, .. } =
                    Contents::of(&classify::without_templates(&text), kustomized, options);
                if manifests.is_empty() {
                    return Self::empty(path, skip);
                }
            }
            None => {}
        }

        let wrong_file = if errors.is_empty() { None } else { FileError::of_wrong_file(path, &text) };
        let errors = match wrong_file {
            Some(error) => vec![error],
            None => errors.into_iter().map(|error| FileError::at(path, error)).collect(),
        };
        let text = if found.is_named {
            Text::Kept(Arc::new(SourceFile::new(path, text)))
        } else {
            Text::OnDisk { hash: hash(&text) }
        };
        Self {
            path: path.clone(),
            text,
            manifests,
            errors,
            skip,
            source_map: None,
            destination: Destination::default(),
            is_unbuilt_input: false,
        }
    }

    /// `None` if the file has changed since it was read.
    pub fn source(&self) -> Option<Arc<SourceFile>> {
        match &self.text {
            Text::Kept(source) => Some(source.clone()),
            Text::OnDisk { hash: known } => {
                let text = read_text(&self.path).ok().filter(|text| hash(text) == *known)?;
                Some(Arc::new(SourceFile::new(&self.path, text)))
            }
        }
    }
}

/// The placement fields in a file of values or patches. They are named after their chart, or else their folder.
fn by_shape(source: &SourceFile, namespace: &str) -> Vec<Manifest> {
    let mut folders = source.path.ancestors().skip(1);
    let folder = folders.clone().find(|folder| folder.join(CHART_FILE).is_file()).or(folders.next());
    // A baseline has the name, so it must not depend on the current folder, nor on what a clone is called.
    let below_the_top = folder.and_then(real_path).filter(|real| repository_of(real).is_some_and(|top| top != real));
    let name = folder.and_then(Path::file_name).or_else(|| below_the_top.as_deref()?.file_name());
    let name = name.map_or(".".into(), OsStr::to_string_lossy);
    let owner = ManifestFile::owner_of_values(&source.path, &name, namespace);
    source.documents().filter_map(|(document, tree)| Manifest::by_shape(&owner, document.clone(), tree)).collect()
}

fn hash(text: &str) -> u64 {
    foldhash::quality::FixedState::default().hash_one(text)
}
