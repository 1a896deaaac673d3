//! The small languages inside a policy file: patterns, markers and selectors.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use jiff::civil::Date;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{DeserializeOwned, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::{EFFECTS, Expression, LabelSelector, LabelTest, Labels, Quantity, label, parse_selector};
use crate::scheduler::Marker;
use crate::text::{Str, quoted, unknown_choice};

/// A value that a policy writes as a string.
pub trait FromText: Sized {
    fn from_text(text: &str) -> Result<Self, String>;
}

/// A value together with the text that it was written as.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(with = "String", inline, bound = "")]
pub struct Parsed<T> {
    pub text: String,
    pub value: T,
}

impl<'de, T: FromText> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = String::deserialize(input)?;
        Ok(Self { value: T::from_text(&text).map_err(D::Error::custom)?, text })
    }
}

impl<T> Serialize for Parsed<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&self.text)
    }
}

impl FromText for Labels {
    fn from_text(text: &str) -> Result<Self, String> {
        parse_selector(text.trim())
    }
}

impl FromText for Date {
    fn from_text(text: &str) -> Result<Self, String> {
        let day = text.trim().split(['T', ' ']).next().unwrap_or(text);
        day.parse().map_err(|_| format!("{} is not a date; write it as YYYY-MM-DD", quoted(text)))
    }
}

/// A name, or a shell-style pattern for names.
#[derive(Clone, Debug)]
pub enum Pattern {
    Exact(Str),
    /// The commonest pattern, such as `payments-*`.
    Prefix(Str),
    Glob(globset::GlobMatcher),
}

const GLOB_MARKS: [char; 4] = ['*', '?', '[', '{'];

impl Pattern {
    /// The text of the pattern that matches just this name. No pattern is empty, so a missing name takes `*`.
    pub fn for_name(name: &str) -> Str {
        if !name.contains(GLOB_MARKS) {
            return if name.is_empty() { "*".into() } else { name.into() };
        }
        globset::escape(name).replace('\\', "\\\\").into()
    }

    /// The text of the pattern that matches every name with this prefix.
    pub fn for_prefix(prefix: &str) -> Str {
        Self::for_name(prefix) + "*"
    }

    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Exact(exact) => exact == name,
            Self::Prefix(prefix) => name.starts_with(prefix.as_str()),
            Self::Glob(glob) => glob.is_match(name),
        }
    }
}

impl FromText for Pattern {
    fn from_text(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.len() > 512 {
            return Err("a name or pattern must have 1 to 512 characters".into());
        }
        if !text.contains(GLOB_MARKS) {
            return Ok(Self::Exact(text.into()));
        }
        if let Some(prefix) = text.strip_suffix('*')
            && !prefix.contains(['*', '?', '[', '{', '}', '\\'])
        {
            return Ok(Self::Prefix(prefix.into()));
        }
        let glob = globset::Glob::new(text).map_err(|error| error.to_string())?;
        // `compile_matcher` panics on a pattern that is too complex, which building a set reports instead.
        globset::GlobSet::new([&glob]).map_err(|error| error.to_string())?;
        Ok(Self::Glob(glob.compile_matcher()))
    }
}

/// The key of a taint, or the start of such keys followed by `*`.
#[derive(Clone, Debug)]
pub struct TaintKey(pub Str);

impl FromText for TaintKey {
    fn from_text(text: &str) -> Result<Self, String> {
        let example = text.strip_suffix('*').map_or(text.into(), |prefix| format!("{prefix}x"));
        if text == "*" || !label::is_key(&example) {
            return Err(format!("{} is not a taint's key, or the start of one followed by `*`", quoted(text)));
        }
        Ok(Self(text.into()))
    }
}

impl FromText for Marker {
    fn from_text(text: &str) -> Result<Self, String> {
        let (pair, effect) = text.split_once(':').map_or((text, None), |(pair, effect)| (pair, Some(effect.into())));
        let (key, value) = pair.split_once('=').map_or((pair, None), |(key, value)| (key, Some(value.into())));
        valid_marker(Self { key: key.into(), value, effect })
    }
}

fn valid_marker(marker: Marker) -> Result<Marker, String> {
    label::check_key(&marker.key)?;
    label::check_value(marker.value.as_deref().unwrap_or_default())?;
    match &marker.effect {
        Some(effect) if !EFFECTS.contains(&effect.as_str()) => Err(unknown_choice("effect", effect, &EFFECTS)),
        _ => Ok(marker),
    }
}

