"""Ten million images through one command, beside a million. It needs Linux, an hour and 45 GB of disk."""

from collections import Counter
from collections.abc import Iterator

from banks import workplace
from measuring import Row, within
from million import recall_row
from watched import Watched

MILLION = 1_000_000


def measure() -> Iterator[Row]:
    with workplace() as folder:
        small, large = Watched(folder, MILLION), Watched(folder, 10 * MILLION)
        small.attempt()
        large.attempt()
        yield within("The whole command", "a million images", large.seconds, small.seconds, 13)
        driver, worker = (max(large.spent("peak", role)) / 1e9 for role in ("driver", "worker"))
        text = f"driver {driver:.2f} GB, a worker {worker:.2f} GB"
        yield Row("Peak memory", text, "2 GB, 3 GB", driver < 2 and worker < 3)
        run = large.run
        stages = [f"{one.stage} {one.seconds:.0f} s" for one in run.record.stages if one.seconds >= 30]
        stages += [f"`{one['name']}` {one['seconds']:.0f} s" for one in run.results]
        yield Row("Its longest stages", ", ".join(stages))
        yield recall_row(run)
        areas = (f"`{name}` {area:.3f}" for name, area in run.scores["rnx_auc"].items())
        yield Row("R_NX areas", ", ".join(areas))
        central, total = (sum(large.spent("core_seconds", *roles)) for roles in (("driver", "scheduler"), ()))
        text = f"{central / total:.1%} ({central:.0f} of {total:.0f} core-seconds)"
        yield Row("The driver's and the scheduler's share", text, "under 3%", central < 0.03 * total)
        for name, one in (("A million", small), ("Ten million", large)):
            yield Row(f"{name}: what [the model](cluster.md#a-hundred-million-images) rests on", _costs(one))


def _costs(run: Watched) -> str:
    tasks = run.tasks()
    sizes = Counter(task["step"] for task in tasks)
    alone = sum(task["stop"] - task["start"] for task in tasks if sizes[task["step"]] == 1)
    workers, driver, scheduler = (
        sum(run.spent("core_seconds", role)) for role in ("worker", "driver", "scheduler")
    )
    read, written = (sum(run.spent(way, "worker")) / 1e9 for way in ("read", "written"))
    return (
        f"{len(tasks):,} tasks; workers {workers:.0f} core-seconds, {alone:.0f} in steps of one task; "
        f"driver {driver:.0f}, scheduler {scheduler:.0f}; {read:.0f} GB read, {written:.0f} GB written; "
        f"{sum(attempt['sent'] for attempt in run.attempts) / 1e9:.1f} GB between processes"
    )
