"""Writing pages from the store, and the `report` command."""

import pickle
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
from commands import nearfar, nearfar_json

from nearfar.dr_tasks.executor import Threads
from nearfar.report.drawing import sprites
from nearfar.report.html import room
from nearfar.report.html.pages import report_page
from nearfar.report.text.provenance import study_file
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.segments import in_line
from nearfar.storage.core.store import Store

AGAIN = """
import sys
from nearfar.report.html.pages import write_report
from nearfar.storage.core.runs import find_run
from nearfar.storage.core.store import Store
store = Store.open(sys.argv[1])
write_report(store, find_run(store, sys.argv[2]))
print(*sys.modules)
"""


def test_a_repeat_gives_the_same_page_without_reading_an_array_or_importing_a_plotter(pictured, tmp_path):
    copy = shutil.copytree(pictured.store.files.url, tmp_path / "store")
    for kind in ("segments", "embeddings", "graphs", "distances"):
        shutil.rmtree(copy / kind)
    (page := copy / "runs" / pictured.id / "report.html").unlink()
    loaded = subprocess.check_output([sys.executable, "-c", AGAIN, copy, pictured.id], text=True).split()
    assert not {"matplotlib", "plotly", "pandas", "scipy.spatial"} & set(loaded)
    first = Path(pictured.report).read_text("utf-8").replace(pictured.store.files.url, str(copy))
    assert page.read_text("utf-8").partition('id="provenance"')[0] == first.partition('id="provenance"')[0]


def test_columns_that_do_not_fit_are_named_and_the_labels_always_stay(tabled, monkeypatch, tmp_path):
    monkeypatch.setattr(room, "COLUMN_BYTES", 150 * 8)
    copy = shutil.copytree(tabled.store.files.url, tmp_path / "store", ignore=shutil.ignore_patterns("notes"))
    page = report_page(Store.open(copy), tabled.record)
    assert "sepal length (cm), sepal width (cm)" in page.partition("The page has no room for: ")[2][:300]
    assert '"=1+1"' in page


def test_a_run_made_in_python_is_repeated_by_the_study_file_in_its_provenance(tabled):
    methods = [{"method": "som", "params": {"a b": 'x"\\\n'}, "sweep": {"rate": [0.1, 1e-9]}}]
    for study in (tabled.record.study, tabled.record.study | {"methods": methods, "exact": True}):
        assert tomllib.loads(study_file(study)) == study
    assert "nearfar run study.toml" in Path(tabled.report).read_text("utf-8")


def test_the_command_compares_runs_and_refuses_what_it_cannot_do(pictured, tabled, store, tmp_path):
    found = nearfar_json("report", pictured.id, tabled.id, "--store", store, cwd=tmp_path)
    assert found == {"report": str(tmp_path / "nearfar-runs.html")}
    assert "2 runs compared" in Path(found["report"]).read_text("utf-8")
    for words, message in [
        (["-o", tmp_path / "no" / "page.html"], "Cannot write the report"),
        (["--source", "digit"], "Did you mean 'digits'"),
    ]:
        assert message in nearfar("report", pictured.id, *words, "--store", store, status=2).stderr


def test_the_workers_make_the_same_thumbnails_of_a_sample_as_the_driver(pictured, monkeypatch):
    monkeypatch.setattr(sprites, "ACROSS", 10)
    bank, items, sent = Bank.open(pictured.store, pictured.record.sources[0].bank), np.arange(0, 600, 2), []

    def on_workers(function, blocks, *shared):
        sent.extend(blocks)
        return Threads(2).map(function, blocks, *pickle.loads(pickle.dumps(shared)))

    assert sprites.sheets(bank, items, 10**6, on_workers) == sprites.sheets(bank, items, 10**6, in_line)
    assert np.array_equal(np.concatenate(sent), items)
