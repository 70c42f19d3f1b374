"""What the findings cost, beside the run that they are part of and beside cleanlab's Datalab."""

import os
import tempfile
from collections.abc import Iterator

from findings import datalab, idx_labels
from measuring import Row, Timed, command, faster, idx_images, stage_seconds

ITEMS = int(os.environ.get("FINDINGS_ITEMS", 70_000))


def measure() -> Iterator[Row]:
    """Datalab is given the run's neighbour graph too. The run is a short one: a single t-SNE."""
    import nearfar
    from nearfar.flows.stages.graph import open_graph

    with tempfile.TemporaryDirectory() as store:
        command(
            "compare", "mnist", "--limit", min(ITEMS, 6000), "-m", "tsne", "--store", store
        )  # compiles the kernels
        done = command("compare", "mnist", "--limit", ITEMS, "-m", "tsne", "--store", store)
        run = nearfar.open_store(store).run()
        indices, distances = open_graph(run.store.get(run.record.sources[0].graph), 15).read(slice(None))
    ours = sum(stage_seconds(done.result, stage) for stage in ("findings", "borders"))
    work = f"All findings of MNIST {ITEMS:,}, given the graph"
    text = f"{ours / done.seconds:.1%} of `compare -m tsne` ({ours:.1f} s, {done.seconds:.0f} s)"
    yield Row(work, text, "at most 10%", ours <= 0.1 * done.seconds)
    theirs = datalab(
        idx_images("mnist")[:ITEMS], idx_labels("mnist")[:ITEMS], indices=indices, distances=distances
    )
    yield faster(work, "cleanlab's Datalab", Timed(None, ours), Timed(None, float(theirs["seconds"])), 5)
