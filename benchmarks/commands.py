"""Whole commands, from the shell to the report."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import peers
from measuring import Row, Timed, command, faster, timed, within
from startup import empty_seconds

SIX = ("pca", "mds", "isomap", "lle", "eigenmaps", "tsne")
ZADU_SCORES = ("tnc", "lcmc", "srho", "sn_stress", "proc")


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def compare(store: str, source: str, *words: object) -> Timed:
            return command("compare", source, *words, "--store", folder / store)

        empty = empty_seconds(folder)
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
