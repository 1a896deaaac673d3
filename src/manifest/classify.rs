//! Tells manifests from the other YAML and JSON in a repository.

use std::path::Path;

use foldhash::HashSet;

use crate::input::FoundFile;
use crate::model::{Kind, StatedType, TypeMeta, api_group};
use crate::syntax::{Entry, SyntaxError, Tree};

/// Why a file was passed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkipReason {
    NotManifest,
    Template,
}

/// A chart's templates may happen to parse, but are not what will be applied.
pub(super) fn is_chart_template(path: &Path, text: &str) -> bool {
    let is_chart_folder =
        |folder: &Path| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").is_file();
    text.contains("{{") && path.ancestors().any(is_chart_folder)
}

/// Why a file that has been read is passed over after all, if it is.
pub(super) fn by_content(
    found: &FoundFile,
    text: &str,
    errors: &[SyntaxError],
    has_no_objects: bool,
) -> Option<SkipReason> {
    if errors.is_empty() {
        return has_no_objects.then_some(SkipReason::NotManifest);
    }
    if has_template_action_at_fault(text, errors) {
        return Some(SkipReason::Template);
    }
    // Editors' settings are JSON with comments.
    let is_other_json = !found.is_named
        && found.path.extension().is_some_and(|end| end == "json")
        && text.contains("//")
        && !text.contains("\"apiVersion\"");
    is_other_json.then_some(SkipReason::NotManifest)
}

/// Braces elsewhere prove nothing: alerting rules and dashboards hold them inside strings.
fn has_template_action_at_fault(text: &str, errors: &[SyntaxError]) -> bool {
    let faulty: HashSet<usize> = errors.iter().map(|error| error.at.line as usize).collect();
    for (line, number) in text.lines().zip(1..) {
        let Some(before) = text_before_action(line) else { continue };
        let is_next_to_a_fault = faulty.contains(&(number - 1)) || faulty.contains(&(number + 1));
        if before.is_empty() || faulty.contains(&number) || (before.trim().is_empty() && is_next_to_a_fault) {
            return true;
        }
    }
    false
}

/// `None` for a line without a Go or Jinja template action.
fn text_before_action(line: &str) -> Option<&str> {
    for (open, close) in [("{{", "}}"), ("{%", "%}")] {
        if let Some((before, _)) = line.split_once(open)
            && line.contains(close)
        {
            return Some(before);
        }
    }
    None
}

/// Whether a document without `apiVersion` or `kind` is a manifest with a mistake, and not some other file.
pub(super) fn is_meant_as_manifest(document: &Tree) -> bool {
    let StatedType { api_version, kind } = StatedType::by(document);
    let has = |key: &str| document.get(key).is_some_and(|node| node.as_map().is_some());
    (api_version.is_some() && kind.is_some())
        || ((api_version.is_some() || kind.is_some()) && has("metadata") && has("spec"))
}

/// Files that have the shape of a manifest, but are never applied.
pub(super) fn is_tool_input(type_meta: &TypeMeta) -> bool {
    matches!(api_group(&type_meta.api_version), "kustomize.config.k8s.io" | "berth")
}

/// Whether a document is a strategic-merge patch, judging by itself alone.
pub(super) fn is_patch(document: &Tree) -> bool {
    let kind =
        StatedType::by(document).type_meta(StatedType::default(), &[]).map_or(Kind::Other, |type_meta| type_meta.kind);
    if !kind.is_workload() && kind != Kind::Pod {
        return false;
    }
    let is_directive = |entry: &Entry| {
        entry.key.starts_with('$')
            && ["$patch", "$retainKeys", "$setElementOrder/"].iter().any(|name| entry.key.starts_with(name))
    };
    let Some(spec) = document.get("spec") else { return kind != Kind::PodTemplate };
    let lacks = |key: &str| !spec.any_entry(&|entry| entry.key == key);
    // Every whole workload has containers, and all but jobs have labels for their pods.
    let needs_labels = !matches!(kind, Kind::Pod | Kind::Job | Kind::CronJob);
    let is_incomplete = || lacks("containers") || (needs_labels && lacks("labels") && lacks("image"));
    spec.any_entry(&is_directive) || (kind != Kind::Pod && lacks("selector") && is_incomplete())
}
