//! Finds required terms that exclude nothing, which happens when terms are ORed where AND was meant.
//!
//! Both `exclude_nothing` and `covered_terms` are costly in the worst case. Each has a budget in proportion to its
//! input, and reports only what it proved within it.

use super::Requirement;
use super::solver::{Conjunction, has_solution};
use crate::model::LabelTest;
use crate::work::{Cost, Work};

const ALLOWANCE: usize = 20_000;
const PASSES: usize = 16;

type Terms<'t, 'a> = [&'t [Requirement<'a>]];

/// What is left for one search.
struct Budget<'w> {
    left: usize,
    work: Work<'w>,
}

impl<'w> Budget<'w> {
    fn of(terms: &Terms<'_, '_>, work: Work<'w>) -> Self {
        let size: usize = terms.iter().copied().flatten().map(|requirement| requirement.test.size()).sum();
        Self { left: ALLOWANCE + PASSES * size, work }
    }

    /// Tries the tests and pays for them; `None` once the budget is spent.
    fn solve<'a>(&mut self, tests: impl Iterator<Item = (LabelTest<'a>, bool)> + Clone) -> Option<bool> {
        let size = tests.clone().map(|(test, _)| test.size()).sum();
        self.left = self.left.checked_sub(size)?;
        self.work.pay(Cost::LOOKUP * size).then(|| has_solution(tests))
    }
}

/// Whether every possible node matches one of the terms.
pub fn exclude_nothing(terms: &Terms<'_, '_>, work: Work<'_>) -> bool {
    // The usual case: a node without labels is excluded.
    if !terms.iter().any(|term| term.iter().all(|requirement| requirement.test.passes(None))) {
        return false;
    }
    // Look for a node that fails one requirement of each term, the terms with the fewest choices first.
    let mut terms = terms.to_vec();
    terms.sort_by_key(|term| term.len());
    let mut budget = Budget::of(&terms, work);
    let mut failed: foldhash::HashMap<&str, Vec<LabelTest<'_>>> = foldhash::HashMap::default();
    // For each term so far, the position and the key of the requirement that the node fails.
    let mut chosen: Vec<(usize, &str)> = Vec::new();
    // The position to try next in the term after those.
    let mut choice = 0;
    while let Some(term) = terms.get(chosen.len()) {
        let key = match term.get(choice) {
            Some(requirement) => {
                let on_key = failed.entry(requirement.key).or_default();
                on_key.push(requirement.test);
                let Some(possible) = budget.solve(on_key.iter().map(|test| (*test, false))) else { return false };
                if possible {
                    chosen.push((choice, requirement.key));
                    choice = 0;
                    continue;
                }
                requirement.key
            }
            None => {
                // This term cannot be failed, so take back the choice before it.
                let Some((earlier, key)) = chosen.pop() else { return true };
                choice = earlier;
                key
            }
        };
        failed.entry(key).or_default().pop();
        choice += 1;
    }
    false
}

/// Pairs `(narrow, wide)` of positions, where every node that matches the first term also matches the second.
pub fn covered_terms(terms: &Terms<'_, '_>, work: Work<'_>) -> Vec<(usize, usize)> {
    let narrow: Vec<Conjunction<'_, '_>> = terms.iter().map(|term| Conjunction::new(*term, work)).collect();
    let mut budget = Budget::of(terms, work);
    let mut covers = |wide: usize, covered: usize| {
        for requirement in *terms.get(wide)? {
            let given = narrow.get(covered)?.on(requirement.key).iter().map(|given| (given.test, true));
            if budget.solve(given.chain([(requirement.test, false)]))? {
                return Some(false);
            }
        }
        Some(true)
    };
    let mut found = Vec::new();
    let mut is_reported = vec![false; terms.len()];
    // Adjacent terms first, because a copied term is usually next to its original.
    let pairs = (1..terms.len()).flat_map(|gap| (gap..terms.len()).map(move |later| (later, later - gap)));
    for (covered, wide) in pairs.flat_map(|(later, earlier)| [(later, earlier), (earlier, later)]) {
        match covers(wide, covered) {
            Some(true) if !is_reported[covered] && !is_reported[wide] => {
                is_reported[covered] = true;
                found.push((covered, wide));
            }
            Some(_) => {}
            None => break,
        }
    }
    found
}
