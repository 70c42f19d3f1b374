"""Formats that are known by their names or first bytes."""

import gzip
import sys

import h5py
import numpy as np
import pytest
from banks import bank_of, store_in
from scipy import io, sparse
from scipy.spatial.distance import pdist, squareform
from sources import read, rows_of, said, saved

from nearfar.errors import BadInput
from nearfar.storage.readers.extras import check_extras
from nearfar.storage.reading import Reading

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12, 5))
DISTANCES = squareform(pdist(X)).round(6)
COUNTS = RNG.poisson(1, (7, 4))  # genes by cells
BARCODES, GENES = [f"ACGT{at}-1" for at in range(4)], [f"gene{at}" for at in range(7)]
KINDS = ["Gene Expression"] * 6 + ["Antibody Capture"]
NAMES = {
    "words": [f"Taxon{at}" for at in range(12)],
    "blanks": [f"Sp A{chr(97 + at)}" for at in range(12)],
    "blanks and numbers": [f"Strain {at}" for at in range(12)],
    "numbers": [str(101 + at) for at in range(12)],
    "long": [f"Homo_sapiens_{at}" for at in range(12)],
}
PARTS = {
    "square": lambda at: slice(None),
    "lower": lambda at: slice(at),
    "upper": lambda at: slice(at + 1, None),
    "lower with diagonal": lambda at: slice(at + 1),
}


@pytest.mark.parametrize("names", NAMES)
@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("width", [7, 99])
def test_phylip_gives_its_names_and_values_in_every_layout(tmp_path, names, part, width):
    text = "   12\n"
    for at, name in enumerate(NAMES[names]):
        cells = [f"{value:.6f}" for value in DISTANCES[at, PARTS[part](at)]]
        text += (
            f"{name:<10} "
            + "\n ".join(" ".join(cells[n : n + width]) for n in range(0, len(cells), width))
            + "\n"
        )
    items = read(saved(tmp_path / "a.phy", text), input="dissimilarity")
    assert items.ids.tolist() == NAMES[names]
    np.testing.assert_array_equal(np.nan_to_num(np.fmax(items.rows, items.rows.T)), DISTANCES)


def assert_are_cells(items, genes):
    np.testing.assert_array_equal(rows_of(items), COUNTS[:genes].T)
    assert (items.ids.tolist(), items.feature_names) == (BARCODES, GENES[:genes])


@pytest.mark.parametrize(("start", "features", "packed"), [("", "features", ".gz"), ("GSM1_", "genes", "")])
def test_cell_rangers_folder_gives_its_cells(tmp_path, start, features, packed):
    (folder := tmp_path / "outs/matrix").mkdir(parents=True)
    opener, kinds = (gzip.open, [f"\t{kind}" for kind in KINDS]) if packed else (open, [""] * 7)
    with opener(folder / f"{start}matrix.mtx{packed}", "wb") as file:
        io.mmwrite(file, sparse.coo_array(COUNTS))
    with opener(folder / f"{start}barcodes.tsv{packed}", "wt") as file:
        file.writelines(f"{barcode}\n" for barcode in BARCODES)
    with opener(folder / f"{start}{features}.tsv{packed}", "wt") as file:
        file.writelines(f"G{at}\t{GENES[at]}{kinds[at]}\n" for at in range(7))
    for source in (folder.parent, folder, folder / f"{start}matrix.mtx{packed}"):
        assert_are_cells(read(source), 6 if packed else 7)
    assert ("Antibody Capture" in said(read(folder))) == bool(packed)


@pytest.mark.parametrize("version", [2, 3])
def test_cell_rangers_hdf5_gives_its_cells(tmp_path, version):
    matrix = sparse.csc_array(COUNTS)
    arrays = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
    arrays |= (
        {"features/name": GENES, "features/feature_type": KINDS} if version == 3 else {"gene_names": GENES}
    )
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, values in (arrays | {"barcodes": np.array(BARCODES, "S")}).items():
            file[f"{'matrix' if version == 3 else 'GRCh38'}/{name}"] = values
    assert_are_cells(read(tmp_path / "a.h5"), 6 if version == 3 else 7)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int8"])
