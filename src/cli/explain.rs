//! `berth explain`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::bail;
use foldhash::HashMap;
use serde_json::{Value, json};

use super::Exit;
use super::args::{Deployers, Manifests, Plain, Shared};
use super::nodes::require_pods;
use super::output::{Output, complain_of_errors};
use super::session::Session;
use crate::analysis::explain::{add_room, explain, explain_pending, explain_stored};
use crate::index::{Cluster, Nodes};
use crate::input::{STDIN, display_name, has_data_extension};
use crate::manifest::Locator;
use crate::model::{ApiResource, Kind, Object, Reference, TypeMeta};
use crate::report::explain::{Explained, Question, write_text};
use crate::report::write_json;
use crate::run::Run;
use crate::text::{did_you_mean, listed, quoted};

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders, - for standard input, or objects of the cluster as KIND/NAME or KIND NAME...
    #[arg(required_unless_present = "pending", value_name = "PATH")]
    targets: Vec<PathBuf>,
    /// Explain every workload that is short of pods, in all namespaces unless one is named
    #[arg(long, conflicts_with = "targets")]
    pending: bool,
    /// Also say how many more such pods fit, and what limits them
    #[arg(long, conflicts_with = "pending")]
    room: bool,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Plain,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    manifests: Manifests,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    if args.pending {
        return run_pending(args, out);
    }
    if let [only] = args.targets.as_slice()
        && !only.exists()
        && let Some(kind) = only.to_str().and_then(kind_called)
    {
        bail!("name the {} too, as in `{} NAME`, or pass --pending", kind.name(), only.display());
    }
    let (names, paths) = sort_targets(&args.targets);
    let session = if names.is_empty() { args.shared.load_for(args.shared.project()?)? } else { args.shared.load()? };
    let mut explained = Vec::new();
    for (kind, name) in names {
        args.shared.require_cluster()?;
        let namesakes =
            session.cluster.names(kind.name()).filter(|(_, own)| args.shared.all_namespaces && *own == name);
        let mut namespaces: BTreeSet<&str> = namesakes.map(|(namespace, _)| namespace).collect();
        if namespaces.is_empty() {
            namespaces.insert(&session.namespace);
        }
        for namespace in namespaces {
            let object = find(kind, namespace, name, &session)?;
            let mut stored = explain_stored(&object, &session.cluster, session.context());
            if args.room {
                add_room(
                    &mut stored.explanations,
                    &object,
                    session.context(),
                    session.context().facts(&session.cluster),
                );
            }
            explained.extend(Explained::each_of_stored(stored));
        }
    }
    let sources = args.manifests.read(&paths, &session, Deployers::Followed)?;
    let mut runs = session.runs(&sources.files, args.manifests.as_update)?;
    runs.retain(|run| run.files.iter().flat_map(|file| &file.manifests).any(|it| it.object.pods().next().is_some()));
    let cluster = one_cluster_of(&runs)?.unwrap_or(&session.cluster);
    if args.room && !cluster.nodes.are_known() {
        bail!("--room needs the cluster's nodes: pass --live, or --cluster with a snapshot");
    }
    explained.extend(runs.iter().flat_map(|run| explain_files(run, args.room)));
    let has_errors = complain_of_errors(&paths, &sources);
    if explained.is_empty() && !has_errors {
        bail!("no pod or workload among the objects");
    }
    if !args.shared.has_cluster() && !cluster.nodes.are_known() {
        // Nothing was asked about nodes, so "no nodes available" would mislead.
        for Explained { explanation, .. } in &mut explained {
            explanation.scheduler_message = None;
        }
    }
    print(&explained, Question::WhereTheseFit, args.output, &cluster.nodes, out)?;
    Ok(Exit::of(false, has_errors))
}

fn run_pending(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let session = args.shared.require_cluster()?.load()?;
    let cluster = &session.cluster;
    require_pods(cluster)?;
    let pending = explain_pending(cluster, args.shared.scope_in(cluster)?, session.context());
    let explained: Vec<Explained> = pending.into_iter().flat_map(Explained::each_of_stored).collect();
    print(&explained, Question::WhatIsPending, args.output, &cluster.nodes, out)?;
    Ok(Exit::Passed)
}

