"""A million images through one command, beside the same command of the first release.

It needs the repository's history. With NEARFAR_BENCHMARKS naming a folder, the bank and the store are kept
there for other suites.
"""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from banks import kept_bank, workplace
from measuring import Row, Timed, command, faster, stage_seconds

import nearfar
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.quality.assessment import Sampling, assess_maps
from nearfar.dr_tasks.spaces.space import Space
from nearfar.scores import SCORES
from nearfar.stored import Run

ITEMS, WARMING = 1_000_000, 30_001  # the fewest that get an approximate graph
METHODS = ("pca", "som", "tsne", "umap")
RELEASE = "d867206"
SAME_SCORE = 0.003


def measure() -> Iterator[Row]:
    with workplace() as folder:
        bank = kept_bank(folder, ITEMS)
        theirs = _compare(bank, folder / "million-of-release", PYTHONPATH=_unpacked_release(folder))
        ours = _compare(bank, folder / "million")
        yield faster("The whole command", f"commit {RELEASE}", ours, theirs, 3)
        memory = f"{ours.peak / 1e9:.1f} GB over all processes; {theirs.peak / 1e9:.1f} GB at that commit"
        yield Row("Its memory", memory, "6 GB", ours.peak <= 6e9)
        run, earlier = (nearfar.open_store(folder / name).run() for name in ("million", "million-of-release"))
        stages = [f"{one} {stage_seconds(ours.result, one):.0f} s" for one in ("bank", "graph", "scores")]
        stages += [f"`{one['name']}` {one['seconds']:.0f} s" for one in run.results]
        yield Row("Its stages", ", ".join(stages))
        yield recall_row(run)
        yield from _score_rows(run, earlier, np.load(bank).reshape(ITEMS, -1))


def recall_row(run: Run) -> Row:
    recall = run.store.get(run.record.sources[0].graph).attrs["recall_by_k"]["15"]
    return Row("Recall at k=15", f"{recall:.3f}", "0.95", recall >= 0.95)


def _unpacked_release(folder: Path) -> str:
    (folder / RELEASE).mkdir(exist_ok=True)
    files = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parent.parent)
    subprocess.run(["tar", "-x"], input=files, cwd=folder / RELEASE, check=True)
    return str(folder / RELEASE)


def _compare(bank: Path, store: Path, **environment: str) -> Timed:
    """After a small one, which compiles. The working folder must not lend its own nearfar."""
    words = ["compare", bank, *(f"-m{method}" for method in METHODS), "--store", store]
    for limit in (["--limit", WARMING], []):
        shutil.rmtree(store, ignore_errors=True)
        done = command(*words, *limit, PYTHONSAFEPATH="1", **environment)
    return done


def _score_rows(run: Run, earlier: Run, rows: np.ndarray) -> Iterator[Row]:
    """The release's maps are scored again here, by the same queries as ours."""
    maps = [earlier.coordinates(name) for name in METHODS]
    ours = {result.name: result for result in run.record.results}
    scored = assess_maps(Space(rows), maps, Threads(), Sampling.of(ITEMS))
    for name, theirs in zip(METHODS, scored, strict=True):
        shown, own = [score for score in SCORES if score.key in theirs.scores], ours[name].scores
        text = "; ".join(f"{one.title} {own[one.key]:.3f}, {theirs.scores[one.key]:.3f}" for one in shown)
        worse = [score.title for score in shown if score.merit(ours[name]) < score.merit(theirs) - SAME_SCORE]
        text += f". Worse: {', '.join(worse)}" if worse else ""
        yield Row(f"`{name}`, now and at that commit", text, f"none worse by {SAME_SCORE}", not worse)
