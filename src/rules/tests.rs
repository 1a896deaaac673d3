//! What must hold for every rule. Each rule's own cases are beside it, and `tests/cli` runs the pages' examples.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use super::all;
use crate::check::Page;

/// The Rust file of each rule, by the id that its name gives.
fn rule_files() -> BTreeMap<String, PathBuf> {
    let mut files = BTreeMap::new();
    for family in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/rules")).unwrap() {
        let family = family.unwrap().path();
        if family.ends_with("shared") || family.ends_with("custom") {
            continue;
        }
        for file in fs::read_dir(family).into_iter().flatten() {
            let path = file.unwrap().path();
            let name = path.file_name().unwrap().to_str().unwrap();
            if let Some(stem) = name.strip_suffix(".rs").filter(|stem| *stem != "mod") {
                files.insert(stem.replace('_', "-"), path.clone());
            }
        }
    }
    files
}

#[test]
fn every_rule_file_is_listed_once_under_its_own_name() {
    let mut listed: Vec<&str> = all().map(|rule| rule.id).collect();
    listed.sort_unstable();
    assert_eq!(listed, rule_files().keys().collect::<Vec<_>>());
}

#[test]
fn every_rule_has_a_test_that_shows_its_finding() {
    for (id, path) in rule_files() {
        let source = fs::read_to_string(path).unwrap();
        let (_, tests) = source.split_once("#[cfg(test)]").unwrap_or_default();
        let snapshots = tests.split("assert_snapshot!(").skip(1);
        let mut lines = snapshots.flat_map(|snapshot| snapshot.split("\");").next().unwrap().lines().map(str::trim));
        let is_its_finding =
            |line: &str| ["deny", "warn"].iter().any(|action| line.starts_with(&format!("{action}[{id}]: ")));
        assert!(lines.any(is_its_finding), "{id} needs a snapshot of `Scenario::report`");
    }
}

#[test]
fn every_page_has_an_explanation_and_two_examples() {
    for rule in all() {
        let page = Page::of(rule.page);
        assert!(page.explanation.ends_with('.'), "{} needs an explanation", rule.id);
        assert!(!page.bad.is_empty() && !page.good.is_empty(), "{} needs a bad and a good example", rule.id);
    }
}

#[test]
fn rules_follow_only_rules_that_exist() {
    for id in all().flat_map(|rule| rule.follows) {
        assert!(all().any(|rule| rule.id == *id), "{id}");
    }
}
