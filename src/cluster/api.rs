//! Reads from an API server through kube-rs, straight into the slim model.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::AsyncBufRead;
use kube::api::{GetParams, ListParams, WatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Request;
use kube::{Client, Config};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Progress;
use crate::index::Cluster;
use crate::model::{ApiResource, JsonObject, Kind, Object, TypeMeta, WorkloadKind, api_group, label};

const PAGE_SIZE: u32 = 500;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PAGE_TIMEOUT: Duration = Duration::from_secs(65);
/// The server ends each watch after this long, so one that stays silent for longer has lost its connection.
pub(super) const WATCH_SECONDS: u32 = 60;

/// How to reach a cluster. With neither set: `KUBECONFIG`, `~/.kube/config`, or the pod's own credentials.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// A call to the API server that failed.
#[derive(Debug, thiserror::Error)]
#[error("cannot {step}: {cause}")]
pub struct ApiError {
    step: String,
    cause: String,
    /// The HTTP status, if the server answered.
    code: Option<u16>,
}

impl ApiError {
    /// Whether a watch that failed so has to list again. It can go on from where it was after a lost connection, and
    /// after the server only turned it away for now.
    pub(super) fn invalidates_resource_version(&self) -> bool {
        !matches!(self.code, None | Some(401 | 403 | 429 | 503))
    }

    fn new(step: impl Into<String>, error: &(dyn std::error::Error + 'static)) -> Self {
        if let Some(kube::Error::Api(status)) = error.downcast_ref() {
            return Self {
                step: step.into(),
                cause: format!("{} (HTTP {})", status.message, status.code),
                code: Some(status.code),
            };
        }
        // The useful part, such as "connection refused", is at the end of the chain.
        let mut cause = error.to_string();
        for source in std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string) {
            if !cause.contains(&source) {
                cause = format!("{cause}: {source}");
            }
        }
        Self { step: step.into(), cause, code: None }
    }
}

/// A kind, and where the API serves it.
#[derive(Clone, Debug)]
pub(super) struct Collection {
    pub type_meta: TypeMeta,
    pub plural: String,
}

impl Collection {
    pub fn of(kind: Kind, resource: ApiResource) -> Self {
        Self { type_meta: TypeMeta::of(kind), plural: resource.plural.into() }
    }

    fn request(&self, namespace: &str) -> Request {
        let root = if api_group(&self.type_meta.api_version).is_empty() { "api" } else { "apis" };
        let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        Request::new(format!("/{root}/{}{scope}/{}", self.type_meta.api_version, self.plural))
    }
}

#[derive(Deserialize)]
struct ListPage<'a> {
    metadata: Versioned,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

/// The `metadata` of a list or of a watch event's object.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Versioned {
    pub resource_version: String,
    r#continue: String,
}

/// A connection to an API server.
#[derive(Clone)]
pub struct Api {
    pub client: Client,
    server: String,
}

