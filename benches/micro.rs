//! Micro-benchmarks of reading a review, the solver, the filters and the rules: `cargo bench --features internals`.

use std::time::{Duration, Instant};

const BATCH: Duration = Duration::from_millis(40);
const BATCHES: usize = 15;

fn main() {
    berth::internals::micro::each(include_bytes!("review.json"), |name, run| {
        let mut batches: Vec<Duration> = (0..BATCHES).map(|_| time_per_run(run)).collect();
        batches.sort();
        println!("{name:<48}{:>12.1?}", batches[BATCHES / 2]);
    });
}

fn time_per_run(run: &dyn Fn()) -> Duration {
    let (started, mut runs) = (Instant::now(), 0);
    while started.elapsed() < BATCH {
        (0..8).for_each(|_| run());
        runs += 8;
    }
    started.elapsed() / runs
}
