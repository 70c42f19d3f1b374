"""How many blocks a step puts in one Dask task, and how many tasks it sends ahead.

Neither changes a result, since the blocks stay as they were cut.
"""

from dataclasses import dataclass

from nearfar.flows.planning.capacity import Capacity

# A step sends its tasks a window at a time: at most so many, with so many bytes of arguments and
# results, but always enough to keep every worker busy. An adaptive cluster grows by what it sees.
WINDOW_TASKS, WINDOW_BYTES = 512, 128 * 2**20
# A task costs the driver and the scheduler some milliseconds, so quick blocks share one, up to these limits.
TASK_SECONDS, TASK_BYTES, MOST_FOR_CORE = 0.5, 2 * 2**20, 32
FEW_BLOCKS = 32  # in a step, which are not worth grouping


@dataclass
class Pace:
    """What one step has shown of its blocks so far."""

    grouping: bool
    call_bytes: int  # that go with every task
    # Of one block: the least time, since a first task also loads code; and the most bytes.
    seconds: float = float("inf")
    sent_bytes: int = 0
    result_bytes: int = 0

    def sent(self, blocks: int, size: int) -> None:
        self.sent_bytes = max(self.sent_bytes, size // blocks)

    def received(self, blocks: int, seconds: float, size: int) -> None:
        self.seconds = min(self.seconds, max(seconds / blocks, 1e-6))
        self.result_bytes = max(self.result_bytes, size // blocks, 1)

    def blocks_in_task(self, capacity: Capacity, left: int) -> int:
        """Tasks shrink towards the step's end, so that the workers finish together."""
        if not self.grouping or not self.result_bytes:
            return capacity.cores
        most = min(
            int(TASK_SECONDS / self.seconds),
            TASK_BYTES // (self.sent_bytes + self.result_bytes),
            left // (4 * capacity.workers),
        )
        return capacity.cores * min(max(most // capacity.cores, 1), MOST_FOR_CORE)

    def fitting(self, capacity: Capacity, left: int) -> int:
        """How many tasks' arguments and results may be held at once."""
        each = self.blocks_in_task(capacity, left) * (self.sent_bytes + self.result_bytes) + self.call_bytes
        return WINDOW_BYTES // each if self.result_bytes else 1

    def window(self, capacity: Capacity, left: int) -> int:
        busy = busy_tasks(capacity)
        return max(busy, min(self.fitting(capacity, left), max(WINDOW_TASKS, 2 * busy)))


def busy_tasks(capacity: Capacity) -> int:
    """So many keep every worker at work while results are fetched."""
    return 2 * capacity.workers + 2
