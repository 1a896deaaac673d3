//! An update that cannot go on: the new pod waits for room, and the old pods wait for the new one.

use super::{OffendingValue, Reporter, Violation, When};
use crate::facts::Replicas;
use crate::model::{Kind, Rolling};
use crate::scheduler::AdmittedPod;
use crate::syntax::FieldPath;

/// The update of a workload at its most replicas.
pub struct Deadlock<'a> {
    kind: Kind,
    rolling: Rolling,
    replicas: Replicas<'a>,
    /// How many replicas the update lets go at once.
    unavailable: i64,
    slots: i64,
}

impl<'a> Deadlock<'a> {
    /// `None` if the update finishes although only `slots` pods, old and new, can run at once.
    pub fn of(pod: &AdmittedPod<'a>, slots: i64) -> Option<Self> {
        let rolling = pod.object.rolling()?;
        let replicas = pod.replicas()?;
        let unavailable = rolling.unavailable(replicas.most)?;
        let is_stuck = replicas.most > 0 && slots > 0 && slots < rolling.room_needed(replicas.most)?;
        is_stuck.then_some(Self { kind: pod.object.kind(), rolling, replicas, unavailable, slots })
    }

    /// `cause` says why there are so few slots.
    pub fn report<'r>(
        &self,
        offending: OffendingValue,
        cause: &str,
        report: &'r mut Reporter<'_>,
    ) -> &'r mut Violation {
        self.report_that("will never finish", offending, cause, report)
    }

    /// Like `report`, where chance decides.
    pub fn report_risk<'r>(
        &self,
        offending: OffendingValue,
        cause: &str,
        report: &'r mut Reporter<'_>,
    ) -> &'r mut Violation {
        self.report_that("can hang for ever", offending, cause, report)
    }

    fn report_that<'r>(
        &self,
        outcome: &str,
        offending: OffendingValue,
        cause: &str,
        report: &'r mut Reporter<'_>,
    ) -> &'r mut Violation {
        let Rolling { max_unavailable, field, keeps_old_set, .. } = self.rolling;
        let replicas = self.replicas.describe_most();
        if keeps_old_set {
            let message = format!("an update {outcome}: {cause}, and `{field}` runs both sets of {replicas} at once");
            let hint = "use a canary without `trafficRouting` and with `maxUnavailable: 1`, or make room for both sets";
            return report.violation(offending, FieldPath::of(field), message).hint(hint).when(When::Later);
        }
        let unavailable = self.unavailable;
        let message = format!(
            "a rolling update {outcome}: {cause}, and `maxUnavailable: {max_unavailable}` \
             lets {unavailable} of {replicas} go first"
        );
        let recreate = if self.kind == Kind::Rollout { "" } else { ", or `spec.strategy: {type: Recreate}`" };
        let enough = (self.replicas.most - self.slots).saturating_add(1);
        let hint = format!("set `maxUnavailable: {enough}` in `{field}`{recreate}");
        report.violation(offending, FieldPath::of(field).field("maxUnavailable"), message).hint(hint).when(When::Later)
    }
}
