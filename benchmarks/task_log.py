"""A preload for a Dask scheduler, which writes a line for each finished task to the file TASK_LOG."""

import json
import os
from pathlib import Path
from typing import Any

from distributed import Scheduler, SchedulerPlugin


class TaskLog(SchedulerPlugin):
    def __init__(self, path: Path) -> None:
        self.file = path.open("a", buffering=1)

    def transition(self, key: Any, start: str, finish: str, *_: Any, **facts: Any) -> None:
        if (start, finish) == ("processing", "memory"):
            span = next(one for one in facts["startstops"] if one["action"] == "compute")
            task = {"step": key[0], "start": span["start"], "stop": span["stop"]}
            print(json.dumps(task), file=self.file)


def dask_setup(scheduler: Scheduler) -> None:
    scheduler.add_plugin(TaskLog(Path(os.environ["TASK_LOG"])))
