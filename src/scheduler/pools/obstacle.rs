//! Why a pool would add no node for a pod, in words.

use crate::constraints::{LabelSpace, Requirement};
use crate::facts::Facts;
use crate::model::{Growth, HostPort, Kind, LabelTest, NODE_POOL_LABEL, NODES, Object, Pool, Quantity, Taint, label};
use crate::scheduler::AdmittedPod;
use crate::text::{count, did_you_mean, is_typo_of, listed, nearest, quoted};
use crate::work::{Cost, Work};

/// Of a pod's terms, and of the requirements of each, this many count for the distance to a pool.
const MAX_COMPARED: usize = 16;

/// How many steps a pool has passed, and for nodes that are too small, their size.
pub(super) type Progress = (u8, i64);

/// A pool that would add no node for a pod.
pub struct PoolMiss<'p> {
    pub pool: &'p Pool,
    pub obstacle: PoolObstacle<'p>,
}

/// What stands in the way.
pub enum PoolObstacle<'p> {
    /// The pod asks for nodes by name, so no pool is of any use.
    NamesANode,
    Label(Requirement<'p>),
    /// Karpenter passes over the pod for this requirement.
    Ignored(Requirement<'p>),
    /// Karpenter passes over a pod that has resource claims.
    IgnoresClaims,
    /// With the name of its EC2NodeClass.
    NoNodeClass(&'p str),
    /// Its EC2NodeClass has no subnet or no image, as the text says, for the labels that are asked for.
    NodeClass(&'static str),
    /// The labels that are asked for describe no instance type that it lists.
    NoInstanceType,
    /// The cluster autoscaler passes over the pod for its low priority.
    Expendable,
    TooFewValues {
        key: &'p str,
        least: usize,
    },
    TopologyKey(&'p str),
    /// With the name of the claim.
    Volume(&'p str),
    Size {
        resource: &'p str,
        wanted: Quantity,
        size: Quantity,
        daemons: Quantity,
    },
    Devices,
    Port {
        port: HostPort<'p>,
        holder: &'p Object,
    },
    Taint(&'p Taint),
    /// With the topology key.
    OtherPods(&'p str),
    NotAutoscaled,
    Stopped(&'static str),
    /// With the resource.
    Limit(&'p str),
}

/// How much of a pool would have to change for it to take a pod. The less is the lower.
///
/// An obstacle is only the first in the way, so labels and taints are counted here. The pod's labels say which pool it
/// is meant for, even with a typo, and a taint says that the pool is meant for other pods.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Gap {
    /// The requirements that it does not meet: but for typos, in all, and on a label that it does not list.
    labels: Option<(usize, usize, usize)>,
    taints: usize,
    does_not_grow: bool,
}

impl Gap {
    pub fn between(pod: &AdmittedPod<'_>, pool: &Pool) -> Self {
        let (space, work) = (LabelSpace::of(pool), pod.facts.work);
        let unmet_of = |term: &[Requirement<'_>]| {
            let wanted = pod.constraints.common().chain(term).take(MAX_COMPARED);
            let unmet: Vec<&Requirement<'_>> = wanted.filter(|it| !space.allows(it.key, it.test, work)).collect();
            let typos = unmet.iter().filter(|wanted| has_but_for_a_typo(pool, wanted, work)).count();
            let unlisted = unmet.iter().filter(|wanted| !pool.labels.contains(label::canonical(wanted.key)));
            (unmet.len() - typos, unmet.len(), unlisted.count())
        };
        Self {
            labels: pod.constraints.alternatives().take(MAX_COMPARED).map(unmet_of).min(),
            taints: pod.taints_against(pool).count(),
            does_not_grow: pool.growth != Growth::OnDemand,
        }
    }

    /// Whether neither a label nor a taint is in the way.
    pub fn is_none(self) -> bool {
        self.labels == Some((0, 0, 0)) && self.taints == 0
    }
}

fn has_but_for_a_typo(pool: &Pool, wanted: &Requirement<'_>, work: Work<'_>) -> bool {
    let Some(written) = wanted.wanted_values().first() else { return false };
    let similar = work.each(pool.labels.iter(), Cost::COMPARE).filter(|(key, _)| is_typo_of(wanted.key, key));
    let values = similar.flat_map(|(_, listed)| listed).filter(|listed| listed.operator == "In");
    work.each(values.flat_map(|listed| &listed.values), Cost::LOOKUP).any(|value| is_typo_of(written, value))
}

impl PoolObstacle<'_> {
    /// `Limit` comes last.
    pub(super) fn progress(&self) -> Progress {
        match self {
            Self::NamesANode | Self::Label(_) => (0, 0),
            Self::Ignored(_) | Self::Expendable | Self::TooFewValues { .. } => (1, 0),
            Self::IgnoresClaims | Self::NoNodeClass(_) => (1, 0),
            Self::NodeClass(_) | Self::NoInstanceType | Self::TopologyKey(_) | Self::Volume(_) => (2, 0),
            Self::Size { size, .. } => (3, size.0),
            Self::Devices | Self::Port { .. } | Self::Taint(_) | Self::OtherPods(_) => (4, 0),
            Self::NotAutoscaled | Self::Stopped(_) => (5, 0),
            Self::Limit(_) => (6, 0),
        }
    }
}

impl PoolMiss<'_> {
    /// Whether the pool's nodes can have the labels that the pod asks for.
    pub fn has_the_labels(&self) -> bool {
        match self.obstacle {
            PoolObstacle::NamesANode | PoolObstacle::Label(_) => false,
            // A variable may stand for any key.
            PoolObstacle::TopologyKey(key) => !label::is_key(key),
            _ => true,
        }
    }

    /// "the nearest pool, `batch`, is not ready"; `None` where no pool could ever help.
    pub fn describe(&self, facts: Facts<'_>) -> Option<String> {
        if !facts.shows_pool(self.pool) {
            return self.describe_from_the_pod();
        }
        let what = match &self.obstacle {
            PoolObstacle::NamesANode => return None,
            PoolObstacle::Label(wanted) => self.describe_label(wanted),
            PoolObstacle::IgnoresClaims => "is Karpenter's, which ignores every pod that has a resource claim".into(),
            PoolObstacle::NoNodeClass(name) => {
                let similar = did_you_mean(name, facts.names(Kind::Ec2NodeClass, ""));
                format!("names the EC2NodeClass {}, which does not exist{similar}", quoted(name))
            }
            PoolObstacle::NodeClass(what) => format!("has an EC2NodeClass without {what} that the pod may use"),
            PoolObstacle::NoInstanceType => "has no instance type with all the labels that the pod asks for".into(),
            PoolObstacle::Devices => "adds no node with the devices that the pod claims".into(),
            PoolObstacle::Ignored(named) if named.key == NODE_POOL_LABEL => {
                format!(
                    "is Karpenter's, which ignores a pod that asks first for {}, even as a preference",
                    quoted(named)
                )
            }
            PoolObstacle::Ignored(named) => {
                format!("is Karpenter's, which ignores every pod that selects by {}", quoted(named.key))
            }
            PoolObstacle::Expendable => "does not grow for a pod whose priority is below -10".into(),
            PoolObstacle::TooFewValues { key, least } => {
                format!("needs a choice of {least} values of {} (`minValues`), and the pod allows fewer", quoted(key))
            }
            PoolObstacle::TopologyKey(key) => format!("does not give its nodes the topology key {}", quoted(key)),
            PoolObstacle::Volume(claim) => format!("adds no node where claim {} has its volume", quoted(claim)),
            PoolObstacle::Size { resource, size: Quantity(0), .. } => format!("has no {}", quoted(resource)),
            PoolObstacle::Size { resource, wanted, size, daemons } => {
                let taken = format!(", of which DaemonSets take {}", daemons.shown_as(resource));
                let taken = if daemons.0 > 0 { taken.as_str() } else { "" };
                let wanted = wanted.shown_as(resource);
                format!("has nodes with at most {}{taken}, and the pod requests {wanted}", size.of(resource))
            }
            PoolObstacle::Port { port, holder } if facts.shows_cluster() => {
                format!("has {port} taken on every node, by {}", holder.reference())
            }
            PoolObstacle::Port { port, .. } => format!("has port {} taken on every node", port.number),
            PoolObstacle::Taint(taint) if !facts.is_lasting(taint) => {
                format!("has the taint {} under `taints`, and not under `startupTaints`", quoted(taint))
            }
            PoolObstacle::Taint(taint) => format!("has the taint {}", quoted(taint)),
            PoolObstacle::OtherPods(key) => {
                format!("has no {} that the pod's spread or affinity still allows", label::domain_noun(key))
            }
            PoolObstacle::NotAutoscaled => "is not autoscaled".into(),
            PoolObstacle::Stopped(why) => (*why).into(),
            PoolObstacle::Limit(resource) => match (*resource, self.pool.limits.amount(resource)) {
                (_, Quantity(0)) => format!("has a limit of 0 on {}", quoted(resource)),
                (NODES, limit) => format!("is at its limit of {}", count(limit.0 / Quantity::ONE.0, "node")),
                (_, limit) => format!("would exceed its limit of {}", limit.of(resource)),
            },
        };
        Some(format!("the nearest pool, {}, {what}", quoted(&self.pool.name)))
    }

    /// In the pod's own terms, for a reader who may not see the pool.
    fn describe_from_the_pod(&self) -> Option<String> {
        let what = match &self.obstacle {
            PoolObstacle::NamesANode => return None,
            PoolObstacle::Label(wanted) | PoolObstacle::Ignored(wanted) => format!("for {}", quoted(wanted)),
            PoolObstacle::TopologyKey(key) | PoolObstacle::OtherPods(key) => format!("in a suitable {}", quoted(key)),
            PoolObstacle::Volume(claim) => format!("where claim {} has its volume", quoted(claim)),
            PoolObstacle::Size { resource, wanted, .. } => format!("with room for {}", wanted.of(resource)),
            PoolObstacle::Port { port, .. } => format!("with port {} free", port.number),
            PoolObstacle::Taint(_) => "whose taints the pod tolerates".into(),
            PoolObstacle::Expendable | PoolObstacle::TooFewValues { .. } => "for such a pod".into(),
            PoolObstacle::NodeClass(_) | PoolObstacle::NoInstanceType => "with the labels that the pod asks for".into(),
            PoolObstacle::IgnoresClaims | PoolObstacle::Devices => "with the devices that the pod claims".into(),
            PoolObstacle::NoNodeClass(_) => "now".into(),
            PoolObstacle::NotAutoscaled | PoolObstacle::Stopped(_) | PoolObstacle::Limit(_) => "now".into(),
        };
        Some(format!("no pool adds a node {what}"))
    }

    fn describe_label(&self, wanted: &Requirement<'_>) -> String {
        let key = label::canonical(wanted.key);
        if let Some(expressions) = self.pool.labels.get(key) {
            let given = expressions.iter().map(|expression| quoted(Requirement::given(key, expression.test())));
            return format!("has {}, not {}", listed(given), quoted(wanted));
        }
        if !wanted.needs_label() || self.pool.tests(key).all(|test| test != LabelTest::DoesNotExist) {
            return format!("cannot meet {}", quoted(wanted));
        }
        let is_similar = |other: &&str| is_typo_of(key, other) || label::without_prefix(other).contains(key);
        let similar = nearest(key, self.pool.labels.iter().map(|(other, _)| other.as_str()).filter(is_similar));
        let instead = similar.map(|other| format!(", only {}", quoted(other)));
        format!("does not give its nodes {}{}", quoted(key), instead.unwrap_or_default())
    }
}
