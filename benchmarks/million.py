"""A million images through one command, and a tenth of them for the growth of time."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from banks import jittered
from measuring import Row, command, stage_seconds, timed

import nearfar
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.quality.assessment import Sampling, assess_maps
from nearfar.dr_tasks.spaces.space import Space
from nearfar.stored import Run

METHODS = ("-mpca", "-msom", "-mtsne", "-mumap")


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bank = jittered(folder / "million.npy", 1_000_000)
        tenth, whole = (
            command("compare", bank, "--limit", items, *METHODS, "--store", folder / str(items))
            for items in (100_000, 1_000_000)
        )
        run = nearfar.open_store(folder / "1000000").run()
        stages = [
            f"{stage} {stage_seconds(whole.result, stage):.0f} s" for stage in ("bank", "graph", "scores")
        ]
        stages += [f"`{one['name']}` {one['seconds']:.0f} s" for one in run.results]
        text = f"{whole.peak / 1e9:.1f} GB over all processes; {', '.join(stages)}"
        yield Row("A million images", text, "12 GB", whole.peak <= 12e9)
        growth = whole.seconds / tenth.seconds
        text = f"{growth:.1f}x the time ({tenth.seconds:.0f} s, {whole.seconds:.0f} s)"
        few, many = (done.seconds - stage_seconds(done.result, "scores") for done in (tenth, whole))
        text += f"; {many / few:.1f}x without the scores, which are exact at 100,000 and sampled at a million"
        yield Row("From 100,000 to a million", text, "at most 15x", growth <= 15)
        recall = run.store.get(run.record.sources[0].graph).attrs["recall_by_k"]["15"]
        yield Row("Recall at k=15", f"{recall:.4f}", "0.95", recall >= 0.95)
        yield _beside_open_tsne(run, np.load(bank).reshape(-1, 784))


def _beside_open_tsne(run: Run, rows: np.ndarray) -> Row:
    from openTSNE import TSNE, affinity, initialization, nearest_neighbors

    graph = run.store.get(
        max(
            (one.key for one in run.record.stages if one.stage.startswith("graph")),
            key=lambda key: run.store.get(key).attrs["k"],
        )
    )
    index = nearest_neighbors.PrecomputedNeighbors(graph.read("indices"), graph.read("distances"))
    affinities = affinity.PerplexityBasedNN(perplexity=32, knn_index=index, n_jobs=-1)
    start = initialization.rescale(run.coordinates("pca"))
    theirs = timed(TSNE(n_jobs=-1, random_state=0).fit, affinities=affinities, initialization=start)
    (scored,) = assess_maps(Space(rows), [np.array(theirs.result)], Threads(), Sampling.of(len(rows)))
    ours, peer = run.scores["rnx_auc"]["tsne"], scored.scores["rnx_auc"]
    text = f"{ours / peer:.2f} of openTSNE's R_NX area from the same graph ({ours:.4f}, {peer:.4f})"
    return Row("`tsne` of a million", text, "0.9", ours >= 0.9 * peer)
