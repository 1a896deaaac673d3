//! Adds targets to a survey, each with where it is deployed: its clusters, its site and its environment.

use std::path::Path;

use super::graph::{Node, NodeId};
use super::survey::Survey;
use super::target::{Target, What};
use crate::input::{FileError, display_name, real_path};
use crate::manifest::{DeployerKind, Destination};
use crate::templating::Gap;
use crate::text::{Str, has_variable};

/// Real repositories have three or four levels of apps of apps.
const MAX_DEPTH: usize = 12;

impl Survey<'_> {
    /// Adds a chart or a kustomization that was found.
    pub fn add_root(&mut self, target: Target, recipe: &Path, is_in_scope: bool) {
        let is_a_chart = matches!(target.what, What::Chart(..));
        let environment: Option<Str> = (!is_a_chart).then(|| self.name_of(&target.path));
        let clusters = self.clusters_of(&target.path);
        let destination =
            Destination { clusters, environment: environment.clone(), site: Some(recipe.into()), key: None };
        self.add(target, Node { is_root: true, is_in_scope, destination, environment, ..Node::default() });
    }

    /// Adds a release that the project declares.
    pub fn add_declared(&mut self, target: Target, environment: Option<Str>) {
        let clusters = target.cluster.clone().map_or_else(|| self.clusters_by_paths(&target), |name| vec![name]);
        // The releases of one cluster are judged in a run of their own.
        let site =
            if clusters.is_empty() { target.path.join(format!("#{}", self.graph.nodes.len())) } else { "#".into() };
        let environment = environment.or(target.cluster.clone());
        let destination = Destination { clusters, environment: environment.clone(), site: Some(site), key: None };
        self.add(target, Node { destination, environment, ..Node::default() });
    }

    fn clusters_by_paths(&self, target: &Target) -> Vec<Str> {
        let paths = target.values_files().rev().chain([target.path.as_path()]);
        paths.map(|path| self.clusters_of(path)).find(|clusters| !clusters.is_empty()).unwrap_or_default()
    }

    /// Adds what a deployer in the files of `parent` asks for. One that leads back to itself is followed once.
    pub(super) fn add_deployed(&mut self, mut target: Target, kind: DeployerKind, parent: NodeId, is_in_scope: bool) {
        let real = real_path(&target.path).unwrap_or_default();
        let is_the_same = |node: &Node| {
            let is_alike = |other: &Target| other.name == target.name || !matches!(other.what, What::Chart(..));
            !node.is_root && node.real == real && node.target.as_ref().is_some_and(is_alike)
        };
        let is_repeated = self.graph.chain(parent).any(|id| is_the_same(&self.graph.nodes[id]));
        if is_repeated || self.query.excludes.matches(&target.path) {
            return;
        }
        if self.graph.chain(parent).count() > MAX_DEPTH {
            let cause = format!("deployers are nested deeper than the limit of {MAX_DEPTH} levels");
            target.what = What::Unbuildable(Gap::failed(FileError::new(&target.path, cause)), None);
        }
        if let What::Chart(_, release, _) = &mut target.what {
            self.query.overrides.lay_over(release);
        }
        let above = &self.graph.nodes[parent];
        let clusters = self.clusters_below(above, &target);
        let mut site = above.destination.site.clone().unwrap_or_default();
        let mut environment = above.environment.clone();
        match &target.cluster {
            Some(name) if has_variable(name) => site.push(format!("#{}", self.graph.nodes.len())),
            Some(name) => {
                site.push(format!("#{}", name.replace('/', "-")));
                environment = Some(name.clone());
            }
            // Flux keeps the entry points of a cluster in one folder.
            None if above.target.is_none() && kind == DeployerKind::FluxKustomization => {
                environment = Some(self.name_of(&site));
            }
            None => {}
        }
        let shown = environment.clone().or(target.name.clone());
        let destination = Destination { clusters, environment: shown, site: Some(site), key: None };
        self.add(target, Node { deployed_by: Some(parent), is_in_scope, destination, environment, ..Node::default() });
    }

    /// By the cluster that the deployer names, else by the target's paths, else where the deployer itself goes.
    fn clusters_below(&self, above: &Node, target: &Target) -> Vec<Str> {
        let named = self.query.project.zip(target.cluster.as_ref()).and_then(|(project, name)| project.cluster(name));
        if let Some(cluster) = named {
            return vec![cluster.name.clone()];
        }
        let inherited: &[Str] = if target.cluster.is_none() { &above.destination.clusters } else { &[] };
        let own = self.clusters_by_paths(target);
        let both: Vec<Str> = own.iter().filter(|name| inherited.contains(name)).cloned().collect();
        [both, own, inherited.to_vec()].into_iter().find(|clusters| !clusters.is_empty()).unwrap_or_default()
    }

    pub(super) fn clusters_of(&self, path: &Path) -> Vec<Str> {
        self.query.project.map(|project| project.clusters_of(path)).unwrap_or_default()
    }

    /// A folder's path from the top of its repository, which is the same wherever the command runs.
    fn name_of(&self, folder: &Path) -> Str {
        let real = real_path(folder).unwrap_or_default();
        let below = self.builder.bounds.top_of(&real).and_then(|top| real.strip_prefix(top).ok());
        display_name(below.unwrap_or(folder)).into()
    }
}
