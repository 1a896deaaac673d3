//! Where a claim that has no volume yet could get one: from the free volumes, or from its class's provisioner.

use std::hash::Hash;
use std::sync::Arc;

use super::storage_capacity::PlacesWithRoom;
use super::{Facts, Lookup, Stock, VolumeRef};
use crate::constraints::{Requirement, Term};
use crate::index::{Basis, NodeSet};
use crate::model::{Annotations, Body, ClaimSpec, CsiDriver, Kind, LabelTest, Link, Object, StorageClass};
use crate::work::Cost;

/// A claim that names no volume.
#[derive(Clone, Copy)]
pub struct Unbound<'a> {
    pub namespace: &'a str,
    pub spec: &'a ClaimSpec,
    /// The class that it names, or else the default one. Empty if there is neither.
    pub class_name: &'a str,
    /// `Absent` if the StorageClass does not exist, or the claim has no class.
    pub class: Lookup<&'a StorageClass>,
    /// `storageClassName` is absent, which is not the same as empty.
    pub wants_default: bool,
    /// The node for which the scheduler has asked that it be provisioned.
    pub selected_node: Option<&'a str>,
}

/// All that could give a claim its volume.
pub struct Supply<'a> {
    pub claim: Unbound<'a>,
    /// The free volumes that suit it, or those that are reserved for it.
    pub volumes: Stock,
    /// The claim's StorageClass, if it provisions volumes dynamically.
    pub provisioner: Option<&'a StorageClass>,
}

impl<'a> Unbound<'a> {
    pub(super) fn new(namespace: &'a str, spec: &'a ClaimSpec, annotations: &'a Annotations, facts: Facts<'a>) -> Self {
        let written = annotations.storage_class.as_deref().or(spec.storage_class_name.as_deref());
        let found = match written {
            None => default_class(facts),
            Some("") => Lookup::Absent,
            Some(name) => facts.find(Kind::StorageClass, "", name),
        };
        let class = match found {
            Lookup::Found(object) => object.as_storage_class().map_or(Lookup::Unknown, Lookup::Found),
            Lookup::Absent => Lookup::Absent,
            Lookup::Unknown => Lookup::Unknown,
        };
        Self {
            namespace,
            spec,
            class_name: found.found().map_or(written.unwrap_or_default(), |class| &class.meta.name),
            class,
            wants_default: written.is_none(),
            selected_node: annotations.selected_node.as_deref(),
        }
    }

    /// Whether the claim is known to bind immediately, rather than with `WaitForFirstConsumer`.
    pub fn is_immediate(self) -> bool {
        match self.class {
            Lookup::Found(class) => !class.waits_for_a_pod(),
            Lookup::Absent => true,
            Lookup::Unknown => false,
        }
    }

    /// `None` if too little is known of the cluster's storage. `name` is the claim's.
    pub fn supply(self, name: &str, facts: Facts<'a>) -> Option<Supply<'a>> {
        let provisioner = self.class.found().filter(|class| class.provisions());
        // Without a provisioner the claim needs an existing volume, so the volumes must be known.
        let knows_volumes =
            facts.knows(Kind::PersistentVolume) || (self.class == Lookup::Absent && facts.knows(Kind::StorageClass));
        if self.class == Lookup::Unknown || (provisioner.is_none() && !knows_volumes) {
            return None;
        }
        let volumes = if self.selected_node.is_some() { Stock::default() } else { self.free_volumes(name, facts)? };
        volumes.is_described().then_some(Supply { claim: self, volumes, provisioner })
    }

    /// Whether a volume is reserved for the claim of this name, or is being made for it.
    pub fn is_promised(self, name: &str, facts: Facts<'_>) -> bool {
        self.selected_node.is_some() || facts.linked(&self.reservation(name)).is_none_or(|found| !found.is_empty())
    }

    pub(super) fn reservation(self, name: &str) -> Link {
        Link::ReservedFor { namespace: self.namespace.into(), claim: name.into() }
    }

    /// The known volumes that the claim of this name could be bound to.
    pub fn free_volumes(self, name: &str, facts: Facts<'_>) -> Option<Stock> {
        Stock::of(self, name, facts)
    }

    /// All else that decides which free volumes suit it.
    pub fn wishes_but_for_size(self) -> impl Hash + use<'a> {
        let ClaimSpec { access_modes, selector, volume_mode, volume_attributes_class_name, .. } = self.spec;
        (self.class_name, access_modes, selector, volume_mode, volume_attributes_class_name)
    }

