"""The viewer in Chromium, fed from the report's own data and from tiles."""

import base64
import io

import numpy as np
import pytest
from browsing import atlas, calm, cards, choose, dots, downloaded, drag, find, part, shown, spots
from PIL import Image
from playwright.sync_api import expect
from scipy.spatial.distance import cdist

from nearfar.storage.core.bank import Bank

LEFT = [(0.01, 0.2), (0.01, 0.99), (0.5, 0.99), (0.5, 0.01), (0.01, 0.01)]  # it starts downwards
RIGHT = [(0.5, 0.01), (0.5, 0.99), (0.92, 0.99), (0.92, 0.01)]


@pytest.fixture(params=["report", "tiles"])
def page(request, visit, pictured, tiled):
    with visit(pictured.report if request.param == "report" else tiled) as page:
        atlas(page)
        yield page


@pytest.fixture(scope="module")
def bank(pictured):
    return Bank.open(pictured.store, pictured.record.sources[0].bank)


def centred(page):
    """The item whose picture is on top, which must be in the middle."""
    now = shown(page)
    box, view = now["boxes"][-1], now["view"]
    assert box["left"] + box["width"] / 2 == pytest.approx(view["width"] / 2, abs=1)
    assert box["top"] + box["height"] / 2 == pytest.approx(view["height"] / 2, abs=1)
    return box["item"]


def pictured_items(page):
    view, boxes = (shown(page)[name] for name in ("view", "boxes"))
    return [
        box["item"] for box in boxes if 0 < box["left"] < view["width"] and 0 < box["top"] < view["height"]
    ]


def touch(page, *paths):
    """Each finger along its path."""
    device = page.context.new_cdp_session(page)
    for step, fingers in enumerate(zip(*paths, strict=True)):
        points = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(fingers)]
        device.send(
            "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": points}
        )
    device.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    calm(page)


def test_a_search_goes_to_its_matches_wherever_the_view_was(page, bank):
    for _ in range(4):
        part(page, "zoomIn").click()
    find(page, "D5")
    fives = set(np.flatnonzero(bank.labels == "d5"))
    expect(part(page, "found")).to_have_text(f"{len(fives)} matches")
    items, places = dots(page)
    view, places = shown(page)["view"], places[np.isin(items, list(fives))]
    assert (places > 0).all() and (places < [view["width"], view["height"]]).all()
    assert len(pictured_items(page)) > 5 and set(pictured_items(page)) <= fives

    find(page, "no such thing")
    expect(part(page, "found")).to_have_text("No matches")
    expect(part(page, "selected")).to_have_text(f"{len(fives)} of 600 selected")
    part(page, "query").fill("no such")
    expect(part(page, "found")).to_be_hidden()

    for text, wanted in [(bank.ids[17], bank.ids[17]), ("/599.P", "d3/599.png")]:
        find(page, text)
        assert bank.ids[centred(page)] == wanted == part(page, "itemId").inner_text()
    portrait = part(page, "portrait").locator("canvas").evaluate("canvas => canvas.toDataURL()")
    seen = Image.open(io.BytesIO(base64.b64decode(portrait.partition(",")[2]))).convert("L").resize((7, 7))
    cropped = [
        Image.fromarray(one[..., 0]).resize((7, 7), box=(0.5, 0.5, 7.5, 7.5))
        for one in bank.thumbnails(slice(None))
    ]
    assert cdist([np.ravel(seen)], [np.ravel(one) for one in cropped]).argmin() == centred(page)

    part(page, "close").click()
    worst = cards(page, "worst")[0]
    part(page, "worst").locator("button").first.click()
    assert bank.ids[centred(page)] == worst


def test_an_item_shows_its_true_neighbours_and_the_false_ones(page, bank, pictured):
    for name, item in [("pca", 3), ("tsne", 400), ("som", 599)]:
        choose(page, "map", name)
        find(page, bank.ids[item])
        in_data, in_map = (cdist(z[[item]], z)[0] for z in (bank.rows[:], pictured.coordinates(name)))
        in_data[item] = in_map[item] = np.inf
        near, close = (gaps <= np.sort(gaps)[9] * (1 + 1e-6) for gaps in (in_data, in_map))
        assert set(cards(page, "trueStrip")) == set(bank.ids[near])
        assert set(cards(page, "trueStrip", ".torn")) == set(bank.ids[near & ~close])
        false = set(cards(page, "falseStrip"))
        # A SOM puts more than ten items on one spot, and any of them may be listed.
        assert false == set(bank.ids[close & ~near]) or (
            close.sum() > 10 and false < set(bank.ids[close & ~near])
        )


