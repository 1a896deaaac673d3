//! Gathers the pools from the policy, the cluster and the manifests, and says how far each can still grow.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use super::Facts;
use crate::constraints::Requirement;
use crate::index::{Answer, Basis, NodeSet, Serial};
use crate::model::{
    Body, COMPUTE_CLASS_LABEL, Growth, Kind, Link, NODE_POOL_LABEL, NODES, Object, Pool, Provisioner, Quantity,
    Resources, Taint, label,
};
use crate::text::Str;
use crate::work::Cost;

/// Where the pools come from.
#[derive(Clone, Copy)]
pub enum PoolSource<'a> {
    /// The policy's pools, and its serial. Those of the cluster and the manifests are added to them.
    Policy(&'a [Pool], &'a Serial),
    /// All pools, gathered and kept up to date by a simulation.
    Simulation(&'a [Cow<'a, Pool>], Option<&'a PoolSerials>),
}

/// What stands for a list of pools in a question.
#[derive(Clone, Default)]
pub struct PoolSerials {
    /// Two lists with the same one have the same labels and taints in the same order.
    pub labels: Arc<Serial>,
    /// With this one the same too, they have used as much of their limits.
    pub usage: Arc<Serial>,
    /// For as long as this one stays the same too, no pool gets any room back.
    pub filling: Arc<Serial>,
}

/// A list of pools. Those that cannot be read come last.
pub struct Pools<'a>(Held<'a>);

enum Held<'a> {
    Gathered(Vec<Cow<'a, Pool>>),
    Lent(&'a [Cow<'a, Pool>], Option<&'a PoolSerials>),
    Recalled(Arc<OwnedPools>),
}

