"""The error rates of the findings, on data where the truth is planted.

The thresholds were chosen on the first 30,000 images of each set and on seeds below 100. This suite uses
the other images, other seeds and other shapes; `python benchmarks/findings.py` repeats the calibration.
cleanlab runs in a process of its own: set CLEANLAB_PYTHON if it has an environment of its own too.
"""

import gzip
import io
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from measuring import Row, data_folder, idx_images
from PIL import Image
from sklearn import datasets
from sklearn.metrics import average_precision_score, roc_auc_score

import nearfar
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.findings import labels
from nearfar.dr_tasks.findings.borders import find_borders
from nearfar.dr_tasks.findings.drift import ALARM, find_drift
from nearfar.dr_tasks.findings.sample import K
from nearfar.dr_tasks.findings.suspects import Found, find_suspects
from nearfar.dr_tasks.neighbours.graph import exact_graph
from nearfar.dr_tasks.spaces.space import Space

SETS = {"fashion-mnist": "Fashion-MNIST", "mnist": "MNIST"}
ITEMS, REPEATS, DRIFT_TRIALS = 4000, 3, 20


@dataclass(frozen=True)
class Part:
    images: range
    seed: int

    def random(self, trial: int) -> np.random.Generator:
        return np.random.default_rng(self.seed + trial)

    def draw(self, name: str, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        chosen = rng.choice(self.images, count, replace=False)
        return idx_images(name)[chosen], idx_labels(name)[chosen]


CALIBRATION, KEPT_ASIDE = Part(range(30_000), 0), Part(range(30_000, 70_000), 100)


def measure(part: Part = KEPT_ASIDE) -> Iterator[Row]:
    for rows in (borders, wrong_labels, near_copies, foreign_images, drift):
        yield from rows(part)


@cache
def idx_labels(name: str) -> np.ndarray:
    files = (data_folder() / name / f"{part}-labels-idx1-ubyte.gz" for part in ("train", "t10k"))
    return np.concatenate([np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=8) for f in files])


def suspects(x: np.ndarray, y: np.ndarray | None = None) -> Found:
    space, codes = Space(x), np.full(len(x), -1) if y is None else y.astype(np.int32)
    return find_suspects(space, exact_graph(space, K, Threads()), codes, None, Threads())


