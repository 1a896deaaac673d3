//! Follows a pod's claims to their persistent volumes, and those to the nodes that can reach them.

use compact_str::format_compact;

use super::filters::NodeSets;
use super::{AdmittedPod, Facts, NodeId, NodeSet, Nodes, Origin, Pool, Requirement};
use crate::model::{Body, Kind, Object, PersistentVolumeSpec, label};
use crate::syntax::FieldPath;
use crate::text::Str;

/// The claims of this many replicas of a StatefulSet are followed.
const MAX_ORDINALS: i64 = 5_000;

#[derive(Clone)]
pub struct Claim<'a> {
    pub name: Str,
    pub state: ClaimState<'a>,
    source: Source,
}

#[derive(Clone, Copy)]
enum Source {
    Volume(usize),
    Template(usize),
}

#[derive(Clone, Copy)]
pub enum ClaimState<'a> {
    /// The claim is not among the facts.
    Unknown,
    Unbound,
    /// The claim is bound, but its volume is not among the facts.
    VolumeUnknown,
    Bound(BoundVolume<'a>),
}

#[derive(Clone, Copy)]
pub struct BoundVolume<'a> {
    pub object: &'a Object,
    pub spec: &'a PersistentVolumeSpec,
}

impl<'a> Claim<'a> {
    fn follow(name: Str, source: Source, namespace: &str, facts: Facts<'a>) -> Self {
        let state = match facts.get(Kind::PersistentVolumeClaim, namespace, &name).map(|claim| &claim.body) {
            Some(Body::PersistentVolumeClaim(claim)) if claim.volume_name.is_empty() => ClaimState::Unbound,
            Some(Body::PersistentVolumeClaim(claim)) => match facts.get(Kind::PersistentVolume, "", &claim.volume_name)
            {
                Some(object @ Object { body: Body::PersistentVolume(spec), .. }) => {
                    ClaimState::Bound(BoundVolume { object, spec })
                }
                _ => ClaimState::VolumeUnknown,
            },
            _ => ClaimState::Unknown,
        };
        Self { name, state, source }
    }

    pub fn volume(&self) -> Option<BoundVolume<'a>> {
        if let ClaimState::Bound(volume) = self.state { Some(volume) } else { None }
    }

    /// Whether its volume can be reached from this node and no other.
    pub fn is_tied_to(&self, node: NodeId, nodes: &Nodes) -> bool {
        self.volume().is_some_and(|volume| !volume.is_unpinned() && volume.nodes(nodes).iter().eq([node]))
    }

    /// Whether the controller creates it when it is missing.
    pub fn is_templated(&self) -> bool {
        matches!(self.source, Source::Template(_))
    }

    pub fn path(&self, pod: &AdmittedPod<'_>) -> FieldPath {
        match self.source {
            Source::Volume(at) => pod.path("volumes").index(at).field("persistentVolumeClaim.claimName"),
            Source::Template(at) => FieldPath::of("spec.volumeClaimTemplates").index(at).field("metadata.name"),
        }
    }
}

/// The claims that the pod spec names. A generic ephemeral volume is none of them: its data goes with its pod.
pub fn shared_claims<'a>(pod: &AdmittedPod<'_>, facts: Facts<'a>) -> Vec<Claim<'a>> {
    let templates = pod.object.as_workload().map_or(&[][..], |workload| &workload.spec.volume_claim_templates);
    let is_replaced = |name: &Str| templates.iter().any(|template| template.metadata.name == *name);
    let volumes = pod.spec.volumes.iter().enumerate();
    let named =
        volumes.filter_map(|(at, v)| Some((at, v.persistent_volume_claim.as_ref().filter(|_| !is_replaced(&v.name))?)));
    named
        .map(|(at, claim)| Claim::follow(claim.claim_name.clone(), Source::Volume(at), pod.namespace(), facts))
        .collect()
}

