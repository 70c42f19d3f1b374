import numpy as np
import pytest

from nearfar.dr_tasks.executor import Threads
from nearfar.flows.runtime.shelves import shelves_in
from nearfar.storage.core.draft import Parts
from nearfar.storage.core.store import Store


@pytest.fixture
def stored(tmp_path):
    return Threads(2, shelves=shelves_in(Parts(Store.open(tmp_path, create=True).files, "embeddings/a")))


@pytest.mark.parametrize("in_store", [False, True])
def test_a_shelf_gives_back_the_last_arrays_as_they_were_when_put(in_store, stored):
    shelf, y = (stored if in_store else Threads(2)).shelf("a fit"), np.arange(4.0)
    assert shelf.get("state") is None
    shelf.put("state", {"old": y})
    shelf.put("state", {"y": y, "round": 3})
    shelf.put("other", {"y": y})
    y += 1
    assert {name: one.tolist() for name, one in shelf.get("state").items()} == {"y": [0, 1, 2, 3], "round": 3}
    shelf.drop("state")
    assert (shelf.get("state"), list(shelf.get("other"))) == (None, ["y"])
    shelf.clear()
    assert shelf.get("other") is None


def test_a_resumed_step_does_only_the_blocks_that_are_not_on_its_shelf(stored):
    computed = []

    def square(block):
        computed.append(block)
        return {"square": block**2}

    def squares(blocks):
        return [int(one["square"]) for one in stored.map(square, blocks, resume="round 1")]

    assert (squares([1, 2]), squares([1, 2, 3]), sorted(computed)) == ([1, 4], [1, 4, 9], [1, 2, 3])
    stored.shelf("round 1").clear()
    assert (squares([1]), len(computed)) == ([1], 4)
