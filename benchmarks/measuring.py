"""How the benchmarks time, weigh and report."""

import gzip
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image


@dataclass(frozen=True)
class Row:
    work: str
    measured: str
    target: str = "none"
    met: bool | None = None

    @property
    def verdict(self) -> str:
        """A row without a target has none."""
        if self.met is None or self.target in ("", "none"):
            return ""
        return "yes" if self.met else "**no**"


@dataclass(frozen=True)
class Timed:
    result: Any
    seconds: float
    peak: int = 0  # bytes over all processes, where it was watched


def timed(work: Callable[..., Any], *args: Any, repeats: int = 1, **keywords: Any) -> Timed:
    """The fastest of `repeats`."""
    found = []
    for _ in range(repeats):
        began = time.perf_counter()
        found.append(Timed(work(*args, **keywords), time.perf_counter() - began))
    return min(found, key=lambda one: one.seconds)


def faster(
    work: str, peer: str, ours: Timed, theirs: Timed, target: float, also: str = "", good: bool = True
) -> Row:
    ratio = theirs.seconds / ours.seconds
    text = f"{ratio:.1f}x faster than {peer} ({ours.seconds:.2f} s, {theirs.seconds:.1f} s)"
    return Row(work, text + (also and f"; {also}"), f"{target:g}x faster", ratio >= target and good)


def within(
    work: str, peer: str, ours: float, theirs: float, target: float, also: str = "", good: bool = True
) -> Row:
    digits = 2 if theirs < 1 else 1
    text = f"{ours / theirs:.2f}x the time of {peer} ({ours:.{digits}f} s, {theirs:.{digits}f} s)"
    text += also and f"; {also}"
    return Row(work, text, f"at most {target:g}x", ours <= target * theirs and good)


@contextmanager
def peak_memory(process: psutil.Process) -> Iterator[list[int]]:
    """The resident memory of a process and its descendants together, sampled four times a second."""
    peak, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.25):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak[0] = max(peak[0], sum(member.memory_info().rss for member in family))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()


def resident(figure: str, process: int) -> int | None:
    """Linux's own record in bytes: VmRSS for now, VmHWM for the peak. An ended process has none."""
    found = Path(f"/proc/{process}/status").read_text().partition(f"{figure}:")[2]
    return 1024 * int(found.split()[0]) if found else None


def program(*words: object, **environment: str) -> Timed:
    """A whole Python process, with what it prints."""
    began = time.perf_counter()
    command = [sys.executable, *map(str, words)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={**os.environ, **environment})
    with peak_memory(psutil.Process(process.pid)) as peak:
        printed = process.communicate()[0]
    if process.returncode:
        raise RuntimeError(f"{command} exited with {process.returncode}:\n{printed[-3000:]}")
    return Timed(printed, time.perf_counter() - began, peak[0])


def command(*words: object, **environment: str) -> Timed:
    """A whole `nearfar` command, with its JSON."""
    done = program("-m", "nearfar", *words, "--json", **environment)
    return Timed(json.loads(done.result), done.seconds, done.peak)


def stage_seconds(run: dict, stage: str) -> float:
    return sum(one["seconds"] for one in run["stages"] if one["stage"].startswith(stage))


def data_folder() -> Path:
    return Path(os.environ["NEARFAR_DATA"])


@cache
def idx_images(name: str) -> np.ndarray:
    """mnist or fashion-mnist: the training images, then the test images."""
    files = (data_folder() / name / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))
    parts = [np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=16) for file in files]
    return np.concatenate(parts).reshape(-1, 784)


@cache
def coil() -> np.ndarray:
    names = [f"obj{thing}__{pose}.png" for thing in range(1, 21) for pose in range(72)]
    return np.stack([np.asarray(Image.open(data_folder() / "coil-20-proc" / name)).ravel() for name in names])
