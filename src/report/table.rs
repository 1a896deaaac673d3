//! Columns, as kubectl prints them, and wrapped text.

use std::io::{self, Write};

use textwrap::{Options, WordSplitter};

use crate::text::printable;

/// Cells wider than this push the rest of their row along instead of widening every row.
const MAX_WIDTH: usize = 72;
const LINE_WIDTH: usize = 80;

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

/// Running text that fits a terminal. Under an indent, the lines after the first stand further in.
pub fn write_wrapped(indent: &str, text: &str, out: &mut dyn Write) -> io::Result<()> {
    let further = if indent.is_empty() { String::new() } else { format!("{indent}    ") };
    // Names and flags stay whole, so that they can be copied and searched for.
    let options = Options::new(LINE_WIDTH).break_words(false).word_splitter(WordSplitter::NoHyphenation);
    writeln!(out, "{}", textwrap::fill(&printable(text), options.initial_indent(indent).subsequent_indent(&further)))
}
