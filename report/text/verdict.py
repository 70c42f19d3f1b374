"""The scores of one source's maps, in plain words."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from nearfar.notes import Note, as_note
from nearfar.report.text.scores import decimals, scores_of
from nearfar.scores import ACCURACY, AREA, SPEARMAN, Score
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import Result, SourceRecord
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store

NEAR_CHANCE = 0.05  # a lead over chance that is too small to build on
LABELS_NEAR_CHANCE = 0.1  # the same for labels, as a share of the errors that chance makes
LEVEL = 0.0005  # a difference that the three decimals shown may not have
TIED_NAMED = 3
CONCENTRATED = 0.1  # the deviation of pair distances over their mean; a Gaussian's in 50 dimensions
HUBBY = 3.0  # skewness
MANY_DUPLICATES = 0.01  # of the items


@dataclass(frozen=True)
class Finding:
    topic: str
    headline: str
    detail: str
    caveat: str = ""


def chance_of(store: Store, results: list[Result]) -> float:
    """The R_NX area of the better of two maps that say nothing: a random one, and one on a single spot."""
    return max(0.0, store.get(str(results[0].assessment)).attrs["chance"]) if results else 0.0


def label_chance_of(store: Store, source: SourceRecord) -> float:
    """The accuracy of always guessing the commonest label."""
    bank = Bank.open(store, source.bank)
    if not bank.has_labels:
        return 0.0
    if (known := store.recall("label-chance", [source.bank, source.space])) is None:
        space, counts = StoredSpace.open(store, source.space), Counter[str]()
        for block in space.blocks():
            counts.update(bank.values_at("labels", space.kept_at(block)).tolist())
        del counts[""]
        known = str(max(counts.values(), default=0) / (counts.total() or 1)).encode()
        store.remember("label-chance", [source.bank, source.space], known)
    return float(known)


def verdict(results: list[Result], chance: float, label_chance: float = 0.0) -> list[Finding]:
    """More dimensions make every score easier, so only maps of equal dimension are rivals."""
    findings = []
    sizes = sorted({result.dims for result in results})
    for dims in sizes:
        rivals = [result for result in results if result.dims == dims]
        where = f" in {dims}-D" if len(sizes) > 1 else ""
        findings += [
            _contest(rivals, AREA, f"Close neighbours{where}", "close neighbours", chance),
            _contest(rivals, SPEARMAN, f"Overall layout{where}", "the overall layout", 0.0),
            _labels(rivals, f"Labels{where}", label_chance),
        ]
    return [finding for finding in findings if finding]


def cautions(profile: Mapping[str, Any], items: int, said: Iterable[str]) -> list[Note]:
    """What in the data's profile bears on every map, unless the run's own warnings have `said` it."""
    found = []
    if profile["mean"] and (spread := profile["deviation"] / profile["mean"]) < CONCENTRATED:
        sentence = (
            f"Pair distances vary by only {spread:.0%} about their mean. Near and far differ little, "
            "so no flat map can keep the distances, and neighbours may be accidents of noise."
        )
        found.append(Note("concentrated_distances", sentence, spread=spread))
    if profile["hubness"] > HUBBY:
        sentence = (
            f"A few items are the neighbours of very many (hubness {profile['hubness']:.1f}). "
            "A flat map has no room round them, which lowers every map's scores."
        )
        found.append(Note("hubs", sentence, hubness=profile["hubness"]))
    if profile["duplicates"] > MANY_DUPLICATES * items:
        sentence = (
            f"{profile['duplicates']:,} of the {items:,} items duplicate an earlier one. "
            "Copies are easy to keep together, which flatters every map."
        )
        found.append(Note("duplicates", sentence, count=profile["duplicates"]))
    codes = {as_note(warning).code for warning in said}
    return [note for note in found if note.code not in codes]


def _contest(results: list[Result], score: Score, topic: str, what: str, chance: float) -> Finding | None:
    if not (order := _order(results, score)):
        return None
    best, value = order[0], score.merit(order[0])
    headline = _headline(order, score, "keep", what)
    if value - chance < NEAR_CHANCE:
        headline = f"No map keeps {what} much better than chance"
    gaps = [_gap(value, chance, "chance")]
    pca = next((result for result in order if result.method == "pca"), None)
    if pca and pca is not best:
        gaps.insert(0, _gap(value, score.merit(pca), "PCA"))
    detail = f"{score.title} of {best.name}: {decimals(value)}, which is {' and '.join(gaps)}."
    if pca is best and len(order) > 1:
        detail += " No other map beats PCA."
    return Finding(topic, headline, detail + _runner_up(order, score), _caveat(order, score))


def _caveat(order: list[Result], score: Score) -> str:
    """Why the winner's lead may flatter it."""
    best, caveats = order[0], []
    if best.method == score.optimised_by:
        caveats.append(f"{best.method} optimises the {score.title} itself, so this score favours it.")
        rival = next((result for result in order if result.method != best.method), None)
        if rival:
            caveats.append(f"The best other map is {rival.name}, at {decimals(score.merit(rival))}.")
        others = [
            f"{other.title} {decimals(best.scores[other.key])}"
            + (f" ({decimals(rival.scores[other.key])})" if rival and other in scores_of([rival]) else "")
            for other in scores_of([best])
            if other is not score
        ]
        beside = f", with {rival.name}'s in brackets" if rival else ""
        caveats.append(f"The scores that {best.method} does not optimise{beside}: {', '.join(others)}.")
    tries = [sum(result.method == method for result in order) for method in {r.method for r in order}]
    if (own := sum(result.method == best.method for result in order)) > 1 and best.method != "given":
        unequal = "; some methods had fewer tries" if min(tries) < own else ""
        caveats.append(f"This is the best of {own:,} {best.method} maps, not their mean{unequal}.")
    return " ".join(caveats)


