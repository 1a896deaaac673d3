//! From a pod to its claims, and from those to requests for devices.

use std::sync::LazyLock;

use compact_str::format_compact;

use super::Load;
use crate::constraints::{Term, TermId, term_requirements};
use crate::facts::{Facts, Lookup};
use crate::index::{NodeRef, NodeSet};
use crate::model::{
    Allocation, Body, DeviceClaim, DeviceRequest, DeviceSelector, Kind, NodeSelector, Object, PodResourceClaim,
    Quantity,
};
use crate::scheduler::{AdmittedPod, Stage};
use crate::syntax::FieldPath;
use crate::text::{Str, quoted};
use crate::work::Cost;

/// What an extended resource asks of each device: nothing.
static PLAIN_REQUEST: LazyLock<DeviceRequest> = LazyLock::new(DeviceRequest::default);

/// One of a pod's `resourceClaims`.
#[derive(Clone, Copy)]
pub struct PodClaim<'a> {
    pub position: usize,
    pub entry: &'a PodResourceClaim,
    pub state: DeviceClaimState<'a>,
    pub missing: Option<MissingReference<'a>>,
}

#[derive(Clone, Copy)]
pub enum DeviceClaimState<'a> {
    /// The ResourceClaim that the pod names, or that has been made for it.
    Claim(&'a Object, &'a DeviceClaim),
    /// It is yet to be made from this template.
    Template(&'a DeviceClaim),
    Unknown,
}

/// What a claim needs and the cluster lacks.
#[derive(Clone, Copy)]
pub struct MissingReference<'a> {
    pub kind: Kind,
    pub name: &'a str,
    /// For a class, the request that names it, and its alternative if it has several.
    request: (&'a str, &'a str),
    /// It is there, but is being deleted.
    pub is_deleted: bool,
}

/// One request of a claim, or an extended resource.
pub(super) struct Request<'a> {
    /// `None` for an extended resource, which `name` then is.
    pub claim: Option<PodClaim<'a>>,
    pub name: &'a str,
    /// The ways to meet it, the preferred one first.
    pub asks: Vec<Ask<'a>>,
}

pub(super) struct Ask<'a> {
    /// Empty unless it is one of `firstAvailable`.
    pub alternative: &'a str,
    pub class: &'a str,
    /// `None` if the class is not known.
    pub class_selectors: Option<&'a [DeviceSelector]>,
    pub spec: &'a DeviceRequest,
    pub count: i64,
}

impl MissingReference<'_> {
    pub fn request(self) -> Str {
        full_name(self.request.0, self.request.1)
    }
}

/// `request/alternative`, or else the request's name alone.
pub(super) fn full_name(request: &str, alternative: &str) -> Str {
    if alternative.is_empty() { request.into() } else { format_compact!("{request}/{alternative}") }
}

impl<'a> PodClaim<'a> {
    pub(super) fn all_of(pod: &AdmittedPod<'a>) -> Vec<Self> {
        let entries = &pod.spec.resource_claims;
        let is_stored = pod.stage == Stage::Stored && !entries.is_empty();
        let made = if is_stored { pod.facts.claims_of_pod(pod.namespace(), &pod.object.meta.name) } else { Vec::new() };
        let mut claims: Vec<Self> = Vec::new();
        for (position, entry) in
            pod.facts.work.each(entries.iter().enumerate(), Cost::BUILD + Cost::GLANCE * entries.len())
        {
            let is_repeated =
                |other: &Self| other.is_shared() && other.entry.resource_claim_name == entry.resource_claim_name;
            if !claims.iter().any(is_repeated) {
                let is_for_it = |claim: &&Object| {
                    claim.owning_pod().is_some() && claim.meta.annotations.pod_claim_name.as_ref() == Some(&entry.name)
                };
                claims.push(Self::of(position, entry, made.iter().copied().find(is_for_it), pod));
            }
        }
        claims
    }

