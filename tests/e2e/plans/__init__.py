"""Random changes to random small clusters, which are really applied and held against `berth plan`."""
