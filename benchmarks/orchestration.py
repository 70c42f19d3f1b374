"""What Prefect, Dask, the statistics and the report add to a study of 1000 small fits, and a session saves.

As a program, this module does the same reading, fitting, scoring and storing in a plain pool of processes.
"""

import multiprocessing
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from measuring import Row, command, program, timed, within

import nearfar
from nearfar.dr_tasks.executor import single_blas
from nearfar.flows import pipeline
from nearfar.flows.context import Context
from nearfar.flows.planning.capacity import Capacity
from nearfar.flows.session import workers_for
from nearfar.flows.study.checks import Asked, checked
from nearfar.flows.study.model import InMemory, load_study
from nearfar.flows.sweeps.batches import Inline, compare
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
    yield from _in_a_session()
    yield from _a_large_study()


def _in_a_session() -> Iterator[Row]:
    """The best of two on each side. The second comparison runs once as a repeat, and once in a new store."""
    with tempfile.TemporaryDirectory() as folder:
        whole = min(
            command("compare", "digits", "-mpca", "--store", Path(folder, f"c{n}")).seconds for n in "01"
        )
        with nearfar.session(store=Path(folder, "first")):
            nearfar.compare("digits", "pca")
            again = min(timed(nearfar.compare, "digits", "pca").seconds for _ in range(2))
            anew = min(timed(nearfar.compare, "digits", "pca", store=Path(folder, n)).seconds for n in "01")
    yield within("A second `compare` of digits with `pca` in a session", "a whole command", again, whole, 0.2)
    yield within("The same with nothing stored", "a whole command", anew, whole, 0.2)


def _a_large_study() -> Iterator[Row]:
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
        "at most 20%",
        share <= 0.2 and int(plain.result) == len(results) == 1000,
    )


@cache
def _asked(study: str) -> Asked:
    return checked(load_study(study), InMemory())


def _compare(study: str, at: int, store: Store, capacity: Capacity) -> int:
    variant, wanted = _asked(study)[at]
    context = Context(store, Inline.of(capacity), variant=variant, brief=True)
    with single_blas():
        bank = pipeline.ingest(context, variant.source, variant.study.seeds[0])
        space = pipeline.encode(context, bank, variant.source)
        plan = pipeline.with_maps(context, pipeline.open_plan(context, space), wanted)
        return sum(one.result.status == "done" for one in compare(context, space, plan.maps))


if __name__ == "__main__":
    store, capacity = Store.open(sys.argv[2], create=True), workers_for(load_study(sys.argv[1])).capacity
    calls = [(sys.argv[1], at, store, capacity) for at in range(len(_asked(sys.argv[1])))]
    with multiprocessing.get_context("spawn").Pool(capacity.workers) as pool:
        print(sum(pool.starmap(_compare, calls, chunksize=1)))
