"""The end-to-end suite. `tests/e2e/run` runs it."""
