//! Keeps the record of where each hostPath volume has its data, in a ConfigMap beside Berth.
//!
//! A ConfigMap needs no right to change volumes, outlives every replica, and can be read and edited with kubectl.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context;
use futures_util::StreamExt;
use futures_util::future::join;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{PostParams, WatchParams};
use tokio::sync::Notify;

use super::upkeep::{Health, SHORT_PAUSE, has_lost_a_race, in_time, own_metadata, until_synced};
use super::{Settings, State};
use crate::admission::mutations::pin_local_data;
use crate::facts::{SHARED_MOUNT, all_pins, pinned_node};
use crate::index::Cluster;
use crate::load::Api;
use crate::model::Link;
use crate::text::{Str, printable};
use crate::work::Work;

const CONFIG_MAP: &str = "berth-pins";
const INTERVAL: Duration = Duration::from_secs(1);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(10);
/// Readiness waits for the first round.
const ROUND_TIMEOUT: Duration = Duration::from_secs(3);

/// By the name of the volume.
type Pins = BTreeMap<Str, Str>;

pub(super) struct Keeper {
    config_maps: kube::Api<ConfigMap>,
    /// The resource version that was last read, if there was a ConfigMap.
    version: Option<String>,
    /// The pins whose node has been deleted, so that the log says so once.
    ended: Pins,
}

impl Keeper {
    pub fn new(settings: &Settings, api: &Api) -> Self {
        let config_maps = kube::Api::namespaced(api.client.clone(), &settings.namespace);
        Self { config_maps, version: None, ended: Pins::new() }
    }

    /// Never returns.
    pub async fn run(self, state: Arc<State>) {
        let edited = Notify::new();
        join(watch_for_edits(self.config_maps.clone(), &edited), self.keep(state, &edited)).await;
    }

    async fn keep(mut self, state: Arc<State>, edited: &Notify) {
        until_synced(&state).await;
        state.cache.set_pins(Pins::new()).await;
        let mut health = Health::new("pins");
        loop {
            let mut result = Ok(());
            if state.policy.load().may_mutate(pin_local_data::MUTATION.id) {
                result = in_time(ROUND_TIMEOUT, self.round(&state)).await;
            }
            state.awaits_pins.store(false, Ordering::Release);
            if result.as_ref().is_err_and(has_lost_a_race) {
                tokio::time::sleep(SHORT_PAUSE).await;
                continue;
            }
            health.note(result, &state);
            // Two replicas that disagree wake each other, and must not flood the API server.
            tokio::time::sleep(SHORT_PAUSE / 10).await;
            let _ = tokio::time::timeout(INTERVAL, edited.notified()).await;
        }
    }

    async fn round(&mut self, state: &Arc<State>) -> anyhow::Result<()> {
        // Most clusters have no such volume, and then there is nothing to ask the API server.
        if self.version.is_none() && !has_unpinned_volumes(&state.cache.read()) {
            return Ok(());
        }
        let read = self.config_maps.get_opt(CONFIG_MAP).await;
        if let Ok(found) = &read {
            // What could not be written stays in memory, until someone else has changed the record.
            let version = found.as_ref().and_then(|found| found.metadata.resource_version.clone());
            if version != self.version {
                self.version = version;
                state.cache.set_pins(stored_pins(found.as_ref())).await;
            }
        }
        let looking = state.clone();
        let look = move || looking.cache.read_at_length(|cluster| Look::at(cluster, &looking));
        let look = tokio::task::spawn_blocking(look).await?;
        self.log_changes(&look);
        state.cache.set_pins(look.pins.clone()).await;

        let found = read.with_context(|| format!("cannot read the ConfigMap {CONFIG_MAP}"))?;
        if look.pins != stored_pins(found.as_ref()) {
            self.write(found, &look.pins).await.with_context(|| format!("cannot write the ConfigMap {CONFIG_MAP}"))?;
        }
        Ok(())
    }

    async fn write(&mut self, found: Option<ConfigMap>, pins: &Pins) -> kube::Result<()> {
        let data = Some(pins.iter().map(|(volume, value)| (volume.to_string(), value.to_string())).collect());
        let params = PostParams::default();
        let written = match found {
            Some(found) => self.config_maps.replace(CONFIG_MAP, &params, &ConfigMap { data, ..found }).await?,
            None => {
                let new = ConfigMap { metadata: own_metadata(CONFIG_MAP), data, ..ConfigMap::default() };
                self.config_maps.create(&params, &new).await?
            }
        };
        self.version = written.metadata.resource_version;
        Ok(())
    }

    fn log_changes(&mut self, look: &Look) {
        for (volume, value) in &look.pins {
            let (volume, node) = (volume.as_str(), value.as_str());
            match look.before.get(volume) {
                Some(before) if before == value => {}
                _ if value == SHARED_MOUNT => {
                    tracing::warn!(volume, "a hostPath volume is in use on two nodes at once, so it is not pinned");
                }
                None => tracing::info!(volume, node, "pinned a hostPath volume to the node that has its data"),
                Some(before) => tracing::warn!(
                    volume,
                    node,
                    before = %printable(before),
                    "a hostPath volume is now in use on another node, and pinned there; earlier data stayed behind"
                ),
            }
        }
        for (volume, node) in look.ended.iter().filter(|(volume, _)| !self.ended.contains_key(*volume)) {
            tracing::warn!(
                volume = volume.as_str(),
                node = node.as_str(),
                "a hostPath volume's node was deleted, so its pin has ended; delete any pod that waits for it"
            );
        }
        self.ended.clone_from(&look.ended);
    }
}

/// Wakes the keeper on each edit, since a script may start a pod right after it. Errors are left to `round` to report.
async fn watch_for_edits(config_maps: kube::Api<ConfigMap>, edited: &Notify) {
    let params = WatchParams::default().fields(&format!("metadata.name={CONFIG_MAP}")).disable_bookmarks();
    loop {
        let mut pause = PAUSE_AFTER_REFUSAL;
        if let Ok(events) = config_maps.watch(&params, "0").await {
            pause = INTERVAL;
            let mut events = pin!(events);
            while let Some(Ok(_)) = events.next().await {
                edited.notify_one();
            }
        }
        tokio::time::sleep(pause).await;
    }
}

/// The pins as they are recorded (`before`), and as they should be.
struct Look {
    before: Pins,
    pins: Pins,
    /// Those of `pins` whose node has been deleted.
    ended: Pins,
}

impl Look {
    fn at(cluster: &Cluster, state: &State) -> Self {
        let policy = state.policy.load();
        let pins = all_pins(policy.facts(cluster));
        let mut ended = pins.clone();
        ended.retain(|_, value| pinned_node(value).is_some_and(|node| cluster.nodes.find(node).is_none()));
        Self { before: cluster.pins.clone().unwrap_or_default(), pins, ended }
    }
}

fn has_unpinned_volumes(cluster: &Cluster) -> bool {
    !cluster.linked(&Link::UnpinnedVolumes, Work::UNLIMITED).is_empty()
}

fn stored_pins(found: Option<&ConfigMap>) -> Pins {
    let data = found.into_iter().flat_map(|found| found.data.iter().flatten());
    data.map(|(volume, value)| (volume.into(), value.trim().into())).collect()
}
