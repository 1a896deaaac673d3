//! Node pools: the nodes that an autoscaler could create, though none may exist now.

use std::collections::BTreeSet;

use crate::constraints::solver::Conjunction;
use crate::constraints::{Constraints, NODE_NAME, Origin, Requirement};
use crate::index::Nodes;
use crate::model::{LabelTest, Resources, SortedMap, Taint, label};
use crate::text::Str;
use crate::work::Work;

/// Stands for the name of a node that does not exist yet, which no selector can know.
static NEW_NODE: [Str; 1] = [Str::const_new("(new node)")];

/// A kind of node that an autoscaler can add.
#[derive(Clone, Debug)]
pub struct Pool {
    pub name: String,
    /// A node of the pool has one of the values of each key.
    pub labels: SortedMap<Vec<Str>>,
    pub taints: Vec<Taint>,
    /// A resource that is not listed is taken to suffice.
    pub allocatable: Resources,
    pub max_nodes: Option<u32>,
}

impl Pool {
    /// What is known of one label on the pool's nodes.
    pub fn label(&self, key: &str) -> LabelTest<'_> {
        match (self.labels.get(key).or_else(|| self.labels.get(label::current(key))), label::current(key)) {
            (Some(values), _) => LabelTest::In(values),
            (None, NODE_NAME | label::HOSTNAME) => LabelTest::In(&NEW_NODE),
            (None, label::OS | label::ARCH | label::ZONE) => LabelTest::Exists,
            (None, _) => LabelTest::DoesNotExist,
        }
    }

    /// Whether the labels of a new node could meet the constraints.
    pub fn could_match(&self, constraints: &Constraints<'_>, work: Work<'_>) -> bool {
        let keys: BTreeSet<&str> = work.each(constraints.hard_requirements(), 10).map(|wanted| wanted.key).collect();
        let labels: Vec<Requirement<'_>> = keys.into_iter().map(|key| self.as_requirement(key)).collect();
        let common = Conjunction::new(constraints.common().chain(&labels), work);
        constraints.alternatives().any(|term| common.admits(term))
    }

    fn as_requirement<'a>(&'a self, key: &'a str) -> Requirement<'a> {
        Requirement { key, test: self.label(key), origin: Origin::Given }
    }

    /// How many more nodes the pool may get.
    pub fn headroom(&self, nodes: &Nodes) -> i64 {
        let Some(most) = self.max_nodes else { return i64::MAX };
        // Without labels there is no telling its nodes from others.
        if self.labels.is_empty() {
            return most.into();
        }
        let labels: Vec<Requirement<'_>> = self.labels.iter().map(|(key, _)| self.as_requirement(key)).collect();
        (i64::from(most) - nodes.matching(&labels, Work::UNLIMITED).len() as i64).max(0)
    }
}
