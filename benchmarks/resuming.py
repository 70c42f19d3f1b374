"""The command of ten_million.py on a million images, killed half-way through the graph and the fit."""

from collections.abc import Iterator

from banks import workplace
from measuring import Row
from ten_million import MILLION
from watched import Watched


def measure() -> Iterator[Row]:
    with workplace() as folder:
        calm, killed = Watched(folder, MILLION), Watched(folder, MILLION, "killed")
        calm.attempt()
        for step in ("search_region", "move"):
            killed.attempt(killed_after=(step, calm.task_counts()[step] // 2))
        killed.attempt()
        ours, theirs = (sum(run.spent("core_seconds", "worker")) for run in (killed, calm))
        a, b = ([(one["content"], one["scores"]) for one in run.run.results] for run in (killed, calm))
        text = f"{ours / theirs - 1:+.1%} of the workers' core-seconds ({ours:.0f} s, {theirs:.0f} s); "
        text += "identical maps and scores" if a == b else "the results differ"
        work = f"A million, killed {len(killed.attempts) - 1} times: in the graph and in the fit"
        yield Row(work, text, "under 10%, the same result", a == b and ours < 1.1 * theirs)
