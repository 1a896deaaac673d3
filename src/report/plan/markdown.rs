//! A plan as a comment for a pull request.

use super::{Edit, Of, PlanReport, describe_outcome, describe_when};
use crate::analysis::plan::{Harm, PoolPlan};
use crate::report::Row;
use crate::report::markdown::literal;
use crate::text::{count, listed};

/// By this line a job finds the comment that it made before.
const MARKER: &str = "<!-- berth plan -->";
/// The bytes that each part may take. GitHub refuses a comment of more than 65,536 characters.
const FOR_WORKLOADS: usize = 32_000;
const FOR_FINDINGS: usize = 14_000;
const FOR_OTHER_PARTS: usize = 5_000;

pub(super) fn comment(plan: &PlanReport) -> String {
    let (words, _, summary) = plan.verdict();
    let workloads = "| workload | outcome | pods | when | why | caused by |\n|---|---|---|---|---|---|";
    let pools = "| pool | adds nodes | replaces | removes |\n|---|---|---|---|";
    let findings = "#### New findings\n\n| object | rule | action | finding |\n|---|---|---|---|";
    let item = |text: String| format!("- {}", literal(&text, 400));
    let parts = [
        format!("{MARKER}\n### Berth: what this change does\n\n**{words}**{summary}\n"),
        part(workloads, plan.workloads.iter().map(workload), FOR_WORKLOADS),
        part(pools, plan.pools.iter().map(pool), FOR_OTHER_PARTS),
        part(findings, plan.findings.shown().map(finding), FOR_FINDINGS),
        part("#### Errors\n", plan.findings.all_errors().iter().map(ToString::to_string).map(item), FOR_OTHER_PARTS),
        part("#### Notes\n", plan.all_notes(false).into_iter().map(item), FOR_OTHER_PARTS),
    ];
    parts.concat()
}

/// As many lines as fit, under their heading; nothing if there are none.
fn part(heading: &str, mut lines: impl Iterator<Item = String>, limit: usize) -> String {
    let mut text = String::new();
    while let Some(line) = lines.next() {
        if text.len() + line.len() > limit {
            text += &format!("\nAnd {}; `-o json` lists all.\n", count(1 + lines.count(), "more line"));
            break;
        }
        text += &format!("{line}\n");
    }
    if text.is_empty() { text } else { format!("\n{heading}\n{text}") }
}

fn workload(of: &Of<(Harm, Vec<Edit>)>) -> String {
    let (Harm { object, outcome, pods, when, reasons, .. }, edits) = &of.item;
    let causes = reasons.iter().map(|reason| literal(&reason.cause, 300));
    let remedy = reasons.iter().find(|reason| !reason.remedy.is_empty());
    let why: Vec<String> = causes.chain(remedy.map(|it| format!("Help: {}", literal(&it.remedy, 200)))).collect();
    format!(
        "| {} | **{}** | {pods} | {} | {} | {} |",
        literal(&of.named(object), 200),
        describe_outcome(*outcome),
        describe_when(*when),
        why.join("<br>"),
        listed(edits.iter().map(|edit| literal(&edit.describe(), 200))),
    )
}

fn pool(of: &Of<PoolPlan>) -> String {
    let PoolPlan { name, adds_nodes, replaces_nodes, removes_nodes } = &of.item;
    format!("| {} | {adds_nodes} | {replaces_nodes} | {removes_nodes} |", literal(&of.named(name), 200))
}

fn finding(row: &Row) -> String {
    let (object, message) = (literal(&format!("{}{}", row.object, row.place()), 200), literal(&row.message, 300));
    format!("| {object} | `{}` | {} | {message} |", row.rule, row.action.name())
}
