"""The zarr store, its artifacts, and the readers that turn sources into banks."""
