//! Who deploys what.
//!
//! Every chart, kustomization and file with a deployer starts as a *root*, to be taken as it stands. Following the
//! deployers adds nodes below the roots. Once another node is seen to be made of a root, that root is *superseded*,
//! with all below it: a chart's defaults, or an Application before its patches, are not what is deployed.

use std::ops::Range;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::target::Target;
use crate::manifest::{DeployerKind, Destination};
use crate::templating::{BuildKind, ChartOutput, Gap};
use crate::text::Str;

pub type NodeId = usize;

/// A root may lose its place and get it back, as other roots do. This ends a dispute between roots.
const MAX_CHANGES: usize = 4;

/// A target, or a plain file that has deployers.
#[derive(Default)]
pub struct Node {
    /// `None` for a plain file.
    pub target: Option<Target>,
    /// The node that has its deployer.
    pub deployed_by: Option<NodeId>,
    /// It stands by itself, though it has a deployer: it deploys the very folder that this deployer is in.
    pub is_promoted: bool,
    /// Neither a deployer nor the project asks for it.
    pub is_root: bool,
    /// The real path of its folder, or of the plain file.
    pub real: PathBuf,
    /// The real paths of the charts and kustomizations that it is made of.
    pub parts: Vec<PathBuf>,
    /// It is under the named paths, or deployed from there. Other nodes are only searched for deployers.
    pub is_in_scope: bool,
    /// Set if it is in scope only for these inputs of its. What it deploys is then in scope only if they name it.
    pub named_inputs: Vec<PathBuf>,
    pub destination: Destination,
    /// The environment of what it deploys.
    pub environment: Option<Str>,
    /// `None` until it is built.
    pub built: Option<Built>,
    /// Its deployers that are yet to be followed, by file and manifest.
    pub deployers: Vec<(DeployerKind, usize, usize)>,
    pub is_superseded: bool,
    pub changes: usize,
}

#[derive(Default)]
pub struct Built {
    /// Its positions among all the files that have been read.
    pub files: Range<usize>,
    pub gap: Option<Gap>,
    pub chart_output: Option<ChartOutput>,
    /// The real paths of the manifests and patches that went into it. None if it has failed.
    pub inputs: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
}

impl Graph {
    /// A node, then the one that deploys it, and so on.
    pub fn chain(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(id), |id| self.nodes[*id].deployed_by)
    }

    /// The top of its chain, on which it depends.
    fn top_of(&self, id: NodeId) -> NodeId {
        let is_a_top = |id: &NodeId| self.nodes[*id].is_promoted || self.nodes[*id].deployed_by.is_none();
        self.chain(id).find(is_a_top).unwrap_or(id)
    }

    pub fn depends_on_a_root(&self, id: NodeId) -> bool {
        self.nodes[self.top_of(id)].is_root
    }

    pub fn is_alive(&self, id: NodeId) -> bool {
        !self.nodes[self.top_of(id)].is_superseded
    }

    pub fn alive(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes.iter().enumerate().filter(|(id, _)| self.is_alive(*id))
    }

    /// Supersedes the roots that a living node is made of, and brings back those whose last such node is gone.
    pub fn settle(&mut self) {
        let users = self.users_of_roots();
        loop {
            let mut has_changed = false;
            for (root, users) in &users {
                has_changed |= self.settle_root(*root, users);
            }
            if !has_changed {
                return;
            }
        }
    }

    /// Each root, with the other nodes that are made of it.
    fn users_of_roots(&self) -> Vec<(NodeId, Vec<NodeId>)> {
        let mut users: HashMap<&Path, Vec<NodeId>> = HashMap::default();
        for (id, node) in self.nodes.iter().enumerate() {
            let inputs = node.built.iter().flat_map(|built| &built.inputs);
            for path in node.parts.iter().chain(inputs).filter(|path| !node.is_root || **path != node.real) {
                users.entry(path).or_default().push(id);
            }
        }
        let roots = self.nodes.iter().enumerate().filter(|(_, node)| node.is_root);
        roots.filter_map(|(id, root)| Some((id, users.get(root.real.as_path())?.clone()))).collect()
    }

    /// Says whether anything has changed.
    fn settle_root(&mut self, id: NodeId, users: &[NodeId]) -> bool {
        let root = &self.nodes[id];
        let counts = |user: &NodeId| self.is_alive(*user) && (self.nodes[*user].is_in_scope || !root.is_in_scope);
        let (mut own, others): (Vec<NodeId>, Vec<NodeId>) =
            users.iter().copied().filter(counts).partition(|user| self.top_of(*user) == id);
        // A chart that deploys itself many times is an app of apps with a mode for each level.
        if own.len() > 1 && root.target.as_ref().is_some_and(|target| target.kind() == BuildKind::Chart) {
            own.clear();
        }
        let is_superseded = !own.is_empty() || !others.is_empty();
        if is_superseded == root.is_superseded || (is_superseded && root.changes >= MAX_CHANGES) {
            return false;
        }
        for user in own.into_iter().filter(|_| others.is_empty()) {
            self.nodes[user].is_promoted = true;
        }
        self.nodes[id].is_superseded = is_superseded;
        self.nodes[id].changes += 1;
        true
    }
}
