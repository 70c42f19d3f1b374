import numpy as np

from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.planning.capacity import Capacity
from nearfar.flows.planning.plan import make_plan
from nearfar.flows.study.choices import wanted_maps
from nearfar.flows.study.model import Study

GB = 10**9


def plan(items, methods, memory=8 * GB, metric="euclidean", **options):
    study = Study(sources=[{"path": "digits"}], methods=methods, **options)
    rows = np.broadcast_to(np.uint8(0), (items, items if metric == "precomputed" else 784))
    return make_plan(study, wanted_maps(study, {}), Space(rows, metric), Capacity(2, 1, memory))


def test_what_cannot_fit_is_refused_with_advice_that_works():
    (refused,) = plan(70_000, ["nmds:form=exact"]).maps
    assert (refused.status, "needs about" in refused.reason) == ("refused", True)
    advice = refused.reason.partition("-m ")[2].partition(",")[0]
    assert plan(70_000, [advice]).maps[0].fitting.recipe.form_name == "landmarks"


def test_every_method_has_a_form_for_70000_items():
    assert [(one.wanted.name, one.reason) for one in plan(70_000, ["all"]).maps if not one.fitting] == []


def test_a_slow_default_is_left_out_and_the_plan_says_so():
    found = plan(70_000, [])
    assert "mds" not in [one.wanted.name for one in found.maps]
    assert "mds was left out" in found.notes[0]


def test_a_method_of_coordinates_is_skipped_under_all_and_refused_by_name():
    statuses = {one.wanted.name: one.status for one in plan(50, ["all", "som"], metric="precomputed").maps}
    assert (statuses["pca"], statuses["som"], statuses["mds"]) == ("skipped", "refused", None)


def test_scores_are_sampled_above_100000_items_and_exact_ones_must_fit():
    assert (plan(100_000, ["pca"]).sampling.queries, plan(100_001, ["pca"]).sampling.queries) == (None, 5000)
    assert plan(20_000, ["pca"], exact=True).sampling.exact_spearman


def test_coil_100_is_scored_exactly_by_a_worker_of_1_gb():
    assert plan(7200, ["pca"], memory=GB).sampling.exact_spearman
