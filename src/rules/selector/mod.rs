//! Rules about what a pod's selectors and node affinity show by themselves, without any node.

mod affinity_dead_term;
mod affinity_no_effect;
mod affinity_unsatisfiable;
mod label_deprecated;
mod label_value_suspect;
mod selector_conflict;

use crate::admission::Context;
use crate::check::{OffendingValue, Reporter, Rule, Violation};
use crate::constraints::solver::{Clash, Conjunction};
use crate::constraints::{Term, TermId, is_valid_term};
use crate::model::NodeTerm;
use crate::scheduler::AdmittedPod;
use crate::syntax::FieldPath;
use crate::text::{listed, quoted};
use crate::work::Cost;

pub(super) const RULES: &[Rule] = &[
    selector_conflict::RULE,
    affinity_unsatisfiable::RULE,
    affinity_dead_term::RULE,
    affinity_no_effect::RULE,
    label_deprecated::RULE,
    label_value_suspect::RULE,
];

/// A finding marks at most this many requirements.
const MAX_MARKS: usize = 12;
/// For a longer list of values the fingerprint has only the key. Otherwise each clashing term would copy the list.
const MAX_BLAMED_VALUES: usize = 64;

/// The clash that keeps a term from ever matching; an empty one for an empty term. A term that is invalid has none.
fn why_dead<'r, 'a>(
    cx: &Context<'_>,
    pod: &AdmittedPod<'_>,
    common: &Conjunction<'r, 'a>,
    term: &'r Term<'a>,
    id: TermId,
) -> Option<Clash<'r, 'a>> {
    if term.is_empty() {
        let is_unknown = pod.is_accepted && id.written_in(pod.spec).is_some_and(NodeTerm::is_unknown);
        let only_looks_empty = is_unknown || cx.is_garbled(&id.path(pod.spec_path()));
        return if only_looks_empty { None } else { Some(Vec::new()) };
    }
    if is_valid_term(term) { common.clash_with(term) } else { None }
}

/// "`a=b` (nodeSelector) and `a=c` (nodeAffinity, required term 1) contradict each other".
fn describe_clash(clash: &Clash<'_, '_>) -> String {
    match clash.as_slice() {
        [] => "an empty term matches no node".into(),
        [alone] => format!("no label can meet {}", alone.with_origin()),
        _ => format!("{} contradict each other", listed(clash.iter().map(|requirement| requirement.with_origin()))),
    }
}

/// The hint for the first of some clashes.
fn fix_for(clashes: &[Clash<'_, '_>]) -> String {
    match clashes.first().map(Vec::as_slice).unwrap_or_default() {
        [] => "remove the empty term, or give it `matchExpressions`".into(),
        [left, right] if !left.wanted_values().is_empty() && !right.wanted_values().is_empty() => format!(
            "a node has one value for {}; if either will do, list both in a single `In` expression",
            quoted(left.key)
        ),
        _ => "these must all hold on one node; remove or change one of them".into(),
    }
}

/// Reports clashing requirements, with a mark at each that is written in the object, or else at `fallback`.
fn report_clashes<'r>(
    pod: &AdmittedPod<'_>,
    clashes: &[Clash<'_, '_>],
    fallback: FieldPath,
    message: String,
    report: &'r mut Reporter<'_>,
) -> &'r mut Violation {
    let mut offending_values = Vec::new();
    let mut marks: Vec<(FieldPath, String)> = Vec::new();
    for requirement in pod.facts.work.each(clashes.iter().flatten(), Cost::COPY) {
        if requirement.test.size() <= MAX_BLAMED_VALUES {
            offending_values.extend(OffendingValue::parts_of(requirement, pod.facts.work));
        } else {
            offending_values.push(OffendingValue::Key(requirement.key.into()));
        }
        if marks.len() < MAX_MARKS
            && let Some(path) = requirement.path(pod.spec_path())
            && marks.iter().all(|(marked, _)| *marked != path)
        {
            marks.push((path, format!("requires `{requirement}`")));
        }
    }
    let mut marks = marks.into_iter();
    let (path, label) = marks.next().unwrap_or((fallback, String::new()));
    let violation = report.violation(offending_values, path, message).label(label);
    for (path, label) in marks {
        violation.also(path, label);
    }
    violation
}