def datalab(x: np.ndarray, y: np.ndarray, **graph: np.ndarray) -> dict[str, np.ndarray]:
    """cleanlab's label scores (lower is more doubtful), and the seconds that it took."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "given.npz"), x=x, y=y, **graph)
        script = Path(__file__).with_name("datalab_peer.py")
        subprocess.run([os.environ.get("CLEANLAB_PYTHON", sys.executable), script, folder], check=True)
        return dict(np.load(Path(folder, "found.npz")))


def tally(x: np.ndarray, classes: np.ndarray | None, seed: int) -> np.ndarray:
    """The real borders and all borders on two t-SNE maps; with `classes`, those between two classes."""
    with warnings.catch_warnings(action="ignore"):
        maps = [nearfar.embed(x, "tsne", perplexity=perplexity, seed=seed) for perplexity in (4, 30)]
    real = []
    for found in find_borders(Space(x), maps, Threads()):
        counted = np.ones(len(found["real"]), bool)
        if classes is not None:
            groups = range(found["group"].max() + 1)
            commonest = np.array([np.bincount(classes[found["group"] == one]).argmax() for one in groups])
            counted = np.not_equal(*commonest[found["pairs"].T])
        real += found["real"][counted].tolist()
    return np.array([sum(real), len(real)])


def borders(part: Part) -> Iterator[Row]:
    rng, seed = part.random(0), part.seed
    balls = rng.normal(size=(1200, 3)), rng.normal(size=(1000, 4))
    gapless = {
        "Gaussians": [rng.normal(size=(1200, dims)) for dims in (4, 20, 60)],
        "cubes": [rng.uniform(size=(1200, dims)) for dims in (2, 3, 8)],
        "spheres": [x / np.linalg.norm(x, axis=1, keepdims=True) for x in balls],
        "Swiss rolls": [datasets.make_swiss_roll(n, random_state=seed + n)[0] for n in (900, 1300, 1800)],
    }
    for name, sets in gapless.items():
        real, count = sum(tally(x, None, seed) for x in sets)
        text = f"{real} of {count}, {real / count:.1%}"
        yield Row(f"Borders called real in {name}", text, "at most 5%", real <= 0.05 * count)
    blobs = [
        datasets.make_blobs(1200, dims, centers=count, center_box=(-reach, reach), random_state=seed + dims)
        for dims, count, reach in ((6, 5, 8), (15, 10, 3), (50, 7, 1.5))
    ]
    grouped = {
        "planted groups": (blobs, 0.9),
        "classes of `digits`, which was also in the calibration": (
            [datasets.load_digits(return_X_y=True)],
            0.85,
        ),
        "classes of 3000 MNIST digits": ([part.draw("mnist", 3000, rng)], 0.85),
    }
    for name, (pairs, target) in grouped.items():
        real, count = sum(tally(x, classes, seed) for x, classes in pairs)
        text = f"{real} of {count}, {real / count:.1%}"
        yield Row(f"Borders found between {name}", text, f"{target:.0%}", real >= target * count)


def mislabelled(part: Part, name: str, trial: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Images, their labels, and which of those were replaced."""
    rng = part.random(trial)
    x, y = part.draw(name, ITEMS, rng)
    wrong = rng.permutation(ITEMS) < 0.03 * ITEMS
    return x, (y + wrong * rng.integers(1, 10, ITEMS)) % 10, wrong


def flag_rates(part: Part, name: str) -> str:
    """On draws of their own, since the flag's threshold was lowered after the others had been seen."""
    flagged, caught = 0, 0
    for x, y, wrong in (mislabelled(part, name, 50 + trial) for trial in range(REPEATS)):
        flags = suspects(x, y).label_doubt > labels.DOUBTFUL
        flagged, caught = flagged + flags.sum(), caught + flags[wrong].sum()
    planted = 0.03 * ITEMS * REPEATS
    return f"{caught / planted:.0%} are flagged, and {caught / flagged:.0%} of the flags are right"


def wrong_labels(part: Part) -> Iterator[Row]:
    for (name, title), target in zip(SETS.items(), (0.78, 0.88), strict=True):
        ours, theirs = [], []
        for x, y, wrong in (mislabelled(part, name, trial) for trial in range(REPEATS)):
            ours.append(average_precision_score(wrong, suspects(x, y).label_doubt))
            theirs.append(average_precision_score(wrong, -datalab(x, y)["label_score"]))
        text = f"{np.mean(ours):.3f} ({min(ours):.3f} to {max(ours):.3f}); Datalab {np.mean(theirs):.3f}"
        work, met = (
            f"3% wrong labels, {title} 4000, average precision",
            np.mean(ours) >= max(target, np.mean(theirs)),
        )
        yield Row(work, f"{text}. {flag_rates(part, name)}", f"{target}, and Datalab's", met)


def altered(row: np.ndarray, kind: int, rng: np.random.Generator) -> np.ndarray:
    """With noise of 3 to 10 grey levels, as a JPEG of quality 40 to 90, or resized to 18 to 64 pixels."""
    picture = Image.fromarray(row.reshape(28, 28))
    if kind == 0:
        return np.rint(row + rng.normal(0, rng.uniform(3, 10), row.shape)).clip(0, 255).astype(np.uint8)
    if kind == 1:
        picture.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(40, 91)))
        return np.asarray(Image.open(file)).ravel()
    side = int(rng.integers(18, 65))
    return np.asarray(picture.resize((side, side), Image.Resampling.BILINEAR).resize((28, 28))).ravel()


