//! StorageClasses, and what CSI drivers say about themselves.

use super::{LabelSelector, Quantity};
use crate::text::Str;

records! {
    /// What a StorageClass holds beside its metadata.
    pub struct StorageClass {
        pub provisioner: Str,
        pub volume_binding_mode: Str,
        /// Terms of which a node must match one. If there is none, every node will do.
        pub allowed_topologies: Vec<TopologyTerm>,
    }

    pub struct TopologyTerm {
        pub match_label_expressions: Vec<TopologyExpression>,
    }

    pub struct TopologyExpression {
        pub key: Str,
        pub values: Vec<Str>,
    }

    /// The `spec` of a CSIDriver.
    pub struct CsiDriver {
        pub attach_required: Option<bool>,
        /// Whether the scheduler heeds the driver's CSIStorageCapacities.
        pub storage_capacity: bool,
        /// Whether pods with its volumes are kept off the nodes whose CSINode does not list it.
        pub prevent_pod_scheduling_if_missing: bool,
    }

    /// The `spec` of a CSINode.
    pub struct CsiNode {
        pub drivers: Vec<NodeDriver>,
    }

    pub struct NodeDriver {
        pub name: Str,
        pub allocatable: VolumeCount,
    }

    pub struct VolumeCount {
        pub count: Option<i64>,
    }

    /// What a CSIStorageCapacity holds beside its metadata.
    pub struct StorageCapacity {
        pub storage_class_name: Str,
        /// The nodes that can reach this storage: none if absent, all if empty.
        pub node_topology: Option<LabelSelector>,
        pub capacity: Option<Quantity>,
        pub maximum_volume_size: Option<Quantity>,
    }
}

impl StorageClass {
    /// Whether anything makes volumes for its claims.
    pub fn provisions(&self) -> bool {
        !matches!(self.provisioner.as_str(), "" | "kubernetes.io/no-provisioner")
    }

    /// Whether its claims get their volume only once a pod has been given a node.
    pub fn waits_for_a_pod(&self) -> bool {
        self.volume_binding_mode == "WaitForFirstConsumer"
    }
}

impl CsiNode {
    /// How many volumes of a driver the node can attach; `None` if there is no limit.
    pub fn limit(&self, driver: &str) -> Option<i64> {
        self.drivers.iter().find(|known| known.name == driver)?.allocatable.count
    }

    pub fn lowest_limit(&self) -> Option<i64> {
        self.drivers.iter().filter_map(|driver| driver.allocatable.count).min()
    }
}

impl StorageCapacity {
    /// The size of the largest volume that can be made from it.
    pub fn largest_volume(&self) -> Option<Quantity> {
        self.maximum_volume_size.or(self.capacity)
    }
}
