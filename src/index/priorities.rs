//! Which nodes have pods of which priority, so that preemption can skip the nodes that have no victims.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::node_set::remove_from;
use super::{NodeId, NodeSet};

#[derive(Default)]
pub struct Priorities {
    nodes: BTreeMap<i64, NodeSet>,
    /// How many pods of a priority a node has.
    counts: HashMap<(NodeId, i64), usize>,
}

impl Priorities {
    /// The nodes that have a pod of a lower priority than this.
    pub fn nodes_below(&self, priority: i64) -> NodeSet {
        NodeSet::union(self.nodes.range(..priority).map(|(_, nodes)| nodes))
    }

    pub(super) fn add(&mut self, node: NodeId, priority: i64) {
        *self.counts.entry((node, priority)).or_default() += 1;
        self.nodes.entry(priority).or_default().insert(node);
    }

    pub(super) fn remove(&mut self, node: NodeId, priority: i64) {
        let Entry::Occupied(mut count) = self.counts.entry((node, priority)) else { return };
        *count.get_mut() -= 1;
        if *count.get() == 0 {
            count.remove();
            remove_from(&mut self.nodes, &priority, node);
        }
    }
}
