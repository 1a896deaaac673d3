//! Which edits bear on a workload. It stands in for the replays that a large change cannot afford.

use foldhash::HashMap;

use super::{Change, Harm, When};
use crate::admission::class_references;
use crate::facts::Facts;
use crate::model::{Kind, Reference};

/// The positions of the changes, by what leads to them.
pub(super) struct Suspects<'a> {
    facts: Facts<'a>,
    /// By kind, namespace and name.
    named: HashMap<[&'a str; 3], usize>,
    /// The pools, by the names of their nodes.
    pools: HashMap<&'a str, usize>,
    /// What is in a namespace and has no pods, and the Namespace itself.
    around: HashMap<&'a str, Vec<usize>>,
    of_nodes: Vec<usize>,
    all: usize,
}

impl<'a> Suspects<'a> {
    pub fn of(changes: &'a [Change], facts: Facts<'a>) -> Self {
        let (named, pools, around) = Default::default();
        let mut suspects = Self { facts, named, pools, around, of_nodes: Vec::new(), all: changes.len() };
        for (position, Change { object, .. }) in changes.iter().enumerate() {
            suspects.named.insert([&object.type_meta.kind_name, &object.meta.namespace, &object.meta.name], position);
            if let Some(pool) = object.as_pool() {
                let members = facts.members_of(pool);
                suspects.pools.extend(facts.cluster.nodes.iter(&members).map(|node| (node.name(), position)));
            }
            if object.kind().is_pool() || object.kind() == Kind::Node {
                suspects.of_nodes.push(position);
            } else if object.pods().next().is_none() {
                suspects.around.entry(object.scope()).or_default().push(position);
            }
        }
        suspects
    }

    /// Those that bear most directly on a harm.
    pub fn nearest_to(&self, harm: &Harm) -> Vec<usize> {
        let edit_of = |Reference { kind, namespace, name, .. }: &Reference| {
            self.named.get(&[kind.as_str(), namespace, name]).copied()
        };
        let Reference { kind, namespace, name, .. } = &harm.object;
        let pods = self.facts.cluster.get(kind, namespace, name).into_iter().flat_map(|workload| workload.pods());
        let classes = pods.flat_map(|pod| class_references(pod.spec)).map(|class| [class.kind.name(), "", class.name]);
        let of_node = [[Kind::Node.name(), "", &harm.node]];
        let mut direct: Vec<usize> = classes.chain(of_node).filter_map(|key| self.named.get(&key).copied()).collect();
        if harm.when != When::NextRestart {
            direct.extend(self.pools.get(harm.node.as_str()));
        }
        let tiers: [&dyn Fn() -> Vec<usize>; 5] = [
            &|| harm.preemptor.iter().filter_map(edit_of).collect(),
            &|| direct.clone(),
            &|| {
                edit_of(&harm.object)
                    .into_iter()
                    .chain(self.around.get(namespace.as_str()).cloned().unwrap_or_default())
                    .collect()
            },
            &|| self.of_nodes.clone(),
            &|| (0..self.all).collect(),
        ];
        tiers.iter().map(|tier| tier()).find(|found| !found.is_empty()).unwrap_or_default()
    }
}
