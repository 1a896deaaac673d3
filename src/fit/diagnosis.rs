//! Puts a cause into words: what is in the way, what would change that, and which field to look at.

use super::Cause;
use super::volumes::describe_conflict;
use crate::admission::Context;
use crate::constraints::{NODE_NAME, Requirement};
use crate::facts::Facts;
use crate::index::NodeSet;
use crate::model::{PodTerm, Provisioner, Quantity, ResourceRequirements, Spread, Toleration, label};
use crate::scheduler::filters::{EarlyRejection, Filters};
use crate::scheduler::{AdmittedPod, DeviceMiss, PoolAnswers, PoolMiss, PoolObstacle, WhichTaints, nearest_miss};
use crate::syntax::FieldPath;
use crate::text::{Str, listed, quoted};

/// Of a pod's requirements, this many are searched for the one that leads it to tainted nodes.
const MAX_COMPARED: usize = 8;

/// Why a pod does not fit, as every finding and every command says it.
#[derive(Clone, Debug, Default)]
pub struct Diagnosis {
    pub cause: String,
    pub remedy: String,
    pub field: FieldPath,
    /// Where `field` is missing or holds much else, the one value that leads to it, with a label.
    pub related: Option<(FieldPath, &'static str)>,
    /// Which pool may add a node, or why none does.
    pub pools: Option<String>,
    /// The sentence that kube-scheduler puts into the pod's events.
    pub scheduler_message: Option<String>,
}

impl Diagnosis {
    /// For a pod that fits no node of the cluster as it is.
    pub fn now(cx: &Context<'_>, filters: &Filters<'_, '_>) -> Self {
        Self::new(&Cause::of(cx, filters, &NodeSet::default()), filters, filters.pools_now())
    }