    fn of(position: usize, entry: &'a PodResourceClaim, made: Option<&'a Object>, pod: &AdmittedPod<'a>) -> Self {
        let mut claim = Self { position, entry, state: DeviceClaimState::Unknown, missing: None };
        let (kind, name) = claim.entry.source();
        let missing = MissingReference { kind, name, request: ("", ""), is_deleted: false };
        let found = match made {
            Some(made) => Lookup::Found(made),
            // Snapshots of earlier releases have entries without names.
            None if name.is_empty() => Lookup::Unknown,
            None => pod.facts.find(kind, pod.namespace(), name),
        };
        match found {
            Lookup::Found(object) => match &object.body {
                Body::ResourceClaim(_) if object.is_ending() && made.is_none() => {
                    claim.missing = Some(MissingReference { is_deleted: true, ..missing });
                }
                Body::ResourceClaim(own) => claim.state = DeviceClaimState::Claim(object, &own.spec.devices),
                Body::ResourceClaimTemplate(own) => claim.state = DeviceClaimState::Template(&own.spec.devices),
                _ => {}
            },
            Lookup::Absent => claim.missing = Some(missing),
            Lookup::Unknown => {}
        }
        if claim.allocation(Load::Without(&[])).is_none() {
            claim.missing = claim.missing.or_else(|| claim.missing_class(pod.facts));
        }
        claim
    }

    fn missing_class(self, facts: Facts<'a>) -> Option<MissingReference<'a>> {
        let requests = self.devices()?.requests.iter();
        let asks = requests.flat_map(|request| request.alternatives().iter().map(move |ask| (request, ask)));
        let (request, ask) = facts
            .work
            .each(asks, Cost::COPY)
            .find(|(_, ask)| facts.find(Kind::DeviceClass, "", &ask.device_class_name) == Lookup::Absent)?;
        let (name, request) = (ask.device_class_name.as_str(), (request.name.as_str(), request.name_of(ask)));
        Some(MissingReference { kind: Kind::DeviceClass, name, request, is_deleted: false })
    }

    /// Whether every pod that has this entry uses the same claim.
    pub fn is_shared(self) -> bool {
        !self.entry.resource_claim_name.is_empty()
    }

    pub fn devices(self) -> Option<&'a DeviceClaim> {
        match self.state {
            DeviceClaimState::Claim(_, devices) | DeviceClaimState::Template(devices) => Some(devices),
            DeviceClaimState::Unknown => None,
        }
    }

    pub fn path(self, spec: FieldPath) -> FieldPath {
        let field = if self.is_shared() { "resourceClaimName" } else { "resourceClaimTemplateName" };
        spec.field("resourceClaims").index(self.position).field(field)
    }

    /// "the ResourceClaimTemplate `one-gpu`".
    pub fn describe(self) -> String {
        let (kind, name) = self.entry.source();
        format!("the {} {}", kind.name(), quoted(name))
    }

    /// The allocation that it has and keeps under this load.
    pub fn allocation(self, load: Load<'_>) -> Option<&'a Allocation> {
        let (DeviceClaimState::Claim(object, _), Load::Without(gone)) = (self.state, load) else { return None };
        let allocation = object.as_resource_claim()?.status.allocation.as_ref()?;
        let is_gone = |name: (&str, &str)| gone.iter().any(|pod| (pod.namespace(), pod.name()) == name);
        (!is_freed_by(object, is_gone)).then_some(allocation)
    }

    /// The terms of which a node must meet one to reach what is allocated; `None` if every node does.
    pub fn terms(self) -> Option<Vec<Term<'a>>> {
        Some(terms_of(self.allocation(Load::Without(&[]))?.node_selector.as_ref()?))
    }

    pub fn reach(self, facts: Facts<'_>) -> NodeSet {
        let nodes = &facts.cluster.nodes;
        self.terms().map_or_else(|| nodes.all().clone(), |terms| nodes.matching_any(&terms, facts.work))
    }
}

