"""The report in headless Chromium. `visit` fails any test whose page logs an error or makes a request."""

import numpy as np
from browsing import atlas, calm, cards, choose, dots, downloaded, drag, find, part
from playwright.sync_api import expect
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import nearfar
from nearfar.dr_tasks.quality import assessment
from nearfar.report.html import room
from nearfar.report.html.extras import QUALITY
from nearfar.report.html.pages import save_page
from nearfar.storage.core.bank import Bank

HOSTILE = "</script><b>"
COLOURED = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((red, at) => at % 4 === 0 && Math.abs(red - data[at + 2]) > 40).length;
}"""


def test_the_page_gives_the_verdict_sorts_its_table_and_draws_every_chart(visit, pictured):
    with visit(pictured.report) as page:
        expect(page.locator(".verdict h2").first).to_have_text("tsne best keeps close neighbours")
        names = page.locator("table.sortable tbody th")
        by_area, by_stress = (pictured.scores[key].sort_values().index for key in ("rnx_auc", "stress"))
        expect(names).to_have_text(list(by_area[::-1]))
        for order in (by_stress, by_stress[::-1]):
            page.get_by_role("button", name="Stress").click()
            expect(names).to_have_text(list(order))

        part(page, "curves").scroll_into_view_if_needed()
        expect(part(page, "curves")).to_contain_text(f"{pictured.scores['rnx_auc']['tsne']:.3f}")
        part(page, "curve").select_option("q_nx")
        expect(part(page, "curves")).to_contain_text("share of neighbours kept")
        part(page, "curve").select_option("b_nx")
        expect(part(page, "curveMeaning")).to_contain_text("Below 0, false neighbours")
        part(page, "curve").select_option("q_nx")
        calm(page)
        k, q = part(page, "curves").evaluate("({ data }) => [[...data[0].x], [...data[0].y]]")
        np.testing.assert_allclose(q, pictured.curves("tsne")["q_nx"][k], rtol=1e-6)

        page.locator("[id$=diagnosis] [data-map]").select_option(label="som")
        for chart in ("cost", "shepard", "coranking", "umatrix", "hits", "distances"):
            part(page, chart).scroll_into_view_if_needed()
            expect(part(page, chart).locator(".trace, .hm").first).to_be_attached()
        assert (
            part(page, "hits").evaluate("({ data }) => data[0].z.flat().reduce((a, b) => a + b)") == 2 * 600
        )
        assert part(page, "codebook").evaluate("image => image.naturalWidth") > 100
        expect(part(page, "codebookLegend")).to_contain_text("as an image")
        assert part(page, "hubs").locator("canvas").count() == 20


def test_a_lasso_in_one_map_selects_in_all_and_the_selection_downloads(visit, pictured):
    with visit(pictured.report) as page:
        part(page, "aligned").uncheck()
        canvases = page.locator(".gallery canvas")
        canvases.first.scroll_into_view_if_needed()
        page.wait_for_function(COLOURED, arg=canvases.last.element_handle())
        before = canvases.last.evaluate(COLOURED)
        drag(page, canvases.first, [(0.01, 0.01), (0.5, 0.01), (0.5, 0.99), (0.01, 0.99)])
        page.wait_for_function(
            f"one => ({COLOURED})(one) < {0.8 * before}", arg=canvases.last.element_handle()
        )

        items = pictured.items("tsne")
        left = items["dim1"] - (items["dim1"].min() + items["dim1"].max()) / 2
        (_, rows), pixel = downloaded(page), np.ptp(left) / 200
        assert (
            set(items.index[left < -pixel]) <= {row["id"] for row in rows} <= set(items.index[left < pixel])
        )
        assert all(row["label"] == items["label"][row["id"]] for row in rows)

        plot = atlas(page)
        part(page, "drag").select_option("lasso")
        corners = [(0.01, 0.02), (0.93, 0.02), (0.93, 0.98), (0.01, 0.98)]
        drag(page, plot, corners)
        expect(part(page, "selected")).to_have_text("600 of 600 selected")


def test_a_page_with_a_sample_holds_the_true_neighbours_of_some(visit, pictured, monkeypatch, tmp_path):
    monkeypatch.setattr(room, "ITEMS", 500)
    bank = Bank.open(pictured.store, pictured.record.sources[0].bank)
    with visit(save_page(pictured.store, [pictured.record], tmp_path / "page.html")) as page:
        assert page.get_by_text("a random sample of 300 of the 600 items").count() == 2
        plot = atlas(page)
        choose(page, "map", "pca")
        part(page, "show").select_option("dots")
        plot.click(position=dict(zip("xy", dots(page)[1][0], strict=True)))
        calm(page)
        item = bank.ids.tolist().index(part(page, "itemId").inner_text())
        true, given = (
            bank.ids[np.argsort(cdist(z[[item]], z)[0], kind="stable")[1:11]].tolist()
            for z in (bank.rows[:], pictured.coordinates("pca"))
        )
        assert cards(page, "trueStrip") == true
        assert cards(page, "falseStrip") == [other for other in given if other not in true]
        hub = pictured.store.get(pictured.record.sources[0].profile).read("hubs")[0]
        assert cards(page, "hubs")[0] == bank.ids[hub]


def test_an_unlabelled_map_with_sampled_scores_starts_in_a_colour_that_all_items_have(
    visit, cluster, store, monkeypatch
):
    monkeypatch.setattr(assessment, "EXACT_UP_TO", 100)
    monkeypatch.setattr(assessment, "QUERIES", 100)
    run = nearfar.compare(load_digits().data[:300], ["pca"], store=store, scheduler=cluster)
    with visit(run.report) as page:
        atlas(page)
        grey = page.locator("[data-part=atlas] .legend .gaps")
        expect(grey).to_have_count(0)
        choose(page, "colour", QUALITY)
        expect(grey).to_have_count(1)


def test_markup_and_formulas_show_as_typed(visit, tabled):
    with visit(tabled.report) as page:
        expect(page.locator("h1")).to_have_text(HOSTILE)
        expect(page.locator(".warnings").first).to_contain_text(f"{HOSTILE} went wrong")
        atlas(page)
        find(page, "flower 77 ")
        expect(part(page, "itemId")).to_have_text(f"=flower 77 {HOSTILE}")
        page.locator(".legend").first.get_by_role("button", name=HOSTILE).click()
        _, rows = downloaded(page)
        assert [row["id"] for row in rows] == [f"'=flower {at} {HOSTILE}" for at in range(50)]
        assert (rows[0]["label"], rows[0][f"{HOSTILE}$x_$"]) == (HOSTILE, "0.2")
        page.locator("[data-colour]").first.select_option(label=f"{HOSTILE}$x_$")
        expect(page.locator(".legend").first).to_contain_text("2.5")


def test_any_two_axes_of_a_map_can_be_drawn_and_a_line_has_no_choice(visit, tabled):
    with visit(tabled.report) as page:
        atlas(page)
        choose(page, "map", "line")
        expect(part(page, "axes")).to_be_hidden()
        expect(part(page, "pictureNote")).to_contain_text("one dimension")
        choose(page, "map", "wide")
        part(page, "across").select_option(label="30")
        part(page, "up").select_option(label="3")
        items, drawn = dots(page)
        wanted = tabled.coordinates("wide")[items][:, [29, 2]] * [1, -1]
        drawn, wanted = (points - points.mean(axis=0) for points in (drawn, wanted))
        np.testing.assert_allclose(drawn / np.ptp(drawn), wanted / np.ptp(wanted), atol=1e-5)


def test_a_run_too_large_for_the_page_keeps_all_scores_and_says_what_it_leaves_out(
    visit, pictured, monkeypatch, tmp_path
):
    monkeypatch.setattr(room, "SOURCES", 2)
    monkeypatch.setattr(room, "MAPS", 10)
    record = pictured.record.model_copy()
    record.sources = [record.sources[0].model_copy(update={"name": name}) for name in ("a", "b", "c d")]
    record.results = [
        result.model_copy(
            update={"name": f"{source.name}/{result.name} {seed}", "source": source.name, "seed": seed}
        )
        for source in record.sources
        for result in record.results
        for seed in range(10)
    ]
    with visit(save_page(pictured.store, [record], tmp_path / "page.html")) as page:
        shown = page.locator(".source:visible")
        page.locator(".tabs button").nth(1).click()
        expect(shown).to_contain_text("draws 5 of the 40 maps")
        expect(shown.locator("[data-map]").first.locator("option")).to_have_count(5)
        page.locator(".tabs button").nth(2).click()
        expect(shown).to_contain_text(f"nearfar report {record.run} --source 'c d'")
        expect(shown.locator("tbody tr")).to_have_count(40)


def test_runs_are_compared_by_each_score_over_time(visit, pictured, tmp_path):
    later = pictured.record.model_copy(deep=True, update={"run": "later", "started": "2999-01-01T00:00:00Z"})
    later.sources[0].space = "spaces/other"
    later.result("tsne").scores["rnx_auc"] = 0.9
    later.result("pca").dims, later.result("som").asked["params"] = 3, {"epochs": 7}
    with visit(save_page(pictured.store, [later, pictured.record], tmp_path / "page.html")) as page:
        chart = page.locator("[data-score=rnx_auc]")
        expect(chart).to_contain_text("tsne")
        assert chart.evaluate("({ data }) => data[0].y") == [pictured.scores["rnx_auc"]["tsne"], 0.9]
        expect(page.locator(".warnings")).to_contain_text("changed in later")
        expect(page.locator(".warnings")).to_contain_text("pca was not made alike in all runs")
        lines = chart.evaluate(
            "({ data }) => Object.fromEntries(data.map(line => [line.name, line.y.length]))"
        )
        parted = ["pca (dims=2)", "pca (dims=3)", "som (epochs=default)", "som (epochs=7)"]
        assert lines == {"tsne": 2, "random": 2, **dict.fromkeys(parted, 1)}
