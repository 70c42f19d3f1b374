"""Each line of a text file that is not empty is an item, a header, or named in a note."""

import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sources import read, said, saved

from nearfar.errors import BadInput

X = np.random.default_rng(0).normal(size=(12, 5)).round(4)
TOKENS = ['"', '"yes', 'no"', "#", "#tag", "%", "%d", "'", ",", "NA", "2.5", "a\u00a0b"]


def vectors(words, separator=" "):
    return "".join(separator.join([word, *map(str, row)]) + "\n" for word, row in zip(words, X, strict=True))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60, derandomize=True)
@given(
    st.dictionaries(st.integers(0, 11), st.sampled_from(TOKENS), max_size=4),
    st.sampled_from(" \t"),
    st.booleans(),
)
def test_no_token_makes_word_vectors_vanish_or_merge(tmp_path, odd, separator, counted):
    words = [odd.get(at, f"word{at}") for at in range(12)]
    items = read(saved(tmp_path / "a.txt", ("12 5\n" if counted else "") + vectors(words, separator)))
    np.testing.assert_array_equal(items.rows, X)
    if len(set(words)) == 12 and (counted or "a\u00a0b" not in words):
        assert items.ids.tolist() == words


def test_word2vec_text_is_checked_against_its_first_line(tmp_path):
    text = vectors([f"word{at}" for at in range(11)] + ["new york"]).replace("\n", " \r\n")
    items = read(saved(tmp_path / "a.vec", f"2000000 5\n{text}"))
    assert (items.ids[-1], items.warnings[0].code) == ("new york", "count-differs")
    np.testing.assert_array_equal(
        read(saved(tmp_path / "a.vec", f"12 5\n{text}".replace("\n", "\r"))).rows, X
    )
    with pytest.raises(BadInput, match="line 14, must hold a word and 5 numbers"):
        read(saved(tmp_path / "a.vec", f"13 5\n{text}cut 0.5 0.25"))


def test_quotes_join_no_lines_that_are_whole_rows(tmp_path):
    words = [{2: '"yes', 7: 'no"'}.get(at, f"word{at}") for at in range(12)]
    assert read(saved(tmp_path / "a.csv", vectors(words, ","))).ids.tolist() == words
    prose = saved(tmp_path / "b.csv", 'id,text\n1,"Dear Ann\nyes, gladly"\n2,no thanks\n')
    assert read(prose, input="text").ids.tolist() == ["1", "2"]


@pytest.mark.parametrize(
    ("text", "options", "lines"),
    [
        ('id,x,y\na,1,2\n"b\nand c",3,4\nd,5,6\n', {}, [4]),
        ("# made by savetxt\n1 2\n#3 4\n5 6\n% end\n", {}, [1, 3, 5]),
        ("# Nodes: 3\n0 1\n# later\n1 2\n", {"input": "graph"}, [1, 3]),
        ("%,sym\na,b\nb,c\n# a remark\nc,a\n", {"input": "graph"}, [1, 4]),
        ("# km\n0 1 2\n1 0 3\n% remark\n2 3 0\n", {"input": "dissimilarity"}, [1, 4]),
        ("# made by scikit-learn\n1 1:2 2:3\n0 1:1 3:1\n", {}, [1]),
    ],
)
def test_the_notes_name_each_line_that_is_no_item(tmp_path, text, options, lines):
    items = read(saved(tmp_path / "a.txt", text), **options)
    assert [int(number) for number in re.findall(r"line (\d+)", said(items))] == lines


def test_the_notes_name_what_a_file_of_labels_or_a_folder_holds_in_vain(tmp_path):
    saved(tmp_path / "in/a.csv", "id,x,y\na,1,2\nb,3,5\nc,2,2\n")
    saved(tmp_path / "in/b.txt", "id,x,y\nd,1,2\n")
    labels = saved(tmp_path / "labels.csv", "My labels\nid,label\na,x\nb,y\nc,x\nd,y\n")
    text = said(read(tmp_path / "in", label=labels))
    assert all(part in text for part in ("not read: b.txt", "remark: line 1", "what is no item: d"))


@pytest.mark.parametrize("name", ["a.tsv", "a.txt"])
def test_a_blank_within_a_cell_does_not_split_a_table_of_tabs(tmp_path, name):
    text = vectors([f"w{at}" for at in range(12)], "\t").replace(str(X[0, 1]), "about 7.11")
    path = saved(tmp_path / name, f"id\ta\tb\tc\td\te\n{text}")
    with pytest.raises(BadInput, match=r"line 2, column 'b', holds 'about 7\.11'"):
        read(path)
    np.testing.assert_array_equal(read(path, missing="drop").rows[1:], X[1:])
