"""The items of a table: which columns are features, ids, labels or only for colouring."""

from dataclasses import dataclass, replace

import numpy as np

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers.items import Items, as_typed, distinct, listed, naming, row_ids
from nearfar.storage.readers.tables.numbers import Numbers, has_fractions
from nearfar.storage.readers.tables.table import ID_NAMES, LABEL_NAMES, Table
from nearfar.storage.readers.tables.vectors import beside_vectors, by_vector
from nearfar.storage.reading import Reading

COLOURED_UP_TO = 8  # the length of a vector whose places are kept for colouring
LABELS_CHOSEN = "labels-chosen"


@dataclass(frozen=True)
class Known:
    """The features of the map on which these items will be placed."""

    names: list[str]
    medians: np.ndarray | None


def dropped(table: Table, reading: Reading) -> list[int]:
    words = [[w] if table.find(w) is not None or table.vector(w) else w.split(",") for w in reading.drop]
    return [at for group in words for word in group for at in table.vector(word) or [table.require(word)]]


def set_aside(table: Table, reading: Reading) -> list[int]:
    """The columns that `--drop` and `--label` name."""
    return [*dropped(table, reading), *([table.require(reading.label)] if reading.label else [])]


def labels_chosen(name: str) -> Note:
    return Note(LABELS_CHOSEN, f"The labels are {name!r}; --label chooses others.", name=name)


def ids_chosen(name: str) -> Note:
    return Note("ids-chosen", f"The ids are {name!r}.", name=name)


def id_column(table: Table, candidates: list[int]) -> int | None:
    """An unnamed first column; else one named as ids are, or the first of `candidates`, if all differ."""
    if table.has_index:
        return 0
    for at in [*(table.named((name,)) for name in ID_NAMES), *candidates]:
        if at is None or len(set(words := table.text(at).tolist())) < len(words) or not all(words):
            continue
        if table.names[at].lower() != "index" or not has_fractions(table.numbers(at).values):  # of refraction
            return at
    return None


def described(table: Table, reading: Reading, kind: str, ids: int | None, others: list[int]) -> Items:
    """Items without rows yet. `others` are the columns for colouring, among which may be the labels."""
    titles, notes = table.titles, list(table.notes)
    label = table.require(reading.label) if reading.label else None
    long = {at for places in table.vectors.values() if len(places) > COLOURED_UP_TO for at in places}
    columns = {at: table.colouring(at) for at in others if at not in (ids, label) and at not in long}
    if label is None:
        classes = [at for at, values in columns.items() if values.dtype.kind == "T" and _repeats(values)]
        classes = [at for at in columns if titles[at].lower() in LABEL_NAMES] or classes
        if len(classes) == 1:
            label = classes[0]
            del columns[label]
            notes.append(labels_chosen(titles[label]))
    if ids is not None:
        notes.append(ids_chosen(titles[ids]))
    items = Items(
        kind,
        None,
        row_ids(table.length) if ids is None else distinct(table.text(ids)),
        columns={titles[at]: values for at, values in columns.items()},
        warnings=table.warnings,
        notes=tuple(notes),
    )
    return items if label is None else items.labelled(table.text(label))


def feature_items(table: Table, reading: Reading, known: Known | None) -> Items:
    """The features are the vectors that `--variable` names, or else all columns of numbers."""
    titles, aside, chosen = table.titles, set(set_aside(table, reading)), table.vector(reading.variable)
    numbers = {at: table.numbers(at) for at in range(len(titles))}
    texts = [at for at, found in numbers.items() if found.text.any() and not found.is_numeric]
    ids = id_column(table, texts)
    features = [at for at, found in numbers.items() if found.is_numeric and at not in aside and at != ids]
    if chosen:
        features = [at for at in chosen if at not in aside]
    if known:
        features = _matching(table, features, known.names)
        if unusable := [titles[at] for at in features if at in aside]:
            raise BadInput(f"The map was made from {listed(unusable)}, so --drop and --label cannot name it.")
    if not features:
        raise BadInput(
            f"{table.source} has no column of numbers; its columns are {listed(titles)}. "
            "For documents give --input text, and for an edge list --input graph."
        )
    empty = [at for at, found in numbers.items() if not found.text.any() and not found.is_numeric]
    others = sorted(numbers.keys() - {*features, *empty})
    items = described(table, reading, "features", ids, others)
    advice = " Correct it, or leave the column out with --drop, or take it for a gap with --missing."
    for at in features:
        gaps = np.zeros(table.length, bool) if reading.missing != "refuse" else numbers[at].text
        table.checked(at, replace(numbers[at], text=gaps), advice)
    rows = np.stack([numbers[at].values for at in features], axis=1)
    items = replace(items, feature_names=[titles[at] for at in features])
    items = _with_rows(items, rows, table, features, reading.missing, known)
    shown = by_vector(table, features)
    sentence = f"The features ({len(features)}) are {listed(shown, 20)}."
    items = items.noting(Note("features-chosen", sentence, names=shown[:20], count=len(features)))
    if items.columns:
        items = items.noting(naming("columns-kept", "Kept for colouring only", list(items.columns)))
    if blank := [titles[at] for at in empty if table.names[at] and at not in features]:
        items = items.warning(naming("columns-empty", "Left out for being empty", blank))
    if not known and not chosen:
        items = items.warning(*beside_vectors(table, shown))
    used = set(features)
    doubts = (_doubt(table, at, numbers[at], at in used, items.labels is None) for at in numbers)
    return items.warning(
        *(doubt for at, doubt in enumerate(doubts) if doubt and at not in aside and at != ids and not chosen)
    )


