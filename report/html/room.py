"""How much a page holds, so that its size is bounded whatever the size of the run."""

from collections import Counter
from dataclasses import dataclass

from nearfar.storage.core.records import Result

# Of the whole page. Its sources have equal shares.
SOURCES = 16
MAPS, MAPS_OF_A_SOURCE = 128, 32
ITEMS = 100_000
MAP_BYTES = 16 * 2**20  # for the coordinates and qualities of all maps
COLUMN_BYTES = 8 * 2**20
PIXELS = 60_000_000  # of thumbnails; one in colour counts twice
PAIRS = 500_000  # dots in Shepard diagrams; more are drawn as histograms
LINKS = 100_000  # of graphs
TIES = 1_000_000  # neighbours in the maps that are exactly as near as a true one
FEWEST_ITEMS = 500


@dataclass(frozen=True)
class Room:
    """One source's share, among so many that are drawn."""

    sources: int = 1

    def share(self, of_the_page: int) -> int:
        return of_the_page // self.sources

    def items(self, maps: list[Result]) -> int:
        """How many fit beside these maps."""
        each = 4 * sum(result.dims + 1 for result in maps) or 1
        return max(FEWEST_ITEMS, self.share(min(ITEMS, MAP_BYTES // each)))

    def maps(self, ranked: list[Result]) -> list[Result]:
        return representatives(ranked, min(MAPS_OF_A_SOURCE, self.share(MAPS)))


def representatives(ranked: list[Result], most: int) -> list[Result]:
    """Up to so many, in the same order: each method's best, then other settings, then other seeds."""
    of_method, of_setting, turns = Counter[str](), Counter[str](), []
    for result in ranked:
        setting = repr((result.method, result.params))
        turns.append((of_setting[setting], of_method[result.method]))
        of_method[result.method] += not of_setting[setting]
        of_setting[setting] += 1
    chosen = sorted(range(len(ranked)), key=lambda at: (turns[at], ranked[at].method != "pca"))[:most]
    return [ranked[at] for at in sorted(chosen)]
