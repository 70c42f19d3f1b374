"""A space's profile, as an artifact."""

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.spaces import profile
from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.stages.graph import open_graph
from nearfar.flows.stages.stage import Cost, Stage, Step, graph_step
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.store import make_ref


def profile_ref(space: str, graph: Artifact) -> str:
    return make_ref("profiles", [space, graph.content, profile.VERSION])


def build_profile(draft: Draft, space: Space, graph: Artifact, executor: Executor) -> dict:
    arrays, attrs = profile.profile_space(space, open_graph(graph, profile.K), executor)
    for name, values in arrays.items():
        draft.write(name, values)
    return attrs


STAGE = Stage(
    "profile",
    steps=lambda plan: [Step("profile", needs={"graph": graph_step(plan.widths[0])})],
    key=lambda inputs: profile_ref(inputs.stored.ref, inputs["graph"]),
    cost=lambda plan, step: Cost(disk=24 * plan.space.items, seconds=2e-5 * plan.space.items),
    build=lambda draft, inputs, executor: build_profile(draft, inputs.space, inputs["graph"], executor),
    record=lambda artifact, source: setattr(source, "profile", artifact.ref),
)
