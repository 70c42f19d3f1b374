"""Findings as a user meets them: in a run, its report, the commands and their files."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from commands import until
from PIL import Image
from sklearn.datasets import load_digits

import nearfar
from nearfar.cli import computing, reading
from nearfar.errors import BadInput
from nearfar.storage.core import upkeep
from nearfar.stored import Run

X, Y = (values[np.random.default_rng(0).permutation(1797)] for values in load_digits(return_X_y=True))
USUAL, FOURS = X[Y != 4], X[Y == 4]


def command(which, run, *words):
    """What a command prints."""
    words = [*map(str, words), "--store", run.store.files.url]
    return CliRunner().invoke(which, words, catch_exceptions=False).stdout


def codes(notes):
    return [note.code for note in notes]


def table(path):
    """Item 8 has a wrong label, 300 copies 0 in another split with another label, and 301 is noise."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(np.vstack([X[:300], X[0] + rng.normal(0, 0.1, 64), rng.uniform(0, 16, 64)]))
    labels = [f"c{(label + 5 * (at in (8, 300))) % 10}" for at, label in enumerate([*Y[:300], Y[0], 1])]
    own = {"id": [f"item{at}" for at in range(302)], "label": labels, "split": ["train"] * 300 + ["test"] * 2}
    frame.add_prefix("pixel").assign(**own, group="=1+1").to_parquet(path)
    return path


