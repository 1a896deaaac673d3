//! Other workloads' pods that will soon compete for the same nodes. After a drain, many are created at once.

use crate::index::{Cluster, NodeSet, Nodes, PodRef};
use crate::model::{Kind, NO_DEFAULTS, Object, Resources, UNREACHABLE};
use crate::work::{Allowance, Cost, Work};

/// The search has a limit of its own, so that other people's objects cannot use up a review's work.
const MAX_STEPS: usize = 100_000;
const CONTROLLERS: [Kind; 4] = [Kind::ReplicaSet, Kind::StatefulSet, Kind::ReplicationController, Kind::Job];

/// A number of pods with equal requests.
pub(super) struct Rivals {
    pub count: i64,
    pub requests: Resources,
}

/// The pods that wait for the scheduler, are yet to be created, or are about to lose their node. `None` if the search
/// exceeds `MAX_STEPS`, as in a large cluster.
pub(super) fn rivals(cluster: &Cluster, own: Option<&Object>) -> Option<Vec<Rivals>> {
    let allowance = Allowance::in_all(MAX_STEPS as i64);
    let work = allowance.work();
    if !work.pay(Cost::LOOKUP * cluster.pods.len()) {
        return None;
    }
    let paid = |pod: &PodRef<'_>| work.pay(Cost::COPY + pod.reading_cost());
    let waiting = cluster.pods.iter().filter(|pod| pod.is_waiting() && pod.unscheduled().is_none()).take_while(paid);
    let others = waiting.filter(|pod| own.is_none_or(|own| !cluster.belongs_to(*pod, own)));
    // The cache sees a cordon well before the evictions, so count the pods on such nodes as needing a new node.
    let staying = staying_nodes(&cluster.nodes, work);
    let leaving =
        cluster.pods.iter().filter(|pod| pod.is_running() && pod.node().is_some_and(|id| !staying.contains(id)));
    let comes_back =
        |pod: &PodRef<'_>| pod.owner().is_some_and(|owner| !matches!(owner.known_kind(), Kind::DaemonSet | Kind::Node));
    let pods = others.chain(leaving.take_while(paid).filter(comes_back));
    let mut found: Vec<Rivals> = pods.map(|pod| Rivals { count: 1, requests: pod.requests().clone() }).collect();

    let controllers = work.each(CONTROLLERS.into_iter().flat_map(|kind| cluster.all_of_kind(kind)), Cost::COPY);
    let others = controllers.filter(|controller| own.is_none_or(|own| own.identity() != controller.identity()));
    found.extend(others.filter_map(|controller| still_to_make(controller, cluster, work)));
    (!work.is_spent()).then_some(found)
}

/// The nodes that are neither cordoned nor unreachable.
fn staying_nodes(nodes: &Nodes, work: Work<'_>) -> NodeSet {
    let unreachable = nodes.taints_on(nodes.all(), work).into_iter().filter(|(taint, _)| taint.key == UNREACHABLE);
    unreachable.fold(nodes.except(nodes.cordoned()), |staying, (_, tainted)| staying.without(tainted))
}

fn still_to_make(controller: &Object, cluster: &Cluster, work: Work<'_>) -> Option<Rivals> {
    let wanted = controller.pods_at_once().filter(|wanted| *wanted > 0)?;
    let spec = cluster.next_pod_of(controller).filter(|spec| work.pay(Cost::GLANCE * spec.size()))?;
    let is_there = |pod: &PodRef<'_>| pod.is_running() || pod.is_waiting();
    let count = wanted - cluster.pods_of(controller, work).into_iter().filter(is_there).count() as i64;
    (count > 0).then(|| Rivals { count, requests: spec.requests(&NO_DEFAULTS, &spec.overhead) })
}
