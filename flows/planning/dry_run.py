"""`--dry-run` for a whole study: the preview of each of its variants."""

from typing import Any

from nearfar.flows.planning.preview import preview
from nearfar.flows.study.choices import wanted_maps
from nearfar.flows.study.model import Study
from nearfar.flows.study.variants import variants


def foreseen(study: Study) -> dict[str, Any]:
    tuned = any(wanted.search for wanted in wanted_maps(study, {}))
    plans = [preview(variant.study) for variant in variants(study)]
    sources = [source for plan in plans for source in plan["sources"]]
    for source in sources if study.tuning and tuned else ():
        source["notes"].append(
            f"Each tuned method first runs {study.tuning.trials} trials, and is shown here untuned."  # type: ignore[union-attr]
        )
    return plans[0] | {"sources": sources}
