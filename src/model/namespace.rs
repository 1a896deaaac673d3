//! The namespace annotations that steer pods, parsed as the admission plugins parse them.

use super::{Annotations, Labels, Toleration, label};
use crate::text::{Str, quoted};

pub const OPENSHIFT_SELECTOR: &str = "openshift.io/node-selector";
pub const SCHEDULER_SELECTOR: &str = "scheduler.alpha.kubernetes.io/node-selector";
pub const DEFAULT_TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/defaultTolerations";
pub const TOLERATIONS_WHITELIST: &str = "scheduler.alpha.kubernetes.io/tolerationsWhitelist";

/// One of the two annotations that give a namespace a node selector.
#[derive(Clone, Debug, PartialEq)]
pub struct SelectorAnnotation {
    pub key: &'static str,
    pub text: Str,
    pub parsed: Result<Labels, String>,
}

/// What a Namespace's annotations mean for its pods.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespace {
    /// The selector annotations that are present. The last one takes effect.
    pub selectors: Vec<SelectorAnnotation>,
    /// Empty if the annotation does not parse.
    pub default_tolerations: Vec<Toleration>,
}

impl Namespace {
    pub fn new(annotations: &Annotations) -> Self {
        let mut namespace = Self::default();
        if let Some(text) = &annotations.openshift_selector {
            let parsed = parse_openshift_selector(text);
            namespace.selectors.push(SelectorAnnotation { key: OPENSHIFT_SELECTOR, text: text.clone(), parsed });
        }
        if let Some(text) = &annotations.scheduler_selector {
            let parsed = parse_selector(text);
            namespace.selectors.push(SelectorAnnotation { key: SCHEDULER_SELECTOR, text: text.clone(), parsed });
        }
        if let Some(text) = &annotations.default_tolerations {
            namespace.default_tolerations = parse_tolerations(text).unwrap_or_default();
        }
        namespace
    }

    /// The annotation in force, if it is empty.
    pub fn empty_selector(&self) -> Option<&SelectorAnnotation> {
        self.selector().filter(|selector| selector.is_empty())
    }

    /// The annotation that is in force.
    pub fn selector(&self) -> Option<&SelectorAnnotation> {
        self.selectors.last()
    }
}

impl SelectorAnnotation {
    /// Whether it selects every node, which switches off the cluster default.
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
    text.split(',').map(|part| pair(part, is_space)).collect()
}

fn pair(text: &str, is_space: fn(char) -> bool) -> Result<(Str, Str), String> {
    let (key, value) = match text.split_once('=') {
        Some((key, value)) if !key.ends_with('!') && !value.contains('=') => (key, value),
        _ => return Err(format!("{} is not a `key=value` pair", quoted(text))),
    };
    let key = key.trim_matches(is_space);
    label::check_key(key)?;
    let value = value.trim_matches(is_space);
    label::check_value(value)?;
    Ok((key.into(), value.into()))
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