/// For each replica of a StatefulSet, the claims that its `volumeClaimTemplates` give it.
pub fn replica_claims<'a>(object: &'a Object, facts: Facts<'a>) -> impl Iterator<Item = Vec<Claim<'a>>> {
    let spec =
        object.as_workload().map(|workload| &workload.spec).filter(|spec| !spec.volume_claim_templates.is_empty());
    spec.into_iter().flat_map(move |spec| {
        let templates = spec.volume_claim_templates.len() as i64;
        (0..object.replicas().unwrap_or(0).min(MAX_ORDINALS / templates + 1)).map(move |replica| {
            let ordinal = spec.ordinals.start.saturating_add(replica);
            let claims = spec.volume_claim_templates.iter().enumerate().map(|(at, template)| {
                let name = format_compact!("{}-{}-{ordinal}", template.metadata.name, object.meta.name);
                Claim::follow(name, Source::Template(at), &object.meta.namespace, facts)
            });
            claims.collect()
        })
    })
}

impl<'a> BoundVolume<'a> {
    pub fn name(self) -> &'a str {
        &self.object.meta.name
    }

    /// The ORed terms of its node affinity. The scheduler tests only labels here, so `matchFields` is left out.
    pub fn terms(self) -> Option<Vec<Vec<Requirement<'a>>>> {
        let terms = self.spec.node_affinity.required.as_ref()?.terms.iter().filter(|term| !term.is_empty());
        let requirements = |term: &'a crate::model::NodeTerm| {
            term.match_expressions
                .iter()
                .map(|e| Requirement { key: &e.key, test: e.test(), origin: Origin::Given })
                .collect()
        };
        Some(terms.map(requirements).collect())
    }

    /// Whether its node affinity rules out no node at all.
    pub fn is_unpinned(self) -> bool {
        self.terms().is_none_or(|terms| terms.iter().any(Vec::is_empty))
    }

    /// The nodes that its node affinity allows.
    pub fn nodes(self, nodes: &Nodes) -> NodeSet {
        match self.terms() {
            Some(terms) => terms.iter().fold(NodeSet::default(), |all, term| all.or(&nodes.matching(term))),
            None => nodes.all().clone(),
        }
    }

    /// The nodes that its zone and region labels rule out. A node without any such label passes.
    pub fn outside_zone(self, nodes: &Nodes) -> NodeSet {
        let is_topology = |key: &str| matches!(label::current(key), label::ZONE | label::REGION);
        let outside = self.object.meta.labels.iter().filter(|(key, _)| is_topology(key)).map(|(key, zones)| {
            let under = |key: &str| NodeSet::union(zones.split("__").map(|zone| nodes.with_label(key, zone.trim())));
            let inside = under(label::current(key)).without(nodes.with_key(key)).or(&under(key));
            NodeSet::union(nodes.label_keys().filter(|key| is_topology(key)).map(|key| nodes.with_key(key)))
                .without(&inside)
        });
        outside.fold(NodeSet::default(), |all, nodes| all.or(&nodes))
    }

    /// "`disk=a` or `disk=b`".
    pub fn describe_affinity(self) -> String {
        let term = |term: &Vec<Requirement<'_>>| term.iter().map(crate::text::quoted).collect::<Vec<_>>().join(" and ");
        self.terms().unwrap_or_default().iter().map(term).collect::<Vec<_>>().join(" or ")
    }
}

/// The nodes of `among` from which all these claims' volumes can be reached.
pub fn reaching(claims: &[Claim<'_>], among: NodeSet, nodes: &Nodes) -> NodeSet {
    let volumes = claims.iter().filter_map(Claim::volume);
    volumes.fold(among, |among, volume| among.and(&volume.nodes(nodes)).without(&volume.outside_zone(nodes)))
}

/// The claims, each with its folder, whose data stays on `node` while the pod's replacement may go elsewhere.
pub fn left_behind<'c, 'a>(
    pod: &AdmittedPod<'_>,
    claims: &'c [Claim<'a>],
    node: NodeId,
    nodes: &Nodes,
    pools: &[Pool],
) -> impl Iterator<Item = (&'c Claim<'a>, &'a str)> + use<'c, 'a> {
    let on_disk = claims.iter().filter_map(|claim| Some((claim, claim.volume()?.spec.node_path()?)));
    let can_move = on_disk.clone().next().is_some() && {
        let is_unpinned = || claims.iter().filter_map(Claim::volume).all(BoundVolume::is_unpinned);
        reaching(claims, NodeSets::of(pod, nodes).suitable, nodes).iter().any(|other| other != node)
            || (is_unpinned() && pools.iter().any(|pool| pool.could_take(pod)))
    };
    on_disk.filter(move |_| can_move)
}
