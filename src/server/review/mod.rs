//! Reads an AdmissionReview into the slim model.

mod lenient;
mod one_pass;
mod shape;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use self::one_pass::{Envelope, Reading};
use self::shape::Shape;
use crate::model::{Body, Kind, Object, ParseIssues, TypeMeta, User, WorkloadKind};
use crate::text::Str;

/// The API server takes objects nested up to 10,000 deep, and a review wraps them in a few levels more.
const MAX_NESTING: usize = 10_100;
/// `{}` has two bytes, and a container or a toleration over a hundred once it is read.
const BYTES_PER_ELEMENT: usize = 128;
const ELEMENTS_PER_POD: usize = 8;

/// What an API server asks.
#[derive(Debug)]
pub struct Review {
    pub uid: Str,
    pub operation: Operation,
    pub user: User,
    pub credentials: Credentials,
    pub is_dry_run: bool,
    /// `None` for a request that Berth is not registered for, which is allowed unread. For a deletion it is the old
    /// object, with a `deletionTimestamp`.
    pub object: Option<Object>,
    /// If the old object cannot be read, only its name is kept, so every violation counts as new.
    pub old: Option<Object>,
    /// The mistyped values of `object`, if there are any.
    pub issues: Option<Box<ParseIssues>>,
    /// The limit that `object` exceeds, if any. Only its name is then known.
    pub past_limit: Option<String>,
    /// Whether an object that is past a limit is updated without a change to its pods, as when it loses a finalizer.
    pub keeps_its_spec: bool,
    body_bytes: usize,
}

/// The requester's `uid` and `extra`. Berth only passes them on in a SubjectAccessReview.
#[derive(Debug, Default)]
pub struct Credentials {
    pub uid: Option<Str>,
    pub extra: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a map")]
struct UserInfo {
    username: Option<Str>,
    groups: Option<Vec<Str>>,
    uid: Option<Str>,
    extra: Option<Box<RawValue>>,
}

impl Review {
    /// About how many bytes it takes.
    pub fn memory(&self) -> usize {
        let mut elements = 0;
        for object in self.object.iter().chain(&self.old) {
            elements += object.pods().map(|pod| ELEMENTS_PER_POD + pod.spec.size()).sum::<usize>();
            elements += object.as_namespace().map_or(0, |namespace| namespace.default_tolerations.len());
        }
        self.body_bytes + elements * BYTES_PER_ELEMENT
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

/// Why a body is no review.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("the body is not UTF-8: {0}")]
    Encoding(#[from] std::str::Utf8Error),
    #[error("the body is nested deeper than the limit of {MAX_NESTING} levels")]
    Nesting,
    #[error("not a valid AdmissionReview: {}", crate::syntax::without_strings(.0))]
    Json(#[from] serde_json::Error),
}

/// `custom` is the policy's `workloadKinds`.
pub fn read_review(body: &[u8], custom: &[WorkloadKind]) -> Result<Review, Malformed> {
    // A level takes two bytes, so a shorter body can pass no limit.
    let shape = if body.len() > 2 * MAX_NESTING { Shape::of(body, MAX_NESTING) } else { Shape::default() };
    if shape.depth > MAX_NESTING {
        return Err(Malformed::Nesting);
    }
    let text = str::from_utf8(body)?;
    // If both objects together are within the limits, so is each.
    if lenient::check_size(&shape, false).is_ok()
        && let Ok(review) = read(text, Reading { custom, is_on_the_spot: true })
    {
        return Ok(review);
    }
    Ok(read(text, Reading { custom, is_on_the_spot: false })?)
}

fn read(text: &str, reading: Reading<'_>) -> serde_json::Result<Review> {
    let mut input = serde_json::Deserializer::from_str(text);
    let review = input.deserialize_map(Envelope(reading))?;
    input.end()?;
    Ok(Review { body_bytes: text.len(), ..review })
}

/// A `kind` or a `resource` of the request.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "a group, a version and a name")]
struct Qualified {
    group: Str,
    version: Str,
    kind: Str,
    resource: Str,
}

/// The fields of a request, other than its objects, as far as they have been read.
#[derive(Default)]
struct RequestFields {
    uid: Str,
    type_meta: Option<TypeMeta>,
    resource: Qualified,
    subresource: Option<Str>,
    operation: Option<Operation>,
    name: Option<Str>,
    namespace: Option<Str>,
    user: Option<UserInfo>,
    dry_run: Option<bool>,
}

impl RequestFields {
    /// The type of the request's objects, if it is a request that Berth is registered for.
    fn judged_type(&self) -> Option<&TypeMeta> {
        let type_meta = self.type_meta.as_ref()?;
        let creates = self.operation? == Operation::Create;
        let writes = creates || self.operation? == Operation::Update;
        let is_registered = match (type_meta.kind, self.subresource.as_deref().unwrap_or_default()) {
            (Kind::Eviction, "" | "eviction") | (Kind::Binding, "" | "binding") => creates,
            (Kind::Namespace, "" | "status" | "finalize") | (Kind::Scale, "scale") => writes,
            (Kind::Pod | Kind::PodDisruptionBudget, "") => writes,
            (kind, "") if kind.is_depended_on() => self.operation? != Operation::Connect,
            (kind, "") => writes && kind.is_workload(),
            _ => false,
        };
        is_registered.then_some(type_meta)
    }

    /// Fills in what only the request says. Its namespace and name come from the URL, so they win over the body's.
    fn complete(&self, mut object: Object) -> Object {
        let is_about_another = matches!(object.kind(), Kind::Eviction | Kind::Binding | Kind::Scale);
        let name = self.name.as_deref().unwrap_or_default();
        if !name.is_empty() && (is_about_another || object.meta.name.is_empty()) {
            object.meta.name = name.into();
        }
        if let Some(namespace) = self.namespace.as_ref().filter(|namespace| !namespace.is_empty()) {
            object.meta.namespace = namespace.clone();
        }
        object.default_to_namespace("default");
        if let Body::Scale { of, .. } = &mut object.body {
            *of = self.scaled_kind();
        }
        object
    }

    fn scaled_kind(&self) -> Kind {
        for (kind, resource) in Kind::stored() {
            if kind.has_replicas() && resource.plural == self.resource.resource && kind.group() == self.resource.group {
                return kind;
            }
        }
        Kind::Other
    }
}
