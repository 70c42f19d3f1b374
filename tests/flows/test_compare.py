"""Whole comparisons, on a real Prefect server and a real Dask cluster."""

import os

import numpy as np
import pytest
import zarr
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import nearfar
from nearfar.flows.stored.diff import differences
from nearfar.storage.core import upkeep

X, LABELS = (part[:300] for part in load_digits(return_X_y=True))


def test_a_run_stores_the_maps_and_scores_of_embed_and_assess_as_plain_zarr(compare):
    run = compare(X, ["pca", "sammon", "tsne:perplexity=10"], label=LABELS)
    store = zarr.open_group(run.store.files.url, mode="r")
    for result in store[f"runs/{run.id}"].attrs["results"]:
        coordinates = store[result["embedding"]]["coordinates"][:]
        np.testing.assert_allclose(
            coordinates, nearfar.embed(X, result["method"], **result["params"]), atol=1e-6
        )
        assert result["scores"] == pytest.approx(nearfar.assess(X, coordinates, labels=LABELS).scores)
    np.testing.assert_array_equal(store[run.record.sources[0].distances]["distances"][:], cdist(X, X))
    assert run.scores["rnx_auc"].idxmax() == "tsne"
    assert run.items("tsne")["rnx_auc"].mean() == pytest.approx(run.scores["rnx_auc"]["tsne"], abs=1e-5)


def test_prefect_shows_a_task_for_each_stage_and_map_and_the_score_table(compare):
    from commands import until
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, temporary_settings

    run = compare(X, ["pca", "isomap"])
    of_run = {"flow_runs": {"id": {"any_": [run.record.flow_run]}}}
    with (
        temporary_settings({PREFECT_API_URL: os.environ["PREFECT_API_URL"]}),
        get_client(sync_client=True) as client,
    ):
        expected = {
            "ingest",
            "space",
            "distances",
            "graph k=15",
            "profile",
            "pca",
            "isomap",
            "scores",
            "report",
        }
        until(
            lambda: (
                expected
                <= {one["name"] for one in client.request("POST", "/task_runs/filter", json=of_run).json()}
            )
        )
        shown = {
            one["type"]: one["data"]
            for one in client.request("POST", "/artifacts/filter", json=of_run).json()
        }
    assert f"{run.scores['rnx_auc']['isomap']:.4f}".rstrip("0") in shown["table"]
    assert run.report in shown["markdown"]


def test_only_what_is_new_is_computed_whatever_the_labels_and_the_other_methods(compare):
    first = compare(X, ["pca", "som"])
    second = compare(X, ["mds", "som", "pca"], label=LABELS)
    assert [one["reused"] for one in second.results] == [False, True, True]
    assert second.results[1]["assessment"] == first.results[1]["assessment"]
    third = compare(X, ["mds", "som", "pca"], label=LABELS)
    assert all(one.reused for one in [*third.record.stages, *third.record.results])


def test_a_recomputed_map_gets_a_new_key_and_the_old_run_keeps_its_own(compare):
    def unseeded(x):
        return np.random.default_rng().normal(size=(len(x), 2))

    first = compare(X, unseeded)
    before = first.coordinates()
    second, third = compare(X, unseeded, recompute="unseeded"), compare(X, unseeded)
    assert first.results[0]["embedding"] != second.results[0]["embedding"] == third.results[0]["embedding"]
    np.testing.assert_array_equal(first.coordinates(), before)


def test_a_method_that_fails_or_is_refused_leaves_the_others_their_results(compare):
    def broken(x):
        raise ZeroDivisionError("on purpose")

    run = compare(X, [broken, "tsne:perplexity=999", "pca"])
    assert [one["status"] for one in run.results] == ["failed", "refused", "done"]
    assert ("on purpose" in run.results[0]["reason"], run.status) == (True, "failed")
    assert run.coordinates("pca").shape == (300, 2)


def test_a_map_made_elsewhere_is_scored_like_the_others(compare):
    run = compare(X, "pca", embeddings={"theirs": -3 * nearfar.embed(X, "pca")})
    assert run.results[1]["scores"] == pytest.approx(run.results[0]["scores"])
    with pytest.raises(ValueError, match=r"10 rows.*300 items"):
        compare(X, embeddings={"short": X[:10, :2]})


def test_new_items_pass_through_the_maps_own_preprocessing(compare):
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rows = np.random.default_rng(0).normal(size=(120, 4)) @ np.triu(np.ones((4, 4)))
    placed = compare(rows[:100], "pca", preprocess="z").place(rows[100:])
    expected = make_pipeline(StandardScaler(), PCA(2)).fit(rows[:100]).transform(rows[100:])
    np.testing.assert_allclose(np.abs(placed), np.abs(expected), rtol=0.01)


