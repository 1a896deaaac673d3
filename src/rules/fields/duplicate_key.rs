//! Reports the repeated keys that `model::parse_issues` finds in a document.

use crate::check::{Check, OffendingValue, Place, Reporter, Rule, Topic};
use crate::model::{ParseIssues, RepeatedKey};
use crate::policy::Action;
use crate::text::quoted;

pub(super) const RULE: Rule = Rule {
    id: "duplicate-key",
    summary: "a placement field, or a key inside or around one, is written twice with different values",
    topic: Topic::Mistake,
    default: Action::Deny,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Document(check)],
    page: include_str!("duplicate_key.md"),
};

fn check(issues: &ParseIssues, report: &mut Reporter<'_>) {
    for RepeatedKey { key, path, lost } in &issues.repeated_keys {
        let message = format!("{} is written twice, and the first is silently lost", quoted(key));
        let violation = report.violation(OffendingValue::Key(key.clone()), path.clone(), message);
        violation.label("this one wins").hint("merge the two into one");
        let label = "this one is lost".into();
        violation.places.push(Place { path: path.clone(), label, is_at_fault: false, span: Some(*lost) });
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, alone, pod};

    #[test]
    fn points_at_both() {
        assert_snapshot!(alone().report(&pod("nodeSelector: {a: b, a: c}")), @"
        deny[duplicate-key]: `a` is written twice, and the first is silently lost
        at spec.nodeSelector[a] this one wins
        at spec.nodeSelector[a] this one is lost
        help: merge the two into one
        ");
    }

    #[test]
    fn a_port() {
        assert_snapshot!(alone().report(&pod("containers: [{ports: [{hostPort: 80, hostPort: 81}]}]")), @"
        deny[duplicate-key]: `hostPort` is written twice, and the first is silently lost
        at spec.containers[0].ports[0].hostPort this one wins
        at spec.containers[0].ports[0].hostPort this one is lost
        help: merge the two into one
        ");
    }

    #[test]
    fn a_second_spec_takes_the_selector_of_the_first() {
        let manifest = "{apiVersion: v1, kind: Pod, spec: {nodeSelector: {a: b}}, spec: {containers: []}}";
        assert_snapshot!(alone().report(manifest), @"
        deny[duplicate-key]: `spec` is written twice, and the first is silently lost
        at spec this one wins
        at spec this one is lost
        help: merge the two into one
        ");
    }

    #[rstest]
    #[case::equal_values(alone(), pod("nodeSelector: {a: b}, nodeSelector: {a: b}"))]
    #[case::no_bearing_on_placement(alone(), pod("hostname: a, hostname: b"))]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }
}