/// An empty term matches no node, and is left out.
fn terms_of(selector: &NodeSelector) -> Vec<Term<'_>> {
    let terms = selector.terms.iter().filter(|term| !term.is_empty());
    terms.map(|term| term_requirements(term, TermId::Required(0))).collect()
}

/// Whether the claim loses its allocation with the pods that are gone, each told by its namespace and name.
pub(super) fn is_freed_by(claim: &Object, is_gone: impl Fn((&str, &str)) -> bool) -> bool {
    let is_gone = |name: &str| is_gone((&claim.meta.namespace, name));
    let users = claim.as_resource_claim().map_or(&[][..], |claim| &claim.status.reserved_for);
    let has_lost_all = !users.is_empty() && users.iter().all(|user| user.pod().is_some_and(is_gone));
    has_lost_all || claim.owning_pod().is_some_and(is_gone)
}

impl<'a> Request<'a> {
    /// The error says why they are not known.
    pub fn all_of(claim: PodClaim<'a>, facts: Facts<'a>) -> Result<Vec<Self>, String> {
        let Some(devices) = claim.devices() else {
            let what = if claim.entry.source().1.is_empty() { "its claim".into() } else { claim.describe() };
            return Err(format!("{what} is not known, so neither are its devices"));
        };
        let mut requests = Vec::new();
        for request in &devices.requests {
            let ask = |spec: &'a DeviceRequest| Ask {
                alternative: request.name_of(spec),
                class: &spec.device_class_name,
                class_selectors: selectors_of(facts.get(Kind::DeviceClass, "", &spec.device_class_name)),
                spec,
                count: spec.count.unwrap_or(1),
            };
            let asks = facts.work.each(request.alternatives(), Cost::COPY).map(ask).collect();
            requests.push(Self { claim: Some(claim), name: &request.name, asks });
        }
        Ok(requests)
    }

    pub fn for_extended_resources(pod: &AdmittedPod<'a>) -> Vec<Self> {
        let containers = pod.spec.init_containers.iter().chain(&pod.spec.containers);
        let written = containers.flat_map(|it| it.resources.requests.amounts().chain(it.resources.limits.amounts()));
        let mut requests: Vec<Self> = Vec::new();
        // Nearly every pod has only resources without a domain.
        for (resource, _) in pod.facts.work.each(written.filter(|(resource, _)| resource.contains('/')), Cost::COPY) {
            let count = pod.requests().amount(resource).0 / Quantity::ONE.0;
            if count <= 0 || pod.facts.work.each(&requests, Cost::GLANCE).any(|known| known.name == resource) {
                continue;
            }
            let class = match pod.facts.class_serving(resource) {
                Lookup::Absent => continue,
                class => class.found(),
            };
            let ask = Ask {
                alternative: "",
                class: class.map_or(resource, |class| &class.meta.name),
                class_selectors: selectors_of(class),
                spec: &PLAIN_REQUEST,
                count,
            };
            requests.push(Self { claim: None, name: resource, asks: vec![ask] });
        }
        requests
    }

    /// An extended resource that a node lists is counted there like any other.
    pub fn is_needed_on(&self, node: NodeRef<'_>) -> bool {
        self.claim.is_some() || node.node.allocatable.amount(self.name).0 <= 0
    }

    /// The pod's author has written the class of a claim, but not the one that serves an extended resource.
    pub fn shows_class(&self, facts: Facts<'_>) -> bool {
        self.claim.is_some() || facts.shows_cluster()
    }

    /// Requests with the same number are of one claim.
    pub fn claim_number(&self) -> Option<usize> {
        self.claim.map(|claim| claim.position)
    }

    /// "request `gpu` of the ResourceClaim `x`".
    pub fn describe(&self) -> String {
        match self.claim {
            Some(claim) => format!("request {} of {}", quoted(self.name), claim.describe()),
            None => format!("its request for {}", quoted(self.name)),
        }
    }
}

fn selectors_of(class: Option<&Object>) -> Option<&[DeviceSelector]> {
    Some(&class?.as_device_class()?.selectors)
}