def test_a_selection_outlasts_clicks_grows_with_shift_and_follows_to_other_maps(page, bank):
    plot, selected = part(page, "plot"), part(page, "selected")
    part(page, "drag").select_option("lasso")
    drag(page, plot, LEFT)
    left, (items, places) = {row["id"] for row in downloaded(page)[1]}, dots(page)
    assert 100 < len(left) < 500
    assert [name in left for name in bank.ids[items]] == list(places[:, 0] < plot.bounding_box()["width"] / 2)

    plot.click(position={"x": 5, "y": 60})
    drag(page, plot, [(0.01, 0.01), (0.03, 0.01), (0.01, 0.03)])
    choose(page, "map", "pca")
    expect(selected).to_have_text(f"{len(left)} of 600 selected")
    assert set(bank.ids[pictured_items(page)]) <= left
    bar, legend = part(page, "selection").bounding_box(), page.locator(".viewer .legend").bounding_box()
    assert 0 <= bar["y"] < bar["y"] + bar["height"] <= legend["y"] < legend["y"] + legend["height"] <= 800

    choose(page, "map", "tsne")
    part(page, "drag").select_option("pan")
    page.keyboard.down("Shift")
    drag(page, plot, RIGHT)
    page.keyboard.up("Shift")
    expect(selected).to_have_text("600 of 600 selected")

    page.locator(".viewer .legend").get_by_role("button", name="d7").click()
    rows = downloaded(page)[1]
    assert [(row["id"], row["label"]) for row in rows] == [
        (name, "d7") for name in bank.ids[bank.labels == "d7"]
    ]


@pytest.mark.parametrize("page", ["tiles"], indirect=True)
def test_zoom_shows_more_pictures_outlasts_a_new_size_and_ends_the_hint(page, bank):
    plot, far = part(page, "plot"), shown(page)
    box = far["boxes"][0]
    plot.hover(position={"x": box["left"] + 9, "y": box["top"] + 9})
    expect(part(page, "hint")).to_have_text(f"{bank.ids[box['item']]} · {bank.labels[box['item']]}")
    page.mouse.wheel(0, -1500)
    expect(part(page, "hint")).to_be_hidden()
    near, places = shown(page), dots(page)[1]
    in_view = ((places > 0) & (places < [near["view"]["width"], near["view"]["height"]])).all(axis=1).sum()
    assert near["share"] == 1
    assert len(pictured_items(page)) / in_view > 2 * len(far["boxes"]) / 600

    page.set_viewport_size({"width": 1200, "height": 780})
    page.wait_for_function(
        f"plot => plot.shown.view.width < {near['view']['width']}", arg=plot.element_handle()
    )
    after = shown(page)["view"]
    assert [after[axis] for axis in "xy"] == pytest.approx([near["view"][axis] for axis in "xy"])
    assert after["scale"] == pytest.approx(near["view"]["scale"], rel=0.15)


def test_a_finger_taps_pinches_and_draws_a_lasso_that_starts_downwards(visit, pictured, bank):
    with visit(pictured.report) as page:
        plot, before = atlas(page), shown(page)
        box = before["boxes"][0]
        plot.tap(position={"x": box["left"] + 9, "y": box["top"] + 9})
        expect(part(page, "itemId")).to_have_text(bank.ids[box["item"]])

        touch(page, *(spots(plot, [(0.5 + side * gap, 0.5) for gap in (0.1, 0.2, 0.3)]) for side in (-1, 1)))
        after = shown(page)["view"]
        assert after["scale"] == pytest.approx(3 * before["view"]["scale"], rel=0.02)
        assert abs(after["x"] - before["view"]["x"]) * after["scale"] < 3

        part(page, "zoomAll").click()
        part(page, "drag").select_option("lasso")
        for node in (plot, page.locator(".gallery canvas").first):
            node.evaluate("node => node.scrollIntoView({ block: 'center' })")
            calm(page)
            touch(page, spots(node, LEFT))
            assert 100 < len(downloaded(page)[1]) < 500
            part(page, "clear").click()


def test_dots_are_drawn_in_their_colours_and_far_out_the_density_shows_all(visit, tiled, bank):
    with visit(f"{tiled}#show=dots") as page:
        plot = atlas(page)
        assert shown(page)["share"] == 0.25
        expect(part(page, "density")).to_be_visible()
        expect(part(page, "thinned")).to_contain_text("one in 4 is a dot")
        (items, places), seen = (
            dots(page),
            np.asarray(Image.open(io.BytesIO(plot.screenshot())).convert("RGB")),
        )
        alone = np.sort(cdist(places, places))[:, 1] > 9
        colours = {
            (label, bytes(seen[round(y), round(x)]).hex())
            for label, (x, y) in zip(bank.labels[items[alone]], places[alone], strict=True)
        }
        assert ("d0", "0072b2") in colours
        assert (
            len(colours)
            == len({label for label, _ in colours})
            == len({colour for _, colour in colours})
            == 10
        )


def test_the_address_brings_back_the_view(visit, tiled, bank):
    with visit(tiled) as page:
        atlas(page)
        choose(page, "map", "pca")
        choose(page, "colour", "Nearest neighbours kept")
        find(page, "d5")
        find(page, bank.ids[77])
        drag(page, part(page, "plot"), [(0.5, 0.5), (0.4, 0.3)])
        view, address, selected = shown(page)["view"], page.url, part(page, "selected").inner_text()
    with visit(address) as page:
        atlas(page)
        assert shown(page)["view"] == pytest.approx(view, rel=1e-4)
        expect(part(page, "itemId")).to_have_text(bank.ids[77])
        expect(part(page, "keeps")).to_contain_text("pca keeps")
        expect(page.locator(".legend")).to_have_text("noneall")
        expect(part(page, "selected")).to_have_text(selected)
    with visit(f"{tiled}#map=none&colour=smell&row=600&zoom=x&show=all") as page:
        atlas(page)
        assert len(shown(page)["boxes"]) > 20
