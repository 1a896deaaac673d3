//! The output of `berth explain`.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::{Row, text, write_table};
use crate::analysis::explain::{Constraint, Explanation, PendingPod, ReachedGroup, Stored};
use crate::index::{NodeRef, Nodes};
use crate::model::{Reference, Unscheduled};
use crate::text::{Str, count, listed, printable, quoted};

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
    pub fn each(object: &Reference, explanations: Vec<Explanation>, rows: &[Row]) -> Vec<Self> {
        let is_alone = explanations.len() == 1;
        let mut explained = Vec::new();
        for (index, explanation) in explanations.into_iter().enumerate() {
            let rows = rows.iter().filter(|row| is_alone || row.pod.unwrap_or(0) == index).cloned().collect();
            explained.push(Self { object: object.clone(), explanation, rows });
        }
        explained
    }

    /// Like `each`, for an object of the cluster.
    pub fn each_of_stored(stored: Stored) -> Vec<Self> {
        let Stored { object, explanations, findings } = stored;
        let rows: Vec<Row> = findings.into_iter().map(|finding| Row::new(finding, object.clone(), None)).collect();
        Self::each(&object, explanations, &rows)
    }

    pub fn to_json(&self, nodes: &Nodes) -> Value {
        let explanation = &self.explanation;
        let each_node = nodes.in_order();
        json!({
            "object": self.object,
            "field": explanation.field,
            "pendingPod": explanation.pending,
            "constraints": explanation.constraints,
            "refusal": explanation.refusal,
            "feasibleNodes": nodes.names(&explanation.result.feasible),
            "schedulerMessage": explanation.scheduler_message,
            "preemptibleNodes": nodes.names(&explanation.preemptible),
            "pools": explanation.pools.offering,
            "unknownPools": explanation.pools.unknown,
            "poolObstacle": explanation.pools.obstacle,
            "nodeGroups": explanation.groups,
            "caveats": explanation.caveats,
            "notes": explanation.notes.iter().chain(&explanation.caveats).collect::<Vec<_>>(),
            "findings": self.rows,
            "nodes": each_node.map(|node| node_json(node, explanation)).collect::<Value>(),
        })
    }

    pub fn write_text(&self, nodes: &Nodes, colour: bool, out: &mut dyn Write) -> io::Result<()> {
        let explanation = &self.explanation;
        writeln!(out, "{}\n", printable(&format!("{} ({})", self.object, explanation.field)))?;
        write_constraints(&explanation.constraints, out)?;
        writeln!(out)?;
        if let Some(pod) = &explanation.pending {
            writeln!(out, "{}\n", printable(&describe_pending(pod)))?;
        }
        writeln!(out, "{}", printable(&self.headline(nodes)))?;
        for (reason, causes) in &explanation.causes {
            let total: usize = causes.iter().map(|cause| cause.nodes.len()).sum();
            writeln!(out, "  {total} {}", printable(&reason.to_string()))?;
            let rows: Vec<_> =
                causes.iter().map(|cause| [nodes.list_names(&cause.nodes), cause.description.clone()]).collect();
            write_table("      ", &rows, out)?;
        }
        for way_out in ways_out(explanation, nodes) {
            writeln!(out, "{}", printable(&way_out))?;
        }
        // Where a node fits, the headline has the caveats.
        let caveats = if explanation.result.feasible.is_empty() { explanation.caveats.as_slice() } else { &[] };
        for note in explanation.notes.iter().chain(caveats) {
            writeln!(out, "note: {}", printable(note))?;
        }
        write_groups(&explanation.groups, out)?;
        for finding in text::render_shown(&self.rows, colour) {
            writeln!(out, "\n{finding}")?;
        }
        Ok(())
    }

    fn headline(&self, nodes: &Nodes) -> String {
        let Explanation { refusal, scheduler_message, result, caveats, pending, .. } = &self.explanation;
        if let Some(refusal) = refusal {
            return format!("The API server would refuse the pod: {refusal}.");
        }
        if !nodes.are_known() {
            return "Where it fits is not known.".into();
        }
        if let Some(message) = scheduler_message {
            return message.clone();
        }
        let mut doubts: Vec<&str> = caveats.iter().map(String::as_str).collect();
        if doubts.is_empty() && pending.as_ref().is_some_and(|pod| pod.condition.is_some()) {
            doubts.push("the scheduler has yet to try again, or knows something that Berth does not");
        }
        if self.rows.iter().any(Row::is_shown) {
            doubts.push("see the findings below");
        }
        let but = if doubts.is_empty() { String::new() } else { format!("; but {}", doubts.join("; and ")) };
        let feasible = &result.feasible;
        format!("Fits {} of {}: {}{but}", feasible.len(), count(nodes.all().len(), "node"), nodes.list_names(feasible))
    }
}

