//! Text for people: lines that fit, tables as kubectl prints them, and colour. Users' text is made printable here.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use foldhash::HashSet;
use textwrap::core::display_width;
use textwrap::{Options, WordSplitter};

use crate::text::printable;

pub(super) const GAP: &str = "   ";
/// A wider cell gets a line of its own instead of widening every row.
const MAX_CELL_WIDTH: usize = 50;
const MIN_CELL_WIDTH: usize = 8;
/// With less room beside the cells, a row's text goes below them.
const MIN_TEXT_WIDTH: usize = 40;

/// How the reader wants a report.
#[derive(Clone, Copy, Debug)]
pub struct Look {
    pub width: usize,
    pub colour: bool,
    /// With the detail, and the notes that ask for no action.
    pub verbose: bool,
}

/// What a piece of text means, which its colour shows. The words say it too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Plain,
    Strong,
    Help,
    Good,
    Warning,
    Bad,
}

/// Running text, whose first words may have a colour.
#[derive(Clone, Debug)]
pub struct Paragraph {
    lead: String,
    tone: Tone,
    rest: String,
}

/// Some short cells, and then text that wraps.
#[derive(Default)]
pub struct TableRow {
    /// A line of its own above the row.
    pub title: Option<String>,
    pub cells: Vec<(String, Tone)>,
    pub text: Vec<Paragraph>,
    pub is_heading: bool,
}

/// Where a report is written.
pub struct Screen<'o> {
    out: &'o mut dyn Write,
    pub look: Look,
    said: HashSet<String>,
}

impl Paragraph {
    pub fn new(lead: impl Into<String>, tone: Tone, rest: impl Into<String>) -> Self {
        Self { lead: lead.into(), tone, rest: rest.into() }
    }

    pub fn plain(text: impl Into<String>) -> Self {
        Self::new("", Tone::Plain, text)
    }

    pub fn note(text: &str) -> Self {
        Self::new("note:", Tone::Strong, format!(" {text}"))
    }

    pub fn help(text: &str) -> Self {
        Self::new("help:", Tone::Help, format!(" {text}"))
    }
}

impl TableRow {
    pub fn new(cells: impl IntoIterator<Item = (String, Tone)>, text: Vec<Paragraph>) -> Self {
        Self { title: None, cells: cells.into_iter().collect(), text, is_heading: false }
    }

    /// Without any colour.
    pub fn plain<const N: usize>(cells: [String; N], text: &str) -> Self {
        let text = if text.is_empty() { Vec::new() } else { vec![Paragraph::plain(text)] };
        Self::new(cells.map(|cell| (cell, Tone::Plain)), text)
    }

    /// The headings of the cells, and that of the text, which may be empty.
    pub fn headings(cells: &[&str], text: &str) -> Self {
        let cells = cells.iter().map(|cell| ((*cell).into(), Tone::Strong));
        Self { is_heading: true, ..Self::new(cells, vec![Paragraph::new(text, Tone::Strong, "")]) }
    }
}

/// Printable lines of at most `width` columns. A name or a flag stays whole unless it is longer than a line.
pub fn wrap(text: &str, width: usize, hanging: &str) -> Vec<String> {
    let options = Options::new(width).word_splitter(WordSplitter::NoHyphenation).subsequent_indent(hanging);
    textwrap::wrap(&printable(text), options).into_iter().map(String::from).collect()
}

impl Look {
    /// `text` must be printable.
    pub fn paint(self, text: &str, tone: Tone) -> String {
        let style = match tone {
            _ if !self.colour || text.is_empty() => return text.into(),
            Tone::Plain => return text.into(),
            Tone::Strong => Style::new(),
            Tone::Help => AnsiColor::Cyan.on_default(),
            Tone::Good => AnsiColor::Green.on_default(),
            Tone::Warning => AnsiColor::Yellow.on_default(),
            Tone::Bad => AnsiColor::Red.on_default(),
        };
        format!("{0}{text}{0:#}", style.bold())
    }

    fn lines(self, Paragraph { lead, tone, rest }: &Paragraph, width: usize) -> Vec<String> {
        let mut lines = wrap(&format!("{lead}{rest}"), width, "  ");
        if let Some(first) = lines.first_mut() {
            let (start, end) = first.split_at_checked(printable(lead).len()).unwrap_or((first, ""));
            *first = self.paint(start, *tone) + end;
        }
        lines
    }
}

impl<'o> Screen<'o> {
    pub fn new(out: &'o mut dyn Write, look: Look) -> Self {
        Self { out, look, said: HashSet::default() }
    }

    /// Whether this is the first time that the report has this text to say.
    pub fn is_new(&mut self, text: &str) -> bool {
        !text.is_empty() && self.said.insert(text.into())
    }

    /// A hint, unless the report has given it already.
    pub fn help_once(&mut self, hint: &str) -> Option<Paragraph> {
        self.is_new(hint).then(|| Paragraph::help(hint))
    }

    pub fn blank(&mut self) -> io::Result<()> {
        writeln!(self.out)
    }

