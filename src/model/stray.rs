//! Finds placement keys that are misspelled or in the wrong place, and that Kubernetes therefore drops.

use foldhash::HashSet;

use super::fields::{AFFINITIES, Level, SELECTING_FIELDS, is_meant_for_affinity};
use super::{Body, Kind, Object, Slot};
use crate::syntax::{Entry, FieldPath, Map, Step, Tree, Value, Walk};
use crate::text::{Str, distance, is_typo_of};

/// The placement fields, each with its place below the pod spec.
const HOMES: [(&str, &str); 13] = [
    ("nodeSelector", "nodeSelector"),
    ("affinity", "affinity"),
    ("tolerations", "tolerations"),
    ("nodeAffinity", "affinity.nodeAffinity"),
    ("podAffinity", "affinity.podAffinity"),
    ("podAntiAffinity", "affinity.podAntiAffinity"),
    ("topologySpreadConstraints", "topologySpreadConstraints"),
    ("priorityClassName", "priorityClassName"),
    ("runtimeClassName", "runtimeClassName"),
    ("schedulerName", "schedulerName"),
    ("nodeName", "nodeName"),
    ("hostNetwork", "hostNetwork"),
    ("hostPort", "containers[].ports[].hostPort"),
];
/// Real fields whose names look like a typo of a placement field.
const LOOKALIKES: [&str; 5] = ["hostPath", "hostPID", "hostIP", "hostIPC", "nodeSelectorTerms"];
/// Maps whose keys users choose. A placement field is out of place there only if it has children.
const FREE_MAPS: [&str; 10] = [
    "labels",
    "annotations",
    "matchLabels",
    "selector",
    "nodeSelector",
    "volumeAttributes",
    "options",
    "limits",
    "requests",
    "overhead",
];

/// A key that the API server drops.
#[derive(Debug)]
pub struct StrayKey {
    pub key: Str,
    pub path: FieldPath,
    /// The map that it stands in.
    pub parent: FieldPath,
    pub slip: Slip,
    /// An empty placement field just before the key. The key may need indenting under it.
    pub empty_neighbour: Option<FieldPath>,
}

impl StrayKey {
    pub fn is_outside_values(&self) -> bool {
        matches!(self.slip, Slip::OutsideValues { .. })
    }
}