    /// Whether it would take a free volume that is large enough.
    pub(super) fn accepts(self, volume: VolumeRef<'_>, facts: Facts<'_>) -> bool {
        let (offered, selector) = (&volume.spec.access_modes, self.spec.selector.as_ref());
        facts.work.pay(Cost::GLANCE * (self.spec.access_modes.len() + selector.map_or(0, |selector| selector.size())))
            && selector.is_none_or(|selector| selector.matches(&volume.object.meta.labels))
            && (offered.is_empty() || self.spec.access_modes.iter().all(|mode| offered.contains(mode)))
            && !is_taken_already(volume, facts)
    }
}

/// Whether the cluster's copy of the volume has a `claimRef`. Applying its manifest again does not remove that.
fn is_taken_already(volume: VolumeRef<'_>, facts: Facts<'_>) -> bool {
    let stored = facts.stored(Kind::PersistentVolume, "", volume.name()).and_then(VolumeRef::of);
    stored.is_some_and(|stored| stored.spec.claim_ref.is_some())
}

/// The default StorageClass. Of several, the newest wins, and then the first by name. A manifest counts as newest.
fn default_class(facts: Facts<'_>) -> Lookup<&Object> {
    let Some(classes) = facts.linked(&Link::DefaultStorageClass) else { return Lookup::Unknown };
    let age = |class: &Object| std::cmp::Reverse(class.meta.creation_timestamp.unwrap_or(jiff::Timestamp::MAX));
    match classes.into_iter().min_by_key(|class| (age(class), &class.meta.name)) {
        Some(class) => Lookup::Found(class),
        None if facts.knows(Kind::StorageClass) => Lookup::Absent,
        None => Lookup::Unknown,
    }
}

impl<'a> Supply<'a> {
    /// Whether its volumes are ones that are reserved for it.
    pub fn is_reserved(&self, facts: Facts<'_>) -> bool {
        self.volumes.smallest(facts).is_some_and(|volume| volume.spec.claim_ref.is_some())
    }

    /// The ORed terms of its class's `allowedTopologies`; `None` if every node will do.
    pub fn topology(&self) -> Option<Vec<Term<'a>>> {
        let written = &self.provisioner?.allowed_topologies;
        if written.is_empty() {
            return None;
        }
        let mut terms = Vec::new();
        for term in written.iter().filter(|term| !term.match_label_expressions.is_empty()) {
            let expressions = term.match_label_expressions.iter();
            let requirements =
                expressions.map(|expression| Requirement::given(&expression.key, LabelTest::In(&expression.values)));
            terms.push(requirements.collect());
        }
        Some(terms)
    }

    /// The nodes for which its class would make a volume.
    pub fn provisioned_for(&self, facts: Facts<'_>) -> NodeSet {
        let nodes = &facts.cluster.nodes;
        match self.topology() {
            Some(terms) => nodes.matching_any(&terms, facts.work),
            None if self.provisioner.is_some() => nodes.all().clone(),
            None => NodeSet::default(),
        }
    }

    /// The nodes with enough CSIStorageCapacity; `None` if the scheduler does not check that, or it is unknown.
    pub fn nodes_with_room(&self, facts: Facts<'_>) -> Option<NodeSet> {
        let class = self.provisioner.filter(|class| class.waits_for_a_pod())?;
        let size = self.claim.spec.resources.requests.storage.0?;
        let is_tracked = facts.csi_driver(&class.provisioner)?.storage_capacity;
        // A driver that is only among the manifests has not reported yet.
        let has_reported = facts.stored(Kind::CsiDriver, "", &class.provisioner).is_some();
        if !is_tracked || !has_reported || facts.cluster.coverage.withholds(Kind::CsiStorageCapacity) {
            return None;
        }
        let (name, basis) = (self.claim.class_name, Basis::Kinds(&[Kind::CsiStorageCapacity]));
        let places = facts.revise(name, basis, |places: &mut Arc<PlacesWithRoom>, edited| match edited {
            None => *places = Arc::new(PlacesWithRoom::of(name, facts)),
            Some(edited) => {
                for node in edited.nodes {
                    Arc::make_mut(places).look_again(*node, facts);
                }
            }
        });
        places.holding(size)
    }
}

impl<'a> Facts<'a> {
    /// `None` if the driver has no CSIDriver, or that is not known.
    pub fn csi_driver(self, name: &str) -> Option<&'a CsiDriver> {
        if let Body::CsiDriver(driver) = &self.get(Kind::CsiDriver, "", name)?.body { Some(driver) } else { None }
    }
}
