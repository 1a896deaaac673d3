//! What a command judges with: the policy and the facts, and those of each cluster of the project.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use jiff::Timestamp;

use super::args::Shared;
use super::{output, progress};
use crate::engine::RunContext;
use crate::index::Cluster;
use crate::input::{Excludes, load_policy};
use crate::load::{Api, Connection, Loaded, Purpose, load, read_snapshots};
use crate::manifest::ManifestFile;
use crate::model::{Kind, User, Version, WorkloadKind};
use crate::policy::Policy;
use crate::project::Project;
use crate::report::{Coverage, Report};
use crate::repository::Sources;
use crate::run::Run;
use crate::text::{Str, quoted};

pub struct Session {
    pub project: Option<Project>,
    /// For what is not deployed to a cluster of the project.
    pub policy: Policy,
    /// Freeing 150,000 pods just before the process ends would only cost time.
    pub cluster: ManuallyDrop<Cluster>,
    /// The custom kinds that any of the policies declares.
    pub custom: Vec<WorkloadKind>,
    pub excludes: Excludes,
    pub user: User,
    pub now: Timestamp,
    /// For manifests that name none.
    pub namespace: String,
    declared: BTreeMap<Str, Declared>,
    loader: FactsLoader,
}

/// A cluster of the project.
struct Declared {
    policy: Policy,
    version: Option<Version>,
    /// `None` if the flags name one cluster for all.
    source: Option<FactsSource>,
    /// Read only if anything is judged against it.
    facts: OnceCell<Result<ManuallyDrop<Cluster>, String>>,
}

pub enum FactsSource {
    Files(Vec<PathBuf>),
    Live(Connection),
}

struct FactsLoader {
    /// Of `--exclude`.
    excludes: Excludes,
    verbose: bool,
    /// Says which kinds are listed from a live cluster.
    is_needed: fn(Kind) -> bool,
}

impl FactsLoader {
    /// Also gives the namespace that kubectl would use.
    fn load(&self, source: &FactsSource, custom: &[WorkloadKind]) -> anyhow::Result<(ManuallyDrop<Cluster>, String)> {
        let mut progress = |source: &str, count: usize| progress::show(format_args!("loading {source}: {count}"));
        let (loaded, namespace) = match source {
            FactsSource::Live(connection) => {
                tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                    let api = Api::connect(connection, Purpose::Command).await?;
                    // Not sooner, since a credential plugin may ask for a password.
                    progress::show("asking the API server");
                    anyhow::Ok((
                        load(&api, self.is_needed, custom, &mut progress).await?,
                        api.client.default_namespace().to_owned(),
                    ))
                })?
            }
            FactsSource::Files(paths) => {
                progress::show("reading the cluster");
                let loaded = read_snapshots(paths, &self.excludes, custom, &mut progress);
                (loaded.context("unusable snapshot")?, "default".into())
            }
        };
        let Loaded { cluster, warnings, notes, .. } = loaded;
        for warning in warnings {
            output::warning(warning);
        }
        if self.verbose {
            for note in notes {
                output::note(note);
            }
        }
        progress::show("judging");
        Ok((ManuallyDrop::new(cluster), namespace))
    }
}

impl Shared {
    /// For a command on one cluster. Of the project, only its policy counts.
    pub fn load(&self) -> anyhow::Result<Session> {
        let policy = self.policy_over(self.project()?.as_ref().map_or(&[], |project| &project.policy))?;
        let custom = policy.workload_kinds().to_vec();
        self.load_with(policy, custom)
    }

    /// For a policy that has been read, and without the project. Objects of the `custom` kinds are facts too.
    pub fn load_with(&self, policy: Policy, custom: Vec<WorkloadKind>) -> anyhow::Result<Session> {
        self.session(policy, custom, &self.facts(), |_| true)
    }

    /// For a command on manifests, each of which goes with its cluster of the project.
    pub fn load_for(&self, project: Option<Project>) -> anyhow::Result<Session> {
        self.load_only(|_| true, project)
    }

    /// Like `load_for`, for a command that can do with a role for fewer kinds.
    pub fn load_only(&self, is_needed: fn(Kind) -> bool, project: Option<Project>) -> anyhow::Result<Session> {
        let policy = self.policy_over(project.as_ref().map_or(&[], |project| &project.policy))?;
        let mut custom = policy.workload_kinds().to_vec();
        let Some(project) = project else { return self.session(policy, custom, &self.facts(), is_needed) };

        let mut declared = BTreeMap::new();
        for cluster in &project.clusters {
            let policy = self.policy_over(&[project.policy.as_slice(), &cluster.policy].concat())?;
            add_kinds(&mut custom, &policy);
            let (version, source) = (self.kubernetes_version.or(cluster.version), self.facts_of(cluster, &project));
            declared.insert(cluster.name.clone(), Declared { policy, version, source, facts: OnceCell::new() });
        }
        let facts = if self.reads_contexts_of(&project) { FactsSource::Files(Vec::new()) } else { self.facts() };
        let session = self.session(policy, custom, &facts, is_needed)?;
        let excludes = session.excludes.and_below(&project.folder, project.excluded.clone());
        Ok(Session { project: Some(project), declared, excludes, ..session })
    }

