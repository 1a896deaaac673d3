"""What the tests work with: the cluster, its machines, the install page and a stream of admissions."""
