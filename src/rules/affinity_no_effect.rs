use super::prelude::*;
use crate::placement::TermId;
use crate::placement::redundancy::{covered_terms, exclude_nothing};
use crate::placement::solver::Conjunction;

pub(super) const RULE: Rule = Rule {
    id: "affinity-no-effect",
    summary: "required terms are ORed where AND was meant",
    explanation: "A node needs to match only one of the `nodeSelectorTerms`. Two terms that each exclude a pool \
        exclude nothing together, and a term that repeats another with more conditions adds nothing. The \
        search has a budget, so among hundreds of terms it may miss a pair; it never reports one that it has \
        not proven.",
    examples: Examples::new(
        Example::Pod(
            "
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions:
                        - {key: pool, operator: NotIn, values: [spot]}
                    - matchExpressions:
                        - {key: pool, operator: NotIn, values: [batch]}",
        ),
        Example::Pod(
            "
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions:
                        - {key: pool, operator: NotIn, values: [spot, batch]}",
        ),
    ),
    checks: &[Check::Pod(check)],
    ..Rule::WARNING
};

const HINT: &str = "terms are alternatives; to require all of them, put their expressions in one term";

fn check(pod: &PodView<'_>, report: &mut Report) {
    if pod.constraints.required.len() < 2 {
        return;
    }
    let anything = Conjunction::new(&[]);
    let written = pod.constraints.required.iter().map(Vec::as_slice).enumerate();
    let (positions, terms): (Vec<usize>, Vec<_>) =
        written.filter(|(_, term)| !term.is_empty() && anything.admits(*term)).unzip();
    let id = |at: usize| TermId::Required(positions.get(at).copied().unwrap_or_default());
    let describe = |at: usize| quoted(listed(terms.get(at).copied().unwrap_or_default()));
    if exclude_nothing(&terms) {
        let each = listed((0..terms.len()).map(describe));
        let message = format!("the required terms exclude no node, since every node matches one of {each}");
        report
            .add(each, id(0).path(pod.path("")), message)
            .label("a node that fails this term")
            .also(id(1).path(pod.path("")), "matches another")
            .hint(HINT);
        return;
    }
    for (narrow, wide) in covered_terms(&terms) {
        let message = format!(
            "{} ({}) has no effect: every node that it matches already matches {} ({})",
            id(narrow),
            describe(narrow),
            id(wide),
            describe(wide)
        );
        report
            .add(describe(narrow), id(narrow).path(pod.path("")), message)
            .also(id(wide).path(pod.path("")), "this term is enough")
            .hint(HINT);
    }
}
