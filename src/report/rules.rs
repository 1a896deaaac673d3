//! The rule reference, generated from the rules.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::markdown::literal;
use super::text::tone_of;
use super::{Paragraph, Screen, TableRow, Tone, wrap};
use crate::admission::mutations::{MUTATIONS, Mutation};
use crate::check::Page;
use crate::policy::{Action, CustomRule, Definition, Policy, Registry, RuleEntry};
use crate::text::{count, printable, sentence};

const MAX_CHARS: usize = 2_000;

/// One rule's page, as Markdown.
pub fn rule_page(rule: &RuleEntry) -> String {
    let text = match &rule.definition {
        Definition::BuiltIn { page } => {
            let Page { explanation, examples, .. } = Page::of(page);
            format!("{explanation}\n\n{examples}")
        }
        Definition::Custom(custom) => custom_page(custom),
    };
    format!("## {}\n\nFires when {}. Default: {}.\n\n{text}", rule.id, markdown_summary(rule), rule.describe_default())
}

fn custom_page(rule: &CustomRule) -> String {
    let hint = rule.hint.iter().map(|hint| format!("\nHelp: {}\n", literal(hint, MAX_CHARS))).collect::<String>();
    let (message, origin) = (literal(&rule.message, MAX_CHARS), literal(&rule.origin.to_string(), MAX_CHARS));
    // The expression is on one line, so nothing in it can end the block.
    format!("It says: {message}\n{hint}\nIt requires, at {origin}:\n\n```cel\n{}\n```\n", printable(&rule.require))
}

/// That of a custom rule would quote the policy.
fn markdown_summary(rule: &RuleEntry) -> &str {
    match rule.definition {
        Definition::BuiltIn { .. } => &rule.summary,
        Definition::Custom(_) => "a pod does not meet what the policy requires",
    }
}

/// Why it matters and what to do.
pub fn explanation_of(rule: &RuleEntry) -> String {
    match &rule.definition {
        Definition::BuiltIn { page } => Page::of(page).explanation,
        Definition::Custom(custom) => {
            let parts: Vec<String> = [&custom.message].into_iter().chain(&custom.hint).map(|it| sentence(it)).collect();
            parts.join(" Help: ")
        }
    }
}

/// One mutation's page, as Markdown.
pub fn mutation_page(mutation: &Mutation, defaults: &Policy) -> String {
    let Mutation { id, summary, .. } = mutation;
    format!("## {id}\n\nThis mutation {summary}. Default: {}.\n", mutation_state(mutation, defaults))
}

/// All that a rule's page says.
pub fn rule_json(rule: &RuleEntry) -> Value {
    let page = if let Definition::BuiltIn { page } = rule.definition { Page::of(page) } else { Page::default() };
    let mut json = json!({
        "id": rule.id,
        "default": rule.default,
        "daemonSetDefault": rule.default_for(true),
        "topic": rule.topic,
        "summary": rule.summary,
        "explanation": explanation_of(rule),
        "bad": page.bad,
        "good": page.good,
        "examplePolicy": page.policy,
        "exampleCluster": page.cluster,
        "auditOnly": page.is_for_audit,
        "admissionOnly": page.is_for_admission,
        "renderOnly": page.is_for_chart,
    });
    if let Definition::Custom(custom) = &rule.definition {
        json["require"] = json!(custom.require);
        json["definedAt"] = json!(custom.origin.to_string());
    }
    json
}

/// `defaults` is the built-in policy, which says whether a mutation is on.
pub fn mutation_json(mutation: &Mutation, defaults: &Policy) -> Value {
    json!({"id": mutation.id, "default": defaults.spec.mutations.get(mutation.id), "summary": mutation.summary})
}

fn mutation_state(mutation: &Mutation, defaults: &Policy) -> &'static str {
    if defaults.spec.mutations.get(mutation.id) == Some(&true) { "on" } else { "off" }
}

/// One row for each rule and each mutation.
pub fn write_list(rules: &Registry, defaults: &Policy, screen: &mut Screen<'_>) -> io::Result<()> {
    let numbers = format!("{} and {}.", count(rules.iter().len(), "rule"), count(MUTATIONS.len(), "mutation"));
    screen.verdict(&numbers, Tone::Strong, " `berth rules ID` shows one, with a bad and a good example.")?;
    let mut rows = vec![TableRow::headings(&["RULE", "DEFAULT"], "FIRES WHEN")];
    for rule in rules.iter() {
        let tone = if rule.default >= Action::Warn { tone_of(rule.default) } else { Tone::Plain };
        let for_daemons = rule.for_daemonsets.map(|action| format!(" (for DaemonSets: {})", action.name()));
        let cells = [(rule.id.to_string(), Tone::Plain), (rule.default.name().into(), tone)];
        rows.push(TableRow::new(
            cells,
            vec![Paragraph::plain(rule.summary.to_string() + &for_daemons.unwrap_or_default())],
        ));
    }
    screen.table(&rows)?;
    let mut rows = vec![TableRow::headings(&["MUTATION", "DEFAULT"], "DOES")];
    for mutation in MUTATIONS {
        rows.push(TableRow::plain([mutation.id.into(), mutation_state(mutation, defaults).into()], mutation.summary));
    }
    screen.table(&rows)
}

/// A page for a terminal. Its examples stay as they are, so that they can be copied.
pub fn write_page(page: &str, screen: &mut Screen<'_>) -> io::Result<()> {
    let mut is_example = false;
    for line in page.lines() {
        is_example ^= line.starts_with("```");
        match line.strip_prefix("## ") {
            _ if is_example => screen.verbatim(line)?,
            Some(title) => screen.verdict(title, Tone::Strong, "")?,
            None => screen.verbatim(&wrap(line, screen.look.width, "").join("\n"))?,
        }
    }
    Ok(())
}

/// The whole of `docs/rules.md`.
pub fn write_reference(rules: &Registry, defaults: &Policy, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# Rules\n\n<!-- Generated by `berth rules -o markdown`. Edit src/rules instead. -->\n")?;
    writeln!(out, "| rule | default | fires when |\n|---|---|---|")?;
    for rule in rules.iter() {
        writeln!(out, "| [`{0}`](#{0}) | {1} | {2} |", rule.id, rule.describe_default(), markdown_summary(rule))?;
    }
    writeln!(out, "\n| mutation | default | does |\n|---|---|---|")?;
    for mutation in MUTATIONS {
        writeln!(out, "| `{}` | {} | {} |", mutation.id, mutation_state(mutation, defaults), mutation.summary)?;
    }
    for rule in rules.iter() {
        write!(out, "\n{}", rule_page(rule))?;
    }
    Ok(())
}
