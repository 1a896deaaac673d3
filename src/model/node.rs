//! Nodes, and runtime classes, which add to a pod's constraints.

use super::{Labels, Resources, Taint, Toleration};

records! {
    pub struct NodeSpec {
        pub unschedulable: bool,
        pub taints: Vec<Taint>,
    }

    pub struct NodeStatus {
        pub allocatable: Resources,
        pub capacity: Resources,
    }

    pub struct RuntimeScheduling {
        pub node_selector: Labels,
        pub tolerations: Vec<Toleration>,
    }

    pub struct RuntimeOverhead {
        pub pod_fixed: Resources,
    }
}

/// What a Node holds beside its metadata.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub spec: NodeSpec,
    /// Empty if the node's size is unknown, as in a file that leaves out `status`.
    pub allocatable: Resources,
}

/// What a RuntimeClass adds to the pods that name it.
#[derive(Clone, Debug, PartialEq)]
pub struct RuntimeClass {
    pub scheduling: RuntimeScheduling,
    pub overhead: RuntimeOverhead,
}
