"""The atlas's tiles, its server, its static site and its command."""

import gzip
import json
import re
import shutil
import signal
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest
from browsing import atlas, find, part, served, shown, site_of
from commands import NEARFAR, Started, nearfar, until
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from scipy.spatial.distance import cdist
from seaweed import s3  # noqa: F401

from nearfar.errors import BadInput
from nearfar.flows.stages.tiles import chosen_maps
from nearfar.report.atlas import pyramid, site
from nearfar.report.atlas.nearest import map_search
from nearfar.storage.core import upkeep
from nearfar.storage.core.store import Store

# ruff: noqa: F811
get = partial(httpx.get, trust_env=False, timeout=120)


@given(st.integers(1, 30_000), st.sampled_from([64, 256]), st.sampled_from([1, 7, 10**6]))
def test_each_level_seats_a_quarter_of_the_last_in_tiles_that_do_not_overlap(items, sheet, spots):
    points = np.random.default_rng(items).integers(spots, size=(items, 2)).astype(np.float32)
    seated, levels = pyramid.seating(points, sheet), pyramid.levels_of(items)
    members = [seated[level.start : level.seats.stop] for level in levels]
    assert sorted(members[0]) == list(range(items))
    for finer, thinner in zip(members, members[1:], strict=False):  # noqa: RUF007
        assert len(set(thinner)) == len(finer) // 4
        assert set(thinner) <= set(finer)
    boxes = pyramid.boxes(points[members[0]])
    low, high = np.maximum(boxes[:, None, :2], boxes[:, :2]), np.minimum(boxes[:, None, 2:], boxes[:, 2:])
    assert not np.triu((low < high).all(axis=2), 1).any()


def test_the_server_gives_this_atlas_alone_and_only_under_a_local_name(tiled, small_tiles, pictured):
    path = next(small_tiles.paths())
    assert get(tiled + path).content == small_tiles.file(path)
    assert get(tiled, headers={"Host": "localhost:8"}).status_code == 200
    for own in ("", path):
        assert get(tiled + own, headers={"Host": "maps.example"}).status_code == 400
    folder = path.rsplit("/", 2)[0]
    others = [
        f"runs/{pictured.id}/report.html",
        "zarr.json",
        f"{folder}/index/none.bin",
        f"{folder}/none/x.bin",
    ]
    for other in [*others, f"{folder}/%2e%2e/zarr.json", path.replace(folder, "tiles/0")]:
        assert get(tiled + other).status_code == 404


def test_tiles_are_built_on_the_workers_and_a_plain_file_server_hosts_the_site(
    pictured, cluster, visit, tmp_path
):
    folder, store = tmp_path / "www" / "my atlas", pictured.store.files.url
    (folder / "tiles" / "earlier").mkdir(parents=True)
    words = [pictured.id, "-m", "tsne", "--store", store, "--scheduler", cluster]
    assert "tsne tiles" in nearfar("atlas", *words, "-o", folder).stderr
    assert len(list(folder.glob("tiles/*"))) == 2
    handler = partial(SimpleHTTPRequestHandler, directory=folder.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with visit(f"http://127.0.0.1:{server.server_port}/my%20atlas/") as page:
            atlas(page)
            find(page, "d3/599.png")
            expect(part(page, "keeps")).to_contain_text("tsne keeps")
            assert len(shown(page)["boxes"]) > 20
        server.shutdown()

    with Started([*NEARFAR, "atlas", *words]) as serving:
        address = until(lambda: re.search(r"http://127.0.0.1:\d+/", serving.printed()))[0]
        assert get(address).content == (folder / "index.html").read_bytes()
        assert "tiles" not in serving.printed()
        serving.process.send_signal(signal.SIGINT)
        assert serving.process.wait(120) == 0
    assert upkeep.verify(Store.open(store))[1] == []


def test_what_cannot_be_shown_or_written_is_refused(pictured, tmp_path):
    with pytest.raises(BadInput, match="Did you mean 'tsne'"):
        chosen_maps(pictured.record, None, ["tnse"])
    with pytest.raises(BadInput, match="Did you mean 'digits'"):
        chosen_maps(pictured.record, "digit", [])
    (tmp_path / "index.html").write_text("someone's own page")
    for target, message in [(tmp_path, "holds other files"), (tmp_path / "index.html", "is a file")]:
        with pytest.raises(BadInput, match=message):
            site.check_folder(target)


def test_an_atlas_is_built_in_and_served_from_a_store_on_s3(tabled, s3, tmp_path):
    source, pca = tabled.record.sources[0], tabled.record.result("pca")
    refs = [source.bank, source.space, source.graph, source.findings, pca.embedding, pca.assessment]
    refs += tabled.store.refs("borders")
    Store.open(tmp_path, create=True)
    for ref in {*refs, *(needed for own in refs for needed in tabled.store.get(own).inputs)}:
        shutil.copytree(tabled.store.files.url_of(ref), tmp_path / ref)
    s3.fs.put(f"{tmp_path}/", f"{s3.url}/maps", recursive=True)
    found = site_of(tabled, ["pca"], Store.open(f"{s3.url}/maps"))
    with served(found) as address:
        tags = get(address + next(path for path in found.paths() if "tags-0" in path)).content
    assert json.loads(gzip.decompress(tags))["ids"] == tabled.items("pca").index.tolist()


@pytest.mark.parametrize("nodes", [1, 3, 8, 1000])
def test_the_nearest_in_a_map_are_exact_where_items_share_their_spots(nodes):
    y = np.random.default_rng(0).integers(nodes, size=(600, 2)).astype(float)
    gaps = cdist(y, y) + np.diag(np.full(len(y), np.inf))
    found = map_search(y)(np.arange(len(y)))
    np.testing.assert_array_equal(np.take_along_axis(gaps, found, axis=1), np.sort(gaps)[:, :10])
    assert all(len(set(row)) == 10 for row in found.tolist())
