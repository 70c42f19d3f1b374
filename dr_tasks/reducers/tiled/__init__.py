"""Fits in rounds of tasks, of which each holds one tile of the map."""
