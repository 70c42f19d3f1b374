"""The neighbour graph of a space."""

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.graph import Graph, exact_graph
from nearfar.dr_tasks.space import Space


def neighbour_graph(space: Space, k: int, executor: Executor) -> Graph:
    return exact_graph(space, k, executor)