def near_copies(part: Part) -> Iterator[Row]:
    """Shuffled pixels stand for any vectors that are not pictures."""
    for name, title in SETS.items():
        counts, planted = np.zeros((2, 2), int), 90
        for trial in range(REPEATS):
            rng = part.random(trial)
            x = part.draw(name, ITEMS, rng)[0]
            x = np.vstack([x, [altered(x[at], at % 3, rng) for at in range(planted)]])
            for at, rows in enumerate((x, np.ascontiguousarray(x[:, rng.permutation(784)]))):
                copy_of = suspects(rows).copy_of
                counts[at] += (copy_of[ITEMS:] == np.arange(planted)).sum(), (copy_of >= 0).sum()
        found, true = counts[:, 0] / (planted * REPEATS), counts[:, 0] / counts[:, 1]
        texts = [f"{a:.1%} found, {b:.1%} of the pairs true" for a, b in zip(found, true, strict=True)]
        text = f"{texts[0]}. With the pixels shuffled: {texts[1]}"
        yield Row(f"90 near-copies, {title} 4000", text, "95%; 95%", min(found[0], true[0]) >= 0.95)


def foreign_images(part: Part) -> Iterator[Row]:
    for name, other in zip(SETS, reversed(SETS), strict=True):
        areas, flags, foreign = [], [], np.arange(ITEMS) < ITEMS // 100
        for trial in range(REPEATS):
            rng = part.random(50 + trial)
            x = part.draw(name, ITEMS, rng)[0]
            x[foreign] = part.draw(other, foreign.sum(), rng)[0]
            found = suspects(x)
            areas.append(roc_auc_score(foreign, found.strangeness))
            flags.append(found.strangeness > found.strange_from)
        caught, false = np.mean(flags, axis=0)[foreign].mean(), np.mean(flags, axis=0)[~foreign].mean()
        text = f"{np.mean(areas):.3f}; {caught:.0%} are flagged, and {false:.1%} of the others"
        yield Row(
            f"1% {SETS[other]} in {SETS[name]} 4000, area under ROC", text, "0.94", np.mean(areas) >= 0.94
        )


def drift(part: Part) -> Iterator[Row]:
    """Each class of each set in turn is the new one."""
    earlier, added = np.arange(3000), np.arange(3000, 4000)
    alarms, novel, missed = np.zeros(3, int), np.zeros(2), []
    for name, title in SETS.items():
        for trial in range(DRIFT_TRIALS):
            x, y = part.draw(name, 5000, part.random(trial))
            same = x[y != trial % 10][:4000]
            changed = Space(np.vstack([same[:-50], x[y == trial % 10][:50]]))
            found = [find_drift(space, earlier, added, Threads()) for space in (Space(same), changed)]
            # A label of their own leads to a second test, and halves the level of both.
            labelled = (
                found[1].p <= ALARM / 2
                or find_drift(changed, earlier, added, Threads(), added >= 3950).drifted
            )
            alarms += found[0].drifted, found[1].drifted, labelled
            novel += found[0].novel.mean(), found[1].novel[-50:].mean()
            if not found[1].drifted:
                missed.append(f"{title} {trial % 10}")
    trials = len(SETS) * DRIFT_TRIALS
    counts, work = [f"{count} of {trials}" for count in alarms], "Drift alarms, 1000 images added to 3000"
    text = f"{counts[0]}; {novel[0] / trials:.1%} of the images are novel"
    yield Row(f"{work}, no change", text, "at most 5%", alarms[0] <= 0.05 * trials)
    text = (
        f"{counts[1]}; {novel[1] / trials:.0%} of the class are novel. Missed: {', '.join(missed) or 'none'}"
    )
    yield Row(f"{work}, 5% of a new class, without labels", text, "at least 95%", alarms[1] >= 0.95 * trials)
    yield Row(
        f"{work}, 5% of a new class, with labels", counts[2], "at least 95%", alarms[2] >= 0.95 * trials
    )


if __name__ == "__main__":
    for row in measure(CALIBRATION):
        print(row, flush=True)