#[derive(Default)]
struct OwnedPools(Vec<Cow<'static, Pool>>, PoolSerials);

impl Answer for OwnedPools {}

/// What some pools list for one label.
#[derive(Default)]
pub struct ListedValues {
    pub values: BTreeSet<Str>,
    /// Some pool lists no values for the label, so its nodes may have others.
    pub are_open: bool,
}

impl Answer for ListedValues {}

impl<'a> Deref for Pools<'a> {
    type Target = [Cow<'a, Pool>];

    fn deref(&self) -> &Self::Target {
        match &self.0 {
            Held::Gathered(pools) => pools,
            Held::Lent(pools, _) => pools,
            Held::Recalled(pools) => &pools.0,
        }
    }
}

impl Pools<'_> {
    pub fn serials(&self) -> Option<&PoolSerials> {
        match &self.0 {
            Held::Gathered(_) => None,
            Held::Lent(_, serials) => *serials,
            Held::Recalled(pools) => Some(&pools.1),
        }
    }

    pub fn values(&self, key: &str, facts: Facts<'_>) -> Arc<ListedValues> {
        let list = || {
            let mut listed = ListedValues::default();
            for values in self.iter().map(|pool| pool.values(key)) {
                listed.are_open |= values.is_none();
                listed.values.extend(values.into_iter().flatten().cloned());
            }
            listed
        };
        match self.serials() {
            Some(serials) => facts.recall((&serials.labels, key), Basis::Kinds(&[]), list),
            None => Arc::new(list()),
        }
    }
}

impl<'a> Facts<'a> {
    /// Every pool as declared, without details copied from its existing nodes.
    pub fn written_pools(self) -> Pools<'a> {
        self.pools_by("written", |declared| self.gather_pools(declared))
    }

    /// Every pool. Those of machines are completed from one of their nodes, or else from their machine template.
    pub fn pools(self) -> Pools<'a> {
        self.pools_by("completed", |declared| {
            let mut pools = self.gather_pools(declared);
            for pool in pools.iter_mut().filter(|pool| pool.provisioner == Provisioner::Machines) {
                self.copy_a_node_into(pool);
                self.copy_the_template_into(pool);
            }
            pools
        })
    }

    fn pools_by(self, method: &str, gather: impl FnOnce(&'a [Pool]) -> Vec<Cow<'a, Pool>>) -> Pools<'a> {
        Pools(match self.pool_source {
            PoolSource::Simulation(all, serials) => Held::Lent(all, serials),
            PoolSource::Policy(declared, _) if !self.remembers() => Held::Gathered(gather(declared)),
            PoolSource::Policy(declared, policy) => {
                Held::Recalled(self.recall((method, policy), Basis::Everything, || {
                    let owned = gather(declared).into_iter().map(|pool| Cow::Owned(pool.into_owned()));
                    OwnedPools(owned.collect(), PoolSerials::default())
                }))
            }
        })
    }

    fn gather_pools(self, declared: &'a [Pool]) -> Vec<Cow<'a, Pool>> {
        let mut pools = self.pools_among_manifests();
        let stored = Kind::POOLS.into_iter().flat_map(|kind| self.cluster.all_of_kind(kind));
        for object in self.work.each(stored, Cost::COMPARE) {
            if !self.is_rewritten(object) {
                pools.push(object.as_pool().map_or_else(|| unknown(&object.meta.name), Cow::Borrowed));
            }
        }
        // A Cluster API management cluster also holds the pools of other clusters.
        pools.retain(|pool| pool.cluster.is_empty() || !self.cluster.nodes.are_of_another_cluster_than(&pool.cluster));
        // The policy says more of a node group than its nodes do, and wins.
        let managed = self.work.each(&self.cluster.managed_groups().pools, Cost::LOOKUP * (1 + declared.len()));
        let managed: Vec<&Pool> = managed.filter(|group| !declared.iter().any(|pool| describes(pool, group))).collect();

        // A pool in the policy is a fallback: a readable object with the same name takes its place.
        for pool in self.work.each(declared, Cost::GLANCE * pools.len()).collect::<Vec<_>>() {
            pools.retain(|other| other.name != pool.name || !other.is_unknown());
            if !pools.iter().any(|other| other.name == pool.name && other.provisioner != Provisioner::Policy) {
                pools.push(Cow::Borrowed(pool));
            }
        }
        pools.extend(managed.into_iter().map(Cow::Borrowed));
        pools.sort_by_key(|pool| (pool.is_unknown(), pool.provisioner == Provisioner::NameOnly, Reverse(pool.weight)));
        pools
    }

    fn pools_among_manifests(self) -> Vec<Cow<'a, Pool>> {
        let Some((siblings, file)) = self.siblings else { return Vec::new() };
        let mut pools = Vec::new();
        for ((kind, namespace, name), object) in siblings.each_linked(&Link::Pools, file) {
            let stored = self.stored(kind, namespace, name).and_then(Object::as_pool);
            pools.push(match object.and_then(Object::as_pool) {
                Some(pool) => Cow::Owned(once_applied(pool, stored)),
                None => unknown(name),
            });
        }
        pools
    }

    /// If a pool of machines has a node, the autoscaler assumes that new nodes will be like it.
    fn copy_a_node_into(self, pool: &mut Cow<'_, Pool>) {
        let nodes = &self.cluster.nodes;
        let Some(node) = nodes.first(&self.members_of(pool), 1).pop() else { return };
        self.work.charge(Cost::COPY * (pool.size() + node.labels().len()));
        let pool = pool.to_mut();
        for (key, value) in node.labels().filter(|(key, _)| *key != label::HOSTNAME) {
            if !pool.labels.contains(label::canonical(key)) {
                pool.set_label(key, Some(value));
            }
        }
        Taint::add_all(node.node.spec.taints.iter().filter(|taint| self.is_lasting(taint)).cloned(), &mut pool.taints);
        if !node.node.allocatable.is_empty() {
            pool.allocatable = node.node.allocatable.clone();
        }
        pool.template = None;
    }

    fn copy_the_template_into(self, pool: &mut Cow<'_, Pool>) {
        // A manifest of a template has no status, so only the cluster's tells anything.
        let stored =
            pool.template.as_ref().and_then(|used| self.stored(Kind::MachineTemplate, &used.namespace, &used.name));
        if let Some(Object { body: Body::MachineTemplate(template), .. }) = stored {
            self.work.charge(Cost::COPY * pool.size());
            pool.to_mut().complete_from(template);
        }
    }

    /// The nodes that a pool has today, as far as they can be told from others.
    pub fn members_of(self, pool: &Pool) -> NodeSet {
        let nodes = &self.cluster.nodes;
        match pool.provisioner {
            Provisioner::Karpenter(_) => nodes.with_label(NODE_POOL_LABEL, &pool.name).clone(),
            Provisioner::Machines => nodes.of_machine_pool(&pool.name),
            Provisioner::Managed(key) => {
                nodes.with_label(key, &pool.name).clone().without(nodes.with_key(NODE_POOL_LABEL))
            }
            Provisioner::ComputeClass { .. } => nodes.with_label(COMPUTE_CLASS_LABEL, &pool.name).clone(),
            Provisioner::NameOnly | Provisioner::Unknown => NodeSet::default(),
            Provisioner::Policy => {
                let listed = pool.labels.iter().flat_map(|(_, expressions)| expressions);
                let labels: Vec<_> = listed.map(|label| Requirement::given(&label.key, label.test())).collect();
                // If the pool requires no label, its nodes cannot be told from other nodes.
                if labels.iter().any(Requirement::needs_label) {
                    nodes.matching(&labels, self.work)
                } else {
                    NodeSet::default()
                }
            }
        }
    }

    /// How many nodes a pool has. A simulation has counted them already.
    pub fn count_members_of(self, pool: &Pool) -> usize {
        match (self.pool_source, pool.used.get(NODES)) {
            (PoolSource::Simulation(_, Some(_)), Some(nodes)) => (nodes.0 / Quantity::ONE.0).try_into().unwrap_or(0),
            _ => self.members_of(pool).len(),
        }
    }

    /// A remark for facts that have nodes of Karpenter's, but no pool.
    pub fn describe_unseen_pools(self) -> Option<String> {
        let runs_karpenter = !self.cluster.nodes.with_key(NODE_POOL_LABEL).is_empty();
        let has_none = || self.written_pools().len() <= self.cluster.managed_groups().pools.len();
        let is_unseen = runs_karpenter && !self.knows(Kind::NodePool) && has_none();
        is_unseen.then(|| "Karpenter may add a node, but its NodePools are not known".into())
    }

    /// Whether an autoscaler whose pools are not known may add more nodes like these. A policy that declares any pool
    /// is taken to declare all.
    pub fn may_grow_unseen(self, among: &NodeSet) -> bool {
        let is_in_a_group = label::NODE_GROUPS.iter().any(|key| among.overlaps(self.cluster.nodes.with_key(key)));
        let is_declared = || self.written_pools().iter().any(|pool| pool.provisioner == Provisioner::Policy);
        let are_listed = || self.cluster.managed_groups().are_all_known;
        (is_in_a_group && !are_listed() && !is_declared()) || self.describe_unseen_pools().is_some()
    }

    /// What is left of each of a pool's limits.
    pub fn room_in(self, pool: &Pool) -> Resources {
        let left = |(resource, limit): (&str, Quantity)| {
            let used = match pool.used.get(resource) {
                None if resource == NODES => Quantity::whole(self.members_of(pool).len() as i64),
                stated => stated.copied().unwrap_or_default(),
            };
            (resource.into(), Quantity(limit.0.saturating_sub(used.0).max(0)))
        };
        pool.limits.amounts().map(left).collect()
    }

    /// Whether a pool would add a node for any pod at all.
    pub fn can_grow(self, pool: &Pool) -> bool {
        let room = self.room_in(pool);
        pool.growth == Growth::OnDemand
            && [NODES, "cpu", "memory"].iter().all(|all| room.get(all) != Some(&Quantity(0)))
    }
}

