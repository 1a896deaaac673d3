//! With `--manage-webhooks`, keeps the secret `paths` and the `selector_guard` in Berth's two webhook configurations.
//!
//! The configurations are the only place where the secrets are stored. A replica that is called at a path which it does
//! not know reads them again before it refuses the call.

mod keeper;
mod paths;
mod selector_guard;
mod stored;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
pub(super) use keeper::Keeper;
pub use selector_guard::LACKS_SELECTOR_LABEL;
pub(super) use selector_guard::merges_selectors;
pub(super) use stored::Configuration;
use tokio::sync::{Notify, watch};

use self::paths::OpenPaths;
use super::Endpoint;

/// For how long a call waits for the configurations to be read again.
const PATIENCE: Duration = Duration::from_secs(1);

/// What the keeper and the handlers share.
pub(super) struct Configurations {
    /// `None` until the configurations have been read.
    open: ArcSwapOption<OpenPaths>,
    wake: Notify,
    /// The start time of the keeper's last finished round.
    read_at: watch::Sender<Instant>,
    /// Whether `/validate` or `/mutate` was called since the last round, perhaps through a user's own configuration.
    has_plain_call: AtomicBool,
    /// A call has failed, and an API server that fails closed prints the path in the requester's error.
    has_failed_call: AtomicBool,
    is_reached: AtomicBool,
}

impl Configurations {
    pub fn new() -> Self {
        Self {
            open: ArcSwapOption::empty(),
            wake: Notify::new(),
            read_at: watch::Sender::new(Instant::now()),
            has_plain_call: false.into(),
            has_failed_call: false.into(),
            is_reached: false.into(),
        }
    }

    pub fn have_been_read(&self) -> bool {
        self.open.load().is_some()
    }

    /// Whether a call at this path comes from an API server, as far as a path can show it.
    pub async fn admit(&self, endpoint: Endpoint, path: &str) -> bool {
        if !self.is_open(path, Instant::now()) {
            if path == endpoint.plain_path() {
                self.has_plain_call.store(true, Ordering::Relaxed);
            }
            self.wait_for_a_new_round().await;
            if !self.is_open(path, Instant::now()) {
                return false;
            }
        }
        // On the first call, wait for the keeper to switch the selector guard on: Berth could go down right after.
        if endpoint == Endpoint::Mutate && !self.is_reached.swap(true, Ordering::Relaxed) {
            self.wait_for_a_new_round().await;
        }
        true
    }

    async fn wait_for_a_new_round(&self) {
        let now = Instant::now();
        let mut read_at = self.read_at.subscribe();
        self.read_again();
        let _ = tokio::time::timeout(PATIENCE, read_at.wait_for(|read_at| *read_at > now)).await;
    }

    pub fn note_failed_call(&self) {
        self.has_failed_call.store(true, Ordering::Relaxed);
    }

    /// Has the keeper start its next round soon.
    pub fn read_again(&self) {
        self.wake.notify_one();
    }

    fn is_open(&self, path: &str, now: Instant) -> bool {
        self.open.load().as_ref().is_some_and(|open| open.contains(path, now))
    }
}
