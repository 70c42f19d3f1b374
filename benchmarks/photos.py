"""Folders of photos, beside Pillow at its fastest."""

import io
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from measuring import Row, command, stage_seconds, timed, within
from PIL import Image, ImageOps

PHOTOS, SIZE = 2000, (4000, 3000)


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = _photos(folder / "photos")
        cores = len(psutil.Process().cpu_affinity())
        peer = f"Pillow with `draft` on {cores} threads"
        with ThreadPoolExecutor(cores) as pool:
            loop = timed(lambda: list(pool.map(_reduced, paths)))
        fresh = {"NUMBA_CACHE_DIR": str(folder / "kernels"), "PREFECT_HOME": str(folder / "prefect")}
        first = command("compare", folder / "photos", "--store", folder / "first", **fresh)
        work = f"A newcomer's first `compare` of {PHOTOS} photos of 12 megapixels, with compilation"
        yield within(work, f"opening and resizing them by {peer}", first.seconds, loop.seconds, 5)

        tenth, whole = (
            command(
                "ingest",
                folder / "photos",
                "--limit",
                count,
                "--workers",
                cores,
                "--store",
                folder / str(count),
            )
            for count in (PHOTOS // 10, PHOTOS)
        )
        few, many = (stage_seconds(done.result, "bank") for done in (tenth, whole))
        also = f"{whole.seconds:.0f} s as a whole command"
        work = f"Ingesting them on {cores} workers, with checksums, thumbnails and storing"
        yield within(work, peer, many, loop.seconds, 1.5, also)
        time, memory = many / few, whole.peak / tenth.peak
        text = f"{time:.1f}x the time, {memory:.2f}x the peak memory"
        yield Row("Ten times the photos", text, "12x, 1.5x", time <= 12 and memory < 1.5)


def _reduced(path: Path) -> np.ndarray:
    """Decoded at an eighth of its size, as nearfar does. Pillow releases the GIL while it decodes."""
    with Image.open(path) as image:
        image.draft("RGB", (128, 128))
        return np.asarray(image.resize((64, 64), reducing_gap=3))


def _photos(folder: Path) -> list[Path]:
    """Baseline JPEGs of about 2 MB: crops of scikit-image's samples, enlarged, with a sensor's grain.

    A hundred pictures are each saved twenty times. A comment makes every file differ, so all are decoded.
    """
    from skimage import data

    folder.mkdir()
    rng = np.random.default_rng(0)
    samples = [Image.fromarray(one()) for one in (data.astronaut, data.coffee, data.chelsea, data.rocket)]
    grain = rng.normal(0, 3, (SIZE[1], SIZE[0], 1)).astype(np.int16)
    for number in range(100):
        crop = ImageOps.fit(
            samples[number % 4], SIZE, bleed=rng.uniform(0, 0.3), centering=tuple(rng.random(2))
        )
        pixels = (np.asarray(crop) + grain).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(saved := io.BytesIO(), "JPEG", quality=90, comment="copy 0000")
        for at in range(number, PHOTOS, 100):
            (folder / f"{at}.jpg").write_bytes(saved.getvalue().replace(b"copy 0000", b"copy %04d" % at, 1))
    return sorted(folder.iterdir())
