import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sources import read, said, saved

from nearfar.errors import BadInput
from nearfar.storage.readers.pairs.matrices import read_weights
from nearfar.storage.readers.tables.features import Known

WORDS = ["Oslo", "Rome", "Bern", "Kyiv", "Riga", "Faro", "Linz", "Cork", "Nice"]
NUMBERS = ["434", "445", "465", "472", "490", "504", "537", "555", "584"]
PARTS = {
    "square": lambda i, j: True,
    "no diagonal": lambda i, j: i != j,
    "lower": lambda i, j: i >= j,
    "strictly lower": lambda i, j: i > j,
    "upper": lambda i, j: i <= j,
    "strictly upper": lambda i, j: i < j,
}


def distances(count):
    return squareform(pdist(np.random.default_rng(count).normal(size=(count, 3)))).round(2)


def written(matrix, part, separator, padded, rows, columns, corner=""):
    lines = [[corner] * bool(rows and corner is not None) + columns] if columns else []
    for i, row in enumerate(matrix):
        cells = [str(value) if PARTS[part](i, j) else "" for j, value in enumerate(row)]
        lines.append(([rows[i]] if rows else []) + (cells if padded else [cell for cell in cells if cell]))
    return "".join(separator.join(line) + "\n" for line in lines)


def mirrored(items, diagonal=0):
    found = np.where(np.isnan(items.rows), items.rows.T, items.rows)
    return np.where(np.eye(len(found), dtype=bool) & np.isnan(found), diagonal, found)


@pytest.mark.parametrize("count", [4, 9])
@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("kind", ["dissimilarity", "similarity"])
def test_every_layout_of_a_matrix_gives_its_values_and_names(tmp_path, count, part, kind):
    matrix = distances(count) if kind == "dissimilarity" else np.exp(-distances(count)).round(3)
    words, numbers = WORDS[:count], NUMBERS[:count]
    names = [(None, None), (words, None), (None, words), (words, words), (numbers, numbers)]
    forms = [(",", True), ("\t", True)] + [(",", False), (" ", False)] * (part != "no diagonal")
    wrong = []
    for (rows, columns), (separator, padded) in itertools.product(names, forms):
        for corner in ("", "place", None) if rows and columns else ("",):
            text = written(matrix, part, separator, padded, rows, columns, corner)
            try:
                items = read(saved(tmp_path / "m.txt", text), input=kind)
                assert items.ids.tolist() == (rows or columns or [str(at) for at in range(count)])
                np.testing.assert_array_equal(mirrored(items, matrix[0, 0]), matrix)
            except (BadInput, AssertionError) as error:
                wrong.append(f"{text}{error}")
    assert not wrong, "\n\n".join(wrong)


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("columns", [None, WORDS])
def test_titles_and_remarks_around_a_matrix_are_skipped(tmp_path, part, columns):
    text = (
        "Road distances\n\n" + written(distances(9), part, ",", True, WORDS, columns) + "\nSource: an atlas\n"
    )
    items = read(saved(tmp_path / "m.csv", text), input="dissimilarity")
    assert items.ids.tolist() == WORDS
    np.testing.assert_array_equal(mirrored(items), distances(9))
    assert "Skipped as a title" in said(items)


