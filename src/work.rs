//! Bounds what one review may cost.
//!
//! Work is counted in steps and not in time, so that a verdict does not depend on the machine or its load. A step
//! stands for about 10 ns, or 8 bytes that are kept. Code that can cost more than reading the object must pay first. If
//! it cannot pay, it returns an empty result at once, and the engine discards what was found after that.

use std::ops::{Add, Mul};
use std::sync::atomic::{AtomicI64, Ordering};

/// The steps of one pass over the rules, at the webhook.
pub const REVIEW_STEPS: i64 = 3_000_000;

/// A number of steps. Each piece of work is charged as the nearest of a few classes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost(usize);

impl Cost {
    /// Reading a field, or a byte.
    pub const GLANCE: Self = Self(1);
    /// Comparing two small values, such as a toleration with a taint, or copying one.
    pub const COMPARE: Self = Self(4);
    /// Finding a key in a map or in the index.
    pub const LOOKUP: Self = Self(15);
    /// Keeping a value with a few strings, or following a reference to another object.
    pub const COPY: Self = Self(50);
    /// Working out and keeping something larger, such as a set of nodes.
    pub const BUILD: Self = Self(150);
    /// Wording a violation, keeping it, and suggesting an override.
    pub const FINDING: Self = Self(1_500);
    /// Searching for the name that was probably meant.
    pub const SUGGESTION: Self = Self(20_000);

    /// For work that is counted where it is done.
    pub const fn steps(steps: usize) -> Self {
        Self(steps)
    }
}

impl Mul<usize> for Cost {
    type Output = Self;

    fn mul(self, times: usize) -> Self {
        Self(self.0.saturating_mul(times))
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// The steps that a review has left. Another thread may cancel them with `withdraw`.
#[derive(Debug)]
pub struct Allowance {
    /// Negative once something could not be paid for.
    left: AtomicI64,
    /// What each further pass gets; 0 if there is none.
    refill: AtomicI64,
}

impl Allowance {
    /// An allowance of `steps` that is refilled for each pass over the rules.
    pub fn for_each_pass(steps: i64) -> Self {
        Self { left: steps.into(), refill: steps.into() }
    }

    /// An allowance of `steps` that is never refilled.
    pub fn in_all(steps: i64) -> Self {
        Self { left: steps.into(), refill: 0.into() }
    }

    /// Cancels the work, for when nobody waits for its result any more.
    pub fn withdraw(&self) {
        self.refill.store(0, Ordering::Relaxed);
        self.left.store(-1, Ordering::Relaxed);
    }

    pub fn work(&self) -> Work<'_> {
        Work(Some(self))
    }
}

/// Pays for work out of an allowance, if there is one.
#[derive(Clone, Copy, Debug)]
pub struct Work<'a>(Option<&'a Allowance>);

impl Work<'_> {
    /// For CLI commands, which delay no other request.
    pub const UNLIMITED: Self = Self(None);

    /// Pays, and says whether that was possible.
    #[must_use]
    pub fn pay(self, cost: Cost) -> bool {
        let Some(allowance) = self.0 else { return true };
        let steps = i64::from(u32::try_from(cost.0).unwrap_or(u32::MAX));
        !self.is_spent() && allowance.left.fetch_sub(steps, Ordering::Relaxed) >= steps
    }

    /// Pays for work that is done in any case.
    pub fn charge(self, cost: Cost) {
        let _ = self.pay(cost);
    }

    /// The items, for as long as each can be paid for.
    pub fn each<I: IntoIterator>(self, items: I, cost: Cost) -> impl Iterator<Item = I::Item> {
        items.into_iter().take_while(move |_| self.pay(cost))
    }

    pub fn is_limited(self) -> bool {
        self.0.is_some()
    }

    /// `usize::MAX` if there is no limit.
    pub fn steps_left(self) -> usize {
        self.0.map_or(usize::MAX, |allowance| allowance.left.load(Ordering::Relaxed).try_into().unwrap_or(0))
    }

    /// Whether the allowance has run out. Results computed since then may be incomplete.
    pub fn is_spent(self) -> bool {
        self.0.is_some_and(|allowance| allowance.left.load(Ordering::Relaxed) < 0)
    }

    /// Refills the allowance for another pass. Results from a pass that ran out must not be reused.
    pub fn start_pass(self) {
        let Some(allowance) = self.0 else { return };
        let refill = allowance.refill.load(Ordering::Relaxed);
        if refill > 0 {
            allowance.left.store(refill, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Allowance, Cost};

    #[test]
    fn nothing_is_paid_for_after_a_refusal_until_the_next_pass() {
        let allowance = Allowance::for_each_pass(10);
        let work = allowance.work();
        assert_eq!(work.each(0..9, Cost(3)).count(), 3);
        assert!(work.is_spent() && !work.pay(Cost(0)));
        work.start_pass();
        assert!(work.pay(Cost(10)) && !work.is_spent());
    }

    #[test]
    fn a_withdrawn_allowance_has_no_further_pass() {
        let allowance = Allowance::for_each_pass(10);
        allowance.withdraw();
        allowance.work().start_pass();
        assert!(!allowance.work().pay(Cost(1)));
    }
}
