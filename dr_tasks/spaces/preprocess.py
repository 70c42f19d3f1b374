"""Preprocessing: each step is fitted by row blocks, and its state serves for new items too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.spaces.checks import Names, first_fault, value_blocks
from nearfar.dr_tasks.spaces.distances import Rows, centre_full_columns, dense
from nearfar.dr_tasks.spaces.survey import far_values
from nearfar.errors import BadInput
from nearfar.notes import Note

VERSION = 2
FENCE = 3  # interquartile ranges above the upper quartile: Tukey's "far out"
MEDIAN_VALUES = 2**25  # above this, the outlier rule takes its medians from evenly spaced items

State = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Stepped:
    """Rows that are put through fitted steps as they are read."""

    rows: Rows
    steps: tuple[tuple[str, State], ...] = ()
    kept: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows.shape[0] if self.kept is None else len(self.kept), self.rows.shape[1])

    @property
    def changes_values(self) -> bool:
        return any(name != "outliers" for name, _ in self.steps)

    @property
    def dtype(self) -> np.dtype:
        """Single precision holds all that 8-bit pixels had."""
        if not self.changes_values:
            return self.rows.dtype
        return np.dtype(np.float32 if self.rows.dtype.itemsize == 1 else np.float64)

    def __getitem__(self, items: Any) -> Any:
        found = self.rows[items if self.kept is None else self.kept[items]]
        if not self.changes_values:
            return found
        found = found.astype(np.float64)
        for name, state in self.steps:
            found = _applied(name, state, found)
        return found.astype(self.dtype, copy=False)


@dataclass
class Remarks:
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def fit_steps(rows: Rows, steps: Sequence[str], executor: Executor, names: Names) -> tuple[Stepped, Remarks]:
    done, remarks = Stepped(rows), Remarks()
    for step in steps:
        _check(step, done, executor, names)
        if step == "outliers":
            done = _without_outliers(done, executor, names, remarks)
        state = _fitted(step, done, executor, names, remarks)
        done = replace(done, steps=(*done.steps, (step, state)))
    return done, remarks


def replay_steps(rows: Rows, steps: Sequence[tuple[str, State]], executor: Executor, names: Names) -> Stepped:
    """For new items, none of which is dropped as an outlier."""
    done = Stepped(rows)
    for step in steps:
        _check(step[0], done, executor, names)
        done = replace(done, steps=(*done.steps, step))
    return done


def _applied(step: str, state: State, rows: Any) -> Any:
    """In place."""
    values = rows.data if sparse.issparse(rows) else rows
    if step in ("log", "log1p"):
        (np.log if step == "log" else np.log1p)(values, out=values)
    if "mean" in state:
        values -= state["mean"]
    if "scale" in state:
        values *= state["scale"][rows.indices] if sparse.issparse(rows) else state["scale"]
    if step == "double-centre":  # the rows' means are now less the grand mean
        values -= values.mean(axis=1, keepdims=True)
    return rows


def _check(step: str, rows: Stepped, executor: Executor, names: Names) -> None:
    if step in ("log", "centre", "double-centre") and sparse.issparse(rows[:1]):
        raise BadInput(f"The step {step} would fill in the zeros of sparse data. log1p and z keep it sparse.")
    if step in ("log", "log1p"):
        for fault in executor.map(_outside_domain, value_blocks(rows, executor.block_bytes), rows, step):
            if fault:
                raise replace(fault, row=fault.row if rows.kept is None else rows.kept[fault.row]).error(
                    names
                )


def _outside_domain(block: slice, rows: Rows, step: str) -> Any:
    found = rows[block]
    bound, advice = (0, " log1p takes zeros.") if step == "log" else (-1, "")
    message = (
        f"The step {step} needs values above {bound}, but {{feature}} has {{value}} in {{item}}.{advice}"
    )
    return first_fault(
        found, (found.data if sparse.issparse(found) else found) <= bound, message, block.start
    )


def _fitted(step: str, rows: Stepped, executor: Executor, names: Names, remarks: Remarks) -> State:
    if step == "tfidf":
        documents = sum(executor.map(_document_counts, value_blocks(rows, executor.block_bytes), rows))
        return {"scale": np.log((1 + rows.shape[0]) / (1 + documents)) + 1}
    if step not in ("z", "centre", "double-centre"):
        return {}
    mean, deviation = _moments(rows, executor)
    if step != "z":
        return {"mean": mean}
    if len(constant := np.flatnonzero(deviation == 0)):
        shown = _listed([names.feature(at) for at in constant[:5]], len(constant))
        sentence = f"Under z, constant features ({len(constant)}) became 0: {shown}."
        remarks.warnings.append(Note("constant-features", sentence, count=len(constant)))
    if far := far_values(rows, executor):
        row = far.first[0] if rows.kept is None else int(rows.kept[far.first[0]])
        consequence = "z shrinks the rest of that column to almost nothing. Put the step outliers before it."
        remarks.warnings.append(replace(far, first=(row, *far.first[1:])).note(names, consequence))
    scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 0)
    if sparse.issparse(rows[:1]):
        remarks.notes.append(Note("not-centred", "z scaled the sparse features without centring them."))
        return {"scale": scale}
    return {"mean": mean, "scale": scale}


def _document_counts(block: slice, rows: Rows) -> np.ndarray:
    return np.asarray((rows[block] != 0).sum(axis=0)).ravel()


def _moments(rows: Rows, executor: Executor) -> tuple[np.ndarray, np.ndarray]:
    """Blocks are merged by Chan's rule, about the first item, so a large offset costs no digits."""
    origin = dense(rows[:1])[0]
    count, mean, squares = 0, np.zeros(rows.shape[1]), np.zeros(rows.shape[1])
    blocks = value_blocks(rows, executor.block_bytes)
    for more, own_mean, own_squares in executor.map(_block_moments, blocks, rows, origin):
        squares += own_squares + (own_mean - mean) ** 2 * (count * more / (count + more))
        count += more
        mean += (own_mean - mean) * (more / count)
    return mean + origin, np.sqrt(squares / count)