impl Api {
    /// Reads the configuration. Nothing is sent until the first call.
    pub async fn connect(connection: &Connection) -> Result<Self, ApiError> {
        let options = KubeConfigOptions { context: connection.context.clone(), ..KubeConfigOptions::default() };
        let config = async || -> Result<Config, Box<dyn std::error::Error + Send + Sync>> {
            Ok(match (&connection.kubeconfig, &connection.context) {
                (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
                (None, Some(_)) => Config::from_kubeconfig(&options).await?,
                (None, None) => Config::infer().await?,
            })
        };
        let mut config = config().await.map_err(|error| ApiError::new("load the kubeconfig", &*error))?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // Callers retry on their own terms; an admission must not wait for the client's back-off.
        config.default_retry = false;
        let server = config.cluster_url.to_string();
        let client = Client::try_from(config).map_err(|error| ApiError::new("set up the client", &error))?;
        Ok(Self { client, server })
    }

    pub(super) fn failure(&self, verb: &str, what: &str, error: &(dyn std::error::Error + 'static)) -> ApiError {
        ApiError::new(format!("{verb} {what} at {}", self.server), error)
    }

    /// Lists everything that Berth uses, once.
    pub async fn load(&self, custom: &[WorkloadKind], progress: Progress<'_>) -> Result<Cluster, ApiError> {
        let mut collections = Vec::new();
        for (kind, resource) in Kind::stored() {
            if self.serves(kind).await? {
                collections.push(Collection::of(kind, resource));
            }
        }
        for kind in custom {
            collections.extend(self.discover(&kind.group, &kind.kind, custom).await?);
        }
        let mut cluster = Cluster::default();
        for collection in collections {
            let mut count = 0;
            let mut unreadable = None;
            let take = |item: serde_json::Result<Object>| {
                count += 1;
                progress(&collection.plural, count);
                match item {
                    Ok(object) => cluster.apply(object),
                    Err(error) => unreadable = Some(error),
                }
            };
            self.list(&collection, custom, take).await?;
            if let Some(error) = unreadable {
                return Err(self.failure("read", &collection.plural, &error));
            }
        }
        Ok(cluster)
    }

    /// Whether this cluster has a built-in kind. The server is asked only about those that are optional.
    pub(super) async fn serves(&self, kind: Kind) -> Result<bool, ApiError> {
        if kind.info().resource.is_some_and(|resource| resource.is_optional) {
            return Ok(self.discover(kind.group(), kind.name(), &[]).await?.is_some());
        }
        Ok(true)
    }

    async fn discover(&self, group: &str, kind: &str, custom: &[WorkloadKind]) -> Result<Option<Collection>, ApiError> {
        let found = tokio::time::timeout(PAGE_TIMEOUT, kube::discovery::group(&self.client, group)).await;
        match found.map_err(|error| self.failure("look up", group, &error))? {
            Ok(served) => {
                let mut resources = served.resources_by_stability().into_iter().map(|(resource, _)| resource);
                let resource = resources.find(|resource| resource.kind == kind);
                Ok(resource.map(|found| Collection {
                    type_meta: TypeMeta::new(&found.api_version, kind, custom),
                    plural: found.plural,
                }))
            }
            Err(kube::Error::Discovery(_)) => Ok(None),
            Err(error) => Err(self.failure("look up", group, &error)),
        }
    }

    /// Hands over the objects page by page, and gives the list's resource version.
    pub(super) async fn list(
        &self,
        collection: &Collection,
        custom: &[WorkloadKind],
        mut take: impl FnMut(serde_json::Result<Object>),
    ) -> Result<String, ApiError> {
        let failure = |error: &(dyn std::error::Error + 'static)| self.failure("list", &collection.plural, error);
        let mut params = ListParams::default().limit(PAGE_SIZE);
        loop {
            let request = collection.request("").list(&params).map_err(|error| failure(&error))?;
            let answer = tokio::time::timeout(PAGE_TIMEOUT, self.client.request_text(request)).await;
            let text = answer.map_err(|error| failure(&error))?.map_err(|error| failure(&error))?;
            let page: ListPage<'_> = serde_json::from_str(&text).map_err(|error| failure(&error))?;
            let reader = JsonObject { type_meta: &collection.type_meta, custom };
            for item in page.items.iter().flatten() {
                take(reader.read(item.get()));
            }
            if page.metadata.r#continue.is_empty() {
                return Ok(page.metadata.resource_version);
            }
            params = params.continue_token(&page.metadata.r#continue);
        }
    }

    /// The events since `version`, one a line.
    pub(super) async fn watch(
        &self,
        collection: &Collection,
        version: &str,
    ) -> Result<impl AsyncBufRead + use<>, ApiError> {
        let failure = |error: &(dyn std::error::Error + 'static)| self.failure("watch", &collection.plural, error);
        let params = WatchParams::default().timeout(WATCH_SECONDS);
        let request = collection.request("").watch(&params, version).map_err(|error| failure(&error))?;
        let answer = tokio::time::timeout(PAGE_TIMEOUT, self.client.request_stream(request)).await;
        answer.map_err(|error| failure(&error))?.map_err(|error| failure(&error))
    }

    /// `None` if there is no such object.
    pub async fn get(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Object>, ApiError> {
        // The names come from a request, and go into a URL.
        if !label::is_dns_subdomain(name) || !(namespace.is_empty() || label::is_dns_subdomain(namespace)) {
            return Ok(None);
        }
        let Some(resource) = kind.info().resource else { return Ok(None) };
        let collection = Collection::of(kind, resource);
        let failure = |error: &(dyn std::error::Error + 'static)| {
            self.failure("get", &format!("{}/{name}", collection.plural), error)
        };
        let request =
            collection.request(namespace).get(name, &GetParams::default()).map_err(|error| failure(&error))?;
        let reader = JsonObject { type_meta: &collection.type_meta, custom: &[] };
        match self.client.request_text(request).await {
            Ok(text) => reader.read(&text).map(Some).map_err(|error| failure(&error)),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            Err(error) => Err(failure(&error)),
        }
    }
}
