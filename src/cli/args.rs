//! The flags that several commands share, and what they load.
//!
//! A doc comment on one of the `clap::Args` structs would become a command's help text, so those have plain ones.

use std::io::IsTerminal;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::ValueEnum;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use super::output::{self, Output};
use super::{Exit, progress};
use crate::engine::RunContext;
use crate::index::Cluster;
use crate::input::{Excludes, STDIN, load_policy};
use crate::load::{Api, Connection, Loaded, Purpose, load, read_snapshots};
use crate::manifest::{ManifestFile, ReadOptions, read_files};
use crate::model::{User, WorkloadKind};
use crate::policy::{Action, Policy};
use crate::report::{Format, Report, text};
use crate::run::Run;
use crate::templating::{DEFAULT_TIMEOUT_SECONDS, Overrides, Piped, RenderOptions, build_and_read};
use crate::text::{Str, count, unknown_name};

/// The formats of output that holds no list of findings.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Plain {
    Text,
    Json,
}

// Where the policy and the facts come from, and who asks.
#[derive(clap::Args)]
pub struct Shared {
    /// A policy file or folder, laid over the built-in default (repeatable)
    #[arg(long, value_name = "PATH")]
    pub policy: Vec<PathBuf>,
    /// Cluster facts, from `berth snapshot` or `kubectl get -o yaml` (repeatable)
    #[arg(long, value_name = "PATH", conflicts_with_all = ["live", "kubeconfig", "context"])]
    cluster: Vec<PathBuf>,
    /// Leave out the files and folders that match, also inside a folder of --cluster (repeatable)
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Read the facts from the current cluster
    #[arg(long)]
    live: bool,
    /// The kubeconfig to use; implies --live
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use; implies --live
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The namespace of manifests that name none; for `audit`, `what-if` and `--pending`, the only one to report on
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// Look in all namespaces, which reports on a cluster do anyway; it wins over --namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Judge as if this user had sent the request
    #[arg(long = "as", value_name = "USER")]
    user: Option<Str>,
    /// A group of that user (repeatable)
    #[arg(long = "as-group", value_name = "GROUP")]
    groups: Vec<Str>,
    /// The date by which overrides expire, as YYYY-MM-DD or RFC 3339 [default: today, UTC]
    #[arg(long, value_name = "DATE", value_parser = parse_time)]
    now: Option<Timestamp>,
    #[arg(from_global)]
    verbose: bool,
}

/// Reads the value of `--now`.
pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let midnight = || Offset::UTC.to_timestamp(text.parse::<Date>().ok()?.into()).ok();
    text.parse().ok().or_else(midnight).ok_or("write it as YYYY-MM-DD")
}

/// All that a command judges with.
pub struct Session {
    pub policy: Policy,
    excludes: Excludes,
    /// Freeing 150,000 pods just before the process ends would only cost time.
    pub cluster: ManuallyDrop<Cluster>,
    pub user: User,
    pub now: Timestamp,
    /// For manifests that name none.
    pub namespace: String,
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

    /// Reads the policy and the cluster.
    pub fn load(&self) -> anyhow::Result<Session> {
        let policy = load_policy(&self.policy).context("invalid policy")?;
        let custom = policy.workload_kinds().to_vec();
        self.load_with(policy, &custom)
    }

    /// Like `load`, for a policy that has been read. Objects of the `custom` kinds are facts too.
    pub fn load_with(&self, policy: Policy, custom: &[WorkloadKind]) -> anyhow::Result<Session> {
        let excludes = Excludes::new(&self.exclude).context("invalid --exclude")?;
        let mut progress = |source: &str, count: usize| progress::show(format_args!("loading {source}: {count}"));
        let (loaded, namespace) = if self.is_live() {
            let connection = Connection { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() };
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                let api = Api::connect(&connection, Purpose::Command).await?;
                // Not sooner, since a credential plugin may ask for a password.
                progress::show("asking the API server");
                anyhow::Ok((load(&api, custom, &mut progress).await?, api.client.default_namespace().to_owned()))
            })?
        } else {
            progress::show("reading the cluster");
            let loaded = read_snapshots(&self.cluster, &excludes, custom, &mut progress);
            (loaded.context("unusable snapshot")?, "default".into())
        };
        let Loaded { cluster, warnings, notes } = loaded;
        for warning in warnings {
            output::warning(warning);
        }
        if self.verbose {
            for note in notes {
                output::note(note);
            }
        }
        progress::show("judging");
        Ok(Session {
            policy,
            excludes,
            cluster: ManuallyDrop::new(cluster),
            user: User { username: self.user.clone().unwrap_or_default(), groups: self.groups.clone() },
            now: self.now.unwrap_or_else(Timestamp::now),
            namespace: self.namespace.clone().unwrap_or(namespace),
        })
    }
}

