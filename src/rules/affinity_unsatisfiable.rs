use super::context::describe_clash;
use super::prelude::*;
use crate::placement::solver::{Clash, Conjunction};
use crate::placement::{Origin, Term, TermId, is_valid_term};

pub(super) const RULE: Rule = Rule {
    id: "affinity-unsatisfiable",
    default: Action::Deny,
    summary: "no set of labels could satisfy nodeSelector and required nodeAffinity together",
    explanation: "The `nodeSelector` and all expressions of one term must hold at once, and a label has one value. The \
        finding names the fewest requirements that clash. Above ten on one key it names a set from which \
        none can be left out.",
    examples: Examples::new(
        Example::Pod(
            "
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions:
                        - {key: disk, operator: In, values: [ssd]}
                        - {key: disk, operator: In, values: [nvme]}",
        ),
        Example::Pod(
            "
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions:
                        - {key: disk, operator: In, values: [ssd, nvme]}",
        ),
    ),
    checks: &[Check::Pod(check)],
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    let constraints = &pod.constraints;
    if constraints.required.is_empty() && constraints.own.iter().all(|pair| pair.origin == Origin::NodeSelector) {
        return;
    }
    let own = Conjunction::new(&constraints.own);
    let clashes = match constraints.required.as_slice() {
        [] => own.clash_with(&[]).map(|clash| vec![clash]),
        terms => terms.iter().enumerate().map(|(at, term)| why_dead(pod, &own, term, TermId::Required(at))).collect(),
    };
    let Some(clashes) = clashes else { return };
    let causes: Vec<String> = clashes.iter().take(3).map(describe_clash).collect();
    let more = if clashes.len() > 3 { format!("; so do {} more terms", clashes.len() - 3) } else { String::new() };
    let message = format!("no node can ever match: {}{more}", causes.join("; "));
    pod.report_clashes(&clashes, TermId::Required(0).path(pod.path("")), message, report).hint(fix(clashes.first()));
}

/// The clash that keeps a term from ever matching; an empty one for an empty term. A term that is invalid has none.
pub(super) fn why_dead<'r, 'a>(
    pod: &PodView<'_>,
    common: &Conjunction<'r, 'a>,
    term: &'r Term<'a>,
    id: TermId,
) -> Option<Clash<'r, 'a>> {
    if term.is_empty() {
        return (!pod.is_garbled(&id.path(pod.path("")))).then(Vec::new);
    }
    common.clash_with(term).filter(|_| is_valid_term(term))
}

pub(super) fn fix(clash: Option<&Clash<'_, '_>>) -> String {
    match clash.map(Vec::as_slice).unwrap_or_default() {
        [] => "remove the empty term, or give it `matchExpressions`".into(),
        [left, right] if !left.wanted_values().is_empty() && !right.wanted_values().is_empty() => format!(
            "a node has one value for {}; if either will do, list both in a single `In` expression",
            quoted(left.key)
        ),
        _ => "these must all hold on one node; remove or change one of them".into(),
    }
}