def test_suspects_are_stored_reused_listed_exported_and_reported(compare, tmp_path):
    run = compare(table(tmp_path / "table.parquet"), ["pca", "random"], label="label")
    found = run.findings()
    assert list(found) == ["label", "label_doubt", "suggested_label", "copy_of", "strangeness", "flags"]
    assert (found["suggested_label"]["item8"], found["flags"]["item8"]) == (f"c{Y[8]}", "label")
    assert found["copy_of"].dropna().to_dict() == {"item300": "item0"}
    assert "copy copy_across_labels copy_across_splits" in found["flags"]["item0"]
    assert found["strangeness"].idxmax() == "item301"
    assert "1 set of possible near-copies (2 items, 1 across labels, 1 across splits)" in command(
        reading.show, run
    )
    assert "item0, item300" in command(reading.findings, run)
    listed = json.loads(command(reading.findings, run, "--json"))["sources"][0]
    assert [one["id"] for one in listed["strange"]][:1] == ["item301"]
    page = Path(run.report).read_text()
    assert "item0, item300 (across labels and splits)" in page and 'data-part="labels"' in page

    command(reading.findings, run, "-o", tmp_path / "all.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "all.parquet").set_index("id"), found)
    command(reading.findings, run, "--flagged", "-o", tmp_path / "flagged.csv")
    assert pd.read_csv(tmp_path / "flagged.csv")["id"].tolist() == found.index[found["flags"] != ""].tolist()

    assert list(run.items("pca")) == ["label", "dim1", "dim2", "rnx_auc"]
    details = run.items("pca", details=True)
    assert list(details)[3:8] == ["split", "group_", "rnx_auc", "group", "new"]
    command(reading.export, run, run.id, "--all", "--details", "-o", tmp_path / "maps.csv")
    maps = pd.read_csv(tmp_path / "maps.csv")
    assert list(maps) == ["map", "id", *details] and set(maps["group_"]) == {"'=1+1"}
    np.testing.assert_allclose(maps[maps["map"] == "random"][["dim1", "dim2"]], run.coordinates("random"))
    for name, read in (("rows.parquet", pd.read_parquet), ("rows.csv", pd.read_csv)):
        command(reading.export, run, run.id, "--data", "--vectors", "-o", tmp_path / name)
        vector = read(tmp_path / name)["vector"][3]
        np.testing.assert_array_equal(json.loads(vector) if isinstance(vector, str) else vector, X[3])
    with pytest.raises(BadInput, match="numbers alone"):
        command(reading.export, run, run.id, "-m", "pca", "--details", "-o", tmp_path / "map.npy")

    # A run without stored findings, such as a large study's, computes the same ones when it is asked.
    bare = run.record.model_copy(deep=True)
    bare.sources[0].findings = bare.results[0].borders = None
    pd.testing.assert_frame_equal(Run(run.store, bare).items("pca", details=True), details)
    again = compare(tmp_path / "table.parquet", ["pca", "random"], label="label")
    assert {stage.stage for stage in again.record.stages if stage.reused} >= {"findings", "borders"}
    assert upkeep.verify(run.store)[1] == []


def test_a_map_that_tears_a_gaussian_into_islands_gets_a_warning(compare):
    x = np.random.default_rng(0).normal(size=(400, 5))
    torn = 4 * np.round(x[:, :2].clip(-1, 1)) + x[:, :2]
    run = compare(x, "pca", embeddings={"torn": torn})
    assert [note.fields["about"] for note in run.warnings if note.code == "false-gaps"] == [["torn"]]
    assert list(run.borders("torn")) == ["a", "b", "z", "real"] and not run.borders("torn")["real"].any()
    assert run.borders("pca").empty and run.overlaps("pca").empty
    page = Path(run.report).read_text()
    assert "seems to support 1 of the" in page and "False gaps and overlaps on torn" in page


def test_a_failure_in_the_findings_loses_no_map(compare, monkeypatch):
    def broken(*_):
        raise ValueError("broken")

    monkeypatch.setattr("nearfar.dr_tasks.findings.suspects.find_suspects", broken)
    monkeypatch.setattr("nearfar.dr_tasks.findings.borders.find_borders", broken)
    run = compare(X[:60], "pca")
    assert (run.status, codes(run.warnings)) == ("done", ["stage-failed"] * 2)
    assert run.coordinates().shape == (60, 2) and run.report


def events_of(run):
    import httpx

    asked = {"filter": {"event": {"prefix": ["nearfar."]}}}
    events = httpx.post(f"{os.environ['PREFECT_API_URL']}/events/filter", json=asked).json()["events"]
    return sorted(one["event"] for one in events if one["payload"]["run"] == run.id)


def test_a_new_class_is_drift_which_breaks_a_ceiling_and_emits_events(compare):
    study = {"name": "nightly", "ceilings": {"novel": 0.1, "movement": 0.9}}
    rows = np.vstack([USUAL[:400], FOURS[:60]])
    first, second, third = (compare(rows[:count], "pca", **study) for count in (300, 400, 460))
    assert (first.status, second.status, third.status) == ("done", "done", "failed")
    assert not second.record.sources[0].drift["drifted"] and "drift" not in codes(second.warnings)
    assert "above its ceiling of 0.1" in third.record.reason and "drift" in codes(third.warnings)
    items, result = third.items(details=True), third.results[0]
    assert items["new"].tolist() == [False] * 400 + [True] * 60
    assert result["new_scores"]["rnx_auc"] == pytest.approx(items["rnx_auc"][400:].mean())
    assert "New items on pca" in Path(third.report).read_text()

    found = json.loads(command(reading.diff, third, second.id, "last", "--json"))
    assert found["drift"] == third.record.sources[0].drift and found["drift"]["drifted"]
    assert found["drift"]["novel"] == items["flags"][400:].str.contains("novel").mean() > 0.8
    assert found["results"][0]["movement"] == result["movement"] > 0
    assert "seem to differ" in command(reading.diff, third, second.id, third.id)
    with pytest.raises(BadInput, match="compared with itself"):
        command(reading.diff, third, third.id, "last")
    assert "compared with itself" in command(reading.diff, third, third.id, third.id)
    until(lambda: events_of(third) == ["nearfar.bound.broken", "nearfar.drift.detected"], 120)
    assert events_of(second) == []


def test_other_data_under_the_same_ids_is_compared_with_the_data_that_it_replaced(compare):
    study = {"name": "window", "ceilings": {"movement": 0.01}, "preprocess": ["z"]}
    _, run = (compare(rows, "pca", **study) for rows in (USUAL[:150], FOURS[:150]))
    assert run.record.sources[0].drift["drifted"] and "movement is" in run.record.reason
    with pytest.raises(BadInput, match="needs a `name`"):
        compare(USUAL[:150], "pca", ceilings={"novel": 0.1})


def test_a_file_that_moved_to_another_folder_is_relabelled(compare, tmp_path):
    for at, row in enumerate(X[:30]):
        (folder := tmp_path / "pictures" / "ab"[at % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray((15 * row).astype(np.uint8).reshape(8, 8)).save(folder / f"{at}.png")
    before = compare(tmp_path / "pictures", "pca")
    shutil.move(tmp_path / "pictures/a/4.png", tmp_path / "pictures/b/4.png")
    found = json.loads(
        command(reading.diff, compare(tmp_path / "pictures", "pca"), before.id, "last", "--json")
    )
    assert found["data"][0]["examples"] == {"relabelled": ["b/4.png"], "moved": ["b/4.png"]}
    assert (found["drift"], found["results"][0]["shared_items"]) == (None, 30)


def test_place_gives_strangeness_and_warns_when_many_items_lie_outside(compare, tmp_path):
    run, noise = compare(X[:300], "pca"), np.random.default_rng(0).uniform(0, 16, (20, 64))
    np.save(tmp_path / "usual.npy", X[300:400])
    words = run.id, tmp_path / "usual.npy", "-o", tmp_path / "placed.csv"
    assert json.loads(command(computing.place, run, *words, "--details", "--json"))["warnings"] == []
    usual = pd.read_csv(tmp_path / "placed.csv")
    assert list(usual) == ["id", "dim1", "dim2", "strangeness"]
    with pytest.warns(UserWarning, match="20 of the 20 items seem to lie outside"):
        assert run.place(noise, details=True)["strangeness"].min() > usual["strangeness"].max()


def test_spaces_of_the_same_items_are_ranked_and_their_map_scores_are_not_charted(compare, tmp_path):
    np.save(
        tmp_path / "rows.npy", np.column_stack([X[:150], np.random.default_rng(0).normal(0, 300, (150, 3))])
    )
    source = {"path": tmp_path / "rows.npy", "sweep": {"preprocess": [[], ["z"]]}}
    run = compare(source["path"], "pca", label=Y[:150], sweep=source["sweep"])
    (ranking,) = run.record.spaces
    assert ranking.sources[0].endswith("=z") and ranking.behind[1][0] > 0 and ranking.agreement[0][1] < 0.3
    accuracies = {one.source: one.scores["data_label_accuracy"] for one in run.record.results}
    assert ranking.accuracy == pytest.approx([accuracies[name] for name in ranking.sources])
    page = Path(run.report).read_text()
    assert "seems to suit the labels best" in page and '"variable": "preprocess"' not in page
    assert "Which space" in command(reading.show, run)
    assert nearfar.open_store(run.store.files.url).run().findings()["source"].nunique() == 2
