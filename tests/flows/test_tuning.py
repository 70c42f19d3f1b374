import numpy as np
import pytest

import nearfar
from nearfar.dr_tasks.methods.method import Shape
from nearfar.dr_tasks.methods.recipe import make_recipe
from nearfar.dr_tasks.methods.registry import find_method
from nearfar.flows.study.model import Range
from nearfar.flows.sweeps.ranges import USUAL, searched, within
from nearfar.flows.sweeps.tuning import optimise
from nearfar.storage.core import upkeep
from nearfar.storage.datasets.generated import generate

X = generate("swiss-roll:n=90").rows


def test_the_search_starts_at_the_defaults_and_finds_a_known_optimum_past_failures():
    tried = []

    def merit(params):
        tried.append(params)
        return None if params["kind"] == [0] else -((np.log10(params["x"]) - 1) ** 2)

    search = {"x": Range(low=0.01, high=1000.0, log=True), "kind": [[0], "good"]}
    best = optimise(merit, search, {"x": 500, "kind": "good"}, 40)
    assert (len(tried), tried[0]) == (40, {"x": 500, "kind": "good"})
    assert tried[best]["x"] == pytest.approx(10, rel=0.3)


@pytest.mark.parametrize("name", USUAL)
@pytest.mark.parametrize("shape", [Shape(34, 6, 2), Shape(2000, 50, 2)])
def test_a_method_accepts_both_ends_of_its_usual_ranges(name, shape):
    for key, values in within(USUAL[name], shape.items, shape.dims).items():
        for value in (values.low, values.high) if isinstance(values, Range) else values:
            assert make_recipe(find_method(name), {key: value}, shape, 0).shown_params()[key] == value


def test_a_range_is_of_whole_numbers_only_if_its_parameter_is():
    (kappa,) = searched(find_method("nerv"), {"kappa": Range(low=0, high=1)}, {}).values()
    (k,) = searched(find_method("lle"), {"k": Range(low=4, high=9)}, {}).values()
    assert (type(kappa.high), type(k.high)) == (float, int)
    with pytest.raises(ValueError, match="kappa=2"):
        searched(find_method("nerv"), {"kappa": Range(low=0, high=2)}, {})


def test_each_method_has_the_same_budget_and_its_winner_is_scored_with_fresh_seeds(compare):
    methods = ["pca", "isomap", {"method": "tsne", "tune": {"perplexity": {"low": 2, "high": 25}}}]
    run = compare(X, methods, seed=[0, 1], tuning={"trials": 4, "k": [3, 8]})
    isomap, tsne = run.record.tuned
    assert (len(isomap.trials), len(tsne.trials), tsne.seed in (0, 1)) == (4, 4, False)
    winner = max(tsne.trials, key=lambda trial: trial.value)
    assert [one["params"]["perplexity"] for one in run.results[2:]] == [winner.params["perplexity"]] * 2
    r_nx = nearfar.assess(X, nearfar.embed(X, "tsne", seed=tsne.seed, **winner.params)).r_nx[2:8]
    assert winner.value == pytest.approx(np.average(r_nx, weights=1 / np.arange(3, 9)), abs=1e-3)
    assert run.scores["rnx_range"]["isomap"] == pytest.approx(isomap.trials[isomap.best].value)

    assert upkeep.collect(run.store).artifacts == []
    longer = compare(X, methods, seed=[0, 1], tuning={"trials": 5, "k": [3, 8]})
    assert longer.record.tuned[1].trials[:4] == tsne.trials
    reused = [stage.reused for stage in longer.record.stages if stage.stage == "tsne trial"]
    assert reused[::2] == [True] * 4 + [False]


def test_a_score_of_which_less_is_better_is_minimised_from_the_driver_too(compare, monkeypatch):
    monkeypatch.setattr("nearfar.flows.sweeps.batches.SMALL_ITEMS", 0)
    run = compare(
        X, {"method": "isomap", "tune": {"k": [5, 80, 500]}}, tuning={"trials": 6, "score": "stress"}
    )
    assert run.results[0]["params"]["k"] == 80
    assert {trial.params["k"] for trial in run.record.tuned[0].trials if trial.reason} == {500}


def test_a_score_that_the_source_lacks_is_refused_before_any_trial(compare):
    with pytest.raises(ValueError, match="needs labels"):
        compare(X, "isomap", tuning={"score": "label_accuracy"})
