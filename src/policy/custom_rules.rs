//! Checks and compiles a policy's `customRules`.

use strum::VariantArray;

use super::refusals::{Invalid, invalid, refuse_empty_keys};
use super::registry::{Definition, RuleEntry, Topic};
use super::schema::{CustomRuleSpec, Match};
use super::{Action, Input, SourceLocation, Subject, Vocabulary};
use crate::expression::{Condition, Mistake};
use crate::model::fields::Level;
use crate::model::{PodSpec, label};
use crate::syntax::{FieldPath, Position, Span, SyntaxError, Tree};
use crate::text::{did_you_mean, one_line, quoted};

/// Each one is a label of the metrics, and is asked of every pod.
pub(super) const MAX_RULES: usize = 256;
/// The webhook's answers and its audit annotations use these in the place of a rule's id.
const RESERVED_IDS: [&str; 4] = ["held-back", "limit", "mutations", "skipped"];

/// One of a policy's `customRules`, with all its layers merged.
#[derive(Debug)]
pub struct CustomRule {
    matching: Match,
    pub condition: Condition,
    /// What the condition reads, in the order of its text.
    pub inputs: Vec<Input>,
    /// The condition as it was written.
    pub require: String,
    pub message: String,
    pub hint: Option<String>,
    pub field: Option<String>,
    /// Where `require` is written.
    pub origin: SourceLocation,
}

impl CustomRule {
    /// The `field` that stands for the workload's own, and for none of the pod spec.
    pub const REPLICAS: &str = "replicas";

    /// Whether its `match` holds for one pod of an object; `None` if that cannot be told.
    pub fn applies_to(&self, subject: &Subject<'_>, spec: Option<&PodSpec>) -> Option<bool> {
        self.matching.holds_for_pod(subject, spec)
    }

    pub(super) fn matching(&self) -> &Match {
        &self.matching
    }
}

pub(super) fn rule_path(index: usize) -> FieldPath {
    FieldPath::of("spec.customRules").index(index)
}

/// What one layer can get wrong by itself, but for its expressions.
pub(super) fn check(rules: &[CustomRuleSpec], tree: &Tree, vocabulary: &Vocabulary) -> Result<(), Invalid> {
    if rules.len() > MAX_RULES {
        return invalid(rule_path(MAX_RULES), too_many());
    }
    for (index, rule) in rules.iter().enumerate() {
        let path = rule_path(index);
        refuse_empty_keys(path.clone(), tree)?;
        if rule.matching.is_some() {
            refuse_empty_keys(path.clone().field("match"), tree)?;
        }
        let Some(id) = &rule.id else { return invalid(path, "the key `id` is missing") };
        let is_repeated = rules.iter().take(index).any(|earlier| earlier.id == rule.id);
        if let Some(problem) = problem_of_id(id, is_repeated, vocabulary) {
            return invalid(path.field("id"), problem);
        }
        if let Some(problem) = rule.field.as_deref().and_then(problem_of_field) {
            return invalid(path.field("field"), problem);
        }
    }
    Ok(())
}

pub(super) fn too_many() -> String {
    format!("a policy can have at most {MAX_RULES} custom rules")
}

fn problem_of_id(id: &str, is_repeated: bool, vocabulary: &Vocabulary) -> Option<String> {
    let name = quoted(id);
    // The API server drops an audit annotation whose key is anything else.
    if id.is_empty() || !label::is_value(id) {
        Some(format!("{name} is no id for a rule; use up to 63 letters, digits, `-`, `_` or `.`"))
    } else if vocabulary.rules.find(id).is_some() {
        Some(format!("{name} is a built-in rule; choose another id, or set its action under `rules`"))
    } else if vocabulary.mutations.contains(&id) || RESERVED_IDS.contains(&id) {
        Some(format!("Berth uses the id {name} itself; choose another"))
    } else {
        is_repeated.then(|| format!("there are two rules called {name}"))
    }
}

fn problem_of_field(field: &str) -> Option<String> {
    let known = Level::at(&[]).map(|level| level.fields).unwrap_or_default();
    let first = field.split('.').next().unwrap_or_default();
    if field == CustomRule::REPLICAS || known.contains(&first) {
        return None;
    }
    let last = field.rsplit('.').next().unwrap_or_default();
    let suggestion = did_you_mean(last, known.iter().copied().chain([CustomRule::REPLICAS]));
    Some(format!("{} is no field of a pod spec{suggestion}", quoted(field)))
}

/// Compiles a `require`, which stands at `span` in the text of its file.
pub(super) fn compile(id: &str, require: &str, span: Span, text: &str) -> Result<Condition, SyntaxError> {
    Condition::compile(require, &Input::declarations()).map_err(|Mistake { message, word }| {
        let at = word.and_then(|word| find_word(&word, span, text)).unwrap_or(span.start);
        SyntaxError::new(at, format!("in the `require` of {}: {message}", quoted(id)))
    })
}

/// YAML folds and unescapes a string, so a position in the expression is none in the file.
fn find_word(word: &str, Span { start, end }: Span, text: &str) -> Option<Position> {
    let is_a_letter = |c: char| c.is_alphanumeric() || c == '_';
    for (line, number) in text.lines().zip(1..=end.line).skip(start.line.saturating_sub(1) as usize) {
        for (offset, _) in line.match_indices(word) {
            let (before, rest) = line.split_at(offset);
            let at = Position { line: number, column: before.chars().count() as u32 + 1 };
            let is_whole = !before.ends_with(is_a_letter) && !rest[word.len()..].starts_with(is_a_letter);
            if is_whole && (at.line > start.line || at.column >= start.column) {
                return Some(at);
            }
        }
    }
    None
}

/// The entry of a rule whose layers have been merged. `compiled` is its last `require`.
pub(super) fn entry(
    written: &CustomRuleSpec,
    position: usize,
    compiled: Option<(Condition, SourceLocation)>,
) -> Result<RuleEntry, String> {
    let id = written.id.as_deref().unwrap_or_default();
    let lacks = |key: &str| format!("the custom rule {} has no `{key}`, in any layer", quoted(id));
    let text = |text: &Option<String>| text.as_deref().map(one_line).filter(|text| !text.is_empty());
    let (condition, origin) = compiled.ok_or_else(|| lacks("require"))?;
    let input_named = |name: &&str| Input::VARIANTS.iter().copied().find(|input| input.name() == *name);
    let rule = CustomRule {
        matching: written.matching.clone().unwrap_or_default(),
        inputs: condition.reads.names.iter().filter_map(input_named).collect(),
        condition,
        require: text(&written.require).unwrap_or_default(),
        message: text(&written.message).ok_or_else(|| lacks("message"))?,
        hint: text(&written.hint),
        field: written.field.clone(),
        origin,
    };
    Ok(RuleEntry {
        id: id.into(),
        position,
        summary: format!("a pod does not meet {}", quoted(&rule.require)).into(),
        topic: Topic::Custom,
        default: written.action.unwrap_or(Action::Warn),
        for_daemonsets: None,
        follows: &[],
        is_followed: false,
        definition: Definition::Custom(Box::new(rule)),
    })
}
