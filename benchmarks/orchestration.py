"""What Prefect, Dask, the statistics and the report add to a study of 1000 small fits.

As a program, this module does the same reading, fitting, scoring and storing in a plain pool of processes.
"""

import multiprocessing
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from measuring import Row, command, program

from nearfar.dr_tasks.executor import single_blas
from nearfar.flows import steps
from nearfar.flows.job import Job, SourceJob
from nearfar.flows.planning.capacity import Capacity
from nearfar.flows.planning.plan import make_plan
from nearfar.flows.runtime.local_cluster import local_size
from nearfar.flows.study.choices import wanted_maps
from nearfar.flows.study.model import InMemory, load_study
from nearfar.flows.study.variants import Variant, variants
from nearfar.flows.sweeps.batches import SILENT, Batch, Inline
from nearfar.storage.core.records import new_run
from nearfar.storage.core.store import Store

STUDY = """
seeds = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
methods = [
    "pca", "sammon", "nmds", "som", "cca", "isomap", "jse",
    { method = "tsne", sweep = { perplexity = [8, 16, 32] } },
]

[[sources]]
path = "manifold:n=200"
resample = true
sweep = { dim = [5, 10, 20, 50, 100], noise = [0, 0.5] }

[quick]
seeds = [0]
sources = [{ path = "manifold:n=200" }]
"""


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        (study := Path(folder, "study.toml")).write_text(STUDY)
        command("run", study, "--quick", "--store", Path(folder, "warm"))  # compiles the kernels
        plain = program(__file__, study, Path(folder, "plain"))
        ours = command("run", study, "--store", Path(folder, "ours"))
    results = ours.result["results"]
    share, fitting = 1 - plain.seconds / ours.seconds, sum(result["seconds"] for result in results)
    yield Row(
        f"A study of {len(results)} fits of 200 items, the whole command",
        f"{share:.0%} orchestration: {ours.seconds:.0f} s, where a plain pool of processes reads, fits, "
        f"scores and stores the same in {plain.seconds:.0f} s. The fits alone sum to {fitting:.0f} s",
        "under 25%",
        share < 0.25 and int(plain.result) == len(results) == 1000,
    )


@cache
def _variants(study: str) -> list[Variant]:
    return variants(load_study(study))


def _compare(study: str, at: int, store: Store, capacity: Capacity) -> int:
    variant, executor = _variants(study)[at], Inline(None, capacity)
    wanted = wanted_maps(variant.study, {})
    work = SourceJob(Job(variant.study, InMemory(), store, new_run(), executor, SILENT), variant, "", wanted)
    work.as_tasks = False
    with single_blas():
        steps.encode(work, steps.ingest(work))
        plan = make_plan(variant.study, wanted, work.space, capacity)
        found = Batch(variant, "", work.bank, work.stored, plan, True).run(store, executor, set())
    return sum(result.status == "done" for result in found.results)


if __name__ == "__main__":
    size, store = local_size(load_study(sys.argv[1])), Store.open(sys.argv[2], create=True)
    capacity = Capacity(size.workers, size.cores, size.memory)
    calls = [(sys.argv[1], at, store, capacity) for at in range(len(_variants(sys.argv[1])))]
    with multiprocessing.get_context("spawn").Pool(size.workers) as pool:
        print(sum(pool.starmap(_compare, calls, chunksize=1)))
