"""Files, leases, artifacts, runs and upkeep."""
