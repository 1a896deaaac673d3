//! What sets a workload's replicas: HorizontalPodAutoscalers and KEDA's ScaledObjects.

use super::Kind;
use crate::text::Str;

records! {
    /// The union of both kinds' specs.
    pub struct Autoscaler {
        pub scale_target_ref: ScaleTarget,
        pub min_replicas: Option<i64>,
        pub max_replicas: Option<i64>,
        pub min_replica_count: Option<i64>,
        pub max_replica_count: Option<i64>,
    }

    pub struct ScaleTarget {
        pub kind: Str,
        pub name: Str,
    }
}

impl Autoscaler {
    /// The kind of the scaled workload. KEDA defaults it to Deployment.
    pub fn target_kind(&self) -> &str {
        let written = &self.scale_target_ref.kind;
        if written.is_empty() { Kind::Deployment.name() } else { written }
    }

    /// The fewest and the most replicas that an autoscaler of this kind allows, with its defaults.
    pub fn range(&self, kind: Kind) -> (i64, i64) {
        let (least, most) = match kind {
            Kind::ScaledObject => (self.min_replica_count.unwrap_or(0), self.max_replica_count.unwrap_or(100)),
            _ => (self.min_replicas.unwrap_or(1), self.max_replicas.unwrap_or(0)),
        };
        (least, most.max(least))
    }
}
