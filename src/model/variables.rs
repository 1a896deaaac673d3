//! Reads a manifest in which a tool has yet to fill in variables. What they stand for is unknown, not invalid.

use std::borrow::Cow;

use super::fields::SELECTING_FIELDS;
use super::parse_issues::path_of;
use super::{Body, Object, ParseIssues, is_extended_resource};
use crate::syntax::{Entry, FieldPath, Mismatch, Scalar, Step, SyntaxError, Tree, Value, Walk};

/// Beside the selecting fields, the fields of a pod spec whose text decides where it may land.
const NAMING_FIELDS: [&str; 4] = ["nodeName", "schedulerName", "runtimeClassName", "os"];

/// Says whether a text holds a variable.
pub type IsVariable = fn(&str) -> bool;

/// The variables in the fields that Berth reads.
#[derive(Debug, Default, PartialEq)]
pub struct Variables {
    /// The paths of the variables that affect a pod's placement, or a Namespace's selector and tolerations.
    pub(super) paths: Vec<FieldPath>,
    /// Whether a request or a limit is a variable. It is read as zero, so "fits no node" is true for any value.
    pub hide_amounts: bool,
}

impl Variables {
    pub fn hide_placement(&self) -> bool {
        !self.paths.is_empty()
    }
}

/// Reads an object with `read`, and collects its parse issues and variables.
pub fn read_draft(
    tree: &Tree,
    is_variable: Option<IsVariable>,
    read: impl FnOnce(&Tree, &mut Vec<Mismatch>) -> Result<Object, SyntaxError>,
) -> Result<(Object, ParseIssues), SyntaxError> {
    let mut tree = Cow::Borrowed(tree);
    let mut variables = Variables::default();
    if let Some(is_variable) = is_variable {
        zero_amounts(tree.to_mut(), is_variable, &mut variables);
    }
    let mut mismatches = Vec::new();
    let mut object = read(&tree, &mut mismatches)?;
    if let Some(is_variable) = is_variable {
        let is_unknown = |mismatch: &mut Mismatch| mismatch.written.as_deref().is_some_and(is_variable);
        for Mismatch { path, .. } in mismatches.extract_if(.., is_unknown) {
            note_typed_field(path, &mut object, &mut variables);
        }
        note_texts(&tree, &object, is_variable, &mut variables);
    }
    let issues = ParseIssues::find(&tree, &object, &mismatches)?.with_variables(variables);
    Ok((object, issues))
}

fn zero_amounts(tree: &mut Tree, is_variable: IsVariable, variables: &mut Variables) {
    tree.edit_values(&mut |key, amounts| {
        if !matches!(key, "requests" | "limits" | "overhead") {
            return;
        }
        amounts.edit_values(&mut |resource, amount| {
            if !amount.as_text().is_some_and(is_variable) {
                return;
            }
            amount.value = Value::Scalar(Scalar::Int(0), "0".into());
            variables.hide_amounts = true;
            // Requesting an extended resource also adds a toleration for it, and may give access to a node group.
            if is_extended_resource(resource) {
                variables.paths.push(FieldPath::of("spec"));
            }
        });
    });
}

/// For a variable where a number, a boolean, a list or a map belongs. It has been read as empty.
fn note_typed_field(path: FieldPath, object: &mut Object, variables: &mut Variables) {
    if let Body::Workload(workload) = &mut object.body
        && path == FieldPath::of("spec.replicas")
    {
        workload.spec.replicas = None;
        workload.has_unknown_replicas = true;
        return;
    }
    let is_harmless = match path.steps().iter().rev().find_map(Step::key) {
        Some("containerPort") => object.pods().all(|pod| !pod.spec.host_network),
        Some("suspend" | "minReadySeconds" | "activeDeadlineSeconds" | "backoffLimit" | "backoffLimitPerIndex") => true,
        _ => matches!(path.steps().first().and_then(Step::key), Some("metadata" | "status")),
    };
    if !is_harmless {
        variables.paths.push(path);
    }
}

fn note_texts(tree: &Tree, object: &Object, is_variable: IsVariable, variables: &mut Variables) {
    if object.as_namespace().is_some() && object.meta.annotations.steering().any(is_variable) {
        variables.paths.push(FieldPath::of("metadata.annotations"));
    }
    let holds_one = |Entry { key, node, .. }: &Entry| {
        is_variable(key) || node.items().iter().chain([node]).filter_map(Tree::as_text).any(is_variable)
    };
    for spec in object.pods().map(|pod| pod.site.spec_path()) {
        for field in SELECTING_FIELDS.into_iter().chain(NAMING_FIELDS) {
            let path = spec.clone().field(field);
            if tree.at(&path).and_then(Tree::as_text).is_some_and(is_variable) {
                variables.paths.push(path.clone());
            }
            tree.walk_maps(&path, &mut |trail, map| {
                let entries = map.entries().iter().filter(|entry| holds_one(entry));
                variables.paths.extend(entries.map(|entry| path_of(trail, &entry.key)));
                Walk::Deeper
            });
        }
    }
}
