"""What a small command costs. Each side is the fastest of several, so neither pays for its first start."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from measuring import Row, command, program, within

EMPTY = """
from distributed import Client, LocalCluster
from prefect import flow

if __name__ == "__main__":
    with LocalCluster(dashboard_address=None) as cluster, Client(cluster):
        flow(lambda: None, name="empty")()
"""


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def seconds(store: str, *words: str, **environment: str) -> float:
            return command("compare", "digits", *words, "--store", folder / store, **environment).seconds

        empty = empty_seconds(folder)
        small = min(seconds(f"digits{n}", "-mpca") for n in range(3))
        yield within("`compare digits -m pca`", "an empty Prefect flow and Dask cluster", small, empty, 0.6)
        repeat = min(seconds("digits0", "-mpca") for _ in range(3))
        yield within("A repeat of it", "the empty flow and cluster", repeat, empty, 0.45)
        yield from _reading(folder / "digits0")
        cold, warm = (seconds(store, NUMBA_CACHE_DIR=str(folder / "kernels")) for store in ("cold", "warm"))
        text = f"{cold - warm:.0f} s of compilation ({cold:.0f} s, then {warm:.0f} s)"
        yield Row("The first `compare digits` after installing", text)


def empty_seconds(folder: Path) -> float:
    (folder / "empty.py").write_text(EMPTY)
    quiet = {
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "DO_NOT_TRACK": "1",
        "PREFECT_LOGGING_LEVEL": "ERROR",
        "PREFECT_HOME": str(folder / "prefect"),
    }
    return min(program(folder / "empty.py", **quiet).seconds for _ in range(3))


def _reading(store: Path) -> Iterator[Row]:
    """The commands that compute nothing."""

    def fastest(*words: object) -> float:
        return min(program(*words, NEARFAR_STORE=str(store)).seconds for _ in range(5))

    imports = fastest("-c", "import numpy, zarr")
    for words in ("runs", "show last", "methods", "--help"):
        seconds = fastest("-m", "nearfar", *words.split())
        yield within(f"`nearfar {words}`", "importing numpy and zarr", seconds, imports, 2)
