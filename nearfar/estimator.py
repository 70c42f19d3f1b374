"""Any method as a scikit-learn transformer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from nearfar.arrays import warn
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.methods.fitting import fit_map, place_items, shape_of
from nearfar.dr_tasks.methods.recipe import make_recipe
from nearfar.dr_tasks.methods.registry import find_method
from nearfar.dr_tasks.spaces.inputs import rows_from, space_from


class Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """`Reducer("tsne", perplexity=16)`: the arguments are those of `nearfar.embed`.

    `transform` places each new item on the fitted map, which does not move. An item equal to a
    fitted one gets that one's place. After `fit`, `embedding_` holds the map and `loss_` its loss.
    """

    def __init__(
        self,
        method: str | Callable[..., Any] = "pca",
        dims: int = 2,
        seed: int = 0,
        *,
        metric: str = "euclidean",
        **params: Any,
    ) -> None:
        self.method = method
        self.dims = dims
        self.seed = seed
        self.metric = metric
        self._params = params

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep=False) | self._params

    def set_params(self, **params: Any) -> "Reducer":
        own = {name: params.pop(name) for name in self._get_param_names() if name in params}
        self._params = self._params | params
        return super().set_params(**own)

    def fit(self, X: Any, y: Any = None) -> "Reducer":
        rows = self._validated(X, reset=True, ensure_min_samples=2, copy=True)
        self._space, notes = space_from(rows, self.metric)
        recipe = self._recipe()
        self._fit = fit_map(recipe, self._space, Threads())
        warn([*notes, *recipe.cautions, *self._fit.warnings])
        self.embedding_, self.loss_ = self._fit.coordinates, self._fit.loss
        self._n_features_out = self.dims
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        rows = rows_from(self._validated(X, reset=False), self._space)
        return place_items(self._recipe(), self._space, self._fit, rows, Threads())

    def _recipe(self) -> Any:
        """Made when needed, since a method's record does not pickle."""
        return make_recipe(
            find_method(self.method), self._params, shape_of(self._space, self.dims), self.seed
        )

    def _validated(self, X: Any, **checks: Any) -> Any:
        finite = "allow-nan" if self.metric == "precomputed" else True
        kinds = [np.float64, np.float32, np.uint8]
        return validate_data(self, X, accept_sparse="csr", dtype=kinds, ensure_all_finite=finite, **checks)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.allow_nan = self.metric == "precomputed"
        return tags
