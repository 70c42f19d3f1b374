"""Compare maps of high-dimensional data."""
