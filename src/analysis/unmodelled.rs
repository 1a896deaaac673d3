//! What affects where a pod runs, but is not modelled. An answer that depends on it comes with a caveat.

use crate::scheduler::AdmittedPod;
use crate::text::{Str, quoted};

/// A pod with one of these waits for the rest of its gang, or for its turn in a queue.
const GANG_LABELS: [&str; 3] =
    ["scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io/name", "kueue.x-k8s.io/queue-name"];

pub(super) enum Unmodelled {
    Scheduler(Str),
    ResourceClaims,
    /// Those that serve this extended resource.
    Devices(Str),
    Gang,
    Gates,
}

impl Unmodelled {
    pub fn of(pod: &AdmittedPod<'_>) -> Vec<Self> {
        let spec = pod.spec;
        let mut found = Vec::new();
        if !spec.uses_default_scheduler() {
            found.push(Self::Scheduler(spec.scheduler_name.clone()));
        }
        if !spec.resource_claims.is_empty() {
            found.push(Self::ResourceClaims);
        }
        for (resource, _) in pod.nonzero_requests().filter(|(resource, _)| pod.facts.is_served_by_devices(resource)) {
            found.push(Self::Devices(resource.into()));
        }
        let has_gang_label =
            GANG_LABELS.iter().any(|key| pod.labels().contains(key) || pod.object.meta.labels.contains(key));
        if spec.scheduling_group.is_some() || spec.workload_ref.is_some() || has_gang_label {
            found.push(Self::Gang);
        }
        if !spec.scheduling_gates.is_empty() {
            found.push(Self::Gates);
        }
        found
    }

    /// Completes "It fits, but".
    pub fn caveat(&self) -> String {
        match self {
            Self::Scheduler(name) => format!("the scheduler {} is not modelled, only the default one", quoted(name)),
            Self::ResourceClaims => "resource claims are not modelled".into(),
            Self::Devices(resource) => format!("the devices that serve {} are not modelled", quoted(resource)),
            Self::Gang => "its gang or queue is not modelled".into(),
            Self::Gates => "it is not scheduled until its scheduling gates are removed".into(),
        }
    }

    /// Completes "It is replaced only".
    pub fn condition(&self) -> String {
        match self {
            Self::Scheduler(name) => format!("if the scheduler {} places it as the default one would", quoted(name)),
            Self::ResourceClaims => "if another node has the devices that it claims".into(),
            Self::Devices(resource) => format!("if another node has a device for {}", quoted(resource)),
            Self::Gang => "if its gang or its queue lets it start".into(),
            Self::Gates => "if something removes its scheduling gates".into(),
        }
    }
}
