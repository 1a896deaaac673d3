//! Rules about updates that never finish, because the old pods leave no room for a new one.

mod anti_affinity_rollout;
mod host_port_rollout;

use crate::check::{Culprit, Reporter, Rule, Violation};
use crate::model::{Kind, Object, Rolling};
use crate::syntax::FieldPath;
use crate::text::count;

pub(super) const RULES: &[Rule] = &[host_port_rollout::RULE, anti_affinity_rollout::RULE];

/// A rolling update of replicas that cannot go on.
struct Deadlock {
    kind: Kind,
    rolling: Rolling,
    replicas: i64,
    /// How many replicas the update lets go at once.
    unavailable: i64,
    slots: i64,
}

impl Deadlock {
    /// `None` if the update finishes although only `slots` pods, old and new, can run at once.
    fn of(workload: &Object, slots: i64) -> Option<Self> {
        let replicas = workload.replicas()?;
        let rolling = workload.rolling()?;
        let unavailable = rolling.unavailable(replicas)?;
        let is_stuck = replicas > 0 && slots > 0 && slots.saturating_add(unavailable) <= replicas;
        is_stuck.then_some(Self { kind: workload.kind(), rolling, replicas, unavailable, slots })
    }

    /// `cause` says why there are so few slots.
    fn report<'r>(&self, culprit: Culprit, cause: &str, report: &'r mut Reporter<'_>) -> &'r mut Violation {
        let Rolling { max_unavailable, field, .. } = self.rolling;
        let message = format!(
            "a rolling update will never finish: {cause}, \
             and `maxUnavailable: {max_unavailable}` lets {} of {} go first",
            self.unavailable,
            count(self.replicas, "replica")
        );
        let recreate = if self.kind == Kind::Rollout { "" } else { ", or `spec.strategy: {type: Recreate}`" };
        let hint = format!("set `maxUnavailable: {}` in `{field}`{recreate}", self.replicas - self.slots + 1);
        report.violation(culprit, FieldPath::of(field).field("maxUnavailable"), message).hint(hint)
    }
}

/// The update of a DaemonSet that starts each new pod beside the old one.
struct Surge(Rolling);

impl Surge {
    fn of(workload: &Object) -> Option<Self> {
        let rolling = workload.rolling()?;
        let surges = workload.kind() == Kind::DaemonSet && rolling.max_surge.rounded_up(1)? > 0;
        surges.then_some(Self(rolling))
    }

    /// `obstacle` says why the old pod leaves no room.
    fn report(&self, culprit: Culprit, obstacle: &str, report: &mut Reporter<'_>) {
        let Rolling { max_surge, field, .. } = self.0;
        let message = format!(
            "an update will never finish: `maxSurge: {max_surge}` starts each new pod beside the old one, {obstacle}"
        );
        report
            .violation(culprit, FieldPath::of(field).field("maxSurge"), message)
            .hint(format!("set `maxSurge: 0` and `maxUnavailable: 1` in `{field}`"));
    }
}
