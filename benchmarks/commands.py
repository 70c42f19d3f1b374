"""Whole commands, from the shell to the report."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import peers
from measuring import Row, Timed, command, faster, program, timed, within

SIX = ("pca", "mds", "isomap", "lle", "eigenmaps", "tsne")
ZADU_SCORES = ("tnc", "lcmc", "srho", "sn_stress", "proc")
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

        def compare(store: str, source: str, *words: object, **environment: str) -> Timed:
            return command("compare", source, *words, "--store", folder / store, **environment)

        (folder / "empty.py").write_text(EMPTY)
        quiet = {
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "DO_NOT_TRACK": "1",
            "PREFECT_LOGGING_LEVEL": "ERROR",
            "PREFECT_HOME": str(folder / "prefect"),
        }
        # The fastest of three on each side, so neither pays for its database or its kernels.
        empty = min(program(folder / "empty.py", **quiet).seconds for _ in range(3))
        small = min(compare(f"digits{n}", "digits", "-mpca").seconds for n in range(3))
        yield within("`compare digits -m pca`", "an empty Prefect flow and Dask cluster", small, empty, 0.6)
        repeat = min(compare("digits0", "digits", "-mpca").seconds for _ in range(3))
        yield within("A repeat of it", "the empty flow and cluster", repeat, empty, 0.45)
        yield from _reading(folder / "digits0")

        cache = {"NUMBA_CACHE_DIR": str(folder / "kernels")}
        cold, warm = (compare(store, "digits", **cache).seconds for store in ("cold", "warm"))
        text = f"{cold - warm:.0f} s of compilation ({cold:.0f} s, then {warm:.0f} s)"
        yield Row("The first `compare digits` after installing", text)

        five = ["-mpca", "-msom", "-mtsne", "-mumap", "-mrandom"]
        first, again = (compare("mnist", "mnist", *five) for _ in range(2))
        yield within(
            "A repeat of five maps of MNIST 70,000", "the empty flow and cluster", again.seconds, empty, 0.45
        )
        size = Path(first.result["report"]).stat().st_size
        drawn = _report_seconds(folder / "mnist")
        text = f"{size / 1e6:.0f} MB, in {drawn:.1f} s of a run of {first.seconds:.0f} s"
        text += f" and {first.peak / 1e9:.1f} GB"
        yield Row("Its report", text, "60 MB, a tenth", size < 60e6 and drawn < first.seconds / 10)

        six = compare("six", "mnist", "--limit", 6000, *(f"-m{method}" for method in SIX))
        yield faster("Six methods with scores, MNIST 6000", "scikit-learn and ZADU", six, _peer_script(), 10)
        everything = compare("all", "mnist", "--limit", 6000, "-mall").seconds
        yield within(
            "`-m all`, MNIST 6000",
            "scikit-learn's MDS alone",
            everything,
            peers.scikit_learn("mds").seconds,
            10,
        )


def _reading(store: Path) -> Iterator[Row]:
    """The commands that compute nothing."""

    def fastest(*words: object) -> float:
        return min(program(*words, NEARFAR_STORE=str(store)).seconds for _ in range(5))

    imports = fastest("-c", "import numpy, zarr")
    for words in ("runs", "show last", "methods", "--help"):
        seconds = fastest("-m", "nearfar", *words.split())
        yield within(f"`nearfar {words}`", "importing numpy and zarr", seconds, imports, 2)


def _report_seconds(path: Path) -> float:
    """Without the remembered data of the earlier reports."""
    import nearfar
    from nearfar.report.html.pages import write_report

    run = nearfar.open_store(path).run()
    run.store.files.remove_folder("work/notes")
    return timed(write_report, run.store, run.record).seconds


def _peer_script() -> Timed:
    from zadu import zadu

    fits = [peers.scikit_learn(method) for method in SIX]

    def score() -> None:
        scorer = zadu.ZADU([{"id": name, "params": {}} for name in ZADU_SCORES], peers.mnist(6000) / 255)
        for fit in fits:
            scorer.measure(fit.result)

    return Timed(None, sum(fit.seconds for fit in fits) + timed(score).seconds)
