//! The flags that several commands share.
//!
//! A doc comment on one of the `clap::Args` structs would become a command's help text, so those have plain ones.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use clap::ValueEnum;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use super::output::{self, Output};
use super::session::{FactsSource, Session};
use super::{Exit, progress};
use crate::index::Cluster;
use crate::input::{Excludes, STDIN};
use crate::load::Connection;
use crate::manifest::ReadOptions;
use crate::model::Version;
use crate::project::{FailOn, Project, ProjectCluster};
use crate::report::{Format, Report, text};
use crate::repository::{self, Query, Sources};
use crate::templating::{DEFAULT_TIMEOUT_SECONDS, Overrides, Piped, Rendering};
use crate::text::{Str, count, unknown_name};

/// The formats of output that holds no list of findings.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Plain {
    Text,
    Json,
}

// Where the policy and the facts come from, and who asks.
#[derive(Default, clap::Args)]
pub struct Shared {
    /// A policy file, a folder or builtin:NAME, laid over the default and the project's (repeatable)
    #[arg(long, value_name = "PATH")]
    pub policy: Vec<PathBuf>,
    /// Cluster facts, from `berth snapshot` or `kubectl get -o yaml` (repeatable)
    #[arg(long, value_name = "PATH", conflicts_with_all = ["live", "kubeconfig", "context"])]
    cluster: Vec<PathBuf>,
    /// Leave out the files and folders that match, also inside a folder of --cluster (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub(super) exclude: Vec<String>,
    #[command(flatten)]
    project: ProjectChoice,
    /// Read the facts from the current cluster
    #[arg(long)]
    live: bool,
    /// The kubeconfig to use; implies --live
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use; implies --live
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The version of Kubernetes to predict for, and to build charts for [default: the cluster's]
    #[arg(long, value_name = "VERSION")]
    pub(super) kubernetes_version: Option<Version>,
    /// The namespace of manifests that name none; for `audit`, `what-if` and `--pending`, the only one to report on
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// Look in all namespaces, which reports on a cluster do anyway; it wins over --namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Judge as if this user had sent the request
    #[arg(long = "as", value_name = "USER")]
    pub(super) user: Option<Str>,
    /// A group of that user (repeatable)
    #[arg(long = "as-group", value_name = "GROUP")]
    pub(super) groups: Vec<Str>,
    /// The date by which overrides expire, as YYYY-MM-DD or RFC 3339 [default: today, UTC]
    #[arg(long, value_name = "DATE", value_parser = parse_time)]
    pub(super) now: Option<Timestamp>,
    #[arg(from_global)]
    pub(super) verbose: bool,
}

// Which project file is read.
#[derive(Default, clap::Args)]
pub struct ProjectChoice {
    /// The project file [default: berth.yaml, here or above in the repository]
    #[arg(long, value_name = "FILE", overrides_with = "no_project")]
    project: Option<PathBuf>,
    /// Read no project file
    #[arg(long, overrides_with = "project")]
    no_project: bool,
}

impl ProjectChoice {
    pub fn read(&self) -> anyhow::Result<Option<Project>> {
        let path = if self.no_project { None } else { self.project.clone().or_else(Project::find) };
        path.as_deref().map(Project::read).transpose().context("invalid project")
    }
}

/// Reads the value of `--now`.
pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let midnight = || Offset::UTC.to_timestamp(text.parse::<Date>().ok()?.into()).ok();
    text.parse().ok().or_else(midnight).ok_or("write it as YYYY-MM-DD")
}

impl Shared {
    fn is_live(&self) -> bool {
        self.live || self.kubeconfig.is_some() || self.context.is_some()
    }

    /// The only namespace to report on.
    pub fn scope(&self) -> Option<&str> {
        if self.all_namespaces { None } else { self.namespace.as_deref() }
    }

    /// Like `scope`. A mistyped namespace is an error, since a report on it would look clean.
    pub fn scope_in(&self, cluster: &Cluster) -> anyhow::Result<Option<&str>> {
        let Some(name) = self.scope() else { return Ok(None) };
        let known = cluster.namespaces();
        if !known.contains(name) {
            bail!(unknown_name("namespace", name, known));
        }
        Ok(Some(name))
    }

    pub fn has_cluster(&self) -> bool {
        self.is_live() || !self.cluster.is_empty()
    }

    /// Fails unless a cluster was named.
    pub fn require_cluster(&self) -> anyhow::Result<&Self> {
        if !self.has_cluster() {
            bail!("this needs a cluster: pass --live, or --cluster with a snapshot");
        }
        Ok(self)
    }

    /// The project file that applies, if any.
    pub fn project(&self) -> anyhow::Result<Option<Project>> {
        self.project.read()
    }

    /// Where the flags say that the facts are.
    pub(super) fn facts(&self) -> FactsSource {
        if self.is_live() { self.live_in(self.context.clone()) } else { FactsSource::Files(self.cluster.clone()) }
    }

    fn live_in(&self, context: Option<String>) -> FactsSource {
        FactsSource::Live(Connection { kubeconfig: self.kubeconfig.clone(), context })
    }

