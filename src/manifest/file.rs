//! One file: its objects, its errors, or why it was skipped.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::classify::SkipReason;
use super::contents::Contents;
use super::kustomize::Kustomized;
use super::{Manifest, ReadOptions, SourceFile, SourceMap, classify};
use crate::input::{FileError, FoundFile, read_text};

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
    pub source_map: Option<Box<dyn SourceMap>>,
    /// It is a chart, or one of several overlays of a base, and so may be for another cluster than other such builds.
    pub stands_apart: bool,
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
    pub fn from_build(recipe: &Path, text: String, namespace: Option<&str>, options: &ReadOptions<'_>) -> Self {
        let kustomized = Kustomized { namespace, ..Kustomized::default() };
        let contents = Contents::of(&text, &kustomized, options);
        let errors = contents.errors.into_iter().map(|error| {
            FileError::new(recipe, format!("line {} of what it renders: {}", error.at.line, error.message))
        });
        Self { errors: errors.collect(), ..Self::holding(Arc::new(SourceFile::new(recipe, text)), contents.manifests) }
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
            stands_apart: false,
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
        let Contents { mut manifests, mut errors, is_unparsed, .. } = Contents::of(&text, kustomized, options);
        let skip = classify::by_content(found, &text, &errors, is_unparsed, manifests.is_empty());
        match skip {
            Some(SkipReason::NotManifest) => return Self::empty(path, skip),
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
        Self { path: path.clone(), text, manifests, errors, skip, source_map: None, stands_apart: false }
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

fn hash(text: &str) -> u64 {
    foldhash::quality::FixedState::default().hash_one(text)
}
