import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, sparse
from sources import read, rows_of, said, saved

from nearfar.errors import BadInput

PATH = [[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0]]
NUMBERED, NAMED = ["1", "2", "10", "11"], ["n1", "n2", "n10", "n11"]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("1 2\n10 2\n10 11\n", NUMBERED),
        ("1   2\r\n 10\t2\r\n10 11", NUMBERED),
        ("# Nodes: 4 Edges: 3\n# FromNodeId\tToNodeId\n1\t2\n10\t2\n10\t11\n", NUMBERED),
        ("% sym unweighted\n% 3 4 4\n1 2\n10 2\n# more\n10 11\n", NUMBERED),
        ("citing;cited\n1;2\n10;2\n10;11\n", NUMBERED),
        ("1,2,\n2,1,\n10,2,\n10,10,\n10,11,\n1,2,\n", NUMBERED),
        ("1.0e+00 2.0e+00\n1.0e+01 2.0e+00\n1.0e+01 1.1e+01\n", NUMBERED),
        ("1 2 {}\n10 2 {}\n10 11 {}\n", NUMBERED),
        (",a,b\n0,1,2\n1,10,2\n2,10,11\n", NUMBERED),
        ("0 1 2\n1 2 2\n2 3 2\n", list("0123")),
        ("n1 n2\nn2 n10\nn10 n11\n", NAMED),
        ("person1,person2\nn1,n2\nn2,n10\nn10,n11\n", NAMED),
        ("Id,Type,Target,Source\n0,x,n1,n2\n1,x,n2,n10\n2,x,n10,n11\n", NAMED),
        ("#a,#b\n#b,#c\n#c,#d\n", ["#a", "#b", "#c", "#d"]),
        ("A a\tB b\nB b\tC c\nC c\tD d\n", ["A a", "B b", "C c", "D d"]),
        (",a,b,c,d\na,0,1,0,0\nb,1,0,1,0\nc,0,1,0,1\nd,0,0,1,0\n", list("abcd")),
        ("0 1 0 0\n1 0 1 0\n0 1 0 1\n0 0 1 0\n", list("0123")),
    ],
)
def test_lists_and_matrices_in_any_style_give_one_graph(tmp_path, text, ids):
    items = read(saved(tmp_path / "edges.txt", text), input="graph")
    assert (items.kind, items.ids.tolist(), rows_of(items).tolist()) == ("graph", ids, PATH)
    assert not items.warnings


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(1, 9)), min_size=4))
def test_an_edge_has_the_shortest_of_its_lengths_in_both_directions(edges):
    nodes = sorted({node for edge in edges for node in edge[:2]})
    expected = np.full((10, 10), np.inf)
    for start, end, length in edges:
        expected[start, end] = expected[end, start] = min(expected[start, end], length)
    expected[np.isinf(expected) | np.eye(10, dtype=bool)] = 0
    items = read(np.array(edges), input="graph", edges="lengths")
    np.testing.assert_array_equal(rows_of(items), expected[np.ix_(nodes, nodes)])
    assert (items.rows.data > 0).all()


def test_the_edges_option_says_what_values_mean(tmp_path):
    weights = saved(tmp_path / "w.csv", "source,target,weight,km\na,b,2,7\nb,c,4,8\nc,d,0,9\n")
    lengths = {
        meaning: rows_of(read(weights, input="graph", edges=meaning)).diagonal(1).tolist()
        for meaning in ("auto", "hops", "strengths")
    }
    assert lengths == {"auto": [1, 1, 0], "hops": [1, 1, 0], "strengths": [0.5, 0.25, 0]}
    assert "--edges strengths" in read(weights, input="graph").warnings[0]
    assert rows_of(read(weights, input="graph", edges="lengths", variable="km"))[2, 3] == 9
    assert rows_of(read(saved(tmp_path / "d.csv", "u,v,distance\na,b,2\nb,c,4\n"), input="graph"))[1, 2] == 4
    with pytest.raises(BadInput, match="between 'c' and 'd' has the value 0"):
        read(weights, input="graph", edges="lengths")
    with pytest.raises(BadInput, match="needs a value for each edge"):
        read(saved(tmp_path / "plain.txt", "1 2\n2 3\n"), input="graph", edges="lengths")


