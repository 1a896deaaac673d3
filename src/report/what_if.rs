//! The output of `berth what-if`.

use std::collections::BTreeMap;
use std::io;

use foldhash::HashSet;

use super::drain::CAVEAT;
use super::screen::GAP;
use super::{Paragraph, Screen, TableRow, Tone, short_names};
use crate::analysis::what_if::{Impact, Outcome, Remark, Scenario};
use crate::model::Reference;
use crate::text::count;

/// With more scenarios than this, each gets a row instead of a column.
const MAX_COLUMNS: usize = 12;
/// Without --verbose, workloads that recover are listed only up to this many rows.
const MAX_ROWS: usize = 12;
/// The widest text of a cell in the grid.
const CELL_WIDTH: usize = "no restart".len();

/// For one event. `happening` says what becomes of its nodes, such as "lost".
pub fn write_one(scenario: &Scenario, happening: &str, screen: &mut Screen<'_>) -> io::Result<()> {
    let Scenario { name, nodes, workloads, .. } = scenario;
    let event = format!(" With {} {happening} ({name}): {}.", count(nodes.len(), "node"), tally(scenario));
    let (verdict, tone) = verdict(std::slice::from_ref(scenario));
    screen.verdict(&verdict, tone, &event)?;

    let name_of = short_names(workloads.iter().map(|impact| &impact.object).collect());
    let shown = rows_to_show(workloads.iter().map(|impact| impact.outcome), screen);
    let mut rows = vec![TableRow::headings(&["WORKLOAD", "OUTCOME", "PODS"], "WHY")];
    for impact in workloads.iter().take(shown) {
        let outcome = (impact.outcome.to_string().replace('-', " "), tone_of(impact.outcome));
        let cells = [(name_of(&impact.object), Tone::Plain), outcome, (numbers(impact), Tone::Plain)];
        rows.push(TableRow::new(cells, reasons(&impact.reasons, screen)));
    }
    screen.table(&rows)?;
    write_closing(std::slice::from_ref(scenario), workloads.len() - shown, screen)
}

/// For `--lose-each`: a grid of the workloads by the values of `key`, and then the causes.
pub fn write_each(scenarios: &[Scenario], key: &str, screen: &mut Screen<'_>) -> io::Result<()> {
    let harmful = scenarios.iter().filter(|scenario| !scenario.is_harmless()).count();
    let (verdict, tone) = verdict(scenarios);
    let summary = format!(" Harm in {harmful} of {}, one for each {key}.", count(scenarios.len(), "scenario"));
    screen.verdict(&verdict, tone, &summary)?;

    let mut by_workload: BTreeMap<&Reference, Vec<(usize, &Impact)>> = BTreeMap::new();
    for (column, scenario) in scenarios.iter().enumerate() {
        for impact in &scenario.workloads {
            by_workload.entry(&impact.object).or_default().push((column, impact));
        }
    }
    let mut workloads: Vec<Workload<'_>> =
        by_workload.into_iter().map(|(object, impacts)| Workload { object, impacts }).collect();
    workloads.sort_by_key(|workload| (workload.worst(), &workload.object.namespace, &workload.object.name));
    let values: Vec<&str> =
        scenarios.iter().map(|one| one.name.split_once('=').map_or("", |(_, value)| value)).collect();
    let mut hidden = 0;
    if scenarios.len() > MAX_COLUMNS {
        write_scenario_rows(scenarios, &values, screen)?;
    } else {
        let shown = rows_to_show(workloads.iter().map(Workload::worst), screen);
        hidden = workloads.len() - shown;
        write_grid(&workloads[..shown], &values, screen)?;
    }
    write_causes(&workloads, &values, screen)?;
    write_closing(scenarios, hidden, screen)
}

/// What the scenarios do to one workload, each with the scenario's position.
struct Workload<'s> {
    object: &'s Reference,
    impacts: Vec<(usize, &'s Impact)>,
}

