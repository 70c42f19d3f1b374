"""Documents as word counts, from a folder, a column or the lines of a file."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers.arrays.arrays import in_memory
from nearfar.storage.readers.items import TEXT, Items, listed, naming, row_ids
from nearfar.storage.readers.locations import File, explained
from nearfar.storage.readers.tables.cells import decoded
from nearfar.storage.readers.tables.features import Known, described, id_column, set_aside
from nearfar.storage.readers.tables.table import Table
from nearfar.storage.reading import Reading

EXCERPT = 200  # characters
DOCUMENTS = (".txt", ".text", ".md", ".markdown", ".rst", ".tex", ".eml", ".log", ".htm", ".html", ".xml", "")
TEXT_NAMES = ("text", "body", "content", "document", "abstract", "review", "message", "sentence")
# Two or more letters or digits, with their marks; or one character of a script that has no spaces.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff]){{2,}}")


def is_document(file: File) -> bool:
    """20 Newsgroups and mail folders number their files."""
    return file.suffix in DOCUMENTS or file.suffix[1:].isdecimal()


def folder_texts(files: dict[str, File], reading: Reading, known: Known | None) -> Items:
    """The labels are the subfolders."""
    from natsort import natsorted

    names = natsorted(name for name, file in files.items() if is_document(file))
    if not names:
        raise BadInput(
            f"{reading.path} holds no documents, which end in {listed(DOCUMENTS[:-1])} or nothing."
        )
    unread: list[str] = []

    def texts() -> Iterator[str]:
        for name in names:
            with explained(name):  # a failed read is no fault of the document, and ends the run
                data = files[name].read()
            try:
                yield _without_markup(decoded(data, name), files[name].suffix)
            except BadInput:
                if reading.strict:
                    raise
                unread.append(name)
                yield ""

    folders = np.array([name.rpartition("/")[0] for name in names], TEXT)
    items = Items("text", None, np.array(names, TEXT), folders if len(set(folders.tolist())) > 1 else None)
    items = _counted(items, texts(), reading, known)
    if unread:
        start = f"Files that are not text in UTF-8, UTF-16 or Windows-1252 were skipped ({len(unread)})"
        items = items.warning(naming("documents-unreadable", start, unread, 5))
    if others := sorted(files.keys() - set(names)):
        start = f"Files that are not documents were left out ({len(others)})"
        items = items.warning(naming("files-ignored", start, others, 5))
    return items


def line_texts(lines: list[str], reading: Reading, known: Known | None) -> Items:
    """Blank lines are not items, so that a file of labels need not have them."""
    texts = [line for line in lines if line.strip()]
    items = Items(
        "text", None, row_ids(len(texts)), notes=(Note("line-documents", "Each line is a document."),)
    )
    return _counted(items, texts, reading, known)


def list_texts(texts: np.ndarray, reading: Reading, known: Known | None) -> Items:
    return _counted(Items("text", None, row_ids(len(texts))), texts.tolist(), reading, known)


def column_texts(table: Table, reading: Reading, known: Known | None) -> Items | None:
    """None for a table that has no column of documents, and so holds counts."""
    aside = set(set_aside(table, reading))
    column = table.require(reading.variable) if reading.variable else _obvious_column(table, aside)
    if column is None:
        return None
    if column in aside:
        raise BadInput(
            f"--variable names the column {table.titles[column]!r}, and so does --drop or --label."
        )
    ids = id_column(table, [])
    others = [at for at in range(len(table.names)) if at != column]
    items = described(table, reading, "text", None if ids == column else ids, others)
    title = table.titles[column]
    items = items.noting(Note("documents-chosen", f"The documents are the column {title!r}.", name=title))
    return _counted(items, table.text(column).tolist(), reading, known)


def count_items(items: Items, source: str, strict: bool) -> Items:
    """From features that count words, with a row for each document."""
    if len(items.rows.shape) != 2:
        raise BadInput(
            f"{source} must have a row of counts for each document, not the shape {items.rows.shape}."
        )
    counts = sparse.csr_array(in_memory(items.rows), dtype=np.float64, copy=True)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    if (wrong := ~(np.isfinite(counts.data) & (counts.data > 0))).any():
        at = int(wrong.argmax())
        row = np.searchsorted(counts.indptr, at, "right")
        raise BadInput(
            f"{source} holds {counts.data[at]:g} in row {row}, column {counts.indices[at] + 1}, which is no "
            "count of a word. For features, leave out --input text."
        )
    return _without_empty(replace(items, kind="counts", rows=counts), strict, "")


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def _counted(items: Items, texts: Iterable[str], reading: Reading, known: Known | None) -> Items:
    from sklearn.feature_extraction.text import CountVectorizer

    excerpts: list[str] = []

    def noted() -> Iterator[str]:
        for text in texts:
            excerpts.append(" ".join(text[: 4 * EXCERPT].split())[:EXCERPT])
            yield text

    counter = CountVectorizer(analyzer=words, vocabulary=known.names if known else None, dtype=np.int32)
    try:
        counts: Any = sparse.csr_array(counter.fit_transform(noted()))
    except ValueError as error:
        if "empty vocabulary" not in str(error):
            raise
        raise BadInput(f"No document in {reading.path} has a word.") from None
    counts.sort_indices()
    columns = {**items.columns, "text": np.array(excerpts, TEXT)}
    items = replace(
        items, rows=counts, columns=columns, feature_names=counter.get_feature_names_out().tolist()
    )
    return _without_empty(items, reading.strict, " that the map knows" if known else "")


def _without_empty(items: Items, strict: bool, which: str) -> Items:
    empty = np.diff(items.rows.indptr) == 0
    if not empty.any():
        return items
    names = listed(items.ids[empty], 5)
    if strict or empty.all():
        raise BadInput(f"Documents have no word{which} ({empty.sum()}): {names}.")
    skipped = empty if items.skipped is None else empty | items.skipped
    start = f"Documents with no word{which} were skipped ({empty.sum()})"
    warning = naming("documents-empty", start, items.ids[empty], 5)
    return replace(items, skipped=skipped).warning(warning)


def _obvious_column(table: Table, aside: set[int]) -> int | None:
    """The one named as documents are, or the one with clearly the most words."""
    texts = [at for at, cells in enumerate(table.columns) if at not in aside and cells.dtype.kind == "T"]
    texts = [at for at in texts if (found := table.numbers(at)).text.any() and not found.is_numeric]
    named = [at for at in texts if table.names[at].lower() in TEXT_NAMES]
    lengths = {at: np.mean([len(words(cell)) for cell in table.columns[at][:200].tolist()]) for at in texts}
    longest = max(lengths.values(), default=0)
    long = [at for at in texts if lengths[at] > longest / 2.5 and longest >= 2]
    if not named and longest < 4 and len(table.names) - len(texts) - len(aside) > 2:
        return None  # counts, beside the documents' titles
    if len(named) == 1 or len(long) == 1:
        return (named if len(named) == 1 else long)[0]
    if len(texts) == 1:
        return texts[0]
    choices = listed([table.titles[at] for at in long or texts or range(len(table.names))])
    raise BadInput(f"Which column of {table.source} holds the documents? Choose with --variable: {choices}.")


def _without_markup(text: str, suffix: str) -> str:
    if suffix not in (".htm", ".html", ".xml"):
        return text
    from html.parser import HTMLParser

    parts: list[str] = []

    class Reader(HTMLParser):
        def handle_data(self, data: str) -> None:
            if self.cdata_elem not in ("script", "style"):
                parts.append(data)

    reader = Reader()
    reader.feed(text)
    reader.close()
    return " ".join(parts)
