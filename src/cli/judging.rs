//! Runs the engine over the files of a run, or over a cluster, and gathers a report.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::output::complain;
use crate::analysis::RunContext;
use crate::analysis::audit::Audit;
use crate::engine::{Finding, Request, judge, mutate};
use crate::input::{FileError, display_name};
use crate::manifest::{Locator, Manifest, ManifestFile, SkipReason, map_in_order};
use crate::model::{Body, Kind, Namespace, Object};
use crate::placement::{Cluster, Facts, Siblings};
use crate::policy::Action;
use crate::report::{Report, Row};
use crate::rules::{Channel, Skipped};

/// The manifests of a run, as facts for each other.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub context: RunContext<'a>,
    pub cluster: &'a Cluster,
    pub files: &'a [ManifestFile],
    pub as_update: bool,
}

/// A run, ready to judge.
pub struct Judge<'a> {
    run: Run<'a>,
    siblings: Siblings<'a>,
}

impl Run<'_> {
    pub fn with_judge<T>(self, work: impl FnOnce(&Judge<'_>) -> T) -> T {
        let manifests = || {
            self.files
                .iter()
                .flat_map(|file| file.manifests.iter().map(move |manifest| (file.path.as_path(), manifest)))
        };
        // Workloads matter to others only through budgets, and DaemonSets through their ports.
        let has_budgets = self.cluster.count(Kind::PodDisruptionBudget) > 0
            || manifests().any(|(_, manifest)| manifest.object.kind() == Kind::PodDisruptionBudget);
        let is_fact = |manifest: &Manifest| match manifest.object.kind() {
            Kind::Namespace
            | Kind::PersistentVolume
            | Kind::PersistentVolumeClaim
            | Kind::RuntimeClass
            | Kind::DaemonSet => true,
            kind => has_budgets && kind != Kind::Other,
        };
        let facts = manifests().filter(|(_, manifest)| !manifest.is_partial && is_fact(manifest));
        let admitted: Vec<(&Path, Cow<'_, Object>)> =
            facts.map(|(path, manifest)| (path, self.admitted(&manifest.object))).collect();
        let siblings = Siblings::new(&admitted.iter().map(|(path, object)| (*path, &**object)).collect::<Vec<_>>());
        work(&Judge { run: self, siblings })
    }

    /// A Namespace reaches its pods as the mutations leave it.
    fn admitted<'o>(self, object: &'o Object) -> Cow<'o, Object> {
        let mutated =
            || mutate(&self.context.request(object, Channel::Files), self.context.policy, Facts::of(self.cluster));
        let Some(annotations) =
            (object.kind() == Kind::Namespace).then(mutated).and_then(|mutated| mutated.annotations)
        else {
            return Cow::Borrowed(object);
        };
        let mut admitted = Object { body: Body::Namespace(Namespace::new(&annotations)), ..object.clone() };
        admitted.meta.annotations = annotations;
        Cow::Owned(admitted)
    }

    /// `lists_clean` also records the objects that have no finding.
    pub fn report(self, lists_clean: bool) -> Report {
        let results = self.with_judge(|judge| map_in_order(self.files, |file| judge.file(file, lists_clean)));
        let skipped = |why: SkipReason| self.files.iter().filter(|file| file.skip == Some(why)).count();
        let mut report = Report {
            other_files: skipped(SkipReason::NotManifest),
            templates: skipped(SkipReason::Template),
            ..Report::default()
        };
        for (file, (rows, clean, skipped)) in self.files.iter().zip(results) {
            report.rows.extend(rows);
            report.clean.extend(clean.into_iter().map(|object| (display_name(&file.path), object.reference())));
            report.errors.extend(file.errors.iter().cloned());
            report.skipped.merge(&skipped);
            report.objects += file.manifests.len();
        }
        report
    }
}

impl Judge<'_> {
    pub fn facts<'f>(&'f self, file: &'f ManifestFile) -> Facts<'f> {
        Facts { siblings: Some((&self.siblings, &file.path)), ..Facts::of(self.run.cluster) }
    }

    pub fn with_request<T>(&self, manifest: &Manifest, work: impl FnOnce(&Request<'_>) -> T) -> T {
        let object = &manifest.object;
        let old = self
            .run
            .as_update
            .then(|| self.run.cluster.copy_of(&object.type_meta, &object.meta.namespace, &object.meta.name))
            .flatten();
        let (inspection, is_partial) = (manifest.inspection.as_deref(), manifest.is_partial);
        work(&Request { old: old.as_ref(), inspection, is_partial, ..self.run.context.request(object, Channel::Files) })
    }

    /// The findings of one manifest, each with the pod template that it is about.
    pub fn rows<'f>(
        &self,
        file: &ManifestFile,
        manifest: &'f Manifest,
        locator: &mut Locator<'f>,
        skipped: &mut Skipped,
    ) -> Vec<(Option<usize>, Row)> {
        let verdict = self.with_request(manifest, |request| judge(request, self.run.context.policy, self.facts(file)));
        skipped.merge(&verdict.skipped);
        let row = |finding: Finding| {
            let location = locator.locate(manifest, &finding.violation.places);
            (finding.violation.pod, Row::new(finding, manifest.object.reference(), location))
        };
        verdict.findings.into_iter().map(row).collect()
    }

    fn file<'f>(&self, file: &'f ManifestFile, lists_clean: bool) -> (Vec<Row>, Vec<&'f Object>, Skipped) {
        let (mut locator, mut rows, mut clean, mut skipped) =
            (Locator::new(file), Vec::new(), Vec::new(), Skipped::default());
        for manifest in &file.manifests {
            let found = self.rows(file, manifest, &mut locator, &mut skipped);
            clean.extend(
                (lists_clean && found.iter().all(|(_, row)| row.action < Action::Warn)).then_some(&manifest.object),
            );
            rows.extend(found.into_iter().map(|(_, row)| row));
        }
        (rows, clean, skipped)
    }
}

/// The error of a run that had nothing to judge, unless another error already says why.
pub fn no_objects(paths: &[PathBuf], files: &[ManifestFile]) -> Option<FileError> {
    let has_templates = files.iter().any(|file| file.skip == Some(SkipReason::Template));
    let advice = if has_templates { "; for a chart, run `helm template CHART | berth validate -`" } else { "" };
    let is_empty = files.iter().all(|file| file.manifests.is_empty() && file.errors.is_empty());
    paths.first().filter(|_| is_empty).map(|path| FileError::new(path, format!("no Kubernetes objects found{advice}")))
}

/// For commands whose output has no place for errors. True if there were any.
pub fn complain_of_errors(paths: &[PathBuf], files: &[ManifestFile]) -> bool {
    let errors: Vec<FileError> =
        files.iter().flat_map(|file| file.errors.clone()).chain(no_objects(paths, files)).collect();
    errors.iter().for_each(|error| complain("error", error));
    !errors.is_empty()
}

pub fn audit_report(audit: Audit) -> Report {
    let mut report = Report { objects: audit.objects.len(), skipped: audit.skipped, ..Report::default() };
    for ((_, object), findings) in audit.objects {
        report.clean.extend(
            findings.iter().all(|finding| finding.action < Action::Warn).then(|| ("cluster".into(), object.clone())),
        );
        report.rows.extend(findings.into_iter().map(|finding| Row::new(finding, object.clone(), None)));
    }
    report
}
