"""Prefect's server, the Dask cluster and client, the executor, and progress."""
