import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from nearfar import Reducer, embed

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("method", ["pca", "sammon", "tsne", "isomap"])
def test_it_passes_the_estimator_checks(method):
    found = check_estimator(Reducer(method), on_fail=None)
    assert len(found) > 40
    assert [(one["check_name"], one["exception"]) for one in found if one["status"] == "failed"] == []


def test_a_methods_parameters_can_be_searched_in_a_pipeline():
    x, y = load_digits(n_class=4, return_X_y=True)
    pipeline = make_pipeline(Reducer("tsne"), KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"reducer__perplexity": [5, 20]}, cv=2).fit(x[:300], y[:300])
    assert search.best_score_ > 0.9
    assert clone(search.best_estimator_)[0].get_params()["perplexity"] in (5, 20)


def test_it_gives_the_map_of_embed_and_placing_leaves_that_alone():
    x = load_digits().data
    reducer = pickle.loads(pickle.dumps(Reducer("sammon").fit(x[:200])))
    assert reducer.transform(x[200:220]).shape == (20, 2)
    np.testing.assert_array_equal(reducer.embedding_, embed(x[:200], "sammon"))


def test_new_items_of_a_precomputed_map_are_their_distances_to_the_fitted_ones():
    x = np.random.default_rng(0).normal(size=(60, 2))
    reducer = Reducer("mds", metric="precomputed").fit(cdist(x[:50], x[:50]))
    placed = reducer.transform(cdist(x[50:], x[:50]))
    np.testing.assert_allclose(cdist(placed, reducer.embedding_), cdist(x[50:], x[:50]), atol=1e-3)
