//! Reads an AdmissionReview in one pass, into the slim model.

use std::fmt;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::model::{Body, JsonObject, Kind, Object, STORED_KINDS, TypeMeta, User, WorkloadKind, api_group};
use crate::text::Str;

/// The API server takes objects nested up to 10,000 deep, and a review wraps them in a few levels more.
pub const MAX_NESTING: usize = 10_100;

#[derive(Debug)]
pub struct Review {
    pub uid: Str,
    pub operation: Operation,
    pub user: User,
    pub is_dry_run: bool,
    /// `None` for a request that Berth is not registered for, which is allowed unread.
    pub object: Option<Object>,
    pub old: Option<Object>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("the body is not UTF-8: {0}")]
    Encoding(#[from] std::str::Utf8Error),
    #[error("the body is nested deeper than the limit of {MAX_NESTING} levels")]
    Nesting,
    #[error("not a valid AdmissionReview: {0}")]
    Json(#[from] serde_json::Error),
}

pub fn read_review(body: &[u8], custom: &[WorkloadKind]) -> Result<Review, Malformed> {
    if body.len() > MAX_NESTING && is_too_deep(body) {
        return Err(Malformed::Nesting);
    }
    let mut input = serde_json::Deserializer::from_str(str::from_utf8(body)?);
    let review = input.deserialize_map(Envelope(custom))?;
    input.end()?;
    Ok(review)
}

fn is_too_deep(json: &[u8]) -> bool {
    // Counting is vectorised, and nearly always settles it.
    if json.iter().filter(|byte| matches!(byte, b'[' | b'{')).count() <= MAX_NESTING {
        return false;
    }
    let (mut depth, mut in_string, mut bytes) = (0_usize, false, json.iter());
    while let Some(byte) = bytes.next().filter(|_| depth <= MAX_NESTING) {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => drop(bytes.next()),
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth > MAX_NESTING
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum Key {
    ApiVersion,
    Kind,
    Request,
    Uid,
    Resource,
    SubResource,
    Name,
    Namespace,
    Operation,
    UserInfo,
    Object,
    OldObject,
    DryRun,
    #[serde(other)]
    Other,
}

struct Envelope<'a>(&'a [WorkloadKind]);

impl<'de> Visitor<'de> for Envelope<'_> {
    type Value = Review;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an AdmissionReview")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Review, A::Error> {
        let (mut api_version, mut kind, mut review) = (Str::default(), Str::default(), None);
        while let Some(key) = map.next_key()? {
            match key {
                Key::ApiVersion => api_version = map.next_value()?,
                Key::Kind => kind = map.next_value()?,
                Key::Request => review = Some(map.next_value_seed(RequestReader(self.0))?),
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        if api_version != "admission.k8s.io/v1" || kind != "AdmissionReview" {
            return Err(A::Error::custom("expected apiVersion `admission.k8s.io/v1` and kind `AdmissionReview`"));
        }
        review.ok_or_else(|| A::Error::missing_field("request"))
    }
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

/// The fields of a request that say what it is about.
#[derive(Default)]
struct Route {
    type_meta: Option<TypeMeta>,
    resource: Qualified,
    subresource: Option<Str>,
    operation: Option<Operation>,
}

impl Route {
    /// Whether it is one that Berth is registered for.
    fn is_registered(&self) -> bool {
        let (Some(type_meta), Some(operation)) = (&self.type_meta, self.operation) else { return false };
        let writes = matches!(operation, Operation::Create | Operation::Update);
        match (type_meta.kind, self.subresource.as_deref().unwrap_or_default()) {
            (Kind::Eviction, "" | "eviction") | (Kind::Binding, "" | "binding") => operation == Operation::Create,
            (Kind::Namespace, "" | "status" | "finalize")
            | (Kind::Scale, "scale")
            | (Kind::Pod | Kind::PodDisruptionBudget, "") => writes,
            (kind, "") => writes && kind.is_workload(),
            _ => false,
        }
    }
}

/// An object of the request. The API server names the kind first, so that it can be read on the spot.
#[expect(clippy::large_enum_variant, reason = "two of these live on the stack; a box would cost every request")]
enum Slot<'de> {
    Read(Option<Object>),
    Later(Option<&'de RawValue>),
}

impl<'de> Slot<'de> {
    fn take<A: MapAccess<'de>>(map: &mut A, route: &Route, custom: &[WorkloadKind]) -> Result<Self, A::Error> {
        match route.type_meta.as_ref().filter(|_| route.is_registered()) {
            Some(type_meta) => map.next_value_seed(Nullable(JsonObject { type_meta, custom })).map(Self::Read),
            None => map.next_value().map(Self::Later),
        }
    }

    fn finish(self, reader: JsonObject<'_>) -> serde_json::Result<Option<Object>> {
        match self {
            Self::Read(object) => Ok(object),
            Self::Later(text) => text.map(|text| reader.read(text.get())).transpose(),
        }
    }
}

struct Nullable<'a>(JsonObject<'a>);

impl<'de> DeserializeSeed<'de> for Nullable<'_> {
    type Value = Option<Object>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        input.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for Nullable<'_> {
    type Value = Option<Object>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object or null")
    }

    fn visit_none<E: Error>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        self.0.deserialize(input).map(Some)
    }
}

