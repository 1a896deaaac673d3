//! Remembers which pools have failed a pod, for the pods that ask just the same. A cluster may have hundreds of pools
//! that all come as far as the last step.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::obstacle::Progress;
use super::{Neighbours, PoolAnswers, PoolOffer, daemons, volumes};
use crate::constraints::Requirement;
use crate::index::{Answer, Basis};
use crate::model::{Kind, LabelTest};
use crate::scheduler::{Population, Priority};

/// So many pools are asked before the memory is, since the first mostly serves.
const UNAIDED_TRIALS: usize = if cfg!(test) { 0 } else { 2 };

/// How far each pool that has failed has come, by its position. A pool at a limit has not failed.
#[derive(Default)]
struct Failures(Mutex<HashMap<usize, Progress>>);

impl Answer for Failures {}

/// One pass over some pools, for one pod.
pub(super) struct Trials<'p, 'a> {
    answers: PoolAnswers<'p, 'a>,
    tried: usize,
    failures: Option<Arc<Failures>>,
}

impl<'p, 'a: 'p> Trials<'p, 'a> {
    pub fn new(answers: PoolAnswers<'p, 'a>) -> Self {
        Self { answers, tried: 0, failures: None }
    }

    /// The offer of the pool at this position, or how far it has come.
    pub fn offer_of(&mut self, position: usize) -> Result<PoolOffer<'p>, Progress> {
        self.tried += 1;
        if self.tried == UNAIDED_TRIALS + 1 {
            self.failures = self.answers.failures();
        }
        if let Some(progress) = self.failures.as_ref().and_then(|failures| failures.0.lock().get(&position).copied()) {
            return Err(progress);
        }
        let progress = match self.answers.of(position) {
            Some(Ok(offer)) => return Ok(offer),
            Some(Err(miss)) => miss.obstacle.progress(),
            None => Progress::default(),
        };
        if let Some(failures) = &self.failures {
            failures.0.lock().insert(position, progress);
        }
        Err(progress)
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
        if !facts.remembers() || pod.device_needs().is_some() {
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
            (avoided, wanted, peers),
        );
        let kinds = [daemons::KINDS, &[Kind::Ec2NodeClass]].concat();
        Some(facts.revise(question, Basis::Kinds(&kinds), |_, _| {}))
    }
}
