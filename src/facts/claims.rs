//! Follows a pod's claims to their persistent volumes, as far as they have any.

use compact_str::format_compact;
use foldhash::HashSet;

use super::{Facts, Lookup, Replicas, Unbound, VolumeRef};
use crate::index::{NodeId, Nodes, PodRef};
use crate::model::{Annotations, Body, ClaimSpec, ClaimTemplate, Kind, Object, PodSpec, UNCHOSEN};
use crate::syntax::FieldPath;
use crate::text::Str;
use crate::work::Cost;

/// The claims of this many replicas of a StatefulSet are followed.
const MAX_ORDINALS: usize = 5_000;

/// A PersistentVolumeClaim that a pod mounts.
#[derive(Clone)]
pub struct Claim<'a> {
    pub name: Str,
    /// `None` if the claim is unknown or missing.
    pub spec: Option<&'a ClaimSpec>,
    /// `None` unless it is in the cluster already.
    pub stored: Option<&'a Object>,
    pub state: ClaimState<'a>,
    site: ClaimSite,
}

/// Where a claim is named.
#[derive(Clone, Copy)]
enum ClaimSite {
    /// This element of the pod's `volumes`.
    Volume(usize),
    /// This element of the pod's `volumes`, which is a generic ephemeral volume.
    Ephemeral(usize),
    /// This element of a StatefulSet's `volumeClaimTemplates`.
    Template(usize),
}

/// How far a claim could be followed.
#[derive(Clone, Copy)]
pub enum ClaimState<'a> {
    Unknown,
    /// It does not exist, and nothing known will make it.
    Missing,
    Unbound(Unbound<'a>),
    /// It names a volume that is not among the facts.
    VolumeUnknown,
    /// It names a volume that does not exist.
    VolumeMissing,
    Bound(VolumeRef<'a>),
}

impl<'a> ClaimState<'a> {
    fn of(namespace: &'a str, spec: &'a ClaimSpec, annotations: &'a Annotations, facts: Facts<'a>) -> Self {
        if spec.volume_name.is_empty() {
            return Self::Unbound(Unbound::new(namespace, spec, annotations, facts));
        }
        match facts.find(Kind::PersistentVolume, "", &spec.volume_name) {
            Lookup::Found(volume) => VolumeRef::of(volume).map_or(Self::VolumeUnknown, Self::Bound),
            Lookup::Absent => Self::VolumeMissing,
            Lookup::Unknown => Self::VolumeUnknown,
        }
    }
}

impl<'a> Claim<'a> {
    /// Looks up a claim and its volume. If the claim does not exist, it will be created from `template`.
    fn follow(
        namespace: &'a str,
        name: Str,
        site: ClaimSite,
        template: Option<&'a ClaimTemplate>,
        facts: Facts<'a>,
    ) -> Self {
        let found = facts.find(Kind::PersistentVolumeClaim, namespace, &name);
        if let Lookup::Found(Object { meta, body: Body::PersistentVolumeClaim(claim), .. }) = found {
            let state = ClaimState::of(namespace, &claim.spec, &meta.annotations, facts);
            let is_planned = claim.status.phase == UNCHOSEN;
            let stored = if is_planned { None } else { facts.stored(Kind::PersistentVolumeClaim, namespace, &name) };
            return Self { name, spec: Some(&claim.spec), stored, state, site };
        }
        match template.or_else(|| template_that_makes(namespace, &name, facts)) {
            Some(template) => Self::to_be_made(namespace, name, site, template, facts),
            None => {
                let state = if found == Lookup::Absent { ClaimState::Missing } else { ClaimState::Unknown };
                Self { name, spec: None, stored: None, state, site }
            }
        }
    }

    fn to_be_made(namespace: &'a str, name: Str, site: ClaimSite, from: &'a ClaimTemplate, facts: Facts<'a>) -> Self {
        let state = ClaimState::of(namespace, &from.spec, &from.metadata.annotations, facts);
        Self { name, spec: Some(&from.spec), stored: None, state, site }
    }

    /// `None` unless it is bound to a volume that is known.
    pub fn volume(&self) -> Option<VolumeRef<'a>> {
        if let ClaimState::Bound(volume) = self.state { Some(volume) } else { None }
    }

    /// `None` unless it is known, and names no volume yet.
    pub fn unbound(&self) -> Option<Unbound<'a>> {
        if let ClaimState::Unbound(unbound) = self.state { Some(unbound) } else { None }
    }

    /// Its `status.phase` in the cluster; empty if it has none.
    pub fn phase(&self) -> &'a str {
        match self.stored.map(|stored| &stored.body) {
            Some(Body::PersistentVolumeClaim(claim)) => &claim.status.phase,
            _ => "",
        }
    }

    /// Whether its volume can be reached from this node and no other.
    pub fn is_tied_to(&self, node: NodeId, nodes: &Nodes) -> bool {
        self.volume().is_some_and(|volume| !volume.is_unpinned() && volume.nodes(nodes).iter().eq([node]))
    }

    /// Whether only one pod in the whole cluster may use it.
    pub fn is_for_one_pod(&self) -> bool {
        self.spec.is_some_and(ClaimSpec::is_for_one_pod)
    }

    /// Whether each replica has one of its own.
    pub fn is_templated(&self) -> bool {
        !matches!(self.site, ClaimSite::Volume(_))
    }

    /// Where it is named, for the pod spec at `spec`.
    pub fn path(&self, spec: FieldPath) -> FieldPath {
        match self.site {
            ClaimSite::Volume(at) => spec.field("volumes").index(at).field("persistentVolumeClaim.claimName"),
            ClaimSite::Ephemeral(at) => spec.field("volumes").index(at).field("ephemeral"),
            ClaimSite::Template(at) => FieldPath::of("spec.volumeClaimTemplates").index(at).field("metadata.name"),
        }
    }

    /// Where its class is named, if that is in the same object; else like `path`.
    pub fn class_path(&self, spec: FieldPath) -> FieldPath {
        let template = match self.site {
            ClaimSite::Volume(_) => return self.path(spec),
            ClaimSite::Ephemeral(_) => self.path(spec).field("volumeClaimTemplate"),
            ClaimSite::Template(at) => FieldPath::of("spec.volumeClaimTemplates").index(at),
        };
        template.field("spec.storageClassName")
    }
}

