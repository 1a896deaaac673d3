//! The output of `berth explain`.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::{Row, text, write_table};
use crate::analysis::explain::Explanation;
use crate::model::Reference;
use crate::placement::Nodes;
use crate::policy::Action;
use crate::text::{count, printable};

const MAX_CONSTRAINTS: usize = 40;

pub fn to_json(object: &Reference, explanation: &Explanation, rows: &[Row], nodes: &Nodes) -> Value {
    let outcome = &explanation.outcome;
    let node = |name: &str| {
        let id = nodes.find(name).map(|node| node.id).unwrap_or_default();
        let reasons = outcome.rejected.iter().filter(|(_, set)| set.contains(id)).map(|(reason, _)| reason.to_string());
        json!({"name": name, "feasible": outcome.feasible.contains(id), "reasons": reasons.chain(outcome.refusal.clone()).collect::<Value>()})
    };
    json!({
        "object": object,
        "field": explanation.field,
        "constraints": explanation.constraints.iter().map(|(what, from)| json!({"requires": what, "from": from})).collect::<Value>(),
        "feasibleNodes": nodes.names(&outcome.feasible),
        "schedulerMessage": explanation.scheduler_message,
        "notes": explanation.notes,
        "findings": rows,
        "nodes": nodes.names(nodes.all()).into_iter().map(node).collect::<Value>(),
    })
}

pub fn write(
    object: &Reference,
    explanation: &Explanation,
    rows: &[Row],
    nodes: &Nodes,
    colour: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let Explanation { constraints, outcome, .. } = explanation;
    writeln!(out, "{}\n", printable(&format!("{object} ({})", explanation.field)))?;
    if constraints.is_empty() {
        writeln!(out, "No constraints: any node without a taint will do.")?;
    } else {
        let shown = constraints.iter().take(MAX_CONSTRAINTS).map(|(what, from)| [what.clone(), from.clone()]);
        let more = (constraints.len() > MAX_CONSTRAINTS)
            .then(|| [format!("and {} more", constraints.len() - MAX_CONSTRAINTS), String::new()]);
        write_table(
            "",
            &[["CONSTRAINT".into(), "FROM".into()]].into_iter().chain(shown).chain(more).collect::<Vec<_>>(),
            out,
        )?;
    }
    let headline = match &explanation.scheduler_message {
        _ if !nodes.are_known() => "Where it fits is not known.".into(),
        Some(message) => message.clone(),
        None => format!(
            "Fits {} of {}: {}",
            outcome.feasible.len(),
            count(nodes.all().len(), "node"),
            nodes.describe(&outcome.feasible)
        ),
    };
    writeln!(out, "\n{}", printable(&headline))?;
    for (reason, details) in &explanation.details {
        writeln!(
            out,
            "  {} {}",
            details.iter().map(|(_, set)| set.len()).sum::<usize>(),
            printable(&reason.to_string())
        )?;
        write_table(
            "      ",
            &details.iter().map(|(cause, set)| [nodes.describe(set), cause.clone()]).collect::<Vec<_>>(),
            out,
        )?;
    }
    explanation.notes.iter().try_for_each(|note| writeln!(out, "note: {}", printable(note)))?;
    rows.iter()
        .filter(|row| row.action >= Action::Warn)
        .try_for_each(|row| writeln!(out, "\n{}", text::render(row, colour)))
}
