//! Lists a live cluster once, for a command.

use super::api::{Api, Item, Wanted};
use super::error::ApiError;
use super::{Loaded, Progress};
use crate::model::{Body, Kind, WorkloadKind};

/// Lists the built-in kinds that are needed, and `custom`, the policy's `workloadKinds`.
pub async fn load(
    api: &Api,
    is_needed: fn(Kind) -> bool,
    custom: &[WorkloadKind],
    progress: Progress<'_>,
) -> Result<Loaded, ApiError> {
    let mut loaded = Loaded::default();
    let mut not_served = Vec::new();
    let built_in = Kind::stored().map(|(kind, _)| kind).filter(|kind| is_needed(*kind));
    for wanted in built_in.map(Wanted::built_in).chain(Wanted::custom(custom)) {
        let kind = wanted.type_meta.kind;
        match loaded.add_kind(api, &wanted, progress).await {
            Ok(()) if kind.is_nonessential() && !loaded.cluster.coverage.knows(kind) => not_served.push(kind),
            Err(error) if kind.is_nonessential() && error.is_not_found() => not_served.push(kind),
            Err(error) if kind.is_nonessential() && error.is_forbidden() => loaded.forbidden.push(kind),
            Err(error) if kind.is_nonessential() || (kind.is_extension() && error.is_outage()) => {
                let failure = format!("the kind {}: {error}", wanted.type_meta.kind_name);
                loaded.warnings.push(format!("going on without {failure}"));
                loaded.failures.push(failure);
            }
            result => result?,
        }
    }
    loaded.cluster.features.see_version(api.version().await);
    loaded.warnings.extend(describe_unknown("you may not list them", &loaded.forbidden));
    loaded.notes.extend(describe_unknown("the cluster does not serve them", &not_served));
    Ok(loaded)
}

fn describe_unknown(cause: &str, kinds: &[Kind]) -> Option<String> {
    let names: Vec<String> = kinds.iter().map(|kind| kind.plural_name()).collect();
    (!kinds.is_empty()).then(|| format!("not known, since {cause}: {}", names.join(", ")))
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
                self.cluster.coverage.declare(wanted.type_meta.kind);
                return Ok(());
            }
        }
    }

    fn add(&mut self, item: Item, kind: &str) {
        if let Some(flaw) = &item.flaw {
            let outcome = match &item.object {
                Some(object) if object.body == Body::Unread => "is taken as unknown",
                Some(_) => "is read without its mistyped values",
                None => "is left out",
            };
            self.warnings.push(format!("{kind} {} {outcome}: {flaw}", item.full_name()));
        }
        if let Some(object) = item.object {
            self.cluster.apply(object);
            self.cluster.repack();
        }
    }
}
