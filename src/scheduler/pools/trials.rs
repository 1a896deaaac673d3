//! Remembers which pools have failed a pod, for the pods that ask just the same. A cluster may have hundreds of pools
//! that all come as far as the last step.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::obstacle::Progress;
use super::{Neighbours, PoolAnswers, PoolOffer, daemons, volumes};
use crate::constraints::Requirement;
use crate::index::{Answer, Basis};
use crate::model::{Kind, LabelTest, Pool, Provisioner, Quantity};
use crate::scheduler::{Population, Priority};
use crate::text::Str;

/// The memory is asked once so many pools have failed. Mostly the first one serves.
const UNAIDED_FAILURES: usize = if cfg!(test) { 1 } else { 2 };

/// By the position of the pool.
#[derive(Default)]
struct Failures(Mutex<HashMap<usize, Failure>>);

enum Failure {
    Unsuitable(Progress),
    /// It lacked this much of a resource, which it may have in another simulation.
    Full(Str, Quantity),
}

impl Answer for Failures {}

/// One pass over some pools, for one pod.
pub(super) struct Trials<'p, 'a> {
    answers: PoolAnswers<'p, 'a>,
    failed: usize,
    failures: Option<Arc<Failures>>,
}

impl<'p, 'a: 'p> Trials<'p, 'a> {
    pub fn new(answers: PoolAnswers<'p, 'a>) -> Self {
        Self { answers, failed: 0, failures: None }
    }

    /// The offer of the pool at this position, or how far it has come.
    pub fn offer_of(&mut self, position: usize) -> Result<PoolOffer<'p>, Progress> {
        let unsuitable =
            |failure: &Failure| if let Failure::Unsuitable(progress) = failure { Some(*progress) } else { None };
        if let Some(progress) = self.recall(position, unsuitable) {
            return Err(progress);
        }
        let progress = match self.answers.of(position) {
            Some(Ok(offer)) => return Ok(offer),
            Some(Err(miss)) => miss.obstacle.progress(),
            None => Progress::default(),
        };
        self.note(position, Failure::Unsuitable(progress));
        Err(progress)
    }

    /// Like `offer_of`, if the pool would add the node now.
    pub fn offer_with_room(&mut self, position: usize) -> Option<PoolOffer<'p>> {
        let pool = self.answers.pod.pools().get(position)?;
        let rules_out = |failure: &Failure| match failure {
            Failure::Unsuitable(_) => Some(true),
            Failure::Full(resource, needed) => Some(pool.is_known_to_lack(resource, *needed)),
        };
        if self.recall(position, rules_out) == Some(true) {
            return None;
        }
        let offer = self.offer_of(position).ok()?;
        if offer.has_room() {
            return Some(offer);
        }
        self.note(position, Failure::Full(offer.tightest.0.into(), offer.tightest.1));
        None
    }

    fn recall<T>(&self, position: usize, look: impl FnOnce(&Failure) -> Option<T>) -> Option<T> {
        self.failures.as_ref()?.0.lock().get(&position).and_then(look)
    }

    fn note(&mut self, position: usize, failure: Failure) {
        self.failed += 1;
        if self.failed == UNAIDED_FAILURES {
            self.failures = self.answers.failures();
        }
        // Karpenter asks only whether a pod has resource claims. Other autoscalers look at the pool's nodes of the day.
        let pod = self.answers.pod;
        let is_karpenters = |pool: &Cow<'_, Pool>| matches!(pool.provisioner, Provisioner::Karpenter(_));
        let is_lasting = pod.device_needs().is_none() || pod.pools().get(position).is_some_and(is_karpenters);
        if let (Some(failures), true) = (&self.failures, is_lasting) {
            failures.0.lock().insert(position, failure);
        }
    }
}

fn tests<'r, 'a: 'r>(term: impl IntoIterator<Item = &'r Requirement<'a>>) -> Vec<(&'a str, LabelTest<'a>)> {
    term.into_iter().map(|wanted| (wanted.key, wanted.test)).collect()
}

impl<'p, 'a: 'p> PoolAnswers<'p, 'a> {
    /// `None` where nothing is remembered. The question holds all that `PoolOffer::of` reads of the pod.
    fn failures(self) -> Option<Arc<Failures>> {
        let (pod, facts) = (self.pod, self.pod.facts);
        let Neighbours { avoided, wanted, peers, .. } = self.neighbours?;
        if !facts.remembers() {
            return None;
        }
        let labels = (
            tests(pod.constraints.common()),
            pod.constraints.alternatives().map(tests).collect::<Vec<_>>(),
            &pod.spec.affinity.node_affinity.preferred,
            pod.topology_keys().collect::<Vec<&str>>(),
        );
        let tolerations: Vec<_> = pod.tolerations().map(|(toleration, _)| toleration).collect();
        let places = |claim| volumes::places(claim, facts).iter().map(tests).collect::<Vec<_>>();
        let peers: Vec<_> = peers.iter().map(|peers| (peers.question(), peers.exception())).collect();
        let question = (
            (pod.pools().serial()?, pod.admission.serial()),
            (labels, tolerations, pod.tolerates_its_resources),
            (pod.requests(), &pod.ports, self.claims.iter().map(places).collect::<Vec<_>>()),
            (pod.is_daemon_set(), pod.node_name, Priority::of(pod).map(|priority| priority.value)),
            pod.device_needs().map(|needs| needs.claims.is_empty()),
            (avoided, wanted, peers),
        );
        let kinds = [daemons::KINDS, &[Kind::Ec2NodeClass]].concat();
        Some(facts.revise(question, Basis::Kinds(&kinds), |_, _| {}))
    }
}
