//! Sums up what an event does to one workload.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

use super::{Change, Moved};
use crate::analysis::PodCount;
use crate::analysis::control_plane::ControlPlaneLoss;
use crate::analysis::simulation::{Departure, DisplacedPod, Doubt, Host, NextPod, NotReplaced, Replacement};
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
    /// A pod comes back without the node-local data behind its claim.
    LosesData,
    /// Its pods keep running, or it has none now, but the next could not be placed.
    CannotRestart,
    /// It recovers only if something is true that no fact shows.
    Unknown,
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
    /// A pod is replaced only if something is true that no fact shows. The outcome is then `Unknown`, or worse.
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
        let separator = if self.remedy.is_empty() { "" } else { "; " };
        out.collect_str(&format_args!("{}{separator}{}", self.cause, self.remedy))
    }
}

impl Remark {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }

    fn of_doubt(doubt: &Doubt) -> Self {
        Self::new(format!("it is replaced only {}", doubt.condition), doubt.remedy)
    }
}

impl Impact {
    /// `None` if nothing happens to it after all.
    pub(super) fn of(
        pod_count: PodCount,
        object: Reference,
        moved: &Moved,
        change: &Change,
        control_plane: Option<&ControlPlaneLoss>,
    ) -> Option<Self> {
        let is_placed = |displaced: &&DisplacedPod| matches!(displaced.replacement, Replacement::Placed(_));
        let running = pod_count.running;
        let mut replaced = moved.lost.iter().filter(is_placed).count();
        let mut surviving = pod_count.left_without(moved.lost.iter().map(|displaced| displaced.pod.is_ready_pod()));
        let mut stranded: Vec<&DisplacedPod> = moved.lost.iter().filter(|displaced| !is_placed(displaced)).collect();
        if stranded.iter().any(|displaced| displaced.not_replaced().ends_workload) {
            (replaced, surviving) = (0, 0);
        }
        let has_lost_pods = !stranded.is_empty();
        if !has_lost_pods {
            stranded = moved.restarted.iter().filter(|displaced| !is_placed(displaced)).collect();
        }

        let mut remarks: BTreeSet<(Urgency, Remark)> = BTreeSet::new();
        for displaced in moved.lost.iter().chain(stranded.iter().copied()) {
            remarks.extend(delays(displaced, change).into_iter().map(|remark| (Urgency::Delay, remark)));
        }
        for displaced in moved.lost.iter().chain(&moved.restarted) {
            remarks.extend(displaced.doubts().map(|doubt| (Urgency::Doubt, Remark::of_doubt(doubt))));
            remarks.extend(lost_data(displaced).map(|remark| (Urgency::Data, remark)));
        }
        if control_plane.is_some() && replaced > 0 {
            let remark =
                Remark::new("it is replaced only if etcd runs elsewhere", "keep most of the control plane apart");
            remarks.insert((Urgency::Doubt, remark));
        }
        let has_any = |wanted: Urgency| remarks.iter().any(|(urgency, _)| *urgency == wanted);
        let uncertain = has_any(Urgency::Doubt);
        let outcome = match has_lost_pods {
            true if surviving + replaced == 0 => Outcome::Down,
            true => Outcome::Degraded,
            false if has_any(Urgency::Data) => Outcome::LosesData,
            false if !stranded.is_empty() => Outcome::CannotRestart,
            false if uncertain => Outcome::Unknown,
            false if moved.lost.is_empty() => return None,
            false => Outcome::Recovers,
        };

        if surviving == 0 && replaced > 0 {
            let remedy = match running {
                _ if object.kind.ends_with("Job") => "let it resume its work from a checkpoint",
                0 | 1 => "run a second replica elsewhere",
                _ => "spread its pods over more nodes and zones",
            };
            remarks.insert((Urgency::Gap, Remark::new("none runs until a replacement has started", remedy)));
        }
        let mut reasons = of_stranded(&stranded, running);
        reasons.extend(remarks.into_iter().map(|(_, remark)| remark));
        Some(Self { object, running, surviving, replaced, stranded: stranded.len(), outcome, uncertain, reasons })
    }

    /// For a workload that has no pod now.
    pub(super) fn of_dormant(next: NextPod) -> Self {
        let uncertain = next.is_uncertain;
        let outcome = if uncertain { Outcome::Unknown } else { Outcome::CannotRestart };
        let reasons = vec![Remark::new(format!("its next pod {}", next.outlook), next.remedy)];
        Self { object: next.workload, running: 0, surviving: 0, replaced: 0, stranded: 0, outcome, uncertain, reasons }
    }

    /// Sorts the worst first.
    pub(super) fn rank(&self) -> impl Ord + '_ {
        let Reference { namespace, name, .. } = &self.object;
        (self.outcome, !self.uncertain, self.surviving > 0, Reverse(self.stranded), namespace, name)
    }
}

/// One remark for each cause, the commonest first.
fn of_stranded(pods: &[&DisplacedPod], running: usize) -> Vec<Remark> {
    let mut causes: Vec<NotReplaced> = pods.iter().map(|pod| pod.not_replaced()).collect();
    causes.sort_by_cached_key(|why| (why.cause.clone(), why.pools.clone(), why.remedy.clone()));
    let mut alike: Vec<&[NotReplaced]> =
        causes.chunk_by(|one, next| one.cause == next.cause && one.pools == next.pools).collect();
    alike.sort_by_key(|same| Reverse(same.len()));
    let remark =
        |same: &[NotReplaced]| same.first().map(|why| Remark::new(why.describe(same.len(), running), &why.remedy));
    alike.into_iter().filter_map(remark).collect()
}

/// The order in which remarks are given.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Data,
    Doubt,
    Gap,
    Delay,
}

fn lost_data(displaced: &DisplacedPod) -> Option<Remark> {
    let claims = listed(displaced.lost_claims().iter().map(quoted));
    if claims.is_empty() {
        return None;
    }
    let when = if displaced.departure == Departure::Restarted { "at its next restart " } else { "" };
    let cause = format!("{when}it comes back without the data of claim {claims}, which is on its old node");
    Some(Remark::new(cause, "keep a copy of the data elsewhere, or use network storage"))
}

/// What makes a pod that is lost come back late.
fn delays(displaced: &DisplacedPod, change: &Change) -> Vec<Remark> {
    let mut remarks = Vec::new();
    let mut add = |cause: String, remedy: &str| remarks.push(Remark::new(cause, remedy));
    if let Departure::Preempted { by } = &displaced.departure {
        add(format!("the replacement of {by} preempts it"), "add a node, or raise its priority");
    }
    let Replacement::Placed(placement) = &displaced.replacement else { return remarks };
    match &placement.host {
        Host::NewNode { pool, doubt: None } => {
            add(format!("it waits for a new node from the pool {}", quoted(pool)), "keep spare room to be quicker");
        }
        Host::Node { .. } if !placement.victims.is_empty() => {
            add(format!("it preempts {}", listed(&placement.victims)), "add a node to spare them");
        }
        Host::NewNode { .. } | Host::Node { .. } => {}
    }
    let is_stateful = displaced.pod.meta.controller().map(Owner::known_kind) == Some(Kind::StatefulSet);
    if is_stateful && matches!(change, Change::Lose) && displaced.departure == Departure::Deleted {
        let remedy = "delete the dead Nodes, or taint them `node.kubernetes.io/out-of-service`";
        add("a StatefulSet replaces no pod while its dead node may come back".into(), remedy);
    }
    remarks
}
