"""What the pages say of awkward data: ties, exact values, copies, long names and maps that were not made."""

import json
from contextlib import ExitStack
from itertools import combinations
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from browsing import atlas, calm, cards, choose, downloaded, find, part, served, site_of
from playwright.sync_api import expect

import nearfar
from nearfar.report.html.pages import save_page

SHARED = "survey of the northern coast, spring campaign"
KINDS = [f"{SHARED}, {place} of the harbour wall, at low tide" for place in ("east", "west")]
COLUMNS = {
    "price": np.arange(120) + 12345.67,
    "serial": np.arange(120) + 2**60 + 1,
    "weight": (np.arange(120) / 10 + 0.05).astype(np.float32),
    "fresh": np.arange(120) % 2 == 1,
    "day": pd.date_range("2024-01-01", periods=120),
    "label": ["mine"] * 120,
}


@pytest.fixture(scope="module")
def noisy(cluster, store, tmp_path_factory):
    """Noise with 87% of one class: 25 pairs of copies, one far item, and columns of all types."""
    vectors = np.random.default_rng(0).normal(size=(120, 60))
    vectors[25:50], vectors[119] = vectors[:25], 30
    ids = [f"archive/{SHARED}/item {at}/original scan.tif" for at in range(120)]
    kinds = np.where(np.arange(120) % 15 < 13, *KINDS)
    path = tmp_path_factory.mktemp("noise") / "noise.parquet"
    pd.DataFrame({"id": ids, "kind": kinds, "vector": list(vectors), **COLUMNS}).to_parquet(path)
    return nearfar.compare(
        path, ["pca", "som"], variable="vector", label="kind", store=store, scheduler=cluster
    )


@pytest.fixture(scope="module")
def linked(cluster, store, tmp_path_factory):
    """A hub with 40 leaves, which a map puts in a row, the last leaf nearest; and two nodes apart."""
    graph = nx.star_graph(40)
    graph.add_edge(41, 42)
    nx.write_edgelist(graph, path := tmp_path_factory.mktemp("graph") / "star.txt", data=False)
    row = np.column_stack([[41, *range(1, 41), 100, 101], np.zeros(43)])
    return nearfar.compare(
        path, ["cmds"], input="graph", embeddings={"row": row}, store=store, scheduler=cluster
    )


@pytest.fixture(params=["report", "tiles"])
def viewing(request, visit):
    """Opens a run's atlas, in its report or from tiles."""
    with ExitStack() as stack:

        def opened(run):
            where = run.report if request.param == "report" else stack.enter_context(served(site_of(run)))
            page = stack.enter_context(visit(where))
            atlas(page)
            return page

        yield opened


def test_an_item_as_near_as_a_true_neighbour_is_no_false_one_and_an_unreached_one_no_true(viewing, linked):
    page = viewing(linked)
    choose(page, "map", "row")
    find(page, "0")
    expect(part(page, "keeps")).to_contain_text(
        "row keeps 10 of its 10 nearest neighbours, counting 10 exactly"
    )
    assert cards(page, "falseStrip") == []
    find(page, "41")
    expect(part(page, "keeps")).to_contain_text("to only 1 other item. row keeps 1 of its 1")
    assert (cards(page, "trueStrip"), len(cards(page, "falseStrip"))) == (["42"], 9)


def test_values_come_back_unchanged_and_long_names_stay_apart(viewing, noisy):
    page, wanted = viewing(noisy), pd.DataFrame(COLUMNS).astype(str).rename(columns={"label": "label (2)"})
    keys = page.locator(".viewer .legend button")
    assert ["east" in keys.nth(0).inner_text(), "west" in keys.nth(1).inner_text()] == [True, True]
    names = part(page, "worst").locator("b").all_inner_texts()
    assert len(set(names)) == 15 and max(map(len, names)) <= 40

    find(page, "archive")
    header, rows = downloaded(page)
    assert len(set(header)) == len(header)
    assert pd.DataFrame(rows)[wanted.columns].to_dict("list") == wanted.to_dict("list")
    find(page, "item 0/")
    expect(part(page, "itemColumns")).to_contain_text(f"price12345.67serial{2**60 + 1}")
    choose(page, "colour", "day")
    expect(page.locator(".viewer .legend")).to_have_text("≤ 2024-01-02≥ 2024-04-28")


def test_noise_has_no_winner_and_copies_outliers_and_a_wide_codebook_are_shown(visit, noisy):
    ids = noisy.items("pca").index
    with visit(noisy.report) as page:
        labels = page.locator(".verdict article", has_text="Guessing the commonest label is right 86.7%")
        expect(labels).to_contain_text("No map separates the labels much better than chance")

        expect(page.get_by_text("The largest 20 of 25 sets")).to_be_visible()
        assert cards(page, "duplicates")[:2] == [ids[0], ids[25]]
        expect(part(page, "duplicateIds").locator("li")).to_have_text(
            [f"{ids[at]} = {ids[at + 25]}" for at in range(25)]
        )
        assert cards(page, "outliers", ".marked") == [ids[119]]
        part(page, "outliers").locator("button").first.click()
        expect(part(page, "itemId")).to_have_text(ids[119])
        expect(part(page, "plot")).to_be_in_viewport()

        choose(page, "map", "som")
        expect(part(page, "codebook")).to_be_visible()
        expect(part(page, "codebookLegend")).to_contain_text("56 of its 60 features")

        cases = json.loads((Path(__file__).parents[1] / "storage" / "formula_cases.json").read_text("utf-8"))
        guard = "async (all) => all.map((await import('nearfar/selection.js')).spreadsheetText)"
        assert page.evaluate(guard, [text for text, _ in cases]) == [guarded for _, guarded in cases]


def test_names_of_similar_maps_differ_in_menus_and_do_not_overprint_in_the_chart(visit, pictured, tmp_path):
    record, tsne = pictured.record.model_copy(), pictured.record.result("tsne")
    record.results = [
        tsne.model_copy(
            update={"name": f"tsne:early_exaggeration=12,perplexity={size},iterations={steps},init=pca"}
        )
        for size in (5, 30, 300)
        for steps in (250, 500, 1000)
    ]
    with visit(save_page(pictured.store, [record], tmp_path / "page.html")) as page:
        options = page.locator("[data-map]").first.locator("option").all_inner_texts()
        assert len(set(options)) == 9 and max(map(len, options)) <= 28
        part(page, "cost").scroll_into_view_if_needed()
        labels = part(page, "cost").locator(".annotation-text")
        expect(labels).to_have_count(9)
        calm(page)
        assert len(set(labels.all_text_contents())) == 9
        for one, two in combinations(
            labels.evaluate_all("all => all.map(t => t.getBoundingClientRect().toJSON())"), 2
        ):
            assert (
                max(
                    one["left"] - two["right"],
                    two["left"] - one["right"],
                    one["top"] - two["bottom"],
                    two["top"] - one["bottom"],
                )
                > -1
            )
        # A white picture shows by its frame.
        expect(part(page, "hubs").locator("canvas").first).to_have_css(
            "border-top-color", "rgb(221, 225, 231)"
        )
