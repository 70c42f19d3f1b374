"""The scores of a space's maps, as artifacts."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict

from nearfar.dr_tasks.quality import assessment
from nearfar.dr_tasks.quality.assessment import Sampling, assess_maps
from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.storage.core.artifact import Artifact, json_checksum
from nearfar.storage.core.draft import Draft, Parts
from nearfar.storage.core.store import Store, make_ref


def assessment_ref(space: str, embedding: Artifact, sampling: Sampling) -> str:
    """By the coordinates themselves, so a map that was rebuilt otherwise never gets older scores."""
    coordinates = {path: sum for path, sum in embedding.listing.items() if path.startswith("coordinates/")}
    return make_ref("assessments", [space, json_checksum(coordinates), asdict(sampling), assessment.VERSION])


def obtain_assessments(
    store: Store, space: Space, wanted: Mapping[str, Artifact], sampling: Sampling, executor: DaskExecutor
) -> list[str]:
    """Score, in one pass, each embedding whose assessment is missing. Gives the keys that were built."""
    with ExitStack() as stack:
        # In one order for all runs, so that none waits for another that waits for it.
        held = [stack.enter_context(store.writing(ref)) for ref in sorted(wanted) if not store.find(ref)]
        drafts = [draft for draft in held if isinstance(draft, Draft)]
        refs = [draft.ref for draft in drafts]
        if drafts:
            parts = Parts(store.files, f"{refs[0]}/{json_checksum(refs)}")
            maps = [wanted[ref].read("coordinates") for ref in refs]
            for draft, one in zip(
                drafts, assess_maps(space, maps, executor.keeping(parts), sampling), strict=True
            ):
                for name in ("q_nx", "r_nx", "b_nx", "item_auc", "queries"):
                    draft.write(name, getattr(one, name), ("k" if name.endswith("nx") else "query",))
                for name, values in one.details.items():
                    draft.write(name, values)
                draft.complete({"scores": one.scores, "intervals": one.intervals, **one.facts})
    return refs
