//! Lists a live cluster once, for a command.

use super::Progress;
use super::api::{Api, Item, Wanted};
use super::error::ApiError;
use crate::index::Cluster;
use crate::model::{Kind, WorkloadKind};

/// A cluster, and what of it is not known after all.
#[derive(Default)]
pub struct Loaded {
    pub cluster: Cluster,
    pub warnings: Vec<String>,
}

/// Lists everything that Berth uses. `custom` is the policy's `workloadKinds`.
pub async fn load(api: &Api, custom: &[WorkloadKind], progress: Progress<'_>) -> Result<Loaded, ApiError> {
    let mut loaded = Loaded::default();
    for wanted in Kind::stored().map(|(kind, _)| Wanted::built_in(kind)).chain(Wanted::custom(custom)) {
        match loaded.add_kind(api, &wanted, progress).await {
            Err(error) if wanted.type_meta.kind.is_extension() && error.is_outage() => {
                loaded.warnings.push(format!("going on without the kind {}: {error}", wanted.type_meta.kind_name));
            }
            result => result?,
        }
    }
    Ok(loaded)
}

impl Loaded {
    async fn add_kind(&mut self, api: &Api, wanted: &Wanted, progress: Progress<'_>) -> Result<(), ApiError> {
        let Some(collection) = api.find(wanted).await? else { return Ok(()) };
        let mut count = 0;
        let mut token = String::new();
        loop {
            let page = api.page(&collection, &token).await?;
            count += page.items.len();
            progress(&collection.plural, count);
            for item in page.items {
                self.add(item, &collection.type_meta.kind_name);
            }
            token = page.metadata.next;
            if token.is_empty() {
                return Ok(());
            }
        }
    }

    fn add(&mut self, item: Item, kind: &str) {
        if let Some(flaw) = &item.flaw {
            let outcome = if item.object.is_some() { "is read without its mistyped values" } else { "is left out" };
            self.warnings.push(format!("{kind} {} {outcome}: {flaw}", item.full_name()));
        }
        if let Some(object) = item.object {
            self.cluster.apply(object);
        }
    }
}
