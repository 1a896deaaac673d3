//! The defaults that the LimitRanger plugin fills in, and the ranges that it then enforces.

use crate::facts::Facts;
use crate::model::{Body, Limit, Link, Object, PodSpec, Quantity, ResourceRequirements, Resources};
use crate::text::quoted;
use crate::work::Cost;

/// Each of the `limits` of a namespace's LimitRanges, with its object; `None` if one cannot be read.
///
/// Charges the work of checking each against every container of `spec`.
pub(super) fn limits<'a>(namespace: &str, spec: &PodSpec, facts: Facts<'a>) -> Option<Vec<(&'a Object, &'a Limit)>> {
    let containers = 1 + spec.init_containers.len() + spec.containers.len();
    let mut found = Vec::new();
    for object in facts.linked(&Link::LimitRanges { namespace: namespace.into() })? {
        let Body::LimitRange(range) = &object.body else { continue };
        // Within one object the last default wins, and among objects the first.
        let paid =
            range.limits.iter().rev().take_while(|limit| facts.work.pay(Cost::LOOKUP * containers * limit.size()));
        found.extend(paid.map(|limit| (object, limit)));
    }
    Some(found)
}

/// What a container of `spec` gets where it names no request or limit.
pub(super) fn defaults(namespace: &str, spec: &PodSpec, facts: Facts<'_>) -> ResourceRequirements {
    let mut defaults = ResourceRequirements::default();
    for (_, limit) in limits(namespace, spec, facts).unwrap_or_default() {
        if limit.subject == "Container" {
            // The API server itself completes a LimitRange in this order.
            fill(&mut defaults.limits, &[&limit.default_limit, &limit.max]);
            fill(&mut defaults.requests, &[&limit.default_request, &limit.default_limit, &limit.max, &limit.min]);
        }
    }
    defaults
}

fn fill(resources: &mut Resources, sources: &[&Resources]) {
    for source in sources {
        resources.add_missing(source.amounts());
    }
}

/// One way in which amounts lie outside a range.
pub(super) struct Breach<'a> {
    pub resource: &'a str,
    /// "requests" or "limits".
    pub list: &'static str,
    /// Like "a limit of 4Gi for `memory`".
    pub found: String,
    /// Like "a maximum of 2Gi".
    pub allowed: String,
}

/// The first way in which the requests and limits of a container, a pod or a claim break a limit.
pub(super) fn breach<'a>(limit: &'a Limit, requests: &Resources, limits: &Resources) -> Option<Breach<'a>> {
    let breach = |resource: &'a str, list: &'static str, allowed: String| {
        let (noun, amounts) = if list == "limits" { ("limit", limits) } else { ("request", requests) };
        let amount = amounts
            .get(resource)
            .map_or(format!("no {noun}"), |amount| format!("a {noun} of {}", amount.shown_as(resource)));
        Some(Breach { resource, list, found: format!("{amount} for {}", quoted(resource)), allowed })
    };
    for (resource, least) in limit.min.amounts() {
        if requests.get(resource).is_none_or(|request| *request < least) {
            return breach(resource, "requests", format!("a minimum of {}", least.shown_as(resource)));
        }
        if limits.get(resource).is_some_and(|limit| *limit < least) {
            return breach(resource, "limits", format!("a minimum of {}", least.shown_as(resource)));
        }
    }
    for (resource, most) in limit.max.amounts() {
        if requests.amount(resource) > most {
            return breach(resource, "requests", format!("a maximum of {}", most.shown_as(resource)));
        }
        if limits.get(resource).is_none_or(|limit| *limit > most) {
            return breach(resource, "limits", format!("a maximum of {}", most.shown_as(resource)));
        }
    }
    for (resource, ratio) in limit.max_limit_request_ratio.amounts() {
        let request = requests.amount(resource);
        let limit = limits.amount(resource);
        let is_too_high =
            i128::from(limit.0) * i128::from(Quantity::ONE.0) > i128::from(request.0) * i128::from(ratio.0);
        if limit.0 == 0 || is_too_high {
            let times = ratio.0 as f64 / Quantity::ONE.0 as f64;
            return breach(
                resource,
                "limits",
                format!("a limit of at most {times} times the request, which is {}", request.shown_as(resource)),
            );
        }
    }
    None
}
