//! What a change of policy does to the findings.

use std::io::{self, Write};

use foldhash::HashSet;
use serde::Serialize;

use super::markdown::literal;
use super::text::tone_of;
use super::{Paragraph, Row, Screen, TableRow, Tone};
use crate::policy::Action;
use crate::text::count;

/// A pull-request comment holds 65,536 characters.
const MAX_MARKDOWN_ROWS: usize = 40;

/// The findings that one policy gives and another does not.
#[derive(Serialize)]
pub struct Diff {
    pub added: Vec<Row>,
    pub removed: Vec<Row>,
}

/// Messages and hints may quote the policy, so they are no part of a finding's identity.
fn identity(row: &Row) -> impl Eq + std::hash::Hash {
    let line = row.location.as_ref().map(|at| (&at.file, at.span.start.line));
    (&row.rule, row.action, &row.object, &row.offending_values, line)
}

impl Diff {
    /// A finding whose action changes is both removed and added.
    pub fn between(old: &[Row], new: &[Row]) -> Self {
        let only_in = |these: &[Row], others: &[Row]| {
            let others: HashSet<_> = others.iter().map(identity).collect();
            these.iter().filter(|row| !others.contains(&identity(row))).cloned().collect()
        };
        Self { added: only_in(new, old), removed: only_in(old, new) }
    }

    /// Those that have any rows, each with its title.
    fn sections(&self) -> Vec<(&'static str, Vec<&Row>)> {
        let is_denial = |row: &&Row| row.action == Action::Deny;
        let (denied, warned): (Vec<&Row>, Vec<&Row>) = self.added.iter().partition(is_denial);
        let (allowed, quiet): (Vec<&Row>, Vec<&Row>) = self.removed.iter().partition(is_denial);
        let mut sections = vec![
            ("Newly denied", denied),
            ("Newly allowed", allowed),
            ("New warnings and audit findings", warned),
            ("Warnings and audit findings that go away", quiet),
        ];
        sections.retain(|(_, rows)| !rows.is_empty());
        sections
    }

    fn summary(&self) -> String {
        let denials = |rows: &[Row]| rows.iter().filter(|row| row.action == Action::Deny).count();
        if self.added.is_empty() && self.removed.is_empty() {
            return "No finding changes.".into();
        }
        format!("{}, {} lifted.", count(denials(&self.added), "new denial"), denials(&self.removed))
    }

    pub fn write_text(&self, screen: &mut Screen<'_>) -> io::Result<()> {
        let tone = self.added.iter().map(|row| tone_of(row.action)).max().unwrap_or(Tone::Good);
        screen.verdict(&self.summary(), tone, "")?;
        for (title, findings) in self.sections() {
            let mut rows = Vec::new();
            for row in &findings {
                let cells = [(format!("{}[{}]", row.action.name(), row.rule), tone_of(row.action))];
                let text = vec![Paragraph::plain(format!("{}{}: {}", row.object, row.place(), row.message))];
                let title = rows.is_empty().then(|| format!("{title} ({}):", findings.len()));
                rows.push(TableRow { title, ..TableRow::new(cells, text) });
            }
            screen.table(&rows)?;
        }
        Ok(())
    }

    /// For a pull-request comment.
    pub fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "### Berth: what this policy change does\n\n{}", self.summary())?;
        for (title, rows) in self.sections() {
            writeln!(
                out,
                "\n#### {title} ({})\n\n| object | rule | action | finding |\n|---|---|---|---|",
                rows.len()
            )?;
            for row in rows.iter().take(MAX_MARKDOWN_ROWS) {
                let object = literal(&format!("{}{}", row.object, row.place()), 120);
                writeln!(
                    out,
                    "| {object} | `{}` | {} | {} |",
                    row.rule,
                    row.action.name(),
                    literal(&row.message, 200)
                )?;
            }
            if rows.len() > MAX_MARKDOWN_ROWS {
                writeln!(out, "\nAnd {} more; `-o json` lists all.", rows.len() - MAX_MARKDOWN_ROWS)?;
            }
        }
        Ok(())
    }
}
