import numpy as np
import pandas as pd
import pytest
from sources import read, saved

from nearfar.errors import BadInput
from nearfar.storage.readers.maps import read_map

IDS = ["a/p.png", "a/q.png", "b/r.png", "b/s.png"]
NAMED, NUMBERED = pd.DataFrame({"x": [1.5, 2, 4, 3]}, IDS), np.arange(8.0).reshape(4, 2)
CLUBS = ["Mr. Hi", "Officer", "Officer", "Mr. Hi"]


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (NUMBERED, "Mr. Hi\nOfficer\nOfficer\nMr. Hi"),
        (NUMBERED, "\ufeffclub\r\nMr.\u00a0Hi\r\nOfficer\r\n\r\nOfficer\r\nMr. Hi\r\n"),
        (NUMBERED, "0\nMr. Hi\nOfficer\nOfficer\nMr. Hi"),
        (NUMBERED, "Mr. Hi,Officer,Officer,Mr. Hi\n"),
        (NUMBERED, "3 Mr. Hi\n1 Officer\n0 Mr. Hi\n2 Officer\n"),
        (NUMBERED, '"","x"\n"4","Mr. Hi"\n"2","Officer"\n"1","Mr. Hi"\n"3","Officer"\n'),
        (NUMBERED, "id;club;remark\n3.0;Mr. Hi;ok\n1.0;Officer;ok\n0.0;Mr. Hi;ok\n2.0;Officer;ok\n"),
        (
            NAMED,
            "club,file\nMr. Hi,b/s.png\nMr. Hi,a/p.png\nOfficer,a/q.png\nOfficer,b/r.png\nNone,c/t.png\n",
        ),
        (NAMED, "s\tMr. Hi\np\tMr. Hi\nq\tOfficer\nr\tOfficer\n"),
    ],
    ids=range(9),
)
def test_labels_are_matched_by_id_or_by_order(tmp_path, source, text):
    assert read(source, label=saved(tmp_path / "labels.txt", text)).labels.tolist() == CLUBS


def test_numbers_as_labels_are_plain_in_any_file(tmp_path):
    classes = np.array([2.0, 0, 1, 2])
    np.save(tmp_path / "a.npy", classes[:, None])
    np.savetxt(tmp_path / "a.txt", classes)
    pd.Series(classes).to_csv(tmp_path / "indexed.csv")
    pd.Series(classes, name="digit").to_csv(tmp_path / "header.csv", index=False)
    pd.DataFrame({"y": classes}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"y": classes}).to_excel(tmp_path / "a.xlsx", index=False)
    for path in tmp_path.iterdir():
        assert read(NUMBERED, label=path).labels.tolist() == list("2012"), path


def test_labels_that_look_alike_get_a_warning(tmp_path):
    items = read(NUMBERED, label=saved(tmp_path / "a.txt", "Perch\nPERCH\nPike\nPerch\n"))
    assert "'PERCH' and 'Perch'" in items.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x\ny\nx\n", "3 labels in a.csv, but 4 items"),
        ("1\n2\n1\n2\n1\n", "5 labels in a.csv, but 4 items"),
        ("p.png,x\nq.png,y\nr.png,x\nz.png,y\n", "none for b/s.png"),
        ("a/p.png,x\na/q.png,y\nb/r.png,x\nb/s.png,y\na/p.png,y\n", "several rows for the id 'a/p.png'"),
        ("id,club\np,\nq,\nr,\ns,\n", "no labels"),
    ],
)
def test_labels_that_do_not_fit_the_items_are_refused(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        read(NAMED, label=saved(tmp_path / "a.csv", text))


def test_a_foreign_map_is_matched_by_id_or_by_order(tmp_path):
    frame = pd.DataFrame(NUMBERED + 0.5, IDS, ["x", "y"])
    np.save(tmp_path / "a.npy", frame)
    np.savetxt(tmp_path / "a.txt", frame)
    frame[::-1].to_csv(tmp_path / "ids.csv")
    frame[::-1].assign(label=7).rename_axis("id").reset_index().to_parquet(tmp_path / "ids.parquet")
    frame.reset_index(drop=True).to_csv(tmp_path / "counted.csv")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_map(path, IDS), frame, str(path))
    with pytest.raises(BadInput, match="has 4 rows, but there are 3 items"):
        read_map(tmp_path / "a.npy", IDS[:3])
    with pytest.raises(BadInput, match="lacks the ids other"):
        read_map(tmp_path / "ids.csv", [*IDS[:3], "other"])
