//! What a chart is built with: its release's name and namespace, and the values that are laid over its own.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::values::{Source, with_fields_parsed};
use crate::input::{FileError, STDIN};
use crate::manifest::{Operation, SourceFile, split_unescaped};
use crate::model::Version;
use crate::syntax::{Scalar, Span, SyntaxError, Tree, Value, documents};
use crate::templating::{Builder, Gap, path_argument};

const INLINE_FILE: &str = "values.json";

/// One deployment of a chart.
#[derive(Clone, Default)]
pub struct Release {
    /// Without one, it is named after its chart.
    pub name: Option<String>,
    pub namespace: String,
    /// The last wins.
    pub values: Vec<ValuesLayer>,
    /// These win over `values`.
    pub settings: Vec<Setting>,
    /// The cluster's.
    pub version: Option<Version>,
    /// What the cluster serves beside the built-in kinds.
    pub api_versions: Vec<String>,
    pub skips_schema: bool,
}

#[derive(Clone)]
pub enum ValuesLayer {
    File(Arc<SourceFile>),
    /// Values inside an object, such as a HelmRelease, with their positions in its file.
    Inline(Arc<SourceFile>, Tree),
}

/// What `--set` takes.
#[derive(Clone)]
pub struct Setting {
    /// `KEY=VALUE`, or several with commas between them.
    pub text: String,
    pub kind: SettingKind,
    /// `None` if it is from the command line.
    pub written: Option<(Arc<SourceFile>, Span)>,
}

/// In the order in which Helm applies them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SettingKind {
    /// Helm reads numbers, booleans and `null` as such.
    Typed,
    Text,
}

/// What the command line lays over the values of every chart.
#[derive(Clone, Default)]
pub struct Overrides {
    /// Of `--values`. The last wins.
    pub files: Vec<Arc<SourceFile>>,
    /// Of `--set`.
    settings: Vec<String>,
}

impl Overrides {
    /// Fails on a file that no chart could be built with.
    pub fn read(files: &[PathBuf], settings: &[String]) -> Result<Self, FileError> {
        let files = files.iter().map(|path| read_values_file(path)).collect::<Result<_, _>>()?;
        Ok(Self { files, settings: settings.to_vec() })
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.settings.is_empty()
    }

    pub fn lay_over(&self, release: &mut Release) {
        release.values.extend(self.files.iter().cloned().map(ValuesLayer::File));
        let setting = |text: &String| Setting { text: text.clone(), kind: SettingKind::Typed, written: None };
        release.settings.extend(self.settings.iter().map(setting));
    }
}

fn read_values_file(path: &Path) -> Result<Arc<SourceFile>, FileError> {
    if path == Path::new(STDIN) || (path.exists() && !path.is_file()) {
        return Err(FileError::new(path, "--values needs a plain file, since both Berth and Helm read it"));
    }
    let file = SourceFile::read(path)?;
    check_values(&file)?;
    Ok(file)
}

pub(super) fn check_values(file: &SourceFile) -> Result<(), FileError> {
    for document in documents(&file.text) {
        let (_, tree) = document.map_err(|error| FileError::at(&file.path, error))?;
        if tree.as_map().is_none() {
            let cause = format!("values must be a map, but this is {}", tree.describe_type());
            return Err(FileError::at(&file.path, SyntaxError::new(tree.span.start, cause)));
        }
    }
    Ok(())
}

impl Setting {
    /// One value that stands in a file. A comma in it is text, unless it is a list in Helm's braces.
    pub fn of(name: &str, value: &str, kind: SettingKind, file: &Arc<SourceFile>, span: Span) -> Self {
        let is_a_list = value.starts_with('{') && value.ends_with('}');
        let value = if is_a_list { value.into() } else { split_unescaped(value, ',').join("\\,") };
        Self { text: format!("{name}={value}"), kind, written: Some((file.clone(), span)) }
    }

    /// What it sets, the last first.
    fn trees(&self) -> impl Iterator<Item = Tree> {
        let span = self.written.as_ref().map_or(Span::START, |(_, span)| *span);
        split_unescaped(&self.text, ',').into_iter().rev().filter_map(move |setting| {
            let (name, text) = setting.split_once('=')?;
            let scalar = match (self.kind, text, text.parse()) {
                (SettingKind::Typed, "null", _) => Scalar::Null,
                (SettingKind::Typed, "true" | "false", _) => Scalar::Bool(text == "true"),
                (SettingKind::Typed, _, Ok(number)) => Scalar::Int(number),
                _ => Scalar::Text,
            };
            Some(
                Operation::of_setting(name, Tree { value: Value::Scalar(scalar, text.into()), span }, span)?
                    .into_tree(),
            )
        })
    }
}

impl ValuesLayer {
    pub(super) fn file(&self) -> &Arc<SourceFile> {
        let (Self::File(file) | Self::Inline(file, _)) = self;
        file
    }

    /// The last document of a file wins.
    pub(super) fn trees(&self) -> &[Tree] {
        match self {
            Self::File(file) => file.trees(),
            Self::Inline(_, tree) => std::slice::from_ref(tree),
        }
    }
}

impl Release {
    /// Its values files.
    pub fn files(&self) -> impl DoubleEndedIterator<Item = &Arc<SourceFile>> {
        self.values.iter().filter(|layer| matches!(layer, ValuesLayer::File(_))).map(ValuesLayer::file)
    }

    /// What each setting sets, the one that wins first.
    pub(super) fn setting_layers(&self) -> Vec<(Tree, Source)> {
        let mut settings: Vec<&Setting> = self.settings.iter().collect();
        settings.sort_by_key(|setting| setting.kind);
        let mut layers = Vec::new();
        for setting in settings.into_iter().rev() {
            let source = setting.written.as_ref().map_or(Source::Setting, |(file, _)| Source::User(file.clone()));
            layers.extend(setting.trees().map(|tree| (tree, source.clone())));
        }
        layers
    }

    /// All that it lays over a chart's values, the layer that wins first.
    pub(super) fn layers(&self) -> impl Iterator<Item = (Tree, Source)> {
        let of_values = self.values.iter().rev().flat_map(|layer| {
            layer.trees().iter().rev().map(|tree| (with_fields_parsed(tree), Source::User(layer.file().clone())))
        });
        self.setting_layers().into_iter().chain(of_values)
    }

    /// The flags for `helm template`.
    pub(super) fn arguments(&self, recipe: &Path, builder: &Builder) -> Result<Vec<OsString>, Gap> {
        let mut args: Vec<OsString> = Vec::new();
        for layer in &self.values {
            let path = match layer {
                // Helm would take some names for URLs.
                ValuesLayer::File(file) => path_argument(&file.path),
                ValuesLayer::Inline(_, tree) => builder
                    .folder_with(vec![(INLINE_FILE.into(), tree.to_json().to_string())], recipe)?
                    .join(INLINE_FILE),
            };
            // Helm reads the flag as a line of CSV.
            let text = path.to_string_lossy();
            let is_plain = !text.contains([',', '"', '\n']);
            args.push("--values".into());
            args.push(if is_plain { path.clone().into() } else { format!("\"{}\"", text.replace('"', "\"\"")).into() });
        }
        for Setting { text, kind, .. } in &self.settings {
            let flag = if *kind == SettingKind::Text { "--set-string" } else { "--set" };
            args.push(format!("{flag}={text}").into());
        }
        args.extend(self.skips_schema.then(|| "--skip-schema-validation".into()));
        Ok(args)
    }
}
