"""The stages, in the order in which they run. The flow, the dry run, batches and the tasks walk this list."""

from nearfar.flows.stages import (
    assessment,
    borders,
    change,
    distances,
    embedding,
    given,
    graph,
    profile,
    suspects,
    update,
)

STAGES = (
    distances.STAGE,
    graph.STAGE,
    embedding.STAGE,
    given.STAGE,
    update.ALIGNED,
    update.EXTENDED,
    profile.STAGE,
    assessment.STAGE,
    suspects.STAGE,
    borders.STAGE,
    change.STAGE,
)
