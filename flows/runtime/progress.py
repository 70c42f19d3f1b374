"""Progress bars, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich import progress
from rich.console import Console


@dataclass(frozen=True)
class Bar:
    bars: progress.Progress
    task: progress.TaskID

    def start(self, total: int | None) -> None:
        """Begin a step of so many blocks, or of unknown length."""
        (task,) = (task for task in self.bars.tasks if task.id == self.task)
        task.total, task.completed, task.finished_time = total, 0, None

    def advance(self, blocks: int) -> None:
        self.bars.advance(self.task, blocks)


class Progress:
    """Off a terminal, each finished stage is one line."""

    def __init__(self, shown: bool) -> None:
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False, emoji=False)
        self._live = shown and self._console.is_terminal
        self._bars = progress.Progress(
            progress.SpinnerColumn(finished_text="-"),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=self._console,
            transient=True,
            disable=not self._live,
            refresh_per_second=4,
            redirect_stdout=False,
        )

    def __enter__(self) -> "Progress":
        self._bars.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._bars.stop()

    @contextmanager
    def bar(self, label: str) -> Iterator[Bar]:
        task = self._bars.add_task(label, total=None)
        try:
            yield Bar(self._bars, task)
        finally:
            self._bars.remove_task(task)

    def finished(self, label: str, outcome: str) -> None:
        self._console.print(f"  {label}: {outcome}", style="dim", soft_wrap=True)
