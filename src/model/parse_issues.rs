//! Placement settings that are lost when a document is parsed, by Berth as well as by kubectl and the API server.
//!
//! These are facts about the text, which no policy changes. They are noted while the tree is at hand, so that the
//! trees of thousands of files need not be kept until the objects are judged.

use foldhash::HashSet;

use super::fields::SELECTING_FIELDS;
use super::stray::{StrayKey, home_of, stray_keys};
use super::{Kind, Object, Variables};
use crate::syntax::{Entry, FieldPath, Mismatch, Span, Step, SyntaxError, Tree, Walk};
use crate::text::Str;

/// The other fields, besides `SELECTING_FIELDS` and `ports`, that a policy can allow or forbid.
const GUARDED_FIELDS: [&str; 5] = ["nodeName", "hostNetwork", "runtimeClassName", "containers", "initContainers"];

/// The parts of one document that its object does not hold.
#[derive(Debug, Default)]
pub struct ParseIssues {
    /// Values of the wrong type in a pod's selectors, affinity, tolerations and spread constraints.
    pub mistyped_selectors: Vec<Mismatch>,
    /// Values of the wrong type in an accepted custom resource that are unchanged, or that hide no restricted setting.
    pub mistyped_harmlessly: Vec<Mismatch>,
    /// A Namespace's annotations that are no strings, each with its key.
    pub mistyped_annotations: Vec<(Str, Mismatch)>,
    pub repeated_keys: Vec<RepeatedKey>,
    pub stray_keys: Vec<StrayKey>,
    pub unused_values: Vec<UnusedValue>,
    pub variables: Variables,
    /// The paths of mistyped values and of variables, and all their ancestors.
    garbled: HashSet<FieldPath>,
}

/// A duplicate key in or around a placement field. The later value replaced the earlier one.
#[derive(Debug)]
pub struct RepeatedKey {
    pub key: Str,
    /// The path of the later key, which wins.
    pub path: FieldPath,
    pub lost: Span,
}

/// A placement field in a chart's values that appears in none of the rendered manifests.
#[derive(Clone, Debug)]
pub struct UnusedValue {
    pub path: FieldPath,
    /// The placement field that the key names, perhaps misspelled.
    pub field: &'static str,
    /// A part of it that no pod has, such as one label.
    pub lost: String,
    /// A template may read it, under some setting.
    pub may_be_read: bool,
    /// Where it stands in its file; `None` if it is from `--set`.
    pub span: Option<Span>,
    /// The other values under which the chart's templates read a field of that name.
    pub read_at: Vec<String>,
}

impl ParseIssues {
    /// `object` was read from `tree`, with these `mismatches`. A mismatch outside the placement fields is returned as
    /// an error, since the API server refuses such an object.
    pub fn find(tree: &Tree, object: &Object, mismatches: &[Mismatch]) -> Result<Self, SyntaxError> {
        let specs: Vec<FieldPath> = object.pods().map(|pod| pod.site.spec_path()).collect();
        let repeated_keys = if specs.is_empty() { Vec::new() } else { repeated_keys(tree, bears_on_placement) };
        let stray_keys = stray_keys(tree, object, &specs);
        let mut issues = Self::default();
        let odd_keys: HashSet<&FieldPath> =
            repeated_keys.iter().map(|key| &key.path).chain(stray_keys.iter().map(|key| &key.path)).collect();
        for mismatch in mismatches {
            if is_in_selecting_field(&mismatch.path, &specs) {
                issues.mistyped_selectors.push(mismatch.clone());
            } else if let Some(key) = namespace_annotation(&mismatch.path, object) {
                issues.mistyped_annotations.push((key, mismatch.clone()));
            } else if !odd_keys.contains(&mismatch.path) {
                return Err(mismatch.to_error());
            }
            issues.garbled.extend(mismatch.path.ancestors());
        }
        Ok(Self { repeated_keys, stray_keys, ..issues })
    }

    /// For a Helm values file. An empty field there is a placeholder, so a duplicate key that replaces it is harmless.
    pub fn of_values(tree: &Tree, unused_values: Vec<UnusedValue>) -> Self {
        let is_filled_in = |entry: &Entry| home_of(&entry.key).is_some() && !is_blank(&entry.node);
        let matters = |trail: &[Step], lost: &Entry| {
            is_in_placement_field(trail) || is_filled_in(lost) || lost.node.any_entry(&is_filled_in)
        };
        Self { unused_values, repeated_keys: repeated_keys(tree, matters), ..Self::default() }
    }

