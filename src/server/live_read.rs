//! Asks the API server for the few objects that a verdict needs and the cache cannot vouch for.

use std::time::Duration;

use crate::cluster::Api;
use crate::engine::grounds;
use crate::model::{Identity, Kind, Object};

/// Well inside the shipped webhook timeout of 3 s.
const TIMEOUT: Duration = Duration::from_millis(1500);

/// Reads what the cache has not seen yet, such as a namespace made a moment ago, for the review of `object`.
pub(super) async fn missing(api: &Api, wanted: &[Identity<'_>], object: &Object) -> Result<Vec<Object>, String> {
    match read(api, wanted).await {
        Ok(found) => Ok(found.into_iter().flatten().collect()),
        // An Eviction whose pod cannot be found passes, and the API server answers for it.
        Err(cause) if object.kind() == Kind::Eviction => {
            tracing::warn!(error = cause, "cannot read the pod of an Eviction");
            Ok(Vec::new())
        }
        Err(cause) => Err(cause),
    }
}

/// Reads the classes and claims that the cache takes for absent. The role of an earlier release may not, and then the
/// cache has the last word.
pub(super) async fn named(api: &Api, wanted: &[Identity<'_>]) -> Vec<Object> {
    read(api, wanted).await.unwrap_or_default().into_iter().flatten().collect()
}

/// Reads what a controller's pod inherits its verdict from. What is gone stays as a name, from which nothing is
/// inherited, so that the cache's copy does not stand in for it.
pub(super) async fn grounds_of(api: &Api, pod: &Object) -> Result<Vec<Object>, String> {
    let wanted = grounds(pod);
    let found = read(api, &wanted).await?.into_iter().zip(wanted);
    Ok(found
        .map(|(found, (kind, namespace, name))| found.unwrap_or_else(|| Object::named(kind, namespace, name)))
        .collect())
}

async fn read(api: &Api, wanted: &[Identity<'_>]) -> Result<Vec<Option<Object>>, String> {
    let reads = wanted.iter().map(|(kind, namespace, name)| api.get(*kind, namespace, name));
    match tokio::time::timeout(TIMEOUT, futures_util::future::try_join_all(reads)).await {
        Ok(found) => found.map_err(|error| error.to_string()),
        Err(_) => Err("the API server did not answer in time".into()),
    }
}
