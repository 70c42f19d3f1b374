"""New items, taken the way that made a stored space."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.encoders.encoder import find_encoder
from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.spaces import preprocess
from nearfar.dr_tasks.spaces.checks import Names, check_values
from nearfar.dr_tasks.spaces.dissimilarities import NewNeighbours, graph_space, matrix_space
from nearfar.dr_tasks.spaces.distances import Rows, dense
from nearfar.dr_tasks.spaces.inputs import check_width, new_dissimilarities
from nearfar.dr_tasks.spaces.space import Space
from nearfar.errors import BadInput
from nearfar.flows.stages.encoding import encoded
from nearfar.flows.stages.space import TEXT_KINDS, open_space
from nearfar.storage.core.bank import Bank, LazyIds
from nearfar.storage.core.segments import IndexedRows
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store
from nearfar.storage.readers.items import listed


def replay(stored: StoredSpace, bank: Bank, store: Store, executor: Executor) -> Rows:
    """A bank's items as new items of the space, through its own encoder and fitted steps."""
    attrs, names = stored.artifact.attrs, Names(LazyIds(bank), bank.feature_names)
    if attrs["kind"] != bank.kind and {attrs["kind"], bank.kind} not in (
        {"images", "features"},
        {*TEXT_KINDS},
    ):
        raise BadInput(f"The map was made from {attrs['kind']}, and the new items are {bank.kind}.")
    if stored.features is None:
        return _new_pairs(stored, bank)
    rows: Rows = bank.rows
    if encoder := find_encoder(attrs["encoder"]):
        if encoder.identity[-1] != attrs["encoder_identity"][-1] and encoder.name != "hog":
            raise BadInput(f"The encoder {encoder.name} has changed since the map was made.")
        rows, names = IndexedRows.over(store, encoded(bank, encoder, store, executor)), Names(LazyIds(bank))
    check_width(rows, stored.features)
    rows = _InForm(rows, sparse.issparse(stored.rows[:1]))
    check_values(rows, "euclidean", executor, names)
    steps = [(step, stored.state(f"steps/{at}")) for at, step in enumerate(attrs["steps"])]
    rows = preprocess.replay_steps(rows, steps, executor, names)
    check_values(rows, stored.metric, executor, names)
    return rows


def _new_pairs(stored: StoredSpace, bank: Bank) -> Rows:
    """Each of the bank's items, as its distances to the map's items."""
    ids, attrs, (count, width) = stored.optional("ids"), stored.artifact.attrs, bank.rows.shape
    titles = bank.feature_names or (bank.ids.tolist() if count == width else ids.tolist()[:width])
    places = {name: at for at, name in enumerate(titles)}
    if len(titles) != width:
        raise BadInput(f"A new item needs a value for each of the map's {len(ids)} items, and has {width}.")
    if absent := [name for name in ids.tolist() if name not in places]:
        raise BadInput(f"The new {bank.kind} source lacks items of the map: {listed(absent, 5)}.")
    columns = np.array([places[name] for name in ids.tolist()])
    if bank.kind == "graph":
        whole = graph_space(bank.rows[:].astype(np.float64))[0]
        return _Paths(replace(whole, unreachable=attrs["unreachable"] or whole.unreachable), columns)
    if bank.kind == "neighbours":
        # An item of the map lists itself, and so keeps its place.
        listed_by, own = bank.rows[:][:, columns].tocoo(), np.arange(len(columns))
        others = listed_by.row != columns[listed_by.col]
        ends = np.r_[listed_by.row[others], columns], np.r_[listed_by.col[others], own]
        lists = sparse.csr_array((np.r_[listed_by.data[others], 0.0 * own], ends), listed_by.shape)
        return NewNeighbours.of(lists, open_space(stored), Names(bank.ids, ids))
    matrix = dense(bank.rows[:])
    if titles == bank.ids.tolist():
        matrix = matrix_space(matrix, Names(bank.ids, bank.ids), attrs["ceiling"])[0].rows[:]
    elif attrs["ceiling"] is not None:
        matrix = np.maximum(attrs["ceiling"] - matrix, 0)
    return new_dissimilarities(matrix[:, columns], len(ids), Names(bank.ids, ids))


@dataclass(frozen=True)
class _Paths:
    graph: Space
    columns: np.ndarray
    dtype = np.dtype(np.float64)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.graph.items, len(self.columns)

    def __getitem__(self, items: Any) -> np.ndarray:
        return self.graph.distances(items)[:, self.columns]


@dataclass(frozen=True)
class _InForm:
    """Sparse or dense, as the map's own rows are."""

    rows: Rows
    is_sparse: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape

    @property
    def dtype(self) -> np.dtype:
        return self.rows.dtype

    def __getitem__(self, items: Any) -> Any:
        return sparse.csr_array(self.rows[items]) if self.is_sparse else dense(self.rows[items], self.dtype)
