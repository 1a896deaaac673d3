//! How long to wait before asking an API server again.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(200);

/// Exponential backoff with jitter, so that replicas and kinds do not all retry at once.
#[derive(Default)]
pub(super) struct Backoff {
    failures: u32,
}

impl Backoff {
    /// The next pause: doubled up to `longest`, at least `retry_after`, plus up to 50% of jitter.
    pub fn next(&mut self, longest: Duration, retry_after: Option<Duration>) -> Duration {
        let doubled = FIRST.saturating_mul(2_u32.saturating_pow(self.failures));
        self.failures = self.failures.saturating_add(1);
        doubled.min(longest).max(retry_after.unwrap_or_default()).mul_f64(1.0 + fastrand::f64() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONGEST: Duration = Duration::from_secs(30);

    #[test]
    fn pauses_double_up_to_the_longest_and_differ() {
        let mut backoff = Backoff::default();
        let pauses: Vec<Duration> = (0..100).map(|_| backoff.next(LONGEST, None)).collect();
        assert!(pauses[0] < 2 * FIRST && pauses[..8].is_sorted());
        assert!(pauses[8..].iter().all(|pause| (LONGEST..=LONGEST.mul_f64(1.5)).contains(pause)));
        assert!(pauses[8..].iter().any(|pause| *pause != pauses[8]));
    }

    #[test]
    fn no_pause_is_shorter_than_the_server_asked() {
        assert!(Backoff::default().next(LONGEST, Some(2 * LONGEST)) >= 2 * LONGEST);
    }
}
