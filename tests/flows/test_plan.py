from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from short_fits import is_installed

from nearfar.dr_tasks.quality.assessment import Sampling
from nearfar.dr_tasks.reducers.packaged import phate
from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.planning.capacity import Capacity
from nearfar.flows.planning.plan import plan_maps
from nearfar.flows.stages import assessment
from nearfar.flows.study.choices import wanted_maps
from nearfar.flows.study.model import Study

GB = 10**9


def plan(items, methods, memory=8 * GB, metric="euclidean", **options):
    study = Study(sources=[{"path": "digits"}], methods=methods, **options)
    rows = np.broadcast_to(np.uint8(0), (items, items if metric == "precomputed" else 784))
    maps, notes = plan_maps(wanted_maps(study, {}), Space(rows, metric), Capacity(2, 1, memory))
    return SimpleNamespace(maps=maps, notes=notes)


def test_what_cannot_fit_is_refused_with_advice_that_works():
    (refused,) = plan(70_000, ["nmds:form=exact"]).maps
    assert (refused.status, "needs about" in refused.reason) == ("refused", True)
    advice = refused.reason.partition("-m ")[2].partition(",")[0]
    assert plan(70_000, [advice]).maps[0].fitting.recipe.form_name == "landmarks"


def test_sampled_scores_count_the_rows_of_their_queries_against_a_worker():
    def fits(features, memory):
        space, capacity = Space(np.broadcast_to(0.0, (200_000, features))), Capacity(2, 1, memory)
        asked = SimpleNamespace(
            space=space,
            capacity=capacity,
            sampling=Sampling.of(200_000),
            pair_seconds=0,
            names="a",
            exact=False,
        )
        return assessment.STAGE.cost(asked, None).memory <= capacity.task_bytes

    # 5000 rows of 20,000 float64 are 0.8 GB.
    assert [fits(784, GB), fits(20_000, GB), fits(20_000, 4 * GB)] == [True, False, True]


def test_every_method_has_a_form_for_70000_items():
    unfitted = [(one.wanted.name, one.reason) for one in plan(70_000, ["all"]).maps if not one.fitting]
    assert [(name, reason) for name, reason in unfitted if is_installed(name)] == []


def test_all_skips_a_method_without_its_package_and_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(phate, "PHATE", replace(phate.PHATE, requires=("not-installed",)))
    (skipped,) = [one for one in plan(50, ["all"]).maps if one.wanted.name == "phate"]
    assert (skipped.status, "pip install not-installed" in skipped.reason) == ("skipped", True)


def test_a_slow_default_is_left_out_and_the_plan_says_so():
    found = plan(70_000, [])
    assert "mds" not in [one.wanted.name for one in found.maps]
    assert "mds was left out" in found.notes[0]


def test_a_method_of_coordinates_is_skipped_under_all_and_refused_by_name():
    statuses = {one.wanted.name: one.status for one in plan(50, ["all", "som"], metric="precomputed").maps}
    assert (statuses["pca"], statuses["som"], statuses["mds"]) == ("skipped", "refused", None)


def test_scores_are_sampled_above_100000_items():
    assert (Sampling.of(100_000).queries, Sampling.of(100_001).queries) == (None, 5000)
    assert Sampling.of(20_000, exact=True).exact_spearman


def test_coil_100_is_scored_exactly_by_a_worker_of_1_gb():
    sampling = Sampling.of(7200)
    assert sampling.exact_spearman
    assert sampling.memory(7200) <= Capacity(2, 1, GB).task_bytes
