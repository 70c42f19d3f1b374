import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.neighbours.graph import exact_graph
from nearfar.dr_tasks.spaces.profile import profile_space
from nearfar.dr_tasks.spaces.space import Space


def test_the_profile_finds_the_dimension_the_duplicates_and_the_outlier():
    rng = np.random.default_rng(0)
    rows = rng.uniform(size=(1500, 3)) @ np.linalg.qr(rng.normal(size=(20, 3)))[0].T
    rows[900], rows[77] = rows[4], 5
    space = Space(rows)
    arrays, facts = profile_space(space, exact_graph(space, 15, Threads()), Threads())
    assert facts["intrinsic_dimension"] == pytest.approx(3, abs=0.3)
    assert (facts["duplicates"], arrays["duplicate_of"][900], arrays["outliers"][0]) == (1, 4, 77)
    assert facts["mean"] == pytest.approx(cdist(rows, rows).sum() / (1500 * 1499))
