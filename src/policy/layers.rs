//! Lays policy files over the built-in default.

use super::refusals::{check_spec, override_path, refuse_duplicates};
use super::schema::{Layer, PolicyFile, PoolSpec};
use super::{DEFAULT_POLICY, DEFAULT_POLICY_NAME, Policy, SourceLocation, Spec};
use crate::facts::PassingTaints;
use crate::model::{Expression, Maker, NO_SCHEDULE, NODES, Pool, Quantity, StatedType, Taint};
use crate::scheduler::ControlPlane;
use crate::syntax::{Position, SyntaxError, Tree, documents, read_strict};
use crate::text::Str;

/// The ids that a policy may name.
#[derive(Clone, Debug)]
pub struct Vocabulary {
    pub rules: Vec<&'static str>,
    pub mutations: Vec<&'static str>,
}

/// A policy that is being put together.
pub struct Layers {
    vocabulary: Vocabulary,
    spec: Spec,
    origins: Vec<SourceLocation>,
}

impl Layers {
    /// Starts with the built-in default.
    pub fn new(vocabulary: Vocabulary) -> Result<Self, SyntaxError> {
        let mut layers = Self { vocabulary, spec: Spec::default(), origins: Vec::new() };
        layers.add(DEFAULT_POLICY_NAME, DEFAULT_POLICY, false)?;
        Ok(layers)
    }

    /// Adds the policies of one file and says how many there were. Policy tests are passed over, and
    /// `in_folder` so are the Kubernetes objects that such tests use.
    pub fn add(&mut self, file: &str, text: &str, in_folder: bool) -> Result<usize, SyntaxError> {
        let mut policies = 0;
        let mut is_empty = true;
        for document in documents(text) {
            let (_, tree) = document?;
            is_empty = false;
            let StatedType { api_version, kind } = StatedType::by(&tree);
            let is_foreign = api_version.is_some_and(|version| !version.starts_with("berth"))
                && kind.is_some_and(|kind| kind != "Policy");
            if kind != Some("PolicyTest") && !(in_folder && is_foreign) {
                self.add_tree(file, &tree)?;
                policies += 1;
            }
        }
        // An empty file is more likely half-written than meant.
        if is_empty { Err(SyntaxError::new(Position::START, "the file holds no policy")) } else { Ok(policies) }
    }

    fn add_tree(&mut self, file: &str, tree: &Tree) -> Result<(), SyntaxError> {
        refuse_duplicates(tree)?;
        let PolicyFile { spec, .. } = read_strict(tree)?;
        check_spec(&spec, tree, &self.vocabulary).map_err(|refusal| refusal.in_file(tree))?;
        for index in 0..spec.overrides.len() {
            self.origins.push(SourceLocation { file: file.into(), at: tree.locate(&override_path(index)).start });
        }
        self.spec.overlay(spec);
        Ok(())
    }

    /// The policy that the layers make together.
    pub fn finish(self) -> Policy {
        let written = &self.spec.control_plane;
        let control_plane = ControlPlane {
            labels: written.labels.iter().flatten().map(|label| label.value.clone()).collect(),
            taints: written.taints.iter().flatten().map(|taint| taint.marker().clone()).collect(),
            schedulable: written.schedulable.unwrap_or(false),
        };
        let pools = self.spec.node_pools.iter().flatten().map(pool).collect();
        let passing_taints = PassingTaints {
            added: self.spec.passing_taints.iter().flatten().map(|key| key.value.0.clone()).collect(),
            lasting: control_plane.taints.iter().map(|marker| marker.key.clone()).collect(),
        };
        Policy { spec: self.spec, control_plane, pools, passing_taints, origins: self.origins }
    }
}

fn pool(written: &PoolSpec) -> Pool {
    let taints = written.taints.iter().map(|taint| taint.marker().clone()).map(|marker| Taint {
        key: marker.key,
        value: marker.value.unwrap_or_default(),
        effect: marker.effect.unwrap_or(Str::const_new(NO_SCHEDULE)),
    });
    let mut pool = Pool {
        taints: taints.collect(),
        allocatable: written.allocatable.iter().map(|(resource, amount)| (resource.into(), *amount)).collect(),
        limits: written.max_nodes.iter().map(|most| (NODES.into(), Quantity::whole((*most).into()))).collect(),
        ..Pool::new(&written.name, Maker::Policy)
    };
    for (key, values) in &written.labels {
        pool.require(Expression::new(key, "In", values.values()));
    }
    pool.require_all(&written.requirements);
    pool
}
