//! Finds the placement fields in a kind that Berth does not know: a HelmRelease's values, an operator's resource.

use std::borrow::Cow;
use std::fmt::{self, Write};

use foldhash::HashSet;

use super::operations::Operation;
use super::shapes::{has_placeholder, has_shape_of, is_part_of_affinity, is_switched_off};
use crate::model::fields::{AFFINITIES, SELECTING_FIELDS};
use crate::model::{
    Kind, MAX_TEMPLATES, Object, ParseIssues, Slot, StrayKey, TypeMeta, api_group, is_custom_group, object_from_tree,
    read_draft, read_slots,
};
use crate::syntax::{Entry, FieldPath, Scalar, Step, SyntaxError, Tree, Value};
use crate::text::{Str, clip};

/// The API groups whose objects hold patterns and schemas, or place workloads on clusters and not on nodes.
const FOREIGN_GROUPS: [&str; 7] = [
    "kyverno.io",
    "gatekeeper.sh",
    "kubewarden.io",
    "jspolicy.com",
    "open-cluster-management.io",
    "karmada.io",
    "apiextensions.crossplane.io",
];
/// The values under these keys describe or match pods, and do not place any.
const FOREIGN_KEYS: [&str; 7] = ["status", "metadata", "schema", "openAPIV3Schema", "pattern", "anyPattern", "deny"];
/// The ConfigMaps whose `config.yaml` places OpenShift's monitoring stack.
const MONITORING: [&str; 2] = ["cluster-monitoring-config", "user-workload-monitoring-config"];
/// How deep to follow YAML strings and patches nested in each other. Each level is parsed or copied once more.
pub(super) const MAX_UNFOLDED: usize = 3;
const MAX_KEY_CHARS: usize = 100;

/// The placement fields of one object, each group of them in the form of a pod spec.
pub struct Fields {
    /// The keys are the paths of the groups, as reports show them. The positions are those of the file.
    pub tree: Tree,
    /// The groups that have `nodeAffinity` and the like directly, without `affinity` around them.
    inlined: HashSet<String>,
}

impl Fields {
    /// Whether an object of a kind that Berth does not know may have any.
    pub fn may_be_in(type_meta: &TypeMeta) -> bool {
        let group = api_group(&type_meta.api_version);
        let is_within =
            |domain: &&str| group.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        // Flux takes values from a ConfigMap's `values.yaml`.
        let is_a_config_map = group.is_empty() && type_meta.kind_name == "ConfigMap";
        is_a_config_map || (is_custom_group(group) && !FOREIGN_GROUPS.iter().any(is_within))
    }

    pub fn find(object: &Tree) -> Self {
        let name = object.get("metadata").and_then(|metadata| metadata.text_at("name"));
        let mut search =
            Search { reads_config: name.is_some_and(|name| MONITORING.contains(&name)), ..Search::default() };
        search.visit(object);
        Self { tree: Tree::of_entries(search.groups, object.span), inlined: search.inlined }
    }

    /// Removes the groups whose place passes a test.
    pub fn take_groups(&mut self, test: impl Fn(&str) -> bool) -> Vec<Entry> {
        let (taken, kept) = self.tree.entries().iter().cloned().partition(|group| test(&group.key));
        self.tree = Tree::of_entries(kept, self.tree.span);
        taken
    }

    /// Removes the fields that have one of these keys in them. A group that has no field left goes too.
    pub fn drop_fields_with(&mut self, strays: &[StrayKey]) {
        let odd: HashSet<(&str, &str)> = strays
            .iter()
            .filter_map(|stray| {
                let mut keys = stray.path.steps().iter().filter_map(Step::key);
                keys.next().zip(keys.next())
            })
            .collect();
        let mut groups: Vec<Entry> = self.tree.entries().to_vec();
        for group in &mut groups {
            let is_plain = |field: &&Entry| !odd.contains(&(group.key.as_str(), field.key.as_str()));
            group.node =
                Tree::of_entries(group.node.entries().iter().filter(is_plain).cloned().collect(), group.node.span);
        }
        groups.retain(|group| !group.node.entries().is_empty());
        self.tree = Tree::of_entries(groups, self.tree.span);
    }

