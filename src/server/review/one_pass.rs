//! The serde visitors that read a review in one pass, parsing its objects as the kind that the request named earlier.
//!
//! Derived code would have to keep each object as text and read it afterwards. `docs/performance.md` says what that
//! second pass costs.

use std::{fmt, mem};

use jiff::Timestamp;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::lenient::{self, Unreadable};
use super::{Credentials, Operation, Qualified, RequestFields, Review, UserInfo};
use crate::model::{Accepted, Body, JsonObject, Kind, Meta, Object, ParseIssues, TypeMeta, User, WorkloadKind};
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

/// How to read a review.
#[derive(Clone, Copy)]
pub(super) struct Reading<'a> {
    pub custom: &'a [WorkloadKind],
    /// Whether to parse the objects in this pass. If not, they are kept as text for the `lenient` reader.
    pub is_on_the_spot: bool,
}

/// Reads the top level of a review.
pub(super) struct Envelope<'a>(pub Reading<'a>);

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

/// An object of the request. The API server sends `kind` first, so the object can usually be parsed at once.
#[expect(clippy::large_enum_variant, reason = "two of these live on the stack; a box would cost every request")]
enum Slot<'de> {
    Read(Option<Object>),
    Later(Option<&'de RawValue>),
}

impl<'de> Slot<'de> {
    fn take<A: MapAccess<'de>>(map: &mut A, fields: &RequestFields, reading: Reading<'_>) -> Result<Self, A::Error> {
        let custom = reading.custom;
        match fields.judged_type() {
            Some(type_meta) if reading.is_on_the_spot && type_meta.kind != Kind::Custom => {
                map.next_value_seed(Nullable(JsonObject { type_meta, custom })).map(Self::Read)
            }
            _ => map.next_value().map(Self::Later),
        }
    }

    fn text(&self) -> Option<&'de str> {
        if let Self::Later(Some(text)) = self { Some(text.get()) } else { None }
    }

    fn finish(self, reader: JsonObject<'_>) -> Option<Result<Accepted, Unreadable>> {
        match self {
            Self::Read(object) => Some(Ok(Accepted { object: object?, mistyped: Vec::new() })),
            Self::Later(text) => Some(lenient::read(reader, text?.get())),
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
struct RequestReader<'a>(Reading<'a>);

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
        let custom = self.0.custom;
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
                Key::Object => object = Slot::take(&mut map, &fields, self.0)?,
                Key::OldObject => old = Slot::take(&mut map, &fields, self.0)?,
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
    let UserInfo { username, groups, uid, extra } = fields.user.take().unwrap_or_default();
    let mut review = Review {
        uid: mem::take(&mut fields.uid),
        operation: fields.operation.ok_or_else(|| missing("operation"))?,
        user: User { username: username.unwrap_or_default(), groups: groups.unwrap_or_default() },
        credentials: Credentials { uid, extra },
        is_dry_run: fields.dry_run == Some(true),
        object: None,
        old: None,
        issues: None,
        past_limit: None,
        keeps_its_spec: false,
        body_bytes: 0,
    };
    let Some(type_meta) = fields.judged_type() else { return Ok(review) };
    let reader = JsonObject { type_meta, custom };
    let unread = || {
        let object = Object { type_meta: type_meta.clone(), meta: Meta::default(), body: Body::Unread };
        Accepted { object, mistyped: Vec::new() }
    };
    if review.operation == Operation::Delete {
        review.old = old.finish(reader).and_then(Result::ok).map(|old| fields.complete(old.object));
        review.object = review.old.clone();
        if let Some(object) = &mut review.object {
            object.meta.deletion_timestamp = Some(Timestamp::UNIX_EPOCH);
        }
        return Ok(review);
    }
    let texts = object.text().zip(old.text());
    let new = match object.finish(reader).ok_or_else(|| missing("object"))? {
        Ok(accepted) => accepted,
        Err(Unreadable::Malformed(cause)) => return Err(E::custom(cause)),
        Err(Unreadable::PastLimit(cause)) => {
            review.past_limit = Some(cause);
            review.keeps_its_spec = texts.is_some_and(|(new, old)| lenient::have_equal_pods(reader, new, old));
            unread()
        }
    };
    let mut old_mistyped = Vec::new();
    if review.operation == Operation::Update {
        let old = old.finish(reader).ok_or_else(|| missing("oldObject"))?.unwrap_or_else(|_| unread());
        old_mistyped = old.mistyped;
        review.old = Some(fields.complete(old.object));
    }
    if !new.mistyped.is_empty() {
        review.issues = Some(Box::new(ParseIssues::of_accepted(new.mistyped, &old_mistyped)));
    }
    review.is_dry_run |= matches!(new.object.body, Body::Eviction { dry_run: true });
    review.object = Some(fields.complete(new.object));
    Ok(review)
}
