//! Follows a pod's claims to their persistent volumes, and those to the nodes that can reach them.

use compact_str::format_compact;
use foldhash::HashSet;

use super::Facts;
use crate::constraints::{Origin, Requirement, Term};
use crate::index::{NodeId, NodeSet, Nodes};
use crate::model::{Body, ClaimTemplate, Expression, Kind, Object, PersistentVolumeSpec, PodSpec, label};
use crate::syntax::FieldPath;
use crate::text::Str;
use crate::work::Work;

/// The claims of this many replicas of a StatefulSet are followed.
const MAX_ORDINALS: i64 = 5_000;
/// For following a claim to its volume, and for finding the nodes that can reach a volume.
const CLAIM_STEPS: usize = 50;
const VOLUME_STEPS: usize = 200;

/// A PersistentVolumeClaim that a pod mounts.
#[derive(Clone)]
pub struct Claim<'a> {
    pub name: Str,
    pub state: ClaimState<'a>,
    site: ClaimSite,
}

/// Where a claim is named.
#[derive(Clone, Copy)]
enum ClaimSite {
    /// This element of the pod's `volumes`.
    Volume(usize),
    /// This element of a StatefulSet's `volumeClaimTemplates`.
    Template(usize),
}

/// How far a claim could be followed.
#[derive(Clone, Copy)]
pub enum ClaimState<'a> {
    /// The claim is not among the facts.
    Unknown,
    Unbound,
    /// The claim is bound, but its volume is not among the facts.
    VolumeUnknown,
    Bound(BoundVolume<'a>),
}

/// The PersistentVolume behind a claim.
#[derive(Clone, Copy)]
pub struct BoundVolume<'a> {
    pub object: &'a Object,
    pub spec: &'a PersistentVolumeSpec,
}

impl<'a> ClaimState<'a> {
    fn of(namespace: &str, name: &str, facts: Facts<'a>) -> Self {
        let claim = facts.get(Kind::PersistentVolumeClaim, namespace, name);
        let Some(Body::PersistentVolumeClaim(claim)) = claim.map(|claim| &claim.body) else { return Self::Unknown };
        if claim.volume_name.is_empty() {
            return Self::Unbound;
        }
        match facts.get(Kind::PersistentVolume, "", &claim.volume_name) {
            Some(object @ Object { body: Body::PersistentVolume(spec), .. }) => {
                Self::Bound(BoundVolume { object, spec })
            }
            _ => Self::VolumeUnknown,
        }
    }
}

impl<'a> Claim<'a> {
    fn follow(name: Str, site: ClaimSite, namespace: &str, facts: Facts<'a>) -> Self {
        Self { state: ClaimState::of(namespace, &name, facts), name, site }
    }

    /// `None` unless it is bound to a volume that is known.
    pub fn volume(&self) -> Option<BoundVolume<'a>> {
        if let ClaimState::Bound(volume) = self.state { Some(volume) } else { None }
    }

    /// Whether its volume can be reached from this node and no other.
    pub fn is_tied_to(&self, node: NodeId, nodes: &Nodes) -> bool {
        self.volume().is_some_and(|volume| !volume.is_unpinned() && volume.nodes(nodes).iter().eq([node]))
    }

    /// Whether the controller creates it when it is missing.
    pub fn is_templated(&self) -> bool {
        matches!(self.site, ClaimSite::Template(_))
    }

    /// Where it is named, for the pod spec at `spec`.
    pub fn path(&self, spec: FieldPath) -> FieldPath {
        match self.site {
            ClaimSite::Volume(at) => spec.field("volumes").index(at).field("persistentVolumeClaim.claimName"),
            ClaimSite::Template(at) => FieldPath::of("spec.volumeClaimTemplates").index(at).field("metadata.name"),
        }
    }
}

/// The claims that a pod spec of `object` names, and that all its replicas share. A generic ephemeral volume is none of
/// them: its data goes with its pod.
pub fn shared_claims<'a>(object: &Object, spec: &PodSpec, facts: Facts<'a>) -> Vec<Claim<'a>> {
    let replaced: HashSet<&Str> = claim_templates(object).iter().map(|template| &template.metadata.name).collect();
    let mut claims = Vec::new();
    for (at, volume) in spec.volumes.iter().enumerate() {
        let Some(claim) = &volume.persistent_volume_claim else { continue };
        if !replaced.contains(&volume.name) && facts.work.pay(CLAIM_STEPS) {
            claims.push(Claim::follow(claim.claim_name.clone(), ClaimSite::Volume(at), &object.meta.namespace, facts));
        }
    }
    claims
}

