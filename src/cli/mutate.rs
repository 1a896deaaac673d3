//! `berth mutate`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use serde_json::{Value, json};

use super::Exit;
use super::args::{Manifests, Plain, Shared};
use super::judging::{Run, complain_of_errors};
use super::output::{Output, complain};
use crate::engine::{Mutated, mutate};
use crate::input::display_name;
use crate::manifest::{Locator, Manifest, ManifestFile};
use crate::report::write_json;
use crate::syntax::to_yaml;
use crate::text::{is_disruptive, printable};

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Show only the change: a unified diff, or with -o json the patches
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

struct Change<'a> {
    file: &'a ManifestFile,
    manifest: &'a Manifest,
    written: String,
    before: Value,
    after: Value,
    mutated: Mutated,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let session = args.shared.load()?;
    let files = args.manifests.read(&args.paths, &session)?;
    let run = Run {
        context: session.context(),
        cluster: &session.cluster,
        files: &files,
        as_update: args.manifests.as_update,
    };
    let mut changes = Vec::new();
    run.with_judge(|judge| {
        for file in &files {
            let mut locator = Locator::new(file);
            for manifest in &file.manifests {
                let mutated =
                    judge.with_request(manifest, |request| mutate(request, &session.policy, judge.facts(file)));
                let tree = locator
                    .tree(manifest)
                    .with_context(|| format!("{} changed while it was read", display_name(&file.path)))?;
                let before = with_type(tree.to_json(), manifest);
                let written = if manifest.item.is_none() { locator.text(manifest).into() } else { String::new() };
                let mut after = before.clone();
                json_patch::patch(&mut after, &mutated.patch).with_context(|| {
                    format!("{}: cannot patch {}", display_name(&file.path), manifest.object.reference())
                })?;
                changes.push(Change { file, manifest, written, before, after, mutated });
            }
        }
        anyhow::Ok(())
    })?;
    if changes.iter().any(|change| change.mutated.is_held_back && !change.mutated.ids.is_empty()) {
        complain("note", "`maxAction` holds mutations back");
    }
    changes.retain(|change| !args.diff || !change.mutated.patch.is_empty());
    match (args.output, args.diff) {
        (Plain::Text, false) => changes
            .iter()
            .try_for_each(|change| anyhow::Ok(writeln!(out, "---\n{}", change.yaml()?.trim_end_matches('\n'))?))?,
        (Plain::Text, true) => changes.iter().try_for_each(|change| change.write_diff(out))?,
        (Plain::Json, false) => {
            write_json(
                &json!({"apiVersion": "v1", "kind": "List", "items": changes.into_iter().map(|change| change.after).collect::<Value>()}),
                out,
            )?;
        }
        (Plain::Json, true) => {
            let patch = |change: &Change<'_>| json!({"object": change.manifest.object.reference(), "mutations": change.mutated.ids, "patch": change.mutated.patch});
            write_json(&json!({"patches": changes.iter().map(patch).collect::<Value>()}), out)?;
        }
    }
    Ok(Exit::of(false, complain_of_errors(&args.paths, &files)))
}

/// An item of a typed list has to state its kind once it stands alone.
fn with_type(written: Value, manifest: &Manifest) -> Value {
    let (type_meta, Value::Object(fields)) = (&manifest.object.type_meta, written) else { return Value::Null };
    let stated = [("apiVersion", &type_meta.api_version), ("kind", &type_meta.kind_name)]
        .map(|(key, value)| (key.to_owned(), json!(value)));
    stated.into_iter().chain(fields).collect()
}

impl Change<'_> {
    /// An unchanged document keeps its comments and layout, where its text can stand as it is.
    fn yaml(&self) -> anyhow::Result<String> {
        let text = &self.written;
        let is_plain = text.ends_with('\n')
            && !text.ends_with("\n\n")
            && !text.chars().any(|c| is_disruptive(c) && !matches!(c, '\n' | '\t'));
        Ok(if self.mutated.patch.is_empty() && is_plain { text.into() } else { to_yaml(&self.after)? })
    }

    fn write_diff(&self, out: &mut Output) -> anyhow::Result<()> {
        let (before, after) = (to_yaml(&self.before)?, to_yaml(&self.after)?);
        let name =
            printable(&format!("{}: {}", display_name(&self.file.path), self.manifest.object.reference())).into_owned();
        let diff = similar::TextDiff::from_lines(&before, &after);
        Ok(write!(out, "{}", diff.unified_diff().header(&name, &format!("{name} ({})", self.mutated.ids.join(", "))))?)
    }
}
