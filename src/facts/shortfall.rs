//! Workloads of a cluster that have fewer pods than they want.

use super::Facts;
use crate::model::{Kind, Object};

/// Pods that a controller should have made by now, and has not.
#[derive(Clone, Copy)]
pub struct Shortfall {
    pub wanted: i64,
    pub made: i64,
    /// The controller's own status says so too. Otherwise the facts may simply lack some pods.
    pub is_reported: bool,
}

impl Shortfall {
    /// For a workload in the cluster; `None` unless pods are known to be missing.
    pub fn of(object: &Object, facts: Facts<'_>) -> Option<Self> {
        let workload = object.as_workload()?;
        let wanted = wanted_pods(object, facts)?;
        let pods = facts.pods_of(object);
        let made = pods.len() as i64;
        if made >= wanted || !facts.knows_pods(&object.meta.namespace) {
            return None;
        }
        // An ordered StatefulSet creates the next pod only once the earlier ones are ready.
        if object.kind() == Kind::StatefulSet && workload.is_ordered() && pods.iter().any(|pod| pod.is_unready()) {
            return None;
        }
        let is_reported = reports_missing_pods(object, facts);
        Some(Self { wanted, made, is_reported })
    }
}

/// Whether the status of a stored workload, or of one of its ReplicaSets, says that pods are missing.
fn reports_missing_pods(object: &Object, facts: Facts<'_>) -> bool {
    let reports_it = |maker: &Object| maker.as_workload().is_some_and(|own| own.reports_missing_pods());
    reports_it(object) || facts.cluster.children_of(object, facts.work).into_iter().any(reports_it)
}

/// How many pods a stored workload surely wants now, the extra ones of an update included.
///
/// `None` if that is not known.
pub fn wanted_pods(object: &Object, facts: Facts<'_>) -> Option<i64> {
    let children = || facts.cluster.children_of(object, facts.work).into_iter();
    // A Job that is nearly done wants fewer pods than its parallelism.
    let at_least_one = |job: &Object| job.pods_at_once().unwrap_or(0).min(1);
    match object.kind() {
        Kind::DaemonSet => Some(object.as_workload()?.status.desired_number_scheduled).filter(|desired| *desired > 0),
        Kind::Job => Some(at_least_one(object)),
        Kind::CronJob => children().map(at_least_one).max(),
        _ => Some(object.replicas()?.max(children().filter_map(Object::replicas).fold(0, i64::saturating_add))),
    }
}
