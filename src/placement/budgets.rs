//! Which pods a disruption budget covers, and how many their controllers want.

use foldhash::HashMap;

use super::{Cluster, Facts, PodRef, identity};
use crate::model::{Budget, BudgetSpec, Kind, Object};

/// The workloads, and the pods that have no controller, that a budget covers.
pub fn covered_by<'a>(namespace: &'a str, budget: &BudgetSpec, facts: Facts<'a>) -> Vec<&'a Object> {
    let written = facts.siblings.map(|(siblings, file)| siblings.near_budget(namespace, budget, file));
    let is_covered = |object: &&Object| !object.is_managed() && object.pods().any(|pod| budget.covers(pod.labels));
    let stored = facts.cluster.in_namespace(namespace).filter(|object| !is_rewritten(object, facts));
    written.into_iter().flatten().chain(stored).filter(is_covered).collect()
}

/// The cluster's pods without a controller that a budget covers.
pub fn bare_pods(namespace: &str, budget: &BudgetSpec, facts: Facts<'_>) -> Vec<Object> {
    let pods = budget.selector.iter().flat_map(|selector| facts.cluster.pods.matching(namespace, selector));
    let bare =
        pods.filter(|pod| pod.owner().is_none() && !pod.is_finished()).map(|pod| pod.to_object(&facts.cluster.nodes));
    let mut bare: Vec<Object> = bare.filter(|pod| !is_rewritten(pod, facts)).collect();
    bare.sort_by(|left, right| left.meta.name.cmp(&right.meta.name));
    bare
}

/// The budgets whose selector equals that of `budget`, itself included.
pub fn budgets_selecting<'a>(budget: &Object, facts: Facts<'a>) -> Vec<&'a Object> {
    let Some(ours) = budget.as_budget().map(|budget| &budget.spec).filter(|spec| spec.selector.is_some()) else {
        return Vec::new();
    };
    let namespace = &budget.meta.namespace;
    let written = facts.siblings.map(|(siblings, file)| siblings.budgets_like(namespace, ours, file));
    let is_twin = |other: &&Object| other.as_budget().is_some_and(|other| other.spec.selector == ours.selector);
    written.into_iter().flatten().chain(stored_budgets(namespace, facts)).filter(is_twin).collect()
}

/// The budgets that cover the pods of `object`.
pub fn budgets_over<'a>(object: &Object, facts: Facts<'a>) -> Vec<&'a Object> {
    let written = facts.siblings.map(|(siblings, file)| siblings.budgets_near(object, file));
    let covers = |budget: &&Object| {
        budget.as_budget().is_some_and(|budget| object.pods().any(|pod| budget.spec.covers(pod.labels)))
    };
    written.into_iter().flatten().chain(stored_budgets(&object.meta.namespace, facts)).filter(covers).collect()
}

/// The cluster's budgets that no manifest replaces.
pub fn stored_budgets<'a>(namespace: &str, facts: Facts<'a>) -> impl Iterator<Item = &'a Object> + use<'a> {
    facts.cluster.budgets(namespace).filter(move |budget| !is_rewritten(budget, facts))
}

fn is_rewritten(stored: &Object, facts: Facts<'_>) -> bool {
    facts.siblings.is_some_and(|(siblings, _)| siblings.contains(identity(stored)))
}

/// The pods that a workload or a bare pod stands for; `None` where that depends on nodes or on work to be done.
pub fn wanted_replicas(object: &Object, facts: Facts<'_>) -> Option<i64> {
    let autoscaled = facts.siblings.and_then(|(siblings, _)| siblings.min_replicas(object));
    if object.kind() == Kind::Pod { Some(1) } else { autoscaled.or(object.replicas()) }
}

/// A budget's state, worked out as the disruption controller does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BudgetState {
    pub expected: i64,
    pub healthy: i64,
    pub desired: i64,
    /// False if the controller cannot tell how many pods there should be, and so allows no disruption.
    pub is_countable: bool,
}

impl BudgetState {
    pub fn of(namespace: &str, budget: &Budget, cluster: &Cluster) -> Self {
        let selector = budget.spec.selector.iter();
        let pods: Vec<PodRef<'_>> = selector.flat_map(|selector| cluster.pods.matching(namespace, selector)).collect();
        let healthy = pods.iter().filter(|pod| pod.is_ready() && !pod.is_terminating()).count() as i64;
        let expected = if budget.spec.needs_scale() { scale(&pods, budget, cluster) } else { Some(pods.len() as i64) };
        let desired = expected.and_then(|expected| budget.spec.desired_healthy(expected));
        let is_countable = desired.is_some() && expected.is_some_and(|expected| expected > 0);
        Self { expected: expected.unwrap_or(0), healthy, desired: desired.unwrap_or(0), is_countable }
    }

    pub fn allows_disruption(self) -> bool {
        self.is_countable && self.healthy > self.desired
    }
}

/// The replicas that the pods' controllers want. Pods without a controller are left out.
fn scale(pods: &[PodRef<'_>], budget: &Budget, cluster: &Cluster) -> Option<i64> {
    let mut known = HashMap::default();
    let mut of_unknown_controllers = 0;
    for (pod, owner) in pods.iter().filter_map(|pod| Some((pod, pod.owner()?))) {
        if matches!(owner.known_kind(), Kind::DaemonSet | Kind::Job) {
            return None;
        }
        // A ReplicaSet gives way to its Deployment, and to no other owner.
        let mut owners = cluster.owners(pod.namespace(), Some(&owner));
        let nearest = owners.next();
        let scaled = owners.next().filter(|above| above.kind() == Kind::Deployment).or(nearest);
        match scaled.and_then(|scaled| Some((identity(scaled), scaled.replicas()?))) {
            Some((workload, replicas)) => drop(known.insert(workload, replicas)),
            None => of_unknown_controllers += 1,
        }
    }
    if of_unknown_controllers > 0 && budget.status.expected_pods > 0 {
        return Some(budget.status.expected_pods);
    }
    Some(known.into_values().fold(of_unknown_controllers, i64::saturating_add))
}
