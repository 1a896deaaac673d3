//! `berth mutate`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use serde_json::{Value, json};

use super::Exit;
use super::args::{Deployers, Manifests, Plain, Shared};
use super::output::{self, Output, complain_of_errors};
use crate::admission::Mutated;
use crate::engine::{mutate, mutate_pods};
use crate::input::display_name;
use crate::manifest::{Locator, Manifest, ManifestFile, ManifestRole, is_judged_field};
use crate::model::TypeMeta;
use crate::report::{Tone, write_json};
use crate::run::{IndexedRun, Run};
use crate::syntax::{FieldPath, Step, to_yaml};
use crate::text::{disrupts_a_document, printable};

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Show only the change, also that to a workload's pods: a unified diff, or with -o json the patches
    #[arg(long)]
    diff: bool,
    /// YAML documents, or a JSON List
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Plain,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    manifests: Manifests,
}

/// A manifest before and after the mutations.
struct Change<'a> {
    file: &'a ManifestFile,
    manifest: &'a Manifest,
    /// Its text, if it is a document of its own.
    written: String,
    /// If it is about a pod of the manifest's workload, the path of that pod's spec.
    template: Option<FieldPath>,
    before: Value,
    after: Value,
    mutated: Mutated,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let session = args.shared.load_for(args.shared.project()?)?;
    let sources = args.manifests.read(&args.paths, &session, Deployers::LeftAlone)?;
    let runs = session.runs(&sources.files, args.manifests.as_update)?;
    let indexed: Vec<IndexedRun<'_>> = runs.iter().map(Run::indexed).collect();
    let mut changes = Vec::new();
    for (indexed, file) in
        indexed.iter().zip(&runs).flat_map(|(indexed, run)| run.files.iter().map(move |file| (indexed, *file)))
    {
        let mut locator = Locator::new(file);
        // A Template is printed as it is, with the objects in it.
        let is_printed = |manifest: &&Manifest| matches!(manifest.role, ManifestRole::Applied | ManifestRole::Template);
        for manifest in file.manifests.iter().filter(is_printed) {
            let mutated = indexed.with_request(manifest, |request| mutate(request, indexed.facts(file)));
            let change = Change::new(file, manifest, mutated, &mut locator)?;
            if args.diff {
                let pods = indexed.with_request(manifest, |request| mutate_pods(request, indexed.facts(file)));
                for (template, mutated) in pods {
                    changes.push(change.of_pod(template, mutated)?);
                }
            }
            changes.push(change);
        }
    }
    if changes.iter().any(|change| change.mutated.is_held_back && !change.mutated.ids.is_empty()) {
        output::note("`maxAction` holds mutations back");
    }
    if args.diff {
        changes.retain(|change| !change.mutated.patch.is_empty());
        write_differences(&changes, args.output, out)?;
    } else {
        write_objects(&changes, args.output, out)?;
    }
    Ok(Exit::of(false, complain_of_errors(&args.paths, &sources)))
}

fn write_objects(changes: &[Change<'_>], format: Plain, out: &mut Output) -> anyhow::Result<()> {
    if format == Plain::Json {
        let items: Vec<&Value> = changes.iter().map(|change| &change.after).collect();
        return Ok(write_json(&json!({"apiVersion": "v1", "kind": "List", "items": items}), out)?);
    }
    for change in changes {
        writeln!(out, "---\n{}", change.yaml()?.trim_end_matches('\n'))?;
    }
    Ok(())
}

fn write_differences(changes: &[Change<'_>], format: Plain, out: &mut Output) -> anyhow::Result<()> {
    if format == Plain::Json {
        let patches = |of_pods: bool| -> Value {
            changes.iter().filter(|change| change.template.is_some() == of_pods).map(Change::patch_json).collect()
        };
        return Ok(write_json(&json!({"patches": patches(false), "podPatches": patches(true)}), out)?);
    }
    if changes.is_empty() {
        output::note("no object and no pod would be changed");
    }
    for change in changes {
        change.write_diff(out)?;
    }
    Ok(())
}

/// The lines around a change may hold a password.
fn masked(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(masked).collect(),
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| {
                let is_scalar = !value.is_array() && !value.is_object();
                let is_shown = is_judged_field(key, is_scalar) || key.ends_with("/node-selector");
                (key.clone(), if is_shown { value.clone() } else { masked(value) })
            };
            Value::Object(fields.iter().map(field).collect())
        }
        _ => "***".into(),
    }
}

