import gzip
import json
import pickle
import struct
import sys

import anndata
import dask.array
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import io, sparse
from sklearn.datasets import dump_svmlight_file
from sources import read, rows_of, said, saved

from nearfar.errors import BadInput
from nearfar.storage.readers.items import LazyRows
from nearfar.storage.readers.tables.features import Known

X = np.random.default_rng(0).integers(1, 9, (12, 5)) * (np.arange(60).reshape(12, 5) % 3 > 0) / 2
Y = np.arange(12) % 3
CLASSES = [str(number) for number in Y]


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def zarr_group(path, zarr_format=3, **arrays):
    group = zarr.open_group(path, mode="w", zarr_format=zarr_format)
    for name, array in arrays.items():
        group.create_array(name, data=array)


def matlab_73(path, **arrays):
    """As MATLAB's documentation and the published samples lay it out."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            if sparse.issparse(array):
                node, columns = file.create_group(name), array.tocsc()
                node.update({"data": columns.data, "ir": columns.indices, "jc": columns.indptr})
                node.attrs["MATLAB_sparse"] = array.shape[0]
            elif array.dtype == object:
                for at, word in enumerate(array):
                    file[f"#refs#/{at}"] = np.array([[ord(letter)] for letter in word], np.uint16)
                    file[f"#refs#/{at}"].attrs["MATLAB_class"] = np.bytes_("char")
                cells = [[file[f"#refs#/{at}"].ref for at in range(len(array))]]
                node = file.create_dataset(name, data=cells, dtype=h5py.ref_dtype)
            else:
                node = file.create_dataset(name, data=np.atleast_2d(array.T))
            node.attrs["MATLAB_class"] = np.bytes_("cell" if array.dtype == object else "double")
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


CONTAINERS = {
    "a.npz": np.savez,
    "packed.npz": np.savez_compressed,
    "a.h5": hdf5,
    "a.zarr": zarr_group,
    "old.zarr": lambda path, **arrays: zarr_group(path, 2, **arrays),
    "5.mat": lambda path, **arrays: io.savemat(path, arrays, do_compression=True),
    "73.mat": matlab_73,
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_the_obvious_array_and_its_labels_are_taken_with_a_note(tmp_path, name):
    CONTAINERS[name](tmp_path / name, pixels=X, y=Y, age=np.arange(12.0), other=np.ones(3))
    items = read(tmp_path / name)
    np.testing.assert_array_equal(rows_of(items), X)
    assert (items.labels.tolist(), list(items.columns)) == (CLASSES, ["age"])
    assert "'pixels' (12 x 5)" in said(items) and "The labels are 'y'" in said(items)
    assert read(tmp_path / name, label="AGE").labels[11] == "11"
    with pytest.raises(BadInput, match="3 labels in 'other', but 12 items"):
        read(tmp_path / name, label="other")
    if name != "5.mat":
        with pickle.loads(pickle.dumps(items.rows)).open() as array:  # as a worker gets it
            np.testing.assert_array_equal(array[3:7], X[3:7])


@pytest.mark.parametrize("name", CONTAINERS)
def test_of_several_arrays_one_must_be_named(tmp_path, name):
    CONTAINERS[name](tmp_path / name, x_train=X, y_train=Y, x_test=X[::-1].copy(), y_test=Y + 1)
    with pytest.raises(BadInput, match=r"--variable: .*x_test \(12 x 5\)"):
        read(tmp_path / name)
    with pytest.raises(BadInput, match="Did you mean 'x_train'"):
        read(tmp_path / name, variable="xtrain")
    items = read(tmp_path / name, variable="x_test")
    assert (rows_of(items).tolist(), items.labels[0]) == (X[::-1].tolist(), "1")


def test_arrays_in_groups_are_named_by_path(tmp_path):
    hdf5(tmp_path / "a.h5", **{"a/x": X, "a/labels": np.array(CLASSES, "S"), "b/x": X + 1, "b/labels": Y + 1})
    items = read(tmp_path / "a.h5", variable="/a/x")
    assert (rows_of(items).tolist(), items.labels.tolist()) == (X.tolist(), CLASSES)


@pytest.mark.parametrize("name", ["5.mat", "73.mat"])
def test_matlab_s_sparse_matrices_cells_and_stacks_of_pictures(tmp_path, name):
    words, stack = np.array(["cat", "dog", "émeu"], object)[Y], np.arange(288.0).reshape(4, 6, 12)
    CONTAINERS[name](tmp_path / name, fea=sparse.csc_array(X), gnd=words, faces=stack)
    items, faces = read(tmp_path / name), read(tmp_path / name, variable="faces")
    assert (items.rows.format, rows_of(items).tolist()) == ("csr", X.tolist())
    assert items.labels.tolist() == faces.labels.tolist() == words.tolist()
    assert (faces.image_shape, rows_of(faces)[5].tolist()) == ((4, 6, 1), stack[:, :, 5].tolist())


def test_items_in_columns_get_a_warning(tmp_path):
    io.savemat(tmp_path / "a.mat", {"set": {"X": X.T, "Y": Y}})
    assert "save the array transposed" in read(tmp_path / "a.mat").warnings[0]


def test_single_arrays_are_read_in_any_order_of_bytes_and_axes(tmp_path):
    np.save(tmp_path / "c.npy", X)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(X, ">f4"))
    np.savez(tmp_path / "fortran.npz", np.asfortranarray(X))
    (tmp_path / "c.npy.gz").write_bytes(gzip.compress((tmp_path / "c.npy").read_bytes()))
    (tmp_path / "a.idx").write_bytes(struct.pack(">HBBII", 0, 14, 2, 12, 5) + X.astype(">f8").tobytes())
    zarr.create_array(tmp_path / "bare", data=X, chunks=(5, 2))
    io.mmwrite(tmp_path / "dense.mtx", X)
    io.savemat(tmp_path / "4.mat", {"X": X}, format="4")
    for source in [*tmp_path.iterdir(), X.tolist(), X.astype(object), dask.array.from_array(X, 5)]:
        np.testing.assert_array_equal(rows_of(read(source)), X, str(source))


def test_sparse_data_stays_sparse(tmp_path):
    for layout in ("csr", "csc", "coo"):
        sparse.save_npz(tmp_path / f"{layout}.npz", sparse.csr_array(X).asformat(layout))
    io.mmwrite(tmp_path / "a.mtx", sparse.coo_array(X))
    (tmp_path / "a.mtx.gz").write_bytes(gzip.compress((tmp_path / "a.mtx").read_bytes()))
    dump_svmlight_file(X, Y, str(tmp_path / "a.svm"))
    dump_svmlight_file(X, Y, str(tmp_path / "train"), zero_based=False)
    for source in [*tmp_path.iterdir(), sparse.lil_matrix(X)]:
        items = read(source)
        assert (items.rows.format, rows_of(items).tolist()) == ("csr", X.tolist())
    assert read(tmp_path / "train").labels.tolist() == CLASSES


def test_new_svmlight_items_get_the_map_s_columns(tmp_path):
    known = Known(["1", "2", "3"], None)
    assert rows_of(read(saved(tmp_path / "a.svm", "1 2:5\n"), known)).tolist() == [[0, 5, 0]]
    items = read(saved(tmp_path / "a.svm", "1 3:5 9:1\n"), known)
    assert rows_of(items).tolist() == [[0, 0, 5]] and "left out (1)" in items.warnings[0]


def test_pictures_may_have_their_channels_first(tmp_path):
    pictures = np.arange(900).reshape(6, 5, 10, 3)
    np.save(tmp_path / "a.npy", pictures.transpose(0, 3, 1, 2).copy())
    for source in (pictures, pictures.transpose(0, 3, 1, 2), tmp_path / "a.npy"):
        assert (read(source).image_shape, rows_of(read(source)).tolist()) == ((5, 10, 3), pictures.tolist())


@pytest.fixture
def cells():
    obs = pd.DataFrame(
        {"cluster": pd.Categorical(CLASSES), "depth": Y / 2}, [f"cell{at}" for at in range(12)]
    )
    var = pd.DataFrame(index=list("abcde"))
    return anndata.AnnData(sparse.csr_matrix(X), obs, var, layers={"twice": 2 * X}, obsm={"X_pca": X[:, :2]})


@pytest.mark.filterwarnings("ignore:.*zarr")
def test_anndata_gives_its_matrices_with_the_cells_names_and_columns(tmp_path, cells):
    cells.write_h5ad(tmp_path / "a.h5ad")
    cells.write_zarr(tmp_path / "a.zarr")
    for source in (cells, *tmp_path.iterdir()):
        items = read(source)
        assert (items.rows.format, rows_of(items).tolist()) == ("csr", X.tolist())
        assert (items.ids[11], items.labels.tolist(), items.feature_names) == (
            "cell11",
            CLASSES,
            list("abcde"),
        )
        assert items.columns["depth"].tolist() == (Y / 2).tolist()
        np.testing.assert_array_equal(rows_of(read(source, variable="layers/twice")), 2 * X)
        np.testing.assert_array_equal(rows_of(read(source, variable="X_pca", label="obs/depth")), X[:, :2])
    np.testing.assert_array_equal(rows_of(read(cells, Known(["e", "b"], None))), X[:, [4, 1]])


def test_the_parts_of_an_array_are_one_source_in_natural_order(tmp_path):
    for number, part in zip((1, 2, 10), np.split(X, [5, 7]), strict=True):
        np.save(tmp_path / f"part{number}.npy", part)
    (tmp_path / "each").mkdir()
    for number, row in enumerate(X):
        np.save(tmp_path / f"each/{number}.npy", row)
    items, each = read(tmp_path / "part*.npy"), read(tmp_path / "each")
    assert isinstance(items.rows, LazyRows) and items.columns["file"][11] == "part10.npy"
    with items.rows.open() as array:
        np.testing.assert_array_equal(array[4:9], X[4:9])
    assert (rows_of(each).tolist(), each.ids[10]) == (X.tolist(), "10.npy")
    with pytest.raises(BadInput, match="rows of one shape"):
        read(tmp_path)


class Marks:
    """Leaves a file behind if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(tmp_path):
    marks = Marks(tmp_path / "unpickled")
    for name in ("a.pkl", "a.pt", "a.dat"):
        (tmp_path / name).write_bytes(pickle.dumps(marks))
    np.save(tmp_path / "a.npy", np.full((4, 2), marks))
    np.savez(tmp_path / "a.npz", np.full((4, 2), marks))
    layout = {
        "zarr_format": 2,
        "shape": [4, 2],
        "chunks": [4, 2],
        "dtype": "<f8",
        "fill_value": 0,
        "order": "C",
    }
    saved(tmp_path / "a.zarr/.zarray", json.dumps(layout | {"filters": None, "compressor": {"id": "pickle"}}))
    (tmp_path / "a.zarr/0.0").write_bytes(pickle.dumps(marks))
    for path in list(tmp_path.iterdir()):
        with pytest.raises(BadInput, match=r"never loaded|object_codec_id': 'pickle"):
            rows_of(read(path))
    assert not marks.path.exists()


