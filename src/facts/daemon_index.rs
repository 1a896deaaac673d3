//! The DaemonSets among a run's manifests, by host port and by the labels that pin them to nodes.
//!
//! Two DaemonSets that require different values of a label share no node. Skipping such pairs avoids comparing
//! thousands of DaemonSets with each other.

use fixedbitset::FixedBitSet;
use foldhash::{HashMap, HashSet};

use crate::constraints::{Constraints, Requirement};
use crate::model::{HostPort, Kind, Object};
use crate::text::Str;

/// For each node label that a pod requires, the values that it accepts.
type Pins<'a> = HashMap<&'a str, Vec<&'a str>>;

/// DaemonSets by port number.
#[derive(Default)]
pub struct DaemonIndex<'a>(HashMap<i64, Holders<'a>>);

/// The DaemonSets that hold one port number.
#[derive(Default)]
struct Holders<'a> {
    members: Vec<&'a Object>,
    by_key: HashMap<&'a str, Pinned<'a>>,
}

/// The members that are pinned by one label key, as positions in `Holders::members`.
#[derive(Default)]
struct Pinned<'a> {
    members: FixedBitSet,
    count: usize,
    by_value: HashMap<&'a str, Vec<usize>>,
}

impl<'a> DaemonIndex<'a> {
    pub(super) fn new(objects: impl Iterator<Item = &'a Object>) -> Self {
        let mut by_port: HashMap<i64, Holders<'a>> = HashMap::default();
        let mut seen = HashSet::default();
        for object in objects.filter(|object| object.kind() == Kind::DaemonSet) {
            let Some(pod) = object.pods().next() else { continue };
            let numbers: HashSet<i64> = pod.spec.held_ports().map(|port| port.number).collect();
            if numbers.is_empty() || !seen.insert((object.identity(), pod.spec)) {
                continue;
            }
            let pins = pins(&Constraints::of(pod.spec));
            for number in numbers {
                by_port.entry(number).or_default().add(object, &pins);
            }
        }
        // The unpinned members are read off as zeroes, so each set must reach to the last member.
        for holders in by_port.values_mut() {
            for pinned in holders.by_key.values_mut() {
                pinned.members.grow(holders.members.len());
            }
        }
        Self(by_port)
    }

    /// The first DaemonSet with this port number that may share a node with `constraints`, and that `clashes`.
    pub fn find(
        &self,
        port: HostPort<'_>,
        constraints: &Constraints<'_>,
        clashes: impl Fn(&'a Object) -> bool,
    ) -> Option<&'a Object> {
        let holders = self.0.get(&port.number)?;
        let total = holders.members.len();
        let clashing = |at: usize| holders.members.get(at).copied().filter(|other| clashes(other));
        let pins = pins(constraints);
        let shared_keys = pins.iter().filter_map(|(key, values)| Some((key, values, holders.by_key.get(key)?)));
        let narrowest = shared_keys.min_by_key(|(key, values, pinned)| {
            let alike: usize = pinned.with_any(values).map(Vec::len).sum();
            (total - pinned.count + alike, **key)
        });
        let Some((_, values, pinned)) = narrowest else { return (0..total).find_map(clashing) };
        let alike = pinned.with_any(values).flatten().copied().find_map(clashing);
        if alike.is_some() || pinned.count == total {
            return alike;
        }
        pinned.members.zeroes().find_map(clashing)
    }
}

impl<'a> Holders<'a> {
    fn add(&mut self, object: &'a Object, pins: &Pins<'a>) {
        let position = self.members.len();
        self.members.push(object);
        for (key, values) in pins {
            let pinned = self.by_key.entry(key).or_default();
            pinned.members.grow_and_insert(position);
            pinned.count += 1;
            for value in values {
                pinned.by_value.entry(value).or_default().push(position);
            }
        }
    }
}

impl Pinned<'_> {
    fn with_any(&self, values: &[&str]) -> impl Iterator<Item = &Vec<usize>> {
        values.iter().filter_map(|value| self.by_value.get(*value))
    }
}

fn pins<'a>(constraints: &Constraints<'a>) -> Pins<'a> {
    let mut terms = constraints.alternatives().map(pins_of);
    let mut pins = terms.next().unwrap_or_default();
    // A key pins only if every term has it, and then to the values of any of them.
    for mut term in terms {
        pins.retain(|key, _| term.contains_key(key));
        for (key, values) in &mut pins {
            values.extend(term.remove(key).unwrap_or_default());
        }
    }
    pins.extend(pins_of(constraints.common()));
    pins
}

fn pins_of<'r, 'a: 'r>(requirements: impl IntoIterator<Item = &'r Requirement<'a>>) -> Pins<'a> {
    let mut pins = Pins::default();
    for requirement in requirements {
        if !requirement.wanted_values().is_empty() {
            pins.insert(requirement.key, requirement.wanted_values().iter().map(Str::as_str).collect());
        }
    }
    pins
}
