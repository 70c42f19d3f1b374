"""The data that a report's script draws, as JSON. It is remembered, so that a repeat only copies it."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from nearfar.report.drawing import diagnostics, lattice, links, sprites
from nearfar.report.drawing.picture import picture, reference, turn
from nearfar.report.html import columns, room, sample
from nearfar.report.text.summary import Summary
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import Result
from nearfar.storage.core.runs import embedding_of
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store

VERSION = 5  # raised whenever the same artifacts would give other data
HISTORY_POINTS = 400
LISTED = 20  # hubs, outliers and duplicates


@dataclass(frozen=True)
class Payload:
    items: str  # JSON that is safe inside a script element, as is `maps`
    maps: str
    drawn: int
    pictured: bool
    named: bool  # the ids say more than the row's number
    left_out: list[str]  # columns, and a graph's edges
    results: list[Result]  # the maps that are drawn
    facts: list[dict[str, Any]]  # of each


def payload(store: Store, summary: Summary, own: room.Room) -> Payload:
    source, results = summary.source, own.maps(summary.maps)
    most, contents = own.items(results), _Contents(store, summary, results, own)
    data = [VERSION, source.bank, source.space, source.profile, min(most, source.items), own.sources]
    maps = [(result.method, result.embedding, result.content, result.assessment) for result in results]
    # While the page holds every item, their pictures and neighbours serve any other set of maps.
    sampled = ["rnx_auc" in result.intervals for result in results[:1]]
    about_items = [data, maps if source.items > most else sampled]
    items, about = _remembered(store, "report-items", about_items, contents.items)
    drawings, facts = _remembered(store, "report-maps", [data, maps], contents.maps)
    return Payload(items, drawings, results=results, facts=facts, **about)


def _remembered(store: Store, topic: str, key: Any, make: Callable[[], tuple[Any, Any]]) -> tuple[str, Any]:
    """The script's part stays text; the template's small part, on the first line, is parsed."""
    if (note := store.recall(topic, key)) is None:
        for_script, for_template = make()
        text = htmlsafe_json_dumps(for_script, separators=(",", ":"), allow_nan=False)
        note = f"{json.dumps(for_template)}\n{text}".encode()
        store.remember(topic, key, note)
    head, _, body = note.decode().partition("\n")
    return body, json.loads(head)


def packed(values: np.ndarray, dtype: str = "float32") -> dict[str, str]:
    with np.errstate(over="ignore"):
        data = np.ascontiguousarray(values, np.dtype(dtype).newbyteorder("<"))
    return {"dtype": dtype, "base64": base64.b64encode(data.tobytes()).decode()}


def _indices(values: np.ndarray) -> dict[str, str]:
    return packed(values, "uint16" if values.max(initial=0) < 2**16 else "int32")


def _line(line: diagnostics.Line) -> dict[str, Any]:
    return {"name": line.name, "x": packed(line.x), "y": packed(line.y)}


def _column(column: columns.Column) -> dict[str, Any]:
    if column.levels is not None:
        return {"name": column.name, "levels": column.levels, "codes": packed(column.values, "int32")}
    return {"name": column.name, "range": column.span, "values": packed(column.values, "float64")}


@dataclass(frozen=True)
class _Contents:
    """Reads the store only for what is asked of it."""

    store: Store
    summary: Summary
    results: list[Result]
    own: room.Room

    @cached_property
    def bank(self) -> Bank:
        return Bank.open(self.store, self.summary.source.bank)

    @cached_property
    def space(self) -> StoredSpace:
        return StoredSpace.open(self.store, self.summary.source.space)

    @cached_property
    def assessments(self) -> list[Artifact]:
        return [self.store.get(str(result.assessment)) for result in self.results]

    @cached_property
    def notable(self) -> dict[str, list[tuple[int, str]]]:
        return _notable(self.summary.profile) if self.summary.profile else {}

    @cached_property
    def chosen(self) -> sample.Sample:
        notable = np.array([item for entries in self.notable.values() for item, _ in entries], int)
        most = self.own.items(self.results)
        return sample.choose(self.summary.source.items, most, self.assessments, notable)

    def items(self) -> tuple[dict[str, Any], dict[str, Any]]:
        bank, chosen, profile = self.bank, self.chosen, self.summary.profile
        seat, in_bank = chosen.held.searchsorted, self.space.kept[chosen.held]
        ids, pixels = bank.ids[in_bank].tolist(), self.own.share(room.PIXELS)
        offered, left_out = self._columns(in_bank)
        found = {
            "total": self.summary.source.items,
            "ids": ids,
            "names": columns.excerpts(bank, in_bank),
            "labelled": bank.labels is not None,
            "columns": [_column(column) for column in offered],
            "drawn": _indices(seat(chosen.drawn)),
            "scored": _indices(seat(chosen.scored)),
            "sprites": sprites.sheets(bank, in_bank, pixels) if bank.image_shape and ids else None,
            "notable": {
                kind: [(int(seat(item)), caption) for item, caption in entries]
                for kind, entries in self.notable.items()
            },
        }
        edges = links.links(bank, self.space.kept[chosen.drawn])
        if len(edges) > self.own.share(room.LINKS):
            left_out.append(f"the {len(edges):,} edges")
        elif len(edges):
            found["links"] = {
                "ends": _indices(seat(chosen.drawn)[edges]),
                "opacity": links.opacity(len(edges)),
            }
        if self.assessments:
            nearest = sample.neighbours(self.assessments[0], "data_neighbours", chosen.scored)
            found |= {"k": nearest.shape[1], "neighbours": _indices(seat(nearest))}
        if profile:
            chis = diagnostics.chi_densities(profile, self.summary.source.features)
            found["densities"] = [_line(line) for line in (diagnostics.data_density(profile), *chis)]
        named = bool(found["names"]) or len(ids) <= 100 or not all(name.isdecimal() for name in ids)
        about = {"drawn": len(chosen.drawn), "pictured": bool(found["sprites"]), "left_out": left_out}
        return found, about | {"named": named}

    def _columns(self, in_bank: np.ndarray) -> tuple[list[columns.Column], list[str]]:
        """Those that fit, and the names of the others. Features that cannot fit are not even read."""
        most, names = self.own.share(room.COLUMN_BYTES), columns.feature_names(self.bank)
        readable = most // (8 * max(len(in_bank), 1))
        offered = columns.described(self.bank, in_bank) + columns.features(self.bank, in_bank, readable)
        kept, left_out = columns.fitting(offered, most)
        return kept, left_out + names[readable:]

    def maps(self) -> tuple[list[dict[str, Any]], list[Any]]:
        if not (results := self.results):
            return [], []
        labels = self.bank.labels
        in_bank = self.space.kept[self.chosen.held]
        groups = None if labels is None else columns.column("", labels[in_bank]).values
        onto = picture(self._coordinates(reference(results)), groups).points
        pairs = zip(results, self.assessments, strict=True)
        found = [self._map(result, assessment, groups, onto) for result, assessment in pairs]
        return found, [embedding_of(self.store, result).attrs["facts"] for result in results]

    def _coordinates(self, result: Result) -> np.ndarray:
        """Fit for float32, by a shift to a middle item and a power of two, which keep a grid's ties."""
        values = embedding_of(self.store, result).read("coordinates")[self.chosen.held]
        values = values - np.quantile(values, 0.5, axis=0, method="lower")
        return np.ldexp(values, -np.frexp(np.abs(values).max())[1])

    def _map(
        self, result: Result, assessment: Artifact, groups: np.ndarray | None, onto: np.ndarray
    ) -> dict[str, Any]:
        embedding, coordinates = embedding_of(self.store, result), self._coordinates(result)
        drawing, chosen, items = picture(coordinates, groups), self.chosen, self.summary.source.items
        curves = [diagnostics.curve(assessment, name) for name in ("r_nx", "q_nx", "b_nx")]
        quality = np.where(
            np.isin(chosen.held, chosen.scored), sample.quality(assessment, items)[chosen.held], np.nan
        )
        as_points = items**2 / 2 * len(self.assessments) <= self.own.share(room.PAIRS)
        return {
            "dims": coordinates.shape[1],
            "coordinates": packed(coordinates),
            "points": packed(drawing.points) if drawing.note else None,
            "note": drawing.note,
            "turn": turn(result, drawing.points, onto).ravel().tolist(),
            "quality": packed(quality),
            "k": packed(curves[0].x),
            **{curve.name: packed(curve.y) for curve in curves},
            "density": _line(diagnostics.map_density("", assessment)),
            "shepard": _shepard(assessment, as_points),
            "coranking": {
                "edges": assessment.read("coranking_edges").tolist(),
                "lift": packed(diagnostics.coranking_lift(assessment)),
            },
            "history": _history(embedding.read("history")),
            "som": _som(embedding, self.space.image_shape) if lattice.is_lattice(embedding) else None,
        }


