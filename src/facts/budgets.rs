//! Which pods a disruption budget covers, and how many their controllers want.

use foldhash::HashMap;

use super::{Facts, Replicas, workloads};
use crate::index::{Cluster, PodRef};
use crate::model::{Budget, BudgetSpec, Kind, LabelSelector, Labels, Object};
use crate::work::{Cost, Work};

/// The workloads, and the pods that have no controller, that a budget covers.
pub fn covered_by<'a>(namespace: &'a str, budget: &BudgetSpec, facts: Facts<'a>) -> Vec<&'a Object> {
    let Some(selector) = &budget.selector else { return Vec::new() };
    let mut objects = workloads::known(namespace, selector, facts);
    objects.retain(|object| covers(budget, object, facts));
    objects
}

fn covers(budget: &BudgetSpec, object: &Object, facts: Facts<'_>) -> bool {
    let cost = Cost::COMPARE + Cost::GLANCE * budget.selector.as_ref().map_or(0, LabelSelector::size);
    facts.work.each(object.pods(), cost).any(|pod| budget.covers(pod.labels))
}

/// The cluster's pods without a controller that a budget covers.
pub fn bare_pods(namespace: &str, budget: &BudgetSpec, facts: Facts<'_>) -> Vec<Object> {
    let Some(selector) = &budget.selector else { return Vec::new() };
    let mut bare = Vec::new();
    for pod in facts.cluster.pods.matching(namespace, selector, facts.work) {
        if pod.owner().is_none() && !pod.is_finished() && facts.work.pay(Cost::BUILD + Cost::LOOKUP * pod.size()) {
            bare.push(pod.to_object(&facts.cluster.nodes));
        }
    }
    bare.retain(|pod| !facts.is_rewritten(pod));
    bare.sort_by(|left, right| left.meta.name.cmp(&right.meta.name));
    bare
}

/// The budgets whose selector equals that of `budget`, itself included.
pub fn budgets_like<'a>(namespace: &str, budget: &BudgetSpec, facts: Facts<'a>) -> Vec<&'a Object> {
    let Some(selector) = &budget.selector else { return Vec::new() };
    let mut budgets = match facts.siblings {
        Some((siblings, file)) => siblings.budgets_like(namespace, budget, file),
        None => Vec::new(),
    };
    budgets.retain(|other| other.as_budget().is_some_and(|other| other.spec.selector == budget.selector));
    let stored = facts.cluster.budgets_with(namespace, selector, facts.work);
    budgets.extend(stored.into_iter().filter(|other| !facts.is_rewritten(other)));
    budgets
}

/// The budgets that cover the pods of `object`.
pub fn budgets_over<'a>(object: &Object, facts: Facts<'a>) -> Vec<&'a Object> {
    let mut budgets = match facts.siblings {
        Some((siblings, file)) => siblings.budgets_near(object, file),
        None => Vec::new(),
    };
    budgets.retain(|budget| budget.as_budget().is_some_and(|budget| covers(&budget.spec, object, facts)));
    let mut stored: Vec<&Object> =
        object.pods().flat_map(|pod| stored_budgets_over(&object.meta.namespace, pod.labels, facts)).collect();
    stored.sort_by_key(|budget| &budget.meta.name);
    stored.dedup_by_key(|budget| &budget.meta.name);
    budgets.extend(stored);
    budgets
}

/// The cluster's budgets that cover a pod with these labels, and that no manifest replaces.
pub fn stored_budgets_over<'a>(namespace: &str, labels: &Labels, facts: Facts<'a>) -> Vec<&'a Object> {
    let mut budgets = facts.cluster.budgets_over(namespace, labels, facts.work);
    budgets.retain(|budget| !facts.is_rewritten(budget));
    budgets
}

/// The fewest pods that a workload or a bare pod has; `None` where that depends on nodes or on work to be done.
pub fn wanted_replicas(object: &Object, facts: Facts<'_>) -> Option<i64> {
    if object.kind() == Kind::Pod { Some(1) } else { Some(Replicas::of(object, facts)?.least) }
}

/// A budget's state, worked out as the disruption controller does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BudgetState {
    pub healthy: i64,
    pub desired: i64,
    /// False if the controller cannot tell how many pods there should be, and so allows no disruption.
    pub is_countable: bool,
}

impl BudgetState {
    /// Counts the pods that the budget covers now.
    pub fn of(namespace: &str, budget: &Budget, cluster: &Cluster) -> Self {
        let matching = |selector| cluster.pods.matching(namespace, selector, Work::UNLIMITED);
        let pods: Vec<PodRef<'_>> = budget.spec.selector.iter().flat_map(matching).collect();
        let healthy = pods.iter().filter(|pod| pod.is_ready() && !pod.is_terminating()).count() as i64;
        let expected = if budget.spec.needs_scale() { scale(&pods, budget, cluster) } else { Some(pods.len() as i64) };
        let desired = expected.and_then(|expected| budget.spec.desired_healthy(expected));
        let is_countable = desired.is_some() && expected.is_some_and(|expected| expected > 0);
        Self { healthy, desired: desired.unwrap_or(0), is_countable }
    }

    /// Whether one more healthy pod may go.
    pub fn allows_disruption(self) -> bool {
        self.is_countable && self.healthy > self.desired
    }
}

/// The replicas that the pods' controllers want. Pods without a controller are left out.
fn scale(pods: &[PodRef<'_>], budget: &Budget, cluster: &Cluster) -> Option<i64> {
    let mut known = HashMap::default();
    let mut of_unknown_controllers = 0;
    for pod in pods {
        let Some(owner) = pod.owner() else { continue };
        if matches!(owner.known_kind(), Kind::DaemonSet | Kind::Job) {
            return None;
        }
        // The disruption controller uses a Deployment's replicas for its ReplicaSets, and looks past no other owner.
        let mut owners = cluster.owners(pod.namespace(), Some(&owner));
        let nearest = owners.next();
        let scaled = owners.next().filter(|above| above.kind() == Kind::Deployment).or(nearest);
        match scaled.and_then(|scaled| Some((scaled.identity(), scaled.replicas()?))) {
            Some((workload, replicas)) => {
                known.insert(workload, replicas);
            }
            None => of_unknown_controllers += 1,
        }
    }
    if of_unknown_controllers > 0 && budget.status.expected_pods > 0 {
        return Some(budget.status.expected_pods);
    }
    Some(known.into_values().fold(of_unknown_controllers, i64::saturating_add))
}
