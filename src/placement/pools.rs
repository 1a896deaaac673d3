//! Node pools: the nodes that an autoscaler could create, though none may exist now.

use super::solver::Conjunction;
use super::{AdmittedPod, Constraints, NODE_NAME, Nodes, Origin, Requirement};
use crate::model::{LabelTest, Resources, SortedMap, Taint, label};
use crate::text::Str;

/// Stands for the name of a node that does not exist yet, which no selector can know.
static NEW_NODE: [Str; 1] = [Str::const_new("(new node)")];

#[derive(Clone, Debug)]
pub struct Pool {
    pub name: String,
    /// A node of the pool has one of the values of each key.
    pub labels: SortedMap<Vec<Str>>,
    pub taints: Vec<Taint>,
    /// A resource that is not listed is taken to suffice.
    pub allocatable: Resources,
    pub max_nodes: Option<usize>,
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

    pub fn could_match(&self, constraints: &Constraints<'_>) -> bool {
        let given = |wanted: &Requirement<'_>| -> (Str, LabelTest<'_>) { (wanted.key.into(), self.label(wanted.key)) };
        let mut known: Vec<_> = constraints.hard_requirements().map(given).collect();
        known.sort_by(|left, right| left.0.cmp(&right.0));
        known.dedup_by(|left, right| left.0 == right.0);
        let known: Vec<_> =
            known.iter().map(|(key, test)| Requirement { key, test: *test, origin: Origin::Given }).collect();
        let common = Conjunction::new(constraints.common().chain(&known));
        constraints.alternatives().any(|term| common.admits(term))
    }

    /// Whether an empty new node of the pool could take the pod.
    pub fn could_take(&self, pod: &AdmittedPod<'_>) -> bool {
        let fits = |(resource, amount)| self.allocatable.get(resource).is_none_or(|size| *size >= amount);
        pod.node_name.is_none()
            && self.taints.iter().all(|taint| !taint.repels() || pod.tolerates(taint))
            && pod.requests().amounts().all(fits)
            && pod.topology_keys().all(|key| self.label(key) != LabelTest::DoesNotExist)
            && self.could_match(&pod.constraints)
    }

    /// How many more nodes the pool may get.
    pub fn headroom(&self, nodes: &Nodes) -> usize {
        let labels = self.labels.iter().map(|(key, values)| Requirement {
            key,
            test: LabelTest::In(values),
            origin: Origin::Given,
        });
        let present = || if self.labels.is_empty() { 0 } else { nodes.matching(&labels.collect::<Vec<_>>()).len() };
        self.max_nodes.map_or(usize::MAX, |most| most.saturating_sub(present()))
    }
}
