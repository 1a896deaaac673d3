//! Judges a set of manifest files, each with the others as facts. It is the core of `validate`, and of every other
//! command that reads manifests.

mod changes;
mod needs_plan;
mod policy_test;

use std::borrow::Cow;
use std::path::Path;

pub use changes::{Changes, Written};
pub use policy_test::{CaseResult, PolicyTests, TestResults};

use self::needs_plan::needs_plan;
use crate::admission::{Completeness, Provenance, admit};
use crate::check::Skipped;
use crate::engine::{Case, Request, RunContext, Verdict, judge};
use crate::facts::{Facts, Siblings};
use crate::index::Cluster;
use crate::input::display_name;
use crate::manifest::{Locator, Manifest, ManifestFile, ManifestRole, SkipReason, map_in_order};
use crate::model::{Kind, Object, TypeMeta};
use crate::report::{Report, Row};
use crate::text::Str;

/// Files to be judged together.
pub struct Run<'a> {
    pub context: RunContext<'a>,
    pub cluster: &'a Cluster,
    /// The project's name for the cluster.
    pub cluster_name: Option<&'a Str>,
    pub files: Vec<&'a ManifestFile>,
    /// Each object is judged as an update of the cluster's object with the same name.
    as_update: bool,
    /// The manifests that bear on others, each with its file.
    siblings: Vec<(&'a Path, Cow<'a, Object>)>,
}

/// A run whose manifests are indexed, and so ready to be judged.
pub struct IndexedRun<'a> {
    run: &'a Run<'a>,
    siblings: Siblings<'a>,
}

/// What is said of one manifest.
pub struct Judged {
    pub rows: Vec<Row>,
    pub skipped: Skipped,
}

impl<'a> Run<'a> {
    pub fn new(
        context: RunContext<'a>,
        cluster: &'a Cluster,
        files: impl IntoIterator<Item = &'a ManifestFile>,
        as_update: bool,
    ) -> Self {
        let files: Vec<&ManifestFile> = files.into_iter().collect();
        let mut siblings = Vec::new();
        for file in &files {
            for Manifest { object, completeness, .. } in &file.manifests {
                let (kind, namespace, name) = object.identity();
                // A Node manifest does not create a machine, so it is not a fact.
                let is_a_fact = (kind.is_cluster_fact() && kind != Kind::Node) || kind == Kind::Service;
                let is_known = match completeness {
                    Completeness::Whole => true,
                    Completeness::AllButVariables => kind != Kind::Namespace,
                    Completeness::Patch | Completeness::Fields | Completeness::Values => false,
                };
                if is_a_fact && is_known {
                    siblings.push((file.key(), as_stored(object, context, cluster)));
                } else if kind.is_pool() {
                    // A patched pool is treated as unknown, since the pool without its patch would mislead.
                    siblings.push((file.key(), Cow::Owned(Object::named(kind, namespace, name))));
                }
            }
        }
        Self { context, cluster, cluster_name: None, files, as_update, siblings }
    }

    /// Indexes the manifests as facts for each other.
    pub fn indexed(&self) -> IndexedRun<'_> {
        let siblings: Vec<(&Path, &Object)> = self.siblings.iter().map(|(path, object)| (*path, &**object)).collect();
        let sites =
            self.files.iter().filter_map(|file| Some((file.key(), file.destination.site.as_deref()?))).collect();
        let mut siblings = Siblings::new(&siblings, sites);
        for file in &self.files {
            for manifest in &file.manifests {
                let namespace = manifest.object.meta.namespace.as_str();
                siblings.operated.extend(manifest.operated.as_deref());
                if manifest.object.brings_a_claim_template() {
                    siblings.unnamed_kinds.insert(Kind::ResourceClaimTemplate);
                }
                if manifest.is_unfinished_workload() {
                    siblings.patched.insert(namespace);
                } else if let Some(build) = file.build().filter(|_| manifest.object.pods().next().is_some()) {
                    siblings.built_workloads.insert((build, namespace));
                }
            }
        }
        IndexedRun { run: self, siblings }
    }

    /// Judges every manifest. `lists_clean` also records the objects that have no finding.
    pub fn report(&self, lists_clean: bool) -> Report {
        let indexed = self.indexed();
        let mut report = Report { rules: self.context.policy.rules.clone(), ..Report::default() };
        for of_file in map_in_order(&self.files, |file| indexed.report_on(file, lists_clean)) {
            report.merge(of_file);
        }
        report.drop_repeats();
        report
    }
}

