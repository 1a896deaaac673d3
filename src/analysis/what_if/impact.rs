//! Sums up what an event does to one workload.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};

use super::{Change, Moved};
use crate::analysis::Strength;
use crate::analysis::simulation::{Cause, Departure, Fate, Host, Mover, Trouble};
use crate::model::{Kind, Owner, Reference};
use crate::text::{listed, quoted};

/// How a workload comes out of it, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    /// No pod survives or is replaced.
    Down,
    Degraded,
    /// Its pods keep running, but some could not be placed again.
    CannotRestart,
    Recovers,
}

/// What an event does to one workload.
#[derive(Serialize)]
pub struct Impact {
    pub object: Reference,
    pub running: usize,
    pub surviving: usize,
    pub replaced: usize,
    pub stranded: usize,
    pub outcome: Outcome,
    /// A pod is replaced only if a pool does what its object does not promise.
    pub uncertain: bool,
    pub reasons: Vec<Remark>,
}

/// Something that decides the outcome, and what would change it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remark {
    pub cause: String,
    pub remedy: String,
}

impl Serialize for Remark {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&format_args!("{}; {}", self.cause, self.remedy))
    }
}

impl Remark {
    fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }
}

impl Impact {
    /// `None` if nothing happens to it after all.
    pub(super) fn of(strength: Strength, object: Reference, moved: &Moved, change: &Change) -> Option<Self> {
        let is_placed = |mover: &&Mover| matches!(mover.fate, Fate::Placed(_));
        let replaced = moved.lost.iter().filter(is_placed).count();
        let running = strength.running;
        let surviving = strength.left_without(moved.lost.iter().map(|mover| mover.pod.is_ready_pod()));
        let mut stranded: Vec<&Mover> = moved.lost.iter().filter(|mover| !is_placed(mover)).collect();
        let mut outcome = if surviving + replaced == 0 { Outcome::Down } else { Outcome::Degraded };
        if stranded.is_empty() {
            stranded = moved.restarted.iter().filter(|mover| !is_placed(mover)).collect();
            outcome = if stranded.is_empty() { Outcome::Recovers } else { Outcome::CannotRestart };
        }
        if moved.lost.is_empty() && stranded.is_empty() {
            return None;
        }
        let mut reasons = of_stranded(&stranded, running);
        let conditions: BTreeSet<(Urgency, Remark)> =
            moved.lost.iter().chain(stranded.iter().copied()).flat_map(|mover| conditions(mover, change)).collect();
        let uncertain = conditions.iter().any(|(urgency, _)| *urgency == Urgency::Doubt);
        if surviving == 0 && replaced > 0 {
            let remedy = match running {
                _ if object.kind.ends_with("Job") => "let it resume its work from a checkpoint",
                0 | 1 => "run a second replica elsewhere",
                _ => "spread its pods over more nodes and zones",
            };
            reasons.push(Remark::new("none runs until a replacement has started", remedy));
        }
        reasons.extend(conditions.into_iter().map(|(_, remark)| remark));
        Some(Self { object, running, surviving, replaced, stranded: stranded.len(), outcome, uncertain, reasons })
    }

    /// Sorts the worst first.
    pub(super) fn rank(&self) -> impl Ord + '_ {
        let Reference { namespace, name, .. } = &self.object;
        (self.outcome, !self.uncertain, self.surviving > 0, Reverse(self.stranded), namespace, name)
    }
}

/// One remark for each cause, the commonest first.
fn of_stranded(movers: &[&Mover], running: usize) -> Vec<Remark> {
    let mut alike: BTreeMap<(Cause, String), usize> = BTreeMap::new();
    for mover in movers {
        let Trouble { cause, remedy, pools, .. } = trouble_of(mover);
        let remedy = pools.map_or(remedy.clone(), |pools| format!("{remedy}; {pools}"));
        *alike.entry((cause, remedy)).or_default() += 1;
    }
    let mut alike: Vec<_> = alike.into_iter().collect();
    alike.sort_by_key(|(_, pods)| Reverse(*pods));
    alike.into_iter().map(|((cause, remedy), pods)| Remark::new(cause.describe(pods, running), remedy)).collect()
}

fn trouble_of(mover: &Mover) -> Trouble {
    match &mover.fate {
        Fate::Stranded(trouble) => trouble.clone(),
        _ if mover.pod.meta.controller().is_some() => {
            Trouble::new("it cannot go to another node", "raise its priority")
        }
        _ => Trouble::new("it has no controller, so nothing replaces it", "run it from a Deployment or a StatefulSet"),
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Doubt,
    Delay,
}

/// What else is worth knowing about a pod that is lost.
fn conditions(mover: &Mover, change: &Change) -> Vec<(Urgency, Remark)> {
    let mut remarks = Vec::new();
    let mut add = |urgency: Urgency, cause: String, remedy: &str| remarks.push((urgency, Remark::new(cause, remedy)));
    if let Departure::Preempted { by } = &mover.departure {
        add(Urgency::Delay, format!("the replacement of {by} preempts it"), "add a node, or raise its priority");
    }
    let Fate::Placed(placement) = &mover.fate else { return remarks };
    match &placement.host {
        Host::NewNode { doubt: Some(doubt), .. } => {
            add(Urgency::Doubt, format!("it is replaced only {}", doubt.condition), doubt.remedy);
        }
        Host::NewNode { pool, .. } => {
            add(
                Urgency::Delay,
                format!("it waits for a new node from the pool {}", quoted(pool)),
                "keep spare room to be quicker",
            );
        }
        Host::Node { .. } if !placement.victims.is_empty() => {
            add(Urgency::Delay, format!("it preempts {}", listed(&placement.victims)), "add a node to spare them");
        }
        Host::Node { .. } => {}
    }
    let is_stateful = mover.pod.meta.controller().map(Owner::known_kind) == Some(Kind::StatefulSet);
    if is_stateful && matches!(change, Change::Lose) && mover.departure == Departure::Deleted {
        let remedy = "delete the dead Nodes, or taint them `node.kubernetes.io/out-of-service`";
        add(Urgency::Delay, "a StatefulSet replaces no pod while its dead node may come back".into(), remedy);
    }
    remarks
}
