//! The skew of a spread is measured from the emptiest domain. If that must stay empty, each other one takes only
//! `maxSkew` pods.

use super::{Capacity, Limit};
use crate::index::NodeSet;
use crate::model::{LabelTest, Spread, label};
use crate::scheduler::{AdmittedPod, SpreadCounts, SpreadDomains, WhichTaints};
use crate::text::Str;

impl<'p> Capacity<'p> {
    /// Under a hard spread of its own pods, which can enter `open` domains; `None` if it sets no limit.
    pub fn of_spread(pod: &AdmittedPod<'_>, spread: &'p Spread, domains: &SpreadDomains, open: i64) -> Option<Self> {
        let (because, remedy) =
            why_one_stays_empty(pod, spread, &domains.counted(pod, spread, WhichTaints::Lasting), open)?;
        let limit = Limit::Spread { key: &spread.topology_key, because, remedy };
        Some(Self { pods: open.saturating_mul(spread.max_skew()), limit })
    }
}

/// The cause and its remedy. `counted` are the nodes whose domains the spread counts.
fn why_one_stays_empty(
    pod: &AdmittedPod<'_>,
    spread: &Spread,
    counted: &NodeSet,
    open: i64,
) -> Option<(String, &'static str)> {
    let nodes = pod.nodes();
    let work = pod.facts.work;
    let key = spread.topology_key.as_str();
    let mut closed = counted.clone().without(&nodes.domains_of(key, pod.nodes_after_volumes(), work));
    for offer in pod.pools_ever(pod.all_claims()).growing() {
        // A new node has a hostname of its own.
        if closed.is_empty() || key == label::HOSTNAME {
            break;
        }
        let domains = nodes.values_on(key, &closed, i64::MAX, work).into_iter();
        let reached = domains.filter(|domain| offer.allows(key, LabelTest::In(&[Str::from(*domain)])));
        let reached = NodeSet::union(reached.map(|domain| nodes.with_label(key, domain)));
        closed = closed.without(&reached);
    }
    if let Some(least) = spread.min_domains {
        let domains = open.saturating_add(nodes.count_domains(key, &closed, least, work));
        if domains < least {
            let cause = format!("`minDomains: {least}` asks for more than the {domains} domains that there are");
            return Some((cause, "lower `minDomains`"));
        }
    }
    if closed.is_empty() {
        return None;
    }
    // Pods that are there already, from before the domain closed, hold its count up.
    let occupied = SpreadCounts::of(pod, spread, &closed, []).pods.nodes_above(0);
    closed = closed.without(&occupied);
    if closed.is_empty() {
        return None;
    }
    let sets = pod.node_sets();
    let fix = if !closed.is_within(&sets.selected) {
        "remove `nodeAffinityPolicy: Ignore`"
    } else if !closed.overlaps(&sets.after_taints) {
        "set `nodeTaintsPolicy: Honor`"
    } else {
        "rule those nodes out with a `nodeSelector`"
    };
    let cause = format!("it also counts {}, where the pod cannot go", pod.facts.describe_nodes(&closed));
    Some((cause, fix))
}
