"""A `nearfar compare` on two small workers, with what each of its processes spent."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from banks import kept_bank
from measuring import resident

import nearfar
from nearfar.stored import Run

WORDS = ("-mpca", "-mtsne", "--workers", "2", "--cores", "1", "--memory", "3GB")


@dataclass(frozen=True)
class Watched:
    """Its folder keeps the store, the tasks and each attempt's figures, so a stopped run goes on."""

    workplace: Path
    items: int
    name: str = "watched"

    @property
    def folder(self) -> Path:
        return self.workplace / f"{self.name}-{self.items}"

    def attempt(self, killed_after: tuple[str, int] | None = None) -> None:
        """`killed_after` is a Dask step's name and a number of its tasks."""
        if (self.folder / "done").exists():
            return
        self.folder.mkdir(exist_ok=True)
        bank = kept_bank(self.workplace, self.items)
        saved, began, spent = self.folder / f"attempt-{time.time_ns()}.json", time.perf_counter(), {}
        logging = {
            "TASK_LOG": str(self.folder / "tasks.jsonl"),
            "DASK_DISTRIBUTED__SCHEDULER__PRELOAD": repr([str(Path(__file__).with_name("task_log.py"))]),
        }
        words = ["-m", "nearfar", "compare", bank, *WORDS, "--store", self.folder / "store"]
        driver = psutil.Popen([sys.executable, *words], stdout=sys.stderr, env=os.environ | logging)
        sent_before = _loopback_bytes()
        while driver.poll() is None:
            _note_spending(driver, spent)
            attempt = {"seconds": time.perf_counter() - began, "processes": list(spent.values())}
            saved.write_text(json.dumps(attempt | {"sent": _loopback_bytes() - sent_before}))
            if killed_after and self.task_counts()[killed_after[0]] >= killed_after[1]:
                driver.kill()
                driver.wait()
                return
            time.sleep(0.5)
        if driver.returncode:
            raise subprocess.CalledProcessError(driver.returncode, words)
        (self.folder / "done").touch()

    @property
    def run(self) -> Run:
        return nearfar.open_store(self.folder / "store").run()

    @property
    def attempts(self) -> list[dict]:
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob("attempt-*.json"))]

    @property
    def seconds(self) -> float:
        return sum(attempt["seconds"] for attempt in self.attempts)

    def spent(self, figure: str, *roles: str) -> list[float]:
        """For each process of those roles, or of any."""
        processes = (one for attempt in self.attempts for one in attempt["processes"])
        return [one[figure] for one in processes if not roles or one["role"] in roles]

    def tasks(self) -> list[dict]:
        log = self.folder / "tasks.jsonl"
        return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []

    def task_counts(self) -> Counter[str]:
        return Counter(task["step"].rpartition("-")[0] for task in self.tasks())


def _loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def _note_spending(driver: psutil.Process, spent: dict[int, dict]) -> None:
    with suppress(psutil.Error):
        for process in (driver, *driver.children(recursive=True)):
            with process.oneshot():
                cpu, files = process.cpu_times(), process.io_counters()
                if peak := resident("VmHWM", process.pid):
                    spent[process.pid] = {
                        "role": _role(process, driver),
                        "core_seconds": cpu.user + cpu.system,
                        "peak": peak,
                        "read": files.read_chars,
                        "written": files.write_chars,
                    }


def _role(process: psutil.Process, driver: psutil.Process) -> str:
    if process.pid == driver.pid:
        return "driver"
    if process.ppid() != driver.pid:
        return "worker"
    return "scheduler" if "local_cluster" in " ".join(process.cmdline()) else "prefect"
