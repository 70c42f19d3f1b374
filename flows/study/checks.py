"""All that can be refused without reading any data."""

from nearfar.dr_tasks.encoders.encoder import check_encoder
from nearfar.flows.study.choices import Wanted, wanted_maps
from nearfar.flows.study.model import InMemory, Study
from nearfar.flows.study.variants import Variant, variants
from nearfar.storage.readers.extras import check_extras

LARGE_FROM = 64  # fits in a study

Asked = list[tuple[Variant, list[Wanted]]]


def checked(study: Study, given: InMemory, stage: str = "compare") -> Asked:
    """Each variant with the maps that it wants. Variants with the same methods and seeds share one list."""
    found = variants(study)
    for source in {(one.source.path, one.source.input): one.source for one in found}.values():
        check_extras(source)
    for encoder in dict.fromkeys(one.source.encoder for one in found):
        check_encoder(encoder)
    if stage != "compare":
        return [(one, []) for one in found]
    wanted_maps(study, given.functions)
    lists: dict[tuple, list[Wanted]] = {}
    keys = [(tuple(map(id, one.study.methods)), tuple(one.study.seeds)) for one in found]
    for key, one in zip(keys, found, strict=True):
        if key not in lists:
            lists[key] = wanted_maps(one.study, given.functions, whole=False)
    return [(one, lists[key]) for key, one in zip(keys, found, strict=True)]


def is_large(asked: Asked) -> bool:
    """Whether the study has so many fits, trials included, that small ones run in batches."""
    tuning = asked[0][0].study.tuning
    searches = sum(len({one.group for one in wanted if one.search}) for _, wanted in asked)
    return sum(len(wanted) for _, wanted in asked) + searches * (tuning.trials if tuning else 0) >= LARGE_FROM
