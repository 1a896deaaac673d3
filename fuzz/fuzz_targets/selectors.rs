#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| berth::internals::fuzz::selectors(bytes));
