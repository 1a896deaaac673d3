//! What makes a policy file invalid, beyond the types of its values.

use std::collections::{BTreeMap, BTreeSet};

use super::schema::GroupSpec;
use super::{Action, Spec, Vocabulary, custom_rules, pod_defaults};
use crate::constraints::requirements_of;
use crate::model::{Kind, LabelSelector, PoolRequirement, WorkloadKind, label};
use crate::scheduler::NodeGroup;
use crate::syntax::{FieldPath, SyntaxError, Tree, Value};
use crate::text::{quoted, unknown_name};

/// What is wrong, and with which field.
pub(super) struct Invalid {
    path: FieldPath,
    message: String,
}

impl Invalid {
    /// The error, at the line where the field stands in `tree`.
    pub fn in_file(self, tree: &Tree) -> SyntaxError {
        SyntaxError::new(tree.locate(&self.path).start, self.message)
    }
}

pub(super) fn invalid(path: FieldPath, message: impl Into<String>) -> Result<(), Invalid> {
    Err(Invalid { path, message: message.into() })
}

pub(super) fn override_path(index: usize) -> FieldPath {
    FieldPath::of("spec.overrides").index(index)
}

pub(super) fn group_path(index: usize) -> FieldPath {
    FieldPath::of("spec.nodeGroups").index(index)
}

/// `spec` was read from `tree`.
pub(super) fn check_spec(spec: &Spec, tree: &Tree, vocabulary: &Vocabulary) -> Result<(), Invalid> {
    check_ids(FieldPath::of("spec"), &spec.rules, &spec.mutations, vocabulary)?;
    for (index, entry) in spec.overrides.iter().enumerate() {
        check_ids(override_path(index), &entry.rules, &entry.mutations, vocabulary)?;
    }
    custom_rules::check(&spec.custom_rules, tree, vocabulary)?;
    pod_defaults::check(&spec.pod_defaults, tree)?;
    if spec.max_action == Some(Action::Ignore) {
        return invalid(FieldPath::of("spec.maxAction"), "`maxAction` must be deny, warn or audit");
    }
    for (index, entry) in spec.overrides.iter().enumerate() {
        if entry.reason.trim().is_empty() {
            return invalid(override_path(index).field("reason"), "an override needs a reason");
        }
        refuse_empty_keys(override_path(index).field("match"), tree)?;
    }
    let mut names = BTreeSet::new();
    for (index, group) in spec.node_groups.iter().enumerate() {
        check_group(group_path(index), group, tree)?;
        if let Some(name) = group.name.as_ref().filter(|name| !names.insert(*name)) {
            return invalid(group_path(index).field("name"), format!("there are two groups called {}", quoted(name)));
        }
    }
    for (index, pool) in spec.node_pools.iter().flatten().enumerate() {
        check_requirements(&FieldPath::of("spec.nodePools").index(index).field("requirements"), &pool.requirements)?;
    }
    for (index, kind) in spec.workload_kinds.iter().flatten().enumerate() {
        check_workload_kind(FieldPath::of("spec.workloadKinds").index(index), kind)?;
    }
    Ok(())
}

fn check_ids(
    path: FieldPath,
    rules: &BTreeMap<String, Action>,
    mutations: &BTreeMap<String, bool>,
    vocabulary: &Vocabulary,
) -> Result<(), Invalid> {
    if let Some(id) = rules.keys().find(|id| vocabulary.mutations.contains(&id.as_str())) {
        return invalid(path.field("rules").entry(id), format!("`{id}` is a mutation; it belongs under `mutations`"));
    }
    if let Some(id) = mutations.keys().find(|id| vocabulary.rules.find(id).is_some()) {
        return invalid(path.field("mutations").entry(id), format!("`{id}` is a rule; it belongs under `rules`"));
    }
    match mutations.keys().find(|id| !vocabulary.mutations.contains(&id.as_str())) {
        Some(id) => invalid(
            path.field("mutations").entry(id),
            unknown_name("mutation", id, vocabulary.mutations.iter().copied()),
        ),
        None => Ok(()),
    }
}

/// Each id of a rule that a layer names, with its place. Any layer may define it, so they are checked last.
pub(super) fn named_rules(spec: &Spec) -> Vec<(&str, FieldPath)> {
    let mut named = Vec::new();
    named.extend(spec.rules.keys().map(|id| (id.as_str(), FieldPath::of("spec.rules").entry(id))));
    for (index, entry) in spec.overrides.iter().enumerate() {
        named.extend(entry.rules.keys().map(|id| (id.as_str(), override_path(index).field("rules").entry(id))));
        named.extend(entry.accept.keys().map(|id| (id.as_str(), override_path(index).field("accept").entry(id))));
    }
    named
}

