"""From a source to a bank, and from a bank to a space."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearfar.dr_tasks.encoders.encoder import PIXELS, Encoder, find_encoder
from nearfar.dr_tasks.executor import Executor, Threads
from nearfar.dr_tasks.spaces import preprocess
from nearfar.dr_tasks.spaces.checks import Names, check_count, check_rows, check_values
from nearfar.dr_tasks.spaces.dissimilarities import (
    graph_space,
    matrix_space,
    neighbour_space,
    pair_weights,
    similarity_ceiling,
)
from nearfar.dr_tasks.spaces.distances import Rows, dense
from nearfar.dr_tasks.spaces.space import Space
from nearfar.dr_tasks.spaces.survey import surveyed
from nearfar.errors import BadInput
from nearfar.flows.stages.encoding import encoded, written
from nearfar.flows.study.space_options import SpaceOptions
from nearfar.notes import Note, notes_json
from nearfar.storage.core.bank import Bank, LazyIds
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.segments import IndexedRows, digest
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store, make_ref
from nearfar.storage.ingest.framing import Need
from nearfar.storage.ingest.source import Request, ingest
from nearfar.storage.readers.items import SQUARE_KINDS
from nearfar.storage.reading import Reading

VERSION = 2
TEXT_KINDS = ("text", "counts")
PHOTO_WARNING = Note(
    "raw-photos",
    "Raw pixels mostly sort photos by brightness and colour. "
    "To map what they show, add: --encoder timm/resnet18.a1_in1k --metric cosine",
)


def make_bank(
    reading: Reading,
    options: SpaceOptions,
    store: Store,
    executor: Executor,
    seed: int = 0,
    data: Any = None,
    labels: Any = None,
    like: Bank | None = None,
    ids: Any = None,
    local_workers: bool = False,
) -> tuple[Bank, bool]:
    """The bank, and whether it was reused. `like` is the bank of a map on which its items will be placed."""
    if options.metric == "precomputed" and reading.input == "features":
        reading = reading.model_copy(update={"input": "dissimilarity"})
    encoder = None if like else find_encoder(options.encoder)
    need = Need(*encoder.resize) if encoder and encoder.resize else None
    request = Request(reading, seed, data, labels, like, need, ids, local_workers)
    return ingest(request, store, Threads().map, executor.map)


def make_space(
    bank: Bank, options: SpaceOptions, store: Store, executor: Executor
) -> tuple[StoredSpace, bool]:
    check_count(bank.items)
    encoder, metric = find_encoder(options.encoder), _metric(bank, options)
    steps = ["tfidf", *options.preprocess] if bank.kind in TEXT_KINDS else options.preprocess
    weights = _weights(options.weights, bank)
    made = [bank.content, encoder and encoder.identity, steps, VERSION, preprocess.VERSION]
    ref = make_ref("spaces", [made, metric, None if weights is None else digest(weights)])

    def build(draft: Draft) -> dict[str, Any]:
        making = _Making(draft, bank, store, executor, make_ref("rows", made))
        if bank.kind in SQUARE_KINDS:
            space, kept, attrs = making.from_pairs()
        else:
            space, kept, attrs = making.from_rows(encoder, steps, metric)
        if weights is not None:
            space = replace(space, weights=pair_weights(weights[kept][:, kept], space, Names(bank.ids[kept])))
        if space.weights is not None:
            draft.write("weights", space.weights, ("item", "other"))
        if len(kept) < bank.items:
            draft.write("kept", kept, ("item",))
        attrs |= {name: notes_json(attrs[name]) for name in ("warnings", "notes")}
        return {"items": space.items, "features": space.features, "metric": metric, "steps": steps} | attrs

    artifact, reused = store.obtain(ref, build)
    return StoredSpace(artifact), reused


def open_space(stored: StoredSpace) -> Space:
    weights = stored.artifact.array("weights") if "weights" in stored.artifact else None
    attrs = stored.artifact.attrs
    return Space(
        stored.rows, stored.metric, weights, attrs.get("unreachable") or np.inf, gaps=attrs.get("gaps")
    )


def _metric(bank: Bank, options: SpaceOptions) -> str:
    if bank.kind not in SQUARE_KINDS:
        if options.metric == "precomputed":
            raise BadInput(f"The metric precomputed needs dissimilarities, and the source holds {bank.kind}.")
        return options.metric or ("cosine" if bank.kind in TEXT_KINDS else "euclidean")
    given = {
        "metric": options.metric not in (None, "precomputed"),
        "preprocess": options.preprocess,
        "encoder": options.encoder != PIXELS,
    }
    for name in filter(given.get, given):
        raise BadInput(f"--{name} needs features, and a {bank.kind} source has none.")
    if bank.kind == "neighbours" and options.weights:
        raise BadInput("--weights are for all pairs, and a neighbour graph lists only some.")
    return {"graph": "path", "neighbours": "neighbours"}.get(bank.kind, "precomputed")


def _weights(path: str | None, bank: Bank) -> np.ndarray | None:
    if path is None:
        return None
    from nearfar.storage.readers.pairs.matrices import read_weights

    return read_weights(path, bank.ids)


@dataclass(frozen=True)
class _Making:
    draft: Draft
    bank: Bank
    store: Store
    executor: Executor
    key: str  # of its rows, which the metric does not change

    def from_rows(
        self, encoder: Encoder | None, steps: Sequence[str], metric: str
    ) -> tuple[Space, Any, dict]:
        bank, executor = self.bank, self.executor
        index = encoded(bank, encoder, self.store, executor) if encoder else bank.index
        rows: Rows = IndexedRows.over(self.store, index) if encoder else bank.rows
        names = Names(LazyIds(bank), None if encoder else bank.feature_names)
        if steps:
            check_values(rows, "euclidean", executor, names)
        stepped, remarks = preprocess.fit_steps(rows, steps, executor, names)
        kept = np.arange(bank.items) if stepped.kept is None else stepped.kept
        kept_names = replace(names, ids=LazyIds(bank, kept))
        check_rows(stepped, metric, executor, kept_names)
        space, surprises = surveyed(Space(stepped, metric), executor, kept_names)
        remarks.warnings += surprises
        is_view = not stepped.changes_values and (encoder or bank.artifact.files.url == self.store.files.url)
        (index.take(kept) if is_view else written(stepped, self.key, self.store, executor)).write(self.draft)
        for at, (_, state) in enumerate(stepped.steps):
            for name, values in state.items():
                self.draft.write(f"steps/{at}/{name}", values, ("feature",))
        if names.features is not None:
            self.draft.write("feature_names", np.array(names.features), ("feature",))
        notes = []
        if encoder:
            sentence = f"The features are the {stepped.shape[1]} of the encoder {encoder.name}."
            notes.append(Note("encoded", sentence, encoder=encoder.name, features=int(stepped.shape[1])))
        elif bank.artifact.attribute("photos"):
            remarks.warnings.insert(0, PHOTO_WARNING)
        if encoder and encoder.unknown:
            sentence = f"Encoded anew, since the encoder's code cannot be known: {encoder.unknown}."
            notes.append(Note("unknown-source", sentence, why=encoder.unknown))
        if "tfidf" in steps:
            notes.append(Note("tfidf", "Word counts were weighted by TF-IDF."))
        attrs = {
            "kind": bank.kind,
            "encoder": encoder.name if encoder else PIXELS,
            "encoder_identity": encoder and encoder.identity,
            "image_shape": None if encoder else bank.image_shape,
            "warnings": remarks.warnings,
            "notes": notes + remarks.notes,
            "gaps": space.gaps,
        }
        return space, kept, attrs

    def from_pairs(self) -> tuple[Space, np.ndarray, dict]:
        bank, attrs = self.bank, dict[str, Any](kind=self.bank.kind, image_shape=None, notes=[])
        if bank.kind == "graph":
            space, attrs["warnings"] = graph_space(bank.rows[:].astype(np.float64))
            attrs["unreachable"] = space.unreachable if np.isfinite(space.unreachable) else None
            attrs["notes"].append(Note("shortest-paths", "Distances are the lengths of shortest paths."))
        elif bank.kind == "neighbours":
            space, attrs["warnings"], note = neighbour_space(bank.rows[:], Names(bank.ids, bank.ids))
            attrs |= {"unreachable": space.unreachable, "notes": [note]}
        else:
            matrix = dense(bank.rows[:])
            ceiling = attrs["ceiling"] = similarity_ceiling(matrix) if bank.kind == "similarity" else None
            space, attrs["warnings"] = matrix_space(matrix, Names(bank.ids, bank.ids), ceiling)
            space, surprises = surveyed(space, Threads(), Names(bank.ids, bank.ids))
            attrs |= {"gaps": space.gaps, "warnings": attrs["warnings"] + surprises}
            if ceiling:
                sentence = f"A similarity s became the dissimilarity {ceiling:g} - s."
                attrs["notes"].append(Note("from-similarities", sentence, ceiling=float(ceiling)))
        written(space.rows, self.key, self.store, Threads()).write(self.draft)
        self.draft.write("ids", bank.ids, ("item",))
        return space, np.arange(bank.items), attrs
