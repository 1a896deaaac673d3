//! A thread for costly work, so that it holds up nothing but other costly work.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Instant;

use foldhash::quality::RandomState;
use tokio::sync::{Mutex, oneshot};

use crate::work::{Allowance, REVIEW_STEPS, Work};

/// The number of per-party locks. Parties (namespaces) share them by hash, so there is nothing to clean up.
const TURNS: usize = 1024;

/// Runs one job at a time. Each party has one job in the queue at most, so a flood delays little but itself.
pub(super) struct WorkQueue {
    thread: rayon::ThreadPool,
    turns: Vec<Mutex<()>>,
    hasher: RandomState,
}

/// Why a job has no result.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Abandoned {
    #[error("the review was not done within the caller's timeout, behind other costly ones")]
    Late,
    #[error("the review failed")]
    Failed,
}

/// Stops a job when the future that waits for it is dropped, as it is when the connection closes.
struct Caller(Arc<Allowance>);

impl Drop for Caller {
    fn drop(&mut self) {
        self.0.withdraw();
    }
}

impl WorkQueue {
    pub fn start(name: &'static str) -> anyhow::Result<Self> {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(1).thread_name(move |_| name.into());
        // Without a handler a panic would end the process, and not only its review.
        let thread = builder.panic_handler(drop).build()?;
        Ok(Self { thread, turns: (0..TURNS).map(|_| Mutex::default()).collect(), hasher: RandomState::default() })
    }

    /// Runs `job` in its party's turn, with a review's allowance of work.
    pub async fn run<T: Send + 'static>(
        &self,
        party: &str,
        deadline: Instant,
        job: impl FnOnce(Work<'_>) -> T + Send + 'static,
    ) -> Result<T, Abandoned> {
        let turn = &self.turns[self.hasher.hash_one(party) as usize % TURNS];
        let result = async {
            let _turn = turn.lock().await;
            let caller = Caller(Arc::new(Allowance::for_each_pass(REVIEW_STEPS)));
            let allowance = caller.0.clone();
            let (sender, receiver) = oneshot::channel();
            self.thread.spawn(move || {
                if !sender.is_closed() {
                    let _ = sender.send(job(allowance.work()));
                }
            });
            receiver.await.map_err(|_| Abandoned::Failed)
        };
        tokio::time::timeout_at(deadline.into(), result).await.map_err(|_| Abandoned::Late)?
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;
    use std::time::{Duration, Instant};

    use futures_util::future::{join, join_all};

    use super::{Abandoned, TURNS, WorkQueue};

    fn far_off() -> Instant {
        Instant::now() + Duration::from_secs(600)
    }

    #[tokio::test]
    async fn work_stops_when_the_caller_has_gone() {
        let queue = WorkQueue::start("test").unwrap();
        let (started, has_started) = tokio::sync::oneshot::channel();
        let endless = queue.run("a", far_off(), move |work| {
            started.send(()).unwrap();
            while !work.is_spent() {
                std::thread::yield_now();
            }
        });
        tokio::select! {
            _ = endless => panic!("it ended while its caller waited"),
            _ = has_started => {}
        }
        assert_eq!(queue.run("a", far_off(), |work| work.is_spent()).await, Ok(false));
    }

    #[tokio::test]
    async fn a_job_that_is_late_is_never_started() {
        let queue = WorkQueue::start("test").unwrap();
        let (release, is_released) = channel::<()>();
        let (ran, has_run) = channel();
        queue.thread.spawn(move || is_released.recv().unwrap());
        assert_eq!(queue.run("a", Instant::now(), move |_| ran.send(())).await, Err(Abandoned::Late));
        release.send(()).unwrap();
        assert!(has_run.recv().is_err());
    }

    #[tokio::test]
    async fn a_flood_of_one_party_lets_another_through() {
        use std::hash::BuildHasher;

        let queue = WorkQueue::start("test").unwrap();
        let turn = |party: &str| queue.hasher.hash_one(party) as usize % TURNS;
        let other = ["b", "c", "d", "e"].into_iter().find(|other| turn(other) != turn("a")).unwrap();
        let (release, is_released) = channel::<()>();
        queue.thread.spawn(move || is_released.recv().unwrap());
        let (done, order) = channel();
        let job = |party: &'static str| {
            let done = done.clone();
            queue.run(party, far_off(), move |_| done.send(party).unwrap())
        };
        join(join_all(["a", "a", "a", other].map(job)), async { release.send(()).unwrap() }).await;
        assert_eq!(order.try_iter().collect::<Vec<_>>(), ["a", other, "a", "a"]);
    }
}
