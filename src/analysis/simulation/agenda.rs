//! What is to be tried in which round. A round looks only at that, however much else is waiting.

use std::collections::{BTreeMap, BTreeSet};

/// As the scheduler backs off, what has failed so often waits for twice as many rounds after each further failure.
const PROMPT_TRIES: u32 = 6;

/// Positions in a list that its owner keeps.
#[derive(Default)]
pub(super) struct Agenda {
    next: BTreeSet<usize>,
    /// By the round in which they are due.
    backed_off: BTreeMap<usize, Vec<usize>>,
}

impl Agenda {
    pub fn add(&mut self, position: usize) {
        self.next.insert(position);
    }

    /// For something that has failed so many times in a row, the last time in this round.
    pub fn put_off(&mut self, position: usize, failures: u32, round: usize) {
        match failures.saturating_sub(PROMPT_TRIES) {
            0 => self.add(position),
            excess => self.backed_off.entry(round + (1 << excess.min(20))).or_default().push(position),
        }
    }

    /// Takes all that is due, in order.
    pub fn take(&mut self, round: usize) -> BTreeSet<usize> {
        let later = self.backed_off.split_off(&(round + 1));
        self.next.extend(std::mem::replace(&mut self.backed_off, later).into_values().flatten());
        std::mem::take(&mut self.next)
    }

    /// Makes everything due, and says whether anything was not.
    pub fn end_back_off(&mut self) -> bool {
        let has_backed_off = !self.backed_off.is_empty();
        self.next.extend(std::mem::take(&mut self.backed_off).into_values().flatten());
        has_backed_off
    }
}
