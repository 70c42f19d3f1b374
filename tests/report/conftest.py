"""A few small real runs, and a browser that reports whatever a page does wrong."""

import shutil
from contextlib import contextmanager
from itertools import product

import numpy as np
import pytest
from browsing import PATIENCE, calm, served, site_of
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from sklearn.datasets import load_digits, load_iris

import nearfar
from nearfar.dr_tasks.quality import assessment
from nearfar.report.atlas import catalogue, pyramid, site, tiles

HOSTILE = "</script><b>"
OFFLINE = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
]


def broken(x, dims, seed):
    raise RuntimeError(f"{HOSTILE} went wrong")


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("report") / "store"


@pytest.fixture(scope="session")
def pictured(cluster, store):
    """600 digits as a folder of images, a subfolder for each class."""
    digits, folder = load_digits(), store.with_name("digits")
    for at, (image, digit) in enumerate(zip(digits.images[:600], digits.target, strict=False)):
        (folder / f"d{digit}").mkdir(parents=True, exist_ok=True)
        Image.fromarray((image * 15).astype(np.uint8)).save(folder / f"d{digit}" / f"{at}.png")
    return nearfar.compare(folder, ["pca", "som", "tsne", "random"], store=store, scheduler=cluster)


@pytest.fixture(scope="session")
def tabled(cluster, store):
    """Iris in three dimensions, with markup in every text, a method that fails, and maps made elsewhere."""
    table = load_iris(as_frame=True).data.rename(columns={"petal width (cm)": f"{HOSTILE}$x_$"})
    table.index = [f"=flower {at} {HOSTILE}" for at in range(150)]
    labels = np.repeat([HOSTILE, "=1+1", "_a $b^$"], 50)
    given = {"line": table.to_numpy()[:, 2:3], "wide": np.tile(table.to_numpy(), 8)[:, :30]}
    options = {"embeddings": given, "dims": 3, "name": HOSTILE, "store": store, "scheduler": cluster}
    return nearfar.compare(table, ["pca", "sammon", broken], label=labels, **options)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        # Without a GPU, WebGL runs in software.
        arguments = [*OFFLINE, "--enable-unsafe-swiftshader"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


@pytest.fixture(scope="session")
def sampled(pictured, cluster, store):
    """The digits again, with only some items scored, as in a large run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assessment, "EXACT_UP_TO", 100)
        patch.setattr(assessment, "QUERIES", 100)
        return nearfar.compare(
            store.with_name("digits"), ["pca", "som", "tsne"], store=store, scheduler=cluster
        )


@pytest.fixture(scope="session")
def small_tiles(sampled):
    """The digits' site, in pieces so small that it has many levels, tiles, packs and shards."""
    with pytest.MonkeyPatch.context() as patch:
        for modules, sizes in [
            ([pyramid], {"TILE": 64, "TOP": 40}),
            ([catalogue, tiles], {"SHARD": 32, "STRETCH": 256}),
            ([catalogue], {"BLOCK_BYTES": 1, "BUCKET": 100, "SHEET_BYTES": 1}),
            ([site], {"TILES_IN_VIEW": 6, "CANDIDATES": 200}),
        ]:
            for module, (name, size) in product(modules, sizes.items()):
                patch.setattr(module, name, size)
        patch.setattr("nearfar.flows.stages.tiles.VERSION", "small")
        found = site_of(sampled)
        assert found.page
    return found


@pytest.fixture(scope="session")
def tiled(small_tiles):
    """Its address."""
    with served(small_tiles) as address:
        yield address


@pytest.fixture(scope="session")
def visit(browser):
    """Opens a file or an address. On leaving, there must have been no error, and no request elsewhere."""
    page, errors, requests = browser.new_page(has_touch=True), [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    page.set_default_timeout(1000 * PATIENCE)
    expect.set_options(timeout=1000 * PATIENCE)

    @contextmanager
    def opened(where):
        url = where if str(where).startswith("http://") else f"file://{where}"
        page.goto("about:blank")
        page.set_viewport_size({"width": 1280, "height": 800})
        errors.clear()
        requests.clear()
        page.goto(url)
        calm(page)
        yield page
        calm(page)
        assert not errors
        assert not [
            other for other in requests if not other.startswith(("data:", "blob:", url.split("#")[0]))
        ]

    return opened
