//! Traces a value of a rendered object to the values file that has it, or else to the template.
//!
//! No template is run here. A value is the source if it equals what was rendered. If that could be chance, or several
//! values are equal, the template must also name it. Failing that, the finding points at the template.

use std::path::Path;

use super::Inputs;
use super::files::{Input, Part};
use super::reach::is_placing;
use super::template::{Reference, has_word, label_key, writes_key};
use super::template_line::line_in_template;
use crate::manifest::{Made, SourceMap, SourcePlace};
use crate::syntax::{Entry, FieldPath, Scalar, Span, Step, Tree, Value};
use crate::templating::only;
use crate::templating::same::is_same;

/// Keys whose values nearly all tolerations and expressions share, so that they identify no source.
const COMMON_KEYS: [&str; 2] = ["operator", "effect"];
/// A value with more scalars is larger than an expression or a toleration, and is not traced by one of them.
const MAX_SCALARS: usize = 4;
/// Large charts have some hundred values that are `1`.
const MAX_CANDIDATES: usize = 500;
/// More equal fields than this come from a loop, in which no template names any one of them.
const MAX_COPIES: usize = 32;

impl SourceMap for Inputs {
    fn origin(&self, made: &Made<'_>, path: &FieldPath) -> Option<SourcePlace> {
        let Some((part, template)) = made.template.and_then(|source| self.chart.files().template(source)) else {
            return Some(SourcePlace::in_file(self.chart.file.clone()));
        };
        Some(self.origin_through(part, template, made, path))
    }
}

impl Inputs {
    /// For output that has lost Helm's comments, as in Kustomize. `None` if no one template can have made it.
    pub fn origin_without_source(&self, made: &Made<'_>, path: &FieldPath) -> Option<SourcePlace> {
        let kind = made.object.text_at("kind")?;
        let makes_the_kind = |line: &str| line.starts_with("kind:") && has_word(line, kind);
        let mut origins: Vec<SourcePlace> = Vec::new();
        for part in &self.chart.files().0 {
            let templates = part.templates.values().filter(|template| template.file.text.lines().any(makes_the_kind));
            origins.extend(templates.map(|template| self.origin_through(part, template, made, path)));
        }
        if origins.iter().any(|origin| origin.depth.is_some()) {
            origins.retain(|origin| origin.depth.is_some());
            origins.dedup_by(|one, other| (&one.file.path, one.span) == (&other.file.path, other.span));
        }
        only(origins)
    }

    fn origin_through(&self, part: &Part, template: &Input, made: &Made<'_>, path: &FieldPath) -> SourcePlace {
        let search = made.judged.at(path).map(|rendered| Search { inputs: self, part, template, made, path, rendered });
        let written = search.and_then(|search| self.values.written(&search.run()?));
        if let Some(written) = written
            && let Some(file) = written.source.file()
        {
            return SourcePlace { file: file.clone(), span: Some(written.span), depth: Some(written.depth) };
        }
        if template.is_packed {
            let span = part.scope.first().and_then(|key| self.chart.dependency(key));
            return SourcePlace { span, ..SourcePlace::in_file(self.chart.file.clone()) };
        }
        SourcePlace {
            span: line_in_template(&template.file, made, path),
            ..SourcePlace::in_file(template.file.clone())
        }
    }
}

/// The search for one rendered value among a chart's values.
struct Search<'a> {
    inputs: &'a Inputs,
    part: &'a Part,
    template: &'a Input,
    made: &'a Made<'a>,
    path: &'a FieldPath,
    rendered: &'a Tree,
}