    pub fn new(cause: &Cause<'_>, filters: &Filters<'_, '_>, pools: PoolAnswers<'_, '_>) -> Self {
        let pod = filters.pod;
        let (words, mut remedy) = describe(cause, filters);
        let of_pools = match pools.growing().next() {
            Some(offer) if offer.pool.is_unknown() => Some(format!(
                "{} cannot be read, so it is not known if it adds a node",
                pod.facts.describe_pool(offer.pool)
            )),
            Some(offer) if offer.pool.provisioner == Provisioner::NameOnly => Some(format!(
                "{} is empty, so it is not known if its nodes would suit the pod",
                pod.facts.describe_pool(offer.pool)
            )),
            Some(offer) => {
                remedy = "wait for the new node; if none comes, look at the autoscaler's events".into();
                Some(format!("{} may add a node", pod.facts.describe_pool(offer.pool)))
            }
            None => pod.facts.describe_unseen_pools().or_else(|| match (cause, pools.nearest()?) {
                (Cause::Pool(_), _) => None,
                (_, miss) if adds_nothing(&miss, cause) => None,
                (_, miss) => {
                    if matches!(miss.obstacle, PoolObstacle::Limit(_)) && pod.facts.shows_pool(miss.pool) {
                        remedy = "raise the pool's limit".into();
                    }
                    miss.describe(pod.facts)
                }
            }),
        };
        let asks_scheduler = pod.node_name.is_none() && pod.nodes().are_known();
        Self {
            cause: words,
            remedy,
            field: field(cause, pod),
            related: related(cause, pod),
            pools: of_pools,
            scheduler_message: if asks_scheduler { filters.run().message(pod.nodes()) } else { None },
        }
    }
}

/// Whether the pool only fails for the same reason as the nodes.
fn adds_nothing(miss: &PoolMiss<'_>, cause: &Cause<'_>) -> bool {
    match (cause, &miss.obstacle) {
        (Cause::Taint { taint, .. }, PoolObstacle::Taint(same)) => taint == same,
        (Cause::Devices(_), PoolObstacle::Devices) => true,
        (Cause::VolumesOutOfReach(volumes), PoolObstacle::Volume(_)) => volumes.len() > 1,
        _ => false,
    }
}

/// The cause and its remedy.
fn describe(cause: &Cause<'_>, filters: &Filters<'_, '_>) -> (String, String) {
    let (pod, facts) = (filters.pod, filters.pod.facts);
    let say = |cause: &str, remedy: &str| (cause.to_owned(), remedy.to_owned());
    let nouns = |terms: &[PodTerm]| listed(terms.iter().map(|term| label::describe_domain(&term.topology_key)));
    match cause {
        Cause::NamedNode(name) if pod.nodes().find(name).is_none() => {
            say(&facts.describe_unknown_node(name), "correct `nodeName`, or remove it and let the scheduler choose")
        }
        Cause::NamedNode(name) => say(
            &format!(
                "the node {} does not match the pod's selector or affinity, so its kubelet will refuse the pod",
                quoted(name)
            ),
            "remove `nodeName`, or what rules that node out",
        ),
        Cause::NoTermCanMatch => {
            say("no node could meet its selectors and its required node affinity", "correct or remove one of them")
        }
        Cause::Label(miss) if miss.offending.key == NODE_NAME => say(&miss.description, "correct the node's name"),
        Cause::Label(miss) => say(&miss.description, "use a label that a node has, or label a node"),
        Cause::Taint { taint, nodes, is_tolerated_too_late } => {
            let cause = format!("{} keeps the pod off {}", facts.describe_taint(taint), facts.describe_nodes(nodes));
            let toleration = if facts.shows_cluster() { quoted(Toleration::of(taint)) } else { "it".into() };
            let remedy = match (facts.is_lasting(taint), is_tolerated_too_late) {
                (false, _) => "wait until that taint is removed, or add a node".into(),
                (true, false) => format!("to run there, tolerate {toleration}"),
                (true, true) => format!(
                    "to run there, tolerate {toleration} in the template, since the DaemonSet controller sees no \
                     toleration that the API server adds"
                ),
            };
            (cause, remedy)
        }
        Cause::TooSmall { resource: Some(resource), nodes } => describe_size(resource, nodes, pod),
        Cause::TooSmall { resource: None, .. } => {
            say("no single node has enough of all the resources that it requests", "request less, or add a larger node")
        }
        Cause::TopologyKey(key) => say(
            &format!("no node that it may use has the topology key {}", quoted(key)),
            "use a key that the nodes have, or label them",
        ),
        Cause::Feature(feature) => say(
            &format!("it needs the feature {}, which no node that it may use declares", quoted(feature)),
            "upgrade the kubelets, or do without that feature",
        ),
        Cause::Driver(driver) => say(
            &format!("its volumes need the CSI driver {}, which no node that it may use has", quoted(driver)),
            "run the driver's DaemonSet on those nodes",
        ),
        Cause::Devices(miss) if miss.is_an_error() => say(&miss.cause, miss.remedy),
        Cause::Devices(miss) => say(&format!("no node that it may use has its devices: {}", miss.cause), miss.remedy),
        Cause::Pool(miss) => {
            let remedy = match miss.obstacle {
                PoolObstacle::Taint(taint) if facts.shows_pool(miss.pool) && facts.is_lasting(taint) => {
                    format!("to run there, tolerate {}", quoted(Toleration::of(taint)))
                }
                PoolObstacle::Size { .. } => "request less, or let the pool have larger nodes".into(),
                PoolObstacle::Limit(_) => "raise the pool's limit, or let the pod use other nodes".into(),
                _ => "change the pool, or let the pod use other nodes".into(),
            };
            let obstacle = miss.describe(facts).unwrap_or_else(|| "no pool adds a node of a given name".into());
            // The label may be the real mistake, since a pool allows any value of the labels that it does not list.
            match nearest_miss(&pod.constraints, facts) {
                Some(label) if pod.nodes().are_known() => (format!("{obstacle}, and {}", label.description), remedy),
                _ => (format!("{obstacle}, so the pod gets no node"), remedy),
            }
        }
        Cause::Claim(rejection) => describe_claim(rejection),
        Cause::NoVolume { claim, why: Some(why) } => {
            say(&format!("claim {} gets no volume: {}", quoted(claim), why.cause), &why.fix)
        }
        Cause::NoVolume { why: None, .. } => say(
            "no node that it may use can give a volume to each of its claims",
            "add volumes, or use classes that serve the same nodes",
        ),
        Cause::VolumesOutOfReach(bound) => {
            say(&describe_conflict(bound, pod), "let the pod run where its volumes are, or move the data")
        }
        Cause::DiskLeftBehind { nodes, is_on_node } => {
            let remedy = if *is_on_node || !nodes.overlaps(pod.nodes().with_key(label::ZONE)) {
                "keep a replica of the data on another node, or use network storage"
            } else if nodes.is_within(pod.nodes().cordoned()) {
                "add a node in that zone first"
            } else {
                "keep a replica of the data in another zone, or use a regional disk"
            };
            say(&format!("its disk is {}", describe_disk(nodes, *is_on_node, facts)), remedy)
        }
        Cause::NoNodeLeft { any_is_tainted: true } => say("no node without a taint is left", "add a node"),
        Cause::NoNodeLeft { .. } => match (pod.pinned_to(), listed(pod.constraints.hard_requirements().map(quoted))) {
            (Some(node), _) => say(&format!("it may only run on {node}"), "select nodes by a label that several have"),
            (None, wanted) if wanted.is_empty() => say("no node is left", "add a node"),
            (None, wanted) => {
                say(&format!("no node that is left has {wanted}"), "add such a node, or let it use others")
            }
        },
        Cause::OnlyForbiddenNodesLeft => {
            say("only nodes of groups that it is not allowed on are left", "add a node outside them")
        }
        Cause::Cordoned(nodes) => say(
            &format!("every node that could hold it is cordoned{}", facts.names_in_brackets(nodes)),
            "run `kubectl uncordon` on one, or add a node",
        ),
        Cause::Evicted(nodes) => say(
            &format!("it can only use {}, which evicts it again and again", facts.describe_nodes(nodes)),
            "tolerate the taint without `tolerationSeconds`, or let it use other nodes",
        ),
        Cause::Full(resources) => describe_full(resources, pod),
        Cause::PortsTaken => {
            let remedy = if pod.nodes_after_volumes().is_within(pod.nodes_with_ports_taken()) {
                "add a node, or use another port"
            } else {
                "let one of its own old pods stop first, with `maxUnavailable: 1`, or add a node"
            };
            say(&format!("no node that it may use has its {} free", pod.describe_ports()), remedy)
        }
        Cause::CannotAttach => say("no node that it may use can attach its disks", "add a node"),
        Cause::ClaimInUse => say("another pod holds its ReadWriteOncePod claim", "give each pod a claim of its own"),
        Cause::Spread => describe_spread(filters),
        Cause::PodAffinity => {
            let terms = &pod.spec.affinity.pod_affinity.required;
            let peers = listed(terms.iter().map(|term| pod.matcher(term).describe()));
            let cause = format!("its pod affinity finds no pod with {peers} in any {} that it may use", nouns(terms));
            say(&cause, "run such a pod where this one may go, or make the pod affinity preferred")
        }
        Cause::OwnAntiAffinity => {
            let terms = &pod.spec.affinity.pod_anti_affinity.required;
            let cause = format!("its anti-affinity rules out every {} that has a node for it", nouns(terms));
            let per_node = "its anti-affinity rules out every node (`kubernetes.io/hostname`) that it may use";
            let is_per_node = terms.iter().all(|term| term.topology_key == label::HOSTNAME);
            let remedy = "add a node away from the pods that it avoids, or make the anti-affinity preferred";
            say(if is_per_node { per_node } else { &cause }, remedy)
        }
        Cause::OthersAntiAffinity => say(
            "other pods' anti-affinity keeps it off every node that it may use",
            "add a node away from them, or make their anti-affinity preferred",
        ),
        Cause::PoolLimit => say("the nodes that pools have added are full", "raise the pool's limit"),
        Cause::NearItsDisk(nodes, cause) => {
            let (cause, remedy) = describe(cause, filters);
            (format!("its disk is {}, where {cause}", facts.describe_place(nodes)), remedy)
        }
    }
}

/// "on worker-1" or "in eu-west-1a".
pub fn describe_disk(nodes: &NodeSet, is_on_node: bool, facts: Facts<'_>) -> String {
    if is_on_node { format!("on {}", facts.describe_nodes(nodes)) } else { facts.describe_place(nodes) }
}

fn describe_size(resource: &str, among: &NodeSet, pod: &AdmittedPod<'_>) -> (String, String) {
    let (facts, wanted) = (pod.facts, pod.requests().amount(resource));
    let most = facts.describe_largest(resource, among);
    let mut cause = format!("it requests {}, and the nodes that it may use have {most}", wanted.of(resource));
    if pod.defaults.requests.contains(resource) {
        cause += "; a LimitRange fills in what its containers leave out";
    }
    if resource == "cpu" && wanted >= Quantity::MEBI {
        return (cause, "that suffix is for bytes; a thousandth of a core is `m`".into());
    }
    let large_enough = pod.nodes().except(&pod.nodes().smaller_than(resource, wanted, facts.work));
    let unselected = large_enough.without(&pod.node_sets().selected);
    if unselected.is_empty() {
        return (cause, "request less, or add a larger node".into());
    }
    (
        cause,
        format!(
            "request less, or let it use {}, which its selector or affinity rules out",
            facts.describe_nodes(&unselected)
        ),
    )
}

fn describe_full(resources: &[Str], pod: &AdmittedPod<'_>) -> (String, String) {
    let amounts = listed(resources.iter().map(|resource| pod.requests().amount(resource).of(resource)));
    let remedy = match resources {
        [only] if only == "pods" => {
            return ("every node that it may use is at its limit of pods".into(), "add a node".into());
        }
        _ => "add a node, or lower its requests",
    };
    (format!("no node that it may use has {amounts} free"), remedy.into())
}

fn describe_claim(rejection: &EarlyRejection) -> (String, String) {
    let (cause, remedy) = match rejection {
        EarlyRejection::TermsConflict => ("its node affinity names no node".into(), "correct the terms"),
        EarlyRejection::NoClaim(claim) => {
            (format!("there is no claim {}", quoted(claim)), "create it, or correct its name")
        }
        EarlyRejection::ClaimIsDeleted(claim) => {
            (format!("claim {} is being deleted", quoted(claim)), "create it again once it is gone")
        }
        EarlyRejection::NoDeviceObject { kind, name, is_deleted: true, .. } => {
            (format!("the {} {} is being deleted", kind.name(), quoted(name)), "create it again once it is gone")
        }
        EarlyRejection::NoDeviceObject { kind, name, .. } => {
            (format!("there is no {} {}", kind.name(), quoted(name)), "create it, or correct its name")
        }
        EarlyRejection::Unbound(claim) => {
            (format!("claim {} is not bound to a volume", quoted(claim)), "`kubectl describe pvc` shows why")
        }
        EarlyRejection::NoVolume { claim, volume, .. } => (
            format!("the volume {} of claim {} does not exist", quoted(volume), quoted(claim)),
            "restore the volume, or replace the claim",
        ),
    };
    (cause, remedy.into())
}

fn describe_spread(filters: &Filters<'_, '_>) -> (String, String) {
    let or_soft = |remedy: &str| format!("{remedy}, or set `whenUnsatisfiable: ScheduleAnyway`");
    let mut spreads = filters.spreads().into_iter();
    let tight = spreads.find(|(spread, _, counts)| !counts.too_crowded(spread.max_skew()).is_empty());
    let Some((spread, counted, _)) = tight else {
        return ("its spread has no room left".into(), or_soft("raise `maxSkew`"));
    };
    let over = format!("its spread over {}", quoted(&spread.topology_key));
    let closed = counted.and(&filters.pod.repelling_nodes(WhichTaints::All));
    if !closed.is_empty() {
        let cause = format!("{over} still counts {}, where it cannot go", filters.pod.facts.describe_nodes(&closed));
        (cause, or_soft("set `nodeTaintsPolicy: Honor`"))
    } else if let Some(least) = spread.min_domains.filter(|least| *least > 1) {
        (format!("{over} wants {least} domains"), or_soft("lower `minDomains`"))
    } else {
        (format!("{over} has no room left"), or_soft("raise `maxSkew`"))
    }
}

fn field(cause: &Cause<'_>, pod: &AdmittedPod<'_>) -> FieldPath {
    let resources = || pod.path("containers").index(0).field("resources");
    let topology = |key: &str| {
        let is_spread = pod.spec.hard_spreads().any(|spread| spread.topology_key == key);
        pod.path(if is_spread { "topologySpreadConstraints" } else { "affinity" })
    };
    match cause {
        Cause::NamedNode(_) => pod.path("nodeName"),
        Cause::NoTermCanMatch => pod.path("affinity"),
        Cause::Label(miss) => pod.requirement_path(&miss.offending),
        Cause::Taint { .. } => pod.path("tolerations"),
        Cause::TooSmall { resource: Some(_), .. } => resources(),
        Cause::TooSmall { resource: None, .. } => pod.path("containers"),
        Cause::TopologyKey(key) => topology(key),
        Cause::Feature(_) => pod.path("containers"),
        Cause::Driver(_) => pod.path("volumes"),
        Cause::Devices(DeviceMiss { claim: Some(claim), .. }) => claim.path(pod.spec_path()),
        Cause::Devices(_) if pod.spec.resource_claims.is_empty() => resources(),
        Cause::Devices(_) => pod.path("resourceClaims"),
        Cause::Pool(miss) => match &miss.obstacle {
            PoolObstacle::Label(wanted) | PoolObstacle::Ignored(wanted) => pod.requirement_path(wanted),
            PoolObstacle::TopologyKey(key) => topology(key),
            PoolObstacle::Volume(_) => pod.path("volumes"),
            PoolObstacle::Size { .. } => resources(),
            PoolObstacle::IgnoresClaims => pod.path("resourceClaims"),
            PoolObstacle::Port { port, .. } => pod.port_path(Some(*port)),
            PoolObstacle::Taint(_) => pod.path("tolerations"),
            _ => {
                pod.constraints.hard_requirements().next().map_or(pod.spec_path(), |first| pod.requirement_path(first))
            }
        },
        _ => pod.spec_path(),
    }
}

fn related(cause: &Cause<'_>, pod: &AdmittedPod<'_>) -> Option<(FieldPath, &'static str)> {
    match cause {
        Cause::Taint { .. } | Cause::Pool(PoolMiss { obstacle: PoolObstacle::Taint(_), .. }) => {
            let matching_nodes = |wanted: &&Requirement<'_>| pod.nodes().matching([*wanted], pod.facts.work).len();
            let narrowest = pod.constraints.hard_requirements().take(MAX_COMPARED).min_by_key(matching_nodes)?;
            Some((narrowest.path(pod.spec_path())?, "this selects the tainted nodes"))
        }
        Cause::TopologyKey(key) | Cause::Pool(PoolMiss { obstacle: PoolObstacle::TopologyKey(key), .. }) => {
            let has_it = |spread: &Spread| spread.is_hard() && spread.topology_key == *key;
            let index = pod.spec.topology_spread_constraints.iter().position(has_it)?;
            Some((pod.path("topologySpreadConstraints").index(index).field("topologyKey"), "the nodes lack this label"))
        }
        Cause::TooSmall { resource: Some(resource), .. }
        | Cause::Pool(PoolMiss { obstacle: PoolObstacle::Size { resource, .. }, .. }) => {
            let mut amounts = Vec::new();
            for (index, container) in pod.spec.containers.iter().enumerate() {
                let ResourceRequirements { requests, limits } = &container.resources;
                let (field, written) =
                    if requests.contains(resource) { ("requests", requests) } else { ("limits", limits) };
                amounts.extend(written.get(resource).map(|amount| (amount.0, index, field)));
            }
            let (_, index, field) = amounts.into_iter().max()?;
            Some((
                pod.path("containers").index(index).field("resources").field(field).entry(resource),
                "the largest request",
            ))
        }
        _ => None,
    }
}
