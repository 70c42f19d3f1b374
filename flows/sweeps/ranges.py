"""What a tuning searches: the ranges that a study gives, or a method's usual ones."""

from collections.abc import Mapping
from typing import Any, get_args

from nearfar.dr_tasks.methods.method import Method
from nearfar.dr_tasks.methods.recipe import parse_params
from nearfar.errors import BadInput
from nearfar.flows.study.model import Range

# A range whose ends are both `int` holds whole numbers only.
Searched = dict[str, Range | list[Any]]

_K, _PERPLEXITY = Range(low=4, high=64, log=True), Range(low=2.0, high=256.0, log=True)
_KAPPA = Range(low=0.05, high=0.95)
USUAL: dict[str, Searched] = {
    "cca": {"radius": Range(low=0.05, high=1.0, log=True)},
    "som": {
        "grid": ["6x6", "10x10", "15x15", "20x20", "30x30"],
        "radius": Range(low=0.2, high=3.0, log=True),
    },
    "principal-curve": {"k": _K},
    "autoencoder": {"rate": Range(low=3e-4, high=0.03, log=True)},
    "isomap": {"k": _K},
    "lle": {"k": _K, "regularisation": Range(low=1e-5, high=0.1, log=True)},
    "eigenmaps": {"k": _K},
    "mvu": {"k": Range(low=4, high=24, log=True)},
    "sne": {"perplexity": _PERPLEXITY},
    "tsne": {"perplexity": _PERPLEXITY},
    "nerv": {"perplexity": _PERPLEXITY, "kappa": _KAPPA},
    "jse": {"perplexity": _PERPLEXITY, "kappa": _KAPPA},
    "ms-jse": {"kappa": _KAPPA},
    "umap": {"k": _K, "min_dist": Range(low=0.0, high=0.9)},
}


def searched(method: Method, asked: Searched | None, fixed: Mapping[str, Any]) -> Searched:
    """Refuses a wrong name, and ends or choices that the method would refuse."""
    if asked is None:
        return {key: values for key, values in USUAL.get(method.name, {}).items() if key not in fixed}
    if both := asked.keys() & fixed.keys():
        raise BadInput(f"{method.name}: {min(both)} is both set and tuned.")
    found = {key: _typed(method, key, values) for key, values in asked.items()}
    ends = {key: [one.low, one.high] if isinstance(one, Range) else one for key, one in found.items()}
    for key, values in ends.items():
        for value in values:
            parse_params(method, {**fixed, **{other: own[0] for other, own in ends.items()}, key: value})
    return found


def within(search: Searched, items: int, dims: int) -> Searched:
    """The usual ranges are cut to what so few items allow. A study's own are left as they are."""
    most = max((items - 1) // 3, 2)

    def cut(key: str, values: Range | list[Any]) -> Range | list[Any]:
        if values is _K or values is _PERPLEXITY:
            return values.model_copy(update={"high": max(min(values.high, most), values.low + 1)})
        if values is USUAL["som"]["grid"] and dims != 2:
            nodes = (int(grid.partition("x")[0]) ** 2 for grid in values)  # type: ignore[union-attr]
            return list(dict.fromkeys("x".join([str(round(n ** (1 / dims)))] * dims) for n in nodes))
        return values

    return {key: cut(key, values) for key, values in search.items()}


def _typed(method: Method, key: str, values: Range | list[Any]) -> Range | list[Any]:
    """`kappa = {low = 0, high = 1}` means all numbers between, since kappa is not a whole number."""
    field = method.params.model_fields.get(key)
    if isinstance(values, Range) and field and float in (field.annotation, *get_args(field.annotation)):
        return Range(low=float(values.low), high=float(values.high), log=values.log)
    return values
