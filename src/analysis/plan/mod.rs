//! What a change to a cluster's objects does to its workloads.
//!
//! The simulation plays the whole change once (`play`). It is then played again without the change, to leave out what
//! was broken already; under other lucks, to see what chance decides; and without each edit, to find the cause.

mod causes;
mod differences;
mod harm;
mod nodes;
mod play;
mod suspects;

use std::collections::{BTreeMap, BTreeSet};

pub use differences::differences;
pub use harm::{Cause, Harm, Outcome, When};
use serde::Serialize;

use self::play::{Played, Setup, count_quota_use, play};
use super::simulation::Luck;
use super::what_if::Remark;
use crate::engine::RunContext;
use crate::index::Cluster;
use crate::model::{Kind, Object, Reference};
use crate::syntax::FieldPath;
use crate::text::Str;

/// The most pods that a change may add, which is as many as Kubernetes supports in a cluster.
pub const MAX_NEW_PODS: i64 = 150_000;
/// So many other lucks are tried, as far as `LUCK_BUDGET` lasts.
const OTHER_LUCKS: u64 = 48;
/// In units of `Simulation::cost`, each about 0.1 ms.
const LUCK_BUDGET: usize = 8_000;

/// One object of a change.
#[derive(Clone)]
pub struct Change {
    pub operation: Operation,
    /// As it is written. For a deletion, as the base has it.
    pub object: Object,
    /// As the base has it, if there is one.
    pub base: Option<Object>,
    /// The template of its pods or its nodes has changed, if only in what Berth does not read.
    pub rolls: bool,
    /// The first field in which its text differs from the base's.
    pub edited_at: Option<FieldPath>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Create,
    Update,
    Delete,
}

/// What a change makes worse.
pub struct Plan {
    /// One for each workload, the worst first.
    pub harms: Vec<Harm>,
    pub pools: Vec<PoolPlan>,
    /// False if the change is too large to be played in more than one order.
    pub has_tried_other_orders: bool,
}

/// What a change does to the nodes of one pool.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolPlan {
    pub name: Str,
    pub adds_nodes: usize,
    pub replaces_nodes: usize,
    pub removes_nodes: usize,
}

/// A change that asks for more pods than `MAX_NEW_PODS`.
#[derive(Debug)]
pub struct TooManyPods {
    /// The position of the object that passes the limit.
    pub change: usize,
}

/// Whether an object of this kind bears on where pods land, and so is played.
pub fn is_played(kind: Kind) -> bool {
    let is_for_evictions = matches!(kind, Kind::ValidatingWebhookConfiguration | Kind::MutatingWebhookConfiguration);
    kind.is_cluster_fact() && !is_for_evictions
}

/// Plays a change again and again on one cluster, asking only about the workloads that its first play has unsettled.
struct Replays<'a> {
    cluster: &'a mut Cluster,
    context: RunContext<'a>,
    changes: &'a [Change],
    focus: BTreeSet<Reference>,
    /// What a replay may cost. One without the change is dearer if that stops a long rollout at its first pod.
    cost: usize,
    /// What comes of no change at all, by luck.
    baselines: BTreeMap<u64, Played>,
}

impl Replays<'_> {
    /// What these changes make worse, by workload.
    fn harms_of(&mut self, made: &[&Change], luck: Luck) -> BTreeMap<Reference, Harm> {
        let played =
            play(Setup { all: self.changes, made, luck, focus: Some(&self.focus) }, self.cluster, self.context);
        self.new_in(played.harms, luck)
    }

    fn new_in(&mut self, harms: Vec<Harm>, luck: Luck) -> BTreeMap<Reference, Harm> {
        if harms.is_empty() {
            return BTreeMap::new();
        }
        harm::worst_new(harms, &self.baseline(luck).harms)
    }

    fn baseline(&mut self, luck: Luck) -> &Played {
        let setup = Setup { all: self.changes, made: &[], luck, focus: Some(&self.focus) };
        let played = self.baselines.entry(luck.0).or_insert_with(|| play(setup, self.cluster, self.context));
        self.cost = self.cost.max(played.cost);
        played
    }

    /// Marks the harms that another luck changes, and adds those that only another luck brings.
    fn try_other_lucks(&mut self, harms: &mut BTreeMap<Reference, Harm>) -> bool {
        let all: Vec<&Change> = self.changes.iter().collect();
        let tries = OTHER_LUCKS.min((LUCK_BUDGET / self.cost.max(1)) as u64);
        for luck in (1..=tries).map(Luck) {
            let mut others = self.harms_of(&all, luck);
            for (workload, harm) in harms.iter_mut() {
                let other = others.remove(workload);
                if !harm.uncertain && other.is_none_or(|other| (other.outcome, other.pods) != (harm.outcome, harm.pods))
                {
                    harm.uncertain = true;
                    harm.reasons.push(Remark::new(harm::BY_CHANCE, ""));
                }
            }
            harms.extend(others.into_iter().map(|(workload, harm)| (workload, harm.only_under(luck))));
        }
        tries > 0
    }
}

/// Plays the changes together. The cluster is as it was afterwards, but that all its quotas state their use.
pub fn plan(changes: &[Change], cluster: &mut Cluster, context: RunContext<'_>) -> Result<Plan, TooManyPods> {
    check_size(changes, cluster)?;
    if changes.is_empty() {
        return Ok(Plan { harms: Vec::new(), pools: Vec::new(), has_tried_other_orders: true });
    }
    let quotas: Vec<Object> = cluster.all_of_kind(Kind::ResourceQuota).cloned().collect();
    for quota in quotas {
        cluster.apply(count_quota_use(quota, context, context.facts(cluster)));
    }
    let all: Vec<&Change> = changes.iter().collect();
    let Played { harms, mut pools, unsettled, cost } =
        play(Setup { all: changes, made: &all, luck: Luck::NONE, focus: None }, cluster, context);
    let mut replays = Replays { cluster, context, changes, focus: unsettled, cost, baselines: BTreeMap::new() };
    let mut harms = replays.new_in(harms, Luck::NONE);
    let has_tried_other_orders = replays.try_other_lucks(&mut harms);
    replays.find_causes(&mut harms);

    // A pool adds nodes for the pods that wait today whether or not the change is made.
    for pool in pools.values_mut().filter(|pool| pool.adds_nodes > 0) {
        let anyway = replays.baseline(Luck::NONE).pools.get(&pool.name).map_or(0, |before| before.adds_nodes);
        pool.adds_nodes = pool.adds_nodes.saturating_sub(anyway);
    }
    let mut harms: Vec<Harm> = harms.into_values().collect();
    harms.sort_by_key(Harm::rank);
    Ok(Plan { harms, pools: pools.into_values().collect(), has_tried_other_orders })
}

fn check_size(changes: &[Change], cluster: &Cluster) -> Result<(), TooManyPods> {
    let mut added: i64 = 0;
    for (position, Change { object, operation, .. }) in changes.iter().enumerate() {
        let stored = cluster.get(&object.type_meta.type_name(), &object.meta.namespace, &object.meta.name);
        let more = object.least_pods().saturating_sub(stored.map_or(0, Object::least_pods)).max(0);
        added = added.saturating_add(if *operation == Operation::Delete { 0 } else { more });
        if added > MAX_NEW_PODS {
            return Err(TooManyPods { change: position });
        }
    }
    Ok(())
}