/// Written either as a string or in a longer form.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum ShortOr<Long> {
    Short(String),
    Long(Long),
}

/// Unlike `#[serde(untagged)]`, this keeps the errors of both forms.
impl<'de, Long: DeserializeOwned> Deserialize<'de> for ShortOr<Long> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Either<Long>(PhantomData<Long>);

        impl<'de, Long: DeserializeOwned> Visitor<'de> for Either<Long> {
            type Value = ShortOr<Long>;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str("a string (put it in quotes) or the long form")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(ShortOr::Short(text.into()))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                Long::deserialize(MapAccessDeserializer::new(map)).map(ShortOr::Long)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Long::deserialize(SeqAccessDeserializer::new(list)).map(ShortOr::Long)
            }
        }

        input.deserialize_any(Either(PhantomData))
    }
}

/// A string, or a list of them.
pub type OneOrMany = ShortOr<Vec<String>>;

impl OneOrMany {
    pub fn values(&self) -> Vec<Str> {
        match self {
            Self::Short(value) => vec![value.into()],
            Self::Long(values) => values.iter().map(Str::from).collect(),
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaintFields {
    key: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    effect: Option<String>,
}

/// A taint, as `key=value:Effect` or as a map.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "ShortOr<TaintFields>")]
#[schemars(with = "ShortOr<TaintFields>")]
pub struct TaintMarker(#[serde(serialize_with = "as_written")] Checked<TaintFields, Marker>);

/// A value together with the form that it was written in, which is how it is shown again.
#[derive(Clone, Debug)]
struct Checked<Long, T> {
    written: ShortOr<Long>,
    value: T,
}

fn as_written<S: Serializer, Long: Serialize, T>(checked: &Checked<Long, T>, out: S) -> Result<S::Ok, S::Error> {
    checked.written.serialize(out)
}

impl TaintMarker {
    pub fn marker(&self) -> &Marker {
        &self.0.value
    }
}

impl TryFrom<ShortOr<TaintFields>> for TaintMarker {
    type Error = String;

    fn try_from(written: ShortOr<TaintFields>) -> Result<Self, String> {
        let marker = match written.clone() {
            ShortOr::Short(text) => Marker::from_text(&text),
            ShortOr::Long(TaintFields { key, value, effect }) => {
                valid_marker(Marker { key: key.into(), value: value.map(Str::from), effect: effect.map(Str::from) })
            }
        };
        Ok(Self(Checked { written, value: marker? }))
    }
}

/// Unlike the model's selector it refuses unknown keys, since a typo would make it match everything.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct SelectorFields {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    match_labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    match_expressions: Vec<ExpressionFields>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExpressionFields {
    key: String,
    operator: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    values: Vec<String>,
}

/// A label selector, as for `kubectl -l` or with `matchLabels` and `matchExpressions`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "ShortOr<SelectorFields>")]
#[schemars(with = "ShortOr<SelectorFields>")]
pub struct Selector(#[serde(serialize_with = "as_written")] Checked<SelectorFields, LabelSelector>);

impl Selector {
    pub fn get(&self) -> &LabelSelector {
        &self.0.value
    }
}

impl TryFrom<ShortOr<SelectorFields>> for Selector {
    type Error = String;

    fn try_from(written: ShortOr<SelectorFields>) -> Result<Self, String> {
        let selector = match &written {
            ShortOr::Short(text) => text.parse()?,
            ShortOr::Long(fields) => {
                let expression = |e: &ExpressionFields| {
                    Expression::new(&e.key, &e.operator, e.values.iter().map(Str::from).collect())
                };
                LabelSelector {
                    match_labels: fields.match_labels.iter().map(|(key, value)| (key.into(), value.into())).collect(),
                    match_expressions: fields.match_expressions.iter().map(expression).collect(),
                }
            }
        };
        match selector.match_expressions.iter().find(|expression| expression.test() == LabelTest::Invalid) {
            Some(invalid) => Err(format!(
                "the expression on {} needs In or NotIn with values, or Exists or DoesNotExist without",
                quoted(&invalid.key)
            )),
            None => Ok(Self(Checked { written, value: selector })),
        }
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"description": "An amount such as 500m or 16Gi.", "type": ["number", "string"]})
    }
}
