//! The serde visitors that read a review's objects on the spot, as the kind that the request has named by then.
//!
//! Derived code would have to keep each object as text and read it afterwards. `docs/performance.md` says what that
//! second pass costs.

use std::{fmt, mem};

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Operation, Qualified, RequestFields, Review};
use crate::model::{Body, JsonObject, Object, TypeMeta, WorkloadKind};
use crate::text::Str;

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

/// Reads the top level of a review.
pub(super) struct Envelope<'a>(pub &'a [WorkloadKind]);

impl<'de> Visitor<'de> for Envelope<'_> {
    type Value = Review;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an AdmissionReview")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Review, A::Error> {
        let mut api_version = Str::default();
        let mut kind = Str::default();
        let mut review = None;
        while let Some(key) = map.next_key()? {
            match key {
                Key::ApiVersion => api_version = map.next_value()?,
                Key::Kind => kind = map.next_value()?,
                Key::Request => review = Some(map.next_value_seed(RequestReader(self.0))?),
                _ => IgnoredAny = map.next_value()?,
            }
        }
        if api_version != "admission.k8s.io/v1" || kind != "AdmissionReview" {
            return Err(A::Error::custom("expected apiVersion `admission.k8s.io/v1` and kind `AdmissionReview`"));
        }
        review.ok_or_else(|| A::Error::missing_field("request"))
    }
}

/// An object of the request. The API server names the kind first, so that it can be read on the spot.
#[expect(clippy::large_enum_variant, reason = "two of these live on the stack; a box would cost every request")]
enum Slot<'de> {
    Read(Option<Object>),
    Later(Option<&'de RawValue>),
}

impl<'de> Slot<'de> {
    fn take<A: MapAccess<'de>>(map: &mut A, fields: &RequestFields, custom: &[WorkloadKind]) -> Result<Self, A::Error> {
        match fields.judged_type() {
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

/// Reads an object, or null.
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

/// Reads the `request` of a review.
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
        let custom = self.0;
        let mut fields = RequestFields::default();
        let mut object = Slot::Read(None);
        let mut old = Slot::Read(None);
        while let Some(key) = map.next_key()? {
            match key {
                // An object may have been read as the first kind already.
                Key::Kind if fields.type_meta.is_some() => return Err(A::Error::duplicate_field("kind")),
                Key::Kind => {
                    let Qualified { group, version, kind, .. } = map.next_value()?;
                    let api_version = if group.is_empty() { version } else { group + "/" + &version };
                    fields.type_meta = (!kind.is_empty()).then(|| TypeMeta::new(&api_version, &kind, custom));
                }
                Key::Uid => fields.uid = map.next_value()?,
                Key::Resource => fields.resource = map.next_value()?,
                Key::SubResource => fields.subresource = map.next_value()?,
                Key::Operation => fields.operation = map.next_value()?,
                Key::Name => fields.name = map.next_value()?,
                Key::Namespace => fields.namespace = map.next_value()?,
                Key::UserInfo => fields.user = map.next_value()?,
                Key::DryRun => fields.dry_run = map.next_value()?,
                Key::Object => object = Slot::take(&mut map, &fields, custom)?,
                Key::OldObject => old = Slot::take(&mut map, &fields, custom)?,
                Key::ApiVersion | Key::Request | Key::Other => IgnoredAny = map.next_value()?,
            }
        }
        assemble(fields, object, old, custom)
    }
}

fn assemble<E: Error>(
    mut fields: RequestFields,
    object: Slot<'_>,
    old: Slot<'_>,
    custom: &[WorkloadKind],
) -> Result<Review, E> {
    let missing = |field: &str| E::custom(format!("`request.{field}` is missing"));
    if fields.uid.is_empty() {
        return Err(missing("uid"));
    }
    if fields.type_meta.is_none() {
        return Err(missing("kind"));
    }
    let mut review = Review {
        uid: mem::take(&mut fields.uid),
        operation: fields.operation.ok_or_else(|| missing("operation"))?,
        user: fields.user.take().unwrap_or_default(),
        is_dry_run: fields.dry_run == Some(true),
        object: None,
        old: None,
    };
    let Some(type_meta) = fields.judged_type() else { return Ok(review) };
    let finish = |slot: Slot<'_>, field: &str| {
        let object = slot.finish(JsonObject { type_meta, custom }).map_err(E::custom)?;
        object.map(|object| fields.complete(object)).ok_or_else(|| missing(field))
    };
    let object = finish(object, "object")?;
    review.is_dry_run |= matches!(object.body, Body::Eviction { dry_run: true });
    review.object = Some(object);
    if review.operation == Operation::Update {
        review.old = Some(finish(old, "oldObject")?);
    }
    Ok(review)
}