    /// For lines that are printable, and fit or must stay whole.
    pub fn verbatim(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.out, "{text}")
    }

    pub fn say(&mut self, paragraph: &Paragraph) -> io::Result<()> {
        self.verbatim(&self.look.lines(paragraph, self.look.width).join("\n"))
    }

    /// The first line of a report.
    pub fn verdict(&mut self, verdict: &str, tone: Tone, summary: &str) -> io::Result<()> {
        self.say(&Paragraph::new(verdict, tone, summary))
    }

    /// What ends a report, after an empty line.
    pub fn closing(&mut self, paragraphs: &[Paragraph]) -> io::Result<()> {
        if !paragraphs.is_empty() {
            self.blank()?;
        }
        for paragraph in paragraphs {
            self.say(paragraph)?;
        }
        Ok(())
    }

    /// After an empty line. Any headings are the first row. Headings alone are not printed.
    pub fn table(&mut self, rows: &[TableRow]) -> io::Result<()> {
        if matches!(rows, [only] if only.is_heading) {
            return Ok(());
        }
        let mut widths: Vec<usize> = Vec::new();
        for (column, (cell, _)) in rows.iter().flat_map(|row| row.cells.iter().enumerate()) {
            widths.resize(widths.len().max(column + 1), 0);
            let width = display_width(&printable(cell));
            if width <= MAX_CELL_WIDTH.min(self.look.width / 4 * 3) {
                widths[column] = widths[column].max(width);
            }
        }
        let indent = if rows.iter().any(|row| row.title.is_some()) { "  " } else { "" };
        let look = Look { width: self.look.width - indent.len(), ..self.look };
        // If the columns do not fit, the first gives way, and its long cells get lines of their own.
        if let [first, others @ ..] = widths.as_mut_slice() {
            let taken: usize = others.iter().map(|width| GAP.len() + width).sum();
            *first = (*first).min(look.width.saturating_sub(taken).max(MIN_CELL_WIDTH));
        }
        let mut lines = vec![String::new()];
        for row in rows {
            if let Some(title) = &row.title {
                lines.extend(self.look.lines(&Paragraph::new(title, Tone::Strong, ""), self.look.width));
            }
            lines.extend(row_lines(row, &widths, look).into_iter().map(|line| format!("{indent}{line}")));
        }
        self.verbatim(&lines.join("\n"))
    }
}

fn row_lines(row: &TableRow, widths: &[usize], look: Look) -> Vec<String> {
    let mut lines = Vec::new();
    let (mut line, mut column) = (String::new(), 0);
    for ((cell, tone), width) in row.cells.iter().zip(widths) {
        let cell = printable(cell);
        if column + display_width(&cell).min(look.width / 2).max(*width) > look.width {
            lines.push(std::mem::replace(&mut line, GAP.into()));
            column = GAP.len();
        }
        match width.checked_sub(display_width(&cell)) {
            Some(padding) => line += &format!("{}{:padding$}{GAP}", look.paint(&cell, *tone), ""),
            // The next cells go below this one, in their own columns.
            None => {
                for part in wrap(&cell, look.width - column, "") {
                    lines.push(std::mem::replace(&mut line, " ".repeat(column)) + &look.paint(&part, *tone));
                }
                line = " ".repeat(column + width + GAP.len());
            }
        }
        column += width + GAP.len();
    }
    let is_beside = column + MIN_TEXT_WIDTH <= look.width;
    let margin = if is_beside { column } else { 4 };
    let mut text = row.text.iter().flat_map(|paragraph| look.lines(paragraph, look.width - margin));
    if is_beside {
        line += &text.next().unwrap_or_default();
    }
    lines.push(line);
    if !row.is_heading {
        lines.extend(text.map(|line| format!("{:margin$}{line}", "")));
    }
    lines.iter().map(|line| line.trim_end().to_owned()).filter(|line| !line.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::{prop, proptest};

    use super::{Look, Screen, TableRow, Tone, display_width};

    fn table(rows: &[TableRow], width: usize) -> String {
        let mut text = Vec::new();
        Screen::new(&mut text, Look { width, colour: false, verbose: false }).table(rows).unwrap();
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn a_long_name_gets_its_own_line_and_the_columns_stay() {
        let row = |name: &str| TableRow::plain([name.into(), "drains".into(), "2".into()], "");
        let long = "ip-10-120-200-0.eu-central-1.internal";
        let rows = [TableRow::headings(&["NODE", "RESULT", "EVICTS"], ""), row(long), row("a")];
        insta::assert_snapshot!(table(&rows, 40).trim_start(), @"
        NODE   RESULT   EVICTS
        ip-10-120-200-0.eu-central-1.internal
               drains   2
        a      drains   2
        ");
    }

    proptest! {
        #[test]
        fn no_line_is_too_wide_and_no_letter_is_lost(
            cells in prop::collection::vec(prop::collection::vec("[a界 ]{0,70}", 1..5), 1..4),
            width in 40..130_usize,
        ) {
            let plain = |cell: &String| (cell.clone(), Tone::Plain);
            let row = |cells: &Vec<String>| TableRow::new(cells.iter().map(plain), Vec::new());
            let text = table(&cells.iter().map(row).collect::<Vec<_>>(), width);
            assert!(text.lines().all(|line| display_width(line) <= width), "{text}");
            assert_eq!(text.matches('a').count(), cells.concat().concat().matches('a').count());
        }
    }
}
