//! Traces piped output of `helm template` or `kustomize build`, by its marks: `# Source:` and origin annotations.
//!
//! The marks are relative to a folder that is not known, so the files are looked for below the current one. Nor are
//! the values files and overlays known, so a finding is traced no further than the template or the base.

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::helm::line_in_template;
use super::kustomize::written_object;
use super::only;
use super::same::find_same;
use crate::input::{Bounds, CHART_FILE, files_nearby, normalized};
use crate::manifest::{Made, SourceFile, SourceMap, SourcePlace};
use crate::syntax::FieldPath;

/// Kustomize writes it under `buildMetadata: [originAnnotations]`.
const ORIGIN_ANNOTATION: &str = "config.kubernetes.io/origin";

/// Whatever made the text on standard input.
#[derive(Default)]
pub struct Piped {
    nearby: OnceLock<Vec<PathBuf>>,
    /// By the mark that names them.
    files: Mutex<HashMap<String, Arc<SourceFile>>>,
}

impl SourceMap for Piped {
    fn origin(&self, made: &Made<'_>, path: &FieldPath) -> Option<SourcePlace> {
        if let Some(base) = base_of(made) {
            let file = self.file(&base, || self.find_base(&base));
            let written = written_object(&file, made.object);
            let exact = written.and_then(|base| find_same(base, made, path));
            let span = exact.or_else(|| Some(written?.locate(&FieldPath::of("metadata.name"))));
            return Some(SourcePlace { file, span, depth: exact.map(|_| 0) });
        }
        let template = made.template?;
        let file = self.file(template, || self.find_template(Path::new(template)));
        Some(SourcePlace { span: line_in_template(&file, made, path), ..SourcePlace::in_file(file) })
    }
}

impl Piped {
    /// A file that cannot be found is named as the mark has it.
    fn file(&self, mark: &str, find: impl FnOnce() -> Option<PathBuf>) -> Arc<SourceFile> {
        let read = || {
            let path = normalized(&find()?);
            if Bounds::of(&[".".into()]).contain(&path) { SourceFile::read(&path).ok() } else { None }
        };
        let mut files = self.files.lock();
        files
            .entry(mark.into())
            .or_insert_with(|| read().unwrap_or_else(|| SourceFile::unread(Path::new(mark))))
            .clone()
    }

    fn nearby(&self) -> impl Iterator<Item = &PathBuf> {
        self.nearby.get_or_init(files_nearby).iter()
    }

    /// The mark starts with the name of the chart, which need not be that of its folder.
    fn find_template(&self, mark: &Path) -> Option<PathBuf> {
        if !mark.components().all(|component| matches!(component, Component::Normal(_))) {
            return None;
        }
        if mark.is_file() {
            return Some(mark.into());
        }
        let mut parts = mark.iter();
        let name = parts.next()?;
        let charts = self.nearby().filter(|file| file.ends_with(CHART_FILE));
        let with_template = charts.filter(|chart| chart.with_file_name(parts.as_path()).is_file());
        let has_name =
            |chart: &SourceFile| chart.trees().first().and_then(|tree| tree.text_at("name")) == name.to_str();
        let named = with_template.filter(|chart| SourceFile::read(chart).is_ok_and(|chart| has_name(&chart)));
        only(named.map(|chart| chart.with_file_name(parts.as_path())))
    }

    fn find_base(&self, mark: &str) -> Option<PathBuf> {
        let end: PathBuf = Path::new(mark).components().filter(|part| matches!(part, Component::Normal(_))).collect();
        only(self.nearby().filter(|file| file.ends_with(&end)).cloned())
    }
}

/// The path in an object's origin annotation, unless that is in another repository.
fn base_of(made: &Made<'_>) -> Option<String> {
    let origin = made.object.get("metadata")?.get("annotations")?.get(ORIGIN_ANNOTATION)?.embedded()?;
    if origin.get("repo").is_some() {
        return None;
    }
    let path = origin.text_at("path").or(origin.text_at("configuredIn"))?;
    (!path.contains("://")).then(|| path.to_owned())
}
