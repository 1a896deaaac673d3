//! The nodes that could take a pod. In the drain of a zone, thousands of pods each have thousands.

use std::rc::Rc;

use serde::{Serialize, Serializer};

use crate::index::{NodeId, NodeSet, Nodes};
use crate::text::Str;

/// The nodes that a plan may name, in name order. All its pods share the one list.
#[derive(Clone, Debug, Default)]
pub(super) struct NodeNames(Rc<[(NodeId, Str)]>);

/// In JSON, a list of names.
#[derive(Debug, Default)]
pub struct Destinations {
    nodes: NodeSet,
    names: NodeNames,
}

impl NodeNames {
    pub fn of(nodes: &Nodes) -> Self {
        Self(nodes.in_order().map(|node| (node.id, node.name().into())).collect())
    }

    /// Without any names, there are no destinations.
    pub fn of_set(&self, nodes: NodeSet) -> Destinations {
        if self.0.is_empty() { Destinations::default() } else { Destinations { nodes, names: self.clone() } }
    }
}

impl Destinations {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.0.iter().filter(|(node, _)| self.nodes.contains(*node)).map(|(_, name)| name.as_str())
    }
}

impl Serialize for Destinations {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.names())
    }
}
