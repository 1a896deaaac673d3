//! `berth plan`

mod base;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, bail};
use foldhash::HashMap;

use self::base::Base;
use super::args::{Deployers, Manifests, Shared};
use super::output::{self, Output};
use super::session::{Session, by_cluster};
use super::validate::read_baseline;
use super::{Exit, progress};
use crate::admission::Provenance;
use crate::analysis::plan::{Cause, Change, MAX_NEW_PODS, Operation, TooManyPods, is_played, plan};
use crate::check::Place;
use crate::engine::judge;
use crate::input::FileError;
use crate::manifest::{Locator, ManifestFile};
use crate::model::Kind;
use crate::project::Project;
use crate::report::plan::{Edit, Of, PlanFormat, PlanReport};
use crate::report::{Baseline, Report, Row};
use crate::repository::Sources;
use crate::run::{Changes, Written};
use crate::syntax::FieldPath;
use crate::text::{Str, listed, quoted};

#[derive(clap::Args)]
#[command(mut_arg("as_update", |flag| flag.hide(true)))]
pub struct Args {
    /// Files, folders, or - for standard input [default: the project's folder, or the current one]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Play only what differs from this git revision or folder, deletions included
    #[arg(long, value_name = "REVISION|FOLDER")]
    base: Option<String>,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: PlanFormat,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    manifests: Manifests,
}

/// The manifests before and after a change.
struct Sides<'a> {
    new: &'a Sources,
    old: Option<(&'a Base, &'a Sources)>,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let project = args.shared.project()?;
    if !project.as_ref().is_some_and(Project::has_facts) {
        args.shared.require_cluster()?;
    }
    let top = [Path::new(".").join(project.as_ref().map_or(Path::new(""), |project| &project.folder))];
    let paths: &[PathBuf] = if args.paths.is_empty() { &top } else { &args.paths };
    let base = args.base.as_deref().map(|name| Base::open(name, paths)).transpose().context("unusable --base")?;
    let baseline_path = project.as_ref().and_then(|project| project.baseline.clone());
    let baseline = baseline_path.as_deref().map(read_baseline).transpose().context("unusable baseline")?;

    let mut session = args.shared.load_only(is_played, project)?;
    let is_deleted = |path: &&PathBuf| !path.exists() && base.as_ref().is_some_and(|base| base.has(path));
    let present: Vec<PathBuf> = paths.iter().filter(|path| !is_deleted(path)).cloned().collect();
    let new = ManuallyDrop::new(args.manifests.read(&present, &session, Deployers::Followed)?);
    let read_base =
        |session: &Session| base.as_ref().map(|base| base.read(paths, &args.manifests, session)).transpose();
    let old = ManuallyDrop::new(read_base(&session)?);
    let sides = Sides { new: &new, old: base.as_ref().zip(old.as_ref()) };

    let mut report = PlanReport { findings: session.report(&new, false, false)?, ..PlanReport::default() };
    if let Some((baseline, path)) = baseline.zip(baseline_path) {
        baseline.apply(&mut report.findings, &path);
    }
    report.findings.stale.clear();
    report.findings.needs_plan.clear();
    Baseline::of_findings(&old_findings(&sides, &session)?).drop_findings(&mut report.findings);
    report.findings.fold_objects();
    if old.as_ref().is_none_or(|old| old.files.iter().all(|file| file.manifests.is_empty())) {
        report.findings.errors.extend(new.no_objects(paths));
    }

    let keeps_deletions = sides.shows_deletions(&mut report.notes);
    let mut again: Option<Sources> = None;
    for (name, (files, old_files)) in sides.by_cluster(&session) {
        let old_files = sides.old.map(|_| old_files.as_slice());
        let mut changes = Changes::of(&files, old_files, session.facts_of(name.as_deref())?);
        if changes.may_be_random() {
            again = if again.is_some() { again } else { read_base(&session)? };
            let files: Vec<&ManifestFile> = again.iter().flat_map(|again| &again.files).collect();
            let is_here = |file: &&ManifestFile| name.iter().all(|name| file.is_for(name));
            let files: Vec<&ManifestFile> = files.into_iter().filter(is_here).collect();
            changes.drop_random(&Changes::of(&files, old_files, session.facts_of(name.as_deref())?));
        }
        changes.played.retain(|written| keeps_deletions || written.change.operation != Operation::Delete);
        play(changes, name, base.as_ref(), &mut session, &mut report)?;
    }

    if !matches!(args.output, PlanFormat::Text | PlanFormat::Json | PlanFormat::Markdown) {
        for note in report.all_notes(out.look.verbose) {
            output::note(note);
        }
    }
    let exit = Exit::of(report.has_failed(), !report.findings.all_errors().is_empty());
    report.write(args.output, out.look, out)?;
    Ok(exit)
}