    /// Where the facts of a project's cluster are; `None` if the flags name one cluster for all.
    pub(super) fn facts_of(&self, cluster: &ProjectCluster, project: &Project) -> Option<FactsSource> {
        match &cluster.context {
            Some(context) if self.reads_contexts_of(project) => Some(self.live_in(Some(context.clone()))),
            _ if self.has_cluster() && !self.reads_contexts_of(project) => None,
            _ => Some(FactsSource::Files(cluster.facts.clone())),
        }
    }

    /// Whether `--live` means the contexts that the project names, and not the current one.
    pub(super) fn reads_contexts_of(&self, project: &Project) -> bool {
        self.is_live() && self.context.is_none() && project.clusters.iter().any(|cluster| cluster.context.is_some())
    }
}

// How manifests are read and judged.
#[derive(clap::Args)]
pub struct Manifests {
    /// Judge each object as an update of its namesake in the cluster, so that only what is new is denied
    #[arg(long)]
    pub as_update: bool,
    /// A values file for every chart (repeatable; the last wins)
    #[arg(long, value_name = "FILE", conflicts_with = "no_render")]
    values: Vec<PathBuf>,
    /// A value for every chart, as Helm takes it (repeatable)
    #[arg(long, value_name = "KEY=VALUE", conflicts_with = "no_render")]
    set: Vec<String>,
    #[command(flatten)]
    render: Render,
    /// Stop a build that takes longer
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT_SECONDS)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    render_timeout: u32,
}

// Whether Helm and Kustomize are run.
#[derive(clap::Args)]
pub struct Render {
    /// Make it an error if helm or kustomize (or kubectl) is needed and not on PATH
    #[arg(long, overrides_with = "no_render")]
    render: bool,
    /// Build no chart or kustomization; their values and patches are judged by their shape
    #[arg(long, overrides_with = "render")]
    no_render: bool,
}

impl Render {
    pub fn rendering(&self) -> Rendering {
        match (self.render, self.no_render) {
            (true, _) => Rendering::Required,
            (false, true) => Rendering::Off,
            (false, false) => Rendering::WherePossible,
        }
    }
}

/// What a command does with an Application or a HelmRelease.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deployers {
    Followed,
    /// For a command that prints what it is given.
    LeftAlone,
}

/// What differs between the working tree and the base of a change.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub project: Option<&'a Project>,
    pub excludes: &'a Excludes,
    /// Where this side has a file of `--values`.
    pub values: &'a dyn Fn(&Path) -> PathBuf,
}

impl Manifests {
    /// Reads files and folders for a session, and builds what they deploy.
    pub fn read(&self, paths: &[PathBuf], session: &Session, deployers: Deployers) -> anyhow::Result<Sources> {
        let side = Side { project: session.project.as_ref(), excludes: &session.excludes, values: &Path::to_owned };
        self.read_side(paths, side, session, deployers)
    }

    /// Like `read`, for either side of a change.
    pub fn read_side(
        &self,
        paths: &[PathBuf],
        side: Side<'_>,
        session: &Session,
        deployers: Deployers,
    ) -> anyhow::Result<Sources> {
        let values: Vec<PathBuf> = self.values.iter().map(|file| (side.values)(file)).collect();
        if paths.iter().any(|path| path == Path::new(STDIN)) && std::io::stdin().is_terminal() {
            progress::hide();
        } else {
            progress::show("reading and building the manifests");
        }
        let mut sources = repository::read(&Query {
            paths,
            excludes: side.excludes,
            options: ReadOptions { namespace: &session.namespace, custom: &session.custom },
            rendering: self.render.rendering(),
            timeout_seconds: self.render_timeout,
            overrides: &Overrides::read(&values, &self.set).context("unusable values")?,
            project: side.project,
            follows: deployers == Deployers::Followed,
            version_of: &|cluster| session.version_of(cluster),
        });
        if let Some(piped) = sources.files.iter_mut().find(|file| file.path == Path::new(STDIN)) {
            piped.source_map = Some(Arc::new(Piped::default()));
        }
        progress::show(format_args!("judging {}", count(sources.files.len(), "file")));
        Ok(sources)
    }
}

// How findings are reported.
#[derive(clap::Args)]
pub struct Findings {
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
    /// The mildest action that makes the exit code 1 [default: deny; for `validate`, the project's]
    #[arg(long, value_name = "ACTION")]
    fail_on: Option<FailOn>,
}

impl Findings {
    /// Also gives the exit code that the report calls for.
    pub fn print(&self, report: &Report, of_project: Option<FailOn>, out: &mut Output) -> anyhow::Result<Exit> {
        let fail_on = self.fail_on.or(of_project).unwrap_or(FailOn::Deny).action();
        // These formats have no place for what was not judged.
        if !matches!(self.output, Format::Text | Format::Json | Format::Markdown) {
            for note in text::notes(report, out.look.verbose).into_iter().chain(report.coverage.summary()) {
                output::note(note);
            }
        }
        report.write(self.output, fail_on, out.look, out)?;
        Ok(Exit::of(report.rows.iter().any(|row| row.action >= fail_on), !report.all_errors().is_empty()))
    }
}