def _repeats(values: np.ndarray) -> bool:
    return 1 < len(set(values.tolist())) <= len(values) / 2


def _matching(table: Table, features: list[int], names: list[str]) -> list[int]:
    """By name, or in order where either table has no header."""
    places = {title.lower(): at for at, title in enumerate(table.titles)}
    unnamed = not any(table.names) or all(name.startswith("column ") for name in names)
    if unnamed and len(features) == len(names):
        return features
    if absent := [name for name in names if name.lower() not in places]:
        raise BadInput(f"{table.source} lacks features that the map was made from: {listed(absent)}.")
    return [places[name.lower()] for name in names]


def _with_rows(
    items: Items, rows: np.ndarray, table: Table, features: list[int], missing: str, known: Known | None
) -> Items:
    gaps = ~np.isfinite(rows)
    if gaps.any() and missing == "refuse":
        row, column = np.argwhere(gaps)[0]
        what = "has no value" if np.isnan(rows[row, column]) else "is infinite"
        more = f" ({gaps.sum()} such cells in all)" if gaps.sum() > 1 else ""
        raise BadInput(
            f"{table.where(row, features[column])}, {what}{more}. Give --missing drop to leave such rows "
            "out, or --missing impute to fill in the column's median."
        )
    if known and known.medians is not None:
        medians = known.medians
    else:
        medians = np.array(
            [np.median(c[ok]) if ok.any() else 0 for c, ok in zip(rows.T, ~gaps.T, strict=True)]
        )
    items = replace(items, rows=rows, medians=medians)
    if not gaps.any():
        return items
    if missing == "drop":
        lost = gaps.any(axis=1)
        names = items.ids[lost] if table.lines is None else [f"line {line}" for line in table.lines[lost]]
        warning = naming("rows-dropped", f"Rows with missing values were left out ({lost.sum()})", names)
        return replace(items, skipped=lost).warning(warning)
    np.copyto(rows, medians, where=gaps)
    names = np.array(items.feature_names)[gaps.any(axis=0)]
    sentence = f"Missing values ({gaps.sum()}) were filled with the median, in {listed(names)}."
    return items.warning(Note("values-imputed", sentence, count=int(gaps.sum()), names=names[:12].tolist()))


def _doubt(table: Table, at: int, found: Numbers, is_feature: bool, unlabelled: bool) -> Note | None:
    """Why a column may have been given the wrong part."""
    name = table.names[at]
    title, flag = (repr(name), as_typed(name)) if name else (at + 1, at + 1)
    values = found.values[np.isfinite(found.values)]
    if not is_feature:
        if found.text.any() and len(values) > max(2, table.length / 10):
            cell = table.text(at)[found.text][0]
            sentence = f"Column {title} is not a feature: beside numbers it holds {cell!r}."
            return Note("column-mixed", sentence, name=table.titles[at], cell=cell)
        return None
    if len(values) < 4 or (values != np.round(values)).any():
        return None
    steps, kinds = np.diff(values), len(np.unique(values))
    if kinds == len(values) and (
        np.ptp(values) == kinds - 1 or ((steps > 0).all() and np.median(steps) == 1)
    ):
        sentence = f"Column {title} looks like a row number, but is a feature. To leave it out: --drop {flag}"
        return Note("column-like-ids", sentence, name=table.titles[at])
    in_runs = at in (0, len(table.names) - 1) and 1 < kinds == np.count_nonzero(steps) + 1 <= len(values) / 5
    if name.lower() in LABEL_NAMES or (unlabelled and in_runs):
        sentence = (
            f"Column {title} looks like a class, but is a feature. To make it the labels: --label {flag}"
        )
        return Note("column-like-labels", sentence, name=table.titles[at])
    return None
