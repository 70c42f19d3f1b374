"""The atlas of a million images, in Chromium.

python benchmarks/atlas.py STORE    # the last run of a store, such as the one of the suite `million`
python benchmarks/atlas.py ITEMS    # so many generated images, mapped by pca and tsne

It removes the store's tiles, to time their building. As a suite of run.py it takes NEARFAR_ATLAS_STORE.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Queue

import numpy as np
import psutil
from banks import jittered
from measuring import Row, command
from playwright.sync_api import Page, sync_playwright

import nearfar
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.spaces import StoredSpace

PLACES, FEW, FRAMES = 50, 20_000, 120
CALM = """async () => {
    const frame = () => new Promise(requestAnimationFrame);
    do { await frame(); await frame(); } while (document.querySelector("[aria-busy=true]"));
}"""
TOUR = """async (ids, calm) => {
    const query = document.querySelector("[data-part=query]");
    for (const id of ids) {
        await calm();
        query.value = id;
        query.form.requestSubmit();
        await calm();
        const shown = document.querySelector("[data-part=itemId]").textContent;
        if (shown === id) await fetch("/", { method: "POST" });
    }
}"""
FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--enable-unsafe-swiftshader",
]
CENTRED = """({ shown: { view, boxes } }) => {
    const { item, left, top, width, height } = boxes.at(-1);
    const gap = Math.hypot(left + width / 2 - view.width / 2, top + height / 2 - view.height / 2);
    return gap < 2 ? item : null;
}"""


def measure(given: str | None = os.environ.get("NEARFAR_ATLAS_STORE")) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        store = Path(given) if given and not given.isdecimal() else _mapped(folder, int(given or 1_000_000))
        run = nearfar.open_store(store).run()
        source = run.record.sources[0]
        for kind in ("tiles", "catalogues"):
            for ref in run.store.refs(kind):
                run.store.files.remove_folder(ref)
        whole, written = (
            command("atlas", "--store", store, "-o", folder / site) for site in ("first", "site")
        )
        built, maps = whole.seconds - written.seconds, len(run.record.results)
        text = f"{built / run.record.seconds:.2f} of it ({built:.0f} s, {run.record.seconds:.0f} s)"
        text += f" for {maps} maps; writing the static site takes {written.seconds:.0f} s more"
        yield Row(
            f"Building the tiles of {source.items:,} images",
            text,
            "a fifth of the run's time",
            built <= run.record.seconds / 5,
        )

        rows = np.random.default_rng(0).choice(source.items, PLACES, replace=False)
        ids = Bank.open(run.store, source.bank).ids_at(
            StoredSpace.open(run.store, source.space).kept_at(rows)
        )
        with browsing(folder / "site") as (page, sizes):
            first = sum(sizes)
            yield Row("Fetched for the first view", f"{first / 1e6:.1f} MB", "under 5 MB", first < 5e6)
            costs = []
            for row, wanted in zip(rows, ids, strict=True):
                sizes.clear()
                find(page, wanted)
                assert page.locator("[data-part=plot]").evaluate(CENTRED) == row
                costs.append(sum(sizes))
            text = f"{np.median(costs) / 1e6:.1f} MB more as a median, and {max(costs) / 1e6:.1f} MB at most"
            yield Row(
                f"From an id to its picture, neighbours and surroundings, {PLACES} times",
                text,
                "under 3 MB",
                max(costs) < 3e6,
            )
            many = _frame_times(page)
        memory = _memory_on_tour(folder / "site", ids.tolist())
        text = f"{memory[-1] / 1e6:.0f} MB resident, and {max(memory) / 1e6:.0f} MB at most on the way"
        yield Row(f"The page's process after those {PLACES} places", text, "under 500 MB", max(memory) < 5e8)
        command("atlas", "--store", _mapped(folder, FEW), "-o", folder / "few")
        with browsing(folder / "few") as (page, _):
            few = _frame_times(page)
        for where, ours, theirs in zip(("the whole map", "zoomed in 8x"), many, few, strict=True):
            text = (
                f"{ours / theirs:.2f}x that of {FEW:,} items ({1000 * ours:.1f} ms, {1000 * theirs:.1f} ms)"
            )
            yield Row(
                f"Script time for a frame while panning, {where}", text, "at most 2x", ours <= 2 * theirs
            )


def _mapped(folder: Path, items: int) -> Path:
    bank, store = jittered(folder / f"{items}.npy", items), folder / f"store-{items}"
    command("compare", bank, "-mpca", "-mtsne", "--store", store)
    return store


@contextmanager
def _serving(site: Path) -> Iterator[tuple[str, list[int], Queue[None]]]:
    """A static site's address, the sizes of the files that it sends, and an entry for each POST to it."""
    sizes, posts = list[int](), Queue[None]()

    class Counting(SimpleHTTPRequestHandler):
        def send_header(self, keyword: str, value: str) -> None:
            if keyword == "Content-Length":
                sizes.append(int(value))
            super().send_header(keyword, value)

        def do_POST(self) -> None:
            posts.put(None)
            self.send_response(204)
            self.end_headers()

        def log_message(self, *words: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Counting, directory=site)) as server:
        server.socket.listen(128)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", sizes, posts
        server.shutdown()