/// Refuses a key without a value. Wrong indentation would otherwise silently widen an override or a group.
pub(super) fn refuse_empty_keys(path: FieldPath, tree: &Tree) -> Result<(), Invalid> {
    let empty = match tree.at(&path).and_then(Tree::as_map) {
        None => path,
        Some(keys) => match keys.entries().iter().find(|entry| entry.node.is_null()) {
            Some(entry) => path.field(&entry.key),
            None => return Ok(()),
        },
    };
    invalid(empty.clone(), format!("`{empty}` has no value"))
}

fn check_group(path: FieldPath, group: &GroupSpec, tree: &Tree) -> Result<(), Invalid> {
    refuse_empty_keys(path.clone(), tree)?;
    match &group.name {
        None => return invalid(path, "the key `name` is missing"),
        Some(name) if name.is_empty() || !label::is_value(name) => {
            let syntax = "use up to 63 letters, digits, `-`, `_` or `.`";
            return invalid(path.field("name"), format!("{} is no name for a group; {syntax}", quoted(name)));
        }
        Some(_) => {}
    }
    if let Some(selector) = &group.selector {
        check_node_selector(path.clone().field("selector"), selector.get())?;
    }
    for (field, entries) in [("allow", &group.allow), ("forbid", &group.forbid), ("require", &group.require)] {
        for index in 0..entries.as_ref().map_or(0, Vec::len) {
            refuse_empty_keys(path.clone().field(field).index(index), tree)?;
        }
    }
    Ok(())
}

/// The `node-groups` mutation copies the selector into pods, so one invalid label would get them all refused.
fn check_node_selector(path: FieldPath, selector: &LabelSelector) -> Result<(), Invalid> {
    if selector.is_empty() {
        return invalid(path, "the selector is empty; name a label, or leave it out and give `taints`");
    }
    if let Err(cause) = requirements_of(selector).try_for_each(|own| label::check_key(own.key)) {
        return invalid(path, cause);
    }
    let listed = selector.match_expressions.iter().flat_map(|expression| &expression.values);
    let mut values = selector.match_labels.iter().map(|(_, value)| value).chain(listed);
    values.try_for_each(|value| label::check_value(value)).or_else(|cause| invalid(path, cause))
}

/// Checks that a group says which nodes it has, after all layers are merged.
pub(super) fn check_members(group: &NodeGroup) -> Result<(), String> {
    let name = quoted(&group.name);
    if !group.selectors.is_empty() {
        return Ok(());
    }
    if group.taints.is_empty() {
        return Err(format!("the node group {name} has neither a `selector` nor `taints`, in any layer"));
    }
    match group.taints.iter().find(|marker| !marker.to_taint().repels()) {
        Some(marker) => Err(format!("`{marker}` keeps no pod off, so the node group {name} needs a `selector`")),
        None => Ok(()),
    }
}

fn check_requirements(path: &FieldPath, requirements: &[PoolRequirement]) -> Result<(), Invalid> {
    for (index, requirement) in requirements.iter().enumerate() {
        if let Err(cause) = label::check_key(&requirement.key).and_then(|()| requirement.expression()) {
            return invalid(path.clone().index(index), cause);
        }
    }
    Ok(())
}

fn check_workload_kind(path: FieldPath, kind: &WorkloadKind) -> Result<(), Invalid> {
    if !label::is_dns_subdomain(&kind.group) {
        return invalid(
            path.field("group"),
            format!("{} is not an API group; leave out the version", quoted(&kind.group)),
        );
    }
    if Kind::of(&kind.group, &kind.kind) != Kind::Other {
        return invalid(path.field("kind"), format!("{} is built in", quoted(&kind.kind)));
    }
    if kind.paths().next().is_none() {
        return invalid(path.field("podTemplates"), "say where its pods are, with `podTemplates` or `podSpecs`");
    }
    for (field, patterns) in [("podTemplates", &kind.pod_templates), ("podSpecs", &kind.pod_specs)] {
        if !patterns.iter().all(|pattern| is_template_path(pattern)) {
            return invalid(path.field(field), "expected paths such as `spec.jobs[].template`");
        }
    }
    Ok(())
}

fn is_template_path(pattern: &str) -> bool {
    let mut names = pattern.split('.').map(|part| part.strip_suffix("[]").unwrap_or(part));
    names.all(|name| !name.is_empty() && !name.contains(['[', ']']))
}

/// Refuses duplicate keys in Berth's own files, where the later key would silently replace a setting.
pub fn refuse_duplicates(node: &Tree) -> Result<(), SyntaxError> {
    match &node.value {
        Value::Scalar(..) => Ok(()),
        Value::List(items) => items.iter().try_for_each(refuse_duplicates),
        Value::Map(map) => {
            for lost in map.lost() {
                if let Some(kept) = map.replacement_of(lost) {
                    let message = format!("{} is already set on line {}", quoted(&lost.key), lost.key_span.start.line);
                    return Err(SyntaxError::new(kept.key_span.start, message));
                }
            }
            map.entries().iter().try_for_each(|entry| refuse_duplicates(&entry.node))
        }
    }
}
