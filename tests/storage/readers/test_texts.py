import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sources import read, rows_of, said, saved

from nearfar.errors import BadInput
from nearfar.storage.readers.tables.features import Known

TEXTS = [
    "The cat, the hat; a CAT.",
    'A dog said "woof", twice',
    "Café au lait for two",
    "Dog and cat\nand hat",
]


def counted(items):
    return [
        {w: n for w, n in zip(items.feature_names, row, strict=True) if n} for row in rows_of(items).tolist()
    ]


def test_documents_in_any_container_have_the_counts_of_scikit_learn(tmp_path):
    frame = pd.DataFrame({"topic": list("abab"), "story": TEXTS, "stars": [1, 2, 3, 3]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_csv(tmp_path / "a.tsv", sep="\t")
    frame[["story"]].to_csv(tmp_path / "alone.csv", index=False)
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    saved(tmp_path / "lines.txt", "\r\n".join(text.replace("\n", " ") for text in TEXTS))
    for at, encoding in enumerate(("utf-8-sig", "utf-16", "cp1252", "utf-8")):
        saved(tmp_path / f"folder/{5 * at}.txt", TEXTS[at], encoding)
    peer = CountVectorizer()
    expected = peer.fit_transform(TEXTS).toarray()
    for source in (frame, frame["story"], TEXTS, *sorted(tmp_path.iterdir())):
        items = read(source, input="text")
        assert (items.kind, items.feature_names) == ("text", list(peer.get_feature_names_out())), source
        assert (items.rows.format, rows_of(items).tolist()) == ("csr", expected.tolist())
        assert items.columns["text"][3] == "Dog and cat and hat"
    assert read(tmp_path / "a.xlsx", input="text", variable="story").labels.tolist() == list("abab")


def test_raw_text_between_tabs_keeps_its_quotes_and_its_lines(tmp_path):
    lines = ["ham\tSee you; soon", 'spam\t"Win now', 'ham\tHe said "no" twice', "spam\tFree; money"]
    items = read(saved(tmp_path / "messages", "\n".join(lines)), input="text")
    assert items.columns["text"].tolist() == [line.split("\t")[1] for line in lines]
    assert items.labels.tolist() == ["ham", "spam"] * 2
    sentences = "One long sentence stands here first\nand another\n"
    assert len(read(saved(tmp_path / "a.csv", sentences), input="text").ids) == 2


def test_subfolders_are_labels_and_documents_without_words_are_skipped(tmp_path):
    files = {
        "pets/2.txt": "cat",
        "pets/10": "dog",
        "pets/3.md": "? !",
        "web/a.html": "<p>fish<script>var</script>",
    }
    for name, text in {
        **files,
        ".hidden": "no",
        "pets/photo.jpg": "no",
        "web/bytes.txt": "\x01\x02\x03",
    }.items():
        saved(tmp_path / name, text)
    items = read(tmp_path, input="text")
    kept = items.take(np.flatnonzero(~items.skipped))
    assert kept.ids.tolist() == ["pets/2.txt", "pets/10", "web/a.html"]
    assert (kept.labels.tolist(), items.feature_names) == (["pets", "pets", "web"], ["cat", "dog", "fish"])
    assert all(name in said(items) for name in ("pets/3.md", "pets/photo.jpg", "skipped (1): web/bytes.txt"))
    with pytest.raises(BadInput, match=r"bytes\.txt"):
        read(tmp_path, input="text", strict=True)
    with pytest.raises(BadInput, match=r"no word \(1\): 1"):
        read(["one", "...", "two"], input="text", strict=True)
    with pytest.raises(BadInput, match="--input text"):
        read(tmp_path / "web")


def test_words_survive_accents_marks_and_scripts_without_spaces():
    items = read(["Cafe\u0301 CAFÉ", "हिन्दी भाषा", "猫と猫"], input="text")
    assert counted(items) == [{"café": 2}, {"हिन्दी": 1, "भाषा": 1}, {"猫": 2, "と": 1}]


def test_new_documents_are_counted_in_the_map_s_vocabulary():
    items = read(TEXTS, Known(["hat", "cat", "owl"], None), input="text")
    assert rows_of(items).tolist() == [[1, 2, 0], [0, 0, 0], [0, 0, 0], [1, 1, 0]]
    assert items.skipped.tolist() == [False, True, True, False]


def test_of_two_columns_of_documents_one_must_be_named():
    frame = pd.DataFrame({"question": TEXTS, "answer": TEXTS[::-1]})
    with pytest.raises(BadInput, match="--variable: question, answer"):
        read(frame, input="text")
    assert counted(read(frame, input="text", variable="answer"))[0] == {
        "and": 2,
        "cat": 1,
        "dog": 1,
        "hat": 1,
    }


def test_a_matrix_or_table_of_counts_is_counts():
    counts = np.array([[1, 0, 2], [0, 0, 0], [3, 1, 0], [0, 4, 4]])
    for source in (
        counts,
        sparse.coo_array(counts),
        pd.DataFrame(counts, list("wxyz"), ["cat", "dog", "hat"]),
    ):
        items = read(source, input="text")
        assert (items.kind, items.rows.format, rows_of(items).tolist()) == ("counts", "csr", counts.tolist())
        assert items.skipped.tolist() == [False, True, False, False]
    with pytest.raises(BadInput, match="-1 in row 1, column 2"):
        read(counts - 1, input="text")


def test_pcmac_is_the_same_in_both_formats(data):
    folder = data / "formats/sparse-text"
    market = read(folder / "pcmac.mtx", input="text", label=folder / "pcmac-labels.txt")
    light = read(folder / "pcmac.svmlight", input="text")
    assert (market.rows.shape, market.rows.nnz, (market.rows != light.rows).nnz) == ((1943, 3289), 93185, 0)
    assert market.labels.tolist() == light.labels.tolist() and (light.labels == "1").sum() == 982
