//! Columns, as kubectl prints them.

use std::io::{self, Write};

use crate::text::printable;

/// Cells wider than this push the rest of their row along instead of widening every row.
const MAX_WIDTH: usize = 72;

/// Any heading is the first of the rows.
pub fn write_table<const N: usize>(indent: &str, rows: &[[String; N]], out: &mut dyn Write) -> io::Result<()> {
    let mut widths = [0; N];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = printable(cell).chars().count().clamp(*width, MAX_WIDTH);
        }
    }
    for row in rows {
        let cells: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{:width$}   ", printable(cell))).collect();
        writeln!(out, "{indent}{}", cells.trim_end())?;
    }
    Ok(())
}