def _block_moments(block: slice, rows: Rows, origin: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    found = rows[block]
    count, width = found.shape
    if not sparse.issparse(found):
        found = found - origin
        mean = found.mean(axis=0)
        return count, mean, ((found - mean) ** 2).sum(axis=0)
    values, zeros = found.data - origin[found.indices], count - np.bincount(found.indices, minlength=width)
    mean = (np.bincount(found.indices, values, width) - zeros * origin) / count
    squares = np.bincount(found.indices, (values - mean[found.indices]) ** 2, width)
    return count, mean, squares + zeros * (origin + mean) ** 2


def _without_outliers(rows: Stepped, executor: Executor, names: Names, remarks: Remarks) -> Stepped:
    items, width = rows.shape
    sample = np.linspace(0, items - 1, min(items, max(MEDIAN_VALUES // width, 25))).astype(int)
    centre = np.median(dense(rows[sample]), axis=0)
    away = np.concatenate(
        [*executor.map(_distances_to, value_blocks(rows, executor.block_bytes), rows, centre)]
    )
    low, high = np.quantile(away, [0.25, 0.75])
    far = away > (high + FENCE * (high - low) if high - low > 1e-9 * high else np.inf)
    before = np.arange(items) if rows.kept is None else rows.kept
    rule = (
        "An item is an outlier if its distance from the features' medians is over "
        f"{FENCE} interquartile ranges above the upper quartile of those distances."
    )
    remarks.notes.append(Note("outlier-rule", rule, fence=FENCE))
    if len(sample) < items:
        sentence = f"Those medians come from {len(sample)} evenly spaced items."
        remarks.notes.append(Note("outlier-medians", sentence, items=len(sample)))
    dropped = [str(at if names.ids is None else names.ids[at]) for at in before[far][:20]]
    count = int(far.sum())
    listing = f": {_listed(dropped, count)}" if count else ""
    sentence = f"Outliers that were left out ({count} of {items}){listing}."
    remarks.notes.append(Note("outliers-left-out", sentence, count=count, first=dropped))
    return replace(rows, kept=before[~far]) if count else rows


def _listed(first: list[str], count: int) -> str:
    return ", ".join(first if count == len(first) else [*first, "..."])


def _distances_to(block: slice, rows: Rows, centre: np.ndarray) -> np.ndarray:
    found = rows[block].astype(np.float64)
    if sparse.issparse(found):
        found, centre = centre_full_columns(found, centre)
        return np.sqrt(np.maximum(found.power(2).sum(axis=1) - 2 * (found @ centre) + centre @ centre, 0))
    return np.linalg.norm(found - centre, axis=1)
