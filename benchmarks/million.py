"""A million images through one command, and its tiled t-SNE against the whole one.

With NEARFAR_BENCHMARKS naming a folder, the bank and the store are kept there for other suites.
"""

import shutil
from collections.abc import Iterator

import numpy as np
from banks import jittered_labels, kept_bank, workplace
from measuring import Row, command, stage_seconds
from tiled import against_whole

import nearfar
from nearfar.flows.stages.graph import open_graph

ITEMS = 1_000_000
METHODS = ("-mpca", "-msom", "-mtsne", "-mumap")


def measure() -> Iterator[Row]:
    with workplace() as folder:
        bank, store = kept_bank(folder, ITEMS), folder / "million"
        shutil.rmtree(store, ignore_errors=True)
        whole = command("compare", bank, *METHODS, "--store", store)
        run = nearfar.open_store(store).run()
        stages = [
            f"{stage} {stage_seconds(whole.result, stage):.0f} s" for stage in ("bank", "graph", "scores")
        ]
        stages += [f"`{one['name']}` {one['seconds']:.0f} s" for one in run.results]
        yield Row("The whole command", f"{whole.seconds:.0f} s; {', '.join(stages)}")
        yield Row("Its memory", f"{whole.peak / 1e9:.1f} GB over all processes", "6 GB", whole.peak <= 6e9)
        yield Row(
            "R_NX areas", ", ".join(f"`{name}` {area:.4f}" for name, area in run.scores["rnx_auc"].items())
        )
        graph = run.store.get(run.record.sources[0].graph)
        recall = graph.attrs["recall_by_k"]["15"]
        yield Row("Recall at k=15", f"{recall:.4f}", "0.95", recall >= 0.95)
        rows, labels = np.load(bank).reshape(ITEMS, -1), jittered_labels(ITEMS)
        yield from against_whole(
            "tsne", "sparse", "a million", rows, labels, open_graph(graph, 15).loaded(), 1.5
        )
