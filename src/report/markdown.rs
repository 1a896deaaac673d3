//! A report on findings as Markdown, with one table for each group; and users' text in any Markdown.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::groups::{Group, GroupBy};
use super::{Report, text};
use crate::policy::Action;
use crate::text::{clip, printable};

const MAX_NAME_CHARS: usize = 400;
const MAX_TEXT_CHARS: usize = 1_200;

pub(super) fn write(report: &Report, fail_on: Action, verbose: bool, out: &mut dyn Write) -> io::Result<()> {
    let (word, _) = text::verdict(report, fail_on);
    writeln!(out, "## Berth: findings\n\n**{word}** {}", text::summary(report, verbose))?;
    let mut groups = report.groups();
    groups.retain(|group| !group.shown.is_empty());
    if groups.len() > 1 {
        let heading = literal(report.grouped_by.as_ref().map_or("namespace", GroupBy::heading), MAX_NAME_CHARS);
        writeln!(out, "\n| {heading} | deny | warn |\n|---|---|---|")?;
        for Group { name, deny, warn, .. } in &groups {
            writeln!(out, "| {} | {deny} | {warn} |", literal(name, MAX_NAME_CHARS))?;
        }
    }
    for group in groups {
        write_group(group, out)?;
    }
    write_items("Errors", report.all_errors().iter().map(ToString::to_string).collect(), out)?;
    write_items("Notes", text::notes(report, verbose).into_iter().chain(report.coverage.summary()).collect(), out)
}

fn write_group(Group { name, mut shown, .. }: Group<'_>, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\n### {}\n", literal(name, MAX_NAME_CHARS))?;
    writeln!(out, "| object | rule | action | finding | help |\n|---|---|---|---|---|")?;
    shown.sort_by_key(|row| Reverse(row.action));
    for row in shown {
        let object = literal(&format!("{}{}", row.object, row.place()), MAX_NAME_CHARS);
        let (message, hint) = (literal(&row.message, MAX_TEXT_CHARS), literal(&row.hint, MAX_TEXT_CHARS));
        writeln!(out, "| {object} | `{}` | {} | {message} | {hint} |", row.rule, row.action.name())?;
    }
    Ok(())
}

fn write_items(heading: &str, items: Vec<String>, out: &mut dyn Write) -> io::Result<()> {
    if !items.is_empty() {
        writeln!(out, "\n### {heading}\n")?;
    }
    items.iter().try_for_each(|item| writeln!(out, "- {}", literal(item, MAX_TEXT_CHARS)))
}

/// A code span, inside which links, mentions and HTML stay text. Only a backtick or a bar could end it.
pub(super) fn literal(text: &str, limit: usize) -> String {
    format!("`{}`", printable(&clip(text, limit)).replace('`', "'").replace('|', "\\|").replace('<', "‹"))
}