/// Tells objects of the cluster from paths. A file of such a name wins.
fn sort_targets(targets: &[PathBuf]) -> (Vec<(Kind, &str)>, Vec<PathBuf>) {
    if let [first, names @ ..] = targets
        && let Some(kind) = first.to_str().and_then(kind_called)
        && let Some(names) = names.iter().map(|name| object_name(name.to_str()?)).collect::<Option<Vec<&str>>>()
        // A folder called `deploy` is common, and does not make `deploy web` two paths.
        && names.iter().any(|name| !Path::new(name).exists())
    {
        return (names.into_iter().map(|name| (kind, name)).collect(), Vec::new());
    }
    let paths = targets.iter().filter(|target| stored_name(target).is_none()).cloned().collect();
    (targets.iter().filter_map(|target| stored_name(target)).collect(), paths)
}

/// `pod/web-1`.
fn stored_name(target: &Path) -> Option<(Kind, &str)> {
    if target.exists() {
        return None;
    }
    let (kind, name) = target.to_str()?.split_once('/')?;
    Some((kind_called(kind)?, object_name(name)?))
}

/// By any of kubectl's names for it, such as `deploy` or `deployments.apps`.
fn kind_called(word: &str) -> Option<Kind> {
    let word = object_name(word)?.split('.').next()?;
    let is_named = |(known, resource): &(Kind, ApiResource)| {
        [known.name(), resource.plural, resource.short].iter().any(|name| name.eq_ignore_ascii_case(word))
    };
    Kind::stored().find(is_named).map(|(kind, _)| kind)
}

/// `None` for what looks like a file.
fn object_name(word: &str) -> Option<&str> {
    (!word.contains('/') && word != STDIN && !has_data_extension(Path::new(word))).then_some(word)
}

fn find(kind: Kind, namespace: &str, name: &str, session: &Session) -> anyhow::Result<Object> {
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

/// Points to a namesake in another namespace, or else to a similar name in this one.
fn advice_on_missing(kind: Kind, name: &str, session: &Session) -> String {
    let known = || session.cluster.names(kind.name());
    if let Some((namespace, _)) = known().filter(|(_, other)| *other == name).min() {
        return format!("; try `-n {namespace}`");
    }
    let neighbours = known().filter(|(namespace, _)| *namespace == session.namespace).map(|(_, name)| name);
    did_you_mean(name, neighbours)
}

/// A report shows the nodes of one cluster.
fn one_cluster_of<'a>(runs: &[Run<'a>]) -> anyhow::Result<Option<&'a Cluster>> {
    let Some(cluster) = runs.iter().map(|run| run.cluster).find(|cluster| cluster.nodes.are_known()) else {
        return Ok(None);
    };
    if !runs.iter().all(|run| std::ptr::eq(run.cluster, cluster)) {
        let names = listed(runs.iter().map(|run| run.cluster_name.map_or("one without a name".into(), quoted)));
        bail!("these are deployed to several clusters: {names}; name the files of one, or pass --cluster");
    }
    Ok(Some(cluster))
}

fn explain_files(run: &Run<'_>, with_room: bool) -> Vec<Explained> {
    let files = &run.files;
    let indexed = run.indexed();
    let mut copies: HashMap<Reference, usize> = HashMap::default();
    for manifest in files.iter().flat_map(|file| &file.manifests) {
        *copies.entry(manifest.object.reference()).or_default() += 1;
    }
    let mut explained = Vec::new();
    for file in files {
        let mut locator = Locator::new(file);
        for manifest in &file.manifests {
            let rows = indexed.judge(file, manifest, &mut locator).rows;
            // Even for an update, the question is where a new pod would go.
            let request = run.context.request(&manifest.object, manifest.provenance());
            let mut explanations = explain(&request, indexed.facts(file));
            if with_room {
                add_room(&mut explanations, &manifest.object, run.context, indexed.facts(file));
            }
            let object = manifest.object.reference();
            let has_namesake = copies.get(&object).is_some_and(|copies| *copies > 1);
            for mut one in Explained::each(&object, explanations, &rows) {
                one.file = has_namesake.then(|| display_name(&file.path));
                explained.push(one);
            }
        }
    }
    explained
}

fn print(
    explained: &[Explained],
    question: Question,
    format: Plain,
    nodes: &Nodes,
    out: &mut Output,
) -> std::io::Result<()> {
    if format == Plain::Json {
        let objects: Value = explained.iter().map(|one| one.to_json(nodes)).collect();
        return write_json(&json!({"objects": objects}), out);
    }
    write_text(explained, question, nodes, &mut out.screen())
}
