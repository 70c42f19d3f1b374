import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from commands import nearfar as in_a_process

from nearfar.cli import main

HEAVY = ("numpy", "scipy", "numba", "sklearn", "pandas", "zarr", "dask", "distributed", "prefect", "jax")


def imported(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules)"
    return set(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split())


def test_help_imports_no_heavy_library():
    modules = imported("from nearfar.cli.main import nearfar; nearfar(['compare', '--help'])")
    assert "nearfar.cli.computing" in modules
    assert modules.isdisjoint(HEAVY)


def test_embed_and_assess_import_no_orchestration():
    modules = imported(
        "import nearfar as n; x = [[0], [1], [3], [9]]; n.assess(x, n.embed(x, 'pca', 1)); import this"
    )
    assert "this" in modules
    assert modules.isdisjoint({"prefect", "distributed", "zarr", "jax"})


@pytest.fixture
def nearfar(folder, shared, monkeypatch, capsys):
    """The command, in the user's folder, but in this process and in the shared session."""
    monkeypatch.chdir(folder)
    monkeypatch.setattr(main, "signal", Mock())
    monkeypatch.setattr(main, "os", Mock(_exit=sys.exit))

    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["nearfar", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main.main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    return run


@pytest.fixture
def nearfar_json(nearfar):
    return lambda *words, **options: json.loads(nearfar(*words, "--json", **options).out)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A user's folder, with a table, a method of their own, and one finished run on servers of its own."""
    path = tmp_path_factory.mktemp("user")
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=list("abc"))
    table.index, table["kind"] = [f"item {n}" for n in range(39)] + ["=1+1"], ["x", "[red]y"] * 20
    table.to_csv(path / "table.csv")
    (path / "theirs.py").write_text("def first(x, dims, gain=1):\n    return gain * x[:, :dims]\n")
    env = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    words = [
        "compare",
        "table.csv",
        "--label",
        "kind",
        "-m",
        "pca",
        "-m",
        "mine=theirs:first:gain=2",
        "-m",
        "tsne",
        "--seed",
        "0",
        "--seed",
        "1",
    ]
    done = in_a_process(*words, cwd=path, env=env)
    (path / "printed.txt").write_text(done.stderr + done.stdout)
    return path


def test_a_person_sees_the_stages_a_ranked_table_and_the_report_and_no_logs(folder, nearfar_json):
    printed, shown = (folder / "printed.txt").read_text(), nearfar_json("show", "last")
    ranked = sorted(shown["results"], key=lambda one: -one["scores"]["rnx_auc"])
    table = printed.partition("R_NX area")[2]
    assert [line.split()[0] for line in table.splitlines()[2:7]] == [one["name"] for one in ranked]
    assert printed.endswith(f"Report: {shown['report']}\n")
    assert Path(shown["report"]).is_file()
    assert not any(word in printed.lower() for word in ("prefect", "distributed", "flow run", "info"))
    assert (shown["items"], shown["features"]) == (40, 3)
    assert any("perplexity lowered" in warning for warning in shown["warnings"])


def test_an_exported_map_keeps_text_as_text_and_comes_back_as_an_embedding(folder, nearfar, nearfar_json):
    for suffix in ("csv", "npy", "parquet"):
        nearfar("export", "last", "-m", "pca", "-o", f"map.{suffix}")
    rows = list(csv.reader((folder / "map.csv").read_text().splitlines()))
    assert (rows[0], rows[-1][:2]) == (["id", "label", "dim1", "dim2"], ["'=1+1", "[red]y"])
    np.testing.assert_array_equal(
        pd.read_parquet(folder / "map.parquet").iloc[:, 2:], np.load(folder / "map.npy")
    )
    pd.DataFrame(rows[:0:-1], columns=rows[0]).to_csv(folder / "shuffled.csv", index=False)
    words = ["compare", "table.csv", "-m", "pca", "--embedding", "again=shuffled.csv", "--store", "other"]
    ours, theirs = nearfar_json(*words)["results"]
    assert theirs["scores"] == pytest.approx(ours["scores"])


def test_placing_the_fitted_items_gives_the_map(folder, nearfar):
    in_a_process("place", "last", "table.csv", "-m", "mine:seed=1", "-o", "placed.npy", cwd=folder)
    nearfar("export", "last", "--data", "-o", "rows.npy")
    np.testing.assert_allclose(np.load(folder / "placed.npy"), 2 * np.load(folder / "rows.npy")[:, :2])


def test_a_dry_run_tells_what_is_reused_and_changes_nothing(folder, nearfar_json):
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    for store, reused in (("nearfar-store", "reuse"), ("absent", "compute")):
        words = [
            "compare",
            "table.csv",
            "--label",
            "kind",
            "-m",
            "pca",
            "-m",
            "mds",
            "--dry-run",
            "--store",
            store,
        ]
        actions = {one["task"]: one["action"] for one in nearfar_json(*words)["sources"][0]["tasks"]}
        assert [actions[task] for task in ("bank", "pca", "mds")] == [reused, reused, "compute"]
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


def test_a_study_file_runs_its_sweeps_on_each_source_and_a_refusal_exits_with_1(folder, nearfar_json):
    sources = '[[sources]]\npath="table.csv"\n[[sources]]\npath="sphere:n=60"\nname="ball"\n'
    (folder / "s.toml").write_text(
        f'store="studies"\n{sources}[[methods]]\nmethod="tsne"\nsweep={{perplexity=[5, 50]}}'
    )
    found = nearfar_json("run", folder / "s.toml", status=1)
    assert [(one["name"], one["status"]) for one in found["results"]][:3] == [
        ("table.csv/tsne:perplexity=5", "done"),
        ("table.csv/tsne:perplexity=50", "refused"),
        ("ball/tsne:perplexity=5", "done"),
    ]


def test_each_stage_runs_alone_and_its_bank_is_a_source(folder, nearfar_json):
    where = ["--store", folder / "stages"]
    bank = nearfar_json("ingest", folder / "table.csv", *where)["bank"]
    graph = nearfar_json("neighbours", bank, "-k", 20, *where)
    assert (graph["bank"], graph["k"], graph["recall"]) == (bank, 32, 1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("compare table.csv -m tnse", "Did you mean 'tsne'"),
        ("compare absent.csv", "absent.csv"),
        ("compare table.csv --limit 0", "limit"),
        ("export last -m tsne -o x.npy", "tsne:seed=0, tsne:seed=1"),
        ("export last -m pca -o x.txt", ".npy"),
        ("show nothing", "no run 'nothing'"),
        ("runs --store absent", "no nearfar store"),
    ],
)
def test_bad_input_exits_with_2_and_a_short_message(nearfar, words, message):
    done = nearfar(*words.split(), "--json", status=2)
    assert (message in done.err, done.out) == (True, "")
