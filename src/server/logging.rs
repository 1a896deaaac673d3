//! Sets up `tracing`.

use std::io::{self, BufWriter, IsTerminal, Stderr, Write};
use std::time::Duration;

use anyhow::{Context, anyhow};
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

use super::settings::LogFormat;

/// If whatever reads the log stalls, lines beyond these are dropped, so that admissions never wait for it.
const BUFFERED_LINES: usize = 4096;

const REST: Duration = Duration::from_millis(10);

/// Sleeps after each flush. A single line is written at once, and under load no request has to wake the log thread.
struct Batched(BufWriter<Stderr>);

impl Write for Batched {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        // The appender would complain of a failure on standard error, which is what has just failed.
        let _ = self.0.flush();
        std::thread::sleep(REST);
        Ok(())
    }
}

/// The guard writes what is left when it is dropped.
pub(super) fn start(level: &str, format: LogFormat) -> anyhow::Result<WorkerGuard> {
    let level: LevelFilter = level.parse().context("invalid log level")?;
    // Libraries log request headers at their lower levels, and errors that we report with more context.
    let filter = Targets::new()
        .with_target("berth", level)
        .with_target("kube_client", LevelFilter::OFF)
        .with_default(level.min(LevelFilter::WARN));
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(BUFFERED_LINES)
        .finish(Batched(BufWriter::with_capacity(64 << 10, std::io::stderr())));
    let lines = fmt::layer().with_writer(writer).with_target(false);
    let is_text = format == LogFormat::Text || (format == LogFormat::Auto && std::io::stderr().is_terminal());
    let lines = if is_text { lines.boxed() } else { lines.json().flatten_event(true).boxed() };
    tracing_subscriber::registry()
        .with(lines)
        .with(filter)
        .try_init()
        .map_err(|error| anyhow!("cannot start logging: {error}"))?;
    Ok(guard)
}