/// The claim template of a known StatefulSet that will make a claim, which it calls TEMPLATE-SET-ORDINAL.
fn template_that_makes<'a>(namespace: &str, claim: &str, facts: Facts<'a>) -> Option<&'a ClaimTemplate> {
    let (stem, ordinal) = claim.rsplit_once('-')?;
    let ordinal: i64 = ordinal.parse().ok()?;
    facts.work.each(stem.match_indices('-'), Cost::COPY).find_map(|(dash, _)| {
        let set = facts.get(Kind::StatefulSet, namespace, stem.get(dash + 1..)?)?;
        let mut templates = facts.work.each(set.claim_templates(), Cost::COMPARE);
        let template = templates.find(|template| stem.get(..dash) == Some(&template.metadata.name))?;
        ordinals(set, facts).contains(&ordinal).then_some(template)
    })
}

fn ordinals(stateful_set: &Object, facts: Facts<'_>) -> std::ops::Range<i64> {
    let first = stateful_set.as_workload().map_or(0, |workload| workload.spec.ordinals.start);
    first..first.saturating_add(Replicas::of(stateful_set, facts).map_or(0, |replicas| replicas.most))
}

/// The claims that a pod spec of `object` names, which all its replicas share. Generic ephemeral volumes are left out,
/// since each belongs to one pod.
pub fn shared_claims<'a>(object: &'a Object, spec: &PodSpec, facts: Facts<'a>) -> Vec<Claim<'a>> {
    let replaced: HashSet<&Str> = object.claim_templates().iter().map(|template| &template.metadata.name).collect();
    named_claims(&object.meta.namespace, spec, &replaced, facts)
}

/// Leaves out the volumes whose names are `replaced`.
fn named_claims<'a>(namespace: &'a str, spec: &PodSpec, replaced: &HashSet<&Str>, facts: Facts<'a>) -> Vec<Claim<'a>> {
    let mut claims = Vec::new();
    for (at, volume) in spec.volumes.iter().enumerate() {
        let Some(claim) = &volume.persistent_volume_claim else { continue };
        if !replaced.contains(&volume.name) && facts.work.pay(Cost::COPY) {
            claims.push(Claim::follow(namespace, claim.claim_name.clone(), ClaimSite::Volume(at), None, facts));
        }
    }
    claims
}

/// The claims of a spec's generic ephemeral volumes: those of the stored pod of this name, or else new ones.
pub fn ephemeral_claims<'a>(
    namespace: &'a str,
    stored_pod: Option<&str>,
    spec: &'a PodSpec,
    facts: Facts<'a>,
) -> Vec<Claim<'a>> {
    let mut claims = Vec::new();
    for (at, volume) in spec.volumes.iter().enumerate() {
        let Some(ephemeral) = &volume.ephemeral else { continue };
        if !facts.work.pay(Cost::COPY) {
            break;
        }
        let site = ClaimSite::Ephemeral(at);
        let template = &ephemeral.volume_claim_template;
        claims.push(match stored_pod {
            Some(pod) => {
                Claim::follow(namespace, format_compact!("{pod}-{}", volume.name), site, Some(template), facts)
            }
            None => Claim::to_be_made(namespace, volume.name.clone(), site, template, facts),
        });
    }
    claims
}

/// All the claims that a pod in the cluster mounts.
pub fn stored_claims<'a>(pod: PodRef<'a>, facts: Facts<'a>) -> Vec<Claim<'a>> {
    let mut claims = named_claims(pod.namespace(), pod.spec(), &HashSet::default(), facts);
    claims.extend(ephemeral_claims(pod.namespace(), Some(pod.name()), pod.spec(), facts));
    claims
}

/// For each replica of a StatefulSet, the claims that its `volumeClaimTemplates` give it.
pub fn replica_claims<'a>(object: &'a Object, facts: Facts<'a>) -> impl Iterator<Item = Vec<Claim<'a>>> {
    let templates = object.claim_templates();
    let (ordinals, most) = match templates.len() {
        0 => (0..0, 0),
        each => (ordinals(object, facts), MAX_ORDINALS / each + 1),
    };
    facts.work.each(ordinals.take(most), Cost::COPY * templates.len()).map(move |ordinal| {
        let mut claims = Vec::new();
        for (at, template) in templates.iter().enumerate() {
            let name = format_compact!("{}-{}-{ordinal}", template.metadata.name, object.meta.name);
            claims.push(Claim::follow(&object.meta.namespace, name, ClaimSite::Template(at), Some(template), facts));
        }
        claims
    })
}
