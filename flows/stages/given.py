"""A map that was made elsewhere, as an artifact."""

import xxhash

from nearfar.dr_tasks.methods.method import Fit
from nearfar.dr_tasks.quality.assessment import check_map
from nearfar.flows.planning.plan import Plan
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.flows.stages.embedding import write_fit
from nearfar.flows.stages.stage import MAP, Cost, Inputs, Stage, Step
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import make_ref
from nearfar.storage.readers.maps import read_map

GIVEN = "given"  # its method and its form


def read_given(name: str, given: object, bank: Bank, stored: StoredSpace) -> Fit:
    """From coordinates, or from the path of a file."""
    if isinstance(given, str):
        given = read_map(given, bank.ids_at(stored.kept))
    return Fit(check_map(given, stored.items, f"The map {name}"))


def _steps(plan: Plan) -> list[Step]:
    return [Step(MAP, fit, map=name) for name, fit in plan.given.items()]


def _key(inputs: Inputs) -> str:
    points = inputs.options.coordinates
    digest = xxhash.xxh3_128_hexdigest(points.tobytes())
    return make_ref("embeddings", [inputs.stored.ref, points.shape, digest])


def _build(draft: Draft, inputs: Inputs, executor: DaskExecutor) -> dict:
    recipe = {"method": GIVEN, "form": GIVEN, "dims": inputs.options.coordinates.shape[1]}
    return write_fit(draft, inputs.options, recipe, None)


STAGE = Stage(
    "given map",
    _steps,
    _key,
    lambda plan, step: Cost("made elsewhere", disk=step.options.coordinates.nbytes),
    _build,
)
