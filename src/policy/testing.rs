//! The format of a `PolicyTest` file.

use std::path::PathBuf;

use jiff::civil::Date;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::layers::refuse_duplicates;
use super::schema::{ApiVersion, Metadata};
use super::values::Parsed;
use super::{Action, Vocabulary};
use crate::syntax::{FieldPath, SyntaxError, Tree, read_strict};
use crate::text::{Str, unknown_name};

#[derive(Deserialize)]
enum TestKind {
    PolicyTest,
}

#[derive(Deserialize)]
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
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TestSpec {
    pub policies: Vec<PathBuf>,
    pub cluster: Vec<PathBuf>,
    pub cases: Vec<TestCase>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct TestCase {
    pub name: String,
    pub manifest: Option<PathBuf>,
    /// Read from the tree, as any manifest is.
    #[serde(rename = "object")]
    _object: IgnoredAny,
    #[serde(rename = "as")]
    pub requester: Requester,
    pub namespace: Option<String>,
    pub now: Option<Parsed<Date>>,
    pub as_update: bool,
    pub expect: Expect,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Requester {
    pub user: Str,
    pub groups: Vec<Str>,
}

/// Rule ids. Each list that is given must match exactly.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    deny: Option<Vec<String>>,
    warn: Option<Vec<String>>,
    audit: Option<Vec<String>>,
}

impl Expect {
    pub fn lists(&self) -> impl Iterator<Item = (Action, &[String])> {
        let lists = [(Action::Deny, &self.deny), (Action::Warn, &self.warn), (Action::Audit, &self.audit)];
        lists.into_iter().filter_map(|(action, rules)| Some((action, rules.as_deref()?)))
    }
}

impl TestFile {
    pub fn case_path(index: usize) -> FieldPath {
        FieldPath::of("spec.cases").index(index)
    }

    /// `None` for a document that is not meant as a test.
    pub fn read(tree: &Tree, vocabulary: &Vocabulary) -> Result<Option<Self>, SyntaxError> {
        let is_ours = tree.text_at("apiVersion").is_some_and(|version| version.starts_with("berth"));
        if tree.text_at("kind") != Some("PolicyTest") && !(is_ours && tree.at(&FieldPath::of("spec.cases")).is_some()) {
            return Ok(None);
        }
        refuse_duplicates(tree)?;
        let test: Self = read_strict(tree)?;
        let fault = |path: FieldPath, message: String| Err(SyntaxError::new(tree.locate(&path).start, message));
        if test.spec.cases.is_empty() {
            return fault(FieldPath::of("spec.cases"), "the test has no cases".into());
        }
        for (index, case) in test.spec.cases.iter().enumerate() {
            let expect = Self::case_path(index).field("expect");
            if case.expect.lists().next().is_none() {
                return fault(
                    expect,
                    "the case expects nothing, so it cannot fail; give `deny`, `warn` or `audit`".into(),
                );
            }
            for (action, rules) in case.expect.lists() {
                if let Some((at, id)) =
                    rules.iter().enumerate().find(|(_, id)| !vocabulary.rules.contains(&id.as_str()))
                {
                    return fault(
                        expect.field(action.name()).index(at),
                        unknown_name("rule", id, vocabulary.rules.iter().copied()),
                    );
                }
            }
        }
        Ok(Some(test))
    }
}
