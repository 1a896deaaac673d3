//! Reads from the API server the few objects that a verdict needs, where the cache may be out of date.

use std::time::Duration;

use futures_util::future::try_join_all;

use crate::engine::grounds;
use crate::load::{Api, ApiError};
use crate::model::{Identity, Kind, Object};
use crate::policy::Policy;

/// Well inside the shipped webhook timeout of 3 s.
const TIMEOUT: Duration = Duration::from_millis(1500);

/// Reads what the cache has not seen yet, such as a namespace made a moment ago, for the review of `object`.
pub(super) async fn missing(api: &Api, wanted: &[Identity<'_>], object: &Object) -> Result<Vec<Object>, String> {
    match read(api, wanted).await {
        Ok(found) => Ok(found.into_iter().flatten().collect()),
        // Let the Eviction pass without its pod, and leave the decision to the API server.
        Err(cause) if object.kind() == Kind::Eviction => {
            tracing::warn!(error = cause, "cannot read the pod of an Eviction");
            Ok(Vec::new())
        }
        Err(cause) => Err(cause),
    }
}

/// Reads the classes, claims and owners that the cache does not have. If that fails, they count as missing.
pub(super) async fn named(api: &Api, wanted: &[Identity<'_>]) -> Vec<Object> {
    let found =
        read(api, wanted).await.inspect_err(|error| tracing::warn!(error, "cannot read a class, a claim or an owner"));
    found.unwrap_or_default().into_iter().flatten().collect()
}

/// Reads the Namespace and the owner that a controller's pod inherits its verdict from. A deleted object becomes a
/// name-only placeholder, so that nothing is inherited from the cache's stale copy.
pub(super) async fn grounds_of(api: &Api, pod: &Object, policy: &Policy) -> Result<Vec<Object>, String> {
    let wanted = grounds(pod, policy);
    let found = read(api, &wanted).await?.into_iter().zip(wanted);
    Ok(found
        .map(|(found, (kind, namespace, name))| found.unwrap_or_else(|| Object::named(kind, namespace, name)))
        .collect())
}

/// Reads the pod that a Binding names, with its uid. The cache may still hold an earlier pod of that name.
pub(super) async fn pod_of(api: &Api, binding: &Object) -> Result<Option<(Object, String)>, String> {
    in_time(api.get_pod(&binding.meta.namespace, &binding.meta.name)).await
}

/// Reads the workloads of a namespace whose templates the cache may have dropped.
pub(super) async fn managed_workloads(api: &Api, namespace: &str) -> Result<Vec<Object>, String> {
    let lists = [Kind::ReplicaSet, Kind::ReplicationController, Kind::Job].map(|kind| api.list_in(kind, namespace));
    Ok(in_time(try_join_all(lists)).await?.into_iter().flatten().collect())
}

async fn read(api: &Api, wanted: &[Identity<'_>]) -> Result<Vec<Option<Object>>, String> {
    in_time(try_join_all(wanted.iter().map(|(kind, namespace, name)| api.get(*kind, namespace, name)))).await
}

async fn in_time<T>(reads: impl Future<Output = Result<T, ApiError>>) -> Result<T, String> {
    match tokio::time::timeout(TIMEOUT, reads).await {
        Ok(found) => found.map_err(|error| error.to_string()),
        Err(_) => Err("the API server did not answer in time".into()),
    }
}
