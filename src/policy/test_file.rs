//! The format of a `PolicyTest` file.

use std::path::PathBuf;

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::misplaced_keys::read_placed;
use super::refusals::{Invalid, invalid, refuse_duplicates};
use super::schema::{ApiVersion, Metadata};
use super::values::Parsed;
use super::{Action, Registry};
use crate::syntax::{FieldPath, SyntaxError, Tree};
use crate::text::{Str, unknown_name};

#[derive(Deserialize, JsonSchema)]
enum TestKind {
    PolicyTest,
}

/// One `kind: PolicyTest` document.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TestFile {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: TestKind,
    #[serde(default)]
    pub metadata: Metadata,
    pub spec: TestSpec,
}

/// Paths are relative to the file.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TestSpec {
    pub policies: Vec<PathBuf>,
    pub cluster: Vec<PathBuf>,
    pub cases: Vec<TestCase>,
}

/// Objects, and the findings that they should get.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct TestCase {
    pub name: String,
    pub manifest: Option<PathBuf>,
    /// Read from the tree, as any manifest is.
    #[serde(rename = "object")]
    #[schemars(with = "serde_json::Value")]
    _object: IgnoredAny,
    #[serde(rename = "as")]
    pub requester: Requester,
    pub namespace: Option<String>,
    pub now: Option<Parsed<Date>>,
    pub as_update: bool,
    pub expect: Expect,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Requester {
    #[schemars(with = "String")]
    pub user: Str,
    #[schemars(with = "Vec<String>")]
    pub groups: Vec<Str>,
}

/// Rule ids. Each list that is given must match exactly.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    deny: Option<Vec<String>>,
    warn: Option<Vec<String>>,
    audit: Option<Vec<String>>,
}

impl Expect {
    /// Each list that is given, with its action.
    pub fn lists(&self) -> impl Iterator<Item = (Action, &[String])> {
        let lists = [(Action::Deny, &self.deny), (Action::Warn, &self.warn), (Action::Audit, &self.audit)];
        lists.into_iter().filter_map(|(action, rules)| Some((action, rules.as_deref()?)))
    }
}

impl TestFile {
    /// Where a case stands in its document.
    pub fn case_path(index: usize) -> FieldPath {
        FieldPath::of("spec.cases").index(index)
    }

    /// `None` for a document that is not meant as a test.
    pub fn read(tree: &Tree) -> Result<Option<Self>, SyntaxError> {
        let is_ours = tree.text_at("apiVersion").is_some_and(|version| version.starts_with("berth"));
        if tree.text_at("kind") != Some("PolicyTest") && !(is_ours && tree.at(&FieldPath::of("spec.cases")).is_some()) {
            return Ok(None);
        }
        refuse_duplicates(tree)?;
        let test: Self = read_placed(tree, || schemars::schema_for!(Self).to_value())?;
        test.check().map_err(|invalid| invalid.in_file(tree))?;
        Ok(Some(test))
    }

    fn check(&self) -> Result<(), Invalid> {
        if self.spec.cases.is_empty() {
            return invalid(FieldPath::of("spec.cases"), "the test has no cases");
        }
        for (index, case) in self.spec.cases.iter().enumerate() {
            let expect = Self::case_path(index).field("expect");
            if case.expect.lists().next().is_none() {
                return invalid(expect, "the case expects nothing, so it cannot fail; give `deny`, `warn` or `audit`");
            }
        }
        Ok(())
    }

    /// Refuses an expectation of a rule that the test's policy does not have. The test was read from `tree`.
    pub fn check_ids(&self, rules: &Registry, tree: &Tree) -> Result<(), SyntaxError> {
        for (index, case) in self.spec.cases.iter().enumerate() {
            for (action, ids) in case.expect.lists() {
                if let Some((at, id)) = ids.iter().enumerate().find(|(_, id)| rules.find(id).is_none()) {
                    let path = Self::case_path(index).field("expect").field(action.name()).index(at);
                    return Err(SyntaxError::new(tree.locate(&path).start, unknown_name("rule", id, rules.ids())));
                }
            }
        }
        Ok(())
    }
}
