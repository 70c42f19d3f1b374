"""A run's record: its results, its conclusion, and what Prefect shows."""