/// The mistake that made the key unknown.
#[derive(Debug)]
pub enum Slip {
    /// It is nearly the name of a placement field that belongs right here.
    Misspelled { meant: &'static str },
    /// It is a placement field, or nearly, whose place is `home` below the pod spec at `spec`.
    Misplaced { home: &'static str, spec: Option<FieldPath> },
    /// It stands beside the empty field that it belongs under.
    NotIndented { under: Str },
    /// It is meant for a chart, but stands outside the `values` of its release.
    OutsideValues { values: &'static str },
    /// It is inside a placement field, which has only these fields at that level.
    Unknown { fields: &'static [&'static str] },
}

/// The place of a placement field below the pod spec; `None` for any other key.
pub(super) fn home_of(key: &str) -> Option<&'static str> {
    HOMES.into_iter().find(|(name, _)| *name == key).map(|(_, home)| home)
}

/// `specs` are the paths of the object's pod specs.
pub(super) fn stray_keys(tree: &Tree, object: &Object, specs: &[FieldPath]) -> Vec<StrayKey> {
    let mut found = Vec::new();
    let visit = |trail: &[Step], map: &Map, found: &mut Vec<StrayKey>| {
        if is_not_for_placement(trail) {
            return Walk::Past;
        }
        search_map(trail, map, specs, found);
        Walk::Deeper
    };
    match &object.body {
        // Of a custom kind only the pod templates have a schema that is known.
        Body::Workload(workload) if object.kind() == Kind::Custom => {
            for (slot, _) in &workload.other_templates {
                match slot {
                    Slot::Template(path) => tree.walk_maps(path, &mut |trail, map| visit(trail, map, &mut found)),
                    Slot::Fields(spec) => search_among_others(tree, spec, &mut found),
                }
            }
        }
        Body::Pod(_) | Body::Workload(_) => {
            tree.walk_maps(&FieldPath::default(), &mut |trail, map| visit(trail, map, &mut found));
        }
        _ => {}
    }
    without_inner(found)
}

/// Drops the keys inside another stray key, which would be right if that were.
fn without_inner(mut strays: Vec<StrayKey>) -> Vec<StrayKey> {
    let keys_of = |path: &FieldPath| -> Vec<Step> {
        path.steps().iter().map(|step| step.key().map_or(step.clone(), |key| Step::Field(key.into()))).collect()
    };
    let paths: HashSet<Vec<Step>> = strays.iter().map(|stray| keys_of(&stray.path)).collect();
    strays.retain(|stray| !stray.parent.ancestors().any(|around| paths.contains(&keys_of(&around))));
    strays
}

/// For pod spec fields mixed with an operator's or a chart's own: searches only inside the placement fields.
fn search_among_others(tree: &Tree, spec: &FieldPath, found: &mut Vec<StrayKey>) {
    let mut strays = Vec::new();
    for field in SELECTING_FIELDS {
        tree.walk_maps(&spec.clone().field(field), &mut |trail, map| {
            search_map(trail, map, std::slice::from_ref(spec), &mut strays);
            let is_known = trail.get(spec.steps().len()..).and_then(Level::at).is_some();
            if is_known { Walk::Deeper } else { Walk::Past }
        });
    }
    // Some operators and charts put their own settings into `affinity`.
    let affinity = spec.clone().field("affinity");
    for stray in strays {
        let is_a_setting = match stray.path.below(&affinity) {
            Some([Step::Field(key)]) => !is_meant_for_affinity(key),
            Some([Step::Field(key), ..]) => !AFFINITIES.contains(&key.as_str()),
            _ => false,
        };
        if !is_a_setting {
            found.push(stray);
        }
    }
}

fn is_not_for_placement(trail: &[Step]) -> bool {
    // Only maps are visited, so use the nearest key: for an element of a list, that is the list's key.
    match trail.iter().rev().find_map(Step::key) {
        Some("status") => trail.len() == 1,
        Some("managedFields" | "plugins") => true,
        _ => false,
    }
}

fn search_map(trail: &[Step], map: &Map, specs: &[FieldPath], found: &mut Vec<StrayKey>) {
    let spec = specs.iter().find(|spec| trail.starts_with(spec.steps()));
    let level = spec.and_then(|spec| trail.get(spec.steps().len()..)).and_then(Level::at);
    let is_field = |key: &str| level.is_some_and(|level| level.fields.contains(&key));
    let watched_level = level.filter(|level| level.is_watched);
    let is_free = level.is_none() && trail.last().and_then(Step::key).is_some_and(|key| FREE_MAPS.contains(&key));
    let parent = || FieldPath::from(trail.to_vec());
    let path_of = |key: &Str| if is_free { parent().entry(key) } else { parent().step(Step::Field(key.clone())) };

    let mut empty_neighbour: Option<&Str> = None;
    for Entry { key, node, .. } in map.entries() {
        if is_field(key) {
            let is_for_placement = watched_level.is_some() || SELECTING_FIELDS.contains(&key.as_str());
            empty_neighbour = (node.is_null() && is_for_placement).then_some(key);
            continue;
        }
        if is_free && matches!(node.value, Value::Scalar(..)) {
            continue;
        }
        let slip = match (resembled(key), empty_neighbour, watched_level) {
            (Some((meant, _)), ..) if is_field(meant) => Slip::Misspelled { meant },
            (Some((_, home)), ..) => Slip::Misplaced { home, spec: spec.or(specs.first()).cloned() },
            (None, Some(under), _) => Slip::NotIndented { under: under.clone() },
            (None, None, Some(level)) => Slip::Unknown { fields: level.fields },
            (None, None, None) => continue,
        };
        let empty_neighbour = empty_neighbour.map(path_of);
        found.push(StrayKey { key: key.clone(), path: path_of(key), parent: parent(), slip, empty_neighbour });
    }
}

/// The placement field that `key` names, perhaps misspelled, and the field's path below the pod spec.
pub fn resembled(key: &str) -> Option<(&'static str, &'static str)> {
    let alike = HOMES.into_iter().filter(|(name, _)| shares_an_end(key, name) && is_typo_of(key, name));
    let (name, home) = alike.min_by_key(|(name, _)| distance(key, name))?;
    let is_closest = LOOKALIKES.iter().all(|real| distance(key, real) > distance(key, name));
    is_closest.then_some((name, home))
}

/// A cheap filter before the edit distance: a similar length, and the same first or last three letters.
fn shares_an_end(key: &str, name: &str) -> bool {
    let same = |(ours, theirs): (u8, u8)| ours.eq_ignore_ascii_case(&theirs);
    let mut first_letters = key.bytes().zip(name.bytes()).take(3);
    let mut last_letters = key.bytes().rev().zip(name.bytes().rev()).take(3);
    key.len().abs_diff(name.len()) <= 2 && (first_letters.all(same) || last_letters.all(same))
}