struct RequestReader<'a>(&'a [WorkloadKind]);

impl<'de> DeserializeSeed<'de> for RequestReader<'_> {
    type Value = Review;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Review, D::Error> {
        input.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for RequestReader<'_> {
    type Value = Review;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("`request` to be an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Review, A::Error> {
        let (custom, mut route, mut slots) = (self.0, Route::default(), [Slot::Read(None), Slot::Read(None)]);
        let (mut uid, mut name, mut namespace): (Str, Option<Str>, Option<Str>) = Default::default();
        let (mut user, mut dry_run): (Option<User>, Option<bool>) = Default::default();
        while let Some(key) = map.next_key()? {
            match key {
                Key::Kind if route.type_meta.is_some() => return Err(A::Error::duplicate_field("kind")),
                Key::Kind => {
                    let Qualified { group, version, kind, .. } = map.next_value()?;
                    let api_version = if group.is_empty() { version } else { group + "/" + &version };
                    route.type_meta = (!kind.is_empty()).then(|| TypeMeta::new(&api_version, &kind, custom));
                }
                Key::Uid => uid = map.next_value()?,
                Key::Resource => route.resource = map.next_value()?,
                Key::SubResource => route.subresource = map.next_value()?,
                Key::Operation => route.operation = map.next_value()?,
                Key::Name => name = map.next_value()?,
                Key::Namespace => namespace = map.next_value()?,
                Key::UserInfo => user = map.next_value()?,
                Key::DryRun => dry_run = map.next_value()?,
                Key::Object => slots[0] = Slot::take(&mut map, &route, custom)?,
                Key::OldObject => slots[1] = Slot::take(&mut map, &route, custom)?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        let missing = |field: &str| A::Error::custom(format!("`request.{field}` is missing"));
        if uid.is_empty() {
            return Err(missing("uid"));
        }
        let type_meta = route.type_meta.as_ref().ok_or_else(|| missing("kind"))?;
        let operation = route.operation.ok_or_else(|| missing("operation"))?;
        let mut review = Review {
            uid,
            operation,
            user: user.unwrap_or_default(),
            is_dry_run: dry_run == Some(true),
            object: None,
            old: None,
        };
        if route.is_registered() {
            let [object, old] =
                slots.map(|slot| slot.finish(JsonObject { type_meta, custom }).map_err(A::Error::custom));
            let complete = |object: Object| completed(object, name.as_deref(), namespace.as_deref(), &route.resource);
            review.object = Some(complete(object?.ok_or_else(|| missing("object"))?));
            if operation == Operation::Update {
                review.old = Some(complete(old?.ok_or_else(|| missing("oldObject"))?));
            }
        }
        review.is_dry_run |=
            review.object.as_ref().is_some_and(|object| object.body == Body::Eviction { dry_run: true });
        Ok(review)
    }
}

/// Fills in what only the request says. Its namespace and name come from the URL, so they win over the body's.
fn completed(mut object: Object, name: Option<&str>, namespace: Option<&str>, resource: &Qualified) -> Object {
    let is_about_another = matches!(object.kind(), Kind::Eviction | Kind::Binding | Kind::Scale);
    if let Some(name) = name.filter(|name| !name.is_empty() && (is_about_another || object.meta.name.is_empty())) {
        object.meta.name = name.into();
    }
    if let Some(namespace) = namespace.filter(|namespace| !namespace.is_empty()) {
        object.meta.namespace = namespace.into();
    }
    object.default_to_namespace("default");
    if let Body::Scale { of, .. } = &mut object.body {
        let mut kinds = STORED_KINDS.iter().filter(|served| served.kind.has_replicas());
        *of = kinds
            .find(|served| served.plural == resource.resource && api_group(served.api_version) == resource.group)
            .map_or(Kind::Other, |served| served.kind);
    }
    object
}