fn describe_pending(pod: &PendingPod) -> String {
    let lead = format!("Pod {} is Pending", pod.name);
    let Some(Unscheduled { reason, message, nominated_node }) = &pod.condition else {
        return format!("{lead}, and the scheduler has said nothing of it.");
    };
    let nominated =
        if nominated_node.is_empty() { String::new() } else { format!(" and nominated for {nominated_node}") };
    format!("{lead}{nominated}. Its own condition is {reason}: {message}")
}

/// How a pod that fits nowhere may get a node all the same, or why no pool helps.
fn ways_out(explanation: &Explanation, nodes: &Nodes) -> Vec<String> {
    let Explanation { preemptible, pools, result, .. } = explanation;
    let mut ways = Vec::new();
    if !preemptible.is_empty() {
        let choice = if preemptible.len() > 1 { "one of " } else { "" };
        ways.push(format!("It can preempt pods of lower priority on {choice}{}.", nodes.list_names(preemptible)));
    }
    if !result.feasible.is_empty() {
        return ways;
    }
    let names = |pools: &[Str]| listed(pools.iter().map(quoted));
    if !pools.offering.is_empty() {
        ways.push(format!("An autoscaler may add a node from the pool {}.", names(&pools.offering)));
    } else if !pools.unknown.is_empty() {
        ways.push(format!("Whether a node is added is not known: the pool {} cannot be read.", names(&pools.unknown)));
    }
    ways.extend(pools.obstacle.iter().map(|obstacle| format!("{obstacle}.")));
    ways
}

fn node_json(node: NodeRef<'_>, explanation: &Explanation) -> Value {
    let Explanation { result, refusal, causes, .. } = explanation;
    let rejecting = result.rejected.iter().filter(|(_, rejected)| rejected.contains(node.id));
    let of_every_node = refusal.iter().chain(&result.refusal).cloned();
    let reasons: Vec<String> = rejecting.map(|(reason, _)| reason.to_string()).chain(of_every_node).collect();
    let applying =
        causes.values().flatten().filter(|cause| cause.nodes.contains(node.id) && !cause.description.is_empty());
    let causes: Vec<&str> = applying.map(|cause| cause.description.as_str()).collect();
    json!({"name": node.name(), "feasible": result.feasible.contains(node.id), "reasons": reasons, "causes": causes})
}

fn write_groups(groups: &[ReachedGroup], out: &mut dyn Write) -> io::Result<()> {
    if groups.is_empty() {
        return Ok(());
    }
    let mut rows = vec![["NODE GROUP", "CAN REACH", "POLICY"].map(String::from)];
    for ReachedGroup { name, allowed, required, certain, nodes, pool } in groups {
        let place = match (nodes, pool) {
            (0, Some(pool)) => format!("the pool {}", quoted(pool)),
            (0, None) => "its nodes, none known".into(),
            (nodes, _) => count(*nodes, "node"),
        };
        let standing = match allowed {
            Some(false) => "not allowed",
            _ if *required => "required",
            Some(true) => "allowed",
            None => "",
        };
        rows.push([name.to_string(), if *certain { place } else { format!("perhaps {place}") }, standing.into()]);
    }
    writeln!(out)?;
    write_table("", &rows, out)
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
