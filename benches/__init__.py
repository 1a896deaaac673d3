"""The benchmarks of docs/performance.md. `benches/run` runs them."""
