//! Builds the nodes and follows their deployers, a wave at a time, until nothing is left.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rayon::prelude::*;

use super::Query;
use super::checkout::Checkout;
use super::deployer::Deployer;
use super::graph::{Built, Graph, Node, NodeId};
use super::known::{Known, written};
use super::scope::Scope;
use super::target::{Leads, Outcome, Target, What};
use crate::input::{FileError, real_path, repository_of};
use crate::manifest::{DeployerKind, Destination, ManifestFile, ManifestRole};
use crate::model::Version;
use crate::templating::Builder;
use crate::text::Str;

/// Large repositories have some thousand releases.
const MAX_NODES: usize = 20_000;

/// All that is known of a repository so far.
pub struct Survey<'a> {
    pub query: &'a Query<'a>,
    pub builder: &'a Builder,
    pub scope: &'a Scope,
    pub graph: Graph,
    /// All that has been read or built.
    pub files: Vec<ManifestFile>,
    /// For each file, the node that it belongs to. `None` for a plain file without a deployer.
    owners: Vec<Option<NodeId>>,
    /// The positions of the plain files that are to be reported. The others were only searched.
    pub plain: Vec<usize>,
    /// A limit that was reached.
    pub refusal: Option<FileError>,
    known: Known,
    /// By the real path of their top.
    checkouts: HashMap<PathBuf, Checkout>,
    real_paths: HashMap<PathBuf, PathBuf>,
    /// What each node may deploy.
    leads: Vec<Leads>,
}

impl<'a> Survey<'a> {
    pub fn new(query: &'a Query<'a>, builder: &'a Builder, scope: &'a Scope) -> Self {
        Self {
            query,
            builder,
            scope,
            graph: Graph::default(),
            files: Vec::new(),
            owners: Vec::new(),
            plain: Vec::new(),
            refusal: None,
            known: Known::default(),
            checkouts: HashMap::default(),
            real_paths: HashMap::default(),
            leads: Vec::new(),
        }
    }

    /// Many builds share their bases, and each look at the disk costs a call for every folder on the way.
    fn real_paths(&mut self, paths: Vec<&Path>) -> Vec<PathBuf> {
        let real = |path: &Path| {
            self.real_paths.entry(path.into()).or_insert_with(|| real_path(path).unwrap_or_default()).clone()
        };
        paths.into_iter().map(real).collect()
    }

    /// Adds files that were read as they stand. One that has a deployer becomes a root.
    pub fn add_plain(&mut self, files: Vec<ManifestFile>, is_in_scope: bool) {
        for mut file in files {
            self.plain.extend(is_in_scope.then_some(self.files.len()));
            file.destination.clusters = self.clusters_of(&file.path);
            let has_deployers = self.query.follows && !deployers_in(&file, 0).is_empty();
            if !has_deployers {
                self.add_file(file, None);
                continue;
            }
            let position = self.files.len();
            let node = Node {
                is_root: true,
                real: real_path(&file.path).unwrap_or_default(),
                is_in_scope,
                destination: Destination { site: Some(file.path.with_file_name("")), ..file.destination.clone() },
                built: Some(Built { files: position..position + 1, ..Built::default() }),
                deployers: deployers_in(&file, position),
                ..Node::default()
            };
            self.add_file(file, Some(self.graph.nodes.len()));
            self.graph.nodes.push(node);
            self.leads.push(Leads::Anywhere);
        }
    }

    fn add_file(&mut self, file: ManifestFile, owner: Option<NodeId>) {
        self.known.add(self.files.len(), &file);
        self.files.push(file);
        self.owners.push(owner);
    }

    pub(super) fn add(&mut self, target: Target, mut node: Node) {
        node.real = real_path(&target.path).unwrap_or_default();
        node.parts = self.real_paths(target.parts());
        // Its values are not known, but they are not the defaults.
        if matches!(target.what, What::Unbuildable(..)) && node.real.is_dir() {
            node.parts.push(node.real.clone());
        }
        node.is_in_scope |= self.scope.has_target(&target, &node.real);
        if !node.is_in_scope && self.scope.takes_inputs {
            node.named_inputs = self.real_paths(target.inputs());
            node.named_inputs.retain(|input| self.scope.has(input));
            node.is_in_scope = !node.named_inputs.is_empty();
        }
        if !node.is_root {
            let site = node.destination.site.clone().unwrap_or_default();
            node.destination.key = Some(site.join(format!("#{}", self.graph.nodes.len())));
        }
        self.leads.push(if self.query.follows { target.leads(self.builder) } else { Leads::Nowhere });
        self.graph.nodes.push(Node { target: Some(target), ..node });
    }

    /// Builds and follows all that there is. A root waits for whatever might turn out to deploy it.
    pub fn finish(&mut self) {
        for turn in [Leads::Anywhere, Leads::ToCharts, Leads::Nowhere] {
            loop {
                self.graph.settle();
                if !self.build_wave(turn) && !self.follow_wave() {
                    break;
                }
            }
        }
    }

    /// Says whether there was anything to build.
    fn build_wave(&mut self, turn: Leads) -> bool {
        let is_due = |(id, node): &(NodeId, &Node)| {
            let leads = self.leads[*id];
            // What no root deploys stays whatever is found later, so it may keep the cores busy meanwhile.
            let is_its_turn = leads <= turn || !self.graph.depends_on_a_root(*id);
            node.built.is_none() && is_its_turn && (node.is_in_scope || self.scope.is_reached_by(leads))
        };
        let due = self.graph.alive().filter(is_due).filter_map(|(id, node)| {
            let cluster = node.destination.clusters.first().map(Str::as_str);
            let target = node.target.as_ref()?;
            let needs_version = node.is_in_scope && !target.charts().is_empty();
            Some((id, target, if needs_version { (self.query.version_of)(cluster) } else { None }))
        });
        let mut due: Vec<(NodeId, &Target, Option<Version>)> = due.collect();
        due.sort_by_key(|(id, ..)| self.leads[*id]);
        let (builder, options) = (self.builder, &self.query.options);
        let build =
            |(id, target, version): (NodeId, &Target, Option<Version>)| (id, target.build(version, builder, options));
        let outcomes: Vec<(NodeId, Outcome)> = due.into_par_iter().with_max_len(1).map(build).collect();
        let has_built = !outcomes.is_empty();
        for (id, outcome) in outcomes {
            self.record(id, outcome);
        }
        has_built
    }

