"""NumPy's .npz: a zip of .npy files, or one sparse matrix as SciPy saves it."""

import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

from scipy import sparse

from nearfar.storage.readers.arrays.arrays import Header, npy_header, refuse_objects, stored_rows
from nearfar.storage.readers.arrays.variables import Variable
from nearfar.storage.readers.locations import File


def npz_variables(file: File) -> dict[str, Variable]:
    variables = {}
    with file.seekable() as stream, zipfile.ZipFile(stream) as archive:
        members = {one.filename[:-4]: one for one in archive.infolist() if one.filename.endswith(".npy")}
        if members.keys() >= {"format", "shape", "data"}:
            file.check_expansion(sum(one.file_size for one in members.values()))
            stream.seek(0)
            matrix = sparse.load_npz(stream)
            file.check_expansion(8 * matrix.shape[0])
            if hasattr(matrix, "check_format"):
                matrix.check_format()  # SciPy's loops trust the indices
            return {"": Variable.of(matrix)}
        for name, member in members.items():
            with archive.open(member) as opened:
                header, start = npy_header(opened), opened.tell()
            if header[0]:
                variables[name] = Variable(header[0], header[2], partial(_rows, file, member, header, start))
    return variables


def _rows(file: File, member: zipfile.ZipInfo, header: Header, start: int) -> Any:
    refuse_objects(header[2], f"{member.filename[:-4]!r} in {file.name}")
    file.check_expansion(member.file_size)
    if member.compress_type != zipfile.ZIP_STORED or file.gzipped:
        return stored_rows(partial(_open_member, file, member.filename), start, header, False)
    # An array that is not compressed lies in the file as it is, after the member's name and extra field.
    with file.open() as stream:
        stream.seek(member.header_offset + 26)
        start += member.header_offset + 30 + sum(struct.unpack("<HH", stream.read(4)))
    return stored_rows(file.open, start, header, True)


@contextmanager
def _open_member(file: File, name: str) -> Iterator[IO[bytes]]:
    with file.seekable() as stream, zipfile.ZipFile(stream) as archive, archive.open(name) as member:
        yield member
