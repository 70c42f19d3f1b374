"""Which of a run's spaces suits the labels, where several are made from the same items."""

import json
from collections import defaultdict

import numpy as np

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.findings.spaces import View, compare_spaces
from nearfar.dr_tasks.quality.labels import VOTERS
from nearfar.flows.stages.graph import open_graph
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import RunRecord, SourceRecord, SpaceRanking
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store
from nearfar.storage.reading import Reading

# They change an item's row, and not which items there are.
REPRESENTING = ("size", "drop")


def rank_spaces(store: Store, record: RunRecord) -> list[SpaceRanking]:
    alike = defaultdict(list)
    for source, asked in zip(record.sources, record.study["sources"], strict=False):
        reading = {key: asked.get(key) for key in Reading.model_fields if key not in REPRESENTING}
        if source.graph:
            alike[json.dumps([reading, source.replicate], sort_keys=True)].append(source)
    same = defaultdict(list)
    for read_as, sources in alike.items():
        for source in sources if len(sources) > 1 else ():
            files = store.get(source.bank).listing
            names = tuple(sum for path, sum in sorted(files.items()) if path.startswith(("ids/", "labels/")))
            same[read_as, names].append(source)
    return [_ranked(store, own) for own in same.values() if len({source.space for source in own}) > 1]


def _ranked(store: Store, sources: list[SourceRecord]) -> SpaceRanking:
    views = [
        View(open_graph(store.get(str(one.graph)), VOTERS), StoredSpace.open(store, one.space).kept)
        for one in sources
    ]
    labelled, codes = Bank.open(store, sources[0].bank).label_codes(), None
    if labelled and (labelled[0] != "").sum() > 1:
        codes = np.where((labelled[0] == "")[labelled[1]], -1, labelled[1])
    found = compare_spaces(views, codes, Threads())
    order = np.argsort(np.negative(found.accuracy or [0] * len(sources)), kind="stable")
    scores = {"accuracy": found.accuracy, "intervals": found.intervals, "behind": found.behind}
    return SpaceRanking(
        sources=[sources[at].name for at in order],
        items=found.items,
        agreement=found.agreement[np.ix_(order, order)].tolist(),
        **{name: np.array(values)[order].tolist() for name, values in scores.items() if values},
    )
