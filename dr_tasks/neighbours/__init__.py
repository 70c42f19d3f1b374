"""The neighbour graph."""
