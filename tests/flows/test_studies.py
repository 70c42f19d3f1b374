"""Studies with sweeps, seeds and batches, on a real Prefect server and a real Dask cluster."""

import json
import os

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats
from sklearn.neighbors import NearestNeighbors

import nearfar
from nearfar.cli.computing import run as run_command
from nearfar.storage.core import upkeep
from nearfar.storage.datasets.generated import generate, truth_of

X = generate("clusters:n=60").rows


@pytest.fixture
def batched(monkeypatch):
    monkeypatch.setattr("nearfar.flows.study.checks.LARGE_FROM", 0)
    monkeypatch.setattr("nearfar.flows.sweeps.batches.MAPS_IN_BATCH", 2)


@pytest.fixture
def command(shared, tmp_path):
    """`nearfar run`, in this process. Gives what it printed, and the run."""

    def run(*words):
        where = ["--store", str(tmp_path / "store")]
        done = CliRunner().invoke(
            run_command, [*words, *where], standalone_mode=False, catch_exceptions=False
        )
        return done, None if "--dry-run" in words else nearfar.open_store(tmp_path / "store").run()

    return run


def test_batches_give_the_same_maps_under_the_same_keys_as_a_task_for_each(
    compare, tmp_path, batched, monkeypatch
):
    methods = ["pca", "isomap", {"method": "tsne", "sweep": {"perplexity": [5, 9]}}, "tsne:perplexity=99"]
    with monkeypatch.context() as patch:  # a source that is not small has a task for each map
        patch.setattr("nearfar.flows.sweeps.batches.SMALL_ITEMS", 0)
        plain = compare("swiss-roll:n=80", methods)
    other = compare("swiss-roll:n=80", methods, store=tmp_path / "other")
    for ours, theirs in zip(other.results, plain.results, strict=True):
        assert {**ours, "seconds": 0} == {**theirs, "seconds": 0}
    assert other.record.sources == plain.record.sources
    assert upkeep.collect(other.store).artifacts == upkeep.verify(other.store)[1] == []


def test_one_more_swept_value_computes_only_what_is_new(compare, batched):
    compare(X, ["pca", "sammon"], sweep={"preprocess": ["z"]})
    run = compare(X, ["pca", "sammon"], sweep={"preprocess": ["z", "double-centre"]})
    assert [one["reused"] for one in run.results] == [True, True, False, False]
    assert {stage.source for stage in run.record.stages if not stage.reused} == {run.record.sources[1].name}
    assert run.scores["source_preprocess"].tolist() == ["z", "z", "double-centre", "double-centre"]


def test_a_method_that_fails_in_a_batch_costs_the_others_nothing(compare, batched):
    def leaving(x):
        raise SystemExit(3)

    assert [one["status"] for one in compare(X, [leaving, "pca"]).results] == ["failed", "done"]


def test_variants_that_share_a_space_take_turns_at_its_artifacts(compare, batched):
    run = compare(X, ["pca", "sammon"], sweep={"limit": [60, 61, 62, 63]})
    assert (run.status, len({one["embedding"] for one in run.results})) == ("done", 2)


def test_damage_that_a_batch_meets_is_mended(compare, batched, tmp_path):
    first = compare(X, "pca")
    chunk = tmp_path / "store" / first.record.sources[0].distances / "distances/c.0.0"
    chunk.write_bytes(b"x" * chunk.stat().st_size)
    assert compare(X, ["pca", "sammon"]).status == "done"
    assert upkeep.verify(first.store)[1] == []