impl Search<'_> {
    /// The path of the value.
    fn run(&self) -> Option<FieldPath> {
        self.passed_on().or_else(|| self.by_value())
    }

    /// For a value that an app of apps hands to an Application: the one that stands under the same keys here.
    fn passed_on(&self) -> Option<FieldPath> {
        let steps = self.path.steps();
        let start = steps.iter().position(|step| matches!(step.key(), Some("values" | "valuesObject")))? + 1;
        let below = steps
            .get(start..)
            .filter(|below| !below.is_empty() && steps.first() == Some(&Step::Field("spec".into())))?;
        let handed_over = self.made.judged.at(&steps.get(..start)?.to_vec().into())?;
        let name = self.made.object.word("metadata.name")?;
        let values = &self.inputs.values;

        let candidates = values.like(self.rendered).filter(|copy| copy.steps().ends_with(below)).cloned().collect();
        only(best(candidates, |copy| {
            let top = FieldPath::from(copy.steps().strip_suffix(below).unwrap_or_default().to_vec());
            let around = || top.ancestors().filter_map(|path| values.merged.at(&path));
            let is_by_its_name = around().any(|map| map.text_at("name") == Some(name))
                || top.steps().iter().any(|step| step.key() == Some(name));
            let beside = values.merged.at(&top).map_or(&[][..], Tree::entries);
            let is_shared = |entry: &&Entry| handed_over.get(&entry.key).is_some_and(|it| is_same(it, &entry.node));
            let shared = beside.iter().filter(is_shared).count();
            (is_by_its_name, shared == beside.len() || top.steps().is_empty(), shared)
        }))
    }

    fn by_value(&self) -> Option<FieldPath> {
        let label_key = label_key(self.made, self.path);
        let is_hard_coded = label_key.is_some_and(|key| self.helpers_and_template().any(|text| has_word(text, key)));
        let is_scalar = matches!(self.rendered.value, Value::Scalar(..));

        let own_key = self.path.steps().last().and_then(Step::key);
        let mut copies = self.values_like(self.rendered)?;
        copies.retain(|copy| !is_scalar || copy.steps().last().and_then(Step::key) == own_key);
        if copies.len() > MAX_COPIES {
            return None;
        }
        let copies = self.most_alike(copies);
        let is_telling = |copy: &FieldPath| !is_scalar || copy.steps().iter().filter_map(Step::key).any(is_placing);
        if let [copy] = copies.as_slice()
            && is_telling(copy)
            && !is_hard_coded
        {
            return Some(copy.clone());
        }
        self.only_named(copies).or_else(|| self.filled_in_value()).or_else(|| self.key_apart(label_key?))
    }

    /// A value that gives the key of a label, where the template puts the label together.
    fn key_apart(&self, key: &str) -> Option<FieldPath> {
        if writes_key(&self.template.file.text, key) {
            return None;
        }
        self.only_named(self.values_like(&Tree { value: Value::Scalar(Scalar::Text, key.into()), span: Span::START })?)
    }

    fn helpers_and_template(&self) -> impl Iterator<Item = &str> {
        let is_helper = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"_"));
        let helpers = self.part.templates.iter().filter(move |(path, _)| is_helper(path)).map(|(_, input)| input);
        helpers.chain([self.template]).map(|input| input.file.text.as_str())
    }

    /// The values equal to `wanted` that the template's chart can see. `None` if there are too many to tell apart.
    fn values_like(&self, wanted: &Tree) -> Option<Vec<FieldPath>> {
        let is_visible = |steps: &[Step]| {
            steps.first().and_then(Step::key) == Some("global")
                || self.part.scope.iter().enumerate().all(|(at, key)| steps.get(at).and_then(Step::key) == Some(key))
        };
        let alike = self.inputs.values.like(wanted).take(MAX_CANDIDATES + 1).collect::<Vec<&FieldPath>>();
        let visible = alike.iter().copied().filter(|path| is_visible(path.steps()));
        (alike.len() <= MAX_CANDIDATES).then(|| visible.cloned().collect())
    }

    /// The candidates whose enclosing values also match the output best, such as the whole list around a toleration.
    fn most_alike(&self, copies: Vec<FieldPath>) -> Vec<FieldPath> {
        let rendered: Vec<FieldPath> = self.path.ancestors().collect();
        best(copies, |copy| {
            let written: Vec<FieldPath> = copy.ancestors().collect();
            let pairs = written.iter().rev().zip(rendered.iter().rev());
            let pairs =
                pairs.map_while(|(left, right)| self.inputs.values.merged.at(left).zip(self.made.judged.at(right)));
            pairs.take_while(|(left, right)| is_same(left, right)).count()
        })
    }

    /// The candidate that the template names most closely, or else its helpers.
    fn only_named(&self, candidates: Vec<FieldPath>) -> Option<FieldPath> {
        let named = self.named_in(&self.template.file.text, candidates.clone());
        if !named.is_empty() {
            return only(named);
        }
        let helpers: String = self.helpers_and_template().collect();
        only(self.named_in(&helpers, candidates))
    }

    fn named_in(&self, text: &str, mut candidates: Vec<FieldPath>) -> Vec<FieldPath> {
        let references: Vec<Reference<'_>> = Reference::all_in(text, &self.part.scope).collect();
        let closeness = |candidate: &FieldPath| {
            references.iter().filter(|reference| reference.touches(candidate.steps())).map(Reference::depth).max()
        };
        candidates.retain(|candidate| closeness(candidate).is_some());
        best(candidates, closeness)
    }

    /// A lone value that the template puts behind a key of its own, as in `replicas: {{ .Values.count }}`.
    fn filled_in_value(&self) -> Option<FieldPath> {
        let mut scalars: Vec<(&str, &Tree)> = Vec::new();
        collect_scalars(self.path.steps().iter().rev().find_map(Step::key)?, self.rendered, &mut scalars);
        if scalars.len() > MAX_SCALARS {
            return None;
        }
        let lines: Vec<&str> = self.template.file.text.lines().collect();
        let mut found = Vec::new();
        for (key, scalar) in scalars {
            let mut text = String::new();
            for (index, line) in lines.iter().enumerate().filter(|(_, line)| writes_key(line, key)) {
                let goes_on = line.trim_end().ends_with(':');
                text += if goes_on { lines.get(index + 1).unwrap_or(line) } else { line };
                text.push('\n');
            }
            found.extend(self.named_in(&text, self.values_like(scalar)?));
        }
        only(found)
    }
}

/// Each scalar at or below a value, with the key that it stands under.
fn collect_scalars<'t>(key: &'t str, value: &'t Tree, scalars: &mut Vec<(&'t str, &'t Tree)>) {
    if value.as_written().is_some() && !COMMON_KEYS.contains(&key) {
        scalars.push((key, value));
    }
    for item in value.items() {
        collect_scalars(key, item, scalars);
    }
    for entry in value.entries() {
        collect_scalars(&entry.key, &entry.node, scalars);
    }
}

/// Those with the highest score.
fn best<S: Ord>(mut candidates: Vec<FieldPath>, score: impl Fn(&FieldPath) -> S) -> Vec<FieldPath> {
    let highest = candidates.iter().map(&score).max();
    candidates.retain(|candidate| Some(score(candidate)) == highest);
    candidates
}
