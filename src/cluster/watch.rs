//! Keeps the index equal to a live cluster.
//!
//! The loop is our own rather than `kube::runtime::watcher`, which does not say when a broken watch has resumed, and
//! so cannot tell how stale the cache is.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use futures_util::AsyncBufReadExt;
use futures_util::future::join_all;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::{Api, ApiError, Collection, Versioned, WATCH_SECONDS};
use crate::index::Cluster;
use crate::model::{JsonObject, Kind, Object};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(5);
/// How often to ask whether an optional kind has been installed.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(60);
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 15);

/// The index that the webhook judges with, and how fresh it is.
#[derive(Default)]
pub struct Cache {
    /// A writer holds it for one object at a time, so admissions are never stalled.
    cluster: RwLock<Cluster>,
    is_synced: AtomicBool,
    health: Mutex<BTreeMap<Kind, Health>>,
}

/// How the watch of one kind is doing.
#[derive(Clone, Default)]
pub struct Health {
    is_synced: bool,
    /// How many times the kind has been listed in full.
    pub lists: u64,
    pub broken: Option<Broken>,
}

/// Since when a kind has not been watched, and the latest cause.
#[derive(Clone)]
pub struct Broken {
    pub since: Instant,
    pub cause: String,
}

/// What the watch of one kind does next.
enum WatchState {
    /// At the start, and once the server has forgotten where the watch was.
    NeedsList,
    /// The index holds everything up to this version.
    Watching { resource_version: String },
    /// The kind is an optional one that this cluster does not have, so far.
    NotServed,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Error,
    /// A bookmark, which only moves the resource version on.
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    event_type: EventType,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Revision {
    metadata: Versioned,
}

/// No rule needs stored PodTemplates, so not every stored kind is watched.
fn watched_kinds() -> impl Iterator<Item = Collection> {
    Kind::stored().filter(|(_, resource)| resource.is_watched).map(|(kind, resource)| Collection::of(kind, resource))
}

impl Cache {
    /// A cache that never changes.
    pub fn fixed(cluster: Cluster) -> Self {
        Self { cluster: cluster.into(), is_synced: true.into(), ..Self::default() }
    }

    /// Does not queue behind a waiting writer, so one slow review delays the cache but no other admission.
    pub fn read(&self) -> RwLockReadGuard<'_, Cluster> {
        self.cluster.read_recursive()
    }

    /// Whether every kind has been listed once.
    pub fn is_synced(&self) -> bool {
        self.is_synced.load(Ordering::Acquire)
    }

    /// Empty for a cache that never changes.
    pub fn health(&self) -> BTreeMap<Kind, Health> {
        self.health.lock().clone()
    }

    /// Lists and watches every kind. It never returns.
    pub async fn follow(&self, api: &Api) {
        *self.health.lock() =
            watched_kinds().map(|collection| (collection.type_meta.kind, Health::default())).collect();
        join_all(watched_kinds().map(|collection| self.follow_kind(api, collection))).await;
    }

    async fn follow_kind(&self, api: &Api, collection: Collection) {
        let mut state = WatchState::NeedsList;
        let mut pause = FIRST_RETRY;
        loop {
            let started = Instant::now();
            let Err(error) = self.list_and_watch(api, &collection, &mut state).await else {
                // A server that ends each watch at once must not be hammered.
                tokio::time::sleep(FIRST_RETRY.saturating_sub(started.elapsed())).await;
                pause = FIRST_RETRY;
                continue;
            };
            if error.invalidates_resource_version() {
                state = WatchState::NeedsList;
            }
            self.mark_broken(collection.type_meta.kind, error.to_string());
            // An attempt that lasted is taken to have worked for a while.
            let has_lasted = started.elapsed() > LAST_RETRY;
            pause = if has_lasted { FIRST_RETRY } else { LAST_RETRY.min(pause * 2) };
            tokio::time::sleep(pause).await;
        }
    }

    /// One attempt. It ends without an error when the server closes the watch, as it does every minute.
    async fn list_and_watch(&self, api: &Api, collection: &Collection, state: &mut WatchState) -> Result<(), ApiError> {
        let kind = collection.type_meta.kind;
        loop {
            match state {
                WatchState::NeedsList if api.serves(kind).await? => {
                    *state = WatchState::Watching { resource_version: self.relist(api, collection).await? };
                }
                WatchState::NeedsList => *state = WatchState::NotServed,
                WatchState::Watching { resource_version } => {
                    return self.watch(api, collection, resource_version).await;
                }
                WatchState::NotServed => {
                    self.sweep(collection, |_, _| false);
                    self.mark_current(kind);
                    tokio::time::sleep(DISCOVERY_INTERVAL).await;
                    *state = WatchState::NeedsList;
                    return Ok(());
                }
            }
        }
    }

