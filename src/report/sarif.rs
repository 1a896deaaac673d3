//! SARIF 2.1.0, for code scanning.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::rules::{explanation_of, rule_page};
use super::{NO_FILE, Report, Repository, Row};
use crate::input::FileError;
use crate::manifest::Location;
use crate::policy::{Action, Definition, Registry, RuleEntry};
use crate::syntax::Span;
use crate::text::printable;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub(super) fn log(report: &Report, repository: &Repository) -> Value {
    let notifications: Vec<Value> = report.all_errors().iter().map(|error| notification(error, repository)).collect();
    let driver = json!({
        "name": "berth",
        "version": env!("CARGO_PKG_VERSION"),
        "rules": report.rules.iter().map(|entry| rule(entry)).collect::<Value>(),
    });
    let invocation = json!({
        "executionSuccessful": notifications.is_empty(),
        "toolExecutionNotifications": notifications,
    });
    json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": driver},
            "invocations": [invocation],
            "columnKind": "unicodeCodePoints",
            "results": report.shown().map(|row| result(row, &report.rules, repository)).collect::<Value>(),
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

fn rule(rule: &RuleEntry) -> Value {
    let explanation = explanation_of(rule);
    let (short, full) = match &rule.definition {
        Definition::BuiltIn { .. } => (json!({"text": rule.summary}), json!({"text": explanation})),
        Definition::Custom(custom) => (message(&custom.message), message(&explanation)),
    };
    json!({
        "id": rule.id,
        "shortDescription": short,
        "fullDescription": full,
        "help": {"text": full["text"], "markdown": rule_page(rule)},
        "defaultConfiguration": {"level": level(rule.default), "enabled": rule.default != Action::Ignore},
    })
}

fn physical(file: &str, region: Option<Value>, repository: &Repository) -> Value {
    let uri = utf8_percent_encode(&repository.relative(file), RESERVED).to_string();
    let mut location = json!({"physicalLocation": {"artifactLocation": {"uri": uri}}});
    if let Some(region) = region {
        location["physicalLocation"]["region"] = region;
    }
    location
}

fn region(Span { start, end }: Span) -> Value {
    json!({"startLine": start.line, "startColumn": start.column, "endLine": end.line, "endColumn": end.column})
}

fn related_locations(at: &Location, repository: &Repository) -> Vec<Value> {
    let mut locations = Vec::new();
    for ((file, mark), id) in at.other_marks().zip(1..) {
        let mut location = physical(file, Some(region(mark.span)), repository);
        location["id"] = json!(id);
        location["message"] = message(&mark.label);
        locations.push(location);
    }
    locations
}

fn result(row: &Row, rules: &Registry, repository: &Repository) -> Value {
    let at = row.location.as_deref().filter(|at| at.is_a_file);
    let mut location = match at {
        Some(at) => physical(&at.file, Some(region(at.span)), repository),
        // GitHub refuses the whole upload if one result has no file.
        None => json!({"physicalLocation": {"artifactLocation": {"uri": NO_FILE}, "region": {"startLine": 1}}}),
    };
    location["logicalLocations"] =
        json!([{"fullyQualifiedName": printable(&row.object.to_string()), "kind": "resource"}]);
    json!({
        "ruleId": row.rule,
        "ruleIndex": rules.ids().position(|id| id == row.rule),
        "level": level(row.action),
        "message": message(&row.full_text()),
        "locations": [location],
        "relatedLocations": at.map(|at| related_locations(at, repository)).unwrap_or_default(),
    })
}

fn notification(error: &FileError, repository: &Repository) -> Value {
    let region = error.line.map(|line| json!({"startLine": line, "startColumn": error.column.unwrap_or(1)}));
    let locations: Value =
        error.is_in_a_file().then(|| physical(&error.file, region, repository)).into_iter().collect();
    json!({"level": "error", "message": message(&error.message), "locations": locations})
}
