"""The approximate graph and the sampled scores, through Dask and the store."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.neighbors import kneighbors_graph

import nearfar
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.neighbours.search import neighbour_graph
from nearfar.dr_tasks.quality import assessment
from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.stages.graph import open_graph


def test_the_approximate_graph_on_dask_is_that_of_one_thread(compare):
    rows = load_digits().data.astype(np.uint8)
    run = compare(rows, methods=["pca"], search="cells")
    stored = run.store.get(run.record.sources[0].graph)
    graph, expected = open_graph(stored, 15), neighbour_graph(Space(rows), 15, Threads(1), "cells")
    assert graph.recall == expected.recall
    np.testing.assert_array_equal(graph.read(slice(None)), expected.read(slice(None)))
    assert "approximate-graph" in [note.code for note in run.record.sources[0].notes]
    assert not [path for path in Path(run.store.files.url).glob("work/parts/**/*") if path.is_file()]


def test_sampled_scores_on_dask_are_those_of_threads(compare, monkeypatch):
    monkeypatch.setattr(assessment, "EXACT_UP_TO", 1000)
    monkeypatch.setattr(assessment, "QUERIES", 600)
    rows = load_digits().data
    run = compare(rows, methods=["pca"])
    expected = nearfar.assess(rows, run.coordinates("pca"))
    assert "rnx_auc" in expected.intervals
    assert run.record.results[0].scores == pytest.approx(expected.scores, abs=1e-12)


def test_a_neighbour_graph_made_elsewhere_is_stored_as_it_is_and_takes_new_items(compare):
    rows = load_digits().data[:320] + np.random.default_rng(0).normal(size=(320, 64))
    rows[1] = rows[0]
    matrix = kneighbors_graph(rows[:300], 15, mode="distance")
    run = compare(matrix, methods=["cmds"], input="neighbours")
    source = run.record.sources[0]
    np.testing.assert_array_equal(run.store.get(source.graph).read("distances").ravel(), matrix.data)
    assert "given-graph" in [note.code for note in source.notes]
    placed = run.place(kneighbors_graph(rows, 15, mode="distance"), "cmds")
    assert placed.shape == (320, 2)
    np.testing.assert_array_equal(placed[2:300], run.coordinates("cmds")[2:])