    /// An object with a pod for each group; `None` if there is no group.
    pub fn to_object(
        &self,
        type_meta: &TypeMeta,
        written: &Tree,
    ) -> Result<Option<(Object, ParseIssues)>, SyntaxError> {
        match self.tree.entries().len() {
            0 => return Ok(None),
            1..=MAX_TEMPLATES => {}
            _ => {
                let cause = format!("it has placement fields in more than the limit of {MAX_TEMPLATES} places");
                return Err(SyntaxError::new(written.span.start, cause));
            }
        }
        let Object { meta, .. } = object_from_tree(type_meta.clone(), written, &[], &mut Vec::new())?;
        let type_meta = TypeMeta { kind: Kind::Custom, ..type_meta.clone() };
        let read = read_draft(&self.tree, Some(has_placeholder), |tree, mismatches| {
            let slots = tree.entries().iter().map(|group| (self.slot_of(group), &group.node)).collect();
            Ok(Object { type_meta, meta, body: read_slots(slots, mismatches)? })
        });
        read.map(Some)
    }

    fn slot_of(&self, group: &Entry) -> Slot {
        let path = FieldPath::from(vec![Step::Field(group.key.clone())]);
        let is_inlined = self.inlined.contains(group.key.as_str());
        Slot::Fields(if is_inlined { path.step(Step::Inlined("affinity")) } else { path })
    }
}

#[derive(Default)]
struct Search {
    groups: Vec<Entry>,
    seen: HashSet<String>,
    inlined: HashSet<String>,
    /// The path of what is being visited.
    place: String,
    /// How many YAML strings and patch operations enclose the current node.
    unfolded: usize,
    /// The labels that Argo CD's parameters set, whatever the values beside them say.
    overridden: HashSet<Str>,
    reads_config: bool,
}

impl Search {
    fn visit(&mut self, node: &Tree) {
        if self.groups.len() > MAX_TEMPLATES || is_switched_off(node) {
            return;
        }
        if let Some(operation) = operation_in(node) {
            // A parameter does not override itself.
            let overridden = std::mem::take(&mut self.overridden);
            self.visit_unfolded(|| Some(operation.into_tree()));
            self.overridden = overridden;
            return;
        }
        for (index, item) in node.items().iter().enumerate() {
            self.below(format_args!("[{index}]"), |search| search.visit(item));
        }
        let parameters = node.get("parameters").map_or(&[][..], Tree::items).iter().filter_map(parameter_in);
        let labels: HashSet<Str> = parameters.filter_map(|set| Some(set.steps.last()?.key()?.into())).collect();
        if labels.is_empty() {
            return self.visit_entries(node);
        }
        let outer = std::mem::replace(&mut self.overridden, labels);
        self.visit_entries(node);
        self.overridden = outer;
    }

    fn visit_entries(&mut self, map: &Tree) {
        let taken = self.take_group(map);
        let dot = if self.place.is_empty() { "" } else { "." };
        for Entry { key, node, .. } in map.entries() {
            // In Argo CD, `valuesObject` replaces `values`.
            let is_replaced = key == "values" && map.get("valuesObject").is_some();
            if is_replaced || FOREIGN_KEYS.contains(&key.as_str()) || taken.contains(&key.as_str()) {
                continue;
            }
            self.below(format_args!("{dot}{}", clip(key, MAX_KEY_CHARS)), |search| {
                search.visit(node);
                if holds_yaml(key) || (search.reads_config && key == "config.yaml") {
                    search.visit_texts(node);
                }
            });
        }
    }

    /// Visits the YAML inside a string, or inside each string of a list.
    fn visit_texts(&mut self, node: &Tree) {
        for (index, item) in node.items().iter().enumerate() {
            self.below(format_args!("[{index}]"), |search| search.visit_unfolded(|| item.embedded()));
        }
        self.visit_unfolded(|| node.embedded());
    }

    /// Visits the tree that a YAML string or a patch operation expands to.
    fn visit_unfolded(&mut self, unfold: impl FnOnce() -> Option<Tree>) {
        if self.unfolded < MAX_UNFOLDED
            && let Some(tree) = unfold()
        {
            self.unfolded += 1;
            self.visit(&tree);
            self.unfolded -= 1;
        }
    }

    fn below(&mut self, step: fmt::Arguments<'_>, visit: impl FnOnce(&mut Self)) {
        let length = self.place.len();
        // Writing to a string cannot fail.
        let _ = self.place.write_fmt(step);
        visit(self);
        self.place.truncate(length);
    }

