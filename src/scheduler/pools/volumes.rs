//! Where a new node must be for a claim to have its volume there.

use std::slice;

use crate::constraints::{Requirement, Term};
use crate::facts::{Access, Claim, Facts, VolumeRef};
use crate::model::{LabelTest, label};
use crate::work::Cost;

/// The terms of which the node must meet one. An empty one lets it be anywhere.
pub(super) fn places<'a>(claim: &Claim<'a>, facts: Facts<'a>) -> Vec<Term<'a>> {
    if let Some(volume) = claim.volume() {
        return places_of(volume, facts);
    }
    let Some(supply) = claim.unbound().and_then(|unbound| unbound.supply(&claim.name, facts)) else {
        return vec![Term::new()];
    };
    let mut terms = Vec::new();
    if supply.provisioner.is_some() {
        terms = supply.topology().unwrap_or_else(|| vec![Term::new()]);
    }
    for volume in facts.work.each(supply.volumes.off_nodes(1, facts), Cost::BUILD) {
        terms.extend(places_of(volume, facts));
    }
    terms
}

fn places_of<'a>(volume: VolumeRef<'a>, facts: Facts<'a>) -> Vec<Term<'a>> {
    // Whatever label ties it to its node, no other node has the disk.
    if volume.access(facts) == Access::OnNode && !volume.is_unpinned() {
        return Vec::new();
    }
    let mut terms = volume.terms().unwrap_or_else(|| vec![Term::new()]);
    for term in &mut terms {
        // Azure's driver gives a disk that is in no zone an empty one, which no pool lists.
        term.retain(|wanted| label::canonical(wanted.key) != label::ZONE || wanted.wanted_values() != [""]);
        // A volume in several zones joins them with `__`, and has a node affinity too.
        for (key, zone) in volume.object.meta.labels.iter() {
            if label::current(key) == label::ZONE && !zone.contains("__") {
                term.push(Requirement::given(key, LabelTest::In(slice::from_ref(zone))));
            }
        }
        // A zone lies in one region, so a pool need not list that too.
        if term.iter().any(|wanted| label::canonical(wanted.key) == label::ZONE) {
            term.retain(|wanted| label::canonical(wanted.key) != label::REGION);
        }
    }
    terms
}