fn claim_templates(object: &Object) -> &[ClaimTemplate] {
    object.as_workload().map_or(&[], |workload| &workload.spec.volume_claim_templates)
}

/// For each replica of a StatefulSet, the claims that its `volumeClaimTemplates` give it.
pub fn replica_claims<'a>(object: &'a Object, facts: Facts<'a>) -> impl Iterator<Item = Vec<Claim<'a>>> {
    let templates = claim_templates(object);
    let replicas = match templates.len() as i64 {
        0 => 0,
        each => object.replicas().unwrap_or(0).min(MAX_ORDINALS / each + 1),
    };
    let first_ordinal = object.as_workload().map_or(0, |workload| workload.spec.ordinals.start);
    facts.work.each(0..replicas, templates.len() * CLAIM_STEPS).map(move |replica| {
        let ordinal = first_ordinal.saturating_add(replica);
        let mut claims = Vec::new();
        for (at, template) in templates.iter().enumerate() {
            let name = format_compact!("{}-{}-{ordinal}", template.metadata.name, object.meta.name);
            claims.push(Claim::follow(name, ClaimSite::Template(at), &object.meta.namespace, facts));
        }
        claims
    })
}

impl<'a> BoundVolume<'a> {
    pub fn name(self) -> &'a str {
        &self.object.meta.name
    }

    /// The ORed terms of its node affinity. The scheduler tests only labels here, so `matchFields` is left out.
    pub fn terms(self) -> Option<Vec<Term<'a>>> {
        let requirement =
            |written: &'a Expression| Requirement { key: &written.key, test: written.test(), origin: Origin::Given };
        let terms = self.spec.node_affinity.required.as_ref()?.terms.iter().filter(|term| !term.is_empty());
        Some(terms.map(|term| term.match_expressions.iter().map(requirement).collect()).collect())
    }

    /// Whether its node affinity rules out no node at all.
    pub fn is_unpinned(self) -> bool {
        self.terms().is_none_or(|terms| terms.iter().any(Vec::is_empty))
    }

    /// The nodes that its node affinity allows.
    pub fn nodes(self, nodes: &Nodes) -> NodeSet {
        match self.terms() {
            Some(terms) => {
                terms.iter().fold(NodeSet::default(), |all, term| all.or(&nodes.matching(term, Work::UNLIMITED)))
            }
            None => nodes.all().clone(),
        }
    }

    /// The nodes that its zone and region labels rule out. A node without any such label passes.
    pub fn outside_zone(self, nodes: &Nodes) -> NodeSet {
        let is_topology = |key: &str| matches!(label::current(key), label::ZONE | label::REGION);
        let mut outside = NodeSet::default();
        for (key, zones) in self.object.meta.labels.iter().filter(|(key, _)| is_topology(key)) {
            let under = |key: &str| NodeSet::union(zones.split("__").map(|zone| nodes.with_label(key, zone.trim())));
            // Where a node lacks the volume's beta label, today's label stands in.
            let inside = under(label::current(key)).without(nodes.with_key(key)).or(&under(key));
            let topology_keys = nodes.label_keys().filter(|key| is_topology(key));
            let labelled = NodeSet::union(topology_keys.map(|key| nodes.with_key(key)));
            outside = outside.or(&labelled.without(&inside));
        }
        outside
    }

    /// "a and b or c", with each requirement as `show` writes it.
    pub fn describe_affinity(self, show: impl Fn(&Requirement<'_>) -> String) -> String {
        let describe_term = |term: &Term<'_>| term.iter().map(&show).collect::<Vec<_>>().join(" and ");
        self.terms().unwrap_or_default().iter().map(describe_term).collect::<Vec<_>>().join(" or ")
    }
}

/// The volumes of those claims that are bound, each paid for being held against the nodes.
pub fn bound_volumes<'a>(claims: &[Claim<'a>], facts: Facts<'a>) -> impl Iterator<Item = BoundVolume<'a>> {
    facts.work.each(facts.work.each(claims, 1).filter_map(Claim::volume), VOLUME_STEPS)
}

/// The nodes of `among` from which all these claims' volumes can be reached.
pub fn reaching(claims: &[Claim<'_>], among: NodeSet, facts: Facts<'_>) -> NodeSet {
    let nodes = &facts.cluster.nodes;
    let volumes = bound_volumes(claims, facts);
    volumes.fold(among, |among, volume| among.and(&volume.nodes(nodes)).without(&volume.outside_zone(nodes)))
}
