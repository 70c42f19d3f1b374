import httpx
import pytest
from commands import until

from nearfar.flows.runtime import progress
from nearfar.flows.runtime.prefect_server import prefect_server
from nearfar.flows.runtime.progress import Bar, Progress


@pytest.fixture
def at(monkeypatch):
    """Sets the clock of the bars."""

    class Clock:
        now = 0

        def monotonic(self):
            return self.now

    monkeypatch.setattr(progress, "time", clock := Clock())
    return lambda seconds: setattr(clock, "now", seconds)


def test_the_time_left_follows_the_recent_rate_and_not_the_blocks_that_were_kept(at):
    bar = Bar()
    bar.start(1000, "ranks")
    at(1)
    bar.advance(500)
    for second in range(3, 202, 2):
        at(second)
        bar.advance(1)
    assert bar.status() == "ranks 600/1000, 2.0 s each, 13 min 20 s left"


def test_a_fits_own_count_is_shown_in_place_of_the_blocks_of_its_rounds(at):
    bar = Bar()
    for done in range(3):
        at(900 * done)
        bar.count(done, 10)
        bar.start(16, "round")
        bar.advance(5)
    assert bar.status() == "step 2/10, 900.0 s each, 2 h left"
    bar.count(10, 10)
    bar.start(4, "placing")
    assert bar.status() == "placing 0/4"


def test_a_long_stage_reports_in_the_log_and_in_prefect(cluster, at, monkeypatch, capsys):
    from prefect import flow, runtime

    monkeypatch.setattr(progress, "REPORT_EVERY", 0.1)
    text = "graph: cells 10/40, 2.0/s, 15 s left (after 5 s)"

    with (
        prefect_server() as server,
        server.connected(),
        httpx.Client(base_url=server.url, trust_env=False) as api,
    ):

        def shown(path, field, run):
            found = api.post(f"/{path}/filter", json={path: {"flow_run_id": {"any_": [run]}}}).json()
            return [one[field] for one in found]

        @flow
        def long():
            with Progress(shown=True).bar("graph") as bar:
                bar.start(40, "cells")
                at(5)
                bar.advance(10)
                until(lambda: shown("artifacts", "description", runtime.flow_run.id) == [text])
                assert shown("artifacts", "data", runtime.flow_run.id) == [25]
            return runtime.flow_run.id

        run = long()
        server.settle()
        assert shown("artifacts", "data", run) == [100]
        assert text in shown("logs", "message", run)
    assert f"  {text}\n" in capsys.readouterr().err
