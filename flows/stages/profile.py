"""A space's profile, as an artifact."""

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.spaces import profile
from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.stages.graph import read_graph
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.store import make_ref


def profile_ref(space: str, graph: Artifact) -> str:
    return make_ref("profiles", [space, graph.content, profile.VERSION])


def build_profile(draft: Draft, space: Space, graph: Artifact, executor: Executor) -> dict:
    arrays, attrs = profile.profile_space(space, read_graph(graph, profile.K), executor)
    for name, values in arrays.items():
        draft.write(name, values)
    return attrs