@contextmanager
def browsing(site: Path, path: str = "") -> Iterator[tuple[Page, list[int]]]:
    """A static site in a window of 1280x800, once it is drawn; and the sizes of the files that it fetches."""
    with _serving(site) as (address, sizes, _), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(120_000)
        page.goto(address + path)
        page.evaluate(CALM)
        yield page, sizes
        browser.close()


def _memory_on_tour(site: Path, ids: list[str]) -> list[int]:
    """After each place. The page drives itself: under Playwright each request costs it a further megabyte."""
    script = f'<script type="module">({TOUR})({json.dumps(ids)}, {CALM})</script>'
    (site / "tour.html").write_text((site / "index.html").read_text() + script)
    alone = ["--headless", "--no-sandbox", "--window-size=1280,800", "--remote-debugging-port=0"]
    with (
        _serving(site) as (address, _, posts),
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
    ):
        words = ["chromium", *FLAGS, *alone, f"--user-data-dir={profile}", address + "tour.html"]
        browser = psutil.Popen(words, stderr=subprocess.DEVNULL)
        try:
            return [posts.get(timeout=120) or _memory() for _ in ids]
        finally:
            browser.terminate()
            browser.wait()


def find(page: Page, text: str) -> None:
    page.fill("[data-part=query]", text)
    page.press("[data-part=query]", "Enter")
    page.evaluate(CALM)


def _memory() -> int:
    """Of the page's process: script, decoded pictures, canvases and Chromium's own code."""
    family = psutil.Process().children(recursive=True)
    return max(one.memory_info().rss for one in family if "--type=renderer" in " ".join(one.cmdline()))


def _frame_times(page: Page) -> list[float]:
    """Seconds of script for a step of a drag, with the tiles that it loads. Far out, then closer."""
    device, found = page.context.new_cdp_session(page), []
    device.send("Performance.enable", {"timeDomain": "threadTicks"})

    def script_seconds() -> float:
        metrics = device.send("Performance.getMetrics")["metrics"]
        return next(one["value"] for one in metrics if one["name"] == "ScriptDuration")

    page.locator("[data-part=close]").dispatch_event("click")
    for buttons in (["zoomAll"], ["zoomIn"] * 3):
        for button in buttons:
            page.click(f"[data-part={button}]")
        page.evaluate(CALM)
        page.mouse.move(670, 450)
        page.mouse.down()
        before = script_seconds()
        for angle in np.linspace(0, 2 * np.pi, FRAMES):
            page.mouse.move(470 + 200 * np.cos(angle), 450 + 200 * np.sin(angle))
            page.evaluate("new Promise(requestAnimationFrame)")
        found.append((script_seconds() - before) / FRAMES)
        page.mouse.up()
    return found


if __name__ == "__main__":
    for row in measure(*sys.argv[1:]):
        print(row, flush=True)
