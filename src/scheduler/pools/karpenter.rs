//! What Karpenter asks beyond the scheduler, and what its labels tell of a node's size.

use super::{PoolObstacle, PoolOffer};
use crate::constraints::{LabelSpace, NODE_NAME};
use crate::model::{LabelTest, Provisioner, Quantity, is_restricted_label, label};
use crate::scheduler::AdmittedPod;
use crate::work::{Cost, Work};

/// Each resource with the ends of the labels that give it, and with their unit.
const SIZE_LABELS: [(&str, [&str; 2], i64); 2] =
    [("cpu", ["/instance-cpu", "/sku-cpu"], 1), ("memory", ["/instance-memory", "/sku-memory"], 1 << 20)];

/// Whether Karpenter would make a node for the pod. A DaemonSet only needs it to make one for some other pod.
pub(super) fn check_pod<'p>(pod: &'p AdmittedPod<'_>, offer: &PoolOffer<'p>) -> Result<(), PoolObstacle<'p>> {
    if pod.is_daemon_set() {
        return Ok(());
    }
    let work = pod.facts.work;
    if let Provisioner::Karpenter(_) = offer.pool.provisioner {
        let mut requirements = work.each(pod.constraints.hard_requirements(), Cost::COMPARE);
        if let Some(named) = requirements.find(|wanted| wanted.key == NODE_NAME || is_restricted_label(wanted.key)) {
            return Err(PoolObstacle::Ignored(*named));
        }
    }
    for (key, least) in offer.pool.min_values.iter() {
        if offer.spaces.iter().all(|space| values_left(space, key, work).is_some_and(|left| left < *least)) {
            return Err(PoolObstacle::TooFewValues { key, least: *least });
        }
    }
    Ok(())
}

/// At most how many values of a label the instance types have that the pod leaves; `None` if there is no telling.
fn values_left(space: &LabelSpace<'_>, key: &str, work: Work<'_>) -> Option<usize> {
    // Karpenter counts all the zones and capacity types that such a type is offered in, whichever the pod asks for.
    if key != label::ARCH && !label::describes_instance_type(key) {
        return None;
    }
    let narrowed = [key, label::INSTANCE_TYPE].into_iter().filter(|key| space.is_narrowed_on(key));
    narrowed.filter_map(|key| Some(space.values(key, work)?.len())).min()
}

/// Bounds on the labels for cores and memory give the most that the node has, and the least that it counts for.
pub(super) fn bound_size(offer: &mut PoolOffer<'_>, work: Work<'_>) {
    for (resource, endings, unit) in SIZE_LABELS {
        let amount = |number: i64| Quantity::whole(number.saturating_mul(unit));
        let range_in = |space: &LabelSpace<'_>| {
            let key = space.keys().find(|key| endings.iter().any(|ending| key.ends_with(ending)));
            key.map_or((None, None), |key| space.range(key, work))
        };
        let (lowest, highest): (Vec<_>, Vec<_>) = offer.spaces.iter().map(range_in).unzip();
        let least = lowest.into_iter().min().flatten().unwrap_or(0);
        offer.footprint.insert(resource, amount(least.max(1)));
        let bounds: Option<Vec<i64>> = highest.into_iter().collect();
        if let Some(most) = bounds.and_then(|bounds| bounds.into_iter().max())
            && !offer.size.contains(resource)
        {
            offer.size.insert(resource, amount(most));
        }
    }
}

/// A pool that rules out the labels which describe a GPU has none.
pub(super) fn rule_out_gpus(offer: &mut PoolOffer<'_>, work: Work<'_>) {
    let describes_a_gpu = |key: &&str| key.contains("/instance-gpu-") || key.contains("/sku-gpu-");
    let has_none = |space: &LabelSpace<'_>| {
        space.keys().filter(describes_a_gpu).any(|key| !space.allows(key, LabelTest::Exists, work))
    };
    if offer.spaces.iter().all(has_none) {
        for resource in ["nvidia.com/gpu", "amd.com/gpu"] {
            offer.size.insert(resource, Quantity(0));
        }
    }
}
