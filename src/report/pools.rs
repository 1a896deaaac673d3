//! Bars for how much of its limits each pool has used.

use std::collections::BTreeMap;
use std::io;

use super::screen::{Screen, TableRow, Tone};
use crate::analysis::PoolUsage;

const BAR_WIDTH: i128 = 20;
/// Without --verbose, only the fullest are shown.
const MAX_BARS: usize = 5;

/// Of several figures for one limit, it shows the highest.
pub(super) fn write<'u>(usage: impl Iterator<Item = &'u PoolUsage>, screen: &mut Screen<'_>) -> io::Result<()> {
    let mut sorted: Vec<&PoolUsage> = usage.collect();
    sorted.sort();
    let highest: BTreeMap<_, &PoolUsage> = sorted.into_iter().map(|one| ((&one.pool, &one.resource), one)).collect();
    let mut shown: Vec<&PoolUsage> = highest.into_values().collect();
    shown.sort_by_key(|usage| -filled(usage));
    shown.truncate(if screen.look.verbose { usize::MAX } else { MAX_BARS });
    let mut rows = vec![TableRow::headings(&["POOL", "LIMIT", "USED", ""], "")];
    for usage in shown {
        let PoolUsage { pool, resource, used, limit } = usage;
        let bar: String = (0..BAR_WIDTH).map(|cell| if cell < filled(usage) { '█' } else { '░' }).collect();
        let tone = if used >= limit { Tone::Bad } else { Tone::Good };
        let numbers = format!("{} of {}", used.shown_as(resource), limit.shown_as(resource));
        let cells =
            [(pool.to_string(), Tone::Plain), (resource.to_string(), Tone::Plain), (bar, tone), (numbers, Tone::Plain)];
        rows.push(TableRow::new(cells, Vec::new()));
    }
    screen.table(&rows)
}

/// Rounded down, so that only a pool without any room has a full bar.
fn filled(usage: &PoolUsage) -> i128 {
    (BAR_WIDTH * i128::from(usage.used.0)).checked_div(i128::from(usage.limit.0)).unwrap_or(BAR_WIDTH)
}
