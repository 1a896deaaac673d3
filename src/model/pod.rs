//! A pod's spec.

use serde::{Deserialize, Serialize};

use super::affinity::{Affinity, Spread};
use super::volume::Volume;
use super::{
    Expression, Labels, NodeSelector, NodeTerm, PodResourceClaim, Present, Resources, Toleration, pack_fields,
};
use crate::text::Str;

/// What the API server fills into `schedulerName`.
pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

records! {
    pub struct PodSpec {
        pub node_name: Str,
        pub node_selector: Labels,
        pub affinity: Box<Affinity>,
        pub tolerations: Vec<Toleration>,
        pub topology_spread_constraints: Vec<Spread>,
        pub host_network: bool,
        pub host_users: Option<bool>,
        pub init_containers: Vec<Container>,
        pub containers: Vec<Container>,
        pub ephemeral_containers: Vec<Container>,
        /// Pod-level resources. If set, even to `{}`, they decide the pod's QoS class.
        pub resources: Option<ResourceRequirements>,
        pub overhead: Resources,
        pub volumes: Vec<Volume>,
        pub runtime_class_name: Str,
        pub scheduler_name: Str,
        pub scheduling_gates: Vec<Present>,
        pub resource_claims: Vec<PodResourceClaim>,
        /// Set by the API server, which refuses a new pod whose value differs from its PriorityClass's.
        pub priority: Option<i64>,
        pub priority_class_name: Str,
        pub preemption_policy: Str,
        pub os: PodOs,
        /// Read only for the `Terminating` and `NotTerminating` scopes of a ResourceQuota.
        pub active_deadline_seconds: Option<i64>,
        /// This field or `workload_ref` makes the pod part of a gang, which is scheduled together.
        pub scheduling_group: Option<Present>,
        pub workload_ref: Option<Present>,
    }

    pub struct PodOs {
        pub name: Str,
    }

    pub struct Container {
        pub name: Str,
        pub ports: Vec<Port>,
        pub resources: ResourceRequirements,
        pub restart_policy: Str,
        pub restart_policy_rules: Vec<RestartRule>,
        pub volume_mounts: Mounts,
    }

    pub struct RestartRule {
        pub action: Str,
    }

    pub struct Mount {
        pub bind_mount_options: Vec<Str>,
    }

    /// One of a container's `ports`, as written.
    pub struct Port {
        pub container_port: i64,
        pub host_port: i64,
        pub protocol: Str,
        #[serde(rename = "hostIP")]
        pub host_ip: Str,
    }

    pub struct ResourceRequirements {
        pub requests: Resources,
        pub limits: Resources,
    }
}

/// Those of a container's `volumeMounts` that not every node can make.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(from = "Vec<Mount>", into = "Vec<Mount>")]
pub struct Mounts {
    unusual: Vec<Mount>,
}

pack_fields!(Mounts { unusual });

impl From<Vec<Mount>> for Mounts {
    fn from(mut unusual: Vec<Mount>) -> Self {
        unusual.retain(|mount| !mount.bind_mount_options.is_empty());
        unusual.shrink_to_fit();
        Self { unusual }
    }
}

impl From<Mounts> for Vec<Mount> {
    fn from(mounts: Mounts) -> Self {
        mounts.unusual
    }
}

impl Mounts {
    pub(super) fn have_bind_options(&self) -> bool {
        !self.unusual.is_empty()
    }
}

impl Container {
    /// Whether it is an init container that keeps running.
    pub(super) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl NodeSelector {
    /// It selects one node, by its name.
    pub fn of_node(name: &str) -> Self {
        Self { terms: vec![NodeTerm { match_fields: vec![named_node(name)], ..NodeTerm::default() }] }
    }
}

fn named_node(name: &str) -> Expression {
    Expression::new("metadata.name", "In", vec![name.into()])
}

impl PodSpec {
    /// The priority of a pod that has been through admission, which fills in the field.
    pub fn priority(&self) -> i64 {
        self.priority.unwrap_or(0)
    }

    /// `None` if there is no required node affinity; empty if there is one without terms.
    pub fn required_terms(&self) -> Option<&[NodeTerm]> {
        self.affinity.node_affinity.required.as_ref().map(|required| required.terms.as_slice())
    }

    /// Pins the pod to a node by adding `matchFields` to each required term. Empty terms match no node, and stay empty.
    pub fn hold_to_node(&mut self, name: &str) {
        let Some(required) = &mut self.affinity.node_affinity.required else {
            self.affinity.node_affinity.required = Some(NodeSelector::of_node(name));
            return;
        };
        let field = named_node(name);
        for term in &mut required.terms {
            if !term.is_empty() && !term.match_fields.contains(&field) {
                term.match_fields.push(field.clone());
            }
        }
    }

    /// Undoes `hold_to_node`.
    pub fn release_from_node(&mut self) {
        let Some(required) = &mut self.affinity.node_affinity.required else { return };
        for term in &mut required.terms {
            term.match_fields.pop();
        }
        if required.terms.iter().all(NodeTerm::is_empty) {
            self.affinity.node_affinity.required = None;
        }
    }

    /// The node that every required term names in its `matchFields`, as after `hold_to_node`.
    pub fn held_to_node(&self) -> Option<&Str> {
        let mut terms = self.required_terms()?.iter().filter(|term| !term.is_empty());
        let field =
            terms.next()?.match_fields.iter().rfind(|field| field.is_valid_field() && field.operator == "In")?;
        terms.all(|term| term.match_fields.contains(field)).then_some(field.values.first()?)
    }

    /// The spread constraints that filter nodes; the others only rank them.
    pub fn hard_spreads(&self) -> impl Iterator<Item = &Spread> + Clone {
        self.topology_spread_constraints.iter().filter(|spread| spread.is_hard())
    }

    /// About how many list elements and labels it has, which is what it costs to read or copy it once.
    pub fn size(&self) -> usize {
        let mut size = self.node_selector.iter().len() + self.tolerations.len() + self.volumes.len();
        size += self.resource_claims.len();
        size += self.affinity.size() + self.topology_spread_constraints.iter().map(Spread::size).sum::<usize>();
        size += 2 * self.resources.as_ref().map_or(0, ResourceRequirements::size);
        for container in self.init_containers.iter().chain(&self.containers).chain(&self.ephemeral_containers) {
            // Resources count twice, because adding one to the pod's total needs a search.
            size += 1 + container.ports.len() + container.restart_policy_rules.len() + 2 * container.resources.size();
        }
        size
    }

    pub fn uses_default_scheduler(&self) -> bool {
        matches!(self.scheduler_name.as_str(), "" | DEFAULT_SCHEDULER)
    }

    /// The claims that its volumes name.
    pub fn claim_names(&self) -> impl Iterator<Item = &Str> {
        self.volumes.iter().filter_map(|volume| Some(&volume.persistent_volume_claim.as_ref()?.claim_name))
    }

    /// Drops what no rule reads once a pod exists, so that the pods of one workload have equal specs.
    pub fn slim(&mut self) {
        self.volumes.retain(Volume::holds_data);
        self.volumes.shrink_to_fit();
        self.ephemeral_containers = Vec::new();
        for containers in [&mut self.init_containers, &mut self.containers] {
            for container in containers.iter_mut() {
                container.ports.retain(|port| self.host_network || port.host_port != 0);
                container.ports.shrink_to_fit();
            }
            containers.shrink_to_fit();
        }
    }
}
