//! A document as it was written, for the rules about mistakes that never survive the way to a webhook.

use foldhash::HashSet;

use super::{Check, RULES, Report, Violation};
use crate::model::Object;
use crate::syntax::{FieldPath, Mismatch, Step, Tree, Value};

pub struct Source<'a> {
    pub tree: &'a Tree,
    pub object: &'a Object,
    pub mismatches: &'a [Mismatch],
}

/// What the source checks found. With it the tree can be dropped before the object is judged.
#[derive(Debug, Default)]
pub struct Inspection {
    pub violations: Vec<Violation>,
    /// The values of the wrong type, and everything above them.
    garbled: HashSet<FieldPath>,
}

impl Inspection {
    pub fn of(source: &Source<'_>) -> Self {
        let mut report = Report::default();
        for (index, rule) in RULES.iter().enumerate() {
            report.rule = index;
            for check in rule.checks {
                if let Check::Source(check) = check {
                    check(source, &mut report);
                }
            }
        }
        let ancestors = |mismatch: &Mismatch| -> Vec<FieldPath> {
            let steps = mismatch.path.steps();
            (1..=steps.len()).map(|length| steps.iter().take(length).cloned().collect::<Vec<_>>().into()).collect()
        };
        Self { violations: report.violations, garbled: source.mismatches.iter().flat_map(ancestors).collect() }
    }

    /// Whether what stands at `path` was partly unreadable, so that it must not be taken for empty.
    pub fn is_garbled(&self, path: &FieldPath) -> bool {
        self.garbled.contains(path)
    }
}

impl Source<'_> {
    /// The paths of the object's pod specs.
    pub fn spec_paths(&self) -> Vec<FieldPath> {
        self.object.pods().map(|pod| pod.site.spec_path()).collect()
    }
}

/// Calls `visit` on every map below `node`, with the keys and indexes that lead to it, and goes deeper if it says so.
pub(super) fn walk<'a>(node: &'a Tree, trail: &mut Vec<Step>, visit: &mut impl FnMut(&[Step], &'a Tree) -> bool) {
    if matches!(node.value, Value::Map(_)) && !visit(trail, node) {
        return;
    }
    let items = node.as_list().unwrap_or_default().iter().enumerate().map(|(at, item)| (Step::Index(at), item));
    let entries = node.as_map().map_or(&[][..], |map| map.entries()).iter();
    let nested = entries.filter(|entry| !matches!(entry.node.value, Value::Scalar(..)));
    for (step, child) in items.chain(nested.map(|entry| (Step::Field(entry.key.clone()), &entry.node))) {
        trail.push(step);
        walk(child, trail, visit);
        trail.pop();
    }
}
