//! Plays the Job controller, to which a pod that is evicted or lost has failed.

use foldhash::HashMap;

use super::{Name, NotReplaced, name_of};
use crate::index::Cluster;
use crate::model::{Kind, Object, Retries};

/// How many pods each Job has lost in one simulation.
#[derive(Default)]
pub(super) struct JobFailures(HashMap<Name, i64>);

impl JobFailures {
    /// Counts the loss of a pod, and says why its Job makes no other, if so.
    pub fn count(&mut self, pod: &Object, cluster: &Cluster) -> Option<NotReplaced> {
        let owner = pod.meta.controller().filter(|owner| owner.known_kind() == Kind::Job)?;
        let job = cluster.owner(&pod.meta.namespace, owner)?;
        let lost = self.0.entry(name_of(job)).or_default();
        *lost += 1;
        let cause = match job.as_workload()?.retries() {
            Retries::Left { pods, limit } if *lost > pods => format!("its Job fails, at `backoffLimit: {limit}`"),
            Retries::None(field) => format!("its Job fails, since `{field}` allows no retry"),
            Retries::Left { .. } | Retries::Unlimited => return None,
        };
        let remedy = "let the Job finish first, or give it a `podFailurePolicy` that ignores `DisruptionTarget`";
        Some(NotReplaced { ends_workload: true, ..NotReplaced::new(cause, remedy) })
    }
}
