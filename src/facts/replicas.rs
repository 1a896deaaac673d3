//! How many replicas a workload has, which an autoscaler may decide.

use super::Facts;
use crate::model::{Body, Kind, Link, Object};
use crate::text::count;

/// The range of a workload's replicas. Disruption budgets are checked against `least`, and capacity against `most`.
#[derive(Clone, Copy, Debug)]
pub struct Replicas<'a> {
    pub least: i64,
    pub most: i64,
    /// The HorizontalPodAutoscaler or ScaledObject that sets them.
    pub autoscaler: Option<&'a Object>,
}

impl<'a> Replicas<'a> {
    /// `None` if the kind has no replicas, if they are a variable, or if an unreadable autoscaler may set them.
    pub fn of(object: &Object, facts: Facts<'a>) -> Option<Self> {
        let (kind, namespace, name) = object.identity();
        let default = object.replicas()?;
        if object.has_unknown_replicas() {
            return None;
        }
        // Applying a manifest without the field leaves the number as it is.
        let as_stored = || facts.stored(kind, namespace, name)?.replicas();
        let written = object.as_workload()?.spec.replicas.or_else(as_stored).unwrap_or(default);
        let fixed = Self { least: written, most: written, autoscaler: None };

        let link = Link::Scales { namespace: namespace.into(), kind: kind.name().into(), name: name.into() };
        // KEDA makes a HorizontalPodAutoscaler of its own, which follows the ScaledObject.
        let autoscaler = facts.linked(&link)?.into_iter().min_by_key(|found| found.kind() != Kind::ScaledObject);
        let Some(autoscaler @ Object { body: Body::Autoscaler(spec), .. }) = autoscaler else { return Some(fixed) };
        let (least, most) = spec.range(autoscaler.kind());
        let is_switched_off = written == 0 && least > 0 && autoscaler.kind() == Kind::HorizontalPodAutoscaler;
        Some(if is_switched_off { fixed } else { Self { least, most, autoscaler: Some(autoscaler) } })
    }

    /// "3 replicas", or "6 replicas (`maxReplicas` of HorizontalPodAutoscaler shop/web)".
    pub fn describe_most(self) -> String {
        self.describe(self.most, "max")
    }

    /// Like `describe_most`.
    pub fn describe_least(self) -> String {
        self.describe(self.least, "min")
    }

    /// "set `replicas: 2`", or the same for its autoscaler.
    pub fn advise_at_most(self, most: i64) -> String {
        match self.autoscaler {
            Some(autoscaler) => format!("set `{}: {most}` in {}", field("max", autoscaler), autoscaler.reference()),
            None => format!("set `replicas: {most}`"),
        }
    }

    fn describe(self, number: i64, end: &str) -> String {
        let replicas = count(number, "replica");
        match self.autoscaler {
            Some(autoscaler) => format!("{replicas} (`{}` of {})", field(end, autoscaler), autoscaler.reference()),
            None => replicas,
        }
    }
}

/// `end` is "min" or "max".
fn field(end: &str, autoscaler: &Object) -> String {
    let noun = if autoscaler.kind() == Kind::ScaledObject { "ReplicaCount" } else { "Replicas" };
    format!("{end}{noun}")
}
