//! A pod's status.

use foldhash::HashMap;

use super::pod::Container;
use super::{NO_DEFAULTS, PodSpec, Quantity, ResourceRequirements, Resources};
use crate::text::Str;

const SCHEDULED: &str = "PodScheduled";
const RESIZE_PENDING: &str = "PodResizePending";

/// How the message starts for a pod that the kubelet refused. Under node pressure, its reason is still `Evicted`.
const REJECTED: &str = "Pod was rejected";
/// The `status.reason`s of a pod that failed after the kubelet admitted it. Any other reason is a rejection.
const REASONS_AFTER_A_START: [&str; 7] =
    ["Evicted", "DeadlineExceeded", "Terminated", "Shutdown", "NodeShutdown", "NodeLost", "Preempting"];

records! {
    pub struct PodStatus {
        pub phase: Str,
        pub reason: Str,
        /// The index keeps only the `REJECTED` prefix of the message.
        pub message: Str,
        pub conditions: Vec<Condition>,
        pub nominated_node_name: Str,
        pub init_container_statuses: Vec<ContainerStatus>,
        pub container_statuses: Vec<ContainerStatus>,
    }

    pub struct Condition {
        #[serde(rename = "type")]
        pub name: Str,
        pub status: Str,
        pub reason: Str,
        pub message: Str,
    }

    pub struct ContainerStatus {
        pub name: Str,
        /// What the kubelet has set aside.
        pub allocated_resources: Resources,
        /// What the container runs with.
        pub resources: Option<ActualResources>,
    }

    pub struct ActualResources {
        pub requests: Resources,
    }
}

/// What the scheduler has said of a pod that has no node.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unscheduled {
    pub reason: Str,
    pub message: Str,
    /// The node on which the scheduler has preempted pods to make room for this one.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub nominated_node: Str,
}

/// A pod's `status.phase`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
pub enum Phase {
    /// The phase is absent, or is not one that Kubernetes defines.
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
    /// A status with only a phase and a `Ready` condition.
    pub fn new(phase: Phase, is_ready: bool) -> Self {
        let conditions = if is_ready { vec![Condition::holding("Ready")] } else { Vec::new() };
        Self { phase: Str::const_new(phase.into()), conditions, ..Self::default() }
    }

    /// Cut down to what Berth reads; `None` if that is no more than the phase and readiness, as for most pods.
    pub fn if_unusual(self, spec: &PodSpec) -> Option<Self> {
        let is_waiting = spec.node_name.is_empty();
        let has_news = is_waiting && (self.unscheduled().is_some() || !self.nominated_node_name.is_empty());
        let is_resizing = self.is_resizing(spec);
        if !has_news && !is_resizing && self.rejection().is_none() {
            return None;
        }
        let mut slim = Self::new(self.phase(), self.is_ready());
        if let Some(reason) = self.rejection() {
            slim.reason = reason.into();
            slim.message = Str::const_new(REJECTED);
        }
        if self.is_resize_infeasible() {
            slim.conditions.push(Condition { reason: "Infeasible".into(), ..Condition::holding(RESIZE_PENDING) });
        }
        if is_waiting {
            slim.conditions.extend(self.conditions.into_iter().filter(|condition| condition.fails(SCHEDULED)));
            slim.nominated_node_name = self.nominated_node_name;
        }
        if is_resizing {
            slim.init_container_statuses = self.init_container_statuses;
            slim.container_statuses = self.container_statuses;
        }
        Some(slim)
    }

    /// `None` unless the scheduler has found no node, or may not look for one yet.
    pub fn unscheduled(&self) -> Option<Unscheduled> {
        let Condition { reason, message, .. } = self.conditions.iter().find(|found| found.fails(SCHEDULED))?.clone();
        Some(Unscheduled { reason, message, nominated_node: self.nominated_node_name.clone() })
    }

    /// The reason, such as `OutOfcpu`, for which its kubelet has refused to start it.
    pub fn rejection(&self) -> Option<&str> {
        let reason = self.reason.as_str();
        let had_started = REASONS_AFTER_A_START.contains(&reason) && !self.message.starts_with(REJECTED);
        (self.phase() == Phase::Failed && !reason.is_empty() && !had_started).then_some(reason)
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

    /// What the scheduler reserves for a pod whose resize is not done; `None` for any other pod.
    ///
    /// Each container counts with the larger of its requested and actual resources. An infeasible resize is ignored.
    pub fn requests_while_resizing(&self, spec: &PodSpec) -> Option<Resources> {
        if !self.is_resizing(spec) {
            return None;
        }
        let statuses = self.with_resources();
        let is_infeasible = self.is_resize_infeasible();
        let mut charged = spec.clone();
        let sidecars = charged.init_containers.iter_mut().filter(|container| container.is_sidecar());
        for container in sidecars.chain(&mut charged.containers) {
            let Some(status) = statuses.get(&container.name) else { continue };
            let mut requests = Resources::new();
            if !is_infeasible {
                requests.combine(container.requests(&NO_DEFAULTS), i64::max);
            }
            requests.combine(status.amounts(), i64::max);
            container.resources = ResourceRequirements { requests, limits: Resources::new() };
        }
        Some(charged.requests(&NO_DEFAULTS, &spec.overhead))
    }

    fn is_resizing(&self, spec: &PodSpec) -> bool {
        let statuses = self.with_resources();
        let differs = |container: &Container| {
            let mut amounts = statuses.get(&container.name).into_iter().flat_map(|status| status.amounts());
            amounts.any(|(resource, amount)| amount != container.resources.requests.amount(resource))
        };
        let mut containers = spec.init_containers.iter().chain(&spec.containers);
        !self.is_finished() && (self.is_resize_infeasible() || containers.any(differs))
    }

    fn is_resize_infeasible(&self) -> bool {
        self.conditions.iter().any(|condition| condition.name == RESIZE_PENDING && condition.reason == "Infeasible")
    }

    /// The statuses that have `resources`, by container name. The scheduler ignores the others.
    fn with_resources(&self) -> HashMap<&Str, &ContainerStatus> {
        let statuses = self.container_statuses.iter().chain(&self.init_container_statuses);
        statuses.filter(|status| status.resources.is_some()).map(|status| (&status.name, status)).collect()
    }
}

impl ContainerStatus {
    fn amounts(&self) -> impl Iterator<Item = (&str, Quantity)> {
        let actual = self.resources.iter().flat_map(|resources| resources.requests.amounts());
        actual.chain(self.allocated_resources.amounts())
    }
}

impl Condition {
    pub(super) fn holding(name: &str) -> Self {
        Self { name: name.into(), status: "True".into(), ..Self::default() }
    }

    pub(super) fn holds(&self, name: &str) -> bool {
        self.name == name && self.status == "True"
    }

    fn fails(&self, name: &str) -> bool {
        self.name == name && self.status == "False"
    }
}
