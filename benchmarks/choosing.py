"""Every method at its defaults on every set of sets.py: the figures behind "Which method for my data?".

    NEARFAR_DATA=DIR python benchmarks/choosing.py [METHOD...]

Each fit has one core, and its time is that core's: the graph and the start are in it, compiling is not.
Results are saved as they come, and a stopped run goes on where it was. Named methods are fitted again.
The tables go into docs/methods/comparison.md, and the gallery into docs/images.
"""

import json
import os
import re
import sys
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import suppress
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from measuring import Row
from pictures import canvas, save
from scipy.linalg import orthogonal_procrustes
from sets import SETS, Data
from threadpoolctl import threadpool_limits

import nearfar
from nearfar.dr_tasks.executor import machine_cores
from nearfar.dr_tasks.methods.recipe import check_installed
from nearfar.dr_tasks.methods.registry import BUILT_IN, find_method
from nearfar.errors import Refused

ROOT = Path(__file__).parent.parent
SAVED, PAGE = ROOT / "build" / "choosing", ROOT / "docs" / "methods" / "comparison.md"
FIGURES = {"area": ".3f", "spearman": ".3f", "accuracy": ".3f", "seconds": ".1f"}
GALLERY = ("coil-20", "mnist", "sphere", "swiss-roll")
MOST_BEHIND, SPEARMAN_BEHIND = 0.003, 0.03


@cache
def loaded(name: str) -> Data:
    return SETS[name]()


def saved_path(method: str, name: str) -> Path:
    return SAVED / f"{method}-{find_method(method).version}" / f"{name}.json"


def figures(method: str, data: Data) -> dict[str, Any]:
    began = time.process_time()
    try:
        y = nearfar.embed(data.x, method, metric=data.metric)
    except Refused:  # it needs coordinates
        return {}
    seconds = time.process_time() - began
    scores = nearfar.assess(data.x, y, metric=data.metric, labels=data.labels).scores
    found = {
        "area": scores["rnx_auc"],
        "spearman": scores["spearman"],
        "accuracy": scores.get("label_accuracy"),
    }
    return found | {"seconds": seconds, "map": y.tolist()}


def fit_all_sets(method: str, names: list[str]) -> None:
    warnings.simplefilter("ignore")
    for warming in ("thyroid", "football"):
        with suppress(Refused):
            nearfar.embed(loaded(warming).x, method, metric=loaded(warming).metric)
    for name in names:
        found, path = figures(method, loaded(name)), saved_path(method, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(found))


def results(again: list[str]) -> dict[str, dict[str, dict]]:
    """By method and set. Those of a method without its package are left out."""
    methods = []
    for method in BUILT_IN:
        with suppress(Refused):
            check_installed(find_method(method))
            methods.append(method)
    due = {
        method: [name for name in SETS if method in again or not saved_path(method, name).exists()]
        for method in methods
    }
    cores = int(os.environ.get("OMP_NUM_THREADS", machine_cores()))
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        fits = {pool.submit(one_core, method, names): method for method, names in due.items() if names}
        for fit in as_completed(fits):
            fit.result()
            print(f"{fits[fit]} is done.", file=sys.stderr)
    return {
        method: {name: json.loads(saved_path(method, name).read_text()) for name in SETS}
        for method in methods
    }


def one_core(method: str, names: list[str]) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    with threadpool_limits(1):
        fit_all_sets(method, names)


def table(found: dict[str, dict[str, dict]], figure: str) -> str:
    """Methods by their mean area over the sets that all could map. The best score of each set is bold."""
    shared = [name for name in SETS if all(sets[name] for sets in found.values())]
    order = sorted(found, key=lambda method: -np.mean([found[method][name]["area"] for name in shared]))
    names = [name for name in SETS if found["mds"][name][figure] is not None]
    lines = [f"| Method | {' | '.join(names)} |", "| --- " * (1 + len(names)) + "|"]
    best = {name: max(sets[name].get(figure, -1) for sets in found.values()) for name in names}
    for method in order:
        cells = []
        for name in names:
            value = found[method][name].get(figure)
            cell = "" if value is None else format(value, FIGURES[figure])
            is_best = figure != "seconds" and cell == format(best[name], FIGURES[figure])
            cells.append(f"**{cell}**" if is_best else cell)
        lines.append(f"| `{method}` | {' | '.join(cells)} |")
    return "\n".join(lines)


def write_tables(found: dict[str, dict[str, dict]]) -> None:
    text = PAGE.read_text()
    for figure in FIGURES:
        marked = rf"(<!-- {figure} -->\n).*?(<!-- end -->)"
        text = re.sub(marked, rf"\g<1>{table(found, figure)}\n\g<2>", text, flags=re.DOTALL)
    PAGE.write_text(text)


def draw_gallery(maps: dict[str, dict], name: str) -> None:
    """By falling area, each map turned to match PCA's."""
    data, reference = loaded(name), np.array(maps["pca"]["map"])
    if data.labels is None:
        colours = {"c": data.position, "cmap": "twilight" if name == "sphere" else "viridis"}
    else:
        colours = {"c": data.labels, "cmap": "tab20" if len(set(data.labels)) > 10 else "tab10"}
    figure, axes = canvas(-(-len(maps) // 5), 5, (2.4, 2.4))
    for ax in axes.flat:
        ax.set_axis_off()
    for ax, method in zip(axes.flat, sorted(maps, key=lambda method: -maps[method]["area"]), strict=False):
        y = np.array(maps[method]["map"])
        if method == "som":  # its items share their nodes
            y += np.random.default_rng(0).uniform(-0.35, 0.35, y.shape)
        else:
            y = y @ orthogonal_procrustes(y - y.mean(axis=0), reference)[0]
        ax.scatter(*y.T, s=5, lw=0, **colours)
        ax.set_aspect("equal", "datalim")
        ax.set_title(f"{method} {maps[method]['area']:z.3f}", size=11)
    save(figure, f"gallery-{name}")


def measure(again: list[str] | None = None) -> Iterator[Row]:
    """rankfit beside its best rival on each set."""
    found = results(again or [])
    write_tables(found)
    for name in GALLERY:
        draw_gallery({method: sets[name] for method, sets in found.items()}, name)
    for name in SETS:
        areas = {method: sets[name]["area"] for method, sets in found.items() if sets[name]}
        own, rival = areas.pop("rankfit"), max(areas, key=areas.__getitem__)
        measured = f"R_NX area {own:.3f}; `{rival}` {areas[rival]:.3f}"
        yield Row(
            f"`rankfit`, {name}", measured, f"at most {MOST_BEHIND} lower", own >= areas[rival] - MOST_BEHIND
        )
    gaps = {
        name: max(found[one][name]["spearman"] for one in ("ms-sne", "ms-jse"))
        - found["rankfit"][name]["spearman"]
        for name in SETS
    }
    behind = [f"{name} {gap:.3f}" for name, gap in gaps.items() if gap > SPEARMAN_BEHIND]
    text = f"Further behind on {len(behind)} of {len(SETS)} sets: {', '.join(behind)}"
    work = "Its Spearman, against the better of `ms-sne` and `ms-jse`"
    yield Row(work, text, f"at most {SPEARMAN_BEHIND} lower", not behind)


if __name__ == "__main__":
    for row in measure(sys.argv[1:]):
        print(f"{row.work}: {row.measured}")