    /// Makes a group of a map's placement fields, and gives their names.
    fn take_group(&mut self, node: &Tree) -> Vec<&'static str> {
        let mut entries = fields_among(node, &SELECTING_FIELDS);
        for selector in entries.iter_mut().filter(|entry| entry.key == "nodeSelector") {
            selector.node.retain(&|label| !self.overridden.contains(&label.key));
        }
        let mut taken: Vec<&'static str> = SELECTING_FIELDS.into();
        taken.retain(|name| entries.iter().any(|entry| entry.key == name));
        let affinities = if taken.contains(&"affinity") { Vec::new() } else { fields_among(node, &AFFINITIES) };
        if (entries.is_empty() && affinities.is_empty()) || !self.seen.insert(self.place.clone()) {
            return taken;
        }
        if let Some(span) = affinities.first().map(|first| first.key_span) {
            entries.push(Entry::new("affinity", span, Tree::of_entries(affinities, span)));
            self.inlined.insert(self.place.clone());
        }
        entries.extend(fields_among(node, &["schedulerName"]));
        let span = entries.first().map_or(node.span, |first| first.key_span);
        self.groups.push(Entry::new(&self.place, span, Tree::of_entries(entries, node.span)));
        taken
    }
}

/// The entries of a map that have one of these names and the right shape, each after the duplicates that it replaced.
fn fields_among(node: &Tree, names: &[&str]) -> Vec<Entry> {
    let Some(map) = node.as_map() else { return Vec::new() };
    let mut fields: Vec<Entry> = Vec::new();
    for name in names {
        let Some(field) = map.entry(name).and_then(as_field) else { continue };
        fields.extend(map.lost().iter().filter(|lost| lost.key == name).filter_map(as_field));
        fields.push(field);
    }
    fields
}

/// An entry as a pod would have it, if it has the shape that goes with its name.
fn as_field(Entry { key, key_span, node, .. }: &Entry) -> Option<Entry> {
    // Some charts take the field as a string, to run it through `tpl`.
    let value = node.embedded().map_or(Cow::Borrowed(node), Cow::Owned);
    // CloudNativePG keeps all its placement fields in `affinity`, which is then a group of its own.
    let is_a_group = key == "affinity" && ["nodeSelector", "tolerations"].iter().any(|name| value.get(name).is_some());
    if is_a_group || !has_shape_of(key, &value) {
        return None;
    }
    let mut value = value.into_owned();
    // In values and patches, a null deletes.
    value.retain(&|entry| !entry.node.is_null() && entry.key != "$patch");
    if key == "affinity" {
        let parts = value.entries().iter().filter(|entry| is_part_of_affinity(entry)).cloned().collect();
        value = Tree::of_entries(parts, value.span);
    }
    Some(Entry::new(key, *key_span, value))
}

/// Whether the fields at a place reach a pod as they are written, so that Kubernetes' names hold for them.
pub(super) fn is_passed_on(owner: &TypeMeta, place: &str) -> bool {
    let kind = (api_group(&owner.api_version), owner.kind_name.as_str());
    matches!(kind, ("", "ConfigMap") | ("operators.coreos.com", "Subscription")) || place.split('.').any(holds_yaml)
}

/// The keys under which Argo CD, Flux, k3s and Fleet keep values and patches as text.
fn holds_yaml(key: &str) -> bool {
    key.starts_with("values") || key.ends_with("Values") || key.starts_with("patch")
}

/// An Argo CD parameter that sets one label of a `nodeSelector`, or deletes it.
fn parameter_in(node: &Tree) -> Option<Operation> {
    let name = node.get("name")?;
    let text = name.as_text().filter(|name| name.contains("nodeSelector."))?;
    let mut value = node.get("value").filter(|value| value.as_written().is_some())?.clone();
    if value.as_text() == Some("null") {
        value.value = Value::Scalar(Scalar::Null, "null".into());
    }
    Operation::of_setting(text, value, name.span)
}

/// A JSON patch or an Argo CD parameter. Its path is cleared if it sets a fragment that cannot be judged alone.
fn operation_in(node: &Tree) -> Option<Operation> {
    let mut operation = Operation::of_json_patch(node).or_else(|| parameter_in(node))?;
    let keys: Vec<Option<&str>> = operation.steps.iter().map(Step::key).collect();
    let field = keys.iter().position(|key| key.is_some_and(|key| SELECTING_FIELDS.contains(&key)));
    let is_whole = match field.and_then(|field| keys.get(field..)) {
        None | Some([Some("tolerations" | "topologySpreadConstraints"), None]) => true,
        Some(below) => below.iter().all(Option::is_some),
    };
    if !is_whole {
        operation.steps.clear();
    }
    Some(operation)
}
