from pathlib import Path

import pytest

import nearfar
from nearfar.report.text.study import study_section
from nearfar.report.text.summary import narrowed


@pytest.fixture(scope="module")
def run(cluster, tmp_path_factory):
    methods = [
        {"method": "pca", "name": "</script><b>"},
        {"method": "isomap", "tune": {"k": [5, 9]}},
        "random",
    ]
    options = {"sweep": {"dim": [40, 4]}, "resample": True, "seed": [0, 1], "tuning": {"trials": 2}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nearfar.flows.study.checks.LARGE_FROM", 0)
        store = tmp_path_factory.mktemp("study")
        return nearfar.compare("manifold:n=40", methods, scheduler=cluster, store=store, **options)


def test_the_page_draws_each_methods_means_in_their_band_and_every_trial(run, visit):
    with visit(Path(run.report)) as page:
        page.select_option("#study-score", "truth_rnx_auc")
        drawn = "document.querySelector('#study-sweeps .chart').layout?.yaxis.title.text === 'R_NX to truth'"
        page.locator("#study-sweeps").scroll_into_view_if_needed()
        page.wait_for_function(drawn)
        low, high, mean = page.evaluate("document.querySelector('#study-sweeps .chart').data")[:3]
        page.locator("#study-trials").scroll_into_view_if_needed()
        page.wait_for_function("document.querySelector('#study-trials .chart').data")
        trials = page.evaluate("document.querySelector('#study-trials .chart').data")[0]
    own = run.summary.query("method == 'pca' and score == 'truth_rnx_auc'").sort_values("source_dim")
    assert (mean["x"], mean["name"]) == ([4, 40], "&lt;/script&gt;&lt;b&gt;")
    for trace, column in ((low, "low"), (mean, "mean"), (high, "high")):
        assert trace["y"] == pytest.approx(own[column].tolist(), abs=1e-4)
    assert trials["y"] == [trial.value for trial in run.record.tuned[0].trials]


def test_the_report_of_one_source_has_only_that_sources_case_and_tuning(run):
    (record,) = narrowed([run.record], run.record.sources[0].name)
    section = study_section(run.store, record)
    assert ([case.name for case in section.cases], len(section.tuned)) == (["manifold:n=40,dim=40"], 1)
