//! Remembers which pools have failed a pod, for the pods that ask just the same. A cluster may have hundreds of pools
//! that all come as far as the last step.

use std::hash::Hash;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::obstacle::Progress;
use super::{Neighbours, PoolAnswers, PoolOffer, daemons, volumes};
use crate::constraints::{Requirement, Term};
use crate::index::{Answer, Basis, Serial};
use crate::model::{Kind, LabelTest, Quantity};
use crate::scheduler::devices::DEVICE_KINDS;
use crate::scheduler::{Population, Priority};
use crate::text::Str;

/// The memory is asked once so many pools have failed. Mostly the first one serves.
const UNAIDED_FAILURES: usize = if cfg!(test) { 1 } else { 2 };

#[derive(Default)]
struct Failures {
    /// By the position of the pool.
    causes: HashMap<usize, Failure>,
    /// The pools that have had no node for the pod under this `PoolSerials::filling`, and so still have none.
    spent: (Arc<Serial>, FixedBitSet),
}

enum Failure {
    Unsuitable(Progress),
    /// It lacked this much of a resource, which it may have in another simulation.
    Full(Str, Quantity),
}

impl Answer for Mutex<Failures> {}

/// Where no pool would add a node, the position of the one that comes nearest.
#[derive(Default)]
struct Nearest(Option<usize>);

impl Answer for Nearest {
    fn is_worth_keeping(&self) -> bool {
        self.0.is_some()
    }
}

/// One pass over some pools, for one pod.
pub(super) struct Trials<'p, 'a> {
    answers: PoolAnswers<'p, 'a>,
    failed: usize,
    failures: Option<Arc<Mutex<Failures>>>,
    /// A copy of [`Failures::spent`], since a pod may pass over hundreds.
    spent: FixedBitSet,
}

impl<'p, 'a: 'p> Trials<'p, 'a> {
    pub fn new(answers: PoolAnswers<'p, 'a>) -> Self {
        Self { answers, failed: 0, failures: None, spent: FixedBitSet::new() }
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
        if self.spent.contains(position) {
            return None;
        }
        let offer = self.try_for_room(position);
        if offer.is_none()
            && let Some(failures) = &self.failures
            && let (filling, spent) = &mut failures.lock().spent
            && self.answers.pod.pools().serials().is_some_and(|serials| serials.filling == *filling)
        {
            spent.grow_and_insert(position);
        }
        offer
    }

    fn try_for_room(&mut self, position: usize) -> Option<PoolOffer<'p>> {
        let pod = self.answers.pod;
        let pool = pod.pools().get(position)?;
        // One that has not even the pod's own requests left need not be asked, whatever sizes pods come in.
        if pod.nonzero_requests().any(|(resource, wanted)| pool.is_known_to_lack(resource, wanted)) {
            self.count_failure();
            return None;
        }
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
        self.failures.as_ref()?.lock().causes.get(&position).and_then(look)
    }

    fn note(&mut self, position: usize, failure: Failure) {
        self.count_failure();
        if let Some(failures) = &self.failures {
            failures.lock().causes.insert(position, failure);
        }
    }

    fn count_failure(&mut self) {
        self.failed += 1;
        if self.failed == UNAIDED_FAILURES
            && let Some(serials) = self.answers.pod.pools().serials()
            && let Some(failures) = self.answers.recall((), Mutex::<Failures>::default)
        {
            let mut known = failures.lock();
            if known.spent.0 != serials.filling {
                known.spent = (serials.filling.clone(), FixedBitSet::new());
            }
            self.spent = known.spent.1.clone();
            self.failures = Some(failures.clone());
        }
    }
}

fn tests<'r, 'a: 'r>(term: impl IntoIterator<Item = &'r Requirement<'a>>) -> Vec<(&'a str, LabelTest<'a>)> {
    term.into_iter().map(|wanted| (wanted.key, wanted.test)).collect()
}

impl<'p, 'a: 'p> PoolAnswers<'p, 'a> {
    /// What `find` gives, or has given since a pool's use last changed: see [`Nearest`].
    pub(super) fn recall_nearest(self, find: impl Fn() -> Option<usize>) -> Option<usize> {
        self.recall_by_usage(|| Nearest(find())).map_or_else(find, |nearest| nearest.0)
    }

    /// Keeps what `work_out` makes of these answers until a pool's use changes; `None` where nothing is remembered.
    pub fn recall_by_usage<T: Answer>(self, work_out: impl FnOnce() -> T) -> Option<Arc<T>> {
        self.recall(&self.pod.serials_of_many_pools()?.usage, work_out)
    }

    /// `None` where nothing is remembered. The question holds all that `PoolOffer::of` reads of the pod.
    fn recall<T: Answer>(self, beside: impl Hash, work_out: impl FnOnce() -> T) -> Option<Arc<T>> {
        let (pod, facts) = (self.pod, self.pod.facts);
        let Neighbours { avoided, wanted, peers, allocations } = self.neighbours?;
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
        let terms = |terms: &Vec<Term<'p>>| terms.iter().map(tests).collect::<Vec<_>>();
        let places = |claim| terms(&volumes::places(claim, facts));
        let peers: Vec<_> = peers.iter().map(|peers| (peers.question(), peers.exception())).collect();
        let question = (
            (&pod.pools().serials()?.labels, pod.admission.serial(), beside),
            (labels, tolerations, pod.tolerates_its_resources),
            (pod.requests(), &pod.ports, self.claims.iter().map(places).collect::<Vec<_>>()),
            (pod.is_daemon_set(), pod.node_name, Priority::of(pod).map(|priority| priority.value)),
            // A pool's devices are read from its nodes. One that it adds has the same, so only a loss changes them.
            pod.device_needs().map(|needs| (needs.question_of_empty_nodes(), facts.cluster.memory.removed_nodes)),
            (avoided, wanted, peers, allocations.iter().map(terms).collect::<Vec<_>>()),
        );
        let kinds = [daemons::KINDS, &[Kind::Ec2NodeClass], pod.device_needs().map_or(&[], |_| DEVICE_KINDS)].concat();
        Some(facts.recall(question, Basis::Kinds(&kinds), work_out))
    }
}