/// Whether a pool of the policy stands for a provider's node group, by its name or by the group's label.
fn describes(pool: &Pool, group: &Pool) -> bool {
    let share_a_value = |key: &str| {
        pool.values(key).zip(group.values(key)).is_some_and(|(own, theirs)| own.iter().any(|it| theirs.contains(it)))
    };
    pool.name == group.name || label::NODE_GROUPS.into_iter().any(share_a_value)
}

fn unknown<'a>(name: &str) -> Cow<'a, Pool> {
    Cow::Owned(Pool::new(name, Provisioner::Unknown))
}

/// The pool once its manifest is applied: usage comes from the cluster, and a higher `replicas` allows new nodes.
fn once_applied(written: &Pool, stored: Option<&Pool>) -> Pool {
    let mut pool = written.clone();
    if let Some(stored) = stored {
        pool.used = stored.used.clone();
    }
    if let Growth::Fixed(wanted) = written.growth {
        let today = if let Some(Growth::Fixed(today)) = stored.map(|stored| stored.growth) { today } else { 0 };
        if wanted > today {
            pool.growth = Growth::OnDemand;
            let more = Quantity::whole(wanted.saturating_sub(today));
            pool.limits.insert(NODES, Quantity(pool.used.amount(NODES).0.saturating_add(more.0)));
        }
    }
    pool
}
