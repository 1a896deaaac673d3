//! The input is a recipe for a large object, and the oracle is what its review costs.

#![no_main]

use std::time::{Duration, Instant};

use berth::internals::{costly, fuzz};
use peak_alloc::PeakAlloc;

const MAX_BYTES: usize = 64 << 20;
/// 250 ms for each of the two routes, in a build that its instrumentation makes about ten times slower.
const MAX_TIME: Duration = Duration::from_secs(5);

#[global_allocator]
static MEMORY: PeakAlloc = PeakAlloc;

libfuzzer_sys::fuzz_target!(init: fuzz::review_at_scale(b""), |recipe: &[u8]| {
    let costly::Costly { description, review } = costly::from_recipe(recipe);
    let body = review.to_string();
    drop(review);
    let bytes_before = MEMORY.current_usage();
    MEMORY.reset_peak_usage();
    let started = Instant::now();
    fuzz::review_at_scale(body.as_bytes());
    let time = started.elapsed();
    let bytes = MEMORY.peak_usage() - bytes_before + body.len();
    assert!(time <= MAX_TIME && bytes <= MAX_BYTES, "{description}: {time:?} and {} MiB", bytes >> 20);
});