def test_a_score_below_its_floor_fails_the_run_and_keeps_the_results(compare):
    run = compare(X, ["pca", "random"], floors={"rnx_auc": 0.1})
    assert (run.status, [one["status"] for one in run.results]) == ("failed", ["done", "done"])
    assert run.record.reason.startswith("random: rnx_auc is")


def test_a_studys_refit_is_aligned_to_its_previous_map_and_diff_finds_the_changes(compare):
    def turning(x):
        return x[:, [20, 43]] * (-1) ** len(x)

    edited = np.vstack([X, X[:1] + 1])
    edited[7, 0] += 1
    first, second, third = (compare(rows, turning, name="study") for rows in (X, edited, edited))
    np.testing.assert_allclose(second.coordinates()[:300], first.coordinates(), atol=1e-9)
    np.testing.assert_allclose(second.place(X[:5]), first.coordinates()[:5], atol=1e-9)
    assert (third.results[0]["embedding"], third.results[0]["reused"]) == (
        second.results[0]["embedding"],
        True,
    )
    found = differences(first.store, first.record, second.record)
    assert [found["data"][0][kind] for kind in ("added", "removed", "changed")] == [1, 0, 1]
    assert found["results"][0]["movement"] == pytest.approx(0, abs=1e-9)


def test_a_study_can_keep_its_map_and_place_new_items_even_past_its_retention(compare):
    study = {"name": "kept", "update": "place", "retention": {"keep_last": 1}}
    first = compare(X[:250], "tsne", **study)
    before, expected = first.coordinates(), first.place(X[250:])
    compare(X[:280], "tsne", **study)
    last = compare(X, "tsne", **study)
    np.testing.assert_array_equal(last.coordinates()[:250], before)
    np.testing.assert_allclose(last.coordinates()[250:], expected, atol=1e-4)
    assert last.scores["rnx_auc"]["tsne"] > 0.5
    assert nearfar.open_store(last.store.files.url).runs()["run"].tolist() == [last.id]
    assert upkeep.verify(last.store)[1] == []


def test_gc_removes_only_what_no_kept_run_needs(compare):
    old, new = compare(X, ["pca", "random"]), compare(X, "pca")
    assert upkeep.collect(new.store).artifacts == []
    foreseen = upkeep.collect(new.store, keep_last=1, dry_run=True)
    assert upkeep.collect(new.store, keep_last=1) == foreseen
    assert {*foreseen.runs, *foreseen.artifacts} == {
        old.id,
        old.results[1]["embedding"],
        old.results[1]["assessment"],
        old.results[1]["borders"],
    }
    assert upkeep.collect(new.store, distances=True).artifacts == [new.record.sources[0].distances]
    assert upkeep.verify(new.store)[1] == []
    assert upkeep.collect(new.store, keep_last=0).runs == [new.id]
    assert sum(kind["count"] for name, kind in upkeep.disk_usage(new.store).items() if name != "work") == 0


def test_blocked_fits_and_landmarks_on_workers_equal_those_in_one_process(compare, monkeypatch):
    monkeypatch.setattr("nearfar.flows.planning.plan.BLOCKED_FROM", 10)
    rows = load_digits().data[:700]
    for result in (
        run := compare(rows, ["pca", "mds", "som:form=batch", "isomap", "sammon:landmarks=99"])
    ).results:
        alone = nearfar.embed(rows, result["method"], form=result["form"], **result["params"])
        np.testing.assert_allclose(run.coordinates(result["name"]), alone, atol=1e-6)


@pytest.mark.parametrize("source", ["array", "photos", "batches"])
def test_what_is_all_stored_needs_no_cluster(compare, tmp_path, monkeypatch, source):
    if source == "batches":
        monkeypatch.setattr("nearfar.flows.study.checks.LARGE_FROM", 0)
    for at, row in enumerate(X[:20].astype(np.uint8) if source == "photos" else ()):
        (tmp_path / "photos").mkdir(exist_ok=True)
        Image.fromarray(row.reshape(8, 8)).save(tmp_path / "photos" / f"{at}.png")
    data = tmp_path / "photos" if source == "photos" else X[:40]
    compare(data, ["pca", "isomap"], name="again")
    monkeypatch.setattr("nearfar.flows.runtime.cluster.local_cluster", lambda size: pytest.fail("it started"))
    assert [one["reused"] for one in compare(data, ["pca", "isomap"], name="again", workers=1).results] == [
        True
    ] * 2


def test_a_missing_package_is_found_before_any_source_is_read(compare, tmp_path, monkeypatch):
    monkeypatch.setattr("nearfar.dr_tasks.encoders.encoder.HOG_PACKAGES", {"absent": "absent-package"})
    with pytest.raises(nearfar.BadInput, match="absent-package"):
        compare("digits", "pca", sweep={"encoder": ["pixels", "hog"]})
    assert not (tmp_path / "store").exists()