    fn policy_over(&self, beneath: &[PathBuf]) -> anyhow::Result<Policy> {
        load_policy(&[beneath, &self.policy].concat()).context("invalid policy")
    }

    fn session(
        &self,
        policy: Policy,
        custom: Vec<WorkloadKind>,
        facts: &FactsSource,
        is_needed: fn(Kind) -> bool,
    ) -> anyhow::Result<Session> {
        let excludes = Excludes::new(&self.exclude).context("invalid --exclude")?;
        let loader = FactsLoader { excludes: excludes.clone(), verbose: self.verbose, is_needed };
        let (mut cluster, namespace) = loader.load(facts, &custom)?;
        cluster.features.state_version(self.kubernetes_version);
        Ok(Session {
            project: None,
            policy,
            cluster,
            custom,
            excludes,
            user: User { username: self.user.clone().unwrap_or_default(), groups: self.groups.clone() },
            now: self.now.unwrap_or_else(Timestamp::now),
            namespace: self.namespace.clone().unwrap_or(namespace),
            declared: BTreeMap::new(),
            loader,
        })
    }
}

/// Objects are read once for several policies. Where two declare a kind, the first says where its templates are.
pub fn add_kinds(kinds: &mut Vec<WorkloadKind>, policy: &Policy) {
    for kind in policy.workload_kinds() {
        if !kinds.iter().any(|other| other.is(&kind.group, &kind.kind)) {
            kinds.push(kind.clone());
        }
    }
}

/// The files under each cluster that they are deployed to, and under `None` those that name none.
pub fn by_cluster(files: &[ManifestFile]) -> BTreeMap<Option<&Str>, Vec<&ManifestFile>> {
    let mut by_cluster: BTreeMap<Option<&Str>, Vec<&ManifestFile>> = BTreeMap::new();
    for file in files {
        let clusters = &file.destination.clusters;
        for name in clusters.iter().map(Some).chain(clusters.is_empty().then_some(None)) {
            by_cluster.entry(name).or_default().push(file);
        }
    }
    by_cluster
}

impl Session {
    pub fn context(&self) -> RunContext<'_> {
        RunContext::new(&self.policy, &self.user, self.now)
    }

    /// The facts of a cluster of the project. Any other name gets those of the flags.
    pub fn facts_of(&self, name: Option<&str>) -> anyhow::Result<&Cluster> {
        let declared = name.and_then(|name| self.declared.get_key_value(name));
        let Some((name, Declared { source: Some(source), facts, version, .. })) = declared else {
            return Ok(&self.cluster);
        };
        let load = || {
            let (mut cluster, _) = self.loader.load(source, &self.custom).map_err(|error| format!("{error:#}"))?;
            cluster.features.state_version(*version);
            Ok(cluster)
        };
        facts.get_or_init(load).as_deref().map_err(|error| anyhow!("cluster {}: {error}", quoted(name)))
    }

    /// Whether a cluster of the project has no facts of its own, and gets those that the flags name.
    pub fn has_facts_of_flags(&self, name: &str) -> bool {
        self.declared.get(name).is_none_or(|declared| declared.source.is_none())
    }

    /// Like `facts_of`, to be edited, and with the cluster's policy.
    pub fn for_a_simulation(&mut self, name: Option<&str>) -> anyhow::Result<(RunContext<'_>, &mut Cluster)> {
        self.facts_of(name)?;
        let (policy, own) = match name.and_then(|name| self.declared.get_mut(name)) {
            Some(Declared { policy, facts, .. }) => (&*policy, facts.get_mut().and_then(|facts| facts.as_mut().ok())),
            None => (&self.policy, None),
        };
        Ok((RunContext::new(policy, &self.user, self.now), own.unwrap_or(&mut self.cluster)))
    }

    /// Facts that cannot be read are reported when they are needed for judging.
    pub fn version_of(&self, name: Option<&str>) -> Option<Version> {
        name.and_then(|name| self.declared.get(name)?.version).or_else(|| self.facts_of(name).ok()?.features.version())
    }

    /// One run for each cluster that the files are deployed to, after one for the files that name none.
    pub fn runs<'a>(&'a self, files: &'a [ManifestFile], as_update: bool) -> anyhow::Result<Vec<Run<'a>>> {
        let mut runs = Vec::new();
        for (name, files) in by_cluster(files) {
            let policy =
                name.and_then(|name| self.declared.get(name)).map_or(&self.policy, |declared| &declared.policy);
            let mut run = Run::new(
                RunContext { policy, ..self.context() },
                self.facts_of(name.map(Str::as_str))?,
                files,
                as_update,
            );
            run.cluster_name = name;
            runs.push(run);
        }
        Ok(runs)
    }

    /// Judges all sources. `lists_clean` also records the objects that have no finding.
    pub fn report(&self, sources: &Sources, as_update: bool, lists_clean: bool) -> anyhow::Result<Report> {
        let coverage = Coverage { builds: sources.builds.clone() };
        let mut report = Report { rules: self.policy.rules.clone(), coverage, ..Report::default() };
        for run in self.runs(&sources.files, as_update)? {
            report.merge(run.report(lists_clean));
        }
        report.drop_repeats();
        Ok(report)
    }
}
