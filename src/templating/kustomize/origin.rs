//! Traces a value of a built object to the patch or the base that has it.
//!
//! Nothing is applied here. An input counts only if it is meant for the object and has the very value of the output.

use std::sync::Arc;

use super::layer::{GENERATED_FROM, Layer, Patch, is_generated_from};
use super::{LayerId, Overlay, TOP};
use crate::manifest::{Made, SourceFile, SourceMap, SourcePlace};
use crate::model::{list_items, template_objects};
use crate::syntax::{FieldPath, Step, Tree};
use crate::templating::only;
use crate::templating::same::find_same;

/// Kustomize refuses circles, so this only guards the stack.
const MAX_DEPTH: usize = 100;
/// How deep a patch may reach into a value and still count as its source: from an expression to one of its values.
const MAX_STEPS_INSIDE: usize = 2;

/// What an object is called at some stage.
#[derive(Clone, Copy)]
struct Name<'a> {
    kind: &'a str,
    name: &'a str,
    namespace: Option<&'a str>,
}

/// The way of an object from its base to the output.
struct Lineage<'a> {
    /// The layers that it went through, the last first.
    layers: Vec<&'a Layer>,
    /// The names that it had on the way.
    names: Vec<&'a str>,
    base: Option<(&'a Arc<SourceFile>, &'a Tree)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Applies {
    No,
    /// Its target has a pattern or a selector.
    Maybe,
    Yes,
}

impl<'a> Name<'a> {
    fn of(object: &'a Tree) -> Option<Self> {
        let metadata = object.get("metadata")?;
        Some(Self {
            kind: object.text_at("kind")?,
            name: metadata.text_at("name")?,
            namespace: metadata.text_at("namespace"),
        })
    }
}

impl SourceMap for Overlay {
    fn origin(&self, made: &Made<'_>, path: &FieldPath) -> Option<SourcePlace> {
        let traced = Name::of(made.object).and_then(|name| self.trace(name, made, path));
        Some(traced.unwrap_or_else(|| SourcePlace::in_file(self.home.clone())))
    }
}

impl Overlay {
    /// Whether one of its patches has `$patch: delete` for an object of its inputs.
    pub fn deletes(&self, kind: &str, name: &str) -> bool {
        let object = Name { kind, name, namespace: None };
        let mut patches = self.layers().filter(|layer| layer.reach.is_ok()).flat_map(Layer::patches);
        patches.any(|patch| {
            patch.tree.text_at("$patch") == Some("delete") && applies(&patch.target, object, &[name]) != Applies::No
        })
    }

    fn trace(&self, name: Name<'_>, made: &Made<'_>, path: &FieldPath) -> Option<SourcePlace> {
        let lineage = self.lineage(name);
        let mut inputs: Vec<(Applies, &Arc<SourceFile>, &Tree)> = Vec::new();
        for patch in lineage.layers.iter().flat_map(|layer| layer.patches().iter().rev()) {
            inputs.push((applies(&patch.target, name, &lineage.names), &patch.file, &patch.tree));
        }
        inputs.retain(|(applies, ..)| *applies != Applies::No);
        inputs.extend(lineage.base.map(|(file, tree)| (Applies::Yes, file, tree)));

        let mut holders = inputs.into_iter().enumerate().filter_map(|(depth, (applies, file, tree))| {
            let span = find_same(tree, made, path)?;
            Some((applies, SourcePlace { file: file.clone(), span: Some(span), depth: Some(depth) }))
        });
        if let Some((applies, origin)) = holders.next() {
            return (applies == Applies::Yes || holders.next().is_none()).then_some(origin);
        }
        let is_no_value = made.judged.at(path).is_none() || path.steps().last().and_then(Step::key) == Some("spec");
        if !is_no_value && let Some(patch) = last_change_inside(&lineage, name, made, path) {
            return Some(SourcePlace { file: patch.file.clone(), span: Some(patch.tree.span), depth: Some(0) });
        }
        if lineage.base.is_none() {
            let charts = lineage.layers.iter().flat_map(|layer| &layer.charts);
            return only(charts.filter_map(|chart| chart.source_map().origin_without_source(made, path)));
        }
        // A missing field, or a finding about a whole spec, is best fixed in the base.
        let (file, base) = lineage.base.filter(|_| is_no_value)?;
        Some(SourcePlace {
            file: file.clone(),
            span: Some(made.with_counterpart(base, |base| base.locate(path))),
            depth: None,
        })
    }

    /// The object's lineage. It has a base only if exactly one base object matches.
    fn lineage<'a>(&'a self, name: Name<'a>) -> Lineage<'a> {
        let mut found = self.lineages(TOP, name, 0);
        if found.iter().any(|lineage| lineage.base.is_some()) {
            found.retain(|lineage| lineage.base.is_some());
        }
        if found.len() > 1 {
            found.retain(|lineage| lineage.namespace() == name.namespace);
        }
        match found.pop() {
            Some(only) if found.is_empty() => only,
            _ => Lineage { layers: self.layers_at(&self.with_components(TOP, 0)), names: vec![name.name], base: None },
        }
    }

