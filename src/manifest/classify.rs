//! Tells manifests from the other YAML and JSON in a repository.

use std::path::Path;

use foldhash::HashMap;

use super::SourceFile;
use crate::input::{CHART_FILE, FoundFile, is_kustomization};
use crate::model::{Kind, StatedType, TypeMeta, api_group, list_items};
use crate::syntax::{Entry, SyntaxError, Tree};

/// Why a file was skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkipReason {
    NotManifest,
    Template,
    Encrypted,
    /// It cannot be parsed, and nothing in it looks like a Kubernetes object.
    Broken,
}

/// A chart's templates may happen to parse, but are not what will be applied.
pub(super) fn is_chart_template(path: &Path, text: &str) -> bool {
    let is_chart_folder = |folder: &Path| folder.ends_with("templates") && folder.with_file_name(CHART_FILE).is_file();
    text.contains("{{") && path.ancestors().any(is_chart_folder)
}

/// Why a file is skipped, judging by its content; `None` if it is not. `is_unparsed` means a document is invalid YAML.
pub(super) fn by_content(
    found: &FoundFile,
    text: &str,
    errors: &[SyntaxError],
    is_unparsed: bool,
    has_no_objects: bool,
) -> Option<SkipReason> {
    if errors.is_empty() {
        return has_no_objects.then_some(SkipReason::NotManifest);
    }
    if has_template_action_at_fault(text, errors, is_unparsed) {
        return Some(SkipReason::Template);
    }
    if found.is_named || !has_no_objects || looks_like_a_manifest(text) {
        return None;
    }
    // Editors' settings are JSON with comments.
    let is_other_json = found.path.extension().is_some_and(|end| end == "json") && text.contains("//");
    Some(if is_other_json { SkipReason::NotManifest } else { SkipReason::Broken })
}

/// For a text that cannot be parsed. Two of the three keys will do, since the mistake may be in the third.
fn looks_like_a_manifest(text: &str) -> bool {
    let is_key = |after: &str| after.trim_start_matches(['"', '\'', ' ']).starts_with(':');
    let has = |key: &&&str| text.split(**key).skip(1).any(is_key);
    ["apiVersion", "kind", "metadata"].iter().filter(has).count() >= 2
}

/// Whether SOPS has encrypted a document. It may have left the type and the name readable.
pub(super) fn is_encrypted_by_sops(document: &Tree) -> bool {
    document.get("sops").is_some_and(|sops| sops.get("mac").is_some())
}

/// Whether a file without objects holds values or patches, going by its name and its place.
pub(super) fn holds_values_or_patches(path: &Path, text: &str) -> bool {
    let mut nearest_names = path.iter().rev().take(3).map(|name| name.to_string_lossy().to_ascii_lowercase());
    let is_a_json_patch = text.contains("op") && text.contains("/spec/");
    is_kustomization(path) || is_a_json_patch || nearest_names.any(|name| name.contains("values"))
}

/// Whether a template action caused a parse error. Braces alone prove nothing: alerting rules have them in strings.
fn has_template_action_at_fault(text: &str, errors: &[SyntaxError], is_unparsed: bool) -> bool {
    let mut faults: HashMap<usize, Vec<usize>> = HashMap::default();
    for error in errors {
        faults.entry(error.at.line as usize).or_default().push(error.at.column as usize);
    }
    for (line, number) in text.lines().zip(1..) {
        if faults.get(&number).is_some_and(|columns| has_action_at_fault(line, columns)) {
            return true;
        }
        // The parser may report a line of actions only later. If the file did parse, such a line is inside a string.
        let is_next_to_a_fault = faults.contains_key(&(number - 1)) || faults.contains_key(&(number + 1));
        if is_unparsed && (starts_with_action(line) || (is_next_to_a_fault && starts_with_action(line.trim_start()))) {
            return true;
        }
    }
    false
}

/// The marks of Go and Jinja templates.
const ACTIONS: [(&str, &str); 2] = [("{{", "}}"), ("{%", "%}")];

/// The text with the documents that have an action blanked out. All else stays at its line and its offset.
pub(super) fn without_templates(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut lines = text.split_inclusive('\n').peekable();
    while let Some(first) = lines.next() {
        let mut document = first.to_owned();
        while let Some(line) = lines.next_if(|line| !line.starts_with("---") && !first.starts_with("---")) {
            document += line;
        }
        if ACTIONS.iter().any(|(open, close)| document.contains(open) && document.contains(close)) {
            plain.extend(document.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }));
        } else {
            plain += &document;
        }
    }
    plain
}

fn starts_with_action(text: &str) -> bool {
    ACTIONS.iter().any(|(open, close)| text.starts_with(open) && text.contains(close))
}

/// Whether a line has an action outside quotes, or in a string that has a parse error. `columns` are sorted.
fn has_action_at_fault(line: &str, columns: &[usize]) -> bool {
    let last_end = ACTIONS.iter().filter_map(|(_, close)| line.rfind(close)).max().unwrap_or(0);
    // The quote that is open, its column, and whether an action has begun since.
    let mut string: Option<(char, usize, bool)> = None;
    let mut characters = line.char_indices().zip(1..);
    while let Some(((offset, character), column)) = characters.next() {
        let opens_action = offset < last_end && ACTIONS.iter().any(|(open, _)| line[offset..].starts_with(open));
        match &mut string {
            None if opens_action => return true,
            None if matches!(character, '"' | '\'') => string = Some((character, column, false)),
            None => {}
            Some(('"', ..)) if character == '\\' => _ = characters.next(),
            Some((quote, start, has_action)) if character == *quote => {
                // A quote inside an action ends the string too early, and the parser fails right after it.
                let next_fault = columns.get(columns.partition_point(|fault| fault < start));
                if *has_action && next_fault.is_some_and(|fault| *fault <= column + 1) {
                    return true;
                }
                string = None;
            }
            Some((.., has_action)) => *has_action |= opens_action,
        }
    }
    // An unclosed quote was only an apostrophe, so an action after it is outside quotes.
    string.is_some_and(|(.., has_action)| has_action)
}

/// Whether a document without `apiVersion` or `kind` is a manifest with a mistake, and not some other file.
pub(super) fn is_meant_as_manifest(document: &Tree) -> bool {
    let StatedType { api_version, kind } = StatedType::by(document);
    let has = |key: &str| document.get(key).is_some_and(|node| node.as_map().is_some());
    (api_version.is_some() && kind.is_some())
        || ((api_version.is_some() || kind.is_some()) && has("metadata") && has("spec"))
}

/// Whether a file holds objects and nothing else, as a kustomization's resources must.
pub fn is_all_objects(file: &SourceFile) -> bool {
    let is_an_object =
        |tree: &Tree| tree.word("apiVersion").and(tree.word("kind")).and(tree.word("metadata.name")).is_some();
    let trees = file.trees();
    !trees.is_empty() && trees.iter().all(|tree| is_an_object(tree) || list_items(tree).is_some())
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
