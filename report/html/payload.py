"""The data that a report's script draws, as JSON. It is remembered, so that a repeat only copies it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from nearfar.report.drawing import diagnostics, lattice, links, sprites
from nearfar.report.drawing.picture import normalised, picture, reference, turn
from nearfar.report.html import columns, room, sample
from nearfar.report.html.extras import Extras
from nearfar.report.html.neighbours import Neighbours, neighbours_of
from nearfar.report.html.notable import notable
from nearfar.report.html.packing import exact, indices, packed
from nearfar.report.text.summary import Summary
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import Result
from nearfar.storage.core.runs import embedding_of
from nearfar.storage.core.segments import Map
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store

VERSION = 7  # raised whenever the same artifacts would give other data
HISTORY_POINTS = 400


@dataclass(frozen=True)
class Payload:
    items: str  # JSON that is safe inside a script element, as is `maps`
    maps: str
    drawn: int
    pictured: bool
    named: bool  # the ids say more than the row's number
    left_out: list[str]  # columns, and a graph's edges
    notable: dict[str, Any]
    results: list[Result]  # the maps that are drawn
    facts: list[dict[str, Any]]  # of each


def payload(store: Store, summary: Summary, own: room.Room, extras: Extras, on_workers: Map) -> Payload:
    source, results = summary.source, own.maps(summary.maps)
    most, contents = own.items(results), _Contents(store, summary, results, own, extras, on_workers)
    data = [
        VERSION,
        source.bank,
        source.space,
        source.profile,
        min(most, source.items),
        own.sources,
        extras.key,
    ]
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


def _line(line: diagnostics.Line) -> dict[str, Any]:
    return {"name": line.name, "x": packed(line.x), "y": packed(line.y)}


@dataclass(frozen=True)
class _Contents:
    """Reads the store only for what is asked of it. The script's items are places in `chosen.held`."""

    store: Store
    summary: Summary
    results: list[Result]
    own: room.Room
    extras: Extras
    on_workers: Map

    @cached_property
    def table(self) -> columns.ItemTable:
        source = self.summary.source
        bank, space = Bank.open(self.store, source.bank), StoredSpace.open(self.store, source.space)
        return columns.ItemTable(bank, space, self.extras.colourings)

    @cached_property
    def assessments(self) -> list[Artifact]:
        return [self.store.get(str(result.assessment)) for result in self.results]

    @cached_property
    def notable(self) -> tuple[dict[str, Any], list[int]]:
        return notable(self.summary.profile, self.table) if self.summary.profile else ({}, [])

    @cached_property
    def chosen(self) -> sample.HeldItems:
        marked = [row for mark in self.extras.marks for row in mark.items]
        pinned = np.array([*self.notable[1], *self.extras.pinned, *marked], int)
        return sample.choose(
            self.summary.source.items, self.own.items(self.results), self.assessments, pinned
        )

    def items(self) -> tuple[dict[str, Any], dict[str, Any]]:
        table, chosen, profile, total = (
            self.table,
            self.chosen,
            self.summary.profile,
            self.summary.source.items,
        )
        seat, in_bank = chosen.held.searchsorted, table.space.kept_at(chosen.held)
        ids, names = table.ids(chosen.held), table.excerpts(chosen.held)
        offered, left_out = self._columns()
        pictured, pixels = table.pictured and bool(ids), self.own.share(room.PIXELS)
        found = {
            "total": total,
            "rows": indices(chosen.held) if len(ids) < total else None,
            "ids": ids,
            "names": names,
            "labelled": table.labelled,
            "columns": offered,
            "drawn": indices(seat(chosen.drawn)),
            "scored": indices(seat(chosen.scored)),
            "sprites": sprites.sheets(table.bank, in_bank, pixels, self.on_workers) if pictured else None,
        }
        edges = links.links(table.bank, table.space.kept_at(chosen.drawn))
        if len(edges) > self.own.share(room.LINKS):
            left_out.append(f"the {len(edges):,} edges")
        elif len(edges):
            found["links"] = {
                "ends": indices(seat(chosen.drawn)[edges]),
                "opacity": links.opacity(len(edges)),
            }
        if self.assessments:
            real = self._neighbours(self.assessments[0]).real
            found |= {"k": real.shape[1], "neighbours": indices(seat(real))}
        if profile:
            chis = diagnostics.chi_densities(profile, self.summary.source.features)
            found["densities"] = [_line(line) for line in (diagnostics.data_density(profile), *chis)]
        about = {"drawn": len(chosen.drawn), "pictured": pictured, "left_out": left_out}
        return found, about | {"named": columns.worth_naming(ids, names), "notable": self.notable[0]}

    def _columns(self) -> tuple[list[dict[str, Any]], list[str]]:
        """Those that fit, and the names of the others. Features that cannot fit are not even read."""
        rows, offered, most = self.chosen.held, self.table.colourings, self.own.share(room.COLUMN_BYTES)
        readable = min(len(offered), 1 + most // (4 * max(len(rows), 1)))
        kept, left_out = [], []
        for at, (colouring, values) in enumerate(
            zip(offered, self.table.read(rows, range(readable)), strict=False)
        ):
            column = exact(values)
            size = len(json.dumps(column)) * 3 // 4 + len(rows)
            if size > most and not (at == 0 and self.table.labelled):
                left_out.append(colouring.name)
                continue
            scale = columns.scale_of(colouring, columns.ColumnSurvey.of(values, len(rows)))
            kept.append({**scale.legend(), "shades": packed(scale.shades(values), "uint8"), **column})
            most -= size
        return kept, left_out + [colouring.name for colouring in offered[readable:]]

    def _neighbours(self, assessment: Artifact) -> Neighbours:
        return neighbours_of(self.store, self.summary.source, assessment, self.chosen.scored)

    def maps(self) -> tuple[list[dict[str, Any]], list[Any]]:
        if not (results := self.results):
            return [], []
        table = self.table
        groups = columns.shaded(table.colourings[0], self.chosen.held)[1] if table.labelled else None
        onto = picture(self._coordinates(reference(results)), groups).points
        pairs = zip(results, self.assessments, strict=True)
        found = [self._map(result, assessment, groups, onto) for result, assessment in pairs]
        return found, [embedding_of(self.store, result).attrs["facts"] for result in results]

    def _coordinates(self, result: Result) -> np.ndarray:
        return normalised(embedding_of(self.store, result).array("coordinates")[self.chosen.held])

    def _map(
        self, result: Result, assessment: Artifact, groups: np.ndarray | None, onto: np.ndarray
    ) -> dict[str, Any]:
        embedding, coordinates = embedding_of(self.store, result), self._coordinates(result)
        drawing, held, items = picture(coordinates, groups), self.chosen.held, self.summary.source.items
        curves = [diagnostics.curve(assessment, name) for name in ("r_nx", "q_nx", "b_nx")]
        colourings = self.extras.colourings_of(result, assessment, items)
        shaded = [columns.shaded(colouring, held) for colouring in colourings]
        as_points = items**2 / 2 * len(self.assessments) <= self.own.share(room.PAIRS)
        return {
            "dims": coordinates.shape[1],
            "coordinates": packed(coordinates),
            "points": packed(drawing.points) if drawing.note else None,
            "note": drawing.note,
            "turn": turn(result, drawing.points, onto).ravel().tolist(),
            "quality": packed(colourings[0].read(held)),
            "columns": [{**scale.legend(), "shades": packed(shades, "uint8")} for scale, shades in shaded],
            "marks": [
                {"layer": mark.layer, "text": mark.text, "items": held.searchsorted(mark.items).tolist()}
                for mark in self.extras.marks_on(result)
            ],
            **self._ties(assessment),
            "k": packed(curves[0].x),
            **{curve.name: packed(curve.y) for curve in curves},
            "density": _line(diagnostics.map_density("", assessment)),
            "shepard": _shepard(assessment, as_points),
            "coranking": {
                "edges": assessment.read("coranking_edges").tolist(),
                "lift": packed(diagnostics.coranking_lift(assessment)),
            },
            "history": _history(embedding.read("history")),
            "som": _som(embedding, self.table.space.image_shape) if lattice.is_lattice(embedding) else None,
        }

    def _ties(self, assessment: Artifact) -> dict[str, Any]:
        """Pairs of an item and a map neighbour that ties with a true one; and items that may have more."""
        near, chosen = self._neighbours(assessment), self.chosen
        fits = np.cumsum(near.tied.sum(axis=1)) <= self.own.share(room.TIES) // len(self.assessments)
        at, rank = np.nonzero(near.tied & fits[:, None])
        pairs = np.column_stack([chosen.scored[at], near.given[at, rank]])
        unsure = chosen.scored[near.unsure | (~fits & near.tied.any(axis=1))]
        return {
            "ties": indices(chosen.held.searchsorted(pairs)),
            "unsure": indices(chosen.held.searchsorted(unsure)),
        }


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
        "codebook": sprites.data_url(codebook, 90),
        "legend": lattice.codebook_legend(embedding, image_shape),
    }