def test_what_networkx_and_scipy_write_is_read(tmp_path):
    graph = nx.les_miserables_graph()
    nx.write_gml(graph, tmp_path / "g.gml")
    nx.write_graphml(graph, tmp_path / "g.graphml")
    nx.write_edgelist(graph, tmp_path / "g.edgelist")
    nx.write_weighted_edgelist(graph, tmp_path / "g.txt.gz")
    nx.to_pandas_edgelist(graph).to_parquet(tmp_path / "g.parquet")
    nx.to_pandas_adjacency(graph).to_csv(tmp_path / "g.csv")
    for source in (graph, *sorted(tmp_path.iterdir())):
        items = read(source, input="graph", edges="lengths")
        np.testing.assert_array_equal(
            rows_of(items), nx.to_numpy_array(graph, items.ids.tolist()), str(source)
        )
    adjacency = nx.to_scipy_sparse_array(graph)
    io.mmwrite(tmp_path / "a.mtx", adjacency)
    sparse.save_npz(tmp_path / "a.npz", adjacency)
    for source in (sparse.triu(adjacency), adjacency.toarray(), tmp_path / "a.mtx", tmp_path / "a.npz"):
        np.testing.assert_array_equal(
            rows_of(read(source, input="graph", edges="lengths")), adjacency.toarray()
        )
    assert "--input graph" in read(adjacency).warnings[0]


def test_gml_may_repeat_an_edge_and_keeps_the_attributes_of_nodes(tmp_path):
    nodes = "".join(f'node [ id {n} label "é{n}" side {n % 2} graphics [ x 1 ] ]\n' for n in range(4))
    edges = "".join(f"edge [ source {n} target {n + 1} ]\n" for n in (0, 1, 2, 2))
    path = saved(tmp_path / "g.gml", f'Creator "a graph [tool]"\ngraph\n[\n{nodes}{edges}]\n')
    items = read(path)
    assert (items.kind, items.ids[3], rows_of(items).tolist()) == ("graph", "é3", PATH)
    assert {name: values.tolist() for name, values in items.columns.items()} == {"side": [0, 1, 0, 1]}
    assert read(path, label="side").labels.tolist() == list("0101")


def test_a_first_line_that_may_be_a_header_gets_a_warning(tmp_path):
    path = saved(tmp_path / "e.csv", "parent,child\na,b\nb,c\nc,d\n")
    assert "--header yes" in read(path, input="graph").warnings[0]
    assert rows_of(read(path, input="graph", header="yes")).tolist() == PATH


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n2\n3\n", "one column"),
        ("1,2\n3,\n2,3\n", "line 2, column 2, names no node"),
        ("1 2,\n2 3,\n", "one separator"),
    ],
)
def test_a_broken_edge_list_is_refused(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        read(saved(tmp_path / "e.txt", text), input="graph")


def test_the_published_graphs_have_their_nodes_edges_and_classes(data):
    folder = data / "formats/graph"
    graphs = [
        read(folder / "karate.gml", label=folder / "karate-labels.csv"),
        read(folder / "football.gml"),
        read(folder / "cora_edgelist.txt", input="graph", label=folder / "cora_labels.txt"),
    ]
    found = [(len(items.ids), items.rows.nnz // 2, len(set(items.labels))) for items in graphs]
    assert found == [(34, 78, 2), (115, 613, 12), (2708, 5278, 7)]
    assert graphs[0].labels.tolist() == [club for _, club in nx.karate_club_graph().nodes(data="club")]
    assert "--input graph" in said(read(folder / "cora_edgelist.txt"))


def test_measurements_are_not_taken_for_edges():
    ratings = np.random.default_rng(0).integers(1, 8, (200, 3))
    assert "graph" not in said(read(pd.DataFrame(ratings, columns=list("abc"))))