def test_a_small_file_that_declares_a_vast_array_is_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (10**7, 10**4), "f8", chunks=True)
    zarr.create_array(tmp_path / "a.zarr", shape=(10**7, 10**4), dtype="f8")
    saved(tmp_path / "a.mtx", "%%MatrixMarket matrix coordinate real general\n9000000000 5 1\n1 1 1\n")
    for path in tmp_path.iterdir():
        with pytest.raises(BadInput, match="The limit is 200 times"):
            read(path)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.h5", "5.mat", "73.mat"])
def test_a_file_that_is_cut_short_is_refused_by_name(tmp_path, name):
    CONTAINERS.get(name, lambda path, x: np.save(path, x))(tmp_path / name, x=X)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-40])
    with pytest.raises(BadInput, match=name):
        read(tmp_path / name)


def test_a_missing_library_is_named_with_its_install_command(tmp_path, monkeypatch):
    hdf5(tmp_path / "a.h5", x=X)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(BadInput, match=r"needs h5py.*pip install 'nearfar\[formats\]'"):
        read(tmp_path / "a.h5")


@pytest.mark.filterwarnings("ignore")
def test_the_published_files_agree_with_their_own_libraries(data):
    coil, expected = read(data / "coil-20-mat/COIL20.mat"), io.loadmat(data / "coil-20-mat/COIL20.mat")
    np.testing.assert_array_equal(coil.rows, expected["X"])
    assert coil.labels.tolist() == [str(number) for number in expected["Y"].ravel()]
    for name, label in (("10x_pbmc68k_reduced", "bulk_labels"), ("adata-v0.7.8", "obs_cat")):
        path = data / f"formats/h5ad/{name}.h5ad"
        items, expected = read(path, label=label), anndata.read_h5ad(path)
        np.testing.assert_array_equal(rows_of(items), expected.to_df())
        assert (items.ids.tolist(), items.labels.tolist()) == (
            list(expected.obs_names),
            list(expected.obs[label]),
        )
    with h5py.File(data / "formats/mat-v73/testfile15.mat") as file:
        np.testing.assert_array_equal(
            rows_of(read(file.filename, variable="x_10_10")), file["x_10_10"][...].T
        )
