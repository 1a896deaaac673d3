//! A persistent volume, and the nodes that can reach it.

use super::{Claim, Facts};
use crate::constraints::{Requirement, Term};
use crate::index::{NodeSet, Nodes};
use crate::model::{Body, Expression, Object, PersistentVolumeSpec, label};
use crate::text::Str;
use crate::work::{Cost, Work};

/// A PersistentVolume among the facts.
#[derive(Clone, Copy)]
pub struct VolumeRef<'a> {
    pub object: &'a Object,
    pub spec: &'a PersistentVolumeSpec,
}

impl<'a> VolumeRef<'a> {
    /// `None` unless the object is a PersistentVolume.
    pub(super) fn of(object: &'a Object) -> Option<Self> {
        let Body::PersistentVolume(volume) = &object.body else { return None };
        Some(Self { object, spec: &volume.spec })
    }

    pub fn name(self) -> &'a str {
        &self.object.meta.name
    }

    /// The ORed terms of its node affinity. The scheduler tests only labels here, so `matchFields` is left out.
    pub fn terms(self) -> Option<Vec<Term<'a>>> {
        let requirement = |written: &'a Expression| Requirement::given(&written.key, written.test());
        let terms = self.spec.node_affinity.required.as_ref()?.terms.iter().filter(|term| !term.is_empty());
        Some(terms.map(|term| term.match_expressions.iter().map(requirement).collect()).collect())
    }

    /// Whether its node affinity rules out no node at all.
    pub fn is_unpinned(self) -> bool {
        self.terms().is_none_or(|terms| terms.iter().any(Vec::is_empty))
    }

    /// Whether its node affinity names one node.
    pub fn is_on_one_node(self) -> bool {
        matches!(self.terms().as_deref(), Some([only]) if only.iter().any(Requirement::names_one_node))
    }

    /// The nodes that its node affinity allows.
    pub fn nodes(self, nodes: &Nodes) -> NodeSet {
        let as_written = matching(self.terms(), nodes);
        let Some(plugin) = self.spec.in_tree_plugin() else { return as_written };
        let Some(zone_key) = plugin.zone_key else { return as_written };
        let migrated = nodes.csi_nodes.migrated(plugin.name, nodes.with_key(zone_key));
        as_written.without(&migrated).or(&self.nodes_once_translated(zone_key, nodes).and(&migrated))
    }

    /// The node label that the scheduler tests in place of its zone label, if it is an in-tree volume.
    pub fn driver_zone_key(self) -> Option<&'static str> {
        self.spec.in_tree_plugin()?.zone_key
    }

    /// The nodes allowed after CSI migration. The zone comes from the affinity, or else a label; the GA key beats beta.
    fn nodes_once_translated(self, driver_key: &'static str, nodes: &Nodes) -> NodeSet {
        let keys = [label::ZONE, label::BETA_ZONE];
        let mut terms = self.terms();
        let is_tested = |key: &&str| terms.iter().flatten().flatten().any(|wanted| wanted.key == *key);
        let Some(tested) = keys.into_iter().find(is_tested) else {
            let allowed = matching(terms, nodes);
            let Some(zones) = keys.iter().find_map(|key| self.object.meta.labels.get(key)) else { return allowed };
            return allowed.and(&NodeSet::union(zones.split("__").map(|zone| nodes.with_label(driver_key, zone))));
        };
        for wanted in terms.iter_mut().flatten().flatten() {
            if wanted.key == tested {
                wanted.key = driver_key;
            } else if tested == label::BETA_ZONE && label::current(wanted.key) == label::REGION {
                wanted.key = label::REGION;
            }
        }
        matching(terms, nodes)
    }

    /// Its labels for a zone or a region.
    pub(super) fn topology_labels(self) -> impl Iterator<Item = (&'a Str, &'a Str)> {
        self.object.meta.labels.iter().filter(|(key, _)| is_topology(key))
    }

    /// The nodes that its zone and region labels rule out. A node without any such label passes.
    pub fn outside_zone(self, nodes: &Nodes) -> NodeSet {
        let mut outside = NodeSet::default();
        for (key, zones) in self.topology_labels() {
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
        let written = self.terms().unwrap_or_default().iter().map(describe_term).collect::<Vec<_>>().join(" or ");
        match self.driver_zone_key() {
            Some(key) => format!("{written}, with the zone read from `{key}`"),
            None => written,
        }
    }
}

fn is_topology(key: &str) -> bool {
    matches!(label::current(key), label::ZONE | label::REGION)
}

fn matching(terms: Option<Vec<Term<'_>>>, nodes: &Nodes) -> NodeSet {
    match terms {
        Some(terms) => nodes.matching_any(&terms, Work::UNLIMITED),
        None => nodes.all().clone(),
    }
}

/// The volumes of the bound claims. Charges the work of matching each against the nodes.
pub fn bound_volumes<'a>(claims: &[Claim<'a>], facts: Facts<'a>) -> impl Iterator<Item = VolumeRef<'a>> {
    facts.work.each(facts.work.each(claims, Cost::GLANCE).filter_map(Claim::volume), Cost::BUILD)
}

/// The nodes of `among` from which all these claims' volumes can be reached.
pub fn reaching(claims: &[Claim<'_>], among: NodeSet, facts: Facts<'_>) -> NodeSet {
    let nodes = &facts.cluster.nodes;
    let volumes = bound_volumes(claims, facts);
    volumes.fold(among, |among, volume| among.and(&volume.nodes(nodes)).without(&volume.outside_zone(nodes)))
}
