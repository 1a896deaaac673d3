//! SARIF 2.1.0, for code scanning.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Report, Repository, Row, rules};
use crate::input::FileError;
use crate::policy::Action;
use crate::rules::{RULES, Rule};
use crate::syntax::Span;
use crate::text::printable;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub(super) fn log(report: &Report, repository: &Repository) -> Value {
    let notifications: Vec<Value> = report.errors.iter().map(|error| notification(error, repository)).collect();
    json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "berth", "version": env!("CARGO_PKG_VERSION"), "rules": RULES.iter().map(rule).collect::<Value>()}},
            "invocations": [{"executionSuccessful": notifications.is_empty(), "toolExecutionNotifications": notifications}],
            "columnKind": "unicodeCodePoints",
            "results": report.shown().map(|row| result(row, repository)).collect::<Value>(),
        }],
    })
}

fn level(action: Action) -> &'static str {
    match action {
        Action::Deny => "error",
        Action::Warn => "warning",
        Action::Audit | Action::Ignore => "note",
    }
}

/// In a SARIF message, brackets make links and braces make placeholders.
fn message(text: &str) -> Value {
    json!({"text": printable(text).replace("](", "]\\(").replace('{', "{{").replace('}', "}}")})
}

fn rule(rule: &Rule) -> Value {
    json!({
        "id": rule.id,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.explanation},
        "help": {"text": rule.explanation, "markdown": rules::page(rule)},
        "defaultConfiguration": {"level": level(rule.default), "enabled": rule.default != Action::Ignore},
    })
}

fn physical(file: &str, region: Option<Value>, repository: &Repository) -> Value {
    let uri = utf8_percent_encode(&repository.relative(file), RESERVED).to_string();
    let mut location = json!({"physicalLocation": {"artifactLocation": {"uri": uri}}});
    region.into_iter().for_each(|region| location["physicalLocation"]["region"] = region);
    location
}

fn region(Span { start, end }: Span) -> Option<Value> {
    Some(json!({"startLine": start.line, "startColumn": start.column, "endLine": end.line, "endColumn": end.column}))
}

fn result(row: &Row, repository: &Repository) -> Value {
    let at = row.location.as_deref();
    let mut location = at.map_or(json!({}), |at| physical(&at.file, region(at.span), repository));
    location["logicalLocations"] =
        json!([{"fullyQualifiedName": printable(&row.object.to_string()), "kind": "resource"}]);
    let related = at.into_iter().flat_map(|at| {
        at.marks.iter().enumerate().skip(1).map(|(id, (span, label))| {
            let mut related = physical(&at.file, region(*span), repository);
            (related["id"], related["message"]) = (json!(id), message(label));
            related
        })
    });
    json!({
        "ruleId": row.rule,
        "ruleIndex": RULES.iter().position(|rule| rule.id == row.rule),
        "level": level(row.action),
        "message": message(&row.full_text()),
        "locations": [location],
        "relatedLocations": related.collect::<Value>(),
    })
}

fn notification(error: &FileError, repository: &Repository) -> Value {
    let region = error.line.map(|line| json!({"startLine": line, "startColumn": error.column.unwrap_or(1)}));
    json!({"level": "error", "message": message(&error.message), "locations": [physical(&error.file, region, repository)]})
}