    /// Applies events, and moves `resource_version` on with each.
    async fn watch(&self, api: &Api, collection: &Collection, resource_version: &mut String) -> Result<(), ApiError> {
        let mut events = std::pin::pin!(api.watch(collection, resource_version).await?);
        self.mark_current(collection.type_meta.kind);
        let failure = |error: &(dyn std::error::Error + 'static)| api.failure("watch", &collection.plural, error);
        loop {
            let mut line = String::new();
            let read =
                tokio::time::timeout(SILENCE, events.read_line(&mut line)).await.map_err(|error| failure(&error))?;
            if read.map_err(|error| failure(&error))? == 0 {
                return Ok(());
            }
            let Event { event_type, object } = serde_json::from_str(&line).map_err(|error| failure(&error))?;
            if let EventType::Error = event_type {
                let status = serde_json::from_str(object.get()).map_err(|error| failure(&error))?;
                return Err(failure(&kube::Error::Api(status)));
            }
            let Revision { metadata } = serde_json::from_str(object.get()).map_err(|error| failure(&error))?;
            *resource_version = metadata.resource_version;
            let reader = JsonObject { type_meta: &collection.type_meta, custom: &[] };
            if let Some(object) = readable(reader.read(object.get()), collection) {
                self.apply(event_type, object);
            }
        }
    }

    fn apply(&self, event_type: EventType, object: Object) {
        match event_type {
            EventType::Added | EventType::Modified => self.cluster.write().apply(object),
            EventType::Deleted => {
                self.cluster.write().remove(&object.type_meta, &object.meta.namespace, &object.meta.name)
            }
            EventType::Error | EventType::Other => {}
        }
    }

    /// Updates objects in place and drops the missing ones last, so the cluster never looks half-empty.
    async fn relist(&self, api: &Api, collection: &Collection) -> Result<String, ApiError> {
        // Hashes instead of names keep a relist of many pods from doubling their memory.
        let hasher = foldhash::quality::RandomState::default();
        let mut seen = HashSet::default();
        let take = |item: serde_json::Result<Object>| {
            if let Some(object) = readable(item, collection) {
                seen.insert(hasher.hash_one((object.meta.namespace.as_str(), object.meta.name.as_str())));
                self.cluster.write().apply(object);
            }
        };
        let version = api.list(collection, &[], take).await?;
        self.sweep(collection, |namespace, name| seen.contains(&hasher.hash_one((namespace, name))));
        self.update(collection.type_meta.kind, |health| health.lists += 1);
        Ok(version)
    }

    fn sweep(&self, collection: &Collection, keep: impl Fn(&str, &str) -> bool) {
        let cluster = self.cluster.read();
        let gone = cluster.names(collection.type_meta.kind).filter(|(namespace, name)| !keep(namespace, name));
        let gone: Vec<(String, String)> = gone.map(|(namespace, name)| (namespace.into(), name.into())).collect();
        drop(cluster);
        for (namespace, name) in gone {
            self.cluster.write().remove(&collection.type_meta, &namespace, &name);
        }
    }

    fn update(&self, kind: Kind, change: impl FnOnce(&mut Health)) {
        change(self.health.lock().entry(kind).or_default());
    }

    fn mark_broken(&self, kind: Kind, cause: String) {
        self.update(kind, |health| {
            let broken = health.broken.get_or_insert_with(|| Broken { since: Instant::now(), cause: String::new() });
            if broken.cause != cause {
                tracing::warn!(kind = kind.name(), error = cause, "watch failed; keeping what is known and retrying");
                broken.cause = cause;
            }
        });
    }

    fn mark_current(&self, kind: Kind) {
        self.update(kind, |health| {
            health.is_synced = true;
            health.broken = None;
        });
        let are_all_synced = self.health.lock().values().all(|health| health.is_synced);
        if are_all_synced && !self.is_synced.swap(true, Ordering::AcqRel) {
            let cluster = self.cluster.read();
            tracing::info!(nodes = cluster.count(Kind::Node), pods = cluster.count(Kind::Pod), "cache synced");
        }
    }
}

/// One odd custom resource must not keep the webhook from becoming ready.
fn readable(item: serde_json::Result<Object>, collection: &Collection) -> Option<Object> {
    item.inspect_err(|error| tracing::warn!(resource = collection.plural, %error, "skipping an unreadable object")).ok()
}
