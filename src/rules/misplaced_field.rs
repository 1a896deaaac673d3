use super::Source;
use super::prelude::*;
use super::source::walk;
use crate::model::Kind;
use crate::model::fields::Level;
use crate::syntax::{Entry, Map, Step, Tree, Value};
use crate::text::{Str, distance, is_typo_of};

pub(super) const RULE: Rule = Rule {
    id: "misplaced-field",
    default: Action::Deny,
    summary: "a placement field is misspelled, or stands where Kubernetes drops it",
    explanation: "kubectl refuses unknown fields by default, but Helm, older clients and `--validate=false` drop them, \
        and the pod runs without its selector. The rule watches `nodeSelector`, `affinity`, `nodeAffinity`, \
        `tolerations` and `hostPort`, and the keys inside them, in the kinds that Berth knows.",
    examples: Examples::new(
        Example::Pod(
            "
            containers:
              - name: app
                image: example.com/app:1
                nodeSelector: {disk: ssd}",
        ),
        Example::Pod("nodeSelector: {disk: ssd}"),
    ),
    checks: &[Check::Source(check)],
    ..Rule::WARNING
};

/// The watched fields, each with its place below the pod spec.
const HOMES: [(&str, &str); 5] = [
    ("nodeSelector", ""),
    ("affinity", ""),
    ("tolerations", ""),
    ("nodeAffinity", ".affinity"),
    ("hostPort", ".containers[].ports[]"),
];
/// Real fields that are only a slip away from a watched one.
const LOOKALIKES: [&str; 6] = ["hostPath", "hostPID", "hostIP", "hostIPC", "podAffinity", "nodeSelectorTerms"];
/// Maps whose keys users choose. A watched field is out of place there only if it has children.
const FREE_MAPS: [&str; 11] = [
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
    "plugins",
];

fn check(source: &Source<'_>, report: &mut Report) {
    let kind = source.object.kind();
    if kind != Kind::Pod && !kind.is_workload() {
        return;
    }
    let specs = source.spec_paths();
    let mut visit = |trail: &[Step], node: &Tree| {
        let is_skipped = matches!(trail, [only] if only.key() == Some("status"))
            || trail.last().and_then(Step::key).is_some_and(|key| matches!(key, "managedFields" | "plugins"));
        if let Some(map) = node.as_map().filter(|_| !is_skipped) {
            check_map(trail, map, &specs, report);
        }
        !is_skipped
    };
    // Of a custom kind only the pod templates have a schema that is known.
    let templates =
        source.object.as_workload().filter(|_| kind == Kind::Custom).map(|workload| &workload.other_templates);
    match templates {
        Some(templates) => {
            for (path, node) in templates.iter().filter_map(|(path, _)| Some((path, source.tree.at(path)?))) {
                walk(node, &mut path.steps().to_vec(), &mut visit);
            }
        }
        None => walk(source.tree, &mut Vec::new(), &mut visit),
    }
}

fn check_map(trail: &[Step], map: &Map, specs: &[FieldPath], report: &mut Report) {
    let spec = specs.iter().find(|spec| trail.starts_with(spec.steps()));
    let level = spec.and_then(|spec| trail.get(spec.steps().len()..)).and_then(Level::at);
    let is_free = || level.is_none() && trail.last().and_then(Step::key).is_some_and(|key| FREE_MAPS.contains(&key));
    let path_of = |key: &Str| {
        FieldPath::from(trail.to_vec()).step(if is_free() {
            Step::Entry(key.clone())
        } else {
            Step::Field(key.clone())
        })
    };
    let mut empty_parent: Option<&Entry> = None;
    for entry in map.entries() {
        let key = &entry.key;
        if level.is_some_and(|level| level.fields.contains(&key.as_str())) {
            empty_parent = Some(entry)
                .filter(|_| entry.node.is_null() && (level.is_some_and(|l| l.is_watched) || home(key).is_some()));
            continue;
        }
        let watched = resembled(key).filter(|_| !is_free() || !matches!(entry.node.value, Value::Scalar(..)));
        let (message, hint) = match (watched, empty_parent, level) {
            (Some((name, _)), _, Some(level)) if level.fields.contains(&name) => {
                (format!("{} is not a field, so it is dropped", quoted(key)), format!("write `{name}`"))
            }
            (Some((name, home)), ..) => {
                let spec = spec.or(specs.first()).map_or("the pod template's spec".into(), FieldPath::to_string);
                let parent = if trail.is_empty() {
                    "the top of the object".into()
                } else {
                    quoted(FieldPath::from(trail.to_vec()))
                };
                (
                    format!("{} is not a field of {parent}, so it is dropped", quoted(key)),
                    format!("move it to `{spec}{home}.{name}`"),
                )
            }
            (None, Some(Entry { key: parent, .. }), _) => (
                format!("`{parent}` is empty, and {} stands beside it instead of under it", quoted(key)),
                format!("indent {} under `{parent}`", quoted(key)),
            ),
            (None, None, Some(level)) if level.is_watched => (
                format!(
                    "{} is not a field of {}, so it is dropped",
                    quoted(key),
                    quoted(FieldPath::from(trail.to_vec()))
                ),
                match level.fields.iter().find(|field| is_typo_of(key, field)) {
                    Some(meant) => format!("write `{meant}`"),
                    None => format!("the fields here are {}", listed(level.fields.iter().map(quoted))),
                },
            ),
            _ => continue,
        };
        let violation = report.add(key, path_of(key), message).hint(hint);
        if let Some(parent) = empty_parent {
            violation.also(path_of(&parent.key), "nothing is indented under this");
        }
    }
}

fn home(key: &str) -> Option<(&'static str, &'static str)> {
    HOMES.into_iter().find(|(name, _)| *name == key)
}

/// The watched field that `key` is, or is a misspelling of.
fn resembled(key: &str) -> Option<(&'static str, &'static str)> {
    // Nearly every key of a manifest gets here, and nearly none shares this much with a watched one.
    let shares_an_end = |name: &str| {
        let pairs = || key.bytes().zip(name.bytes()).take(3);
        let last_pairs = || key.bytes().rev().zip(name.bytes().rev()).take(3);
        let same = |(ours, theirs): (u8, u8)| ours.eq_ignore_ascii_case(&theirs);
        key.len().abs_diff(name.len()) <= 2 && (pairs().all(same) || last_pairs().all(same))
    };
    let (name, home) = HOMES.into_iter().find(|(name, _)| shares_an_end(name) && is_typo_of(key, name))?;
    LOOKALIKES.iter().all(|real| distance(key, real) > distance(key, name)).then_some((name, home))
}
