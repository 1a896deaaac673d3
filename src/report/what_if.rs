//! The output of `berth what-if`.

use std::io::{self, Write};

use super::write_wrapped;
use crate::analysis::what_if::{Impact, Outcome, Remark, Scenario};
use crate::text::{count, listed};

/// `happening` ends each scenario's heading, such as "lost".
pub fn write_scenarios(scenarios: &[Scenario], happening: &str, out: &mut dyn Write) -> io::Result<()> {
    for Scenario { name, nodes, control_plane_lost, workloads, notes } in scenarios {
        let control_plane = if *control_plane_lost { "the control plane is lost; " } else { "" };
        let lead = format!("{name} ({} {happening})", count(nodes.len(), "node"));
        write_wrapped("", &format!("{lead}: {control_plane}{}", tally(workloads)), out)?;
        for note in notes {
            write_wrapped("  ", &format!("note: {note}"), out)?;
        }
        for same in workloads.chunk_by(|one, next| heading(one) == heading(next)) {
            writeln!(out, "\n  {}", same.first().map_or("", heading))?;
            for impact in same {
                write_impact(impact, out)?;
            }
        }
        writeln!(out)?;
    }
    write_wrapped("", super::drain::CAVEAT, out)
}

/// "1 down, 2 degraded and 7 recover".
fn tally(workloads: &[Impact]) -> String {
    let describe = |same: &[Impact]| {
        let first = same.first()?;
        let state = match first.outcome {
            Outcome::Down => "down",
            Outcome::Degraded => "degraded",
            Outcome::CannotRestart => "cannot restart",
            Outcome::LosesData if same.len() == 1 => "loses data",
            Outcome::LosesData => "lose data",
            Outcome::Unknown => "unknown",
            Outcome::Recovers if same.len() == 1 => "recovers",
            Outcome::Recovers => "recover",
        };
        Some(format!("{} {state}", same.len()))
    };
    let parts = workloads.chunk_by(|one, next| heading(one) == heading(next)).filter_map(describe);
    if workloads.is_empty() { "no workload is affected".into() } else { listed(parts) }
}

fn heading(impact: &Impact) -> &'static str {
    match impact.outcome {
        Outcome::Down => "Down",
        Outcome::Degraded => "Degraded",
        Outcome::CannotRestart => "Cannot restart",
        Outcome::LosesData => "Loses data",
        Outcome::Unknown => "Unknown",
        Outcome::Recovers => "Recovers",
    }
}

fn write_impact(impact: &Impact, out: &mut dyn Write) -> io::Result<()> {
    let Impact { object, running, surviving, replaced, stranded, outcome, reasons, .. } = impact;
    let numbers = match outcome {
        _ if *running == 0 => "no pod now".into(),
        Outcome::Down | Outcome::Degraded => format!("{} of {running} left", surviving + replaced),
        Outcome::CannotRestart => format!("{stranded} of {running} could not start again"),
        Outcome::LosesData | Outcome::Unknown if *replaced == 0 => format!("{running} running"),
        Outcome::Unknown => format!("{replaced} of {running} to replace"),
        Outcome::LosesData | Outcome::Recovers => format!("{replaced} of {running} replaced"),
    };
    let lead = format!("{}/{}: {numbers}", object.namespace, object.name);
    if reasons.is_empty() {
        return write_wrapped("    ", &lead, out);
    }
    for (index, Remark { cause, remedy }) in reasons.iter().enumerate() {
        match index {
            0 => write_wrapped("    ", &format!("{lead}, {cause}"), out)?,
            _ => write_wrapped("      ", &format!("also: {cause}"), out)?,
        }
        write_wrapped("      ", &format!("help: {remedy}"), out)?;
    }
    Ok(())
}