def test_results_by_method_are_the_statistics_of_the_seeds_maps(compare, batched):
    run = compare(X, ["pca", "cmds", "random", "tsne:perplexity=8"], seed=range(4))
    summary = run.summary.query("score == 'rnx_auc'").set_index("group")
    areas = run.scores.query("method == 'tsne'")["rnx_auc"]
    expected = stats.t.interval(0.95, 3, areas.mean(), stats.sem(areas))
    assert summary.loc["tsne", ["low", "high"]].tolist() == pytest.approx(expected)
    assert summary["rank"].to_dict() == {"tsne": 1, "pca": 2, "cmds": 2, "random": 4}
    near = [
        NearestNeighbors(n_neighbors=10).fit(run.coordinates(f"tsne:seed={n}")).kneighbors()[1]
        for n in range(4)
    ]
    shared = [len({*a} & {*b}) for n in range(3) for a, b in zip(near[n], near[n + 1], strict=True)]
    assert summary["stability"]["tsne"] == pytest.approx(np.mean(shared) / 10)
    assert summary["stability"]["random"] == pytest.approx(10 / 59, abs=0.04)


def test_each_replicate_has_its_own_subset_so_that_pca_has_an_interval_too(compare, batched):
    run = compare(X, "pca", sample=30, resample=True, seed=[0, 1, 2])
    assert len({tuple(run.items(name).index) for name in run.scores.index}) == 3
    (group,) = run.record.groups
    assert (group.maps, group.stability) == (3, None)
    assert group.scores["rnx_auc"].interval[0] < run.scores["rnx_auc"].mean()


def test_a_generated_source_is_also_scored_against_its_truth_without_its_outliers(compare):
    source = "swiss-roll:n=300,dim=6,noise=1,outliers=5"
    run = compare(source, "pca", sample=200)
    (truth, outlying), rows = truth_of(source), run.items().index.astype(int)
    expected = nearfar.assess(truth[rows][~outlying[rows]], run.coordinates()[~outlying[rows]]).scores
    for score in ("rnx_auc", "spearman", "procrustes"):
        assert run.results[0]["scores"][f"truth_{score}"] == pytest.approx(expected[score])


@pytest.mark.parametrize("in_batches", [False, True])
def test_rankfit_polishes_a_map_of_its_run_or_of_the_store(compare, request, in_batches):
    if in_batches:
        request.getfixturevalue("batched")
    first = compare(X, ["rankfit:polish=sammon,iterations=40", "sammon"])
    expected = nearfar.embed(X, "rankfit", polish=first.coordinates("sammon"), iterations=40)
    np.testing.assert_allclose(first.coordinates("rankfit"), expected, atol=1e-5)
    stored = f"rankfit:polish={first.results[1]['embedding']},iterations=40"
    np.testing.assert_allclose(compare(X, stored).coordinates(), expected, atol=1e-5)
    assert compare(X + X**2, stored).results[0]["status"] == "refused"


def test_a_named_study_aligns_its_maps_in_batches_too(compare, batched):
    def turning(x):
        return x[:, :2] * (-1) ** len(x)

    first, second = (compare(rows, turning, name="study") for rows in (X[:59], X))
    np.testing.assert_allclose(second.coordinates()[:59], first.coordinates(), atol=1e-9)
    assert [note["code"] for note in second.results[0]["remarks"]["notes"]] == ["aligned"]


@pytest.mark.parametrize("update", ["refit", "place"])
def test_a_dry_run_gives_the_keys_of_the_run(command, tmp_path, update):
    study = tmp_path / "s.toml"
    study.write_text(
        f'name="s"\nupdate="{update}"\nsources=[{{path="rows.npy"}}]\nembeddings={{theirs="theirs.npy"}}\n'
        'methods=["sammon", "rankfit:polish=sammon,iterations=5"]'
    )

    def planned():
        (source,) = json.loads(command(str(study), "--dry-run", "--json")[0].stdout)["sources"]
        return {one["task"]: (one["action"], one["key"]) for one in source["tasks"]}

    for items in (50, 60):
        np.save(tmp_path / "rows.npy", X[:items])
        np.save(tmp_path / "theirs.npy", X[:items, :2])
        before, run, after = planned(), command(str(study))[1], planned()
        assert {action for action, _ in after.values()} == {"reuse"}
        for result in run.results:
            assert after[result["name"]][1] == result["embedding"]
            assert before[result["name"]] in [("compute", None), ("compute", result["embedding"])]
    assert (before["rankfit"][1] is None) == (update == "refit")  # a kept map waits for no fit


