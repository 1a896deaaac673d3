//! Makes a node of a pool's offer, so that later pods meet it in the index like any other.

use std::collections::BTreeSet;

use compact_str::format_compact;

use super::Doubt;
use super::successor;
use crate::constraints::{LabelSpace, Requirement};
use crate::index::{NodeRef, NodeSet, Nodes};
use crate::model::{
    Body, Kind, LabelTest, Labels, Node, NodeSpec, Object, Provisioner, Quantity, Resources, is_extended_resource,
    label,
};
use crate::scheduler::{AdmittedPod, PoolOffer};
use crate::text::{Str, quoted};
use crate::work::Work;

/// Every node has some of each. Where a pool does not say how much, it suffices.
const BASIC_RESOURCES: [&str; 4] = ["cpu", "memory", "pods", "ephemeral-storage"];
/// Every instance type has this much. If a pool lists its types, a larger request is in doubt unless a node of
/// such a type shows that it fits.
const SMALL_AMOUNTS: [(&str, Quantity); 2] = [("cpu", Quantity::ONE), ("memory", Quantity::whole(2 << 30))];
/// A kubelet or a cloud gives them to every node, though no pod asks.
const USUAL_LABELS: [&str; 3] = [label::OS, label::ARCH, label::ZONE];

/// A node that a pool adds for a pod.
pub(super) struct NewNode {
    pub node: Object,
    /// Those of its DaemonSets, each with its requests.
    pub pods: Vec<(Object, Resources)>,
    /// That of its pool, among the autoscaler's.
    pub position: usize,
    pub footprint: Resources,
    /// A node of its pool, whose devices it has too.
    pub devices_like: Option<Str>,
    pub doubt: Option<Doubt>,
}

impl NewNode {
    /// `members` are the nodes that the pool really has.
    pub fn of(offer: &PoolOffer<'_>, pod: &AdmittedPod<'_>, members: &NodeSet, name: &str, position: usize) -> Self {
        let mut allocatable = offer.size.clone();
        for resource in BASIC_RESOURCES.into_iter().chain(pod.node_requests().map(|(resource, _)| resource)) {
            if !allocatable.contains(resource) {
                allocatable.insert(resource, Quantity(i64::MAX));
            }
        }
        let taints = offer.pool.taints.iter().filter(|taint| pod.facts.is_lasting(taint)).cloned().collect();
        let mut node = Object::named(Kind::Node, "", name);
        let spec = NodeSpec { unschedulable: false, taints };
        let declared_features = pod.spec.needed_node_features().map(Str::from).collect();
        node.body = Body::Node(Box::new(Node { spec, allocatable, declared_features, ..Node::default() }));

        // Of the ways to meet the pod's demands, one that invents no value is best.
        let choices = offer.spaces.iter().map(|space| choose_labels(space, pod.nodes(), members, name));
        let (labels, invented) = choices.min_by_key(|(_, invented)| invented.is_some()).unwrap_or_default();
        node.meta.labels = labels;
        let doubt = doubt(offer, pod, members, invented);
        let mut pods = Vec::new();
        for daemon in &offer.daemons {
            let mut add =
                |theirs: &AdmittedPod<'_>| pods.push((successor::stored(theirs, name), daemon.requests.clone()));
            if let Some(object) = daemon.object(pod.facts) {
                pod.admission.admit(object, pod.facts, &mut add);
            }
        }
        let has_any = pod.facts.cluster.count(Kind::ResourceSlice.name()) > 0;
        let has_devices = |member: &NodeRef<'_>| pod.facts.cluster.devices().on_node(member.name()).next().is_some();
        let mut in_order = pod.nodes().in_order().filter(|node| members.contains(node.id));
        let devices_like = if has_any { in_order.find(has_devices).map(|node| node.name().into()) } else { None };
        Self { node, pods, position, devices_like, footprint: offer.footprint.clone(), doubt }
    }
}

