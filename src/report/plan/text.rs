//! A plan for the terminal.

use std::io;

use super::{Edit, PlanReport, describe_outcome};
use crate::analysis::plan::{Operation, Outcome, PoolPlan, When};
use crate::report::text::write_findings;
use crate::report::{Paragraph, Screen, TableRow, Tone, short_names};
use crate::text::{count, listed};

/// Without --verbose, more workloads than this are counted.
const MAX_ROWS: usize = 50;

pub(super) fn write(plan: &PlanReport, screen: &mut Screen<'_>) -> io::Result<()> {
    let (words, tone, summary) = plan.verdict();
    screen.verdict(&words, tone, &summary)?;
    let shown = if screen.look.verbose { plan.workloads.len() } else { plan.workloads.len().min(MAX_ROWS) };
    write_workloads(plan, shown, screen)?;
    write_pools(plan, screen)?;
    if screen.look.verbose {
        write_changes(plan, screen)?;
    }
    write_findings(&plan.findings.rows, screen)?;
    for error in &plan.findings.errors {
        screen.closing(&[Paragraph::new("error:", Tone::Bad, format!(" {error}"))])?;
    }
    plan.findings.coverage.write_errors(screen)?;
    let mut notes = plan.all_notes(screen.look.verbose);
    if let hidden @ 1.. = plan.workloads.len() - shown {
        notes.insert(0, format!("--verbose lists {}", count(hidden, "more workload")));
    }
    screen.closing(&notes.iter().map(|note| Paragraph::note(note)).collect::<Vec<Paragraph>>())
}

fn write_workloads(plan: &PlanReport, shown: usize, screen: &mut Screen<'_>) -> io::Result<()> {
    let workloads = || plan.workloads.iter().take(shown);
    let name_of = short_names(workloads().map(|of| &of.item.0.object).collect());
    let mut rows = vec![TableRow::headings(&["WORKLOAD", "OUTCOME", "PODS", "WHEN"], "WHY")];
    for of in workloads() {
        let (harm, edits) = &of.item;
        let tone = if harm.outcome == Outcome::Unknown { Tone::Warning } else { Tone::Bad };
        let when = match harm.when {
            When::Now => "now",
            When::NextRestart => "next restart",
            When::NodeReplacement => "node replaced",
        };
        let cells = [
            (of.named(name_of(&harm.object)), Tone::Plain),
            (describe_outcome(harm.outcome), tone),
            (harm.pods.to_string(), Tone::Plain),
            (when.into(), Tone::Plain),
        ];
        let mut text: Vec<Paragraph> = harm.reasons.iter().map(|reason| Paragraph::plain(&reason.cause)).collect();
        text.push(Paragraph::new("caused by:", Tone::Strong, format!(" {}", listed(edits.iter().map(Edit::describe)))));
        text.extend(harm.reasons.iter().filter_map(|reason| screen.help_once(&reason.remedy)));
        rows.push(TableRow::new(cells, text));
    }
    screen.table(&rows)
}

fn write_pools(plan: &PlanReport, screen: &mut Screen<'_>) -> io::Result<()> {
    let mut rows = vec![TableRow::headings(&["POOL", "ADDS NODES", "REPLACES", "REMOVES"], "")];
    for of in &plan.pools {
        let PoolPlan { name, adds_nodes, replaces_nodes, removes_nodes } = &of.item;
        let [adds, replaces, removes] = [adds_nodes, replaces_nodes, removes_nodes].map(usize::to_string);
        rows.push(TableRow::plain([of.named(name), adds, replaces, removes], ""));
    }
    screen.table(&rows)
}

fn write_changes(plan: &PlanReport, screen: &mut Screen<'_>) -> io::Result<()> {
    let mut rows = vec![TableRow::headings(&["CHANGE"], "OBJECT")];
    for of in &plan.changes {
        let verb = match of.item.1 {
            Operation::Create => "create",
            Operation::Update => "update",
            Operation::Delete => "delete",
        };
        rows.push(TableRow::plain([verb.into()], &of.named(of.item.0.describe())));
    }
    screen.table(&rows)
}
