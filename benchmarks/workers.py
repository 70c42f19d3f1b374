"""Two one-core workers against one."""

import tempfile
from collections.abc import Iterator

from banks import kept_bank, workplace
from measuring import Row, command, stage_seconds
from million import ITEMS

TARGETS = {"distances": 1.7, "graph": 1.8, "tsne": 1.8, "scores": 1.8}


def measure() -> Iterator[Row]:
    with workplace() as folder:
        yield from _rows(["distances", "mnist", "--limit", 25_000], ["distances"])
        yield from _rows(["compare", kept_bank(folder, ITEMS), "-mtsne"], ["graph", "tsne", "scores"])


def _rows(words: list, stages: list[str]) -> Iterator[Row]:
    runs = [_run(words, workers) for workers in (1, 2)]
    found = [[(one["content"], one["scores"]) for one in run.get("results", [])] for run in runs]
    for stage in stages:
        one, two = (_seconds(run, stage) for run in runs)
        text = f"{one / two:.2f}x faster than one ({two:.1f} s, {one:.1f} s)"
        if found[0]:
            text += "; identical results" if found[0] == found[1] else "; the results differ"
        met = one / two >= TARGETS[stage] and found[0] == found[1]
        yield Row(f"Two one-core workers: {stage}", text, f"{TARGETS[stage]}x faster", met)


def _run(words: list, workers: int) -> dict:
    with tempfile.TemporaryDirectory() as store:
        return command(*words, "--workers", workers, "--cores", 1, "--store", store).result


def _seconds(run: dict, stage: str) -> float:
    fits = [one["seconds"] for one in run.get("results", []) if one["method"] == stage]
    return sum(fits) or stage_seconds(run, stage)
