"""The stages, in the order in which they run. The flow, the dry run, batches and the tasks walk this list."""

from nearfar.flows.stages import assessment, distances, embedding, given, graph, profile, update

STAGES = (
    distances.STAGE,
    graph.STAGE,
    embedding.STAGE,
    given.STAGE,
    update.ALIGNED,
    update.EXTENDED,
    profile.STAGE,
    assessment.STAGE,
)