    /// The ways in which a layer may have made an object of this name.
    fn lineages<'a>(&'a self, id: LayerId, mut name: Name<'a>, depth: usize) -> Vec<Lineage<'a>> {
        let ids = self.with_components(id, depth);
        let layers = self.layers_at(&ids);
        let mut names = vec![name.name];
        for layer in layers.iter().filter(|_| name.kind != "Namespace") {
            let text = |key: &str| layer.text_at(key).unwrap_or_default();
            name.name = name.name.strip_prefix(text("namePrefix")).unwrap_or(name.name);
            name.name = name.name.strip_suffix(text("nameSuffix")).unwrap_or(name.name);
            names.push(name.name);
        }
        let mut found = Vec::new();
        for file in layers.iter().flat_map(|layer| layer.resources()) {
            let is_it =
                |object: &&Tree| Name::of(object).is_some_and(|it| (it.kind, it.name) == (name.kind, name.name));
            for object in objects_of(file).filter(is_it) {
                found.push(Lineage { layers: layers.clone(), names: names.clone(), base: Some((file, object)) });
            }
        }
        // What a chart or a generator makes is in no file.
        if found.is_empty() && layers.iter().any(|layer| layer.may_generate(name.kind, name.name)) {
            found.push(Lineage { layers: layers.clone(), names: names.clone(), base: None });
        }
        for base in ids.iter().flat_map(|id| &self.members[*id].bases) {
            for inner in self.lineages(*base, name, depth + 1) {
                let layers = [layers.as_slice(), &inner.layers].concat();
                found.push(Lineage { layers, names: [names.as_slice(), &inner.names].concat(), base: inner.base });
            }
        }
        found
    }

    /// A layer and its components, the last to be applied first.
    fn with_components(&self, id: LayerId, depth: usize) -> Vec<LayerId> {
        if depth > MAX_DEPTH {
            return Vec::new();
        }
        let components = self.members[id].components.iter().rev().flat_map(|id| self.with_components(*id, depth + 1));
        [id].into_iter().chain(components).collect()
    }

    fn layers_at(&self, ids: &[LayerId]) -> Vec<&Layer> {
        ids.iter().map(|id| &*self.members[*id].layer).collect()
    }
}

impl Lineage<'_> {
    /// The namespace that the object ends up in.
    fn namespace(&self) -> Option<&str> {
        let of_base = || Name::of(self.base?.1)?.namespace;
        self.layers.iter().find_map(|layer| layer.text_at("namespace")).or_else(of_base)
    }
}

/// The JSON patch that has changed a part of a value, such as a toleration's effect, so that no input has it whole.
fn last_change_inside<'a>(
    lineage: &Lineage<'a>,
    name: Name<'_>,
    made: &Made<'_>,
    path: &FieldPath,
) -> Option<&'a Patch> {
    let mut patches = lineage.layers.iter().flat_map(|layer| layer.patches().iter().rev());
    patches.find(|patch| {
        let is_inside = |pointer: &&FieldPath| pointer.below(path).is_some_and(|rest| rest.len() <= MAX_STEPS_INSIDE);
        applies(&patch.target, name, &lineage.names) == Applies::Yes
            && patch
                .pointer
                .as_ref()
                .filter(is_inside)
                .is_some_and(|pointer| find_same(&patch.tree, made, pointer).is_some())
    })
}

fn objects_of(file: &SourceFile) -> impl Iterator<Item = &Tree> {
    let objects = file.trees().iter().flat_map(|tree| list_items(tree).unwrap_or(std::slice::from_ref(tree)));
    objects.flat_map(|object| [object].into_iter().chain(template_objects(object)))
}

/// The object of a file that a built one came from, whatever prefix and suffix it has got since.
pub fn written_object<'f>(file: &'f SourceFile, made: &Tree) -> Option<&'f Tree> {
    let made = Name::of(made)?;
    let mut alike: Vec<(usize, &Tree)> = Vec::new();
    for object in objects_of(file) {
        if let Some(written) = Name::of(object).filter(|it| it.kind == made.kind && made.name.contains(it.name)) {
            alike.push((written.name.len(), object));
        }
    }
    alike.sort_by_key(|(length, _)| *length);
    let (length, nearest) = alike.pop()?;
    alike.last().is_none_or(|(other, _)| *other < length).then_some(nearest)
}

/// Whether a patch is for an object that has had these names.
fn applies(target: &Tree, object: Name<'_>, names: &[&str]) -> Applies {
    let by_text = |key: &str, values: &[&str]| match target.text_at(key) {
        None | Some("" | ".*") => Applies::Yes,
        Some(text) if values.contains(&text) => Applies::Yes,
        Some(text) if text.contains(['*', '+', '?', '|', '(', '[', '^', '$', '\\']) => Applies::Maybe,
        Some(_) => Applies::No,
    };
    // A later layer may have changed the namespace and the labels.
    let by_namespace = by_text("namespace", object.namespace.as_slice()).max(Applies::Maybe);
    let has_selector = target.get("labelSelector").or(target.get("annotationSelector")).is_some();
    let by_selector = if has_selector { Applies::Maybe } else { Applies::Yes };
    // A generator adds a hash to the name.
    let is_generated_as = |stem: &str| names.iter().any(|name| is_generated_from(name, stem));
    if target.text_at(GENERATED_FROM).is_some_and(|stem| !is_generated_as(stem)) {
        return Applies::No;
    }
    by_text("kind", &[object.kind]).min(by_text("name", names)).min(by_namespace).min(by_selector)
}