@pytest.mark.parametrize(
    "text",
    [
        "  a b c\nb 1\nc 2 4\nd 3 5 6\n",  # as R prints a dist
        "4\na 0 1 2 3\nb 1 0 4 5\nc 2 4 0 6\nd 3 5 6 0\n",  # PHYLIP
        "4\na\nb 1\nc 2 4\nd 3 5 6\n",
        ",d,b,a,c\na,3,1,0,2\nb,5,0,1,4\nc,6,4,2,0\nd,0,5,3,6\n",
        "d,c,b,a,\n3,2,1,0,a\n5,4,0,1,b\n6,0,4,2,c\n0,6,5,3,d\n",
        ";a;b;c;d\na;-;1,0;2,0;3,0\nb;1,0;-;4,0;5,0\nc;2,0;4,0;-;6,0\nd;3,0;5,0;6,0;-\n",
        ",a,b,c,d\n,km,km,km,km\na,0,1,2,3\nb,1,0,4,5\nc,2,4,0,6\nd,3,5,6,0\nTotal,6,10,12,14\n",
        "from,to,km\na,b,1\na,c,2\na,d,3\nb,c,4\nb,d,5\nc,d,6\n",
        "a b 1\na c 2\na d 3\nb c 4\nb d 5\nc d 6\n",
    ],
)
def test_matrices_as_other_programs_write_them(tmp_path, text):
    items = read(saved(tmp_path / "m.txt", text), input="dissimilarity")
    assert items.ids.tolist() == list("abcd")
    np.testing.assert_array_equal(mirrored(items), squareform(np.arange(1.0, 7)))


def test_names_that_r_changed_in_the_header_still_match(tmp_path):
    text = '"","The.Hague","X2nd","St..Ives"\n"St. Ives",2,3,0\n"The Hague",0,1,2\n"2nd",1,0,3\n'
    items = read(saved(tmp_path / "m.csv", text), input="dissimilarity")
    assert items.rows.tolist() == [[0, 2, 3], [2, 0, 1], [3, 1, 0]]
    assert not items.warnings


def test_missing_entries_are_nan_and_asymmetry_is_kept(tmp_path):
    text = ",a,b,c,d\na,0,1,NA,3\nb,9,0,4,\nc,?,4,0,6\nd,3,,6,0\n"
    rows = read(saved(tmp_path / "m.csv", text), input="dissimilarity").rows
    assert np.argwhere(np.isnan(rows)).tolist() == [[0, 2], [1, 3], [2, 0], [3, 1]]
    assert (rows[0, 1], rows[1, 0]) == (1, 9)


def test_arrays_frames_and_condensed_vectors_give_one_matrix(tmp_path):
    matrix, frame = distances(9), pd.DataFrame(distances(9), WORDS, WORDS)
    np.save(tmp_path / "pairs.npy", squareform(matrix))
    np.savetxt(tmp_path / "column.txt", squareform(matrix))
    np.savetxt(tmp_path / "row.txt", squareform(matrix)[None])
    np.savetxt(tmp_path / "square.txt", matrix)
    np.savez(tmp_path / "both.npz", x=np.ones((9, 3)), d=matrix)
    frame.to_parquet(tmp_path / "frame.parquet")
    frame.to_excel(tmp_path / "frame.xlsx")
    pd.DataFrame(matrix).to_csv(tmp_path / "counted.csv")
    pd.DataFrame(matrix).to_csv(tmp_path / "header.csv", index=False)
    pd.DataFrame(matrix).to_csv(tmp_path / "index.csv", header=False)
    given = [matrix, matrix.tolist(), squareform(matrix), sparse.csr_array(matrix), frame, frame[WORDS[::-1]]]
    for source in [*given, pd.DataFrame(matrix), frame.reset_index(), *sorted(tmp_path.iterdir())]:
        np.testing.assert_array_equal(mirrored(read(source, input="dissimilarity")), matrix, str(source))


def test_a_text_column_beside_a_matrix_gives_its_labels():
    frame = pd.DataFrame(distances(4), WORDS[:4], WORDS[:4]).assign(region=list("nsns"))
    items = read(frame, input="dissimilarity")
    assert items.labels.tolist() == list("nsns")
    np.testing.assert_array_equal(items.rows, distances(4))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b,c,d\na,0,1,2,3\nb,1,0,far,5\nc,2,4,0,6\nd,3,5,6,0\n", "line 3, column 'c', holds 'far'"),
        (
            ",a,b,c,x\nb,0,1,2,3\na,1,0,4,5\nd,2,4,0,6\nc,3,5,6,0\n",
            "Only in the rows: d. Only in the columns: x",
        ),
        ("".join(f"{n}.5,2,3,4,5\n" for n in range(8)), "8 rows and 5 columns"),
        ("1\n2\n3\n4\n5\n", "vector of 5 values"),
        (",1,2,3\n1,,4,5\n2,4,,6\n3,5,6,\n", "--header yes or --header no"),
        ("from,to,km\na,b,1\na,c,2\nb,c,3\na,b,4\n", "several values for 'a' and 'b'"),
    ],
)
def test_a_matrix_that_cannot_be_read_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        read(saved(tmp_path / "m.csv", text), input="dissimilarity")


