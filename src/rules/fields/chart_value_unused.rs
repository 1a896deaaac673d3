//! Reports the values that `templating::helm` finds in no rendered pod.

use crate::check::{Check, OffendingValue, Place, Reporter, Rule, Topic};
use crate::model::{ParseIssues, UnusedValue};
use crate::policy::Action;
use crate::text::{listed, quoted};

pub(super) const RULE: Rule = Rule {
    id: "chart-value-unused",
    summary: "a placement field in a values file reaches no rendered pod",
    topic: Topic::Mistake,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Document(check)],
    page: include_str!("chart_value_unused.md"),
};

fn check(issues: &ParseIssues, report: &mut Reporter<'_>) {
    for UnusedValue { path, field, lost, may_be_read, span, read_at } in &issues.unused_values {
        let source = if span.is_none() { " from --set" } else { "" };
        let message = format!("the value {}{source} is not used: no rendered pod has {}", quoted(path), quoted(lost));
        let elsewhere = listed(read_at.iter().map(quoted));
        let hint = match (may_be_read, read_at.is_empty()) {
            (false, false) => format!("the chart reads {elsewhere}; move it there"),
            (false, true) => format!("the chart seems to take no `{field}`; add it to a template, or patch the output"),
            (true, false) => format!("the chart may read it only under other settings; it also reads {elsewhere}"),
            (true, true) => "the chart may read it only under other settings; see what its templates test".into(),
        };
        let violation = report.violation(OffendingValue::Field(path.clone()), path.clone(), message);
        violation.hint(hint).holds(lost).places = vec![Place { span: *span, ..Place::offending(path.clone()) }];
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;

    use super::*;
    use crate::syntax::{FieldPath, Span};
    use crate::testing::alone;

    fn selector_at_the_top() -> UnusedValue {
        let read_at = vec!["agent.nodeSelector".into(), "server.nodeSelector".into()];
        let path = FieldPath::of("nodeSelector");
        UnusedValue {
            path,
            field: "nodeSelector",
            lost: "disk=ssd".into(),
            may_be_read: false,
            span: Some(Span::START),
            read_at,
        }
    }

    #[test]
    fn says_where_the_chart_reads_one() {
        assert_snapshot!(alone().values_report(selector_at_the_top()), @"
        warn[chart-value-unused]: the value `nodeSelector` is not used: no rendered pod has `disk=ssd`
        at nodeSelector
        help: the chart reads `agent.nodeSelector` and `server.nodeSelector`; move it there
        ");
    }

    #[test]
    fn a_policy_can_deny_it() {
        let report = alone().under("rules: {chart-value-unused: deny}").values_report(selector_at_the_top());
        assert!(report.starts_with("deny[chart-value-unused]"), "{report}");
    }
}
