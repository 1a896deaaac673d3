//! `berth explain`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use serde_json::{Value, json};

use super::Exit;
use super::args::{Manifests, Plain, Session, Shared};
use super::judging::{Run, complain_of_errors};
use super::output::Output;
use crate::analysis::explain::{Explanation, explain};
use crate::engine::judge;
use crate::manifest::Locator;
use crate::model::{Kind, Object, Reference, STORED_KINDS, TypeMeta};
use crate::placement::{Cluster, Facts};
use crate::report::{self, Row, write_json};
use crate::rules::{Channel, Skipped};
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

type Explained = (Reference, Explanation, Vec<Row>);

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let session = args.shared.load()?;
    let paths: Vec<PathBuf> = args.targets.iter().filter(|target| stored_name(target).is_none()).cloned().collect();
    let knows_claims = args.shared.is_live() || session.cluster.count(Kind::PersistentVolumeClaim) > 0;
    let mut explained = Vec::new();
    for (kind, name) in args.targets.iter().filter_map(|target| stored_name(target)) {
        args.shared.require_cluster()?;
        let object = find(kind, name, &session)?;
        explained.extend(explain_stored(&object, knows_claims, &session));
    }
    let files = args.manifests.read(&paths, &session)?;
    let run = Run {
        context: session.context(),
        cluster: &session.cluster,
        files: &files,
        as_update: args.manifests.as_update,
    };
    run.with_judge(|judge| {
        for file in &files {
            let mut locator = Locator::new(file);
            for manifest in &file.manifests {
                let rows = judge.rows(file, manifest, &mut locator, &mut Skipped::default());
                let explanations = explain(&manifest.object, false, knows_claims, run.context, judge.facts(file));
                explained.extend(paired(&manifest.object, explanations, &rows));
            }
        }
    });
    let has_errors = complain_of_errors(&paths, &files);
    if explained.is_empty() && !has_errors {
        bail!("no pod or workload among the objects");
    }
    print(&mut explained, args, &session.cluster, out)?;
    Ok(Exit::of(false, has_errors))
}

/// `pod/web-1`, unless there is a file of that name.
fn stored_name(target: &Path) -> Option<(Kind, &str)> {
    let (kind, name) = target.to_str().filter(|_| !target.exists())?.split_once('/')?;
    let kind = kind.split('.').next()?;
    let served = STORED_KINDS.iter().find(|served| {
        [served.name, served.plural, served.short].iter().any(|known| known.eq_ignore_ascii_case(kind))
    })?;
    let is_file_name = name.contains('/') || [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending));
    (!is_file_name).then_some((served.kind, name))
}

fn find(kind: Kind, name: &str, session: &Session) -> anyhow::Result<Object> {
    let (type_meta, cluster, namespace) = (TypeMeta::stored(kind), &session.cluster, session.namespace.as_str());
    let Some(object) = cluster.copy_of(&type_meta, namespace, name) else {
        let elsewhere = cluster
            .names(kind)
            .filter(|(_, other)| *other == name)
            .min()
            .map(|(other, _)| format!("; try `-n {other}`"));
        let similar =
            || nearest(name, cluster.names(kind).filter(|(other, _)| *other == namespace).map(|(_, name)| name));
        let advice =
            elsewhere.or_else(|| similar().map(|name| format!("; did you mean `{name}`?"))).unwrap_or_default();
        bail!("there is no {} {} in the namespace {}{advice}", type_meta.kind_name, quoted(name), quoted(namespace));
    };
    match object.meta.controller().filter(|_| object.pods().next().is_none()) {
        Some(owner) => Err(anyhow!(
            "{} is managed; explain {}/{} instead",
            object.reference(),
            owner.kind.to_lowercase(),
            owner.name
        )),
        None => Ok(object),
    }
}

fn explain_stored(object: &Object, knows_claims: bool, session: &Session) -> Vec<Explained> {
    let (context, facts) = (session.context(), Facts::of(&session.cluster));
    let findings = judge(&context.request(object, Channel::Audit), context.policy, facts).findings;
    let rows: Vec<_> = findings
        .into_iter()
        .map(|finding| (finding.violation.pod, Row::new(finding, object.reference(), None)))
        .collect();
    paired(object, explain(object, true, knows_claims, context, facts), &rows)
}

/// Gives each pod template's explanation the findings about that template.
fn paired(object: &Object, explanations: Vec<Explanation>, rows: &[(Option<usize>, Row)]) -> Vec<Explained> {
    let about =
        |index: usize| rows.iter().filter(|(pod, _)| pod.unwrap_or(0) == index).map(|(_, row)| row.clone()).collect();
    explanations
        .into_iter()
        .enumerate()
        .map(|(index, explanation)| (object.reference(), explanation, about(index)))
        .collect()
}

fn print(explained: &mut [Explained], args: &Args, cluster: &Cluster, out: &mut Output) -> std::io::Result<()> {
    if !args.shared.has_cluster() {
        explained.iter_mut().for_each(|(_, explanation, _)| explanation.scheduler_message = None);
    }
    if args.output == Plain::Json {
        let objects = explained
            .iter()
            .map(|(object, explanation, rows)| report::explain::to_json(object, explanation, rows, &cluster.nodes));
        return write_json(&json!({"objects": objects.collect::<Value>()}), out);
    }
    for (index, (object, explanation, rows)) in explained.iter().enumerate() {
        write!(out, "{}", if index == 0 { "" } else { "\n\n" })?;
        report::explain::write(object, explanation, rows, &cluster.nodes, out.colour, out)?;
    }
    Ok(())
}