impl Session {
    pub fn context(&self) -> RunContext<'_> {
        RunContext::new(&self.policy, &self.user, self.now)
    }

    /// Judges these files against the session's cluster.
    pub fn run<'a>(&'a self, files: &'a [ManifestFile], as_update: bool) -> Run<'a> {
        Run::new(self.context(), &self.cluster, files, as_update)
    }
}

// How manifests are read and judged.
#[derive(clap::Args)]
pub struct Manifests {
    /// Judge each object as an update of its namesake in the cluster, so that only what is new is denied
    #[arg(long)]
    pub as_update: bool,
    /// Build the charts and kustomizations with the helm and kustomize (or kubectl) on PATH, and judge their output
    #[arg(long)]
    render: bool,
    /// A values file for every chart (repeatable; the last wins)
    #[arg(long, value_name = "FILE", requires = "render")]
    values: Vec<PathBuf>,
    /// A value for every chart, as Helm takes it (repeatable)
    #[arg(long, value_name = "KEY=VALUE", requires = "render")]
    set: Vec<String>,
    /// Stop a build that takes longer
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT_SECONDS, requires = "render")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    render_timeout: u32,
}

impl Manifests {
    /// Reads files and folders for a session.
    pub fn read(&self, paths: &[PathBuf], session: &Session) -> anyhow::Result<Vec<ManifestFile>> {
        self.read_with(paths, session, session.policy.workload_kinds())
    }

    /// Like `read`, with other `custom` kinds than those of the session's policy.
    pub fn read_with(
        &self,
        paths: &[PathBuf],
        session: &Session,
        custom: &[WorkloadKind],
    ) -> anyhow::Result<Vec<ManifestFile>> {
        let options = &ReadOptions { namespace: &session.namespace, custom };
        let excludes = &session.excludes;
        if paths.iter().any(|path| path == Path::new(STDIN)) && std::io::stdin().is_terminal() {
            progress::hide();
        } else {
            progress::show(if self.render { "building and reading the manifests" } else { "reading the manifests" });
        }
        let mut files = if self.render {
            let overrides = Overrides::read(&self.values, &self.set).context("unusable values")?;
            build_and_read(paths, excludes, options, &RenderOptions::new(overrides, self.render_timeout))
        } else {
            read_files(paths, excludes, options)
        };
        if let Some(piped) = files.iter_mut().find(|file| file.path == Path::new(STDIN)) {
            piped.source_map = Some(Box::<Piped>::default());
        }
        progress::show(format_args!("judging {}", count(files.len(), "file")));
        Ok(files)
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FailOn {
    Deny,
    Warn,
}

impl FailOn {
    pub fn action(self) -> Action {
        match self {
            Self::Deny => Action::Deny,
            Self::Warn => Action::Warn,
        }
    }
}

// How findings are reported.
#[derive(clap::Args)]
pub struct Findings {
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
    /// The mildest action that makes the exit code 1
    #[arg(long, value_name = "ACTION", default_value = "deny")]
    fail_on: FailOn,
}

impl Findings {
    /// Also gives the exit code that the report calls for.
    pub fn print(&self, report: &Report, out: &mut Output) -> anyhow::Result<Exit> {
        let fail_on = self.fail_on.action();
        // These formats have no place for what was not judged.
        if !matches!(self.output, Format::Text | Format::Json) {
            for note in text::notes(report, out.look.verbose) {
                output::note(note);
            }
        }
        report.write(self.output, fail_on, out.look, out)?;
        Ok(Exit::of(report.rows.iter().any(|row| row.action >= fail_on), !report.errors.is_empty()))
    }
}