@pytest.mark.parametrize("names", [WORDS[:5], NUMBERS[:5]])
@pytest.mark.parametrize("count", [1, 2, 5, 7])
def test_new_items_have_a_rectangular_matrix(tmp_path, names, count):
    new, known = [f"new {at}" for at in range(count)], Known(names, None)
    frame = pd.DataFrame(distances(12)[5 : 5 + count, :5], new, names[::-1])
    for index, header in itertools.product((True, False), repeat=2):
        frame.to_csv(tmp_path / "new.csv", index=index, header=header)
        items = read(tmp_path / "new.csv", known, input="dissimilarity")
        np.testing.assert_array_equal(items.rows, frame.to_numpy())
        assert items.feature_names == (names[::-1] if header else None)
        assert (items.ids.tolist() == new) == index


def test_weights_come_in_the_order_of_the_ids(tmp_path):
    frame = pd.DataFrame(distances(9), WORDS, WORDS)
    frame.to_csv(tmp_path / "named.csv")
    np.save(tmp_path / "plain.npy", distances(9))
    some = WORDS[:2:-1]
    np.testing.assert_array_equal(read_weights(tmp_path / "named.csv", some), frame.loc[some, some])
    np.testing.assert_array_equal(read_weights(tmp_path / "plain.npy", WORDS), distances(9))
    with pytest.raises(BadInput, match="none for Graz"):
        read_weights(tmp_path / "named.csv", [*WORDS[1:], "Graz"])
    with pytest.raises(BadInput, match="9 items, and there are 6"):
        read_weights(tmp_path / "plain.npy", some)


def test_the_published_matrices_are_read_and_recognised(data):
    for name, kind in (("eurodist.csv", "dissimilarity"), ("ekman-similarity.csv", "similarity")):
        path = data / "formats/dissimilarity" / name
        expected, items = pd.read_csv(path, index_col=0), read(path, input=kind)
        np.testing.assert_array_equal(items.rows, expected)
        assert items.ids.tolist() == list(expected.columns)
        assert "--input dissimilarity or --input similarity" in read(path).warnings[-1]


def test_a_symmetric_array_given_as_features_gets_the_flag():
    assert "--input dissimilarity" in said(read(distances(9)))
    assert not read(np.random.default_rng(0).random((9, 9))).warnings


def test_a_large_matrix_with_unknown_pairs_stays_sparse_as_a_neighbour_graph(tmp_path):
    count = 60_000
    starts, lengths = np.arange(count), np.arange(count) % 7.0
    matrix = sparse.csr_array((lengths, (starts, (starts + 1) % count)))
    pairs = pd.DataFrame({"from": starts[:5001], "to": (starts[:5001] + 1) % 5001, "km": lengths[:5001]})
    for source, kind, items in (
        (matrix, "dissimilarity", count),
        (matrix[:9, :9], "neighbours", 8),
        (pairs, "dissimilarity", 5001),
        (pairs[:9], "neighbours", 9),
    ):
        found = read(source, input=kind)
        assert (found.kind, found.rows.data.tolist()) == ("neighbours", lengths[:items].tolist())
    with pytest.raises(BadInput, match="60,000 items, and the limit is 50,000"):
        read(matrix, input="similarity")
    with pytest.raises(BadInput, match="A neighbour graph is a sparse matrix"):
        read(distances(9), input="neighbours")
