"""Prefect flows and tasks, the study and its plan, and the start of Prefect and Dask."""
