"""nearfar's tasks in a user's own flow, on a real Prefect server and a real Dask cluster."""

import contextvars
import dataclasses
import errno
import json
import re
from pathlib import Path

import dask.array
import numpy as np
import pytest
from commands import until
from distributed import Client
from prefect import flow, get_client, runtime, task
from sklearn.datasets import load_digits

import nearfar
from nearfar import tasks
from nearfar.errors import StoreError
from nearfar.flows import pipeline
from nearfar.flows.session import SESSION, setting
from nearfar.flows.stages import walk
from nearfar.flows.stages.stage import Cost, Stage, Step, map_step
from nearfar.storage.core import upkeep
from nearfar.storage.core.store import Store, make_ref

X, LABELS = (part[:120] for part in load_digits(return_X_y=True))
NOISY = X + np.random.default_rng(0).normal(size=X.shape)
METHODS = ["pca", "sammon", "tsne:perplexity=8"]


@pytest.fixture
def store(shared, tmp_path):
    with nearfar.session(store=tmp_path / "store"):
        yield tmp_path / "store"


def test_a_flow_of_tasks_gives_the_keys_and_scores_of_compare_and_each_reuses_the_other(store, tmp_path):
    @flow
    def own():
        space = tasks.encode(tasks.ingest(NOISY, label=LABELS), preprocess="centre", metric="cosine")
        graph = tasks.neighbours.submit(space, k=15)
        scored = tasks.assess(space, tasks.reduce.map(space, METHODS))
        return graph.result(), scored, tasks.report(scored)

    options = {"label": LABELS, "preprocess": "centre", "metric": "cosine"}
    graph, scored, ours = own()
    apart = nearfar.compare(NOISY, METHODS, store=tmp_path / "apart", **options)
    for one, other in zip(ours.results, apart.results, strict=True):
        assert one | {"seconds": 0} == other | {"seconds": 0}
    assert [one.scores for one in scored] == [one["scores"] for one in apart.results]
    assert (ours.record.sources, graph.key) == (apart.record.sources, apart.record.sources[0].graph)
    assert (ours.status, Path(ours.report).is_file()) == ("done", True)
    np.testing.assert_array_equal(ours.place(NOISY[:3], "pca"), apart.place(NOISY[:3], "pca"))

    after = nearfar.compare(NOISY, [*METHODS, "som"], **options)
    assert [one["reused"] for one in after.results] == [True, True, True, False]
    assert tasks.reduce(graph, "som").result.reused