def test_safetensors_gives_what_its_own_library_wrote(tmp_path, dtype):
    import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
    from safetensors.numpy import save_file

    values = (10 * X).astype(dtype)
    save_file(
        {"embeddings": values, "labels": np.arange(12) % 3}, tmp_path / "a.safetensors", {"by": "a model"}
    )
    bank = bank_of(store_in(tmp_path), tmp_path / "a.safetensors")
    np.testing.assert_array_equal(bank.rows[:], values.astype(np.float32))
    assert "".join(bank.labels) == "012" * 4
    (tmp_path / "a.safetensors").write_bytes((tmp_path / "a.safetensors").read_bytes()[:-9])
    with pytest.raises(BadInput, match="cut short"):
        read(tmp_path / "a.safetensors")


def write_part(path, rows):
    with h5py.File(path, "w") as file:
        file["x"] = rows


@pytest.fixture
def virtual(tmp_path):
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    for first in (0, 6):
        write_part(tmp_path / f"part{first}.h5", X[first : first + 6])
        layout[first : first + 6] = h5py.VirtualSource(f"part{first}.h5", "x", (6, 5))
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    return tmp_path / "all.h5"


def test_a_virtual_dataset_has_the_current_rows_of_its_files(virtual, tmp_path):
    store = store_in(tmp_path)
    np.testing.assert_array_equal(bank_of(store, virtual).rows[:], X)
    write_part(tmp_path / "part6.h5", X[:6])
    np.testing.assert_array_equal(bank_of(store, virtual).rows[6:], X[:6])


def test_a_virtual_dataset_is_refused_where_hdf5_would_give_zeros(virtual, tmp_path):
    (tmp_path / "all.h5.gz").write_bytes(gzip.compress(virtual.read_bytes()))
    with pytest.raises(BadInput, match="keeps 'x' in other files"):
        read(tmp_path / "all.h5.gz")
    write_part(tmp_path / "part6.h5", X[:5])
    with pytest.raises(BadInput, match="too small"):
        read(virtual)
    (tmp_path / "part6.h5").unlink()
    with pytest.raises(BadInput, match=r"lie in part6\.h5, which is not there"):
        read(virtual)


def test_an_external_link_is_followed_and_external_storage_is_refused(tmp_path):
    write_part(tmp_path / "part.h5", X)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"], file["other"] = h5py.ExternalLink("part.h5", "/x"), np.ones((3, 3))
        file["dangling"] = h5py.SoftLink("/nowhere")
    np.testing.assert_array_equal(bank_of(store_in(tmp_path), tmp_path / "a.h5").rows[:], X)
    (tmp_path / "part.h5").unlink()
    with pytest.raises(BadInput, match=r"'data' in a\.h5 is a link to part\.h5"):
        read(tmp_path / "a.h5")
    with h5py.File(tmp_path / "raw.h5", "w") as file:
        file.create_dataset("x", data=X, external=[(tmp_path / "x.bin", 0, X.nbytes)])
    with pytest.raises(BadInput, match="as raw bytes"):
        read(tmp_path / "raw.h5")


@pytest.mark.parametrize(
    ("module", "path", "label", "package"),
    [
        ("h5py", "a.h5", None, "h5py"),
        ("h5py", "plain", None, "h5py"),
        ("anndata", "a.h5ad", None, "anndata"),
        ("openpyxl", "digits", "labels.xlsx", "openpyxl"),
        ("pillow_heif", "photos", None, "pillow-heif"),
    ],
)
def test_a_missing_package_is_named_before_anything_is_read(
    tmp_path, monkeypatch, module, path, label, package
):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "photos/2024/a.HEIC", "")
    write_part(tmp_path / "plain", X)
    check_extras(Reading(path=path, label=label))
    monkeypatch.setitem(sys.modules, module, None)
    check_extras(Reading(path="digits"))
    with pytest.raises(BadInput, match=f"needs {package}. Install it with"):
        check_extras(Reading(path=path, label=label))
