//! The index that the webhook judges with, and how fresh it is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{FairMutex, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::oneshot;

use super::error::ApiError;
use crate::index::Cluster;
use crate::model::{Kind, TypeMeta};
use crate::text::Str;

/// How long a writer keeps the lock. If it unlocked after each object, it could wait for a costly review each time.
const WRITING_TIME: Duration = Duration::from_millis(2);

/// Reviews read it, and watches write it.
pub struct Cache {
    /// A writer holds it for a moment at a time, and a reader for one review.
    cluster: RwLock<Cluster>,
    /// Writers wait for a costly review here. If they waited on `cluster`, quick readers could queue up behind them.
    turn: FairMutex<()>,
    /// One thread makes every change, since the allocator reuses freed memory only in the thread that allocated it.
    writer: ThreadPool,
    is_synced: AtomicBool,
    /// By type name. Empty for a cache that never changes.
    health: Mutex<BTreeMap<String, Health>>,
}

/// How the watch of one kind is doing.
struct Health {
    kind: Kind,
    holds_back_readiness: bool,
    lists: u64,
    broken: Option<Broken>,
    /// The kind is not served or may not be listed, and that has been logged.
    is_unknown: bool,
}

/// Since when a kind has not been watched, and the latest cause.
struct Broken {
    since: Instant,
    cause: String,
    is_refused: bool,
}

/// How one kind is doing, or all custom ones together.
#[derive(Default)]
pub struct Summary {
    pub objects: usize,
    /// How many times it has been listed in full.
    pub lists: u64,
    pub broken_since: Option<Instant>,
    pub is_known: bool,
}

impl Cache {
    /// A cache for watches to fill.
    pub fn empty() -> anyhow::Result<Self> {
        // Without a handler a panic would end the process.
        let writer = ThreadPoolBuilder::new().num_threads(1).thread_name(|_| "writing".into()).panic_handler(drop);
        Ok(Self {
            cluster: RwLock::default(),
            turn: FairMutex::default(),
            writer: writer.build()?,
            is_synced: false.into(),
            health: Mutex::default(),
        })
    }

    /// A cache that never changes.
    pub fn fixed(cluster: Cluster) -> anyhow::Result<Self> {
        Ok(Self { cluster: cluster.into(), is_synced: true.into(), ..Self::empty()? })
    }

