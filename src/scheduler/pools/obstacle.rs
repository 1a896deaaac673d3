//! Why a pool would add no node for a pod, in words.

use crate::constraints::Requirement;
use crate::facts::Facts;
use crate::model::{HostPort, LabelTest, NODES, Object, Pool, Quantity, Taint, Toleration, label};
use crate::text::{is_typo_of, listed, nearest, quoted};

/// A pool that would add no node for a pod.
pub struct PoolMiss<'p> {
    pub pool: &'p Pool,
    pub obstacle: PoolObstacle<'p>,
}

/// What stands in the way.
pub enum PoolObstacle<'p> {
    /// The pod asks for nodes by name, so no pool is of any use.
    NamesANode,
    /// `met` is how many of the pod's other requirements the pool meets, and `is_listed` whether it lists the key.
    Label {
        wanted: Requirement<'p>,
        met: usize,
        is_listed: bool,
    },
    /// Karpenter passes over the pod for this requirement.
    Ignored(Requirement<'p>),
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

impl PoolObstacle<'_> {
    /// Orders pools by how near they come to taking a pod.
    pub(super) fn nearness(&self) -> (usize, i64, bool) {
        match self {
            Self::NamesANode => (0, 0, false),
            Self::Label { met, is_listed, .. } => (1, *met as i64, *is_listed),
            Self::Ignored(_) | Self::Expendable | Self::TooFewValues { .. } => (2, 0, false),
            Self::TopologyKey(_) => (3, 0, false),
            Self::Volume(_) => (4, 0, false),
            Self::Size { size, .. } => (5, size.0, false),
            Self::Port { .. } => (6, 0, false),
            Self::Taint(_) => (7, 0, false),
            Self::OtherPods(_) => (8, 0, false),
            Self::NotAutoscaled | Self::Stopped(_) => (9, 0, false),
            Self::Limit(_) => (10, 0, false),
        }
    }
}

impl PoolMiss<'_> {
    /// Whether the pool's nodes can have the labels that the pod asks for.
    pub fn has_the_labels(&self) -> bool {
        match self.obstacle {
            PoolObstacle::NamesANode | PoolObstacle::Label { .. } => false,
            // A variable may come to any key.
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
            PoolObstacle::Label { wanted, .. } => self.describe_label(wanted),
            PoolObstacle::Ignored(named) => {
                format!("is Karpenter's, which passes over every pod that names {}", quoted(named.key))
            }
            PoolObstacle::Expendable => "does not grow for a pod whose priority is below -10".into(),
            PoolObstacle::TooFewValues { key, least } => {
                format!("wants a choice of {least} values of {} (`minValues`), and the pod leaves fewer", quoted(key))
            }
            PoolObstacle::TopologyKey(key) => format!("does not give its nodes the topology key {}", quoted(key)),
            PoolObstacle::Volume(claim) => format!("adds no node where claim {} has its volume", quoted(claim)),
            PoolObstacle::Size { resource, size: Quantity(0), .. } => format!("has no {}", quoted(resource)),
            PoolObstacle::Size { resource, wanted, size, daemons } => {
                let taken = if daemons.0 > 0 { format!(", of which DaemonSets take {daemons}") } else { String::new() };
                format!("has nodes with at most {size} of {}{taken}, and the pod asks for {wanted}", quoted(resource))
            }
            PoolObstacle::Port { port, holder } if facts.shows_cluster() => {
                format!("has {port} taken on every node, by {}", holder.reference())
            }
            PoolObstacle::Port { port, .. } => format!("has port {} taken on every node", port.number),
            PoolObstacle::Taint(taint) => {
                format!("has the taint {}; to run there, tolerate {}", quoted(taint), quoted(Toleration::of(taint)))
            }
            PoolObstacle::OtherPods(key) => format!("adds no node in a {} that other pods leave open", quoted(key)),
            PoolObstacle::NotAutoscaled => "is not autoscaled".into(),
            PoolObstacle::Stopped(why) => (*why).into(),
            PoolObstacle::Limit(resource) => match (*resource, self.pool.limits.amount(resource)) {
                (_, Quantity(0)) => format!("has a limit of 0 on {}", quoted(resource)),
                (NODES, limit) => format!("is at its limit of nodes, which is {limit}"),
                (_, limit) => format!("has too little left of its limit of {limit} on {}", quoted(resource)),
            },
        };
        Some(format!("the nearest pool, {}, {what}", quoted(&self.pool.name)))
    }

    /// In the pod's own terms, for a reader who may not see the pool.
    fn describe_from_the_pod(&self) -> Option<String> {
        let what = match &self.obstacle {
            PoolObstacle::NamesANode => return None,
            PoolObstacle::Label { wanted, .. } | PoolObstacle::Ignored(wanted) => format!("for {}", quoted(wanted)),
            PoolObstacle::TopologyKey(key) | PoolObstacle::OtherPods(key) => format!("in a suitable {}", quoted(key)),
            PoolObstacle::Volume(claim) => format!("where claim {} has its volume", quoted(claim)),
            PoolObstacle::Size { resource, wanted, .. } => format!("with room for {wanted} of {}", quoted(resource)),
            PoolObstacle::Port { port, .. } => format!("with port {} free", port.number),
            PoolObstacle::Taint(_) => "whose taints the pod tolerates".into(),
            PoolObstacle::Expendable | PoolObstacle::TooFewValues { .. } => "for such a pod".into(),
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
