"""What a cluster can hold, and how a worker's memory is shared out."""

from dataclasses import dataclass, replace

from nearfar.dr_tasks.executor import BLOCK_BYTES

INTERPRETER = 300 * 2**20  # a worker with its libraries loaded
CEILING = 0.95  # of its memory limit, at which Dask ends a worker
MARGIN = 0.05


@dataclass(frozen=True)
class Capacity:
    workers: int  # task slots
    cores: int  # of each slot
    memory: int  # of the smallest slot
    ceiling: float = CEILING  # lower if the worker pauses, which by Dask's default it does at 0.8
    may_grow: bool = False  # the user's own cluster, which more workers may join

    @property
    def cache_bytes(self) -> int:
        """For decoded chunks of the store."""
        return max(min(self._free // 5, 2**30), 2**23)

    @property
    def block_bytes(self) -> int:
        return max(min(self._free // (4 * self.cores), BLOCK_BYTES), 2**23)

    @property
    def task_bytes(self) -> int:
        """What is left for a task's own arrays."""
        return max(self._free - self.cache_bytes - self.cores * self.block_bytes, 0)

    @property
    def working_bytes(self) -> int:
        """For a task's own arrays and all its blocks together."""
        return self.task_bytes + self.cores * self.block_bytes

    def beyond_blocks(self, size: int) -> int:
        """What one large block needs of `task_bytes`, when it runs in the place of all the others."""
        return max(size - self.cores * self.block_bytes, 0)

    def memory_for(self, task_bytes: int) -> int:
        """A worker's limit under which such a task fits."""
        memory = self.memory
        while replace(self, memory=memory).task_bytes < task_bytes:
            memory = int(memory * 1.05)
        return memory

    @property
    def _free(self) -> int:
        return int(round(self.ceiling - MARGIN, 6) * self.memory) - INTERPRETER