/// `invented` is the key of a label whose value no node has and the pool does not list.
fn doubt(offer: &PoolOffer<'_>, pod: &AdmittedPod<'_>, members: &NodeSet, invented: Option<&str>) -> Option<Doubt> {
    let doubt = |what: String, remedy: &'static str| {
        Some(Doubt { condition: format!("if the pool {} {what}", quoted(&offer.pool.name)), remedy })
    };
    if offer.pool.is_unknown() {
        return doubt("adds such a node".into(), "repair the pool, which cannot be read");
    }
    if offer.pool.provisioner == Provisioner::NameOnly {
        // Whoever selects one group by its name knows what its nodes are like.
        let names_it = |wanted: &Requirement<'_>| {
            let names = offer.pool.values(wanted.key);
            matches!(wanted.test, LabelTest::In([name]) if names.is_some_and(|names| names.contains(&name)))
        };
        let required = pod.constraints.hard_requirements();
        if required.filter(|wanted| label::NODE_GROUPS.contains(&wanted.key)).any(names_it) {
            return None;
        }
        return doubt(
            "adds such a node, which is not known while it is empty".into(),
            "describe it in the policy's `nodePools`",
        );
    }
    if members.is_empty() && !pod.spec.resource_claims.is_empty() {
        return doubt("adds a node with its devices".into(), "check that by hand");
    }
    if let Some(key) = invented {
        return doubt(format!("can use a {} that no node has today", quoted(key)), "have the pool list its values");
    }
    let nodes = pod.nodes();
    let named_types = offer.pool.values(label::INSTANCE_TYPE);
    let of_its_types = named_types.iter().flatten().map(|name| nodes.with_label(label::INSTANCE_TYPE, name));
    let examples = NodeSet::union(of_its_types).or(members);
    let is_unproven = |(resource, wanted): &(&str, Quantity)| {
        let shown = nodes.largest(resource, &examples).unwrap_or_default();
        match SMALL_AMOUNTS.iter().find(|(name, _)| name == resource) {
            _ if offer.size.contains(resource) => false,
            Some((_, small)) => named_types.is_some() && *wanted > shown.max(*small),
            None => is_extended_resource(resource) && shown.0 == 0,
        }
    };
    let (resource, wanted) = pod.nonzero_requests().find(is_unproven)?;
    doubt(format!("has an instance type with {}", wanted.of(resource)), "check that by hand")
}

/// Also gives a key for which none of the values that nodes have today would do, and the pool lists no other.
fn choose_labels<'a>(
    space: &LabelSpace<'a>,
    nodes: &Nodes,
    members: &NodeSet,
    name: &str,
) -> (Labels, Option<&'a str>) {
    let mut labels = Labels::new();
    let mut invented = None;
    for key in space.keys().chain(USUAL_LABELS).collect::<BTreeSet<&str>>() {
        let tests = space.tests(key);
        let passes = |value: Option<&str>| tests.iter().all(|test| test.passes(value));
        let is_in_use = !nodes.with_key(key).is_empty();
        if key == label::HOSTNAME || (passes(None) && !(is_in_use && USUAL_LABELS.contains(&key))) {
            continue;
        }
        let in_use = nodes.label_values(key).filter(|(value, _)| passes(Some(value)));
        let commonest =
            in_use.max_by_key(|(_, with_it)| (with_it.overlaps(members), with_it.len())).map(|(value, _)| value);
        let listed = || space.values(key, Work::UNLIMITED)?.first().copied();
        let made_up = match space.range(key, Work::UNLIMITED) {
            (Some(number), _) | (None, Some(number)) => format_compact!("{number}"),
            (None, None) => Str::from(name),
        };
        if let Some(value) = commonest.or_else(listed) {
            labels.insert(key, value.clone());
        } else if passes(Some(&made_up)) {
            labels.insert(key, made_up);
            invented = invented.or(is_in_use.then_some(key));
        }
    }
    labels.insert(label::HOSTNAME, name.into());
    for alias in nodes.label_keys() {
        if let Some(value) = labels.get(label::canonical(alias)).cloned() {
            labels.insert(alias, value);
        }
    }
    (labels, invented)
}

#[cfg(test)]
mod tests {
    use super::NewNode;
    use crate::admission::Provenance;
    use crate::analysis::simulation::sandbox::Sandbox;
    use crate::engine::with_admitted_pods;
    use crate::index::NodeSet;
    use crate::scheduler::filters::Filters;
    use crate::testing::{leaves_as_it_was, random, workload};

    /// The simulation puts a pod on its new node without asking the filters again.
    #[test]
    fn a_node_made_from_an_offer_passes_the_filters() {
        let mut offers = 0;
        for (objects, fields) in random::samples(&(random::cluster(), random::pod_fields()), 1_000) {
            let objects = objects + &workload("Job", "", &fields);
            leaves_as_it_was(&objects, "", |cluster, context| {
                let job = cluster.get("Job", "shop", "app").unwrap().clone();
                let request = context.request(&job, Provenance::STORED);
                let mut made = with_admitted_pods(&request, context.facts(cluster), |pod| {
                    let filters = Filters::new(pod, &[]);
                    let offer = filters.pools_now().growing().next()?;
                    Some(NewNode::of(&offer, pod, &NodeSet::default(), "new", 0))
                });
                let Some(new) = made.remove(0) else { return };
                offers += 1;
                let mut cluster = Sandbox::new(cluster);
                cluster.apply(new.node);
                for (daemon, _) in new.pods {
                    cluster.apply(daemon);
                }
                with_admitted_pods(&request, context.facts(&cluster), |pod| {
                    let result = Filters::new(pod, &[]).run_on(pod.nodes().named("new"));
                    assert!(!result.feasible.is_empty(), "{:?} in\n{objects}", result.rejected.keys());
                });
            });
        }
        assert!(offers > 200, "{offers}");
    }
}
