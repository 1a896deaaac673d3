//! An expression over declared names, which is checked before it ever runs.

use super::checker::{Checker, Declaration, Mistake, Reads};
use super::{Evaluation, Failure, MAX_BYTES, Program, Variables, on_a_large_stack, parse};
use crate::work::Work;

/// It gives true or false, and reads only what was declared.
#[derive(Clone)]
pub struct Condition {
    program: Program,
    pub reads: Reads,
}

impl Condition {
    pub fn compile(source: &str, declarations: &[Declaration]) -> Result<Self, Mistake> {
        if source.len() > MAX_BYTES {
            return Err(Mistake::new("it is longer than 10 KiB".into()));
        }
        let compile = || {
            let mut tree = parse(source)?;
            let reads = Checker::check(&mut tree, declarations)?;
            Ok(Self { program: Program::metered(tree), reads })
        };
        on_a_large_stack(compile).unwrap_or_else(|| Err(Failure::too_costly().into()))
    }

    /// Each name that it reads is one variable. Reading one that is not set is an error, which `||` and `&&` can do
    /// without if their other side decides.
    pub fn evaluate(&self, variables: &Variables, work: Work<'_>) -> Evaluation {
        self.program.evaluate_with(variables, work)
    }
}

impl std::fmt::Debug for Condition {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Condition").field("reads", &self.reads).finish_non_exhaustive()
    }
}
