//! Rules about updates that never finish, because of the old pods.

mod anti_affinity_rollout;
mod host_port_rollout;
mod resource_rollout;
mod update_stalled;

use crate::check::{OffendingValue, Reporter, Rule, Violation};
use crate::model::{Kind, Object, Rolling};
use crate::syntax::FieldPath;

pub(super) const RULES: &[Rule] =
    &[host_port_rollout::RULE, anti_affinity_rollout::RULE, resource_rollout::RULE, update_stalled::RULE];

/// The update of a DaemonSet that starts each new pod beside the old one.
struct Surge(Rolling);

impl Surge {
    fn of(workload: &Object) -> Option<Self> {
        let rolling = workload.rolling()?;
        let surges = workload.kind() == Kind::DaemonSet && rolling.max_surge.rounded_up(1)? > 0;
        surges.then_some(Self(rolling))
    }

    /// `obstacle` says why the old pod leaves no room.
    fn report<'r>(&self, offending: OffendingValue, obstacle: &str, report: &'r mut Reporter<'_>) -> &'r mut Violation {
        let Rolling { max_surge, field, .. } = self.0;
        let message = format!(
            "`maxSurge: {max_surge}` starts each new pod beside the old one, {obstacle}, so an update will never finish"
        );
        report
            .violation(offending, FieldPath::of(field).field("maxSurge"), message)
            .hint(format!("set `maxSurge: 0` and `maxUnavailable: 1` in `{field}`"))
    }
}
