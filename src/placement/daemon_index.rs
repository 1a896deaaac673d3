//! The DaemonSets among a run's manifests, by host port and by the labels that pin them to nodes.

use foldhash::{HashMap, HashSet};

use super::{Constraints, Requirement, identity};
use crate::model::{HostPort, Kind, Object};

#[derive(Default)]
pub struct DaemonIndex<'a>(HashMap<i64, Daemons<'a>>);

/// The DaemonSets that hold one port number.
#[derive(Default)]
struct Daemons<'a> {
    members: Vec<&'a Object>,
    /// For each label key, the members that need certain values of it.
    pinned: HashMap<&'a str, Pins<'a>>,
}

#[derive(Default)]
struct Pins<'a> {
    members: fixedbitset::FixedBitSet,
    count: usize,
    by_value: HashMap<&'a str, Vec<usize>>,
}

impl<'a> DaemonIndex<'a> {
    /// The first other DaemonSet with this port number that passes `clashes`. Those that are pinned to other values of
    /// a label than `constraints` are not even tried, which keeps thousands of them from being compared in pairs.
    pub fn find(
        &self,
        port: HostPort<'_>,
        constraints: &Constraints<'_>,
        clashes: impl Fn(&'a Object) -> bool,
    ) -> Option<&'a Object> {
        let daemons = self.0.get(&port.number)?;
        let options = pins(constraints).into_iter().filter_map(|(key, values)| {
            let pins = daemons.pinned.get(key)?;
            let alike: Vec<&Vec<usize>> = values.iter().filter_map(|value| pins.by_value.get(value)).collect();
            let candidates = daemons.members.len() - pins.count + alike.iter().map(|list| list.len()).sum::<usize>();
            Some((candidates, key, alike, pins))
        });
        let member = |at: usize| daemons.members.get(at).copied().filter(|other| clashes(other));
        match options.min_by_key(|(candidates, key, ..)| (*candidates, *key)) {
            Some((_, _, alike, pins)) => {
                let unpinned = (pins.count < daemons.members.len()).then(|| pins.members.zeroes());
                alike.into_iter().flatten().copied().chain(unpinned.into_iter().flatten()).find_map(member)
            }
            None => (0..daemons.members.len()).find_map(member),
        }
    }

    pub(super) fn new(objects: impl Iterator<Item = &'a Object>) -> Self {
        let (mut by_port, mut seen) = (HashMap::<i64, Daemons<'a>>::default(), HashSet::default());
        for object in objects.filter(|object| object.kind() == Kind::DaemonSet) {
            let Some(pod) = object.pods().next() else { continue };
            let pins = pins(&Constraints::of(pod.spec));
            let numbers: HashSet<i64> = pod.spec.held_ports().map(|port| port.number).collect();
            if numbers.is_empty() || !seen.insert((identity(object), pod.spec)) {
                continue;
            }
            for number in numbers {
                let daemons = by_port.entry(number).or_default();
                for (key, values) in &pins {
                    let pinned = daemons.pinned.entry(key).or_default();
                    pinned.members.grow_and_insert(daemons.members.len());
                    pinned.count += 1;
                    values
                        .iter()
                        .for_each(|value| pinned.by_value.entry(value).or_default().push(daemons.members.len()));
                }
                daemons.members.push(object);
            }
        }
        for daemons in by_port.values_mut() {
            daemons.pinned.values_mut().for_each(|pins| pins.members.grow(daemons.members.len()));
        }
        Self(by_port)
    }
}

/// The label keys that every node of the pod must have, with the values that they may take.
fn pins<'a>(constraints: &Constraints<'a>) -> HashMap<&'a str, Vec<&'a str>> {
    let of_term = |term: &mut dyn Iterator<Item = &Requirement<'a>>| -> HashMap<&'a str, Vec<&'a str>> {
        let pinning = term.filter(|requirement| !requirement.wanted_values().is_empty());
        pinning.map(|r| (r.key, r.wanted_values().iter().map(|value| value.as_str()).collect())).collect()
    };
    let in_every_term = constraints.alternatives().map(|term| of_term(&mut term.iter())).reduce(|mut all, mut next| {
        all.retain(|key, values| next.remove(key).map(|more| values.extend(more)).is_some());
        all
    });
    in_every_term.into_iter().flatten().chain(of_term(&mut constraints.common())).collect()
}
