"""Two small real runs, and a browser that reports whatever a page does wrong."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from sklearn.datasets import load_digits, load_iris

import nearfar

HOSTILE = "</script><b>"
PATIENCE = 120_000  # milliseconds
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]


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
def visit(browser):
    """Opens a file. On leaving, there must have been no console error and no request."""

    page, errors, requests = browser.new_page(viewport={"width": 1300, "height": 900}), [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    page.set_default_timeout(PATIENCE)
    expect.set_options(timeout=PATIENCE)

    @contextmanager
    def opened(path):
        errors.clear()
        requests.clear()
        page.goto(f"file://{path}")
        page.wait_for_selector("[aria-busy=true]", state="detached")
        yield page
        assert not errors
        assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [f"file://{path}"]

    return opened
