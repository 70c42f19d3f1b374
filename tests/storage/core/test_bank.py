import json

import numpy as np
import pytest
import xxhash

from nearfar.notes import Note
from nearfar.storage.core import artifact, bank, chunks, segments
from nearfar.storage.core.bank import LazyIds, obtain_bank
from nearfar.storage.core.segments import Index, digest, obtain_segment
from nearfar.storage.core.store import Store
from nearfar.storage.readers.items import Items

IDS = np.array([f"é/{at}" for at in range(100)], segments.TEXT)
LABELS = np.array(["b", "", "a", "b"] * 25, segments.TEXT)
COLUMNS = {
    "size": np.arange(100) / 2,
    "count": np.arange(100),
    "odd": np.arange(100) % 2 == 1,
    "day": np.array(["2024-05-01", "NaT"] * 50, "M8[D]"),
    "word": LABELS,
}


@pytest.fixture
def obtain(tmp_path, monkeypatch):
    """Banks whose texts are stored ten to a chunk."""
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 640)
    monkeypatch.setattr(bank, "TEXT_BLOCK", 10)
    store = Store.open(tmp_path, create=True)
    ref = obtain_segment(store, 0, lambda: {"rows": np.zeros((100, 1))}).ref

    def obtain(**fields):
        items = Items(kind="features", rows=None, ids=IDS, **fields)
        return obtain_bank(store, items, 0, lambda: Index.whole([ref], [100]))[0]

    return obtain


@pytest.mark.parametrize("items", [slice(15, 32), slice(0, 0), np.array([99, 3, 3]), [7], COLUMNS["odd"]])
def test_ids_labels_and_columns_are_read_by_position(obtain, items):
    found = obtain(labels=LABELS, columns=COLUMNS)
    assert found.ids_at(items).tolist() == IDS[items].tolist()
    assert found.labels_at(items).tolist() == LABELS[items].tolist()
    for name, values in COLUMNS.items():
        assert found.column_at(name, items).tolist() == values[items].tolist()


def test_only_the_chunks_that_are_asked_for_are_read_and_few_stay_in_memory(obtain, tmp_path):
    found = obtain()
    assert found.positions_of(["é/42", "absent", "é/0"]).tolist() == [42, -1, 0]
    artifact._text_cache.clear()
    for at in set(range(10)) - {4}:
        (tmp_path / found.ref / f"ids/c.{at}").unlink()
    assert found.ids_at(slice(41, 43)).tolist() == ["é/41", "é/42"]
    assert LazyIds(found)[45] == LazyIds(found, np.array([0, 45]))[1] == "é/45"
    assert not any(path.startswith("ids/") for *_, path in artifact._cache)


def test_labels_come_as_codes(obtain):
    names, codes = obtain(labels=LABELS).label_codes()
    assert (names.tolist(), names[codes].tolist()) == (["", "a", "b"], LABELS.tolist())
    assert (obtain().label_codes(), obtain().labels_at(slice(2))) == (None, None)


@pytest.mark.parametrize("count", [0, 7, 14, 100])
def test_the_digest_of_texts_by_blocks_is_that_of_their_json(monkeypatch, count):
    monkeypatch.setattr(segments, "TEXT_BLOCK", 7)
    assert digest(IDS[:count]) == xxhash.xxh3_128_hexdigest(json.dumps(IDS[:count].tolist()).encode())


def test_a_note_counts_in_the_key_by_its_code_and_fields_and_not_by_its_wording(obtain):
    first, reworded, other = (
        obtain(notes=(Note("limited", sentence, limit=limit),))
        for sentence, limit in (("Only 5.", 5), ("Just five.", 5), ("Only 5.", 6))
    )
    assert first.ref == reworded.ref != other.ref
    assert (first.notes, first.notes[0].code, first.notes[0].fields) == (["Only 5."], "limited", {"limit": 5})
