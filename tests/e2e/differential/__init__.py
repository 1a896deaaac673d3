"""Random small clusters, on which a real drain or outage is held against Berth's."""
