//! What is wrong in a cluster now, counted by namespace: the answers of `audit`, `drain --each` and `what-if`.

use std::collections::{BTreeMap, BTreeSet};

use super::Outset;
use super::audit::audit;
use super::drain::{DrainOptions, Harm, plan_each};
use super::what_if::{Change, Event, Outcome, play};
use crate::engine::RunContext;
use crate::index::Cluster;
use crate::model::{Reference, label};
use crate::policy::Action;
use crate::text::Str;

/// What is played through beside the audit.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Rehearsal {
    /// The drain of each node
    Drains,
    /// The loss of each zone
    Zones,
}

#[derive(Default)]
pub struct Standing {
    /// Only those in which anything is wrong.
    pub namespaces: BTreeMap<Str, NamespaceStanding>,
    pub objects: usize,
    /// The rules that lacked a fact for at least one object.
    pub skipped_rules: BTreeSet<Str>,
    /// The nodes whose drain is blocked; `None` if drains were not played.
    pub blocked_drains: Option<usize>,
    /// How many zones were lost in turn; `None` if that was not played.
    pub zones: Option<usize>,
}

#[derive(Default)]
pub struct NamespaceStanding {
    /// By rule and action.
    pub findings: BTreeMap<(Str, Action), usize>,
    /// Its workloads that block the drain of any node.
    pub blocking_drains: usize,
    /// Its workloads that the loss of any one zone leaves without a pod.
    pub down_with_a_zone: usize,
}

impl Standing {
    /// The cluster is as it was afterwards.
    pub fn of(cluster: &mut Cluster, left_out: &[Rehearsal], context: RunContext<'_>) -> Self {
        let mut standing = Self::default();
        standing.add_audit(cluster, context);
        if !left_out.contains(&Rehearsal::Drains) {
            standing.add_drains(cluster, context);
        }
        if !left_out.contains(&Rehearsal::Zones) {
            standing.add_zones(cluster, context);
        }
        standing
    }

    fn namespace(&mut self, name: &Str) -> &mut NamespaceStanding {
        self.namespaces.entry(name.clone()).or_default()
    }

    fn add_audit(&mut self, cluster: &Cluster, context: RunContext<'_>) {
        let found = audit(cluster, None, context);
        self.objects = found.objects.len();
        self.skipped_rules = found.skipped.iter().map(|(rule, _)| rule.clone()).collect();
        for ((namespace, _), findings) in &found.objects {
            for finding in findings {
                *self.namespace(namespace).findings.entry((finding.rule.id.clone(), finding.action)).or_default() += 1;
            }
        }
    }

    fn add_drains(&mut self, cluster: &mut Cluster, context: RunContext<'_>) {
        let nodes: Vec<Str> = cluster.nodes.names(cluster.nodes.all()).into_iter().map(Str::from).collect();
        // Without these two, nearly every drain is blocked.
        let options = DrainOptions { ignore_daemonsets: true, delete_emptydir_data: true, ..DrainOptions::default() };
        let plans = plan_each(cluster, &nodes, &options, context, &mut |_, _| {});
        self.blocked_drains = Some(plans.iter().filter(|plan| plan.blocked).count());
        let blockers = plans.iter().flat_map(|plan| &plan.problems).filter(|problem| problem.harm == Harm::Blocked);
        for workload in blockers.map(|problem| &problem.workload).collect::<BTreeSet<&Reference>>() {
            self.namespace(&workload.namespace).blocking_drains += 1;
        }
    }

    fn add_zones(&mut self, cluster: &mut Cluster, context: RunContext<'_>) {
        let events = Event::for_each_value(label::ZONE, &Change::Lose, &cluster.nodes);
        // The loss of the only zone takes everything down, and no team can change that.
        if events.len() < 2 {
            self.zones = Some(0);
            return;
        }
        self.zones = Some(events.len());
        let outset = Outset::of(cluster, context);
        let mut down: BTreeSet<Reference> = BTreeSet::new();
        for event in events {
            let impacts = play(event, cluster, &outset, context, &mut |_, _| {}).workloads.into_iter();
            down.extend(impacts.filter(|impact| impact.outcome == Outcome::Down).map(|impact| impact.object));
        }
        for workload in down {
            self.namespace(&workload.namespace).down_with_a_zone += 1;
        }
    }
}

impl NamespaceStanding {
    pub fn add(&mut self, other: &Self) {
        for (key, findings) in &other.findings {
            *self.findings.entry(key.clone()).or_default() += findings;
        }
        self.blocking_drains += other.blocking_drains;
        self.down_with_a_zone += other.down_with_a_zone;
    }

    pub fn count(&self, action: Action) -> usize {
        self.findings.iter().filter(|((_, own), _)| *own == action).map(|(_, findings)| findings).sum()
    }
}
