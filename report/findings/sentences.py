"""The findings in words, from a run's record. The terminal and the report share them."""

from collections.abc import Collection, Mapping
from typing import Any


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def suspects(counts: Mapping[str, int]) -> str:
    """Empty if nothing is suspect."""
    found = []
    if counts.get("labels"):
        found.append(counted(counts["labels"], "doubtful label"))
    if counts.get("copy_sets"):
        across = [
            f"{counts[key]:,} across {kind}"
            for kind in ("labels", "splits")
            if counts[key := f"sets_across_{kind}"]
        ]
        inside = ", ".join([counted(counts["copies"], "item"), *across])
        found.append(f"{counted(counts['copy_sets'], 'set')} of possible near-copies ({inside})")
    if counts.get("strange"):
        found.append(f"{counted(counts['strange'], 'item')} like no other")
    return "; ".join(found)


def spans(flags: Collection[str]) -> str:
    """What a set of copies spans, from the names of a member's flags."""
    return " and ".join(kind for kind in ("labels", "splits") if f"copy_across_{kind}" in flags)


def drift(found: Mapping[str, Any]) -> tuple[str, str]:
    """A headline and its detail."""
    added, novel = counted(found["added"], "new item"), round(found["novel"] * found["added"])
    headline = f"No drift was detected in the {added}."
    if found["drifted"]:
        headline = (
            f"The {added} {'seems' if found['added'] == 1 else 'seem'} to differ from the earlier ones."
        )
    detail = f"p = {found['p']:.3f}"
    if found["compared"][1] < found["added"]:
        detail += f", from a sample of {found['compared'][1]:,} of them"
    detail += f". Like nothing earlier: {novel:,} ({found['novel']:.1%})"
    detail += f", such as {', '.join(found['examples'][:3])}." if novel else "."
    if found["beside"] and found["drifted"]:
        labels = ", ".join(f"{label} ({count:,})" for label, count in found["beside"].items())
        detail += f" They lie nearest to earlier items with the label {labels}."
    return headline, detail


def which_space(ranking: Mapping[str, Any]) -> tuple[str, str]:
    """A headline and its detail."""
    agreement = "With n: the share of an item's 10 nearest neighbours that it also has in space n."
    if not ranking["accuracy"]:
        return "without labels they cannot be ranked", agreement
    best, *others = ranking["sources"]
    level = [name for name, (low, _) in zip(others, ranking["behind"][1:], strict=True) if low <= 0]
    headline = f"{best} seems to suit the labels best"
    if level:
        headline += f", but {level[0] if len(level) == 1 else counted(len(level), 'other')} may be as good"
    return headline, (
        f"Accuracy of 10 neighbours' vote in the data, over {ranking['items']:,} items, with 95% intervals; "
        f"those of the differences are paired. {agreement} Map scores of different spaces do not compare."
    )


def standing(ranking: Mapping[str, Any], at: int) -> list[str]:
    """A space's accuracy, and how far it is behind the best; nothing without labels."""
    if not (accuracy := ranking["accuracy"]):
        return []
    own, behind = ("{:z.3f} to {:z.3f}".format(*ranking[name][at]) for name in ("intervals", "behind"))
    return [f"{accuracy[at]:.3f} ({own})", f"{accuracy[0] - accuracy[at]:.3f} ({behind})" if at else ""]