def test_the_example_in_the_docs_runs(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs/tasks.md").read_text()
    names = {"__name__": "example"}
    (tmp_path / "example.py").write_text(code := re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    exec(compile(code, tmp_path / "example.py", "exec"), names)
    run = nearfar.open_store("maps").run()
    assert (run.status, run.scores.index.tolist()) == ("done", ["pca", "tsne", "tsne-x"])
    assert run.scores["rnx_auc"].idxmax() == "tsne"


def test_references_are_frozen_and_survive_json(store):
    space = tasks.encode(tasks.ingest(X, ids=[f"d{n}" for n in range(120)]))
    made = tasks.reduce(space, "tsne:perplexity=5")
    with pytest.raises(dataclasses.FrozenInstanceError):
        made.key = "other"
    space, again = (tasks.Reference.from_json(json.loads(json.dumps(one.to_json()))) for one in (space, made))
    assert (again, again.key.partition("/")[0]) == (made, "embeddings")
    run = tasks.report(tasks.assess(space, [again]))
    np.testing.assert_array_equal(run.coordinates(), made.coordinates())
    assert run.items().index[:2].tolist() == ["d0", "d1"]


def test_maps_and_spaces_that_share_a_name_are_told_apart_in_the_run(store):
    bank = tasks.ingest(NOISY)
    spaces = [tasks.encode(bank), tasks.encode(bank, metric="manhattan")]
    maps = [tasks.reduce(spaces[0], f"isomap:k={k}") for k in (8, 9)]
    run = tasks.report(
        [tasks.assess(spaces[0], maps), tasks.assess(spaces[1], [tasks.reduce(spaces[1], "cmds")])]
    )
    assert run.scores.index.tolist() == ["array-1/isomap:k=8", "array-1/isomap:k=9", "array-2/cmds"]
    assert [one.get("metric") for one in run.record.asked["sources"]] == [None, "manhattan"]


def test_a_map_is_polished_under_the_key_that_compare_gives_it(store):
    space = tasks.encode(tasks.ingest(X))
    polished = tasks.reduce(space, "rankfit:iterations=10", polish=tasks.reduce(space, "pca"))
    result = nearfar.compare(X, ["rankfit:iterations=10,polish=pca", "pca"]).results[0]
    assert (result["embedding"], result["reused"]) == (polished.key, True)


def test_gc_spares_what_an_open_session_has_made(shared, tmp_path):
    with nearfar.session(store=tmp_path):
        made = tasks.reduce(tasks.encode(tasks.ingest(X)), "pca")
        assert upkeep.collect(Store.open(tmp_path)).artifacts == []
    assert made.key in upkeep.collect(Store.open(tmp_path)).artifacts


@pytest.mark.parametrize(("cause", "tries"), [(errno.ETIMEDOUT, 2), (errno.ENOSPC, 1)])
def test_a_passing_fault_of_the_store_is_retried_and_a_lasting_one_is_not(store, monkeypatch, cause, tries):
    calls, real = [], pipeline.ingest

    def failing_once(*given):
        calls.append(given)
        if len(calls) == 1:
            raise StoreError("Cannot write.") from OSError(cause, "on purpose")
        return real(*given)

    monkeypatch.setattr(pipeline, "ingest", failing_once)
    state = tasks.ingest.with_options(retry_delay_seconds=0)(X, return_state=True)
    assert (len(calls), state.is_completed()) == (tries, tries == 2)


def test_prefect_shows_the_tasks_tags_and_logs_and_a_users_task_between_them(store):
    @task
    def flipped(made):
        return -made.coordinates()

    @flow
    def own():
        space = tasks.encode(tasks.ingest(X))
        made = tasks.reduce(space, "pca")
        return runtime.flow_run.id, made, tasks.assess(space, [made, tasks.adopt(space, flipped(made))])

    flow_run, made, (first, second) = own()
    assert (second.name, second.scores) == ("given", pytest.approx(first.scores))
    with get_client(sync_client=True) as client:

        def listed(kind, query):
            return client.request("POST", f"/{kind}/filter", json=query).json()

        of_run = {"flow_runs": {"id": {"any_": [flow_run]}}, "task_runs": {"name": {"any_": ["pca"]}}}
        assert sorted(until(lambda: listed("task_runs", of_run))[0]["tags"]) == ["nearfar", "nearfar-reduce"]
        logs = {"logs": {"flow_run_id": {"any_": [flow_run]}}}
        until(lambda: any(f"{made.key}: built in" in one["message"] for one in listed("logs", logs)))


def test_a_users_client_serves_a_dask_array_and_is_left_running(shared, cluster, tmp_path):
    with Client(cluster, set_as_default=False) as client:
        run = nearfar.compare(dask.array.from_array(X, (50, -1)), "pca", scheduler=client, store=tmp_path)
        assert client.submit(abs, -1).result() == 1
    np.testing.assert_allclose(run.coordinates(), nearfar.embed(X, "pca"), atol=1e-6)


def test_a_task_needs_an_open_session(shared, tmp_path):
    with nearfar.session(store=tmp_path):
        inside = contextvars.copy_context()
    with pytest.raises(nearfar.BadInput, match="session has ended"):
        inside.run(tasks.ingest, X)
    with setting(SESSION, None), pytest.raises(nearfar.BadInput, match=r"inside `with nearfar\.session"):
        tasks.ingest(X)


def test_mistakes_are_named(store, tmp_path):
    bank = tasks.ingest(X)
    space = tasks.encode(bank)
    mistakes = {
        "Did you mean 'limit'": lambda: tasks.ingest(X, limt=5),
        "Did you mean 'metric'": lambda: tasks.encode(bank, metrik="cosine"),
        "is a bank": lambda: tasks.reduce(bank, "pca"),
        "perplexity=999 is too large": lambda: tasks.reduce(space, "tsne:perplexity=999"),
        "fits one map": lambda: tasks.reduce(space, "all"),
        "is not a map of": lambda: tasks.assess(space, [space]),
        "not a map of spaces/": lambda: tasks.reduce(space, "rankfit", polish=bank),
        "what `assess` gives": lambda: tasks.report([tasks.reduce(space, "pca")]),
    }
    for message, call in mistakes.items():
        with pytest.raises(nearfar.BadInput, match=message):
            call()
    with nearfar.session(store=tmp_path / "other"), pytest.raises(nearfar.BadInput, match="is in the store"):
        tasks.neighbours(space)


def test_a_new_stage_is_one_record_that_both_the_run_and_the_dry_run_take(store, monkeypatch):
    from nearfar.flows.planning.dry_run import dry_run
    from nearfar.flows.study.model import Study

    def build(draft, inputs, executor):
        return {"width": float(np.ptp(inputs["map"].read("coordinates")))}

    def steps(plan):
        return [Step("width", needs={"map": map_step(name)}, map=name) for name in plan.names]

    stage = Stage(
        "width",
        steps,
        lambda inputs: make_ref("profiles", ["width", inputs["map"].content]),
        lambda plan, step: Cost(),
        build,
        record=lambda found, result: setattr(result, "width", found.attrs["width"]),
    )
    monkeypatch.setattr(walk, "STAGES", (*walk.STAGES, stage))
    run = nearfar.compare("sphere:n=40", "pca")
    assert run.results[0]["width"] == np.ptp(run.coordinates())
    assert upkeep.collect(run.store).artifacts == []
    plan = dry_run(Study(sources=[{"path": "sphere:n=40"}], methods=["pca", "cmds"], store=store))
    actions = {one["task"]: one["action"] for one in plan["sources"][0]["tasks"]}
    assert (actions["pca width"], actions["cmds width"]) == ("reuse", "compute")
