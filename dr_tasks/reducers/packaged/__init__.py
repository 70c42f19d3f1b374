"""Methods that run in their makers' own packages, on the shared neighbour graph."""
