"""Studies of many fits: tuning, batches and statistics."""
