//! Pods: their spec and their status.

use super::affinity::{Affinity, Spread};
use super::volume::Volume;
use super::{Expression, Labels, NodeSelector, NodeTerm, Present, Resources, Toleration};
use crate::text::Str;

records! {
    pub struct PodSpec {
        pub node_name: Str,
        pub node_selector: Labels,
        pub affinity: Box<Affinity>,
        pub tolerations: Vec<Toleration>,
        pub topology_spread_constraints: Vec<Spread>,
        pub host_network: bool,
        pub init_containers: Vec<Container>,
        pub containers: Vec<Container>,
        pub ephemeral_containers: Vec<Container>,
        pub resources: ResourceRequirements,
        pub overhead: Resources,
        pub volumes: Vec<Volume>,
        pub runtime_class_name: Str,
        pub scheduler_name: Str,
        pub scheduling_gates: Vec<Present>,
        pub resource_claims: Vec<Present>,
        pub priority: i64,
        pub priority_class_name: Str,
        pub preemption_policy: Str,
        pub os: PodOs,
        /// Only a quota's scopes look at it.
        pub active_deadline_seconds: Option<i64>,
        /// Either makes the pod one of a gang.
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

    pub struct PodStatus {
        pub phase: Str,
        pub conditions: Vec<Condition>,
        pub nominated_node_name: Str,
    }

    pub struct Condition {
        #[serde(rename = "type")]
        pub name: Str,
        pub status: Str,
        pub reason: Str,
        pub message: Str,
    }
}

/// What the scheduler has said of a pod that has no node.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unscheduled {
    pub reason: Str,
    pub message: Str,
    /// Where it has preempted other pods, and waits for them to go.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub nominated_node: Str,
}

/// A pod's `status.phase`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
pub enum Phase {
    /// It is left out, or none that Kubernetes defines.
    #[default]
    #[strum(serialize = "")]
    Unset,
    Pending,
    Running,
    Succeeded,
    Failed,
    Unknown,
}

impl Phase {
    /// Whether the pod has ended for good, and so holds no ports or resources.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

impl PodStatus {
    /// The status that gives these answers, and says nothing else.
    pub fn new(phase: Phase, is_ready: bool, unscheduled: Option<Unscheduled>) -> Self {
        let mut status = Self { phase: Str::const_new(phase.into()), ..Self::default() };
        if is_ready {
            status.conditions.push(Condition::holding("Ready"));
        }
        if let Some(Unscheduled { reason, message, nominated_node }) = unscheduled {
            status.conditions.push(Condition { name: "PodScheduled".into(), status: "False".into(), reason, message });
            status.nominated_node_name = nominated_node;
        }
        status
    }

    /// `None` unless the scheduler has found no node, or may not look for one yet.
    pub fn unscheduled(&self) -> Option<Unscheduled> {
        let is_unmet = |condition: &&Condition| condition.name == "PodScheduled" && condition.status == "False";
        let Condition { reason, message, .. } = self.conditions.iter().find(is_unmet)?.clone();
        Some(Unscheduled { reason, message, nominated_node: self.nominated_node_name.clone() })
    }

    pub fn phase(&self) -> Phase {
        self.phase.parse().unwrap_or_default()
    }

    /// Whether the pod has ended for good.
    pub fn is_finished(&self) -> bool {
        self.phase().is_finished()
    }

    pub fn is_ready(&self) -> bool {
        self.conditions.iter().any(|condition| condition.holds("Ready"))
    }
}

impl Condition {
    pub(super) fn holding(name: &str) -> Self {
        Self { name: name.into(), status: "True".into(), ..Self::default() }
    }

    pub(super) fn holds(&self, name: &str) -> bool {
        self.name == name && self.status == "True"
    }
}

impl Container {
    /// Whether it is an init container that keeps running.
    pub(super) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl PodSpec {
    /// `None` if there is no required node affinity; empty if there is one without terms.
    pub fn required_terms(&self) -> Option<&[NodeTerm]> {
        self.affinity.node_affinity.required.as_ref().map(|required| required.terms.as_slice())
    }

    /// Adds to each required term that the node must have this name. An empty term matches no node, and stays so.
    pub fn hold_to_node(&mut self, name: &str) {
        let field = Expression::new("metadata.name", "In", vec![name.into()]);
        let Some(required) = &mut self.affinity.node_affinity.required else {
            let term = NodeTerm { match_fields: vec![field], ..NodeTerm::default() };
            self.affinity.node_affinity.required = Some(NodeSelector { terms: vec![term] });
            return;
        };
        for term in &mut required.terms {
            if !term.is_empty() && !term.match_fields.contains(&field) {
                term.match_fields.push(field.clone());
            }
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
        size += self.affinity.size() + self.topology_spread_constraints.iter().map(Spread::size).sum::<usize>();
        for container in self.init_containers.iter().chain(&self.containers).chain(&self.ephemeral_containers) {
            // Summing a resource takes a search among those that are known by then.
            size += 1 + container.ports.len() + 2 * container.resources.size();
        }
        size
    }

    pub fn uses_default_scheduler(&self) -> bool {
        matches!(self.scheduler_name.as_str(), "" | "default-scheduler")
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
