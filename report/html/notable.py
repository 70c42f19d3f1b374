"""The items that the section on the data shows: hubs, the most remote, and duplicates."""

from typing import Any

import numpy as np

from nearfar.report.html.columns import ItemTable
from nearfar.storage.core.artifact import Artifact

LISTED = 20  # hubs, remote items and sets of duplicates that get cards
CARDS_OF_A_SET = 8
NAMED_SETS, NAMES_OF_A_SET = 500, 50  # in the list that follows the cards


def notable(profile: Artifact, table: ItemTable) -> tuple[dict[str, Any], list[int]]:
    """The values of data.html, and the rows that its cards show. A card is (row, caption, kind)."""
    occurrences, remoteness, twins = map(profile.read, ("occurrences", "remoteness", "duplicate_of"))
    usual = np.median(remoteness) or remoteness.mean() or 1
    listed = min(LISTED, max(3, len(twins) // 5))
    hubs = [(row, f"in {occurrences[row]}", "") for row in profile.read("hubs")[:listed].tolist()]
    remote = [
        (row, f"{remoteness[row] / usual:.2f}\u00d7", "marked" if at < profile.attrs["outliers"] else "")
        for at, row in enumerate(profile.read("outliers")[:listed].tolist())
    ]
    originals, copies = np.unique(twins[twins >= 0], return_counts=True)
    largest = np.argsort(-copies, kind="stable")[:NAMED_SETS]
    members = np.flatnonzero(np.isin(twins, originals[largest]))
    of = twins[members]
    sets = [
        [int(first), *members[of == first][: NAMES_OF_A_SET - 1].tolist()] for first in originals[largest]
    ]
    ids = iter(table.ids(np.array([row for rows in sets for row in rows], int)))
    duplicates = [
        {
            "size": size + 1,
            "ids": [next(ids) for _ in rows],
            "cards": [(row, None, "") for row in rows[:CARDS_OF_A_SET]] if at < LISTED else [],
        }
        for at, (rows, size) in enumerate(zip(sets, copies[largest].tolist(), strict=True))
    ]
    shown = [card[0] for card in hubs + remote] + [
        row for rows in sets[:LISTED] for row in rows[:CARDS_OF_A_SET]
    ]
    return {"hubs": hubs, "remote": remote, "duplicates": duplicates, "sets": len(originals)}, shown
