"""Measure nearfar beside its peers, and write the results into docs/benchmarks.md.

    pip install -c requirements.lock -e '.[benchmarks]'
    NEARFAR_DATA=DIR python benchmarks/run.py [SUITE...]

Without names, every suite runs. Keep the machine otherwise idle.
"""

import platform
import re
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import psutil
from measuring import Row

SUITES = (
    "methods",
    "large",
    "tsne_million",
    "rankfit",
    "choosing",
    "tiled",
    "tiled_million",
    "graphs",
    "graphs_million",
    "scores",
    "scores_million",
    "startup",
    "commands",
    "orchestration",
    "photos",
    "workers",
    "scaling",
    "store",
    "listings",
    "million",
    "ten_million",
    "resuming",
    "atlas",
    "findings_speed",
)
PEERS = (
    "scikit-learn",
    "openTSNE",
    "umap-learn",
    "pynndescent",
    "faiss-cpu",
    "MiniSom",
    "zadu",
    "pillow",
    "numpy",
    "numba",
    "prefect",
    "dask",
)
PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    memory = psutil.virtual_memory().total / 2**30
    return f"On {model[1] if model else platform.processor()}, {psutil.cpu_count()} cores, {memory:.0f} GiB:"


def versions() -> str:
    peers = ", ".join(f"{name} {version(name)}" for name in PEERS)
    return f"Python {platform.python_version()}, {peers}."


def line(row: Row) -> str:
    return f"| {row.work} | {row.measured} | {row.target} | {row.verdict} |"


def replace(section: str, text: str) -> None:
    marked = re.compile(rf"(<!-- {section} -->\n).*?(<!-- end -->)", re.DOTALL)
    PAGE.write_text(marked.sub(lambda found: f"{found[1]}{text}\n{found[2]}", PAGE.read_text()))


if __name__ == "__main__":
    if strange := set(sys.argv[1:]) - set(SUITES):
        sys.exit(f"No suite {min(strange)}. The suites: {', '.join(SUITES)}.")
    replace("versions", versions())
    for suite in sys.argv[1:] or SUITES:
        lines = [hardware(), "", "| Work | Measured | Target | Met |", "| --- | --- | --- | --- |"]
        for row in import_module(suite).measure():
            lines.append(line(row))
            print(lines[-1], flush=True)
            replace(suite, "\n".join(lines))