/// An object as the cluster will hold it. Mutations change a Namespace, but only the pods of a workload.
fn as_stored<'a>(object: &'a Object, context: RunContext<'_>, cluster: &Cluster) -> Cow<'a, Object> {
    if object.kind() != Kind::Namespace {
        return Cow::Borrowed(object);
    }
    let request = context.request(object, Provenance::DRAFT);
    let case = Case::new(&request, context.facts(cluster));
    Cow::Owned(admit(&case.context()).object.into_owned())
}

impl IndexedRun<'_> {
    /// What a manifest in this file sees.
    pub fn facts<'f>(&'f self, file: &'f ManifestFile) -> Facts<'f> {
        Facts { siblings: Some((&self.siblings, file.key())), ..self.run.context.facts(self.run.cluster) }
    }

    /// Calls `work` with the request that applying a manifest would make.
    pub fn with_request<T>(&self, manifest: &Manifest, work: impl FnOnce(&Request<'_>) -> T) -> T {
        let Run { context, cluster, as_update, .. } = *self.run;
        let Object { type_meta, meta, .. } = &manifest.object;
        let old = if as_update { cluster.copy_of(type_meta, &meta.namespace, &meta.name) } else { None };
        work(&Request { old: old.as_ref(), ..context.request(manifest.judged(), manifest.provenance()) })
    }

    /// The findings of one manifest, each with its place in the file.
    pub fn judge<'f>(&self, file: &ManifestFile, manifest: &'f Manifest, locator: &mut Locator<'f>) -> Judged {
        let Verdict { findings, skipped, .. } = self.with_request(manifest, |request| judge(request, self.facts(file)));
        let mut rows = Vec::new();
        for finding in findings {
            let location = locator.locate(manifest, &finding.violation.places);
            let mut row = Row::new(finding, manifest.object.reference(), location);
            row.is_of_unbuilt_input = file.is_unbuilt_input || manifest.completeness == Completeness::Fields;
            row.origin = file.key().into();
            row.cluster = self.run.cluster_name.cloned();
            row.environments.extend(self.run.cluster_name.or(file.destination.environment.as_ref()).cloned());
            rows.push(row);
        }
        Judged { rows, skipped }
    }

    fn report_on(&self, file: &ManifestFile, lists_clean: bool) -> Report {
        let objects = file.manifests.iter().filter(|manifest| manifest.role != ManifestRole::Values).count();
        let mut report = Report { errors: file.errors.clone(), objects, ..Report::default() };
        match file.skip {
            Some(SkipReason::NotManifest) => report.other_files = 1,
            Some(SkipReason::Encrypted) => report.encrypted.push(display_name(&file.path)),
            Some(SkipReason::Broken) => report.broken.push(display_name(&file.path)),
            Some(SkipReason::Template) => report.templates.push(display_name(&file.path)),
            None => {}
        }
        let mut locator = Locator::new(file);
        for manifest in &file.manifests {
            let Judged { rows, skipped } = self.judge(file, manifest, &mut locator);
            if lists_clean && !rows.iter().any(Row::is_shown) {
                report.clean.push((display_name(&file.path), manifest.object.reference()));
            }
            if manifest.is_unjudged() {
                let TypeMeta { api_version, kind_name, .. } = &manifest.object.type_meta;
                *report.unjudged.entry((api_version.clone(), kind_name.clone())).or_default() += 1;
            }
            if needs_plan(manifest, self.run.cluster) {
                report.needs_plan.insert(manifest.object.reference());
            }
            report.rows.extend(rows);
            report.skipped.merge(&skipped);
        }
        report
    }
}
