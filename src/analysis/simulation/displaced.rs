//! One pod that needs a node, and what becomes of it.

use super::doubt::ForeignDemand;
use super::quotas::Share;
use super::{Doubt, NotReplaced};
use crate::index::NodeSet;
use crate::model::{Object, Reference};
use crate::text::Str;

/// How a pod leaves its node.
#[derive(Clone, Debug, PartialEq)]
pub enum Departure {
    /// Through the eviction API, once its budget allows.
    Evicted,
    /// Without an eviction, so no budget applies.
    Deleted,
    /// The scheduler deletes it to make room for the replacement of the pod `by`.
    Preempted { by: String },
    /// It keeps running. The simulation restarts it only to see whether a later restart would work.
    Restarted,
    /// It is blocked and stays. Its `replacement` says what would happen if it left.
    Supposed,
    /// There is no old pod. Its controller makes a new one, which `pod` shows.
    Created,
    /// It has been waiting for a node, and is its own successor.
    Waiting,
}

/// A pod that leaves its node, and what becomes of it.
pub struct DisplacedPod {
    /// As it was.
    pub pod: Object,
    pub workload: Reference,
    pub departure: Departure,
    pub replacement: Replacement,
    /// Why its budget refuses the eviction. The pod then stays, and `replacement` is only hypothetical.
    pub held_back: Option<String>,
    /// Why the drain hangs if this pod is evicted before others, which kubectl leaves to chance.
    pub may_hang: Option<String>,
    /// What else its budget means for it.
    pub budget_remarks: Vec<String>,
    /// The workload whose pod has preempted it, or its successor.
    pub preempted_by: Option<Reference>,
    /// Its controller has deleted it since, and wants no successor.
    pub is_withdrawn: bool,
    /// Those that hold for its successor on any node.
    pub(super) doubts: Vec<Doubt>,
    pub(super) foreign_demand: Option<ForeignDemand>,
    /// Its claims whose data is in a folder of its node.
    pub(super) local_claims: Vec<Str>,
    /// Before admission; `None` if nothing replaces it.
    pub(super) successor: Option<Object>,
    pub(super) is_gone: bool,
    /// What its successor takes from quotas, and whether they have let it be made.
    pub(super) shares: Vec<Share>,
    pub(super) is_made: bool,
    /// How often its successor has found no node.
    pub(super) failures: u32,
}

impl DisplacedPod {
    /// Whether it has a priority below zero and has been preempted, which is what such a pod is for.
    pub fn is_spent_placeholder(&self) -> bool {
        matches!(self.departure, Departure::Preempted { .. }) && self.priority() < 0
    }

    /// Why no successor runs, for a pod that has none.
    pub fn not_replaced(&self) -> NotReplaced {
        match &self.replacement {
            Replacement::Stranded(not_replaced) => not_replaced.clone(),
            _ if self.pod.meta.controller().is_some() => {
                NotReplaced::new("it cannot go to another node", "raise its priority")
            }
            _ => NotReplaced::new(
                "it has no controller, so nothing replaces it",
                "run it from a Deployment or a StatefulSet",
            ),
        }
    }

    /// The assumptions under which its replacement can run. None if that is not placed.
    pub fn doubts(&self) -> impl Iterator<Item = &Doubt> {
        let (of_pod, of_pool) = match &self.replacement {
            Replacement::Placed(placement) => (self.doubts.as_slice(), placement.host.doubt()),
            Replacement::None | Replacement::Stranded(_) => (&[][..], None),
        };
        of_pod.iter().chain(of_pool)
    }

    /// The one of its `doubts` that is about the pool which adds its node.
    pub fn doubt_of_pool(&self) -> Option<&Doubt> {
        if let Replacement::Placed(placement) = &self.replacement { placement.host.doubt() } else { None }
    }

    /// The claims whose data its successor comes back without.
    pub fn lost_claims(&self) -> &[Str] {
        let Replacement::Placed(Placement { host, .. }) = &self.replacement else { return &[] };
        let is_back = |name: &Str| self.pod.as_pod().is_some_and(|pod| pod.spec.node_name == name);
        if matches!(host, Host::Node { name, .. } if is_back(name)) { &[] } else { &self.local_claims }
    }

    pub fn priority(&self) -> i64 {
        self.pod.as_pod().map_or(0, |pod| pod.spec.priority())
    }
}

/// What becomes of a pod's successor.
#[derive(Debug)]
pub enum Replacement {
    /// It has none, or it has yet to be decided.
    None,
    Placed(Placement),
    Stranded(NotReplaced),
}

/// Where a successor runs.
#[derive(Debug)]
pub struct Placement {
    pub host: Host,
    /// The cluster's own nodes that fitted when its turn came.
    pub destinations: NodeSet,
    /// The pods that it preempts, each as `namespace/name`.
    pub victims: Vec<String>,
}

/// A node.
#[derive(Debug)]
pub enum Host {
    Node { name: Str, is_cordoned: bool },
    NewNode { pool: Str, doubt: Option<Doubt> },
}

impl Host {
    pub(super) fn doubt(&self) -> Option<&Doubt> {
        if let Self::NewNode { doubt, .. } = self { doubt.as_ref() } else { None }
    }
}
