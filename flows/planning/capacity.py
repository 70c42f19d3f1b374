"""What a cluster can hold, and how a worker's memory is shared out."""

from dataclasses import dataclass

from nearfar.dr_tasks.executor import BLOCK_BYTES

INTERPRETER = 300 * 2**20  # a worker with its libraries loaded
USABLE = 0.9  # Dask ends a worker at 95% of its limit


@dataclass(frozen=True)
class Capacity:
    workers: int  # task slots
    cores: int  # of each slot
    memory: int  # of the smallest slot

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

    def memory_for(self, task_bytes: int) -> int:
        """A worker's limit under which such a task fits."""
        memory = self.memory
        while Capacity(self.workers, self.cores, memory).task_bytes < task_bytes:
            memory = int(memory * 1.05)
        return memory

    @property
    def _free(self) -> int:
        return int(USABLE * self.memory) - INTERPRETER