def _notable(profile: Artifact) -> dict[str, list[tuple[int, str]]]:
    """Items, each with its caption."""
    occurrences, remoteness, twins = map(profile.read, ("occurrences", "remoteness", "duplicate_of"))
    usual = np.median(remoteness) or remoteness.mean() or 1
    originals, copies = np.unique(twins[twins >= 0], return_counts=True)
    found = {
        "hubs": [(item, f"in {occurrences[item]}") for item in profile.read("hubs")],
        "outliers": [(item, f"{remoteness[item] / usual:.2f}\u00d7") for item in profile.read("outliers")],
        "duplicates": [
            (originals[at], f"+{copies[at]}") for at in np.argsort(-copies, kind="stable")[:LISTED]
        ],
    }
    listed = min(LISTED, max(3, len(twins) // 5))
    return {kind: [(int(item), text) for item, text in all_[:listed]] for kind, all_ in found.items() if all_}


def _shepard(assessment: Artifact, as_points: bool) -> dict[str, Any]:
    if as_points and "shepard_points" in assessment:
        data, mapped = assessment.read("shepard_points").T
        return {"x": packed(data), "y": packed(mapped)}
    counts = assessment.read("shepard").T
    most = max(int(counts.max()), 2)
    shades = np.where(counts > 0, 1 + np.round(254 * np.sqrt(counts / most)), 0)
    x, y = (packed(assessment.read(f"shepard_{side}_edges")) for side in ("data", "map"))
    return {"x": x, "y": y, "shades": packed(shades, "uint8"), "most": most}


def _history(losses: np.ndarray) -> dict[str, Any] | None:
    if len(losses) < 2:
        return None
    steps = np.unique(np.linspace(0, len(losses) - 1, HISTORY_POINTS).round().astype(int))
    return {"x": packed(steps), "y": packed(losses[steps], "float64")}


def _som(embedding: Artifact, image_shape: tuple[int, ...] | None) -> dict[str, Any]:
    umatrix, hits = (lattice.node_values(embedding, name) for name in ("umatrix", "hits"))
    codebook = lattice.codebook_image(embedding, image_shape)
    return {
        "width": hits.shape[1],
        "umatrix": packed(umatrix),
        "hits": packed(hits),
        "codebook": sprites.data_url(codebook, 90) if codebook else None,
    }
