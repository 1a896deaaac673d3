//! One pass after another: read the policy, list the cluster, judge it, and publish the numbers.
//!
//! Each pass lists anew, as `berth audit` does. The simulations edit the index, so a watched one could not be shared.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use jiff::Timestamp;

use super::{Settings, State, gauges};
use crate::analysis::standing::Standing;
use crate::engine::RunContext;
use crate::input::{Excludes, load_policy};
use crate::load::{Api, Loaded, Purpose, load, read_snapshots};
use crate::model::{Kind, User, WorkloadKind};
use crate::text::printable;

/// What the main thread of a command has.
const STACK_BYTES: usize = 8 << 20;
/// After a failure, the next pass comes this soon at the latest.
const RETRY: Duration = Duration::from_secs(30);
/// A cluster can have thousands of unreadable objects, and they are the same in every pass.
const MAX_LOGGED_WARNINGS: usize = 10;

/// What the passes so far have left.
#[derive(Default)]
pub(super) struct History {
    /// A failed pass leaves it as it is, so that the cluster does not look clean.
    pub last_good: Option<Pass>,
    pub is_last_good: bool,
    pub successes: u64,
    pub failures: u64,
}

pub(super) struct Pass {
    pub standing: Standing,
    /// The kinds that the role may not list.
    pub forbidden: Vec<Kind>,
    pub started: Timestamp,
    pub took: Duration,
}

pub(super) fn repeat(settings: &Settings, state: &State) {
    let mut history = History::default();
    loop {
        history.record(on_its_own_thread(settings));
        state.metrics.store(Arc::new(gauges::encode(&history, settings).into()));
        state.has_passed.store(history.last_good.is_some(), Ordering::Relaxed);
        thread::sleep(if history.is_last_good { settings.interval } else { settings.interval.min(RETRY) });
    }
}

impl History {
    fn record(&mut self, result: anyhow::Result<Pass>) {
        self.is_last_good = result.is_ok();
        match result {
            Ok(pass) => {
                tracing::info!(
                    objects = pass.standing.objects,
                    seconds = pass.took.as_secs_f64(),
                    "audited the cluster"
                );
                self.successes += 1;
                self.last_good = Some(pass);
            }
            Err(error) => {
                let cause = format!("{error:#}");
                tracing::error!(error = %printable(&cause), "the pass failed; keeping the last good numbers");
                self.failures += 1;
            }
        }
    }
}

/// Should a pass ever panic, it counts as failed, and the next one is still made.
fn on_its_own_thread(settings: &Settings) -> anyhow::Result<Pass> {
    thread::scope(|scope| {
        let running = thread::Builder::new()
            .name("pass".into())
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || pass(settings))?;
        running.join().map_err(|_| anyhow!("it ended on an internal error"))?
    })
}

fn pass(settings: &Settings) -> anyhow::Result<Pass> {
    let (started, clock) = (Timestamp::now(), Instant::now());
    let policy = load_policy(&settings.policy).context("invalid policy")?;
    let Loaded { mut cluster, warnings, forbidden, failures, .. } = read_cluster(settings, policy.workload_kinds())?;
    // A command goes on without such a kind. Here its findings would seem to have been fixed.
    if let Some(failure) = failures.first() {
        bail!("cannot list {failure}");
    }
    if !cluster.nodes.are_known() {
        bail!("no node is known");
    }
    for warning in warnings.iter().take(MAX_LOGGED_WARNINGS) {
        tracing::warn!(warning = %printable(warning), "a part of the cluster cannot be read");
    }
    let standing = Standing::of(&mut cluster, &settings.skip, RunContext::new(&policy, &User::default(), started));
    Ok(Pass { standing, forbidden, started, took: clock.elapsed() })
}

fn read_cluster(settings: &Settings, custom: &[WorkloadKind]) -> anyhow::Result<Loaded> {
    if !settings.cluster.is_empty() {
        return read_snapshots(&settings.cluster, &Excludes::default(), custom, &mut |_, _| {})
            .context("unusable snapshot");
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let api = Api::connect(&settings.connection(), Purpose::Command).await?;
        // Those only add notes to a drain.
        Ok(load(&api, |kind| !kind.is_incidental(), custom, &mut |_, _| {}).await?)
    })
}