/// What `validate` finds in the base, or without one, in the cluster's versions of the objects.
fn old_findings(sides: &Sides<'_>, session: &Session) -> anyhow::Result<Report> {
    if let Some((_, old)) = sides.old {
        return session.report(old, false, false);
    }
    let mut report = Report::default();
    for run in session.runs(&sides.new.files, false)? {
        for manifest in run.files.iter().flat_map(|file| &file.manifests) {
            let (type_meta, meta) = (&manifest.object.type_meta, &manifest.object.meta);
            let Some(stored) = run.cluster.copy_of(type_meta, &meta.namespace, &meta.name) else { continue };
            let verdict = judge(&run.context.request(&stored, Provenance::DRAFT), run.context.facts(run.cluster));
            report.rows.extend(verdict.findings.into_iter().map(|finding| Row::new(finding, stored.reference(), None)));
        }
    }
    Ok(report)
}

type Files<'a> = Vec<&'a ManifestFile>;

impl<'a> Sides<'a> {
    /// The new and the old files of each cluster.
    fn by_cluster(&self, session: &Session) -> BTreeMap<Option<Str>, (Files<'a>, Files<'a>)> {
        let mut all: BTreeMap<Option<Str>, (Files<'a>, Files<'a>)> = BTreeMap::new();
        for (name, files) in by_cluster(&self.new.files) {
            all.entry(name.cloned()).or_default().0 = files;
        }
        for (name, files) in by_cluster(self.old.map_or(&[], |(_, old)| &old.files)) {
            all.entry(name.cloned()).or_default().1 = files;
        }
        // Where the flags name one cluster for all, the files that name none are a part of the same change.
        if all.len() == 2 && all.keys().flatten().all(|name| session.has_facts_of_flags(name)) {
            let (new, old) = all.remove(&None).unwrap_or_default();
            for (own_new, own_old) in all.values_mut() {
                own_new.extend(&new);
                own_old.extend(&old);
            }
        }
        all
    }

    /// An object that is missing only because its file or its build has broken is not deleted.
    fn shows_deletions(&self, notes: &mut Vec<String>) -> bool {
        let Some((base, old)) = self.old else { return true };
        let known: BTreeSet<String> = old.unread().iter().map(|file| base.name_of(file)).collect();
        let broken: Vec<String> = self.new.unread().into_iter().filter(|file| !known.contains(file)).collect();
        if !broken.is_empty() {
            notes.push(format!("no deletion is played, since {} cannot be read or built", listed(&broken)));
        }
        broken.is_empty()
    }
}

