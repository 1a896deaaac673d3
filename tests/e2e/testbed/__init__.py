"""A control plane and Berth's processes, for the end-to-end tests and the benchmarks. It holds no tests."""
