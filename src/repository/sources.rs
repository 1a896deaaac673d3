//! What a survey comes to: the files to judge, and the fate of each build.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::graph::{Built, Node};
use super::survey::Survey;
use super::target::{Target, What};
use crate::input::{FileError, display_name, is_kustomization, normalized, real_path};
use crate::manifest::{Destination, Manifest, ManifestFile, ManifestRole};
use crate::templating::{Build, ChartOutput, Overlay, Release, lost_values};

/// All that a command judges.
#[derive(Default)]
pub struct Sources {
    /// The plain files first, and then what was built.
    pub files: Vec<ManifestFile>,
    pub builds: Vec<Build>,
    /// The real paths of the files that went into builds, values files among them.
    pub(super) taken: HashSet<PathBuf>,
}

/// A target that is reported.
struct Done<'a> {
    node: &'a Node,
    target: &'a Target,
    built: &'a Built,
}

impl Sources {
    pub(super) fn of(survey: Survey<'_>) -> Self {
        let Survey { graph, mut files, plain, query, .. } = survey;
        let in_scope = graph.alive().filter(|(_, node)| node.is_in_scope);
        let done: Vec<Done<'_>> = in_scope
            .filter_map(|(_, node)| Some(Done { node, target: node.target.as_ref()?, built: node.built.as_ref()? }))
            .collect();
        for Done { target, .. } in done.iter().filter(|done| done.built.gap.is_none()) {
            for ((file, manifest), place) in &target.takes {
                files[*file].manifests[*manifest].leave_to_a_build(place);
            }
        }

        let mut taken: HashSet<PathBuf> = done.iter().flat_map(|done| done.built.inputs.iter().cloned()).collect();
        let given = query.overrides.files.iter().map(|file| file.path.as_path());
        let values_files: HashSet<&Path> =
            done.iter().flat_map(|done| done.target.values_files()).chain(given).collect();
        taken.extend(values_files.into_iter().filter_map(real_path));
        let outputs: Vec<&ChartOutput> = done.iter().filter_map(|done| done.built.chart_output.as_ref()).collect();
        let is_taken = |file: &Path| {
            (!taken.is_empty() && real_path(file).is_some_and(|real| taken.contains(&real)))
                || outputs.iter().any(|output| output.has_printed(file))
        };
        // With `--values`, the facts are of that one stage, and would give false findings for the files of others.
        let is_for_another_stage = |file: &ManifestFile| {
            let are_values = file.manifests.first().is_some_and(|manifest| manifest.role == ManifestRole::Values);
            are_values && !query.overrides.files.is_empty() && !is_kustomization(&file.path)
        };

        let mut files: Vec<Option<ManifestFile>> = files.into_iter().map(Some).collect();
        let mut sources = Self::default();
        for position in plain {
            sources.files.extend(files[position].take_if(|file| !is_taken(&file.path) && !is_for_another_stage(file)));
        }
        drop_deleted(&mut sources.files, &done);
        let together = overlays_without_a_shared_base(&done);
        for Done { node, target, built } in &done {
            for mut file in files[built.files.clone()].iter_mut().filter_map(Option::take) {
                if node.is_root && together.contains(node.real.as_path()) {
                    file.destination.site = None;
                }
                sources.files.push(file);
            }
            let (path, environment) = (target.path.clone(), node.environment.clone().filter(|_| !node.is_root));
            sources.builds.push(Build {
                path,
                kind: target.kind(),
                name: target.name.clone(),
                environment,
                gap: built.gap.clone(),
            });
        }
        sources.files.extend(unused_values(&done, &outputs));
        Self { taken, ..sources }
    }

