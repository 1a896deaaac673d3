//! Helpers for the loops that maintain the Secret, the pins and the webhook configurations. Every replica runs them.
//!
//! Writes carry the resource version that was read, so of two that race one loses, and adopts the other's result on its
//! next round.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use kube::api::ObjectMeta;

use super::State;
use super::reload::record;

/// The pause after a lost race, and between two looks at whether the cache has synced.
pub(super) const SHORT_PAUSE: Duration = Duration::from_millis(200);
pub(super) const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
pub(super) const MANAGER: &str = "berth";

pub(super) fn has_lost_a_race(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409)
}

/// For an object that Berth creates.
pub(super) fn own_metadata(name: &str) -> ObjectMeta {
    let labels = BTreeMap::from([(MANAGED_BY_LABEL.into(), MANAGER.into())]);
    ObjectMeta { name: Some(name.into()), labels: Some(labels), ..ObjectMeta::default() }
}

pub(super) async fn in_time<T>(limit: Duration, round: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::time::timeout(limit, round).await.context("the API server did not answer").flatten()
}

pub(super) async fn until_synced(state: &State) {
    while !state.cache.is_synced() {
        tokio::time::sleep(SHORT_PAUSE / 10).await;
    }
}

/// Sets `berth_reload_ok` for one loop, and logs the same failure once, not every round.
pub(super) struct Health {
    source: &'static str,
    last_error: String,
}

impl Health {
    pub fn new(source: &'static str) -> Self {
        Self { source, last_error: String::new() }
    }

    pub fn note(&mut self, result: anyhow::Result<()>, state: &State) {
        match result {
            Ok(()) => {
                self.last_error.clear();
                state.metrics.set_reload_ok(self.source, true);
            }
            Err(error) => {
                if self.remember(&error) {
                    record(self.source, Err(error), state);
                }
            }
        }
    }

    /// Whether it differs from the last error, in its own text or in its cause.
    fn remember(&mut self, error: &anyhow::Error) -> bool {
        let last = std::mem::replace(&mut self.last_error, format!("{error:#}"));
        last != self.last_error
    }
}

#[cfg(test)]
mod tests {
    use super::Health;

    #[test]
    fn a_failure_is_logged_again_only_when_its_cause_changes() {
        let mut health = Health::new("pins");
        let logged = ["forbidden", "forbidden", "timed out"]
            .map(|cause| health.remember(&anyhow::anyhow!(cause).context("cannot write the ConfigMap")));
        assert_eq!(logged, [true, false, true]);
    }
}