    fn record(&mut self, id: NodeId, Outcome { files, gap, chart_output }: Outcome) {
        let start = self.files.len();
        for mut file in files {
            let node = &mut self.graph.nodes[id];
            if self.query.follows {
                node.deployers.extend(deployers_in(&file, self.files.len()));
            }
            let key = node.destination.key.as_ref().map(|key| key.join(self.files.len().to_string()));
            file.destination = Destination { key, ..node.destination.clone() };
            self.add_file(file, Some(id));
        }
        let target = self.graph.nodes[id].target.take();
        let inputs = target.as_ref().filter(|_| gap.is_none()).map(|target| self.real_paths(target.inputs()));
        let built = Built { files: start..self.files.len(), gap, chart_output, inputs: inputs.unwrap_or_default() };
        let node = &mut self.graph.nodes[id];
        node.target = target;
        node.built = Some(built);
    }

    /// Says whether there was anything to follow. HelmReleases come last, since any build may hold their values.
    fn follow_wave(&mut self) -> bool {
        let is_a_release = |kind: DeployerKind| kind == DeployerKind::HelmRelease;
        let ids: Vec<NodeId> =
            self.graph.alive().filter(|(_, node)| !node.deployers.is_empty()).map(|(id, _)| id).collect();
        let only_releases =
            ids.iter().flat_map(|id| &self.graph.nodes[*id].deployers).all(|(kind, ..)| is_a_release(*kind));
        for id in &ids {
            let deployers = &mut self.graph.nodes[*id].deployers;
            let due: Vec<_> = deployers.extract_if(.., |(kind, ..)| only_releases || !is_a_release(*kind)).collect();
            for (kind, file, manifest) in due {
                if self.graph.nodes.len() >= MAX_NODES {
                    let cause = format!("the repository deploys more than the limit of {MAX_NODES} releases");
                    self.refusal.get_or_insert_with(|| FileError::new(&self.files[file].path, cause));
                    break;
                }
                let is_in_scope = self.is_asked_for(*id, &self.files[file].manifests[manifest].object.meta.name);
                for target in self.targets_of(kind, (file, manifest), *id) {
                    self.add_deployed(target, kind, *id, is_in_scope);
                }
            }
        }
        !ids.is_empty()
    }

    /// Whether a deployer of this name, in the files of a node, comes from the named paths.
    fn is_asked_for(&self, id: NodeId, name: &str) -> bool {
        let Node { is_in_scope, named_inputs, .. } = &self.graph.nodes[id];
        let names_it = |input: &PathBuf| self.builder.source(input).is_ok_and(|file| file.text.contains(name));
        *is_in_scope && (named_inputs.is_empty() || named_inputs.iter().any(names_it))
    }

    fn targets_of(&mut self, kind: DeployerKind, id: (usize, usize), node: NodeId) -> Vec<Target> {
        let Some(object) = written(id, &self.files) else { return Vec::new() };
        // Piped input is taken to be of the current folder.
        let real = real_path(&object.file.path).or_else(|| real_path(Path::new("."))).unwrap_or_default();
        let mut tops: Vec<&Path> = self.builder.bounds.top_of(&real).into_iter().collect();
        // Without `.git`, the top may be the current folder or one that was named.
        if repository_of(&real).is_none() {
            tops.extend(real.ancestors().skip(1).filter(|folder| self.scope.is_named(folder)));
        }
        for top in &tops {
            self.checkouts.entry(top.into()).or_insert_with(|| Checkout::at(top));
        }
        let counts = |file: usize| self.owners[file].is_none_or(|owner| self.graph.is_alive(owner));
        let find = |kind: &str, namespace: &str, name: &str| {
            self.known.find((kind, namespace, name), &self.files[id.0], &self.files, counts)
        };
        let given = self.graph.nodes[node].target.as_ref().and_then(|target| target.namespace.as_deref());
        let namespace = object.tree.word("metadata.namespace").or(given).unwrap_or(self.query.options.namespace);
        let (builder, excludes) = (self.builder, self.query.excludes);
        let from = |top: &&Path| {
            Deployer { object: &object, namespace, checkout: &self.checkouts[*top], builder, excludes, find: &find }
                .targets(kind)
        };
        let leads_nowhere =
            |targets: &[Target]| targets.iter().all(|target| matches!(target.what, What::Unbuildable(..)));
        let of_first = tops.first().map(from).unwrap_or_default();
        if !leads_nowhere(&of_first) {
            return of_first;
        }
        tops.iter().skip(1).map(from).find(|targets| !leads_nowhere(targets)).unwrap_or(of_first)
    }
}

/// `position` is that of the file among all.
fn deployers_in(file: &ManifestFile, position: usize) -> Vec<(DeployerKind, usize, usize)> {
    let applied = file.manifests.iter().enumerate().filter(|(_, manifest)| manifest.role == ManifestRole::Applied);
    applied
        .filter_map(|(index, manifest)| Some((DeployerKind::of(&manifest.object.type_meta)?, position, index)))
        .collect()
}