    /// The errors of the files, and the gaps that are errors, each once.
    pub fn errors(&self) -> Vec<FileError> {
        let gaps = self.builds.iter().filter_map(|build| build.gap.as_ref()).filter(|gap| gap.is_an_error);
        let of_files = self.files.iter().flat_map(|file| &file.errors).map(|error| (error.to_string(), error.clone()));
        let mut seen: HashSet<String> = HashSet::default();
        let all = of_files.chain(gaps.map(|gap| (gap.line(), gap.in_full())));
        all.filter_map(|(line, error)| seen.insert(line).then_some(error)).collect()
    }

    /// The files and builds that may hold objects which were not read, by the names that reports give them.
    pub fn unread(&self) -> BTreeSet<String> {
        let files = self.files.iter().filter(|file| !file.errors.is_empty()).map(|file| &file.path);
        let builds = self.builds.iter().filter(|build| build.gap.is_some()).map(|build| &build.path);
        files.chain(builds).map(|path| display_name(path)).collect()
    }

    /// The error of a run that had nothing to judge, unless another error already says why.
    pub fn no_objects(&self, paths: &[PathBuf]) -> Option<FileError> {
        if self.files.iter().any(|file| !file.manifests.is_empty()) || !self.errors().is_empty() {
            return None;
        }
        let gap = self.builds.iter().find_map(|build| build.gap.as_ref());
        let why = gap.map(|gap| format!(", and nothing was built: {}", gap.in_full().message)).unwrap_or_default();
        Some(FileError::new(paths.first()?, format!("no Kubernetes objects found{why}")))
    }
}

/// The manifests of an overlay that was not built are judged as written, but for those that each such overlay deletes.
fn drop_deleted(files: &mut [ManifestFile], done: &[Done<'_>]) {
    let mut takers: HashMap<PathBuf, Vec<&Overlay>> = HashMap::default();
    for Done { target, .. } in done.iter().filter(|done| done.built.gap.is_some()) {
        let What::Overlay(overlay, _) = &target.what else { continue };
        for input in overlay.inputs() {
            takers.entry(normalized(input)).or_default().push(overlay);
        }
    }
    for file in files.iter_mut().filter(|_| !takers.is_empty()) {
        let Some(overlays) = takers.get(&normalized(&file.path)) else { continue };
        file.manifests.retain(|Manifest { object, .. }| {
            !overlays.iter().all(|overlay| overlay.deletes(&object.type_meta.kind_name, &object.meta.name))
        });
    }
}

/// Overlays of one base may each be for another cluster. Other kustomizations are taken to be for the same.
fn overlays_without_a_shared_base<'a>(done: &[Done<'a>]) -> HashSet<&'a Path> {
    let bases_of = |done: &Done<'a>| -> Option<Vec<&'a Path>> {
        let What::Overlay(overlay, _) = &done.target.what else { return None };
        Some(overlay.kustomizations().filter(|(_, is_component)| !is_component).map(|(file, _)| file).collect())
    };
    let mut uses: HashMap<&Path, usize> = HashMap::default();
    for base in done.iter().filter_map(bases_of).flatten() {
        *uses.entry(base).or_default() += 1;
    }
    let stands_alone = |done: &&Done<'a>| bases_of(done).is_some_and(|bases| bases.iter().all(|base| uses[base] == 1));
    done.iter().filter(stands_alone).map(|done| done.node.real.as_path()).collect()
}

/// The values files that have unused or duplicate fields, each for the cluster of its release.
fn unused_values(done: &[Done<'_>], outputs: &[&ChartOutput]) -> Vec<ManifestFile> {
    let failed: Vec<&Release> =
        done.iter().filter(|done| done.built.gap.is_some()).filter_map(|done| done.target.release()).collect();
    let destinations = done.iter().filter(|done| done.built.chart_output.is_some()).map(|done| &done.node.destination);
    let mut files = Vec::new();
    for (lost, destination) in lost_values(outputs, &failed).into_iter().zip(destinations) {
        for mut file in lost {
            file.destination = Destination { clusters: destination.clusters.clone(), ..Destination::default() };
            files.push(file);
        }
    }
    files
}