impl Workload<'_> {
    fn worst(&self) -> Outcome {
        self.impacts.iter().map(|(_, impact)| impact.outcome).min().unwrap_or(Outcome::Recovers)
    }

    fn cell(&self, column: usize) -> (String, Tone) {
        let Some((_, impact)) = self.impacts.iter().find(|(own, _)| *own == column) else {
            return ("ok".into(), Tone::Good);
        };
        let words = match impact.outcome {
            Outcome::Down => "DOWN".into(),
            Outcome::Degraded => format!("{} of {}", impact.surviving + impact.replaced, impact.running),
            Outcome::LosesData => "loses data".into(),
            Outcome::CannotRestart => "no restart".into(),
            Outcome::Unknown => "unknown".into(),
            Outcome::Recovers => "ok".into(),
        };
        (words, tone_of(impact.outcome))
    }
}

/// How many of these outcomes, which are sorted with the worst first, get a row.
fn rows_to_show(outcomes: impl ExactSizeIterator<Item = Outcome>, screen: &Screen<'_>) -> usize {
    if screen.look.verbose || outcomes.len() <= MAX_ROWS {
        return outcomes.len();
    }
    outcomes.filter(|outcome| *outcome != Outcome::Recovers).count()
}

/// Columns that do not fit side by side go into a further grid.
fn write_grid(workloads: &[Workload<'_>], values: &[&str], screen: &mut Screen<'_>) -> io::Result<()> {
    let name_of = short_names(workloads.iter().map(|workload| workload.object).collect());
    let names = workloads.iter().map(|workload| name_of(workload.object).len()).fold("WORKLOAD".len(), usize::max);
    let column = values.iter().map(|value| value.len()).fold(CELL_WIDTH, usize::max) + GAP.len();
    let side_by_side = (screen.look.width.saturating_sub(names) / column).max(1);
    for (part, headings) in values.chunks(side_by_side).enumerate() {
        let mut rows = vec![TableRow::headings(&[&["WORKLOAD"], headings].concat(), "")];
        for workload in workloads {
            let cells = (0..headings.len()).map(|column| workload.cell(part * side_by_side + column));
            rows.push(TableRow::new([(name_of(workload.object), Tone::Plain)].into_iter().chain(cells), Vec::new()));
        }
        screen.table(&rows)?;
    }
    Ok(())
}

fn write_scenario_rows(scenarios: &[Scenario], values: &[&str], screen: &mut Screen<'_>) -> io::Result<()> {
    let mut rows = vec![TableRow::headings(&["LOST"], "WORKLOADS")];
    for (scenario, value) in scenarios.iter().zip(values) {
        if screen.look.verbose || !scenario.is_harmless() {
            let (_, tone) = verdict(std::slice::from_ref(scenario));
            rows.push(TableRow::new([((*value).into(), tone)], vec![Paragraph::plain(tally(scenario))]));
        }
    }
    screen.table(&rows)
}

/// Each workload's reasons once, with the values whose loss gives them. Those for recovering need --verbose.
fn write_causes(workloads: &[Workload<'_>], values: &[&str], screen: &mut Screen<'_>) -> io::Result<()> {
    let name_of = short_names(workloads.iter().map(|workload| workload.object).collect());
    let mut rows = vec![TableRow::headings(&["WORKLOAD", "WITHOUT"], "WHY")];
    for Workload { object, impacts } in workloads {
        let mut alike: BTreeMap<(Outcome, &[Remark]), Vec<&str>> = BTreeMap::new();
        for (column, impact) in impacts {
            if !impact.reasons.is_empty() && (screen.look.verbose || impact.outcome != Outcome::Recovers) {
                alike.entry((impact.outcome, &impact.reasons)).or_default().extend(values.get(*column));
            }
        }
        for ((outcome, remarks), lost) in alike {
            let lost = match lost.as_slice() {
                [only] => (*only).into(),
                _ if lost.len() == values.len() => "any one".into(),
                _ => format!("{} or {} more", lost.first().unwrap_or(&""), lost.len().saturating_sub(1)),
            };
            rows.push(TableRow::new(
                [(name_of(object), Tone::Plain), (lost, tone_of(outcome))],
                reasons(remarks, screen),
            ));
        }
    }
    screen.table(&rows)
}

/// `hidden` workloads that recover have got no row.
fn write_closing(scenarios: &[Scenario], hidden: usize, screen: &mut Screen<'_>) -> io::Result<()> {
    if let Some(asking) = scenarios.iter().find(|scenario| scenario.changed_pools.is_some()) {
        let changed = scenarios.iter().filter_map(|scenario| scenario.changed_pools.as_ref()).flatten();
        super::pools::write(asking.pools_at_outset.iter().chain(changed), screen)?;
    }
    let mut notes = Vec::new();
    if hidden > 0 {
        notes.push(Paragraph::note(&format!("--verbose also lists the {} that recover", count(hidden, "workload"))));
    }
    for Scenario { name, notes: own, .. } in scenarios {
        let lead = if scenarios.len() > 1 { format!("without {name}: ") } else { String::new() };
        notes.extend(own.iter().map(|note| Paragraph::note(&format!("{lead}{note}"))));
    }
    notes.extend(screen.look.verbose.then(|| Paragraph::note(CAVEAT)));
    screen.closing(&notes)
}

/// The worst that any of the scenarios does.
fn verdict(scenarios: &[Scenario]) -> (String, Tone) {
    if scenarios.iter().any(|scenario| scenario.control_plane_lost) {
        return ("The control plane would be lost.".into(), Tone::Bad);
    }
    let impacts = || scenarios.iter().flat_map(|scenario| &scenario.workloads);
    let worst = impacts().map(|impact| impact.outcome).min().unwrap_or(Outcome::Recovers);
    let affected: HashSet<&Reference> =
        impacts().filter(|impact| impact.outcome == worst).map(|impact| &impact.object).collect();
    let workloads = count(affected.len(), "workload");
    let words = match worst {
        Outcome::Down => format!("{workloads} would go down."),
        Outcome::Degraded => format!("{workloads} would lose pods."),
        Outcome::LosesData => format!("{workloads} would lose data."),
        Outcome::CannotRestart => format!("{workloads} could not restart."),
        Outcome::Unknown => format!("For {workloads} the outcome is not known."),
        Outcome::Recovers => "No workload comes to harm.".into(),
    };
    (words, tone_of(worst))
}

fn tone_of(outcome: Outcome) -> Tone {
    match outcome {
        Outcome::Down | Outcome::LosesData => Tone::Bad,
        Outcome::Degraded | Outcome::CannotRestart | Outcome::Unknown => Tone::Warning,
        Outcome::Recovers => Tone::Good,
    }
}

/// "1 down, 2 degraded, 7 recover".
fn tally(scenario: &Scenario) -> String {
    let describe = |same: &[Impact]| {
        let state = match same.first()?.outcome {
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
    let parts: Vec<String> =
        scenario.workloads.chunk_by(|one, next| one.outcome == next.outcome).filter_map(describe).collect();
    if parts.is_empty() { "no workload is affected".into() } else { parts.join(", ") }
}

fn numbers(impact: &Impact) -> String {
    let Impact { running, surviving, replaced, stranded, outcome, .. } = impact;
    match outcome {
        _ if *running == 0 => "none now".into(),
        Outcome::Down | Outcome::Degraded => format!("{} of {running} left", surviving + replaced),
        Outcome::CannotRestart => format!("{stranded} of {running} stuck"),
        Outcome::LosesData | Outcome::Unknown if *replaced == 0 => format!("{running} running"),
        Outcome::Unknown | Outcome::LosesData | Outcome::Recovers => format!("{replaced} of {running} moved"),
    }
}

fn reasons(remarks: &[Remark], screen: &mut Screen<'_>) -> Vec<Paragraph> {
    let mut text = Vec::new();
    for Remark { cause, remedy } in remarks {
        text.push(Paragraph::plain(cause));
        text.extend(screen.help_once(remedy));
    }
    text
}