    /// Adds the variables of the same document.
    pub(super) fn with_variables(mut self, variables: Variables) -> Self {
        self.garbled.extend(variables.paths.iter().flat_map(FieldPath::ancestors));
        Self { variables, ..self }
    }

    /// For a custom resource that an API server has accepted. `old` are the mismatches of the object that it replaces.
    pub fn of_accepted(mismatches: Vec<Mismatch>, old: &[Mismatch]) -> Self {
        let old: HashSet<(&FieldPath, &str)> = old.iter().map(|old| (&old.path, old.found.as_str())).collect();
        let mut issues = Self::default();
        for mismatch in mismatches {
            issues.garbled.extend(mismatch.path.ancestors());
            if hides_a_permission(mismatch.path.steps()) && !old.contains(&(&mismatch.path, mismatch.found.as_str())) {
                issues.mistyped_selectors.push(mismatch);
            } else {
                issues.mistyped_harmlessly.push(mismatch);
            }
        }
        issues
    }

    pub fn is_empty(&self) -> bool {
        self.garbled.is_empty()
            && self.repeated_keys.is_empty()
            && self.stray_keys.is_empty()
            && self.unused_values.is_empty()
            && self.variables == Variables::default()
    }

    /// Whether what stands at `path` was partly unreadable, so that it must not be taken for empty.
    pub fn is_garbled(&self, path: &FieldPath) -> bool {
        self.garbled.contains(path)
    }
}

/// Whether a mistyped value here could hide a restricted setting: an operator may read `hostPort: "22"` as 22.
pub(super) fn hides_a_permission(path: &[Step]) -> bool {
    let keys: Vec<&str> = path.iter().filter_map(Step::key).collect();
    keys.iter().any(|key| SELECTING_FIELDS.contains(key) || *key == "ports")
        || keys.last().is_some_and(|key| GUARDED_FIELDS.contains(key))
}

/// Whether `path` is inside one of `SELECTING_FIELDS`, where a wrong type leaves the rest of the object readable.
fn is_in_selecting_field(path: &FieldPath, specs: &[FieldPath]) -> bool {
    let mut fields = specs.iter().filter_map(|spec| path.below(spec)?.first()?.key());
    fields.any(|field| SELECTING_FIELDS.contains(&field))
}

/// The key of the annotation that `path` leads to, if the object is a Namespace.
fn namespace_annotation(path: &FieldPath, object: &Object) -> Option<Str> {
    match path.below(&FieldPath::of("metadata.annotations"))? {
        [Step::Field(key)] if object.kind() == Kind::Namespace => Some(key.clone()),
        _ => None,
    }
}

fn repeated_keys(tree: &Tree, matters: impl Fn(&[Step], &Entry) -> bool) -> Vec<RepeatedKey> {
    let mut found = Vec::new();
    tree.walk_maps(&FieldPath::default(), &mut |trail, map| {
        for lost in map.lost() {
            if matters(trail, lost) && map.replacement_of(lost).is_some() {
                found.push(RepeatedKey {
                    key: lost.key.clone(),
                    path: path_of(trail, &lost.key),
                    lost: lost.highlight(),
                });
            }
        }
        Walk::Deeper
    });
    found
}

/// Whether a duplicate key loses placement settings. A second `spec` or `containers` discards those in the first.
fn bears_on_placement(trail: &[Step], lost: &Entry) -> bool {
    let is_placement_field = |key: &str| home_of(key).is_some();
    is_in_placement_field(trail)
        || is_placement_field(&lost.key)
        || lost.node.any_entry(&|entry| is_placement_field(&entry.key))
}

fn is_in_placement_field(trail: &[Step]) -> bool {
    trail.iter().filter_map(Step::key).any(|key| home_of(key).is_some())
}

fn is_blank(value: &Tree) -> bool {
    value.entries().is_empty() && value.items().is_empty() && matches!(value.as_written(), None | Some("" | "false"))
}

/// The path of a key in the map that `trail` leads to.
pub(super) fn path_of(trail: &[Step], key: &Str) -> FieldPath {
    let parent = FieldPath::from(trail.to_vec());
    match trail.last().and_then(Step::key) {
        Some("nodeSelector" | "matchLabels") => parent.entry(key),
        _ => parent.step(Step::Field(key.clone())),
    }
}
