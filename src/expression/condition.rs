//! An expression over declared names, which is checked before it ever runs.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use parking_lot::Mutex;

use super::checker::{Checker, Declaration, Mistake, Reads};
use super::{Data, Evaluation, Failure, MAX_BYTES, Program, on_a_large_stack, parse};
use crate::work::{Allowance, Cost, REVIEW_STEPS, Work};

/// Most pods agree in the few things that a condition reads, and interpreting it can add a tenth to a review.
/// So this many results are remembered, for arguments of up to this size.
const REMEMBERED: usize = 32;
const MAX_REMEMBERED_BYTES: usize = 2 << 10;
const BYTES_IN_A_STEP: usize = 4;

/// It gives true or false, and reads only what was declared.
pub struct Condition {
    program: Program,
    pub reads: Reads,
    /// By the hash of the arguments. A new result takes the place of an old one.
    results: [Mutex<Option<Box<Remembered>>>; REMEMBERED],
}

struct Remembered {
    arguments: Vec<Option<Data>>,
    evaluation: Evaluation,
    steps: usize,
}

impl Condition {
    pub fn compile(source: &str, declarations: &[Declaration]) -> Result<Self, Mistake> {
        if source.len() > MAX_BYTES {
            return Err(Mistake::new("it is longer than 10 KiB".into()));
        }
        let compile = || {
            let mut tree = parse(source)?;
            let reads = Checker::check(&mut tree, declarations)?;
            Ok(Self { program: Program::metered(tree), reads, results: Default::default() })
        };
        on_a_large_stack(compile).unwrap_or_else(|| Err(Failure::too_costly().into()))
    }

    /// Takes one argument for each of `reads.names`. Reading one that is `None` is an error, which `||` and `&&`
    /// can do without if their other side decides.
    ///
    /// It pays the same whether or not the result is remembered, so that verdicts are repeatable.
    pub fn evaluate(&self, arguments: &[Option<&Data>], work: Work<'_>) -> Evaluation {
        let bytes: usize = arguments.iter().flatten().map(|argument| argument.bytes()).sum();
        if !work.pay(Cost::steps(bytes / BYTES_IN_A_STEP)) {
            return Evaluation { result: Err(Failure::too_costly()), keys_read: Some(Vec::new()) };
        }
        let hash = || FixedState::default().hash_one(arguments) as usize;
        let place = (bytes <= MAX_REMEMBERED_BYTES).then(|| &self.results[hash() % REMEMBERED]);
        if let Some(known) = place.map(Mutex::lock).as_ref().and_then(|known| known.as_ref())
            && known.steps < work.steps_left()
            && known.arguments.iter().map(Option::as_ref).eq(arguments.iter().copied())
        {
            work.charge(Cost::steps(known.steps));
            return known.evaluation.clone();
        }
        let (evaluation, steps) = self.interpret(arguments, work);
        if let Some(place) = place
            && !matches!(evaluation.result, Err(Failure::Unknown(_)))
        {
            let arguments = arguments.iter().map(|argument| argument.cloned()).collect();
            *place.lock() = Some(Box::new(Remembered { arguments, evaluation: evaluation.clone(), steps }));
        }
        evaluation
    }

    /// Also gives what it has cost, which an unlimited `work` would not tell.
    fn interpret(&self, arguments: &[Option<&Data>], work: Work<'_>) -> (Evaluation, usize) {
        let given =
            self.reads.names.iter().zip(arguments).filter_map(|(name, data)| Some((*name, (*data)?.to_value())));
        let steps = work.steps_left().min(REVIEW_STEPS as usize);
        let allowance = Allowance::in_all(steps as i64);
        let evaluation = self.program.evaluate(given.collect(), allowance.work());
        let spent = steps - allowance.work().steps_left() + usize::from(allowance.work().is_spent());
        work.charge(Cost::steps(spent));
        (evaluation, spent)
    }
}

impl std::fmt::Debug for Condition {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Condition").field("reads", &self.reads).finish_non_exhaustive()
    }
}
