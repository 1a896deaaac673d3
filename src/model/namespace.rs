//! The namespace annotations that steer pods, parsed as the admission plugins parse them.

use super::{Annotations, Labels, Toleration, label};
use crate::text::{Str, quoted};

pub const OPENSHIFT_SELECTOR: &str = "openshift.io/node-selector";
pub const SCHEDULER_SELECTOR: &str = "scheduler.alpha.kubernetes.io/node-selector";
pub const DEFAULT_TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/defaultTolerations";
pub const TOLERATIONS_WHITELIST: &str = "scheduler.alpha.kubernetes.io/tolerationsWhitelist";

#[derive(Clone, Debug, PartialEq)]
pub struct SelectorAnnotation {
    pub key: &'static str,
    pub text: Str,
    pub parsed: Result<Labels, String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespace {
    /// The annotations that are present, the one in force last.
    pub selectors: Vec<SelectorAnnotation>,
    /// Empty if the annotation does not parse.
    pub default_tolerations: Vec<Toleration>,
}

impl Namespace {
    pub fn new(annotations: &Annotations) -> Self {
        let written = [
            (OPENSHIFT_SELECTOR, &annotations.openshift_selector),
            (SCHEDULER_SELECTOR, &annotations.scheduler_selector),
        ];
        let selectors = written.into_iter().filter_map(|(key, text)| {
            let text = text.clone()?;
            let parsed =
                if key == OPENSHIFT_SELECTOR { parse_openshift_selector(&text) } else { parse_selector(&text) };
            Some(SelectorAnnotation { key, text, parsed })
        });
        let tolerations = annotations.default_tolerations.as_deref().and_then(|text| parse_tolerations(text).ok());
        Self { selectors: selectors.collect(), default_tolerations: tolerations.unwrap_or_default() }
    }

    pub fn selector(&self) -> Option<&SelectorAnnotation> {
        self.selectors.last()
    }
}

impl SelectorAnnotation {
    pub fn is_empty(&self) -> bool {
        self.parsed.as_ref().is_ok_and(Labels::is_empty)
    }
}

/// `key=value` pairs, as PodNodeSelector reads them: white space alone is an error.
pub fn parse_selector(text: &str) -> Result<Labels, String> {
    if text.is_empty() { Ok(Labels::new()) } else { pairs(text, char::is_whitespace) }
}

fn parse_openshift_selector(text: &str) -> Result<Labels, String> {
    let is_space = |c: char| matches!(c, ' ' | '\t' | '\r' | '\n');
    if text.chars().all(is_space) { Ok(Labels::new()) } else { pairs(text, is_space) }
}

fn pairs(text: &str, is_space: fn(char) -> bool) -> Result<Labels, String> {
    let pair = |part: &str| {
        let Some((key, value)) =
            part.split_once('=').filter(|(key, value)| !key.ends_with('!') && !value.contains('='))
        else {
            return Err(format!("{} is not a `key=value` pair", quoted(part)));
        };
        match (key.trim_matches(is_space), value.trim_matches(is_space)) {
            (key, _) if !label::is_key(key) => Err(format!("{} is not a label key", quoted(key))),
            (_, value) if !label::is_value(value) => Err(format!("{} is not a label value", quoted(value))),
            (key, value) => Ok((key.into(), value.into())),
        }
    };
    text.split(',').map(pair).collect()
}

/// A JSON list of tolerations. Go matches the field names whatever their case.
pub fn parse_tolerations(text: &str) -> Result<Vec<Toleration>, String> {
    type Fields = serde_json::Map<String, serde_json::Value>;
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let toleration = |fields: Option<Fields>| {
        let spelled = |name: String| match name.to_lowercase() {
            name if name == "tolerationseconds" => "tolerationSeconds".into(),
            name => name,
        };
        serde_json::from_value(fields.into_iter().flatten().map(|(name, value)| (spelled(name), value)).collect())
    };
    serde_json::from_str::<Option<Vec<Option<Fields>>>>(text)
        .and_then(|list| list.into_iter().flatten().map(toleration).collect())
        .map_err(|error| error.to_string())
}