/// An item of a typed list has to state its kind once it stands alone.
fn with_type(written: Value, type_meta: &TypeMeta) -> Value {
    let Value::Object(fields) = written else { return Value::Null };
    let mut typed = json!({"apiVersion": type_meta.api_version, "kind": type_meta.kind_name});
    for (key, value) in fields {
        typed[key] = value;
    }
    typed
}

impl<'a> Change<'a> {
    fn new(
        file: &'a ManifestFile,
        manifest: &'a Manifest,
        mutated: Mutated,
        locator: &mut Locator<'a>,
    ) -> anyhow::Result<Self> {
        let name = display_name(&file.path);
        let tree = locator.tree(manifest).with_context(|| format!("{name} changed while it was read"))?;
        let before = with_type(tree.to_json(), &manifest.object.type_meta);
        let written = if manifest.path.steps().is_empty() { locator.text(manifest).into() } else { String::new() };
        let mut after = before.clone();
        json_patch::patch(&mut after, &mutated.patch)
            .with_context(|| format!("{name}: cannot patch {}", manifest.object.reference()))?;
        Ok(Self { file, manifest, written, template: None, before, after, mutated })
    }

    /// The change to a pod that is made from one of this workload's templates.
    fn of_pod(&self, template: FieldPath, mutated: Mutated) -> anyhow::Result<Self> {
        let spec = template.steps().iter().fold(&self.before, |value, step| match step {
            Step::Index(index) => &value[*index],
            _ => &value[step.key().unwrap_or_default()],
        });
        let spec = spec.as_object().cloned().unwrap_or_default();
        let before = json!({"apiVersion": "v1", "kind": "Pod", "spec": spec});
        let mut after = before.clone();
        json_patch::patch(&mut after, &mutated.patch)
            .with_context(|| format!("cannot patch the pods of {}", self.manifest.object.reference()))?;
        Ok(Self { written: String::new(), template: Some(template), before, after, mutated, ..*self })
    }

    fn patch_json(&self) -> Value {
        let Mutated { ids, patch, .. } = &self.mutated;
        let mut entry = json!({"object": self.manifest.object.reference(), "mutations": ids, "patch": patch});
        if let Some(template) = &self.template {
            entry["field"] = json!(template.to_string());
        }
        entry
    }

    /// An unchanged document keeps its comments and layout, where its text can stand as it is.
    fn yaml(&self) -> anyhow::Result<String> {
        let text = &self.written;
        let is_plain = text.ends_with('\n') && !text.ends_with("\n\n") && !text.chars().any(disrupts_a_document);
        Ok(if self.mutated.patch.is_empty() && is_plain { text.into() } else { to_yaml(&self.after)? })
    }

    fn write_diff(&self, out: &mut Output) -> anyhow::Result<()> {
        let before = to_yaml(&masked(&self.before))?;
        let after = to_yaml(&masked(&self.after))?;
        let whose = if self.template.is_some() { "the pods of " } else { "" };
        let name = format!("{}: {whose}{}", display_name(&self.file.path), self.manifest.object.reference());
        let name = printable(&name);
        let diff = similar::TextDiff::from_lines(&before, &after);
        let text = diff.unified_diff().header(&name, &format!("{name} ({})", self.mutated.ids.join(", "))).to_string();
        for line in text.lines() {
            let tone = match line.chars().next() {
                Some('+') => Tone::Good,
                Some('-') => Tone::Bad,
                Some('@') => Tone::Help,
                _ => Tone::Plain,
            };
            writeln!(out, "{}", out.look.paint(line, tone))?;
        }
        Ok(())
    }
}
