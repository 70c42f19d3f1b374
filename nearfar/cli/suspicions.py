"""A run's findings, as lines and tables for a terminal. Each is worded as a suspicion."""

from collections.abc import Iterator
from typing import Any

from nearfar.cli.summary import Block
from nearfar.report.findings import sentences

Document = dict[str, Any]

LISTED, MAPS = 200, 8  # items of each kind; maps that are named in a line
LIMITS = "These are suspicions: look at the items before you change them. -o FILE writes every item's values."


def of_source(source: Document, maps: list[Document]) -> Iterator[str]:
    """What follows a source's table of scores."""
    grouped = [one for one in maps if one["groups"].get("visible", 0) > 1]
    if counts := [
        f"{one['name']} {one['groups']['supported']} of {one['groups']['visible']}" for one in grouped
    ]:
        sample = grouped[0]["groups"].get("sampled")
        judged = f", in a sample of {sample} items" if sample else ""
        yield f"Visible groups that the data seems to support{judged}: {_some(counts)}."
    if mixed := [f"{one['name']} {count}" for one in maps if (count := one["groups"].get("overlaps"))]:
        yield f"Pairs of groups that seem apart in the data, and overlap on the map: {_some(mixed)}."
    if found := sentences.suspects(source["suspects"]):
        yield f"Suspect: {found}. `nearfar findings` lists them."
    if source["drift"]:
        yield drift(source["drift"])
    yield from new_scores(maps)


def drift(found: Document) -> str:
    return " ".join(sentences.drift(found))


def new_scores(maps: list[Document]) -> Iterator[str]:
    pairs = [
        f"{one['name']} {scores['rnx_auc']:.3f} ({scores['earlier_rnx_auc']:.3f})"
        for one in maps
        if (scores := one["new_scores"]) and None not in scores.values()
    ]
    if pairs:
        yield f"R_NX area of the new items, and of the earlier ones in brackets: {_some(pairs)}."


def spaces(ranking: Document) -> Block:
    names = ranking["sources"][:MAPS]
    rows = [
        [
            f"{at + 1} {name}",
            *sentences.standing(ranking, at),
            *(f"{share:.2f}" for share in ranking["agreement"][at][:MAPS]),
        ]
        for at, name in enumerate(ranking["sources"])
    ]
    headings = ["Accuracy", "Behind the best"] if ranking["accuracy"] else []
    headings += [f"With {at + 1}" for at in range(len(names))]
    headline, detail = sentences.which_space(ranking)
    return Block(f"Which space: {headline}", ["Space", *headings], rows, detail)


def listing(found: Document) -> Iterator[Block]:
    for source in found["sources"]:
        counts = sentences.suspects(source["counts"]) or "nothing is suspect"
        yield Block(f"{source['source']}, {source['items']} items: {counts}", [], [])
        labels = [
            [one["id"], one["label"], one["suggested_label"], f"{one['label_doubt']:.2f}"]
            for one in source["labels"]
        ]
        yield from _block("Doubtful labels", ["Item", "Label", "Likelier", "Doubt"], labels, 3)
        sets = [
            [", ".join(one["id"] for one in members), sentences.spans(members[0]["flags"].split())]
            for members in source["copy_sets"]
        ]
        yield from _block("Possible near-copies", ["Members", "Spans"], sets, None)
        for kind, title in (("strange", "Like no other item"), ("novel", "New, and like nothing earlier")):
            rows = [[one["id"], one.get("label", ""), f"{one['strangeness']:.2f}"] for one in source[kind]]
            yield from _block(title, ["Item", "Label", "Strangeness"], rows, 2)
    yield Block(f"Run: {found['run']}", [], [], LIMITS)


def _block(
    title: str, headings: list[str], rows: list[list[str]], numbers_from: int | None
) -> Iterator[Block]:
    more = f"And {len(rows) - LISTED} more, which --json and -o give." if len(rows) > LISTED else ""
    if rows:
        yield Block(title, headings, rows[:LISTED], more, numbers_from)


def _some(texts: list[str]) -> str:
    return ", ".join(texts[:MAPS]) + (f" and {len(texts) - MAPS} more" if len(texts) > MAPS else "")
