//! The output of `berth explain`.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::{Row, text, write_table};
use crate::analysis::explain::{Constraint, Explanation};
use crate::index::{NodeRef, Nodes};
use crate::model::{Object, Reference};
use crate::scheduler::filters::FilterResult;
use crate::text::{count, printable};

const MAX_CONSTRAINTS: usize = 40;

/// The explanation of one pod or template, with the findings about it.
pub struct Explained {
    pub object: Reference,
    pub explanation: Explanation,
    pub rows: Vec<Row>,
}

impl Explained {
    /// Gives each pod template's explanation the findings about that template. The first also gets those about the
    /// whole object.
    pub fn each(object: &Object, explanations: Vec<Explanation>, rows: &[Row]) -> Vec<Self> {
        let mut explained = Vec::new();
        for (index, explanation) in explanations.into_iter().enumerate() {
            let rows = rows.iter().filter(|row| row.pod.unwrap_or(0) == index).cloned().collect();
            explained.push(Self { object: object.reference(), explanation, rows });
        }
        explained
    }

    pub fn to_json(&self, nodes: &Nodes) -> Value {
        let Explanation { field, constraints, notes, result, scheduler_message, .. } = &self.explanation;
        let each_node = nodes.names(nodes.all()).into_iter().filter_map(|name| nodes.find(name));
        json!({
            "object": self.object,
            "field": field,
            "constraints": constraints,
            "feasibleNodes": nodes.names(&result.feasible),
            "schedulerMessage": scheduler_message,
            "notes": notes,
            "findings": self.rows,
            "nodes": each_node.map(|node| node_json(node, result)).collect::<Value>(),
        })
    }

    pub fn write_text(&self, nodes: &Nodes, colour: bool, out: &mut dyn Write) -> io::Result<()> {
        let explanation = &self.explanation;
        writeln!(out, "{}\n", printable(&format!("{} ({})", self.object, explanation.field)))?;
        write_constraints(&explanation.constraints, out)?;
        writeln!(out, "\n{}", printable(&headline(explanation, nodes)))?;
        for (reason, causes) in &explanation.causes {
            let total: usize = causes.iter().map(|cause| cause.nodes.len()).sum();
            writeln!(out, "  {total} {}", printable(&reason.to_string()))?;
            let rows: Vec<_> =
                causes.iter().map(|cause| [nodes.describe(&cause.nodes), cause.description.clone()]).collect();
            write_table("      ", &rows, out)?;
        }
        for note in &explanation.notes {
            writeln!(out, "note: {}", printable(note))?;
        }
        for row in self.rows.iter().filter(|row| row.is_shown()) {
            writeln!(out, "\n{}", text::render(row, colour))?;
        }
        Ok(())
    }
}

fn node_json(node: NodeRef<'_>, result: &FilterResult) -> Value {
    let rejecting = result.rejected.iter().filter(|(_, rejected)| rejected.contains(node.id));
    let reasons: Vec<String> = rejecting.map(|(reason, _)| reason.to_string()).chain(result.refusal.clone()).collect();
    json!({"name": node.name(), "feasible": result.feasible.contains(node.id), "reasons": reasons})
}

fn write_constraints(constraints: &[Constraint], out: &mut dyn Write) -> io::Result<()> {
    if constraints.is_empty() {
        return writeln!(out, "No constraints: any node without a taint will do.");
    }
    let mut rows = vec![["CONSTRAINT", "FROM"].map(String::from)];
    for Constraint { requires, from } in constraints.iter().take(MAX_CONSTRAINTS) {
        rows.push([requires.clone(), from.clone()]);
    }
    if constraints.len() > MAX_CONSTRAINTS {
        rows.push([format!("and {} more", constraints.len() - MAX_CONSTRAINTS), String::new()]);
    }
    write_table("", &rows, out)
}

fn headline(explanation: &Explanation, nodes: &Nodes) -> String {
    if !nodes.are_known() {
        return "Where it fits is not known.".into();
    }
    if let Some(message) = &explanation.scheduler_message {
        return message.clone();
    }
    let feasible = &explanation.result.feasible;
    format!("Fits {} of {}: {}", feasible.len(), count(nodes.all().len(), "node"), nodes.describe(feasible))
}
