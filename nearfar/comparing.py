"""Making a comparison from Python."""

from typing import Any

from nearfar.flows.study.arguments import study_from
from nearfar.stored import Run


def compare(source: Any, methods: Any = None, **options: Any) -> Run:
    """Ingest, reduce, assess, store and report, as a Prefect flow on a Dask cluster.

    `source` is a path, URL or name, or an array, data frame, Dask array or sparse matrix. A method is
    text as for `-m`, a function, or a dict as in a study file. `options` are the command line's, by
    the same names; `label` may also be the labels themselves, `ids` names the items of data in memory,
    `embeddings` maps a name to an array or a file, and `scheduler` may be a Dask Client or cluster. A method
    that fails raises nothing: see the run's `status` and `results`.
    """
    from nearfar.flows.launch import launch

    shown = options.pop("progress", False)
    return Run(*launch(*study_from(source, methods, options), shown=shown))
