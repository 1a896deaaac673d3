use super::affinity_unsatisfiable::{fix, why_dead};
use super::context::describe_clash;
use super::prelude::*;
use crate::placement::solver::Conjunction;
use crate::placement::{Requirement, TermId, is_valid_term};

pub(super) const RULE: Rule = Rule {
    id: "affinity-dead-term",
    summary: "one required term among several, or a preferred term, can never match",
    explanation: "The other terms still work, so nobody notices until the fallback or the preference is needed.",
    examples: Examples::new(
        Example::Pod(
            "
            nodeSelector: {disk: ssd}
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions:
                        - {key: size, operator: In, values: [large]}
                    - matchExpressions:
                        - {key: disk, operator: In, values: [hdd]}",
        ),
        Example::Pod(
            "
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions:
                        - {key: size, operator: In, values: [large]}
                    - matchExpressions:
                        - {key: disk, operator: In, values: [hdd]}",
        ),
    ),
    checks: &[Check::Pod(check)],
    ..Rule::WARNING
};

/// A preferred term is tried against at most this many required ones, to keep the cost linear.
const MAX_ALTERNATIVES: usize = 16;

fn check(pod: &PodView<'_>, report: &mut Report) {
    let constraints = &pod.constraints;
    if constraints.required.len() < 2 && constraints.preferred.is_empty() {
        return;
    }
    let common = Conjunction::new(constraints.common());
    let live: Vec<&[Requirement<'_>]> = constraints.alternatives().filter(|term| common.admits(*term)).collect();
    if live.is_empty() {
        return;
    }
    let required = constraints.required.iter().enumerate().map(|(at, term)| (TermId::Required(at), term));
    let preferred = constraints.preferred.iter().enumerate().map(|(at, term)| (TermId::Preferred(at), term));
    let is_small = live.len() <= MAX_ALTERNATIVES && live.iter().all(|term| term.len() <= 4 * MAX_ALTERNATIVES);
    for (id, term) in required.chain(preferred) {
        let against_required = || {
            let applies = matches!(id, TermId::Preferred(_)) && is_small && is_valid_term(term);
            applies.then(|| live.iter().map(|other| common.clash_with(term.iter().chain(*other))).collect()).flatten()
        };
        let Some(clashes) = why_dead(pod, &common, term, id).map(|clash| vec![clash]).or_else(against_required) else {
            continue;
        };
        let message = format!("{id} can never match: {}", clashes.first().map(describe_clash).unwrap_or_default());
        pod.report_clashes(&clashes, id.path(pod.path("")), message, report).hint(fix(clashes.first()));
    }
}
