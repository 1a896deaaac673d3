//! One line on a terminal that shows how a long job is going, and is wiped before anything else is written.
//!
//! A thread of its own draws it, so it also moves while the job waits for a server or a tool.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::text::{clip, printable};

const QUIET_START: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(100);
const WIPE: &str = "\r\x1b[K";

struct Line {
    /// `None` while nothing is to be shown.
    status: Option<String>,
    is_drawn: bool,
}

static LINE: Mutex<Line> = Mutex::new(Line { status: None, is_drawn: false });
static IS_SHOWN: LazyLock<bool> = LazyLock::new(|| {
    let can_wipe = io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
    can_wipe && std::thread::Builder::new().spawn(draw).is_ok()
});

/// Says what the command is doing now.
pub fn show(status: impl Display) {
    if *IS_SHOWN {
        LINE.lock().status = Some(status.to_string());
    }
}

/// Takes the line away until the next `show`.
pub fn hide() {
    let mut line = LINE.lock();
    line.status = None;
    if std::mem::take(&mut line.is_drawn) {
        let _ = write!(io::stderr(), "{WIPE}");
    }
}

fn draw() {
    let started = Instant::now();
    std::thread::sleep(QUIET_START);
    loop {
        let mut line = LINE.lock();
        if let Some(status) = &line.status {
            // A line that wraps could not be wiped.
            let width = terminal_size::terminal_size_of(io::stderr()).map_or(80, |(width, _)| usize::from(width.0));
            let text = format!("{} ({} s)", printable(status), started.elapsed().as_secs());
            let _ = write!(io::stderr(), "{WIPE}{}", clip(&text, width.saturating_sub(1)));
            line.is_drawn = true;
        }
        drop(line);
        std::thread::sleep(REDRAW);
    }
}