    /// For a quick read. It may wait for a writer, but never for a costly review.
    pub fn read(&self) -> RwLockReadGuard<'_, Cluster> {
        self.cluster.read_recursive()
    }

    /// For a costly review, which takes turns with the writers.
    pub fn read_at_length<T>(&self, work: impl FnOnce(&Cluster) -> T) -> T {
        let _turn = self.turn.lock();
        work(&self.read())
    }

    /// Frees what reviews have unpacked, if that is much. A busy cache leaves it to the next review or change.
    pub fn repack(&self) {
        if !self.read().needs_repacking() {
            return;
        }
        let Some(_turn) = self.turn.try_lock() else { return };
        while self.read().needs_repacking()
            && let Some(mut cluster) = self.cluster.try_write_for(WRITING_TIME)
        {
            cluster.repack();
            RwLockWriteGuard::unlock_fair(cluster);
        }
    }

    /// Makes a change for each item. It waits for the lock on the writer's thread, so that the caller's thread goes on.
    pub(super) async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        items: Vec<T>,
        change: impl Fn(&mut Cluster, T) + Send + 'static,
    ) {
        let cache = self.clone();
        let (done, is_done) = oneshot::channel();
        self.writer.spawn(move || {
            let mut items = items.into_iter().peekable();
            while items.peek().is_some() {
                let _turn = cache.turn.lock();
                let mut cluster = cache.cluster.write();
                let until = Instant::now() + WRITING_TIME;
                for item in items.by_ref() {
                    change(&mut cluster, item);
                    cluster.repack();
                    if Instant::now() >= until {
                        break;
                    }
                }
                RwLockWriteGuard::unlock_fair(cluster);
            }
            let _ = done.send(());
        });
        if is_done.await.is_err() {
            tracing::error!("cannot update the cache");
        }
    }

    /// Replaces the record of where hostPath volumes have their data.
    pub async fn set_pins(self: &Arc<Self>, pins: BTreeMap<Str, Str>) {
        if self.read().pins.as_ref() != Some(&pins) {
            self.write(vec![pins], |cluster, pins| cluster.pins = Some(pins)).await;
        }
    }

    /// Whether every essential kind has been listed once.
    pub fn is_synced(&self) -> bool {
        self.is_synced.load(Ordering::Acquire)
    }

    /// A failure that keeps it from being synced, if there is one.
    pub fn obstacle(&self) -> Option<String> {
        let health = self.health.lock();
        let mut awaited = health.values().filter(|health| health.holds_back_readiness);
        awaited.find_map(|health| Some(health.broken.as_ref()?.cause.clone()))
    }

    /// The type names of the kinds that the API server does not let Berth list or watch.
    pub fn refused_kinds(&self) -> Vec<String> {
        let is_refused = |health: &Health| health.broken.as_ref().is_some_and(|broken| broken.is_refused);
        self.health.lock().iter().filter(|(_, health)| is_refused(health)).map(|(name, _)| name.clone()).collect()
    }

    pub fn summary(&self, kind: Kind) -> Summary {
        let mut summary = Summary::default();
        let mut type_names = vec![kind.name().to_owned()];
        for (type_name, health) in self.health.lock().iter().filter(|(_, health)| health.kind == kind) {
            summary.lists += health.lists;
            let since = health.broken.as_ref().map(|broken| broken.since);
            summary.broken_since = summary.broken_since.into_iter().chain(since).min();
            if kind == Kind::Custom {
                type_names.push(type_name.clone());
            }
        }
        summary.objects = type_names.iter().map(|type_name| self.read().count(type_name)).sum();
        summary.is_known = self.read().coverage.knows(kind);
        summary
    }

    /// Starts to keep a kind's health.
    pub(super) fn expect(&self, type_meta: &TypeMeta) {
        let health =
            Health { kind: type_meta.kind, holds_back_readiness: true, lists: 0, broken: None, is_unknown: false };
        self.health.lock().insert(type_meta.type_name().into(), health);
    }

    pub(super) fn forget(&self, type_meta: &TypeMeta) {
        self.health.lock().remove(&*type_meta.type_name());
    }

    pub(super) fn mark_listed(&self, type_meta: &TypeMeta) {
        self.update(type_meta, |health| health.lists += 1);
    }

    pub(super) fn mark_current(&self, type_meta: &TypeMeta) {
        self.update(type_meta, |health| {
            health.holds_back_readiness = false;
            health.broken = None;
            health.is_unknown = false;
        });
    }

    /// For a kind that the cluster does not serve.
    pub(super) fn mark_unknown(&self, type_meta: &TypeMeta, cause: &str) {
        self.update(type_meta, |health| {
            health.holds_back_readiness = false;
            health.broken = None;
            if std::mem::replace(&mut health.is_unknown, true) {
                return;
            }
            let kind = type_meta.kind_name.as_str();
            if health.kind == Kind::Custom {
                tracing::warn!(
                    kind,
                    error = cause,
                    "doing without a custom kind; overrides for it reach no pod or eviction"
                );
            } else if health.kind.is_nonessential() {
                tracing::info!(kind, error = cause, "doing without a kind; the rules that need it are skipped");
            }
        });
    }

    pub(super) fn mark_broken(&self, type_meta: &TypeMeta, error: &ApiError) {
        self.update(type_meta, |health| {
            health.holds_back_readiness &= health.kind.is_essential();
            let (kind, cause, is_refused) = (type_meta.kind_name.as_str(), error.to_string(), error.is_forbidden());
            let before = health.broken.take();
            match before.as_ref().is_none_or(|before| before.cause != cause) {
                true if is_refused => tracing::error!(kind, error = cause, "watch refused; the ClusterRole lacks it"),
                true => tracing::warn!(kind, error = cause, "watch failed; keeping what is known and retrying"),
                false => {}
            }
            let since = before.map_or_else(Instant::now, |before| before.since);
            health.broken = Some(Broken { since, cause, is_refused });
        });
    }

    /// Lets readiness go ahead without the optional kinds. An aggregated API that is down may hang rather than fail.
    pub(super) fn stop_waiting_for_the_inessential(&self) {
        for health in self.health.lock().values_mut() {
            health.holds_back_readiness &= health.kind.is_essential();
        }
        self.note_if_synced();
    }

    fn update(&self, type_meta: &TypeMeta, change: impl FnOnce(&mut Health)) {
        if let Some(health) = self.health.lock().get_mut(&*type_meta.type_name()) {
            change(health);
        }
        self.note_if_synced();
    }

    fn note_if_synced(&self) {
        let is_synced = self.health.lock().values().all(|health| !health.holds_back_readiness);
        if is_synced && !self.is_synced.swap(true, Ordering::AcqRel) {
            let cluster = self.read();
            tracing::info!(nodes = cluster.nodes.all().len(), pods = cluster.pods.len(), "cache synced");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::mpsc::channel;

    use futures_util::FutureExt;

    use super::Cache;
    use crate::index::Cluster;
    use crate::model::{Kind, Object};
    use crate::testing::{claim, cluster_with};

    #[tokio::test]
    async fn a_costly_review_holds_up_neither_a_quick_one_nor_the_thread_of_the_watches() {
        let cache = Arc::new(Cache::empty().unwrap());
        let (started, has_started) = channel();
        let (release, is_released) = channel::<()>();
        let reader = cache.clone();
        std::thread::spawn(move || reader.read_at_length(|_| (started.send(()), is_released.recv())));
        has_started.recv().unwrap();

        let mut write = std::pin::pin!(cache.write(vec![Object::named(Kind::Namespace, "", "a")], Cluster::apply));
        assert!(write.as_mut().now_or_never().is_none());
        assert_eq!(cache.read().count("Namespace"), 0);
        release.send(()).unwrap();
        write.await;
        assert_eq!(cache.read().count("Namespace"), 1);
    }

    #[test]
    fn what_reviews_unpacked_is_freed_once_none_is_reading() {
        let claims: String = (0..4_000).map(|number| claim(&format!("data-{number}"), "")).collect();
        let cache = Cache::fixed(cluster_with(&claims)).unwrap();

        let review = cache.read();
        cache.repack();
        assert!(review.needs_repacking());
        drop(review);
        cache.repack();
        assert!(!cache.read().needs_repacking());
    }
}
