//! Reports what a capacity means for a workload: replicas that cannot run, or an update that cannot go on.

use crate::check::{Extent, OffendingValue, Reporter, Violation, When};
use crate::fit::{Capacity, Limit};
use crate::model::{Kind, Rolling};
use crate::scheduler::AdmittedPod;
use crate::syntax::FieldPath;
use crate::text::count;

/// Reports the replicas for which there is no room, if there are any.
pub fn report_shortage<'r>(
    pod: &AdmittedPod<'_>,
    capacity: &Capacity<'_>,
    offending: OffendingValue,
    report: &'r mut Reporter<'_>,
) -> Option<&'r mut Violation> {
    let replicas = pod.replicas()?;
    // A quota may well be meant to hold an autoscaler back.
    let (wanted, described) = match capacity.limit {
        Limit::Quota { .. } => (replicas.least, replicas.describe_least()),
        _ => (replicas.most, replicas.describe_most()),
    };
    if wanted <= capacity.pods {
        return None;
    }
    let when = if replicas.least.max(1) <= capacity.pods { When::Later } else { When::Always };
    let unseen_pools = unseen_pools(pod, capacity);
    let will = if unseen_pools.is_some() { "may" } else { "will" };
    let lacking =
        if capacity.pods == 0 { described.clone() } else { format!("{} of {described}", wanted - capacity.pods) };
    let outcome = match capacity.limit {
        Limit::Quota { .. } => format!("the API server will refuse {lacking}"),
        Limit::Claim { is_for_one_pod: false, .. } => {
            format!("of {described}, those on other nodes will not start (Multi-Attach error)")
        }
        _ if when == When::Later => format!("at full scale {lacking} {will} stay Pending"),
        _ => format!("{lacking} {will} stay Pending"),
    };
    let hint = match capacity.limit {
        Limit::Quota { .. } => capacity.remedy(),
        _ if capacity.pods == 0 => capacity.remedy(),
        _ => format!("{}; or {}", capacity.remedy(), replicas.advise_at_most(capacity.pods)),
    };
    let message = format!("{}, so {outcome}", capacity.describe(pod));
    let violation = report.violation(offending, FieldPath::of("spec.replicas"), message);
    violation.notes.extend(unseen_pools);
    Some(violation.hint(hint).extent(Extent::Pods(wanted)).when(when))
}

/// Reports an update in which the new pod waits for room, and the old pods wait for the new one.
pub fn report_stuck_update<'r>(
    pod: &AdmittedPod<'_>,
    capacity: &Capacity<'_>,
    offending: OffendingValue,
    report: &'r mut Reporter<'_>,
) -> Option<&'r mut Violation> {
    let (rolling, replicas) = (pod.object.rolling()?, pod.replicas()?);
    if replicas.most <= 0 || capacity.pods <= 0 || capacity.pods >= rolling.room_needed(replicas.most)? {
        return None;
    }
    let Rolling { max_unavailable, field, keeps_old_set, .. } = rolling;
    let described = replicas.describe_most();
    let (path, need, mut hint) = if keeps_old_set {
        let hint = "use a canary without `trafficRouting` and with `maxUnavailable: 1`, or make room for both sets";
        (FieldPath::of(field), format!("`{field}` runs two sets of {described} at once"), hint.to_owned())
    } else {
        let stopping = match rolling.unavailable(replicas.most)? {
            0 => "no old pod stops".into(),
            pods => format!("only {} can stop", count(pods, "old pod")),
        };
        let need =
            format!("with {described} and `maxUnavailable: {max_unavailable}`, {stopping} before a new one runs");
        let recreate = if pod.object.kind() == Kind::Rollout { "" } else { ", or `spec.strategy: {type: Recreate}`" };
        let enough = (replicas.most - capacity.pods).saturating_add(1);
        let hint = format!("set `maxUnavailable: {enough}` in `{field}`{recreate}");
        (FieldPath::of(field).field("maxUnavailable"), need, hint)
    };
    let mut outcome = "will never finish";
    match capacity.limit {
        // The new pod may get the old one's node by chance.
        Limit::Claim { is_for_one_pod: false, .. } => outcome = "can hang for ever (Multi-Attach error)",
        Limit::Spread { remedy, .. } => hint = format!("{remedy} in the constraint; or {hint}"),
        _ => {}
    }
    let violation =
        report.violation(offending, path, format!("{}, so an update {outcome}: {need}", capacity.describe(pod)));
    violation.notes.extend(unseen_pools(pod, capacity));
    Some(violation.hint(hint).extent(Extent::Pods(replicas.most)).when(When::Later))
}

fn unseen_pools(pod: &AdmittedPod<'_>, capacity: &Capacity<'_>) -> Option<String> {
    match capacity.limit {
        Limit::Claim { .. } | Limit::Quota { .. } => None,
        _ => pod.facts.describe_unseen_pools(),
    }
}
