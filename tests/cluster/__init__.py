"""Berth in pods, on a cluster with kubelets. `tests/cluster/run` runs it."""
