//! Keeps the index equal to a live cluster.
//!
//! The loop is our own rather than `kube::runtime::watcher`, which does not say when a broken watch has resumed, and
//! so cannot tell how stale the cache is.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::{AsyncBufReadExt, future::join_all};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::{Api, ApiError, Collection, Versioned, WATCH_SECONDS};
use crate::model::{ApiResource, JsonObject, Kind, Object, STORED_KINDS};
use crate::placement::Cluster;

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(5);
/// How often to ask whether an optional kind has been installed.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(60);
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 15);

#[derive(Default)]
pub struct Cache {
    /// A writer holds it for one object at a time, so admissions are never stalled.
    cluster: RwLock<Cluster>,
    is_synced: AtomicBool,
    health: Mutex<BTreeMap<Kind, Health>>,
}

#[derive(Clone, Default)]
pub struct Health {
    is_synced: bool,
    pub lists: u64,
    /// Since when the kind has not been watched, and the latest cause.
    pub broken: Option<(Instant, String)>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    change: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Revision {
    metadata: Versioned,
}

/// No rule needs stored PodTemplates.
fn watched_kinds() -> impl Iterator<Item = &'static ApiResource> {
    STORED_KINDS.iter().filter(|served| served.kind != Kind::PodTemplate)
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

    pub fn is_synced(&self) -> bool {
        self.is_synced.load(Ordering::Acquire)
    }

    pub fn health(&self) -> BTreeMap<Kind, Health> {
        self.health.lock().clone()
    }

    /// Never returns.
    pub async fn follow(&self, api: &Api) {
        *self.health.lock() = watched_kinds().map(|served| (served.kind, Health::default())).collect();
        join_all(watched_kinds().map(|served| self.follow_kind(api, served))).await;
    }

    async fn follow_kind(&self, api: &Api, served: &'static ApiResource) {
        let (collection, mut version, mut pause) = (Collection::of(served), None, FIRST_RETRY);
        loop {
            let started = Instant::now();
            let Err(error) = self.list_and_watch(api, served, &collection, &mut version).await else {
                // A server that ends each watch at once must not be hammered.
                tokio::time::sleep(FIRST_RETRY.saturating_sub(started.elapsed())).await;
                pause = FIRST_RETRY;
                continue;
            };
            // Only after a lost connection can the watch go on from where it was.
            version.take_if(|_| error.code.is_some_and(|code| !matches!(code, 401 | 403 | 429 | 503)));
            let cause = error.to_string();
            let was = self.update(served.kind, |health| {
                let (since, was) = health.broken.take().unwrap_or_else(|| (Instant::now(), String::new()));
                health.broken = Some((since, cause.clone()));
                was
            });
            if was != cause {
                tracing::warn!(kind = served.name, error = cause, "watch failed; keeping what is known and retrying");
            }
            pause = if started.elapsed() > LAST_RETRY { FIRST_RETRY } else { LAST_RETRY.min(pause * 2) };
            tokio::time::sleep(pause).await;
        }
    }

    async fn list_and_watch(
        &self,
        api: &Api,
        served: &ApiResource,
        collection: &Collection,
        version: &mut Option<String>,
    ) -> Result<(), ApiError> {
        let version = match version {
            Some(version) => version,
            None if api.serves(served).await? => version.insert(self.relist(api, collection).await?),
            None => {
                self.sweep(collection, |_, _| false);
                self.mark_current(served.kind);
                tokio::time::sleep(DISCOVERY_INTERVAL).await;
                return Ok(());
            }
        };
        let mut events = std::pin::pin!(api.watch(collection, version).await?);
        self.mark_current(served.kind);
        let failure = |error: &(dyn std::error::Error + 'static)| api.failure("watch", served.plural, error);
        loop {
            let mut line = String::new();
            let read =
                tokio::time::timeout(SILENCE, events.read_line(&mut line)).await.map_err(|error| failure(&error))?;
            if read.map_err(|error| failure(&error))? == 0 {
                return Ok(());
            }
            let Event { change, object } = serde_json::from_str(&line).map_err(|error| failure(&error))?;
            if change == "ERROR" {
                let status = serde_json::from_str(object.get()).map_err(|error| failure(&error))?;
                return Err(failure(&kube::Error::Api(status)));
            }
            let Revision { metadata } = serde_json::from_str(object.get()).map_err(|error| failure(&error))?;
            *version = metadata.resource_version;
            match (
                change,
                readable(JsonObject { type_meta: &collection.type_meta, custom: &[] }.read(object.get()), collection),
            ) {
                ("ADDED" | "MODIFIED", Some(object)) => self.cluster.write().apply(object),
                ("DELETED", Some(gone)) => {
                    self.cluster.write().remove(&gone.type_meta, &gone.meta.namespace, &gone.meta.name)
                }
                _ => {}
            }
        }
    }

    /// Updates objects in place and drops the missing ones last, so the cluster never looks half-empty.
    async fn relist(&self, api: &Api, collection: &Collection) -> Result<String, ApiError> {
        let (hasher, mut seen) = (foldhash::quality::RandomState::default(), foldhash::HashSet::default());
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
        gone.iter().for_each(|(namespace, name)| self.cluster.write().remove(&collection.type_meta, namespace, name));
    }

    fn update<T>(&self, kind: Kind, change: impl FnOnce(&mut Health) -> T) -> T {
        change(self.health.lock().entry(kind).or_default())
    }

    fn mark_current(&self, kind: Kind) {
        self.update(kind, |health| (health.is_synced, health.broken) = (true, None));
        if self.health.lock().values().all(|health| health.is_synced) && !self.is_synced.swap(true, Ordering::AcqRel) {
            let cluster = self.cluster.read();
            tracing::info!(nodes = cluster.count(Kind::Node), pods = cluster.count(Kind::Pod), "cache synced");
        }
    }
}

/// One odd custom resource must not keep the webhook from becoming ready.
fn readable(item: serde_json::Result<Object>, collection: &Collection) -> Option<Object> {
    item.inspect_err(|error| tracing::warn!(resource = collection.plural, %error, "skipping an unreadable object")).ok()
}
