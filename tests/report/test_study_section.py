import tomllib
from pathlib import Path

import pytest
from browsing import part
from playwright.sync_api import expect

import nearfar
from nearfar.report.html.pages import save_page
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


def test_tables_fit_name_a_refused_method_and_provenance_repeats_the_run(run, visit, tmp_path):
    record = run.record.model_copy(deep=True)
    refusal = {"name": "mvu", "group": "mvu", "status": "refused", "reason": "Too many items.", "scores": {}}
    record.results.append(record.results[0].model_copy(update=refusal))
    record.groups[0].name = "isomap:k=5,landmarks=1000,metric=euclidean,solver=arpack"
    record.command, record.folder = "nearfar run a.toml --recompute pca --exact --recompute=mvu", "/my work"
    with visit(save_page(run.store, [record], tmp_path / "page.html")) as page:
        expect(page.locator("#study")).to_contain_text("mvu in 1 case.")
        expect(page.locator("#study tr", has_text="mvu")).to_contain_text("Refused. Too many items.")
        assert set(
            page.locator(".scroll").evaluate_all("all => all.map(n => n.scrollWidth - n.clientWidth)")
        ) == {0}
        expect(part(page, "command")).to_have_text("cd '/my work' && nearfar run a.toml --exact")
        (source,) = tomllib.loads(part(page, "studyFile").text_content())["sources"]
    assert (source["sweep"], source["resample"]) == ({"dim": [40, 4]}, True)


def test_the_report_of_one_source_has_only_that_sources_case_and_tuning(run):
    (record,) = narrowed([run.record], run.record.sources[0].name)
    section = study_section(run.store, record)
    assert ([case.name for case in section.cases], len(section.tuned)) == (["manifold:n=40,dim=40"], 1)
