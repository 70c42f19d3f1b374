"""The report in headless Chromium. `visit` fails any test whose page logs an error or makes a request."""

import csv
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.spatial.distance import cdist

from nearfar.report.html import room
from nearfar.report.html.pages import save_page
from nearfar.storage.core.bank import Bank

HOSTILE = "</script><b>"
COLOURED = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((red, at) => at % 4 === 0 && Math.abs(red - data[at + 2]) > 40).length;
}"""
IN_VIEW = """({ data, layout: { xaxis: { range: [left, right] }, yaxis: { range: [low, high] } } }) => {
    const { x, y } = data.at(-1);
    return x.filter((u, at) => u > left && u < right && y[at] > low && y[at] < high).length;
}"""


def part(page, name):
    return page.locator(f"[data-part={name}]").first


def atlas(page):
    """The plot, once it is drawn and listens."""
    plot = part(page, "plot")
    plot.scroll_into_view_if_needed()
    page.wait_for_function("plot => plot.onclick", arg=plot.element_handle())
    return plot


def find(page, text):
    part(page, "query").fill(text)
    part(page, "query").press("Enter")


def cards(page, strip):
    titles = part(page, strip).locator("button").evaluate_all("all => all.map(card => card.title)")
    return [title.partition(" · ")[0] for title in titles]


def downloaded(page):
    with page.expect_download() as download:
        part(page, "download").click()
    with Path(download.value.path()).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def drag(page, box, corners):
    first, *others = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in corners]
    page.mouse.move(*first)
    page.mouse.down()
    for corner in others:
        page.mouse.move(*corner, steps=2)
    page.mouse.up()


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
        assert part(page, "hubs").locator("canvas").count() == 20


def test_zooming_in_shows_the_pictures_of_more_of_the_items_in_view(visit, pictured):
    with visit(pictured.report) as page:
        page.locator("[data-part=atlas] [data-map]").select_option(label="random")
        plot = atlas(page)
        shares = [int(part(page, "marks").get_attribute("data-marks")) / plot.evaluate(IN_VIEW)]
        assert plot.evaluate(IN_VIEW) == 600
        part(page, "zoomIn").click()
        nearer = plot.evaluate(IN_VIEW)
        plot.hover()
        page.mouse.wheel(0, -200)
        page.wait_for_function(f"plot => ({IN_VIEW})(plot) < {nearer}", arg=plot.element_handle())
        shares += [int(part(page, "marks").get_attribute("data-marks")) / plot.evaluate(IN_VIEW)]
        assert 0 < shares[0] < shares[1] / 1.5


def test_a_lasso_in_one_map_selects_in_all_and_the_selection_downloads(visit, pictured):
    with visit(pictured.report) as page:
        part(page, "aligned").uncheck()
        canvases = page.locator(".gallery canvas")
        canvases.first.scroll_into_view_if_needed()
        page.wait_for_function(COLOURED, arg=canvases.last.element_handle())
        before = canvases.last.evaluate(COLOURED)
        drag(page, canvases.first.bounding_box(), [(0.01, 0.01), (0.5, 0.01), (0.5, 0.99), (0.01, 0.99)])
        page.wait_for_function(
            f"one => ({COLOURED})(one) < {0.8 * before}", arg=canvases.last.element_handle()
        )

        items = pictured.items("tsne")
        left = items["dim1"] - (items["dim1"].min() + items["dim1"].max()) / 2
        rows, pixel = downloaded(page), np.ptp(left) / 200
        assert (
            set(items.index[left < -pixel]) <= {row["id"] for row in rows} <= set(items.index[left < pixel])
        )
        assert all(row["label"] == items["label"][row["id"]] for row in rows)

        plot = atlas(page)
        part(page, "drag").select_option("lasso")
        corners = [(0.01, 0.02), (0.93, 0.02), (0.93, 0.98), (0.01, 0.98)]
        drag(page, plot.bounding_box(), corners)
        expect(part(page, "selected")).to_have_text("600 of 600 selected")


@pytest.mark.parametrize("most", [600, 500], ids=["all items", "a sample"])
def test_a_click_shows_the_true_neighbours_and_the_false_ones(visit, pictured, most, monkeypatch, tmp_path):
    monkeypatch.setattr(room, "ITEMS", most)
    bank = Bank.open(pictured.store, pictured.record.sources[0].bank)
    with visit(save_page(pictured.store, [pictured.record], tmp_path / "page.html")) as page:
        assert page.get_by_text("a random sample of 300 of the 600 items").count() == 2 * (most < 600)
        for name in ("pca", "som"):
            page.locator("[data-part=atlas] [data-map]").select_option(label=name)
            plot = atlas(page)
            page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
            x, y = plot.evaluate("""({ data, _fullLayout: { xaxis, yaxis } }) =>
                [xaxis.l2p(data.at(-1).x[0]), yaxis.l2p(data.at(-1).y[0])]""")
            plot.click(position={"x": x, "y": y})
            item = bank.ids.tolist().index(part(page, "itemId").inner_text())
            true, given = (
                [
                    bank.ids[other]
                    for other in np.argsort(cdist(z[[item]], z)[0], kind="stable")
                    if other != item
                ][:10]
                for z in (bank.rows[:], pictured.coordinates(name))
            )
            assert cards(page, "trueStrip") == true
            assert cards(page, "falseStrip") == [other for other in given if other not in true]
            part(page, "close").click()


def test_markup_and_formulas_show_as_typed(visit, tabled):
    with visit(tabled.report) as page:
        expect(page.locator("h1")).to_have_text(HOSTILE)
        expect(page.locator(".warnings").first).to_contain_text(f"{HOSTILE} went wrong")
        atlas(page)
        find(page, "flower 77 ")
        expect(part(page, "itemId")).to_have_text(f"=flower 77 {HOSTILE}")
        page.locator(".legend").first.get_by_role("button", name=HOSTILE).click()
        rows = downloaded(page)
        assert [row["id"] for row in rows] == [f"'=flower {at} {HOSTILE}" for at in range(50)]
        assert (rows[0]["label"], rows[0][f"{HOSTILE}$x_$"]) == (HOSTILE, "0.2")
        page.locator("[data-colour]").first.select_option(label=f"{HOSTILE}$x_$")
        expect(page.locator(".legend").first).to_contain_text("2.5")


def test_any_two_axes_of_a_map_can_be_drawn_and_a_line_has_no_choice(visit, tabled):
    with visit(tabled.report) as page:
        plot, maps = atlas(page), page.locator("[data-part=atlas] [data-map]")
        maps.select_option(label="line")
        expect(part(page, "axes")).to_be_hidden()
        expect(part(page, "pictureNote")).to_contain_text("one dimension")
        maps.select_option(label="wide")
        part(page, "across").select_option(label="30")
        part(page, "up").select_option(label="3")
        wanted = tabled.coordinates("wide")[:, [29, 2]]
        ratio = np.ptp(wanted[:, 0]) / np.ptp(wanted[:, 1])
        drawn = """({ data }) => [data.at(-1).x, data.at(-1).y].map(v => Math.max(...v) - Math.min(...v))
            .reduce((x, y) => x / y)"""
        page.wait_for_function(
            f"plot => Math.abs(({drawn})(plot) - {ratio}) < 1e-5", arg=plot.element_handle()
        )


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
    with visit(save_page(pictured.store, [later, pictured.record], tmp_path / "page.html")) as page:
        chart = page.locator("[data-score=rnx_auc]")
        expect(chart).to_contain_text("tsne")
        assert chart.evaluate("({ data }) => data[0].y") == [pictured.scores["rnx_auc"]["tsne"], 0.9]
        expect(page.locator(".warnings")).to_contain_text("changed in later")