/// Adds the plan of one cluster to the report.
fn play(
    Changes { played, not_played, errors }: Changes<'_>,
    name: Option<Str>,
    base: Option<&Base>,
    session: &mut Session,
    report: &mut PlanReport,
) -> anyhow::Result<()> {
    fn of<T>(cluster: &Option<Str>, item: T) -> Of<T> {
        Of { cluster: cluster.clone(), item }
    }
    let has_flags = session.cluster.nodes.are_known();
    let is_only_cluster = session.project.as_ref().is_none_or(|project| project.clusters.is_empty());
    let (context, cluster) = session.for_a_simulation(name.as_deref())?;
    report.not_played.extend(not_played.into_iter().map(|(object, why)| of(&name, (object, why.to_string()))));
    if !cluster.nodes.are_known() {
        if is_only_cluster && !has_flags {
            bail!("the cluster's nodes are not known; pass --live, or a snapshot that has them");
        }
        let why = || String::from("the nodes of its cluster are not known");
        report.not_played.extend(played.iter().map(|written| of(&name, (written.change.object.reference(), why()))));
        return Ok(());
    }
    if cluster.coverage.withholds(Kind::Pod) {
        bail!("the cluster's pods are not known; pass --live, or a snapshot that has them");
    }
    report.findings.errors.extend(errors);
    let whose = name.as_ref().map_or("the cluster".into(), |name| format!("the cluster {}", quoted(name)));
    if !cluster.coverage.knows(Kind::Pod) && !played.is_empty() {
        report.notes.push(format!("the files of {whose} hold no pod, so its nodes are taken as empty"));
    }

    progress::show("playing the change");
    let changes: Vec<Change> = played.iter().map(|written| written.change.clone()).collect();
    let mut places = Places { played: &played, base, locator: None, known: HashMap::default() };
    let plan = match plan(&changes, cluster, context) {
        Ok(plan) => plan,
        Err(TooManyPods { change }) => {
            let at = places.of(&Cause { change, field: FieldPath::of("spec.replicas") }).and_then(|it| it.location);
            let cause = format!("the change adds more than the limit of {MAX_NEW_PODS} pods");
            let file = at.as_ref().map_or("", |at| &at.file);
            bail!(FileError { line: at.as_ref().map(|at| at.span.start.line), ..FileError::new(file.as_ref(), cause) });
        }
    };
    let objects: Vec<Cause> = (0..played.len()).map(|change| Cause { change, field: FieldPath::default() }).collect();
    places.prepare(objects.iter().chain(plan.harms.iter().flat_map(|harm| &harm.caused_by)));
    for (object, written) in objects.iter().zip(&played) {
        let edit = places.of(object);
        report.changes.extend(edit.map(|edit| of(&name, (edit, written.change.operation))));
    }
    for harm in plan.harms {
        let edits: Vec<Edit> = harm.caused_by.iter().filter_map(|cause| places.of(cause)).collect();
        report.workloads.push(of(&name, (harm, edits)));
    }
    report.pools.extend(plan.pools.into_iter().map(|pool| of(&name, pool)));
    if !plan.has_tried_other_orders {
        report.notes.push(format!("the change to {whose} is so large that it was played in one order only"));
    }
    Ok(())
}

/// Finds the lines of edits, each once.
struct Places<'a> {
    played: &'a [Written<'a>],
    base: Option<&'a Base>,
    /// For the file that was last asked about.
    locator: Option<(&'a ManifestFile, Locator<'a>)>,
    known: HashMap<(usize, FieldPath), Edit>,
}

impl Places<'_> {
    /// Looks them all up in the order of the files, so that a document with thousands of objects is parsed once.
    fn prepare<'c>(&mut self, causes: impl Iterator<Item = &'c Cause>) {
        let mut causes: Vec<&Cause> = causes.collect();
        causes.sort_by_key(|cause| self.played.get(cause.change).map(|written| std::ptr::from_ref(written.manifest)));
        for cause in causes {
            self.of(cause);
        }
    }

    fn of(&mut self, Cause { change, field }: &Cause) -> Option<Edit> {
        let Written { file, manifest, .. } = self.played.get(*change)?;
        let locate = || {
            self.locator.take_if(|(known, _)| !std::ptr::eq(*known, *file));
            let (_, locator) = self.locator.get_or_insert_with(|| (file, Locator::new(file)));
            let mut location = locator.locate(manifest, &[Place::offending(field.clone())]);
            if let Some((location, base)) = location.as_mut().zip(self.base) {
                location.file = base.name_of(&location.file);
                location.rendered = None;
            }
            Edit { object: manifest.object.reference(), field: field.to_string(), location: location.map(Rc::new) }
        };
        Some(self.known.entry((*change, field.clone())).or_insert_with(locate).clone())
    }
}
