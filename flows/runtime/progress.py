"""The progress of each stage, with its rate and time left: on a terminal, in a log, and in Prefect's UI."""

import contextvars
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from rich import progress
from rich.console import Console

PROGRESS_TOPIC = "nearfar-progress"  # of the Dask events by which whole fits report
REPORT_EVERY = 30  # seconds between a stage's lines in a log, and its updates in Prefect
RATE_OVER = 120  # seconds; a resumed step begins with kept blocks, whose speed must soon be forgotten


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "min")] if hours else [(minutes, "min"), (rest, "s")]
    return " ".join(f"{count} {unit}" for count, unit in parts if count) or "0 s"


class Bar:
    """How far one stage is: through the blocks of its present step, or by a fit's own count."""

    def __init__(self) -> None:
        self.step, self.done, self.total = "", 0, 0
        self._own_count = False
        self._samples: deque[tuple[float, int]] = deque()
        self._lock = threading.Lock()

    def start(self, total: int | None, step: str = "") -> None:
        """Begin a step of so many blocks, or of unknown length."""
        if not self._own_count or self.done >= self.total:
            self._own_count = False
            self._restart(step, 0, total if total and total > 1 else 0)

    def advance(self, blocks: int) -> None:
        if not self._own_count:
            self._reach(self.done + blocks)

    def count(self, done: int, total: int) -> None:
        if self._own_count and total == self.total and done >= self.done:
            self._reach(done)
        else:
            self._own_count = True
            self._restart("step", done, total)

    def status(self) -> str:
        """Such as "ranks 40/1000, 2.5/s, 6 min 24 s left". Empty while the length is unknown."""
        with self._lock:
            if not self.total:
                return ""
            (began, first), (ended, last) = self._samples[0], self._samples[-1]
            text = f"{self.step} {self.done}/{self.total}".strip()
            if last == first or ended == began:
                return text
            rate = (last - first) / (ended - began)
            speed = f"{rate:.1f}/s" if rate >= 1 else f"{1 / rate:.1f} s each"
            return f"{text}, {speed}, {duration((self.total - last) / rate)} left"

    def _restart(self, step: str, done: int, total: int) -> None:
        with self._lock:
            self.step, self.done, self.total = step, done, total
            self._samples = deque([(time.monotonic(), done)])

    def _reach(self, done: int) -> None:
        with self._lock:
            now, self.done = time.monotonic(), done
            self._samples.append((now, done))
            while len(self._samples) > 2 and now - self._samples[1][0] > RATE_OVER:
                self._samples.popleft()


class _Bars(progress.Progress):
    """Reads each Bar when it draws, so that counting a block costs no drawing."""

    def get_renderables(self) -> Any:
        for task in self.tasks:
            bar = task.fields["bar"]
            task.total, task.completed, task.fields["status"] = bar.total or None, bar.done, bar.status()
        return super().get_renderables()


class Progress:
    """On standard error. Off a terminal, a stage has a line every half minute, and one when it ends."""

    def __init__(self, shown: bool) -> None:
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False, emoji=False)
        self._live = shown and self._console.is_terminal
        self._bars = _Bars(
            progress.SpinnerColumn(finished_text="-"),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=20),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=self._console,
            transient=True,
            disable=not self._live,
            refresh_per_second=4,
            redirect_stdout=False,
        )

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._bars.stop()

    @contextmanager
    def bar(self, label: str) -> Iterator[Bar]:
        bar, ended, in_prefect = Bar(), threading.Event(), _InPrefect(label)
        task = self._bars.add_task(label, total=None, bar=bar, status="")
        context = contextvars.copy_context()  # names the Prefect task
        arguments = (self._report, label, bar, in_prefect, ended, time.monotonic())
        reporter = threading.Thread(target=context.run, args=arguments, name="nearfar-progress", daemon=True)
        reporter.start()
        try:
            yield bar
            ended.set()
            reporter.join()
            in_prefect.finish()
        finally:
            ended.set()
            self._bars.remove_task(task)

    def finished(self, label: str, outcome: str) -> None:
        self._console.print(f"  {label}: {outcome}", style="dim", soft_wrap=True)

    def _report(
        self, label: str, bar: Bar, in_prefect: "_InPrefect", ended: threading.Event, began: float
    ) -> None:
        while not ended.wait(REPORT_EVERY):
            text = f"{bar.status() or 'at work'} (after {duration(time.monotonic() - began)})"
            if not self._live:
                self._console.print(f"  {label}: {text}", soft_wrap=True)
            in_prefect.show(100 * bar.done / bar.total if bar.total else 0, text)


class _InPrefect:
    """A log line and a progress artifact of the Prefect run that the stage is in, if any."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._artifact: Any = None

    def show(self, percent: float, text: str) -> None:
        if "prefect.context" not in sys.modules:
            return
        from prefect import artifacts, get_run_logger

        line = f"{self._label}: {text}"
        with suppress(Exception):  # outside a run, or while the server is away: the work goes on
            get_run_logger().info(line)
            if self._artifact is None:
                self._artifact = artifacts.create_progress_artifact(percent, description=line)
            else:
                artifacts.update_progress_artifact(self._artifact, percent, description=line)

    def finish(self) -> None:
        if self._artifact is not None:
            self.show(100, "done")