def _labels(results: list[Result], topic: str, chance: float) -> Finding | None:
    if not (order := _order(results, ACCURACY)):
        return None
    best = order[0]
    share = round(ACCURACY.merit(best), 3)
    detail = f"In {best.name}, an item's neighbours vote for its label {share:.1%} of the time"
    if (in_data := best.scores.get("data_label_accuracy")) is not None:
        detail += f"; in the data itself, {in_data:.1%}"
    detail += f". Guessing the commonest label is right {chance:.1%} of the time."
    headline = _headline(order, ACCURACY, "separate", "the labels")
    if len(order) == 1:
        headline = f"Labels in {best.name}"
    if share - chance <= LABELS_NEAR_CHANCE * (1 - chance):
        headline = "No map separates the labels much better than chance"
    return Finding(topic, headline, detail + _runner_up(order, ACCURACY))


def _headline(order: list[Result], score: Score, verb: str, what: str) -> str:
    """The seeds of a method count as one rival, which wins only if its worst is ahead of all others."""
    seeds: dict[str, list[Result]] = {}
    for result in order:
        seeds.setdefault(result.group or result.name, []).append(result)
    names = {group: own[0].name if len(own) == 1 else group for group, own in seeds.items()}
    first, *others = seeds
    if not others:
        return f"{names[first]} is the only {'map' if len(order) == 1 else 'method'} scored"
    tied = [names[group] for group in others if _tied(seeds[first][-1], seeds[group][0], score)]
    if not tied:
        return f"{names[first]} best {verb}s {what}"
    *most, last = [names[first], *tied]
    who = f"{', '.join(most)} and {last}" if len(most) < TIED_NAMED else f"{len(most) + 1} methods"
    return f"No clear winner: {who} {verb} {what} about equally well"


def _tied(ahead: Result, behind: Result, score: Score) -> bool:
    high, low = ahead.intervals.get(score.key), behind.intervals.get(score.key)
    return score.merit(ahead) - score.merit(behind) < LEVEL or bool(high and low and high[0] <= low[1])


def _order(results: list[Result], score: Score) -> list[Result]:
    scored = (result for result in results if result.scores.get(score.key) is not None)
    # Rounding lets PCA win against its own copies, such as classical MDS.
    return sorted(scored, key=lambda result: (-round(score.merit(result), 9), result.method != "pca"))


def _gap(value: float, baseline: float, name: str) -> str:
    value, baseline = round(value, 3), round(baseline, 3)  # so that the figures shown add up
    if value == baseline:
        return f"level with {name}"
    side = "above" if value > baseline else "below"
    return f"{decimals(abs(value - baseline))} {side} {name} ({decimals(baseline)})"


def _runner_up(order: list[Result], score: Score) -> str:
    if len(order) < 2:
        return ""
    first, second = order[:2]
    if score.merit(first) - score.merit(second) < LEVEL:
        return f" {second.name} is level with it."
    if _tied(first, second, score):
        return f" {second.name} may be as good: their 95% intervals overlap."
    return ""