def test_the_record_keeps_the_study_as_asked_and_its_folder(compare, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", X)
    record = compare("rows.npy", "pca", sweep={"sample": [20]}, resample=True, recompute="pca").record
    asked = {"path": str(tmp_path / "rows.npy"), "sweep": {"sample": [20]}, "resample": True}
    assert (record.asked["sources"], record.folder) == ([asked], str(tmp_path))
    assert "recompute" not in record.asked


def test_a_parameter_may_be_any_python_object(compare):
    def projected(x, axes):
        return x @ axes

    axes = np.eye(10)[:, :2]
    np.testing.assert_array_equal(
        compare(X, {"method": projected, "params": {"axes": axes}}).coordinates(), X[:, :2]
    )


def test_a_report_that_fails_leaves_the_results_stored_and_printed(command, tmp_path, monkeypatch):
    monkeypatch.setattr("nearfar.report.html.pages.write_report", lambda *_: 1 / 0)
    (tmp_path / "study.toml").write_text('sources=[{path="sphere:n=40"}]\nmethods=["pca"]')
    done, run = command(str(tmp_path / "study.toml"))
    assert (done.return_value, run.report, run.coordinates().shape) == (1, None, (40, 2))
    assert "Warning: The report could not be written" in done.stdout
    assert f"{run.scores['rnx_auc']['pca']:.3f}" in done.stdout


def test_a_wrong_parameter_is_refused_with_its_place_in_the_file(command, tmp_path):
    (tmp_path / "s.toml").write_text(
        'sources=[{path="digits"}]\nmethods=["pca", {method="som", sweep={gird=[4]}}]'
    )
    with pytest.raises(ValueError, match=r"s.toml: methods #2: .*Did you mean 'grid'"):
        command(str(tmp_path / "s.toml"), "--dry-run")


def test_the_quick_dimension_study_shows_noise_hiding_the_truth_and_is_then_all_reused(command):
    done, run = command("dimension", "--quick")
    means = run.scores.groupby(["source_dim", "source_noise"])["truth_rnx_auc"].mean()
    assert (done.return_value, len(run.results)) == (0, 84)
    assert means[100, 0] > means[100, 0.9] + 0.2
    assert done.stdout.count("by method") == 4
    plan = json.loads(command("dimension", "--quick", "--dry-run", "--json")[0].stdout)
    assert {task["action"] for source in plan["sources"] for task in source["tasks"]} == {"reuse"}


def test_the_quick_de_vel_study_ranks_pca_first_by_procrustes_on_every_table(
    command, data, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", os.fspath(tmp_path))
    done, run = command("de-vel", "--quick")
    ranking = run.record.rankings["procrustes"]
    assert (done.return_value, ranking.datasets) == (0, ["thyroid", "glass", "fish"])
    assert next(iter(ranking.mean_ranks)) == "pca"
    published = run.scores.loc["thyroid:preprocess=z/pca", ["rnx_auc", "spearman", "procrustes"]]
    assert published.tolist() == pytest.approx([0.3444, 0.87416, 0.258503], abs=1e-4)


def test_the_quick_lee_verleysen_study_shows_distances_concentrate(command):
    done, run = command("lee-verleysen", "--quick")
    profiles = {one.name: run.store.get(one.profile).attrs for one in run.record.sources}
    for dim in (2, 1000):
        own, chi = profiles[f"gaussian:dim={dim}"], stats.chi(dim)
        expected = chi.std() / chi.mean() if dim < 100 else (2 * dim) ** -0.5
        assert own["deviation"] / own["mean"] == pytest.approx(expected, rel=0.1)
    swept = pd.unique(run.scores.query("method == 'nerv'")["param_kappa"])
    assert (done.return_value, swept.tolist()) == (0, [0, 0.5, 1])
