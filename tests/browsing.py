"""Using a report or an atlas in a browser, as a person would."""

import csv
import threading
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np

from nearfar.dr_tasks.executor import Threads
from nearfar.flows.stages.tiles import chosen_maps, obtain_site
from nearfar.report.atlas import server

PATIENCE = 120  # seconds
# Two frames let observers and drawing catch up; work that waits for data marks its root as busy.
CALM = """(async () => {
    const frame = () => new Promise(requestAnimationFrame);
    do { await frame(); await frame(); } while (document.querySelector("[aria-busy=true]"));
})()"""


def site_of(run, maps=(), store=None):
    chosen = chosen_maps(run.record, None, maps)
    return obtain_site(store or run.store, run.record, *chosen, lambda label: nullcontext(Threads(1)))


@contextmanager
def served(site):
    """Gives the address."""
    with server.listen(0) as socket:
        running = server.server_of(site)
        thread = threading.Thread(target=running.run, args=([socket],), daemon=True)
        address = f"http://127.0.0.1:{socket.getsockname()[1]}/"
        thread.start()
        try:
            yield address
        finally:
            running.should_exit = running.force_exit = True
            thread.join()


def part(page, name):
    return page.locator(f"[data-part={name}]").first


def calm(page):
    page.evaluate(CALM)


def atlas(page):
    """The plot, once it is in sight and drawn."""
    part(page, "atlas").evaluate("node => node.scrollIntoView()")
    page.wait_for_function("document.querySelector('[data-part=plot]').shown")
    calm(page)
    return part(page, "plot")


def shown(page):
    """The plot's `view`, the `share` of the items that are dots, and the `boxes` of its pictures or names."""
    calm(page)
    return part(page, "plot").evaluate("({ shown: { view, share, boxes } }) => ({ view, share, boxes })")


def dots(page):
    """The items that are dots, and where they are in the plot."""
    view = shown(page)["view"]
    item, x, y = np.array(
        part(page, "plot").evaluate("({ shown: { points: p } }) => [p.item, p.x, p.y].map((all) => [...all])")
    )
    across, down = (x - view["x"]) * view["scale"], (view["y"] - y) * view["scale"]
    return item.astype(int), np.column_stack([view["width"] / 2 + across, view["height"] / 2 + down])


def choose(page, menu, label):
    page.locator(f"[data-part=atlas] [data-{menu}]").select_option(label=label)
    calm(page)


def find(page, text):
    part(page, "query").fill(text)
    part(page, "query").press("Enter")
    calm(page)


def cards(page, strip, selector="button"):
    calm(page)
    titles = part(page, strip).locator(selector).evaluate_all("all => all.map(card => card.title)")
    return [title.partition(" · ")[0] for title in titles]


def downloaded(page):
    """The header and the rows of the selection's file."""
    calm(page)
    with page.expect_download() as download:
        part(page, "download").click()
    with Path(download.value.path()).open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    return header, [dict(zip(header, row, strict=True)) for row in rows]


def spots(node, corners):
    """From shares of a node's width and height to the window's pixels."""
    box = node.bounding_box()
    return [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in corners]


def drag(page, node, corners):
    first, *others = spots(node, corners)
    page.mouse.move(*first)
    page.mouse.down()
    for corner in others:
        page.mouse.move(*corner)
    page.mouse.up()
    calm(page)
