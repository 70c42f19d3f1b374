"""A study's results by method, as tables. However many fits it has, they fill a few screens."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from nearfar.report.findings.sentences import counted
from nearfar.scores import AREA, SCORES, STUDY_SCORES

Document = dict[str, Any]

CASES, ROWS = 12, 40  # that are printed; a study with more cases gets a table for each data set
HEADINGS = {score.key: score.heading for score in (AREA, *STUDY_SCORES, *SCORES) if score.brief}


@dataclass(frozen=True)
class Block:
    title: str
    headings: list[str]
    rows: list[list[str]]
    legend: str = ""
    numbers_from: int | None = 1  # the first column that is aligned to the right


def blocks(run: Document, every_case: bool) -> Iterator[Block]:
    """Without `every_case`, only the cases that have several seeds."""
    cases = _by(run["groups"], "case")
    if len(cases) > CASES:
        found = [_dataset(name, groups) for name, groups in _by(run["groups"], "dataset").items()][:CASES]
        legend = "Means over variants and seeds. Best: the variants where it leads by R_NX area, or is tied."
    else:
        found = [_case(name, own) for name, own in cases.items() if every_case or _repeated(own)]
        legend = (
            "Means over seeds, ± their 95% interval. Ranked by R_NX area; = marks ranks that the evidence "
            "cannot separate. Stable: the share of 10 neighbours that two seeds' maps have in common."
        )
    for at, block in enumerate(found, 1):
        yield Block(block.title, block.headings, first_rows(block.rows), legend if at == len(found) else "")
    if ranking := run["rankings"].get("rnx_auc"):
        yield _ranking(ranking)
    if run["tuned"]:
        yield _tuned(run["tuned"])


def first_rows(rows: list[list[str]]) -> list[list[str]]:
    return rows if len(rows) <= ROWS else [*rows[:ROWS], [f"and {len(rows) - ROWS} more"]]


def _repeated(groups: list[Document]) -> bool:
    return any(group["maps"] > 1 for group in groups)


def _case(name: str, groups: list[Document]) -> Block:
    shown, groups = _shown(groups), sorted(groups, key=lambda group: -group["scores"]["rnx_auc"]["mean"])
    ranks = _marked([group["scores"]["rnx_auc"]["rank"] for group in groups])
    rows = [
        [
            group["name"],
            rank,
            str(group["maps"]),
            *(_estimate(group["scores"].get(score)) for score in shown),
            "" if group["stability"] is None else f"{group['stability']:.2f}",
        ]
        for group, rank in zip(groups, ranks, strict=True)
    ]
    return Block(
        f"{name}, by method", ["Method", "Rank", "Seeds", *map(HEADINGS.__getitem__, shown), "Stable"], rows
    )


def _dataset(name: str, groups: list[Document]) -> Block:
    shown, methods, cases = _shown(groups), _by(groups, "name"), _by(groups, "case")
    best = {
        case: max(own, key=lambda group: group["scores"]["rnx_auc"]["mean"]) for case, own in cases.items()
    }

    def mean(own: list[Document], score: str) -> float | None:
        values = [group["scores"][score]["mean"] for group in own if score in group["scores"]]
        return fmean(values) if values else None

    rows = [
        [
            method,
            *("" if (value := mean(own, score)) is None else f"{value:z.3f}" for score in shown),
            str(sum(one is best[one["case"]] or one["scores"]["rnx_auc"]["rank"] == 1 for one in own)),
        ]
        for method, own in sorted(methods.items(), key=lambda item: -(mean(item[1], "rnx_auc") or 0))
    ]
    variants, maps = counted(len(cases), "variant"), sum(one["maps"] for one in groups)
    title = f"{name}: {variants}, {maps} maps"
    return Block(title, ["Method", *map(HEADINGS.__getitem__, shown), "Best"], rows)


def _ranking(ranking: Document) -> Block:
    ranks = _marked(list(ranking["ranks"].values()))
    rows = [
        [name, rank, f"{mean:.2f}"]
        for (name, mean), rank in zip(ranking["mean_ranks"].items(), ranks, strict=True)
    ]
    return Block(
        f"Across {len(ranking['datasets'])} data sets, by R_NX area",
        ["Method", "Rank", "Mean place"],
        rows[:ROWS],
        f"Mean places within {ranking['critical_difference']:.2f} of each other are tied (=).",
    )


def _tuned(tunings: list[Document]) -> Block:
    rows = []
    for one in tunings[:ROWS]:
        best = {} if one["best"] is None else one["trials"][one["best"]]
        settings = ", ".join(f"{key}={value}" for key, value in best.get("params", {}).items())
        name = (
            one["group"]
            if tunings[0]["source"] == tunings[-1]["source"]
            else f"{one['source']}/{one['group']}"
        )
        rows.append([name, settings or "no trial succeeded", f"{best['value']:z.3f}" if best else ""])
    return Block(
        f"Tuned for {tunings[0]['score']}, in {len(tunings[0]['trials'])} trials each",
        ["Method", "Winner", "In its trial"],
        rows,
        "A winner's trial flatters it. The scores above are from fresh seeds.",
    )


def _by(groups: list[Document], key: str) -> dict[str, list[Document]]:
    found = defaultdict(list)
    for group in groups:
        found[group[key]].append(group)
    return found


def _shown(groups: list[Document]) -> list[str]:
    return [score for score in HEADINGS if any(score in group["scores"] for group in groups)]


def _marked(ranks: list[int | None]) -> list[str]:
    counts = Counter(ranks)
    return ["" if rank is None else f"{rank}{'=' if counts[rank] > 1 else ' '}" for rank in ranks]


def _estimate(found: Document | None) -> str:
    if found is None:
        return ""
    reach = (
        f" ±{found['interval'][1] - found['mean']:.3f}".replace("±0.", "±.") if found["interval"] else " " * 6
    )
    return f"{found['mean']:z.3f}{reach}"
