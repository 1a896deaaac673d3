//! `berth explain`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::bail;
use serde_json::{Value, json};

use super::Exit;
use super::args::{Manifests, Plain, Session, Shared};
use super::output::{Output, complain_of_errors};
use crate::admission::Provenance;
use crate::analysis::explain::explain;
use crate::engine::judge;
use crate::index::Nodes;
use crate::manifest::{Locator, ManifestFile};
use crate::model::{ApiResource, Kind, Object, TypeMeta};
use crate::report::explain::Explained;
use crate::report::{Row, write_json};
use crate::run::Run;
use crate::text::{nearest, quoted};

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders, - for standard input, or KIND/NAME of an object in the cluster
    #[arg(required = true, value_name = "PATH")]
    targets: Vec<PathBuf>,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Plain,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    manifests: Manifests,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let session = args.shared.load()?;
    let paths: Vec<PathBuf> = args.targets.iter().filter(|target| stored_name(target).is_none()).cloned().collect();
    let knows_claims = args.shared.is_live() || session.cluster.count(Kind::PersistentVolumeClaim.name()) > 0;
    let mut explained = Vec::new();
    for (kind, name) in args.targets.iter().filter_map(|target| stored_name(target)) {
        args.shared.require_cluster()?;
        let object = find(kind, name, &session)?;
        explained.extend(explain_stored(&object, knows_claims, &session));
    }
    let files = args.manifests.read(&paths, &session)?;
    explained.extend(explain_files(&session.run(&files, args.manifests.as_update), &files, knows_claims));
    let has_errors = complain_of_errors(&paths, &files);
    if explained.is_empty() && !has_errors {
        bail!("no pod or workload among the objects");
    }
    if !args.shared.has_cluster() {
        // Nothing was asked about nodes, so "no nodes available" would mislead.
        for Explained { explanation, .. } in &mut explained {
            explanation.scheduler_message = None;
        }
    }
    print(&explained, args.output, &session.cluster.nodes, out)?;
    Ok(Exit::of(false, has_errors))
}

/// `pod/web-1`, unless there is a file of that name.
fn stored_name(target: &Path) -> Option<(Kind, &str)> {
    if target.exists() {
        return None;
    }
    let (kind, name) = target.to_str()?.split_once('/')?;
    let kind = kind.split('.').next()?;
    let is_named = |(known, resource): &(Kind, ApiResource)| {
        [known.name(), resource.plural, resource.short].iter().any(|name| name.eq_ignore_ascii_case(kind))
    };
    let (kind, _) = Kind::stored().find(is_named)?;
    let is_file_name = name.contains('/') || [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending));
    (!is_file_name).then_some((kind, name))
}

fn find(kind: Kind, name: &str, session: &Session) -> anyhow::Result<Object> {
    let namespace = session.namespace.as_str();
    let Some(object) = session.cluster.copy_of(&TypeMeta::of(kind), namespace, name) else {
        let advice = advice_on_missing(kind, name, session);
        bail!("there is no {} {} in the namespace {}{advice}", kind.name(), quoted(name), quoted(namespace));
    };
    // The index keeps no template for an object that a workload manages.
    if let Some(owner) = object.meta.controller()
        && object.pods().next().is_none()
    {
        bail!("{} is managed; explain {}/{} instead", object.reference(), owner.kind.to_lowercase(), owner.name);
    }
    Ok(object)
}

/// Points to a namesake in another namespace, or else to the nearest name in this one.
fn advice_on_missing(kind: Kind, name: &str, session: &Session) -> String {
    let known = || session.cluster.names(kind.name());
    if let Some((namespace, _)) = known().filter(|(_, other)| *other == name).min() {
        return format!("; try `-n {namespace}`");
    }
    let neighbours = known().filter(|(namespace, _)| *namespace == session.namespace).map(|(_, name)| name);
    nearest(name, neighbours).map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default()
}

fn explain_stored(object: &Object, knows_claims: bool, session: &Session) -> Vec<Explained> {
    let request = session.context().request(object, Provenance::STORED);
    let facts = session.context().facts(&session.cluster);
    let findings = judge(&request, facts).findings;
    let rows: Vec<Row> = findings.into_iter().map(|finding| Row::new(finding, object.reference(), None)).collect();
    Explained::each(object, explain(&request, knows_claims, facts), &rows)
}

fn explain_files(run: &Run<'_>, files: &[ManifestFile], knows_claims: bool) -> Vec<Explained> {
    let indexed = run.indexed();
    let mut explained = Vec::new();
    for file in files {
        let mut locator = Locator::new(file);
        for manifest in &file.manifests {
            let rows = indexed.judge(file, manifest, &mut locator).rows;
            // Even for an update, the question is where a new pod would go.
            let request = run.context.request(&manifest.object, Provenance::DRAFT);
            explained.extend(Explained::each(
                &manifest.object,
                explain(&request, knows_claims, indexed.facts(file)),
                &rows,
            ));
        }
    }
    explained
}

fn print(explained: &[Explained], format: Plain, nodes: &Nodes, out: &mut Output) -> std::io::Result<()> {
    if format == Plain::Json {
        let objects: Value = explained.iter().map(|one| one.to_json(nodes)).collect();
        return write_json(&json!({"objects": objects}), out);
    }
    let mut separator = "";
    for one in explained {
        write!(out, "{separator}")?;
        one.write_text(nodes, out.colour, out)?;
        separator = "\n\n";
    }
    Ok(())
}
